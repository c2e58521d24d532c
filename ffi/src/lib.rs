//! Trunnion's C ABI.
