//! The worker's side: the stages of its start, and the loop that answers requests.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, mpsc};

use rustix::process::{Signal, getpid, kill_process};
use serde_json::Value;

use super::wire::{self, Flags, GREETING, Job, Reply};
use crate::sync::lock;

/// Set in a worker.
static TO_HOST: Mutex<Option<UnixStream>> = Mutex::new(None);

/// Tells the host, if this process is a worker, how many of a module's parts are done.
pub(in crate::program) fn report_progress(done: usize, count: usize) {
    if let Some(socket) = &*lock(&TO_HOST) {
        let _ = wire::send_progress(socket, done, count);
    }
}

/// Each stage is a process that starts the next. The host starts one of the first two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Ends at once, so that the watcher is not the host's child.
    Detach,
    /// Waits for the worker, and tells the host how it ended.
    Watch,
    Work,
}

impl Stage {
    /// The stage that the word after `spvload worker` names.
    pub fn named(word: Option<&str>) -> Self {
        match word {
            Some("detach") => Self::Detach,
            Some("watch") => Self::Watch,
            _ => Self::Work,
        }
    }

    pub(super) fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Detach => &["worker", "detach"],
            Self::Watch => &["worker", "watch"],
            Self::Work => &["worker"],
        }
    }

    fn command(self) -> Command {
        let mut command = Command::new(this_program());
        command.args(self.arguments());
        command
    }
}

/// The running program, even if its file has been replaced or removed since it started.
pub fn this_program() -> PathBuf {
    match std::env::current_exe() {
        Ok(path) if path.exists() => path,
        _ => "/proc/self/exe".into(),
    }
}

/// Runs a stage. In the worker, `answer` gives each request's reply and the bytes that follow it.
pub fn serve(
    stage: Stage,
    answer: impl FnMut((Flags, Job), &[Vec<u8>]) -> (Reply<Value>, Vec<u8>),
) -> io::Result<()> {
    match stage {
        Stage::Detach => Stage::Watch.command().spawn().map(drop),
        Stage::Watch => watch(),
        Stage::Work => work(answer),
    }
}

/// Takes the socket off standard input, so that no later child inherits it and hides our death.
fn take_socket() -> io::Result<UnixStream> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(socket)
}

fn watch() -> io::Result<()> {
    let socket = take_socket()?;
    let mut worker =
        Stage::Work.command().stdin(std::os::fd::OwnedFd::from(socket)).stdout(io::stderr()).spawn()?;
    let status = worker.wait()?;
    io::stdout().write_all(&status.into_raw().to_le_bytes())?;
    io::stdout().flush()
}

/// Answers requests until the host goes away, and then ends at once, even in the middle of a build.
fn work(mut answer: impl FnMut((Flags, Job), &[Vec<u8>]) -> (Reply<Value>, Vec<u8>)) -> io::Result<()> {
    let socket = take_socket()?;
    wire::send_strings(&socket, &[GREETING.as_bytes()])?;
    let (sender, requests) = mpsc::channel::<Vec<Vec<u8>>>();
    let mut incoming = socket.try_clone()?;
    *lock(&TO_HOST) = Some(socket.try_clone()?);
    std::thread::Builder::new().spawn(move || {
        while let Ok(request) = wire::receive_strings(&mut incoming) {
            let _ = sender.send(request);
        }
        let _ = kill_process(getpid(), Signal::KILL);
    })?;
    for request in requests {
        let (head, blobs) = wire::decode(request)?;
        let (reply, blob) = answer(head, &blobs);
        wire::send(&socket, &reply, &[&blob])?;
    }
    Ok(())
}
