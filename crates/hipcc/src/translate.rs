//! From LLVM's bitcode to SPIR-V that a runtime can launch.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};
use spvload::spirv::Spirv;
use spvload::unstable::program::{pass_dynamic_shared_memory, rewrite_alone};

use crate::ir::Module;
use crate::library;
use crate::toolchain::{Toolchain, run, write};

/// hiprtc sets this environment variable to a file, which gets one line for each name expression.
const LOWERED_NAMES_FILE: &str = "SPVLOAD_INTERNAL_LOWERED_NAMES";

/// The loader's passes that turn what the translator writes into valid SPIR-V.
const MENDS: [&str; 6] = [
    "block-order",
    "repeated-parents",
    "forward-pointers",
    "repeated-decorations",
    "integer-widths",
    "declarations",
];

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
    module.replace_intrinsics();
    let mut module = library::link(toolchain, module, scratch.path())?;
    module.narrow_wide_switches();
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
    let module =
        if has_dynamic_shared_memory { pass_dynamic_shared_memory(bytes)? } else { Spirv::parse(bytes)? };
    // What cannot be mended still runs on the drivers that forgive it, and the others refuse it with the cause.
    let mended = rewrite_alone(&module, |pass| MENDS.contains(&pass)).unwrap_or_default();
    write(output, mended.unwrap_or(module).bytes())
}
