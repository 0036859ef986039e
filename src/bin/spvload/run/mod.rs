//! `spvload run`: starts a program under the layer, forwards signals to it, and exits as it does.
//!
//! The command starts a copy of itself, which then [executes the program](launch). The copy can ask
//! to be killed with its parent, which would otherwise need `unsafe` code between fork and exec.

mod launch;
mod outcome;
mod signals;

pub use launch::find_layer;

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::{Command, ExitStatus};

use spvload::unstable::program::recording::file::Writer;
use spvload::unstable::text::escape;
use spvload::unstable::{RECORDING_FILE, REPORT_FILE, Report};

use crate::args::RunArgs;
use crate::output;

// The statuses that `env` and shells give when the program itself did not run.
const OUR_FAULT: u8 = 125;
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

/// The exit status, and the message.
type Stop = (u8, String);

pub fn run(args: &RunArgs) -> u8 {
    let outcome = match args.child_of {
        Some(parent) => {
            let stop = launch::become_program(args, parent);
            // An empty report stops the parent from also warning that the layer was never used.
            Report::default().send();
            Err(stop)
        }
        None => supervise(args),
    };
    match outcome {
        Ok(status) => signals::exit_like(status),
        Err((status, message)) => {
            output::error(&message);
            status
        }
    }
}

fn name_of(args: &RunArgs) -> String {
    escape(&args.program[0].to_string_lossy()).into_owned()
}

fn supervise(args: &RunArgs) -> Result<ExitStatus, Stop> {
    // Bad settings are reported here, because the layer would only switch itself off.
    output::start_logging()
        .and_then(|()| spvload::Loader::new())
        .map_err(|error| (OUR_FAULT, output::summary_of(&error)))?;
    let unwritable = |path: &Path, cause| {
        (OUR_FAULT, format!("{} cannot be written: {cause}", escape(&path.to_string_lossy())))
    };
    // It is made first, so that a wrong path is not found only after a long run.
    let report_file = match &args.report {
        Some(path) => Some((path, File::create(path).map_err(|cause| unwritable(path, cause))?)),
        None => None,
    };
    let recording = match &args.record {
        Some(path) => Some(
            Writer::prepare(path)
                .and_then(|()| path.canonicalize())
                .map_err(|cause| unwritable(path, cause))?,
        ),
        None => None,
    };
    let reports = match tempfile::NamedTempFile::with_prefix("spvload-run-") {
        Ok(file) => Some(file),
        Err(cause) => {
            let message = format!(
                "the layer's work cannot be reported: {cause}; set TMPDIR to a folder that can be written"
            );
            if args.require || args.report.is_some() {
                return Err((OUR_FAULT, message));
            }
            log::warn!("{message}");
            None
        }
    };

    let name = name_of(args);
    let start_and_wait = || {
        let mut command = Command::new(env::current_exe()?);
        command.args(["run", "--child-of", &std::process::id().to_string()]);
        command.args(args.fill.then_some("--fill")).arg("--").args(&args.program);
        command.envs(reports.iter().map(|file| (REPORT_FILE, OsString::from(file.path()))));
        command.envs(recording.iter().map(|path| (RECORDING_FILE, path)));
        signals::run_forwarding_signals(&mut command)
    };
    let status = start_and_wait().map_err(|cause| (OUR_FAULT, format!("{name} cannot be run: {cause}")))?;

    let Some(reports) = reports else { return Ok(status) };
    let total = Report::total(&std::fs::read_to_string(reports).unwrap_or_default());
    if let Some((path, file)) = report_file {
        outcome::write_report(file, total.as_ref()).map_err(|cause| unwritable(path, cause))?;
    }
    let Some(total) = total else {
        let message =
            format!("{name} never used the layer: it made no OpenCL call, or cleared its environment");
        if args.require {
            return Err((OUR_FAULT, message));
        }
        log::warn!("{message}");
        return Ok(status);
    };
    // This command may itself be under another `spvload run`, which needs the totals too.
    total.send();
    if args.summary {
        outcome::summarise(&total);
    }
    match outcome::unverified(&total) {
        Some(message) if args.require => Err((OUR_FAULT, message)),
        _ => Ok(status),
    }
}
