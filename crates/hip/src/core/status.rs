//! HIP's status codes, and failures that carry one.

use std::ffi::CStr;
use std::fmt;

use spvload::opencl3::error_codes as codes;
use spvload::unstable::cl::ClError;
use spvload::{Error, ErrorKind};

macro_rules! statuses {
    ($($variant:ident = $number:literal, $name:literal, $text:literal;)*) => {
        /// `hipError_t`
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(i32)]
        pub enum Status { $($variant = $number),* }

        impl Status {
            pub fn from_number(number: i32) -> Self {
                match number { $($number => Self::$variant,)* _ => Self::Unknown }
            }

            /// The name and the description.
            pub fn words(self) -> (&'static CStr, &'static CStr) {
                match self { $(Self::$variant => ($name, $text)),* }
            }
        }
    };
}

statuses! {
    Success = 0, c"hipSuccess", c"no error";
    InvalidValue = 1, c"hipErrorInvalidValue", c"invalid argument";
    OutOfMemory = 2, c"hipErrorOutOfMemory", c"out of memory";
    NotInitialized = 3, c"hipErrorNotInitialized", c"initialization error";
    Deinitialized = 4, c"hipErrorDeinitialized", c"the process is exiting";
    InvalidConfiguration = 9, c"hipErrorInvalidConfiguration", c"invalid launch configuration";
    InvalidPitchValue = 12, c"hipErrorInvalidPitchValue", c"invalid pitch";
    InvalidSymbol = 13, c"hipErrorInvalidSymbol", c"invalid device symbol";
    InvalidMemcpyDirection = 21, c"hipErrorInvalidMemcpyDirection", c"invalid copy direction";
    MissingConfiguration = 52, c"hipErrorMissingConfiguration", c"a kernel was called without a launch configuration";
    InvalidDeviceFunction = 98, c"hipErrorInvalidDeviceFunction", c"invalid device function";
    NoDevice = 100, c"hipErrorNoDevice", c"no OpenCL device was found";
    InvalidDevice = 101, c"hipErrorInvalidDevice", c"invalid device ordinal";
    InvalidImage = 200, c"hipErrorInvalidImage", c"the device code is invalid";
    NoBinaryForGpu = 209, c"hipErrorNoBinaryForGpu", c"there is no code for this device";
    FileNotFound = 301, c"hipErrorFileNotFound", c"file not found";
    SharedObjectSymbolNotFound = 302, c"hipErrorSharedObjectSymbolNotFound", c"shared object symbol not found";
    SharedObjectInitFailed = 303, c"hipErrorSharedObjectInitFailed", c"shared object initialization failed";
    OperatingSystem = 304, c"hipErrorOperatingSystem", c"a call to the operating system failed";
    InvalidHandle = 400, c"hipErrorInvalidHandle", c"invalid resource handle";
    NotFound = 500, c"hipErrorNotFound", c"named symbol not found";
    NotReady = 600, c"hipErrorNotReady", c"not ready";
    LaunchOutOfResources = 701, c"hipErrorLaunchOutOfResources", c"too many resources requested for launch";
    PeerAccessAlreadyEnabled = 704, c"hipErrorPeerAccessAlreadyEnabled", c"peer access is already enabled";
    PeerAccessNotEnabled = 705, c"hipErrorPeerAccessNotEnabled", c"peer access is not enabled";
    HostMemoryAlreadyRegistered = 712, c"hipErrorHostMemoryAlreadyRegistered", c"the memory is already registered";
    HostMemoryNotRegistered = 713, c"hipErrorHostMemoryNotRegistered", c"the memory is not registered";
    LaunchFailure = 719, c"hipErrorLaunchFailure", c"the launch failed";
    CooperativeLaunchTooLarge = 720, c"hipErrorCooperativeLaunchTooLarge", c"too many blocks for a cooperative launch";
    NotSupported = 801, c"hipErrorNotSupported", c"operation not supported";
    Unknown = 999, c"hipErrorUnknown", c"unknown error";
}

impl Status {
    /// Calls `next` if this status is a success, and otherwise returns this status.
    pub fn and(self, next: impl FnOnce() -> Self) -> Self {
        if self == Self::Success { next() } else { self }
    }
}

#[derive(Clone)]
pub struct Failure {
    pub status: Status,
    pub cause: Error,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    #[cold]
    pub fn new(status: Status, message: impl fmt::Display) -> Self {
        Self { status, cause: Error::new(ErrorKind::InvalidValue, message) }
    }

    pub fn unsupported(message: impl fmt::Display) -> Self {
        Error::new(ErrorKind::NotSupported, message).into()
    }

    pub fn from_system(what: &str, cause: std::io::Error) -> Self {
        let status = if cause.raw_os_error() == Some(libc::ENOMEM) {
            Status::OutOfMemory
        } else {
            Status::OperatingSystem
        };
        Self::new(status, format_args!("{what}: {cause}"))
    }
}

impl From<Error> for Failure {
    #[inline]
    fn from(cause: Error) -> Self {
        Self { status: Status::from_number(cause.kind() as i32), cause }
    }
}

impl From<ClError> for Failure {
    #[cold]
    fn from(error: ClError) -> Self {
        let status = match error.code {
            // This is how a GPU's driver reports a kernel that faulted.
            codes::CL_OUT_OF_RESOURCES if matches!(error.call, "clFinish" | "clWaitForEvents") => {
                Status::LaunchFailure
            }
            _ if error.is_out_of_memory() => Status::OutOfMemory,
            codes::CL_INVALID_BUFFER_SIZE => Status::OutOfMemory,
            codes::CL_INVALID_VALUE | codes::CL_MEM_COPY_OVERLAP => Status::InvalidValue,
            codes::CL_INVALID_OPERATION => Status::NotSupported,
            codes::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => Status::LaunchFailure,
            _ => Status::Unknown,
        };
        Self::new(status, error)
    }
}
