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

use crate::core::{Failure, Result, Runtime, Status};

/// Runs an entry point's body, and keeps a failure for `hipGetLastError`.
#[inline]
fn call(body: impl FnOnce(&'static Runtime) -> Result<()>) -> Status {
    status_of(|| body(Runtime::get()?))
}

/// For what a static destructor may call. At exit there is nothing left to do, and the driver may be gone.
fn call_unless_exiting(body: impl FnOnce(&'static Runtime) -> Result<()>) -> Status {
    if spvload::unstable::cl::is_exiting() { Status::Success } else { call(body) }
}

/// For a copy, which a static destructor may still make.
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
