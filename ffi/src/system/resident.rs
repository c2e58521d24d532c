//! Keeping the library loaded, since one of its threads can outlive its server. On Linux the linker sees to that.

/// The loader calls it.
#[used]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
static ON_LOAD: extern "C" fn() = stay_loaded;

#[cfg(windows)]
extern "C" fn stay_loaded() {
    use windows_sys::Win32::System::LibraryLoader::{
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
    };
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    let mut module = std::ptr::null_mut();
    // SAFETY: with these flags the name is any address in the module, and is not read.
    unsafe { GetModuleHandleExW(flags, (&raw const ON_LOAD).cast(), &raw mut module) };
}

#[cfg(target_os = "macos")]
extern "C" fn stay_loaded() {
    // SAFETY: zero is a valid `Dl_info`, and the loader owns the path that it puts there.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr((&raw const ON_LOAD).cast(), &raw mut library) != 0 {
            libc::dlopen(library.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}
