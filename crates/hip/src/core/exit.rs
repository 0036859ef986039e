//! What still works while the process exits.
//!
//! When the main thread calls `exit`, the library first *drains* the devices: it waits for all the
//! work that is queued. Then exit handlers and static destructors run, the newest first.
//!
//! A driver sets up its compiler at the first build, so the compiler is destroyed before any static
//! object that was made earlier. Such an object's destructor cannot launch a kernel. It can still
//! copy, because the driver's queues are older, and host memory lasts to the end.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use spvload::unstable::cl::{Blocking, End, HostAccess};

use super::{Device, Failure, Result, Runtime, Status, lock};

/// How the drain ended. It stays `None` if the process exits from another thread than the main one.
static DRAIN_OUTCOME: Mutex<Option<Result<()>>> = Mutex::new(None);
static QUEUES_ARE_GONE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static DRAIN_AT_EXIT: DrainAtExit = const { DrainAtExit };
    static HAS_DRAINED: Cell<bool> = const { Cell::new(false) };
}

/// `exit` destroys the main thread's locals before it runs any handler, which makes this the last
/// moment at which a driver's threads can finish their work safely.
struct DrainAtExit;

impl Drop for DrainAtExit {
    fn drop(&mut self) {
        let outcome = spvload_ffi::guard(|| Runtime::existing().map_or(Ok(()), Runtime::synchronize_all));
        *lock(&DRAIN_OUTCOME) = Some(outcome);
        HAS_DRAINED.set(true);
    }
}

/// A destructor may queue a command after the drain. No later moment is safe for waiting, so the
/// command is waited for at once, and its failure counts as a failure of the drain.
pub(super) fn finish_if_drained(finish: impl FnOnce() -> Result<()>) -> Result<()> {
    if !HAS_DRAINED.get() {
        return Ok(());
    }
    finish().inspect_err(|failure| *lock(&DRAIN_OUTCOME) = Some(Err(failure.clone())))
}

/// Fails if the drain did. A driver may report a fault only once, and the drain has taken that report.
pub fn check_drain() -> Result<()> {
    lock(&DRAIN_OUTCOME).clone().unwrap_or(Ok(()))
}

/// Arranges the drain, if this is the main thread.
pub(super) fn drain_at_exit() {
    // SAFETY: these calls only read the ids.
    if unsafe { libc::gettid() == libc::getpid() } {
        let _ = DRAIN_AT_EXIT.try_with(|_| ());
    }
}

/// Adds an exit handler that runs just before the driver's queues are destroyed. Call this after a
/// device's queue has been made, because the newest handler runs first.
pub(super) fn add_queue_exit_handler() {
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
    /// Succeeds only if all queued work is known to have finished well. This does not call the
    /// driver, which may be gone.
    pub fn check_finished_at_exit(&self) -> Result<()> {
        let Some(devices) = self.devices.get() else { return Ok(()) };
        if !self.opened_in_this_process() {
            return Err(too_late());
        }
        match lock(&DRAIN_OUTCOME).clone() {
            Some(outcome) => outcome,
            None if devices.iter().all(Device::is_idle) => Ok(()),
            None => Err(too_late()),
        }
    }

    /// # Safety
    /// As for [`copy`](Self::copy).
    pub unsafe fn copy_at_exit(&self, to: usize, from: usize, size: usize) -> Result<()> {
        self.check_finished_at_exit()?;
        if size == 0 {
            return Ok(());
        }
        let ends = [self.locate(to, size)?, self.locate(from, size)?];
        let mut staging: Vec<u8> = Vec::new();
        staging.try_reserve_exact(size).map_err(|cause| Failure::new(Status::OutOfMemory, cause))?;
        let middle = staging.as_mut_ptr();
        let steps = [(ends[1], middle, from as *const u8, false), (ends[0], to as *mut u8, middle, true)];
        for (end, to, from, is_upload) in steps {
            match end.filter(|found| found.access == HostAccess::ByResidence) {
                // SAFETY: both are the host's memory, and the caller vouches for the size.
                None => unsafe { to.copy_from(from, size) },
                Some(_) if QUEUES_ARE_GONE.load(Ordering::Acquire) => return Err(too_late()),
                Some(found) => {
                    let device = self.device(found.device as i32)?;
                    let (to, from) = if is_upload {
                        (End::Device(to as u64), End::Host(from as usize))
                    } else {
                        (End::Host(to as usize), End::Device(from as u64))
                    };
                    // SAFETY: the caller vouches for the size.
                    unsafe {
                        device.memory()?.copy(&device.null_stream()?.queue, to, from, size, Blocking::Yes)
                    }?;
                }
            }
        }
        Ok(())
    }
}
