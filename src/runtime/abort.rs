//! Reads the flag that a module's kernels set when they call `abort`.
//!
//! All launches of a module share one flag, so they must run one at a time for a failure to go to
//! the right one. Events keep that order on the device: each launch is followed by commands that
//! read and clear the flag, and the next launch waits for those.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use opencl3::types::cl_event;

use super::block::{Block, Way};
use super::launch::Dispatch;
use crate::cl::{Blocking, ClResult, Context, Event, Queue};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::lock;

static CLEAR: [u8; 4] = [0; 4];

pub(super) struct AbortWatch {
    /// For the flag's commands, which must not wait behind the caller's later work.
    queue: Queue,
    /// For checks, which must not wait behind a launch either.
    check_queue: Queue,
    /// Completes when the latest launch's flag is cleared. The lock is held only to queue commands.
    cleared: Mutex<Option<Arc<Event>>>,
}

/// What a launch left in the flag, once `read` has completed.
pub(super) struct Verdict {
    read: Arc<Event>,
    flag: Arc<AtomicU32>,
}

impl AbortWatch {
    pub fn new(context: &Context) -> ClResult<Self> {
        Ok(Self {
            queue: Queue::create(context)?,
            check_queue: Queue::create(context)?,
            cleared: Mutex::default(),
        })
    }

    /// Reads and clears the flag now, for launches that nobody waited for.
    pub fn check(&self, flag: &Block) -> Result<()> {
        let (mut value, queue) = (CLEAR, &self.check_queue);
        // SAFETY: the array has this length, and the read blocks.
        unsafe { flag.copy(queue, Way::ToHost, (0, value.len()), value.as_mut_ptr(), Blocking::Yes) }?;
        if value == CLEAR {
            return Ok(());
        }
        flag.write(queue, 0, &CLEAR).and_then(|()| queue.finish())?;
        Err(Error::new(ErrorKind::LaunchFailure, "a kernel trapped, called abort(), or failed an assert"))
    }

    /// Calls `enqueue` with the events that the kernel must wait for.
    pub fn launch(
        &self,
        context: &Context,
        flag: &Block,
        dispatch: &Dispatch<'_>,
        enqueue: impl FnOnce(&[cl_event]) -> Result<Event>,
    ) -> Result<(Event, Verdict)> {
        let mut cleared = lock(&self.cleared);
        let mut after = dispatch.after.to_vec();
        // One that is over is left out, or its error would fail every later launch.
        after.extend(cleared.iter().filter(|event| !event.is_over()).map(|event| event.raw()));
        let kernel = enqueue(&after)?;

        let value = Arc::new(AtomicU32::new(0));
        let read_and_clear = || -> ClResult<Event> {
            Queue::flush_borrowed(context, dispatch.queue)?;
            self.queue.wait_for(&kernel)?;
            // SAFETY: `value` is never freed before the read is over, and `CLEAR` is static and only read.
            unsafe {
                flag.copy(&self.queue, Way::ToHost, (0, CLEAR.len()), value.as_ptr().cast(), Blocking::No)?;
                flag.copy(
                    &self.queue,
                    Way::ToDevice,
                    (0, CLEAR.len()),
                    CLEAR.as_ptr().cast_mut(),
                    Blocking::No,
                )?;
            }
            self.queue.marker()
        };
        match read_and_clear().map(Arc::new) {
            Ok(read) => {
                *cleared = Some(read.clone());
                Ok((kernel, Verdict { read, flag: value }))
            }
            Err(error) => {
                drop(cleared);
                if self.queue.finish().is_err() {
                    std::mem::forget(value);
                }
                Err(Error::at_launch(error))
            }
        }
    }
}

impl Verdict {
    /// Waits for the launch.
    pub fn wait(&self) -> Result<()> {
        self.read.wait().map_err(Error::at_launch)?;
        if self.flag.load(Ordering::Acquire) == 0 {
            return Ok(());
        }
        Err(Error::new(ErrorKind::LaunchFailure, "the kernel trapped, called abort(), or failed an assert"))
    }
}

impl Drop for Verdict {
    fn drop(&mut self) {
        // The driver may still write to the flag's copy.
        if !self.read.is_over() {
            std::mem::forget(self.flag.clone());
        }
    }
}
