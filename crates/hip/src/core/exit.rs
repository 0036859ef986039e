//! What still works while the process exits.
//!
//! Exit handlers and static destructors run last to first. A driver sets up its compiler at the
//! first build, so that is gone before the destructor of an object that was made earlier. Its
//! queues are older, and host memory lasts to the end, so such a destructor can still copy.

use std::sync::atomic::{AtomicBool, Ordering};

use spvload::unstable::cl::Blocking;

use super::heap::Backing;
use super::{Failure, Result, Runtime, Status};

static ALL_WORK_IS_DONE: AtomicBool = AtomicBool::new(false);
static QUEUES_ARE_GONE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static DRAIN_AT_EXIT: DrainAtExit = const { DrainAtExit };
}

/// `exit` destroys the main thread's locals before it runs any handler, which makes this the last
/// moment at which a driver's threads can finish their work safely.
struct DrainAtExit;

impl Drop for DrainAtExit {
    fn drop(&mut self) {
        let drained = spvload_ffi::guard(|| Runtime::existing().map_or(Ok(()), Runtime::synchronize_all));
        ALL_WORK_IS_DONE.store(drained.is_ok(), Ordering::Release);
    }
}

pub(super) fn drain_at_exit() {
    // SAFETY: these calls only read the ids.
    if unsafe { libc::gettid() == libc::getpid() } {
        let _ = DRAIN_AT_EXIT.try_with(|_| ());
    }
}

/// Call this once a device has a queue.
pub(super) fn notice_the_end_of_queues() {
    extern "C" fn notice() {
        QUEUES_ARE_GONE.store(true, Ordering::Release);
    }
    // SAFETY: the handler only stores to a static.
    unsafe { libc::atexit(notice) };
}

pub(super) fn too_late() -> Failure {
    Failure::new(Status::Deinitialized, "the process is exiting")
}

impl Runtime {
    /// # Safety
    /// As for [`copy`](Self::copy).
    pub unsafe fn copy_at_exit(&self, to: usize, from: usize, size: usize) -> Result<()> {
        if !ALL_WORK_IS_DONE.load(Ordering::Acquire) || !self.is_its_own_process() {
            return Err(too_late());
        }
        if size == 0 {
            return Ok(());
        }
        let ends = [self.locate(to, size)?, self.locate(from, size)?];
        let mut staging: Vec<u8> = Vec::new();
        staging.try_reserve_exact(size).map_err(|cause| Failure::new(Status::OutOfMemory, cause))?;
        let middle = staging.as_mut_ptr();
        for (end, to, from) in [(ends[1], middle, from as *const u8), (ends[0], to as *mut u8, middle)] {
            match end.filter(|found| !matches!(found.backing, Backing::System | Backing::Pinned { .. })) {
                // SAFETY: both are the host's memory, and the caller vouches for the size.
                None => unsafe { to.copy_from(from, size) },
                Some(_) if QUEUES_ARE_GONE.load(Ordering::Acquire) => return Err(too_late()),
                Some(found) => {
                    let device = self.device(found.device as i32)?;
                    let (queue, context) = (&device.null_stream()?.queue, device.context()?);
                    // SAFETY: the caller vouches for the size.
                    unsafe { queue.copy(context, device.pointers, to, from, size, Blocking::Yes) }?;
                }
            }
        }
        Ok(())
    }
}
