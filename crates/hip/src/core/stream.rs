//! Streams, and the table behind stream and event handles.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, RwLock};

use spvload::unstable::cl::{Event, Queue};

use super::queue::{query, query_patiently};
use super::{Failure, Result, Status, lock, read, write};

/// Tells whether commands were queued between two readings: the second is then larger.
///
/// Counting every command would cost each launch an atomic write. So the first command after a
/// reading makes the number odd, later ones leave it alone, and a reading rounds it up to even.
#[derive(Default)]
pub(super) struct Progress(AtomicU64);

impl Progress {
    /// Called after a command is queued.
    #[inline]
    pub fn advance(&self) {
        if self.0.load(Ordering::Acquire).is_multiple_of(2) {
            self.0.fetch_or(1, Ordering::AcqRel);
        }
    }

    #[inline]
    pub fn read(&self) -> u64 {
        let settle = |number: u64| (number % 2 == 1).then_some(number + 1);
        self.0
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, settle)
            .map_or_else(|even| even, |odd| odd + 1)
    }
}

pub struct Stream {
    pub queue: Queue,
    pub device: usize,
    pub role: Role,
    pub(super) commands: Progress,
    /// How far this stream has waited for the other side: the null stream's progress for a blocking
    /// stream, and all blocking streams' for the null stream.
    pub(super) waited_until: AtomicU64,
    /// How far the null stream has waited for it.
    pub(super) seen_by_null: AtomicU64,
    /// How far its commands are known to be over.
    finished: AtomicU64,
    /// What the last query watched, and at what progress. A new marker is never complete at once.
    watched: Mutex<Option<(u64, Arc<Event>)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Null,
    /// Takes turns with the null stream.
    Blocking,
    Independent,
}

impl Stream {
    pub(super) fn new(queue: Queue, device: usize, role: Role) -> Self {
        let [waited_until, seen_by_null, finished] = [0; 3].map(AtomicU64::new);
        Self {
            queue,
            device,
            role,
            commands: Progress::default(),
            waited_until,
            seen_by_null,
            finished,
            watched: Mutex::default(),
        }
    }

    pub(super) fn finish(&self) -> Result<()> {
        let commands = self.commands.read();
        self.queue.finish()?;
        self.finished.fetch_max(commands, Ordering::AcqRel);
        Ok(())
    }

    pub(super) fn query(&self) -> Result<()> {
        let commands = self.commands.read();
        if commands <= self.finished.load(Ordering::Acquire) {
            return Ok(());
        }
        let watched = lock(&self.watched).clone();
        if let Some((progress, marker)) = watched
            && progress >= commands
        {
            return query(&marker);
        }
        let marker = Arc::new(self.queue.marker()?);
        *lock(&self.watched) = Some((commands, marker.clone()));
        query_patiently(&marker)
    }
}

/// Handles are numbers that are never reused, so a stale one is an error and not a crash.
pub struct Handles<T>(RwLock<HashMap<usize, Arc<T>>>);

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

pub(super) fn new_handle() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0xF6 << (usize::BITS - 8));
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn unknown(handle: usize) -> Failure {
    Failure::new(
        Status::InvalidHandle,
        format_args!("{handle:#x} is not the handle of a live stream or event"),
    )
}

impl<T> Handles<T> {
    pub fn add(&self, object: Arc<T>) -> usize {
        let handle = new_handle();
        write(&self.0).insert(handle, object);
        handle
    }

    #[inline]
    pub fn get(&self, handle: usize) -> Result<Arc<T>> {
        read(&self.0).get(&handle).cloned().ok_or_else(|| unknown(handle))
    }

    pub fn remove(&self, handle: usize) -> Result<Arc<T>> {
        write(&self.0).remove(&handle).ok_or_else(|| unknown(handle))
    }

    pub fn remove_where(&self, unwanted: impl Fn(&T) -> bool) {
        let removed: Vec<(usize, Arc<T>)> = write(&self.0).extract_if(|_, object| unwanted(object)).collect();
        // Releasing a queue may wait for its commands, so the lock is gone by now.
        drop(removed);
    }
}
