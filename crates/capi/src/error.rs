//! Status codes, and the details of the thread's last error.

use std::cell::{OnceCell, RefCell};
use std::ffi::{CString, c_char};
use std::ptr::null;

use spvload::{Error, ErrorKind, Result};
use spvload_ffi::{guard, optional_output};

/// `SPVLOAD_SUCCESS` or one of `SPVLOAD_ERROR_*`. Later releases may add errors.
pub type spvload_status = i32;

macro_rules! agree {
    ($($constant:ident = $kind:ident),*) => { $(const _: () = assert!($constant == ErrorKind::$kind as i32);)* };
}

pub const SPVLOAD_SUCCESS: spvload_status = 0;
pub const SPVLOAD_ERROR_INVALID_VALUE: spvload_status = 1;
pub const SPVLOAD_ERROR_OUT_OF_MEMORY: spvload_status = 2;
pub const SPVLOAD_ERROR_NOT_INITIALIZED: spvload_status = 3;
pub const SPVLOAD_ERROR_INVALID_CONFIGURATION: spvload_status = 9;
pub const SPVLOAD_ERROR_INVALID_SYMBOL: spvload_status = 13;
pub const SPVLOAD_ERROR_INVALID_DEVICE_FUNCTION: spvload_status = 98;
pub const SPVLOAD_ERROR_NO_DEVICE: spvload_status = 100;
pub const SPVLOAD_ERROR_INVALID_DEVICE: spvload_status = 101;
pub const SPVLOAD_ERROR_INVALID_IMAGE: spvload_status = 200;
pub const SPVLOAD_ERROR_NO_BINARY_FOR_GPU: spvload_status = 209;
pub const SPVLOAD_ERROR_FILE_NOT_FOUND: spvload_status = 301;
pub const SPVLOAD_ERROR_SHARED_OBJECT_INIT_FAILED: spvload_status = 303;
pub const SPVLOAD_ERROR_INVALID_HANDLE: spvload_status = 400;
pub const SPVLOAD_ERROR_NOT_FOUND: spvload_status = 500;
pub const SPVLOAD_ERROR_LAUNCH_OUT_OF_RESOURCES: spvload_status = 701;
pub const SPVLOAD_ERROR_LAUNCH_FAILURE: spvload_status = 719;
pub const SPVLOAD_ERROR_NOT_SUPPORTED: spvload_status = 801;

agree! {
    SPVLOAD_ERROR_INVALID_VALUE = InvalidValue,
    SPVLOAD_ERROR_OUT_OF_MEMORY = OutOfMemory,
    SPVLOAD_ERROR_NOT_INITIALIZED = NotInitialized,
    SPVLOAD_ERROR_INVALID_CONFIGURATION = InvalidConfiguration,
    SPVLOAD_ERROR_INVALID_SYMBOL = InvalidSymbol,
    SPVLOAD_ERROR_INVALID_DEVICE_FUNCTION = InvalidDeviceFunction,
    SPVLOAD_ERROR_NO_DEVICE = NoDevice,
    SPVLOAD_ERROR_INVALID_DEVICE = InvalidDevice,
    SPVLOAD_ERROR_INVALID_IMAGE = InvalidImage,
    SPVLOAD_ERROR_NO_BINARY_FOR_GPU = NoBinaryForGpu,
    SPVLOAD_ERROR_FILE_NOT_FOUND = FileNotFound,
    SPVLOAD_ERROR_SHARED_OBJECT_INIT_FAILED = SharedObjectInitFailed,
    SPVLOAD_ERROR_INVALID_HANDLE = InvalidHandle,
    SPVLOAD_ERROR_NOT_FOUND = NotFound,
    SPVLOAD_ERROR_LAUNCH_OUT_OF_RESOURCES = LaunchOutOfResources,
    SPVLOAD_ERROR_LAUNCH_FAILURE = LaunchFailure,
    SPVLOAD_ERROR_NOT_SUPPORTED = NotSupported
}

/// A thread's last error. Its C strings are made only if the host asks for them.
struct Last {
    error: Error,
    message: OnceCell<CString>,
    log: OnceCell<Vec<u8>>,
    missing: OnceCell<Vec<CString>>,
}

thread_local! {
    static LAST: RefCell<Option<Last>> = const { RefCell::new(None) };
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

/// Runs the body of an entry point, and keeps its error.
#[inline]
pub fn status(body: impl FnOnce() -> Result<()>) -> spvload_status {
    let Err(error) = guard(body) else { return SPVLOAD_SUCCESS };
    let status = error.kind() as spvload_status;
    let _ = LAST.try_with(|last| {
        last.replace(Some(Last {
            error,
            message: OnceCell::new(),
            log: OnceCell::new(),
            missing: OnceCell::new(),
        }))
    });
    status
}

fn with_last<T>(read: impl FnOnce(&Last) -> Option<T>) -> Option<T> {
    guard(|| Ok::<_, Error>(LAST.try_with(|last| read(last.borrow().as_ref()?)).ok().flatten()))
        .ok()
        .flatten()
}

/// The cause of this thread's last error, with advice, or "" if there was none. It is safe to
/// print. What the `spvload_error_*` functions return stays valid until the thread's next failed
/// call.
#[unsafe(no_mangle)]
pub extern "C" fn spvload_error_message() -> *const c_char {
    with_last(|last| Some(last.message.get_or_init(|| c_string(&last.error.to_string())).as_ptr()))
        .unwrap_or(c"".as_ptr())
}

/// The whole link and build log of the last error, or "". It need not be UTF-8. `size` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_error_log(size: *mut usize) -> *const c_char {
    let found = with_last(|last| {
        let log = last.error.diagnosis()?.log();
        Some((last.log.get_or_init(|| [log, b"\0"].concat()).as_ptr().cast(), log.len()))
    });
    let (log, length) = found.unwrap_or((c"".as_ptr(), 0));
    // SAFETY: the header's rules hold.
    unsafe { optional_output(size, length) };
    log
}

/// How many kernels the last error found missing.
#[unsafe(no_mangle)]
pub extern "C" fn spvload_error_missing_count() -> usize {
    with_last(|last| Some(last.error.diagnosis()?.missing().len())).unwrap_or(0)
}

/// The exact name of a missing kernel, or null past the last.
#[unsafe(no_mangle)]
pub extern "C" fn spvload_error_missing(index: usize) -> *const c_char {
    let name = |last: &Last| {
        let missing = last.error.diagnosis()?.missing();
        Some(
            last.missing
                .get_or_init(|| missing.iter().map(|name| c_string(name)).collect())
                .get(index)?
                .as_ptr(),
        )
    };
    with_last(name).unwrap_or(null())
}
