//! Has the driver make a program in this process, and says what its refusals mean.

use std::ffi::CStr;
use std::fs::File;
use std::sync::Arc;

use opencl3::error_codes::CL_OUT_OF_RESOURCES;

use super::Answers;
use super::signature::Signature;
use super::verify::{Verified, verify, verify_as_original};
use crate::cl::{self, ClError, ClResult};
use crate::error::{Cause, Diagnosis, Error, ErrorKind, Passing, Result};
use crate::spirv::Spirv;

/// A compiler opens several files and pipes at once, so fewer free descriptors than this explain a failure.
const ENOUGH_DESCRIPTORS: usize = 16;

pub(super) fn from_spirv(context: &Arc<cl::Context>, spirv: &Spirv<'_>, options: &CStr) -> Result<Verified> {
    finish(cl::Program::from_spirv(context, spirv.bytes()), options, |program| {
        verify(program, &Signature::of(spirv))
    })
}

/// `payload` is what [`Verified::payload`] gave for these options, and for `spirv` unless it was
/// built from OpenCL C.
pub(super) fn from_payload(
    context: &Arc<cl::Context>,
    payload: &[u8],
    spirv: Option<&Signature>,
    options: &CStr,
    needs_answers: bool,
) -> Result<Verified> {
    let (answers, binary) = if needs_answers {
        Answers::unpack(payload).unzip()
    } else {
        (None, Answers::split(payload).map(|(_, binary)| binary))
    };
    let created = cl::Program::from_binary(context, binary.unwrap_or(payload));
    let mut verified = finish(created, options, |program| match (spirv, &answers) {
        (Some(spirv), _) => verify(program, spirv),
        (None, Some(answers)) => verify_as_original(program, answers),
        (None, None) => Err(Error::new(ErrorKind::InvalidImage, "the binary comes without its kernels")),
    })?;
    verified.answers = answers;
    Ok(verified)
}

/// One program for the devices of all these, which are builds of one input in one context.
pub(super) fn for_all_devices(builds: &[Arc<Verified>], options: &CStr) -> Result<Verified> {
    let payloads: Vec<Vec<u8>> = builds.iter().map(|build| build.payload(true)).collect::<ClResult<_>>()?;
    let (answers, binaries): (Vec<Answers>, Vec<&[u8]>) =
        payloads.iter().filter_map(|payload| Answers::unpack(payload)).unzip();
    let views: Vec<&Arc<cl::Context>> = builds.iter().map(|build| build.program().context()).collect();
    let program = cl::Program::from_binaries(&views, &binaries)?;
    program.build_for(&views, options)?;
    let first = answers.into_iter().next().ok_or(ClError::unsupported("clGetProgramInfo"))?;
    let mut verified = verify_as_original(program, &first)?;
    verified.answers = Some(first);
    Ok(verified)
}

fn finish(
    created: ClResult<cl::Program>,
    options: &CStr,
    check: impl FnOnce(cl::Program) -> Result<Verified>,
) -> Result<Verified> {
    let outcome = match created {
        Err(error) => Err(refused(error, Vec::new())),
        Ok(program) => match program.build(options) {
            Ok(()) => check(program),
            Err(error) => Err(refused(error, program.log())),
        },
    };
    outcome.map_err(suspect_descriptors)
}

/// The error for a call that the driver refused while it made a program or its kernels.
pub(super) fn refused(error: ClError, log: Vec<u8>) -> Error {
    let has_log = !log.trim_ascii().is_empty();
    let failure = Error::diagnosed(Diagnosis {
        code: error.code,
        log,
        ..Diagnosis::new(Cause::Rejected, error.to_string())
    });
    match error.code {
        // Intel's GPU driver says this of a kernel with too much local memory, and explains in the log.
        CL_OUT_OF_RESOURCES if has_log => failure,
        CL_OUT_OF_RESOURCES => failure.due_to(Passing::Resources),
        _ if error.is_out_of_memory() => failure.due_to(Passing::Memory),
        _ => failure,
    }
}

/// A driver that cannot open a file reports some other failure. So this looks at whether the
/// process can open files now, and if not, puts the error down to that.
pub(crate) fn suspect_descriptors(error: Error) -> Error {
    if error.passing().is_some() {
        return error;
    }
    let log = error.diagnosis().map(|diagnosis| String::from_utf8_lossy(diagnosis.log())).unwrap_or_default();
    let opened: std::io::Result<Vec<File>> =
        (0..ENOUGH_DESCRIPTORS).map(|_| File::open("/dev/null")).collect();
    let are_scarce = opened.is_err_and(|cause| Passing::of(&cause) == Some(Passing::Descriptors));
    if are_scarce || log.contains("Too many open files") { error.due_to(Passing::Descriptors) } else { error }
}
