//! Reads the flag that a module's kernels set when they call `abort`.
//!
//! All launches of a module share one flag, so they must run one at a time for a failure to go to
//! the right one. Events keep that order on the device: each launch is followed by commands that
//! read and clear the flag, and the next launch waits for those.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use opencl3::types::cl_event;

use super::block::Block;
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
    pub fn check(&self, context: &Context, flag: &Block) -> Result<()> {
        let (mut value, queue) = (CLEAR, &self.check_queue);
        // SAFETY: `place` has checked the range, and the read blocks.
        unsafe {
            queue.read(context, flag.place(0, value.len())?, value.as_mut_ptr(), value.len(), Blocking::Yes)
        }?;
        if value == CLEAR {
            return Ok(());
        }
        flag.write(queue, 0, &CLEAR).and_then(|()| queue.finish())?;
        Err(Error::new(ErrorKind::LaunchFailure, "a kernel called abort(), or failed an assert"))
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
            let place = flag.place(0, CLEAR.len())?;
            // SAFETY: `place` has checked the range, and `value` is never freed before the read is over.
            unsafe {
                self.queue.read(context, place, value.as_ptr().cast(), CLEAR.len(), Blocking::No)?;
                self.queue.write(context, place, CLEAR.as_ptr(), CLEAR.len(), Blocking::No)?;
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
        Err(Error::new(ErrorKind::LaunchFailure, "the kernel called abort(), or failed an assert"))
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
