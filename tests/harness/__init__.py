"""Drives the fixture servers from outside: processes, pipes and sockets, and no code of the product."""
