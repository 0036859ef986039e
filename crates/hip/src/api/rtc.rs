//! hiprtc, which has status codes of its own and needs no device.

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};

use spvload::{Error, ErrorKind};
use spvload_ffi::{array, guard, optional_output, output, required_name, text};

use crate::core::rtc::{Program, stays_inside};
use crate::core::{HIP_VERSION, Handles, lock};

#[derive(Clone, Copy)]
#[repr(i32)]
pub enum hiprtcResult {
    Success = 0,
    InvalidInput = 3,
    InvalidProgram = 4,
    Compilation = 6,
    NoNameExpressionsAfterCompilation = 8,
    NoLoweredNamesBeforeCompilation = 9,
    NameExpressionNotValid = 10,
    InternalError = 11,
}

/// The names of the statuses, indexed by their numbers.
const NAMES: [&CStr; 12] = [
    c"HIPRTC_SUCCESS",
    c"HIPRTC_ERROR_OUT_OF_MEMORY",
    c"HIPRTC_ERROR_PROGRAM_CREATION_FAILURE",
    c"HIPRTC_ERROR_INVALID_INPUT",
    c"HIPRTC_ERROR_INVALID_PROGRAM",
    c"HIPRTC_ERROR_INVALID_OPTION",
    c"HIPRTC_ERROR_COMPILATION",
    c"HIPRTC_ERROR_BUILTIN_OPERATION_FAILURE",
    c"HIPRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION",
    c"HIPRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION",
    c"HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID",
    c"HIPRTC_ERROR_INTERNAL_ERROR",
];

static PROGRAMS: LazyLock<Handles<Mutex<Program>>> = LazyLock::new(Handles::default);

type Result<T> = std::result::Result<T, hiprtcResult>;

impl From<Error> for hiprtcResult {
    fn from(error: Error) -> Self {
        log::info!("{error}");
        if error.kind() == ErrorKind::InvalidValue { Self::InvalidInput } else { Self::InternalError }
    }
}

fn call(body: impl FnOnce() -> Result<()>) -> hiprtcResult {
    spvload_ffi::logging::start();
    guard(body).err().unwrap_or(hiprtcResult::Success)
}

fn on_program(handle: usize, body: impl FnOnce(&mut Program) -> Result<()>) -> hiprtcResult {
    call(|| body(&mut lock(&*PROGRAMS.get(handle).or(Err(hiprtcResult::InvalidProgram))?)))
}

