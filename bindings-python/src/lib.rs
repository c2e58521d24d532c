//! The native module of Trunnion's Python package.
