//! Streams.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use spvload::unstable::cl::{Event, Queue};

use super::host_calls::HostThread;
use super::queue::{query, query_patiently};
use super::{Result, lock};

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
        if !self.has_advanced() {
            self.0.fetch_or(1, Ordering::AcqRel);
        }
    }

    /// Whether a command has been queued since the last reading.
    #[inline]
    pub fn has_advanced(&self) -> bool {
        !self.0.load(Ordering::Acquire).is_multiple_of(2)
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
    /// This stream's progress when the null stream last waited for it.
    pub(super) seen_by_null: AtomicU64,
    /// The progress up to which this stream's commands are known to have finished.
    finished: AtomicU64,
    /// The marker that the last query queued, with the progress at that time. Later queries reuse
    /// it, because a new marker is never complete at once.
    watched: Mutex<Option<(u64, Arc<Event>)>>,
    pub(super) host_thread: Mutex<Option<HostThread>>,
    itself: Weak<Self>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Null,
    /// The stream and the null stream each wait for the other's earlier commands.
    Blocking,
    Independent,
}

impl Stream {
    pub(super) fn new(queue: Queue, device: usize, role: Role) -> Arc<Self> {
        let [waited_until, seen_by_null, finished] = [0; 3].map(AtomicU64::new);
        Arc::new_cyclic(|itself| Self {
            queue,
            device,
            role,
            commands: Progress::default(),
            waited_until,
            seen_by_null,
            finished,
            watched: Mutex::default(),
            host_thread: Mutex::default(),
            itself: itself.clone(),
        })
    }

    pub(super) fn shared(&self) -> Option<Arc<Self>> {
        self.itself.upgrade()
    }

    /// Whether the stream is known to have no work. This does not ask the driver.
    pub(super) fn is_idle(&self) -> bool {
        self.commands.read() <= self.finished.load(Ordering::Acquire)
    }

    pub(super) fn finish(&self) -> Result<()> {
        let commands = self.commands.read();
        self.queue.finish()?;
        self.finished.fetch_max(commands, Ordering::AcqRel);
        Ok(())
    }

    /// Queues a marker after the stream's work, and returns it. Returns `None` if the stream is
    /// idle, or a marker already follows all its work.
    pub(super) fn watch(&self) -> Result<Option<Arc<Event>>> {
        let commands = self.commands.read();
        if self.is_idle() || lock(&self.watched).as_ref().is_some_and(|&(progress, _)| progress >= commands) {
            return Ok(None);
        }
        let marker = Arc::new(self.queue.marker()?);
        *lock(&self.watched) = Some((commands, marker.clone()));
        Ok(Some(marker))
    }

    /// Counts the work before the watched marker as finished, if it went well.
    pub(super) fn notice_progress(&self) {
        let watched = lock(&self.watched).clone();
        if let Some((progress, _)) = watched.filter(|(_, marker)| marker.status() == Ok(0)) {
            self.finished.fetch_max(progress, Ordering::AcqRel);
        }
    }

    pub(super) fn query(&self) -> Result<()> {
        if let Some(marker) = self.watch()? {
            return query_patiently(&marker);
        }
        let watched = lock(&self.watched).clone().filter(|_| !self.is_idle());
        watched.map_or(Ok(()), |(_, marker)| query(&marker))
    }
}
