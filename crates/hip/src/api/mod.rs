//! The entry points. Each checks its arguments and calls `core`.

mod device;
mod error;
mod hints;
mod launch;
mod memory;
mod module;
mod occupancy;
mod peer;
mod per_thread;
mod pitched;
mod pointer;
mod properties;
mod registration;
mod rtc;
mod sharing;
mod stream;
mod symbol;

use crate::core::{Failure, Result, Runtime, Status, check_drain};

/// Runs an entry point's body, and keeps a failure for `hipGetLastError`.
#[inline]
fn call(body: impl FnOnce(&'static Runtime) -> Result<()>) -> Status {
    status_of(|| body(Runtime::get()?))
}

/// Runs a call that only frees something. A static destructor may make it after the driver is gone.
/// It then succeeds and does nothing, because the end of the process frees everything.
fn call_to_free(body: impl FnOnce(&'static Runtime) -> Result<()>) -> Status {
    if spvload::unstable::cl::is_exiting() { Status::Success } else { call(body) }
}

/// Runs a call whose success tells the program that its work has finished. At exit the driver
/// cannot be asked any more, so the answer comes from what is already known about that work.
fn call_to_wait(body: impl FnOnce(&'static Runtime) -> Result<()>) -> Status {
    if spvload::unstable::cl::is_exiting() {
        status_of(|| Runtime::existing().map_or(Ok(()), Runtime::check_finished_at_exit))
    } else {
        call(|runtime| check_drain().and_then(|()| body(runtime)))
    }
}

/// Runs a copy, which a static destructor may still make at exit.
#[inline]
fn call_even_at_exit(body: impl FnOnce(&'static Runtime) -> Result<()>) -> Status {
    status_of(|| body(Runtime::existing().map_or_else(Runtime::get, Ok)?))
}

#[inline]
fn status_of(body: impl FnOnce() -> Result<()>) -> Status {
    match spvload_ffi::guard(body) {
        Ok(()) => Status::Success,
        Err(failure) => error::record(&failure),
    }
}

fn invalid<T>(message: impl std::fmt::Display) -> Result<T> {
    Err(Failure::from(spvload_ffi::invalid(message)))
}
