//! `spvload run`: starts a program under the layer, forwards signals to it, and exits as it does.
//!
//! The command starts a copy of itself, which then [executes the program](launch). The copy can ask
//! to be killed with its parent, which would otherwise need `unsafe` code between fork and exec.

mod launch;
mod signals;

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitStatus};

use spvload::unstable::text::escape;
use spvload::unstable::{REPORT_FILE, Report};

use crate::args::RunArgs;
use crate::output::{self, count};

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
    let reports = tempfile::NamedTempFile::with_prefix("spvload-run-")
        .inspect_err(|cause| {
            log::warn!(
                "the layer's work cannot be reported: {cause}; set TMPDIR to a folder that can be written"
            )
        })
        .ok();

    let name = name_of(args);
    let start_and_wait = || {
        let mut command = Command::new(env::current_exe()?);
        command.args(["run", "--child-of", &std::process::id().to_string()]);
        command.args(args.fill.then_some("--fill")).arg("--").args(&args.program);
        command.envs(reports.iter().map(|file| (REPORT_FILE, OsString::from(file.path()))));
        signals::run_forwarding_signals(&mut command)
    };
    let status = start_and_wait().map_err(|cause| (OUR_FAULT, format!("{name} cannot be run: {cause}")))?;

    match reports.and_then(|file| std::fs::read_to_string(file).ok()).map(|lines| Report::total(&lines)) {
        Some(Some(total)) => {
            // This command may itself be under another `spvload run`, which needs the totals too.
            total.send();
            if args.summary {
                summarise(&total);
            }
        }
        Some(None) => log::warn!(
            "{name} never used the layer: it made no OpenCL call, cleared its environment, or opened a vendor's library by itself"
        ),
        _ => {}
    }
    Ok(status)
}

fn summarise(total: &Report) {
    let counted = |number: u64, noun: &str| count(number as usize, noun);
    let uncached = total.programs.saturating_sub(total.builds + total.hits);
    if total.skipped_a_store {
        output::note("builds were not stored, since that is slow on this driver; --fill stores them");
    }
    output::note(&format!(
        "{} in {:.2} s: {}, {}, {uncached} other, {}",
        counted(total.programs, "program"),
        total.seconds,
        counted(total.builds, "build"),
        counted(total.hits, "cache hit"),
        counted(total.failures, "failure"),
    ));
}
