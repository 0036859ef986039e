//! `spvload run`: starts a program under the layer, and stands in for it until it ends.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use nix::sys::signal::{self, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use spvload::unstable::text::escape;
use spvload::unstable::{REPORT_FILE, Report};

use crate::args::RunArgs;
use crate::output::{self, count};

const LAYER: &str = "libspvload_layer.so";
const PASSED_ON: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];

// The statuses that `env` and shells give when the program itself did not run.
const OUR_FAULT: u8 = 125;
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn run(args: &RunArgs) -> u8 {
    match supervise(args) {
        Ok(status) => end_like(status),
        Err((status, message)) => {
            output::error(&message);
            status
        }
    }
}

fn supervise(args: &RunArgs) -> Result<ExitStatus, (u8, String)> {
    // Under a setting that cannot be read, the layer would only switch itself off.
    output::start_logging()
        .and_then(|()| spvload::Loader::new())
        .map_err(|error| (OUR_FAULT, output::summary_of(&error)))?;
    let missing =
        || format!("{LAYER} is not in the lib folder beside this command; install both with scripts/install");
    let layer = find_layer().ok_or_else(|| (OUR_FAULT, missing()))?;
    let reports = tempfile::NamedTempFile::with_prefix("spvload-run-")
        .inspect_err(|cause| {
            log::warn!(
                "the layer's work cannot be reported: {cause}; set TMPDIR to a folder that can be written"
            )
        })
        .ok();

    let name = escape(&args.program[0].to_string_lossy()).into_owned();
    let mut command = Command::new(&args.program[0]);
    command.args(&args.program[1..]).envs(reports.iter().map(|file| (REPORT_FILE, file.path())));
    put_under(&layer, &mut command, args.fill);
    let child = command.spawn().map_err(|cause| {
        let status = if cause.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_START };
        (status, format!("{name} cannot be started: {cause}"))
    })?;
    let status = wait(child).map_err(|cause| (OUR_FAULT, format!("{name} cannot be waited for: {cause}")))?;

    match reports.and_then(|file| std::fs::read_to_string(file).ok()).map(|lines| Report::total(&lines)) {
        Some(None) => log::warn!(
            "{name} never used the layer: it made no OpenCL call, cleared its environment, or opened a vendor's library by itself"
        ),
        Some(Some(total)) if args.summary => output::note(&summary(&total)),
        _ => {}
    }
    Ok(status)
}

fn find_layer() -> Option<PathBuf> {
    let command = env::current_exe().ok()?;
    let folder = command.parent()?;
    [folder.join("../lib").join(LAYER), folder.join(LAYER)].iter().find_map(|path| path.canonicalize().ok())
}

fn put_under(layer: &Path, command: &mut Command, fill: bool) {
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
    // This serves a program whose OpenCL library takes no layers. The variable has no quoting.
    if !layer.as_os_str().as_bytes().contains(&b' ') {
        append("LD_PRELOAD", ":", layer.as_os_str());
        append("ASAN_OPTIONS", ":", OsStr::new("verify_asan_link_order=0"));
    }
    if fill {
        append("SPVLOAD_QUIRKS", ",", OsStr::new("-slow-binaries"));
    }
}

/// Passes on the signals that were meant for the program.
fn wait(mut child: Child) -> io::Result<ExitStatus> {
    let signals: SigSet = PASSED_ON.into_iter().chain([Signal::SIGCHLD]).collect();
    signals.thread_block()?;
    let arrivals = SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        let Ok(Some(arrival)) = arrivals.read_signal() else { continue };
        let signal = Signal::try_from(arrival.ssi_signo as i32)?;
        // A terminal's keys reach the whole group, so the program has had these already.
        let is_from_keys =
            arrival.ssi_code == libc::SI_KERNEL && matches!(signal, Signal::SIGINT | Signal::SIGQUIT);
        if signal != Signal::SIGCHLD && !is_from_keys {
            let _ = signal::kill(Pid::from_raw(child.id() as i32), signal);
        }
    }
}

fn end_like(status: ExitStatus) -> u8 {
    let Some(number) = status.signal() else { return status.code().unwrap_or(OUR_FAULT.into()) as u8 };
    // The program's core dump is the one that matters. A new image has the default action for
    // every signal, which Rust's runtime changes for some.
    let _ = SigSet::all().thread_unblock();
    let die = format!("ulimit -c 0; kill -{number} $$; exit {}", 128 + number);
    let _ = std::os::unix::process::CommandExt::exec(Command::new("/bin/sh").args(["-c", &die]));
    128 + number as u8
}

fn summary(total: &Report) -> String {
    let counted = |number: u64, noun: &str| count(number as usize, noun);
    let uncached = total.programs.saturating_sub(total.builds + total.hits);
    format!(
        "{} in {:.2} s: {}, {}, {uncached} other, {}",
        counted(total.programs, "program"),
        total.seconds,
        counted(total.builds, "build"),
        counted(total.hits, "cache hit"),
        counted(total.failures, "failure"),
    )
}
