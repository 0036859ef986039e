//! The driver: OpenCL loaded at run time, with owned handles and errors as values.
//!
//! opencl3 supplies the types that users hand us, but every call goes through our own table. Its
//! loader hides why a library failed, and its build calls lose the log.
#![allow(unsafe_code)]

mod api;
mod context;
mod device;
mod handle;
mod heap;
mod identity;
mod kernel;
mod memory;
mod program;
mod queue;
mod watch;

use opencl3::error_codes as codes;
use opencl3::types::cl_int;

pub(crate) use api::symbol;
pub(crate) use context::{Context, PrintfSink};
pub(crate) use device::{Device, DeviceInfo, OpenError};
pub(crate) use handle::{Borrowed, Raw, is_exiting};
pub use heap::{Allocation, Allocator};
pub(crate) use heap::{Block, Heap};
pub(crate) use identity::driver_identity;
pub(crate) use kernel::{Kernel, Range};
pub(crate) use memory::Buffer;
pub use memory::PointerKind;
pub(crate) use program::Program;
pub(crate) use queue::{Event, Queue};
pub(crate) use watch::Watch;

/// A call that the driver refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{call} returned {} ({code})", codes::error_text(*code))]
pub(crate) struct ClError {
    pub call: &'static str,
    pub code: cl_int,
}

impl ClError {
    /// Whether trying again later could succeed.
    pub fn is_out_of_memory(self) -> bool {
        matches!(
            self.code,
            codes::CL_OUT_OF_HOST_MEMORY
                | codes::CL_OUT_OF_RESOURCES
                | codes::CL_MEM_OBJECT_ALLOCATION_FAILURE
        )
    }

    fn unsupported(call: &'static str) -> Self {
        Self { call, code: codes::CL_INVALID_OPERATION }
    }
}

pub(crate) type ClResult<T> = Result<T, ClError>;

#[inline]
fn check(call: &'static str, code: cl_int) -> ClResult<()> {
    if code == codes::CL_SUCCESS { Ok(()) } else { Err(ClError { call, code }) }
}
