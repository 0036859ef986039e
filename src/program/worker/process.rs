//! The host's side of one worker.

use std::ffi::OsString;
use std::io::{self, PipeReader, Read};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::wire::{self, GREETING};
use super::{Host, IN_WORKER, Patience, Progress, Stage, Trouble};

const START_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a worker whose socket is closed gets to end.
const END_TIMEOUT: Duration = Duration::from_secs(5);
const STOP_INTERVAL: Duration = Duration::from_millis(100);
const GIVEN_UP: io::ErrorKind = io::ErrorKind::ConnectionAborted;
const KEPT_OUTPUT: usize = 32 << 10;

/// How a worker ended, if it did so before it answered.
#[derive(Clone, Debug)]
pub struct Death {
    /// Such as "exited with status 10".
    pub how: String,
    /// The start of what it wrote during the request.
    pub output: Vec<u8>,
    /// Whether something other than the driver ended it, such as `kill` or a lack of memory.
    pub is_from_outside: bool,
}

/// A running worker. It kills itself when it is dropped, since a driver may hang or crash at exit.
pub(super) struct Worker {
    socket: UnixStream,
    /// The worker's standard output and error, until they end.
    output_pipe: Option<PipeReader>,
    output: Vec<u8>,
    /// The watcher writes the worker's wait status here.
    status_pipe: PipeReader,
    /// The watcher, where it is a child of the host.
    child: Option<Child>,
    host: Host,
    host_id: u32,
    surroundings: Surroundings,
}

/// The environment and the working folder, which a worker inherits and its compiler reads.
type Surroundings = (Vec<(OsString, OsString)>, Option<PathBuf>);

fn surroundings() -> Surroundings {
    (std::env::vars_os().collect(), std::env::current_dir().ok())
}

/// Process 1 and a subreaper become the parent of every orphan below them.
fn adopts_orphans() -> bool {
    rustix::process::getpid().is_init() || matches!(rustix::process::child_subreaper(), Ok(Some(_)))
}

impl Worker {
    pub fn start(program: &Path, host: Host, environment: &[(String, OsString)]) -> io::Result<Self> {
        let (socket, their_socket) = UnixStream::pair()?;
        let (output_pipe, their_output) = io::pipe()?;
        let (status_pipe, their_status) = io::pipe()?;
        let stage = if host == Host::Library && !adopts_orphans() { Stage::Detach } else { Stage::Watch };
        let mut command = Command::new(program);
        command
            .args(stage.arguments())
            .env(IN_WORKER, "1")
            .envs(environment.iter().cloned())
            .stdin(OwnedFd::from(their_socket))
            .stdout(their_status)
            .stderr(their_output);
        if host == Host::Library {
            // A terminal sends its signals to the host's group.
            command.process_group(0);
        }
        let surroundings = surroundings();
        let child = Some(command.spawn()?);
        // The command holds the worker's ends, which would hide its death.
        drop(command);
        let (output_pipe, host_id) = (Some(output_pipe), std::process::id());
        let mut worker =
            Self { socket, output_pipe, output: Vec::new(), status_pipe, child, host, host_id, surroundings };

        match worker.receive(Patience { timeout: Some(START_TIMEOUT), stop: None }).as_deref() {
            Ok([greeting]) if greeting == GREETING.as_bytes() => {}
            Ok([other]) => {
                return Err(io::Error::other(format!(
                    "it is {}, not {GREETING}",
                    String::from_utf8_lossy(other)
                )));
            }
            _ => return Err(io::Error::other(format!("it does not answer as {GREETING}"))),
        }
        if stage == Stage::Detach
            && let Some(mut starter) = worker.child.take()
        {
            let _ = starter.wait();
        }
        Ok(worker)
    }

    /// An idle child would block a host that waits for all its children.
    pub fn may_idle(&self) -> bool {
        self.child.is_none() || self.host == Host::Command
    }

    /// An idle worker may have been killed. After a fork it is the parent's, and after `setenv` or
    /// `chdir` it would build with the old settings.
    pub fn is_usable(&self) -> bool {
        let mut closed = [PollFd::new(&self.socket, PollFlags::IN)];
        self.host_id == std::process::id()
            && self.surroundings == surroundings()
            && poll(&mut closed, Some(&Timespec::default())) == Ok(0)
    }

