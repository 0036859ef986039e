//! From LLVM's bitcode to SPIR-V that a runtime can launch.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};
use spvload::unstable::program::pass_dynamic_shared_memory;

use crate::ir::Module;
use crate::toolchain::{Toolchain, run, write};

/// hiprtc sets this environment variable to a file, which gets one line for each name expression.
const LOWERED_NAMES_FILE: &str = "SPVLOAD_INTERNAL_LOWERED_NAMES";

/// Stands in for `llvm-spirv OPTION... INPUT -o OUTPUT`.
pub fn for_clang(arguments: &[OsString]) -> Result<()> {
    match arguments {
        [.., input, flag, output] if flag == "-o" => {
            translate(&Toolchain::find()?, input.as_ref(), output.as_ref())
        }
        _ => bail!("this link is for clang to call, and is not the translator itself"),
    }
}

pub fn translate(toolchain: &Toolchain, input: &Path, output: &Path) -> Result<()> {
    let scratch = tempfile::tempdir().context("no temporary folder can be made; check TMPDIR")?;
    let [text, bitcode, spirv] =
        ["device.ll", "device.bc", "device.spv"].map(|name| scratch.path().join(name));

    let mut module = Module::read(toolchain, input)?;
    let has_dynamic_shared_memory = module.give_shared_arrays_a_length();
    let has_warps = module.set_up_warps();
    if let Some(file) = std::env::var_os(LOWERED_NAMES_FILE) {
        write(file.as_ref(), module.take_lowered_names().as_bytes())?;
    }
    run(toolchain.tool("llvm-as")?.arg(module.write(&text)?).arg("-o").arg(&bitcode))?;

    let translator = toolchain.translator()?;
    let version = if has_warps { "--spirv-max-version=1.3" } else { "--spirv-max-version=1.1" };
    // Rusticl lacks `SPV_KHR_bit_instructions`. Without it, the translator reverses bits with
    // ordinary instructions.
    let extensions = "--spirv-ext=+all,-SPV_KHR_bit_instructions";
    let mut command = Command::new(&translator);
    run(command.args([version, extensions]).arg(&bitcode).arg("-o").arg(&spirv)).map_err(|cause| {
        anyhow!(
            "{} cannot translate the device code: {cause}. SPIR-V has no form for inline assembly, \
             long double or another target's built-ins.",
            translator.display()
        )
    })?;

    let bytes = std::fs::read(&spirv).with_context(|| format!("{} wrote nothing", translator.display()))?;
    if has_dynamic_shared_memory {
        write(output, pass_dynamic_shared_memory(bytes)?.bytes())
    } else {
        write(output, &bytes)
    }
}
