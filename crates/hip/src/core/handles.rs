//! The table behind stream, event and program handles.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, RwLock};

use super::{Failure, Result, Status, read, write};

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
