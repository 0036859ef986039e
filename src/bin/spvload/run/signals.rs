//! Forwards signals to the child, and makes this process stop and exit as the child does.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use nix::sys::signal::{self, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, waitpid};

use super::OUR_FAULT;

const STOPS: [Signal; 3] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];
const TERMINAL_SIGNALS: [Signal; 3] = [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGWINCH];

/// Runs the command, passes on the signals that were meant for it, and stops when it does.
pub fn run_forwarding_signals(command: &mut Command) -> io::Result<ExitStatus> {
    // Whoever started us may have left SIGCHLD ignored, which would discard the child's status.
    signal_hook::flag::register(libc::SIGCHLD, Arc::new(AtomicBool::new(false)))?;
    let child = rustix::process::Pid::from_child(&command.spawn()?);
    let signals: SigSet = Signal::iterator().collect();
    signals.thread_block()?;
    let arrivals = SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?;
    let mut was_asked_to_stop = false;
    loop {
        if let Some((_, status)) = waitpid(Some(child), WaitOptions::NOHANG | WaitOptions::UNTRACED)? {
            match status.stopping_signal() {
                None => return Ok(ExitStatus::from_raw(status.as_raw())),
                // If someone stopped only the child, they will continue only the child, so this
                // process must keep running.
                Some(libc::SIGSTOP) if !was_asked_to_stop => {}
                Some(_) => signal::raise(Signal::SIGSTOP)?,
            }
            was_asked_to_stop = false;
        }
        let Ok(Some(arrival)) = arrivals.read_signal() else { continue };
        let signal = Signal::try_from(arrival.ssi_signo as i32)?;
        was_asked_to_stop |= STOPS.contains(&signal);
        // A terminal signals the whole group, so the child has had these already.
        let is_from_terminal = arrival.ssi_code == libc::SI_KERNEL
            && (TERMINAL_SIGNALS.contains(&signal) || STOPS.contains(&signal));
        if signal != Signal::SIGCHLD && !is_from_terminal {
            let _ = signal::kill(Pid::from_raw(child.as_raw_pid()), signal);
        }
    }
}

pub fn exit_like(status: ExitStatus) -> u8 {
    let Some(number) = status.signal() else { return status.code().unwrap_or(OUR_FAULT.into()) as u8 };
    // This process must die of the same signal, but without a core dump that could replace the
    // program's. A shell does that, because Rust's runtime has changed the action of some signals
    // here.
    let _ = SigSet::all().thread_unblock();
    let die = format!("ulimit -c 0; kill -{number} $$; exit {}", 128 + number);
    let _ = Command::new("/bin/sh").args(["-c", &die]).exec();
    128 + number as u8
}
