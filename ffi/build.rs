//! Gives the shared library its SONAME.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libtrunnion.so.0");
        // A thread of the library's can outlive its server, so `dlclose` must leave the code in place.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
