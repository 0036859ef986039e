//! The thread's last error, the logging of errors, and their names and texts.

use std::cell::Cell;
use std::ffi::c_char;
use std::sync::Mutex;

use spvload::Error;

use crate::core::{Failure, Status, lock};

const MOST_REMEMBERED: usize = 256;

thread_local! {
    static LAST: Cell<Status> = const { Cell::new(Status::Success) };
}

#[cold]
pub fn record(failure: &Failure) -> Status {
    match failure.status {
        Status::NotReady => return Status::NotReady,
        // Few programs print more than the status code, and these codes do not tell the cause. So
        // each distinct cause is logged once as an error.
        Status::SharedObjectInitFailed
        | Status::InvalidImage
        | Status::NoBinaryForGpu
        | Status::NoDevice
        | Status::NotSupported
        | Status::InvalidConfiguration
        | Status::LaunchOutOfResources
        | Status::NotInitialized
        | Status::LaunchFailure => {
            if is_first_occurrence(&failure.cause) {
                log::error!("{}", describe(failure));
            }
        }
        _ => log::info!("{}", describe(failure)),
    }
    LAST.set(failure.status);
    failure.status
}

fn describe(failure: &Failure) -> String {
    if failure.cause.kind() as i32 == failure.status as i32 {
        failure.cause.to_string()
    } else {
        format!("{:?}: {}", failure.status, failure.cause.explanation(false).concat())
    }
}

fn is_first_occurrence(error: &Error) -> bool {
    static LOGGED: Mutex<Vec<Error>> = Mutex::new(Vec::new());
    let is_same = |logged: &Error| match (logged.diagnosis(), error.diagnosis()) {
        (Some(theirs), Some(ours)) => std::ptr::eq(theirs, ours),
        (None, None) => logged.kind() == error.kind() && logged.to_string() == error.to_string(),
        _ => false,
    };
    let mut logged = lock(&LOGGED);
    let is_first_occurrence = !logged.iter().any(is_same);
    if is_first_occurrence {
        logged.insert(0, error.clone());
        logged.truncate(MOST_REMEMBERED);
    }
    is_first_occurrence
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGetLastError() -> Status {
    LAST.replace(Status::Success)
}

#[unsafe(no_mangle)]
pub extern "C" fn hipPeekAtLastError() -> Status {
    LAST.get()
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGetErrorName(error: i32) -> *const c_char {
    Status::from_number(error).words().0.as_ptr()
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGetErrorString(error: i32) -> *const c_char {
    Status::from_number(error).words().1.as_ptr()
}
