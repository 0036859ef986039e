//! The driver: OpenCL loaded at run time, with owned handles and errors as values.
//!
//! opencl3 supplies the types that users hand us, but every call goes through our own table. Its
//! loader hides why a library failed, and its build calls lose the log.
#![allow(unsafe_code, missing_docs)]

mod api;
mod buffer;
mod context;
mod device;
mod handle;
mod identity;
mod info;
mod kernel;
mod memory;
mod pointers;
mod program;
mod queue;
mod source;
mod vendors;
mod watch;

use opencl3::error_codes as codes;
use opencl3::types::cl_int;

pub use api::Api;
pub use buffer::{Blocking, Buffer};
pub use context::{Context, PrintfSink};
pub use device::Device;
pub use handle::{Borrowed, Raw, is_exiting};
pub(crate) use identity::driver_identity;
pub(crate) use info::parse_version;
pub use info::{DeviceInfo, Feature};
pub use kernel::{Kernel, Range};
pub(crate) use memory::{Addresses, arena_count, memory_of};
pub use memory::{End, HostAccess, Memory, Residence};
pub use pointers::{DEVICE_ADDRESSES, PointerKind};
pub use program::Program;
pub use queue::{Event, Queue};
pub use vendors::{Unloadable, unloadable_drivers};
pub(crate) use watch::Watch;

/// A call that the driver refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{call} returned {} ({code})", codes::error_text(*code))]
pub struct ClError {
    pub call: &'static str,
    pub code: cl_int,
}

impl ClError {
    /// Whether the driver says that it ran out of something.
    pub fn is_out_of_memory(self) -> bool {
        matches!(
            self.code,
            codes::CL_OUT_OF_HOST_MEMORY
                | codes::CL_OUT_OF_RESOURCES
                | codes::CL_MEM_OBJECT_ALLOCATION_FAILURE
        )
    }

    pub(crate) fn unsupported(call: &'static str) -> Self {
        Self { call, code: codes::CL_INVALID_OPERATION }
    }
}

pub type ClResult<T> = Result<T, ClError>;

#[inline]
fn check(call: &'static str, code: cl_int) -> ClResult<()> {
    if code == codes::CL_SUCCESS { Ok(()) } else { Err(ClError { call, code }) }
}
