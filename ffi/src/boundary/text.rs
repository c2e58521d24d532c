//! Strings in both directions.

use std::ffi::{CStr, c_char, c_void};

use super::{Error, Result, or_default};

/// A view of `len` bytes of text, which may hold NULs. `ptr` may be NULL if `len` is 0.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Str {
    ptr: *const c_char,
    len: usize,
}

/// Text that the library made and you own.
pub struct OwnedString(String);

impl Str {
    /// A view of text that ends in a NUL, and that the caller keeps alive for as long as the header promises.
    pub fn lend(terminated: &str) -> Self {
        debug_assert!(terminated.ends_with('\0'));
        Self { ptr: terminated.as_ptr().cast(), len: terminated.len() - 1 }
    }

    /// The text of the parameter called `name`.
    pub fn text(&self, name: &str) -> Result<&str> {
        // SAFETY: only views that C passed in are read, and C keeps them alive until the export returns.
        let bytes = unsafe { bytes_at(self.ptr.cast(), self.len, name) }?;
        str::from_utf8(bytes).map_err(|fault| Error::invalid(format!("{name} is not UTF-8: {fault}")))
    }

    pub fn optional(&self, name: &str) -> Result<Option<&str>> {
        Ok(Some(self.text(name)?).filter(|text| !text.is_empty()))
    }
}

impl Default for Str {
    fn default() -> Self {
        Self::lend("\0")
    }
}

impl OwnedString {
    pub fn new(text: &str) -> Box<Self> {
        Box::new(Self(terminated(text)))
    }
}

pub fn terminated(text: &str) -> String {
    [text, "\0"].concat()
}

/// # Safety
/// Unless it is null, `data` points at `len` bytes that stay unchanged for `'a`.
pub unsafe fn bytes_at<'a>(data: *const c_void, len: usize, name: &str) -> Result<&'a [u8]> {
    match len {
        0 => Ok(&[]),
        _ if data.is_null() => Err(Error::invalid(format!("{name} is NULL, but has a length"))),
        _ if isize::try_from(len).is_err() => Err(Error::invalid(format!("{name} has a negative length"))),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(data.cast(), len) }),
    }
}

/// A view of a string that ends in a NUL. Nothing is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trunnion_str_from(text: *const c_char) -> Str {
    // SAFETY: C passes a terminated string.
    or_default(|| {
        (!text.is_null()).then(|| Str { ptr: text, len: unsafe { CStr::from_ptr(text) }.count_bytes() })
    })
}

/// A string's text, lent until the string is freed.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_string_view(string: Option<&OwnedString>) -> Str {
    or_default(|| Some(Str::lend(&string?.0)))
}

/// Frees a string.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_string_free(string: Option<Box<OwnedString>>) {
    or_default(|| string.map(drop));
}
