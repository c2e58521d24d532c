//! The native addon of Trunnion's Node package.
