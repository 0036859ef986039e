//! The one rule for which failures are remembered, and the cell that applies it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::error::{Error, ErrorKind, Passing, Result};
use crate::sync::{AtomicUsize, Mutex, lock};

/// Whether a failure is remembered, now that `attempts` in a row have failed.
///
/// What the module or the device causes is remembered at once. What the moment causes is tried
/// again: without end for memory and for a driver or worker that cannot be started, and else a
/// few times, since such a failure may be the module's after all.
fn is_remembered(error: &Error, attempts: usize) -> bool {
    match error.passing() {
        Some(Passing::Memory) => false,
        Some(Passing::Resources) => attempts >= 2,
        Some(Passing::Descriptors | Passing::Signal) => attempts >= 4,
        None => !matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::NotInitialized),
    }
}

/// A result that one of the callers who race for it computes, while the others wait.
pub struct Remembered<T> {
    outcome: OnceLock<Result<T>>,
    /// How many attempts have failed without being remembered.
    failures: AtomicUsize,
    /// The last such failure. Whoever computes holds this lock.
    turn: Mutex<Option<Error>>,
}

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        Self { outcome: OnceLock::new(), failures: AtomicUsize::new(0), turn: Mutex::new(None) }
    }
}

impl<T> Remembered<T> {
    #[inline]
    pub fn get_or_try(&self, compute: impl FnOnce() -> Result<T>) -> Result<&T> {
        match self.outcome.get() {
            Some(outcome) => outcome.as_ref().map_err(Error::clone),
            None => self.compute(compute),
        }
    }

    #[cold]
    fn compute(&self, compute: impl FnOnce() -> Result<T>) -> Result<&T> {
        let failures = self.failures.load(Acquire);
        let mut last_failure = lock(&self.turn);
        if let Some(outcome) = self.outcome.get() {
            return outcome.as_ref().map_err(Error::clone);
        }
        // Those who waited for an attempt share its failure, or one bad moment would use up all attempts.
        if let Some(error) = &*last_failure
            && self.failures.load(Acquire) > failures
        {
            return Err(error.clone());
        }
        let outcome = match compute() {
            Ok(value) => Ok(value),
            Err(error) if is_remembered(&error, failures + 1) => Err(error.into_lasting()),
            Err(error) => {
                *last_failure = Some(error.clone());
                self.failures.store(failures + 1, Release);
                return Err(error);
            }
        };
        self.outcome.get_or_init(|| outcome).as_ref().map_err(Error::clone)
    }

    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.outcome.get_mut()?.as_mut().ok()
    }

    /// The value, if it has been computed. This never waits.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.outcome.get()?.as_ref().ok()
    }
}
