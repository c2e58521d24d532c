//! JSON kept as text, so that large integers, key order and lone surrogates survive.

mod canonical;
mod id_finder;
mod number;
mod raw;
mod rewrite;
mod scan;
mod seek;
mod write;

pub use canonical::canonical;
pub use id_finder::IdFinder;
pub use raw::{Raw, Type, pointer_step};
pub use rewrite::{
    find_scalar, for_validator, measure, replace_values, respell_integers, rewrite_scalars,
    with_visible_fractions,
};
pub use scan::{MAX_DEPTH, ScanError, scan};
pub use write::{Object, line_safe, quote, quoted};
