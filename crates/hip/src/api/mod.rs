//! The entry points. Each checks its arguments and calls `core`.

mod device;
mod error;
mod launch;
mod memory;
mod module;
mod registration;
mod sharing;
mod stream;
mod symbol;

use crate::core::{Failure, Result, Runtime, Status};

/// Runs an entry point's body, and keeps a failure for `hipGetLastError`.
#[inline]
fn call(body: impl FnOnce(&'static Runtime) -> Result<()>) -> Status {
    match spvload_ffi::guard(|| body(Runtime::get()?)) {
        Ok(()) => Status::Success,
        Err(failure) => error::record(&failure),
    }
}

/// For what a static destructor may call. At exit there is nothing left to do, and the driver may be gone.
fn call_unless_exiting(body: impl FnOnce(&'static Runtime) -> Result<()>) -> Status {
    if spvload::unstable::cl::is_exiting() { Status::Success } else { call(body) }
}

fn invalid<T>(message: impl std::fmt::Display) -> Result<T> {
    Err(Failure::from(spvload_ffi::invalid(message)))
}
