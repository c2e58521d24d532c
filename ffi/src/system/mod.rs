//! All that depends on the operating system.

#[cfg_attr(windows, path = "no_descriptor.rs")]
mod descriptor;
#[cfg(any(windows, target_os = "macos"))]
mod resident;
pub mod signals;

pub use self::descriptor::Descriptor;
