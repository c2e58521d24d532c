"""Runs Trunnion's echo servers beside their peers, and reports the ratios."""
