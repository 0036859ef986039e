//! Keeps the library mapped: the ICD loader holds pointers into it.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libspvload_layer.so,-z,nodelete");
}