    /// After an error the worker is of no more use.
    pub fn call<A: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        blobs: &[&[u8]],
        patience: Patience<'_>,
        progress: Progress<'_>,
    ) -> Result<(A, Vec<Vec<u8>>), Trouble> {
        self.read_waiting_output();
        self.output.clear();
        let sent = self
            .socket
            .set_write_timeout(patience.timeout)
            .and_then(|()| wire::send(&self.socket, request, blobs));
        let error = match sent.and_then(|()| self.receive_answer(patience, progress)) {
            Ok(answer) => return wire::decode(answer).map_err(Trouble::Unusable),
            Err(error) => error,
        };
        let (how, is_from_outside) = match (error.kind(), patience.timeout) {
            (io::ErrorKind::OutOfMemory | GIVEN_UP, _) => return Err(Trouble::Unusable(error)),
            (io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut, Some(limit)) => {
                (format!("timed out after {} s", limit.as_secs_f64()), false)
            }
            _ => describe(self.await_status()),
        };
        self.read_waiting_output();
        Err(Trouble::Died(Death { how, output: std::mem::take(&mut self.output), is_from_outside }))
    }

    fn receive_answer(&mut self, patience: Patience<'_>, progress: Progress<'_>) -> io::Result<Vec<Vec<u8>>> {
        loop {
            let message = self.receive(patience)?;
            match wire::as_progress(&message) {
                Some((done, count)) => progress(done, count),
                None => return Ok(message),
            }
        }
    }

    fn receive(&mut self, patience: Patience<'_>) -> io::Result<Vec<Vec<u8>>> {
        let deadline = patience.timeout.and_then(|limit| Instant::now().checked_add(limit));
        wire::receive_strings(&mut Answer { worker: self, deadline, stop: patience.stop })
    }

    /// Reads once from the output pipe, which must be ready.
    fn read_output(&mut self) {
        let Some(pipe) = &mut self.output_pipe else { return };
        let mut chunk = [0; 4096];
        match pipe.read(&mut chunk) {
            Ok(0) => self.output_pipe = None,
            Ok(count) => self.output.extend(&chunk[..count.min(KEPT_OUTPUT - self.output.len())]),
            Err(_) => {}
        }
    }

    fn read_waiting_output(&mut self) {
        while self.output.len() < KEPT_OUTPUT
            && self.output_pipe.as_ref().is_some_and(|pipe| is_ready(pipe, Duration::ZERO))
        {
            self.read_output();
        }
    }

    fn await_status(&mut self) -> Option<ExitStatus> {
        let mut status = [0; 4];
        if !is_ready(&self.status_pipe, END_TIMEOUT) {
            return None;
        }
        self.status_pipe.read_exact(&mut status).ok()?;
        Some(ExitStatus::from_raw(i32::from_le_bytes(status)))
    }
}

/// Reads a worker's socket, and meanwhile its output, which would block it once the pipe is full.
struct Answer<'a> {
    worker: &'a mut Worker,
    deadline: Option<Instant>,
    stop: Option<&'a AtomicBool>,
}

impl Read for Answer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return Err(io::ErrorKind::TimedOut.into());
            }
            if self.stop.is_some_and(|stop| stop.load(Relaxed)) {
                return Err(GIVEN_UP.into());
            }
            let left = left.into_iter().chain(self.stop.map(|_| STOP_INTERVAL)).min();
            let mut sources = vec![PollFd::new(&self.worker.socket, PollFlags::IN)];
            sources.extend(self.worker.output_pipe.iter().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
            // Callers of `read` try again after an interruption.
            poll(&mut sources, left.and_then(|left| Timespec::try_from(left).ok()).as_ref())?;
            let ready: Vec<bool> = sources.iter().map(|source| !source.revents().is_empty()).collect();
            if ready[0] {
                return self.worker.socket.read(buffer);
            }
            if ready.contains(&true) {
                self.worker.read_output();
            }
        }
    }
}

fn is_ready(pipe: &PipeReader, patience: Duration) -> bool {
    let patience = Timespec::try_from(patience).unwrap_or_default();
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&patience))) == Ok(1)
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.host_id != std::process::id() {
            return;
        }
        // A child that the host has forked shares the socket, so closing it would not tell the worker.
        let _ = self.socket.shutdown(Shutdown::Both);
        if let Some(mut child) = self.child.take() {
            // The watcher reaps the worker first, so that no orphan is left.
            self.await_status();
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// How a worker ended, and whether that came from outside.
fn describe(status: Option<ExitStatus>) -> (String, bool) {
    // Without a status the watcher has gone too, and no driver runs in that.
    let Some(status) = status else { return ("stopped answering".to_owned(), true) };
    let Some(signal) = status.signal() else {
        return (format!("exited with status {}", status.code().unwrap_or(-1)), false);
    };
    let crash = match signal {
        libc::SIGSEGV => "SIGSEGV",
        libc::SIGABRT => "SIGABRT",
        libc::SIGBUS => "SIGBUS",
        libc::SIGILL => "SIGILL",
        libc::SIGFPE => "SIGFPE",
        libc::SIGTRAP => "SIGTRAP",
        libc::SIGSYS => "SIGSYS",
        libc::SIGKILL => {
            return (format!("was ended by signal {signal} (SIGKILL, perhaps for want of memory)"), true);
        }
        _ => return (format!("was ended by signal {signal}"), true),
    };
    (format!("crashed with signal {signal} ({crash})"), false)
}
