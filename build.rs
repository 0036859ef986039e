//! Hashes the code that rewrites modules. What the cache notes about a rewrite's result holds only
//! for that very code, and a version number would not tell two builds from git apart.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

fn main() -> std::io::Result<()> {
    let mut hash = DefaultHasher::new();
    let inputs = ["src/spirv", "src/program", "src/cl", "spirv/devlib", "Cargo.lock"];
    for input in inputs.into_iter().filter(|input| Path::new(input).exists()) {
        println!("cargo::rerun-if-changed={input}");
        for file in walkdir::WalkDir::new(input).sort_by_file_name() {
            let file = file?;
            if file.file_type().is_file() {
                hash.write(&std::fs::read(file.path())?);
            }
        }
    }
    println!("cargo::rustc-env=SPVLOAD_REWRITER_HASH={:016x}", hash.finish());
    Ok(())
}
