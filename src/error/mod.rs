//! The one error type. A remembered failure is a cheap clone of it.

mod diagnosis;
mod excerpt;

use std::sync::Arc;
use std::{fmt, io};

use opencl3::error_codes as codes;

pub use diagnosis::{Cause, Diagnosis};

use crate::cl::ClError;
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
    /// The module, kernel or device needs something that spvload does not support.
    NotSupported = 801,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A temporary cause of failure. The module and the device are not at fault, so the same call may
/// succeed later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Passing {
    Memory,
    /// The driver gave `CL_OUT_OF_RESOURCES` without a log. This may be temporary, or the kernel
    /// may never fit the device.
    Resources,
    Descriptors,
    /// Another process ended a worker with a signal.
    Signal,
}

impl Passing {
    /// The temporary cause of a failed system call, if it has one.
    pub(crate) fn of(error: &io::Error) -> Option<Self> {
        match error.raw_os_error() {
            Some(libc::EMFILE | libc::ENFILE) => Some(Self::Descriptors),
            _ if error.kind() == io::ErrorKind::OutOfMemory => Some(Self::Memory),
            _ => None,
        }
    }

    fn note(self) -> &'static str {
        match self {
            Self::Memory => "note: the driver ran out of memory",
            Self::Resources => "note: the driver ran out of resources, and gave no log",
            Self::Descriptors => "note: the process had too few file descriptors left (ulimit -n)",
            Self::Signal => "note: the signal came from outside the worker",
        }
    }
}

/// An error. Its text is safe to print, and `{:#}` gives it with nothing shortened.
#[derive(Clone)]
pub struct Error(Arc<Facts>);

#[derive(Clone)]
struct Facts {
    kind: ErrorKind,
    /// What the error is about, such as a module on a device.
    subject: String,
    message: String,
    diagnosis: Option<Diagnosis>,
    passing: Option<Passing>,
    holds_no_spirv: bool,
    /// The input holds no SPIR-V that can be read, but it may hold device code in another form.
    is_unchecked: bool,
}

impl Error {
    /// Makes an error for the host to return, for example from the reader that it gives to
    /// [`Source::deferred`](crate::Source::deferred).
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Arc::new(Facts {
            kind,
            subject: String::new(),
            message,
            diagnosis: None,
            passing: None,
            holds_no_spirv: false,
            is_unchecked: false,
        }))
    }

    pub(crate) fn diagnosed(diagnosis: Diagnosis) -> Self {
        Self::new(ErrorKind::SharedObjectInitFailed, "").with(|facts| facts.diagnosis = Some(diagnosis))
    }

    pub(crate) fn no_spirv(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self::new(kind, message).with(|facts| facts.holds_no_spirv = true)
    }

    pub(crate) fn unchecked(message: impl fmt::Display) -> Self {
        Self::no_spirv(ErrorKind::InvalidImage, message).with(|facts| facts.is_unchecked = true)
    }

    pub(crate) fn is_unchecked(&self) -> bool {
        self.0.is_unchecked
    }

    /// Marks the failure as temporary. Callers take `SharedObjectInitFailed` to be permanent, so
    /// that kind is replaced by one that invites another try.
    pub(crate) fn due_to(self, passing: Passing) -> Self {
        self.with(|facts| {
            facts.passing = Some(passing);
            if matches!(passing, Passing::Memory | Passing::Resources) {
                facts.kind = ErrorKind::OutOfMemory;
            } else if facts.kind == ErrorKind::SharedObjectInitFailed {
                facts.kind = ErrorKind::NotInitialized;
            }
        })
    }

    pub(crate) fn passing(&self) -> Option<Passing> {
        self.0.passing
    }

    /// Undoes [`due_to`](Self::due_to), for a failure that will be remembered and not tried again.
    pub(crate) fn into_lasting(self) -> Self {
        if self.passing().is_none() {
            return self;
        }
        self.with(|facts| {
            facts.passing = None;
            if facts.diagnosis.is_some() {
                facts.kind = ErrorKind::SharedObjectInitFailed;
            }
        })
    }

    /// Adds to the diagnosis, if there is one.
    pub(crate) fn amend(self, change: impl FnOnce(&mut Diagnosis)) -> Self {
        self.with(|facts| {
            if let Some(diagnosis) = &mut facts.diagnosis {
                change(diagnosis);
            }
        })
    }

    /// Names what the error is about, unless it already has a subject.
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

    /// The facts of a [`SharedObjectInitFailed`](ErrorKind::SharedObjectInitFailed). A build that
    /// failed for a temporary reason has another kind, but has a diagnosis too.
    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        self.0.diagnosis.as_ref()
    }

    /// Whether the input was some other kind of file, rather than a damaged module.
    pub fn holds_no_spirv(&self) -> bool {
        self.0.holds_no_spirv
    }

    /// The cause and the advice, as lines, without the subject and the kind. Unless `full` is set,
    /// long names and lists are shortened.
    pub fn explanation(&self, full: bool) -> Vec<String> {
        let Some(diagnosis) = self.diagnosis() else { return vec![escape(&self.0.message).into_owned()] };
        let mut lines = diagnosis.lines(full);
        if let Some(passing) = self.passing() {
            // The diagnosis ends with advice about the module, which may not be at fault.
            lines.pop();
            lines.push(format!("{}, so the build is tried again at the next use", passing.note()));
        }
        lines
    }

    /// Converts a driver's error from a launch. There, `CL_OUT_OF_RESOURCES` means that the launch
    /// asks for too much, and not that memory has run out.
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
