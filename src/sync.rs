//! Locks that outlive a panic in a host's callback: the data under each is valid at every step.

pub(crate) use std::sync::{Mutex, atomic::AtomicUsize};
use std::sync::{MutexGuard, PoisonError};

/// For the launch path, where nobody waits for long. Unlocking is a plain store, not an atomic swap.
pub(crate) type BriefMutex<T> = spin::mutex::SpinMutex<T, spin::Yield>;

#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
