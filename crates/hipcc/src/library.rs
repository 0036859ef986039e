//! Supplies the functions of the C library that device code calls by name.

use std::path::Path;

use anyhow::{Result, bail};

use crate::ir::Module;
use crate::toolchain::{Toolchain, run, write};

const SOURCE: &str = include_str!("library.hip");
const OPTIONS: &str = "-x hip --offload=spirv64 -nogpuinc -nogpulib --offload-device-only --no-gpu-bundle-output \
    -fgpu-rdc -emit-llvm -c -O2 -fno-builtin -ffp-contract=off -w";

/// The undefined functions that have plain C names, and that neither the translator nor the loader supplies.
fn missing_from(module: &Module) -> Vec<&str> {
    let is_plain = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let is_supplied = |name: &&str| {
        ["_Z", "__spirv", "__chip"].iter().any(|start| name.starts_with(start)) || *name == "printf"
    };
    module
        .undefined_functions()
        .map(|name| &name[1..])
        .filter(is_plain)
        .filter(|name| !is_supplied(name))
        .collect()
}

/// Links in what `module` needs of library.hip. Any other function that clang knows as a built-in is
/// an error. The rest may be the program's own, in a module that is linked at load time.
pub fn link(toolchain: &Toolchain, module: Module, scratch: &Path) -> Result<Module> {
    if missing_from(&module).is_empty() {
        return Ok(module);
    }
    let [source, library, text, linked] =
        ["library.hip", "library.bc", "unlinked.ll", "linked.bc"].map(|name| scratch.join(name));
    write(&source, SOURCE)?;
    run(toolchain.clang().args(OPTIONS.split_whitespace()).arg(&source).arg("-o").arg(&library))?;
    let mut link = toolchain.tool("llvm-link")?;
    run(link
        .args(["--only-needed", "--internalize"])
        .arg(module.write(&text)?)
        .arg(&library)
        .arg("-o")
        .arg(&linked))?;

    let module = Module::read(toolchain, &linked)?;
    let questions = missing_from(&module)
        .into_iter()
        .map(|name| format!("#if __has_builtin(__builtin_{name})\n{name}\n#endif\n"));
    write(&source, questions.collect::<String>())?;
    let answers = toolchain.clang().args(["-x", "c++", "-E", "-P"]).arg(&source).output()?.stdout;
    if let Some(name) = String::from_utf8_lossy(&answers).split_whitespace().next() {
        bail!(
            "device code calls {name}, perhaps as __builtin_{name} or through <cmath>, and spvload's HIP does not have it"
        );
    }
    Ok(module)
}
