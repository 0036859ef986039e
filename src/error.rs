//! The one error type. A remembered failure is a cheap clone of it.

use std::fmt;
use std::sync::Arc;

use opencl3::error_codes as codes;

use crate::Diagnosis;
use crate::cl::{ClError, OpenError};
use crate::text::escape;

/// A result with this crate's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kinds of error. Their numbers are HIP's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or a setting is wrong.
    InvalidValue = 1,
    /// The host or the device ran out of memory. This is never remembered.
    OutOfMemory = 2,
    /// The driver or a worker process could not be started. This is never remembered.
    NotInitialized = 3,
    /// The work-group or grid does not fit the kernel or the device.
    InvalidConfiguration = 9,
    /// There is no such variable.
    InvalidSymbol = 13,
    /// The address or handle is not that of a registered kernel.
    InvalidDeviceFunction = 98,
    /// There is no OpenCL library, or no device.
    NoDevice = 100,
    /// The device or queue is not one of this loader's.
    InvalidDevice = 101,
    /// The input is not OpenCL SPIR-V, or is damaged.
    InvalidImage = 200,
    /// The input has no code that this device can take.
    NoBinaryForGpu = 209,
    /// A file cannot be read.
    FileNotFound = 301,
    /// The module failed to build, or kernels are missing. [`Error::diagnosis`] says why.
    SharedObjectInitFailed = 303,
    /// A queue, event or module is not valid.
    InvalidHandle = 400,
    /// The module has no kernel of that name.
    NotFound = 500,
    /// The launch needs more than the device has.
    LaunchOutOfResources = 701,
    /// The launch failed, or the kernel called `abort`.
    LaunchFailure = 719,
    /// The module, kernel or device needs something that is not served.
    NotSupported = 801,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// An error. Its text is safe to print, and `{:#}` gives it with nothing shortened.
#[derive(Clone)]
pub struct Error(Arc<Facts>);

#[derive(Clone)]
struct Facts {
    kind: ErrorKind,
    /// What it is about, such as a module on a device.
    subject: String,
    message: String,
    diagnosis: Option<Diagnosis>,
    holds_no_spirv: bool,
}

impl Error {
    /// An error of a host's own, as for [`Source::deferred`](crate::Source::deferred).
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Arc::new(Facts {
            kind,
            subject: String::new(),
            message,
            diagnosis: None,
            holds_no_spirv: false,
        }))
    }

    pub(crate) fn diagnosed(diagnosis: Diagnosis) -> Self {
        Self::new(ErrorKind::SharedObjectInitFailed, "").with(|facts| facts.diagnosis = Some(diagnosis))
    }

    pub(crate) fn no_spirv(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self::new(kind, message).with(|facts| facts.holds_no_spirv = true)
    }

    /// Names what the error is about, unless it does already.
    #[cold]
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        if self.0.subject.is_empty() { self.with(|facts| facts.subject = subject.to_string()) } else { self }
    }

    fn with(mut self, change: impl FnOnce(&mut Facts)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// The kind, whose number is `kind() as i32`.
    #[inline]
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The facts of a [`SharedObjectInitFailed`](ErrorKind::SharedObjectInitFailed).
    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        self.0.diagnosis.as_ref()
    }

    /// Whether the input was some other kind of file, rather than a damaged module.
    pub fn holds_no_spirv(&self) -> bool {
        self.0.holds_no_spirv
    }

    /// The cause and the way out, without the heading. Unless `full` is set, long names and
    /// lists are shortened.
    pub fn explanation(&self, full: bool) -> Vec<String> {
        match self.diagnosis() {
            Some(diagnosis) => diagnosis.lines(full),
            None => vec![escape(&self.0.message).into_owned()],
        }
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.kind(), ErrorKind::OutOfMemory | ErrorKind::NotInitialized)
    }

    /// A refusal on the launch path, where running out of resources is the launch's fault.
    #[cold]
    pub(crate) fn at_launch(error: ClError) -> Self {
        let kind = match error.code {
            codes::CL_OUT_OF_RESOURCES => ErrorKind::LaunchOutOfResources,
            _ => kind_of(error, ErrorKind::LaunchFailure),
        };
        let hint = if error.code == codes::CL_INVALID_CONTEXT {
            "; the queue and the events must be from the loader's context"
        } else {
            ""
        };
        Self::new(kind, format_args!("{error}{hint}"))
    }
}

fn kind_of(error: ClError, otherwise: ErrorKind) -> ErrorKind {
    match error.code {
        _ if error.is_out_of_memory() => ErrorKind::OutOfMemory,
        codes::CL_INVALID_WORK_DIMENSION
        | codes::CL_INVALID_WORK_GROUP_SIZE
        | codes::CL_INVALID_WORK_ITEM_SIZE
        | codes::CL_INVALID_GLOBAL_OFFSET
        | codes::CL_INVALID_GLOBAL_WORK_SIZE => ErrorKind::InvalidConfiguration,
        codes::CL_INVALID_ARG_VALUE
        | codes::CL_INVALID_ARG_SIZE
        | codes::CL_INVALID_MEM_OBJECT
        | codes::CL_INVALID_SAMPLER => ErrorKind::InvalidValue,
        codes::CL_INVALID_COMMAND_QUEUE | codes::CL_INVALID_CONTEXT | codes::CL_INVALID_EVENT_WAIT_LIST => {
            ErrorKind::InvalidHandle
        }
        _ => otherwise,
    }
}

impl From<ClError> for Error {
    fn from(error: ClError) -> Self {
        Self::new(kind_of(error, ErrorKind::NotInitialized), error)
    }
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::NoLibrary(why) => Self::new(ErrorKind::NoDevice, why),
            OpenError::Driver(error) => error.into(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.subject.is_empty() {
            write!(f, "{}: ", escape(&self.0.subject))?;
        }
        write!(f, "{}", self.kind())?;
        let separator = if self.diagnosis().is_some() { "\n  " } else { ": " };
        self.explanation(f.alternate()).iter().try_for_each(|line| write!(f, "{separator}{line}"))
    }
}

/// The same as `Display`, since `unwrap` and `main` show this one.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
