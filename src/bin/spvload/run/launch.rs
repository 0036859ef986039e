//! Replaces this process with the program, under the layer.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, getppid, set_parent_process_death_signal};
use spvload::unstable::text::escape;

use super::{CANNOT_START, NOT_FOUND, OUR_FAULT, Stop, name_of};
use crate::args::RunArgs;
use crate::output;

const LAYER: &str = "libspvload_layer.so";

/// Executes the program in place of this process, and returns only if that fails.
pub fn become_program(args: &RunArgs, parent: i32) -> Stop {
    // A parent that gets SIGKILL cannot forward it, so the kernel is asked to kill the program then.
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
    if getppid().map(Pid::as_raw_pid) != Some(parent) {
        return (OUR_FAULT, format!("{} was not started, because spvload run has ended", name_of(args)));
    }
    let layer = match find_layer() {
        Ok(layer) => layer,
        Err(message) => return (OUR_FAULT, message),
    };
    let mut command = Command::new(&args.program[0]);
    add_layer(&layer, command.args(&args.program[1..]), args.fill);
    let cause = command.exec();
    let status = if cause.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_START };
    (status, format!("{} cannot be started: {cause}", name_of(args)))
}

pub fn find_layer() -> Result<PathBuf, String> {
    let command = env::current_exe().unwrap_or_default();
    let places = [command.with_file_name("../lib").join(LAYER), command.with_file_name(LAYER)];
    let Some(layer) = places.iter().find_map(|path| path.canonicalize().ok()) else {
        return Err(format!(
            "{LAYER} is not in the lib folder beside this command; install both, from a package or with scripts/install"
        ));
    };
    if holds(&layer, b':') {
        let path = layer.to_string_lossy();
        return Err(format!(
            "{} has a colon, which OPENCL_LAYERS cannot take; move the folder",
            escape(&path)
        ));
    }
    Ok(layer)
}

fn holds(path: &Path, byte: u8) -> bool {
    path.as_os_str().as_bytes().contains(&byte)
}

fn add_layer(layer: &Path, command: &mut Command, fill: bool) {
    let mut append = |variable: &str, separator: &str, item: &OsStr| {
        let mut list: OsString = env::var_os(variable).unwrap_or_default();
        if !list.is_empty() {
            list.push(separator);
        }
        list.push(item);
        command.env(variable, list);
    };
    // The last layer is the nearest to the program.
    append("OPENCL_LAYERS", ":", layer.as_os_str());
    // `LD_PRELOAD` reaches a program whose OpenCL library does not support layers. That variable is
    // split at spaces and has no quoting, so it cannot hold such a path.
    if holds(layer, b' ') {
        let _ = output::start_logging();
        log::warn!(
            "the layer's path has a space, so only a program whose ICD loader takes layers will use it"
        );
    } else {
        append("LD_PRELOAD", ":", layer.as_os_str());
        append("ASAN_OPTIONS", ":", OsStr::new("verify_asan_link_order=0"));
    }
    if fill {
        append("SPVLOAD_QUIRKS", ",", OsStr::new("-slow-binaries"));
    }
}
