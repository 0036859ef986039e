//! Gives the library its soname, and keeps it mapped after `dlclose`, because the driver holds
//! pointers into it.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libspvload_hip.so.0,-z,nodelete");
}