/// # Safety
/// The pointer is null or a C string.
unsafe fn bytes<'a>(text: *const c_char) -> Result<&'a [u8]> {
    if text.is_null() {
        return Err(hiprtcResult::InvalidInput);
    }
    // SAFETY: the caller vouches for the string.
    Ok(unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// # Safety
/// The list has this many pointers, each null or a C string.
unsafe fn strings<'a>(list: *const *const c_char, count: i32) -> Result<Vec<&'a [u8]>> {
    let count = usize::try_from(count).or(Err(hiprtcResult::InvalidInput))?;
    // SAFETY: the caller vouches for the list.
    unsafe { array(list, count, "a list of strings")?.iter().map(|&item| bytes(item)).collect() }
}

/// The compiler's log, with a final NUL unless the log is empty.
fn log_of(program: &Program) -> Vec<u8> {
    program.log.iter().copied().chain((!program.log.is_empty()).then_some(0)).collect()
}

fn code_of(program: &Program) -> Result<&[u8]> {
    program.code.as_deref().ok_or(hiprtcResult::InvalidProgram)
}

/// # Safety
/// `to` is null, or has room for the bytes.
unsafe fn copy_out(bytes: &[u8], to: *mut u8) -> Result<()> {
    if to.is_null() {
        return Err(hiprtcResult::InvalidInput);
    }
    // SAFETY: the caller vouches for the room.
    unsafe { to.copy_from(bytes.as_ptr(), bytes.len()) };
    Ok(())
}

#[unsafe(no_mangle)]
pub extern "C" fn hiprtcGetErrorString(result: i32) -> *const c_char {
    NAMES.get(result as usize).unwrap_or(&c"an unknown hiprtcResult").as_ptr()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hiprtcVersion(major: *mut i32, minor: *mut i32) -> hiprtcResult {
    // SAFETY: HIP's contract holds.
    call(|| unsafe {
        output(major, HIP_VERSION.0, "major")?;
        output(minor, HIP_VERSION.1, "minor")?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hiprtcCreateProgram(
    program: *mut usize,
    source: *const c_char,
    name: *const c_char,
    count: i32,
    headers: *const *const c_char,
    header_names: *const *const c_char,
) -> hiprtcResult {
    // SAFETY: HIP's contract holds.
    call(|| unsafe {
        let out = output(program, 0, "the program")?;
        let paths =
            strings(header_names, count)?.into_iter().map(|name| PathBuf::from(OsStr::from_bytes(name)));
        let headers: Vec<(PathBuf, Vec<u8>)> =
            paths.zip(strings(headers, count)?.into_iter().map(Vec::from)).collect();
        if let Some((path, _)) = headers.iter().find(|(path, _)| !stays_inside(path)) {
            log::error!(
                "hiprtcCreateProgram: the header's name {path:?} must be a relative path without \"..\""
            );
            return Err(hiprtcResult::InvalidInput);
        }
        let name =
            text(name).filter(|name| !name.is_empty()).map_or("default_program".to_owned(), String::from);
        let source = bytes(source)?.to_vec();
        *out = PROGRAMS.add(Arc::new(Mutex::new(Program { name, source, headers, ..Program::default() })));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hiprtcDestroyProgram(program: *mut usize) -> hiprtcResult {
    // SAFETY: HIP's contract holds.
    call(|| unsafe {
        PROGRAMS
            .remove(*program.as_ref().ok_or(hiprtcResult::InvalidInput)?)
            .or(Err(hiprtcResult::InvalidProgram))?;
        optional_output(program, 0);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hiprtcAddNameExpression(program: usize, expression: *const c_char) -> hiprtcResult {
    on_program(program, |program| {
        if program.code.is_some() {
            return Err(hiprtcResult::NoNameExpressionsAfterCompilation);
        }
        // SAFETY: HIP's contract holds.
        program.names.push((unsafe { required_name(expression) }?.into_owned(), None));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hiprtcCompileProgram(
    program: usize,
    count: i32,
    options: *const *const c_char,
) -> hiprtcResult {
    on_program(program, |program| {
        // SAFETY: HIP's contract holds.
        let options =
            unsafe { strings(options, count) }?.into_iter().map(|option| OsStr::from_bytes(option).into());
        program.compile(&options.collect::<Vec<OsString>>());
        code_of(program).map(drop).or(Err(hiprtcResult::Compilation))
    })
}

/// The name lasts until the program is compiled again or destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hiprtcGetLoweredName(
    program: usize,
    expression: *const c_char,
    lowered: *mut *const c_char,
) -> hiprtcResult {
    on_program(program, |program| {
        // SAFETY: HIP's contract holds.
        let (out, wanted) =
            unsafe { (output(lowered, std::ptr::null(), "the name")?, required_name(expression)?) };
        code_of(program).or(Err(hiprtcResult::NoLoweredNamesBeforeCompilation))?;
        let found =
            program.names.iter().find(|(known, _)| *known == wanted).and_then(|(_, name)| name.as_ref());
        *out = found.ok_or(hiprtcResult::NameExpressionNotValid)?.as_ptr();
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hiprtcGetProgramLogSize(program: usize, size: *mut usize) -> hiprtcResult {
    // SAFETY: HIP's contract holds.
    on_program(program, |program| Ok(unsafe { output(size, log_of(program).len(), "the size") }.map(drop)?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hiprtcGetProgramLog(program: usize, log: *mut u8) -> hiprtcResult {
    // SAFETY: HIP's contract holds.
    on_program(program, |program| unsafe { copy_out(&log_of(program), log) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hiprtcGetCodeSize(program: usize, size: *mut usize) -> hiprtcResult {
    // SAFETY: HIP's contract holds.
    on_program(program, |program| Ok(unsafe { output(size, code_of(program)?.len(), "the size") }.map(drop)?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hiprtcGetCode(program: usize, code: *mut u8) -> hiprtcResult {
    // SAFETY: HIP's contract holds.
    on_program(program, |program| unsafe { copy_out(code_of(program)?, code) })
}
