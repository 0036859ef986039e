//! Compiles OpenCL C and SPIR-V assembly, for tests that need a real translator's output.

use std::process::Command;

use super::Run;

/// The versions of clang and llvm-spirv. The older has typed pointers.
pub const TRANSLATORS: [u32; 2] = [15, 19];

pub fn opencl_c(source: &str, translator: u32, level: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.cl"), source).unwrap();
    let (pointers, tool) =
        if translator == 15 { ("-Xclang -no-opaque-pointers", "llvm-spirv-15") } else { ("", "llvm-spirv") };
    let line = format!(
        "clang-{translator} -c -target spir64 -cl-std=CL2.0 -emit-llvm {level} {pointers} k.cl && {tool} k.bc -o k.spv"
    );
    Command::new("sh").args(["-c", &line]).current_dir(folder.path()).exits(0);
    std::fs::read(folder.path().join("k.spv")).unwrap()
}

/// `text` follows the usual capabilities and the memory model.
pub fn assembly(capabilities: &str, text: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let usual = "OpCapability Addresses OpCapability Linkage OpCapability Kernel OpCapability Int64";
    let source = format!("{usual} {capabilities} OpMemoryModel Physical64 OpenCL {text}")
        .replace(" Op", "\nOp")
        .replace("=\nOp", "= Op");
    std::fs::write(folder.path().join("k.spvasm"), source).unwrap();
    Command::new("spirv-as")
        .args(["--target-env", "spv1.0", "k.spvasm", "-o", "k.spv"])
        .current_dir(folder.path())
        .exits(0);
    std::fs::read(folder.path().join("k.spv")).unwrap()
}
