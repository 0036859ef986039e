//! Processes that call the driver, so that it cannot take their host down.
//!
//! A worker is the `spvload` command of this release, with a socket as its standard input. It is
//! started by a watcher, which reports how it ended. The host cannot wait for the worker itself:
//! a worker that was its child would hold up the host's own calls to `wait`.

mod isolation;
mod process;
mod serve;
mod wire;

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::de::DeserializeOwned;

pub use isolation::Builder;
pub use process::Death;
pub(super) use serve::report_progress;
pub use serve::{Stage, serve, this_program};
pub use wire::{Flags, Job, Reply};

use crate::error::{Cause, Diagnosis, Error, ErrorKind, Passing};
use crate::sync::lock;
use process::Worker;

/// A variable that is set in workers, so that a layer which they inherit stays out of the way.
/// An empty value lets it act.
pub const IN_WORKER: &str = "SPVLOAD_IN_WORKER";

/// Whose workers they are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Host {
    /// Another program, whose signals and children must stay its own.
    Library,
    /// The `spvload` command, whose workers stop and end with it in a shell.
    Command,
}

/// Why a request got no answer.
pub enum Trouble {
    /// No worker could be started, or it makes no sense.
    Unusable(io::Error),
    Died(Death),
}

/// When to give up on an answer.
#[derive(Clone, Copy)]
pub struct Patience<'a> {
    /// It starts anew at each sign of progress.
    pub timeout: Option<Duration>,
    pub stop: Option<&'a AtomicBool>,
}

/// Workers that are started when they are needed, and kept for the next request.
pub struct Workers {
    command: PathBuf,
    host: Host,
    /// How long one build may take.
    pub timeout: Option<Duration>,
    /// Variables that the workers get beside the host's.
    pub environment: Vec<(String, OsString)>,
    idle: Mutex<Vec<Worker>>,
    relayed: Mutex<HashSet<String>>,
}

/// Takes how many of a module's parts are done, and how many there are.
pub type Progress<'a> = &'a dyn Fn(usize, usize);

impl Workers {
    /// A timeout of zero is no limit.
    pub fn new(command: PathBuf, host: Host, timeout: Duration) -> Self {
        let timeout = if timeout.is_zero() { None } else { Some(timeout) };
        Self {
            command,
            host,
            timeout,
            environment: Vec::new(),
            idle: Mutex::default(),
            relayed: Mutex::default(),
        }
    }

    /// Sends a request with its byte strings, and gives the answer with its own.
    pub fn ask<A: DeserializeOwned>(
        &self,
        request: &(Flags, Job),
        blobs: &[&[u8]],
        patience: Patience<'_>,
        progress: Progress<'_>,
    ) -> Result<(A, Vec<Vec<u8>>), Trouble> {
        let mut worker = self.take().map_err(Trouble::Unusable)?;
        let (Reply { outcome, log }, blobs) = worker.call(request, blobs, patience, progress)?;
        if worker.may_idle() {
            lock(&self.idle).push(worker);
        }
        // Every worker meets the same trouble with the cache, and once is enough to hear of it.
        for (level, text) in log.into_iter().filter(|(_, text)| lock(&self.relayed).insert(text.clone())) {
            log::log!(log::Level::iter().nth(level.saturating_sub(1)).unwrap_or(log::Level::Trace), "{text}");
        }
        Ok((outcome, blobs))
    }

    /// Starts one, and ends it again.
    pub fn start_one(&self) -> io::Result<()> {
        self.take().map(drop)
    }

    /// Ends the idle ones, which each hold a compiler's memory.
    pub(super) fn dismiss(&self) {
        let idle = std::mem::take(&mut *lock(&self.idle));
        drop(idle);
    }

    fn take(&self) -> io::Result<Worker> {
        loop {
            let idle = lock(&self.idle).pop();
            match idle {
                Some(worker) if worker.is_usable() => return Ok(worker),
                Some(_) => log::debug!("an idle worker has gone"),
                None => return Worker::start(&self.command, self.host, &self.environment),
            }
        }
    }
}

impl From<Death> for Error {
    fn from(death: Death) -> Self {
        let error = Self::diagnosed(Diagnosis::new(Cause::DriverDied, death.how).with_log(death.output));
        if death.is_from_outside { error.due_to(Passing::Signal) } else { error }
    }
}

fn unavailable(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NotInitialized, why)
}
