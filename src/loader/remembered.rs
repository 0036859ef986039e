//! A result that is computed once, by one of the callers that race for it.

use std::sync::OnceLock;

use crate::sync::{Mutex, lock};
use crate::{Error, Result};

pub(crate) struct Remembered<T> {
    outcome: OnceLock<Result<T>>,
    /// Held only by callers that found no outcome.
    turn: Mutex<()>,
}

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        Self { outcome: OnceLock::new(), turn: Mutex::new(()) }
    }
}

impl<T> Remembered<T> {
    /// A transient error is returned and forgotten, so the next caller tries again.
    #[inline]
    pub fn get_or_try(&self, compute: impl FnOnce() -> Result<T>) -> Result<&T> {
        match self.outcome.get() {
            Some(outcome) => outcome.as_ref().map_err(Error::clone),
            None => self.compute(compute),
        }
    }

    #[cold]
    fn compute(&self, compute: impl FnOnce() -> Result<T>) -> Result<&T> {
        let _turn = lock(&self.turn);
        let outcome = match self.outcome.get() {
            Some(outcome) => outcome,
            None => match compute() {
                Err(error) if error.is_transient() => return Err(error),
                lasting => self.outcome.get_or_init(|| lasting),
            },
        };
        outcome.as_ref().map_err(Error::clone)
    }

    /// The value, if it has been computed. This never waits.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.outcome.get()?.as_ref().ok()
    }
}
