//! Gives the shared library the name by which programs look for it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => {
            println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libtrunnion.so.0");
            // A thread of the library's can outlive its server, so `dlclose` must leave the code in place.
            println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
        }
        Ok("macos") => println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libtrunnion.0.dylib"),
        _ => {}
    }
}
