//! Lets one process build while the others wait for its entry.
//!
//! The builder locks a file, keeps touching it, and unlinks it when it is done, whatever the
//! outcome. So a waiter can tell the three ways in which a wait ends:
//!
//! - The file is gone: the builder is done. If it stored nothing, all build at once.
//! - The lock is free and the file is there: the builder died, and the waiter takes over.
//! - The file is no longer touched: the builder is stopped, and is passed over.
//!
//! The lock only saves work. Every race here ends in a needless build at worst.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use super::folder::{self, is_current, remove_if_current};
use super::{Cache, Key};

const HEARTBEAT: Duration = Duration::from_millis(500);
const SILENCE: Duration = Duration::from_secs(5);
/// A waiter gives up after this long, in case the builder is alive but its driver hangs.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
const LONGEST_POLL: Duration = Duration::from_millis(25);
/// Each builder adds a byte to the lock file. Once this many have died, the module is probably what
/// kills them, so the rest stop taking turns.
const MOST_BUILDERS: u64 = 2;

pub(crate) struct BuildLock {
    file: Arc<File>,
    path: PathBuf,
    heartbeat: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Cache {
    /// Waits until no other process is building `key`. Whether or not this returns a lock, look in
    /// the cache again, because the other process may have stored the entry.
    pub(crate) fn lock(&self, key: &Key) -> Option<BuildLock> {
        if !self.is_prepared() {
            return None;
        }
        acquire(self.lock_path(key)).unwrap_or_else(|error| {
            log::debug!("building without a lock: {error}");
            None
        })
    }
}

fn acquire(path: PathBuf) -> io::Result<Option<BuildLock>> {
    let open = || folder::open(&path, File::options().create(true).append(true));
    let started = Instant::now();
    let mut file = open()?;
    let mut last_beat = (file.metadata()?.modified()?, Instant::now());
    let mut poll = Duration::from_millis(1);
    loop {
        match file.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(error)) => {
                remove_if_current(&file, &path);
                return Err(error);
            }
            Err(TryLockError::WouldBlock) => {}
        }
        let touched = file.metadata()?.modified()?;
        if touched != last_beat.0 {
            last_beat = (touched, Instant::now());
        }
        if started.elapsed() > LONGEST_WAIT {
            return Ok(None);
        }
        if last_beat.1.elapsed() > SILENCE {
            remove_if_current(&file, &path);
            file = open()?;
            last_beat.1 = Instant::now();
        }
        thread::sleep(poll);
        poll = LONGEST_POLL.min(poll * 2);
    }
    if !is_current(&file, &path) {
        return Ok(None);
    }
    let mut lock = BuildLock { file: Arc::new(file), path, heartbeat: None };
    if lock.file.metadata()?.len() >= MOST_BUILDERS {
        return Ok(None);
    }
    lock.file.write_all(b"+")?;
    let (stop, stopped) = mpsc::channel::<()>();
    let file = lock.file.clone();
    let beat = move || {
        while stopped.recv_timeout(HEARTBEAT) == Err(mpsc::RecvTimeoutError::Timeout) {
            let _ = file.set_modified(SystemTime::now());
        }
    };
    lock.heartbeat = Some((stop, thread::Builder::new().name("spvload-lock".to_owned()).spawn(beat)?));
    Ok(Some(lock))
}

impl Drop for BuildLock {
    fn drop(&mut self) {
        remove_if_current(&self.file, &self.path);
        // A child that the host has forked shares the lock, so closing the file would not free it.
        let _ = self.file.unlock();
        if let Some((stop, thread)) = self.heartbeat.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
