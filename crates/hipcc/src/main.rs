//! `spvload-hipcc` compiles HIP to SPIR-V with stock clang, and links `libspvload_hip`.
//!
//! Clang's last step for device code is to call `llvm-spirv`. A symbolic link of that name leads
//! back to this program, so that [`translate`] can first rewrite what OpenCL's SPIR-V cannot
//! express.
#![forbid(unsafe_code)]

mod command_line;
mod driver;
mod ir;
mod library;
mod relocatable;
mod toolchain;
mod translate;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use toolchain::Failed;

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let called_as = PathBuf::from(arguments.next().unwrap_or_default());
    let arguments: Vec<OsString> = arguments.collect();
    let outcome = if called_as.file_name().unwrap_or_default().to_string_lossy().starts_with("llvm-spirv") {
        translate::for_clang(&arguments)
    } else {
        driver::run(&arguments)
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if let Some(&Failed(status)) = error.downcast_ref::<Failed>() {
        return ExitCode::from(status);
    }
    let _ = writeln!(std::io::stderr(), "spvload-hipcc: {error:#}");
    ExitCode::FAILURE
}
