//! Builds and links of OpenCL C. On a miss the driver makes the host's own call, so its errors and
//! logs are its own.

mod directives;
mod sources;

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::sync::Arc;

use spvload::opencl3::error_codes::CL_SUCCESS;
use spvload::opencl3::program::CL_PROGRAM_SOURCE;
use spvload::unstable::cache::{Key, KeyBuilder};
use spvload::unstable::cl;
use spvload::unstable::program::{Input, Purpose, Request, Target, Verified, compiler_variables};
use spvload::{Error, ErrorKind};

use crate::build::{ByDriver, Outcome};
use crate::call::Call;
use crate::driver::{self, Handle};
use crate::entry::beneath;
use crate::programs::Program;
use crate::served::Backing;
use crate::setup;

/// The hash of all that a compile reads, if that can be known for certain.
pub fn fingerprint(program: &Program, call: &Call, headers: &[(CString, Handle)]) -> Option<Key> {
    fingerprint_on(&call.targets(program.context)?[0], program, call, headers)
}

/// Any of the call's targets will do, since they have one platform.
fn fingerprint_on(
    target: &Target,
    program: &Program,
    call: &Call,
    headers: &[(CString, Handle)],
) -> Option<Key> {
    let text = |program: Handle| driver::ask_program(program, CL_PROGRAM_SOURCE);
    let headers: Vec<(&[u8], Vec<u8>)> = headers
        .iter()
        .map(|(name, header)| Some((name.to_bytes(), text(*header)?)))
        .collect::<Option<_>>()?;
    // A driver adds these to every build's options.
    let mut options = call.options().to_str().ok()?.to_owned();
    for (name, value) in compiler_variables(target.info()) {
        if ["FLAGS", "OPTIONS"].iter().any(|word| name.to_string_lossy().to_uppercase().contains(word)) {
            options = format!("{options} {}", value.to_str()?);
        }
    }
    sources::fingerprint(&text(program.front)?, &options, &headers)
        .inspect_err(|why| log::info!("an OpenCL C program is not cached, because {why}"))
        .map(|key| KeyBuilder::default().field(key.0).field(call.options_as_given()).finish())
        .ok()
}

pub fn build(program: &Program, call: &Call, by_driver: ByDriver<'_>) -> Outcome {
    let Some(targets) = call.targets(program.context) else { return Outcome::Driver(by_driver()) };
    let read = || fingerprint_on(&targets[0], program, call, &[]);
    match read() {
        // A header may change during the build.
        Some(key) => obtain(&targets, key, call.options(), by_driver, &|| read() == Some(key)),
        None => Outcome::Driver(by_driver()),
    }
}

pub fn link(context: Handle, call: &Call, objects: &[Key], by_driver: ByDriver<'_>) -> Outcome {
    let Some(targets) = call.targets(context) else { return Outcome::Driver(by_driver()) };
    let start = KeyBuilder::default().field("link").field(call.options_as_given());
    let key = objects.iter().fold(start, |key, object| key.field(object.0)).finish();
    // Each link makes a program, and the host gets only the last, or else none of them.
    let unclaimed = Cell::new(Handle::NULL);
    let replace = |program: Handle| match unclaimed.replace(program) {
        Handle::NULL => {}
        // SAFETY: the link gave this reference, and the host has not seen it.
        earlier => _ = unsafe { beneath::clReleaseProgram(earlier) },
    };
    let link = || {
        let (program, status) = by_driver();
        replace(program);
        (program, status)
    };
    let outcome = obtain(&targets, key, c"", &link, &|| true);
    if !matches!(outcome, Outcome::Driver(..)) {
        replace(Handle::NULL);
    }
    outcome
}

fn obtain(
    targets: &[Arc<Target>],
    fingerprint: Key,
    options: &CStr,
    by_driver: ByDriver<'_>,
    is_current: &dyn Fn() -> bool,
) -> Outcome {
    let made: Cell<Option<(Handle, i32)>> = Cell::new(None);
    let obtain_on = |target: &Arc<Target>| {
        // The host's call builds for every device. A second request for one device wants a new build.
        let earlier = Cell::new(made.get());
        let build = || {
            let (program, status) = earlier.take().unwrap_or_else(by_driver);
            made.set(Some((program, status)));
            if status != CL_SUCCESS || !is_current() {
                return Err(Error::new(ErrorKind::NotSupported, "it is not to be cached"));
            }
            Ok(cl::Program::retain(&target.context, program.borrowed())?)
        };
        let label = format!("OpenCL C on {}", target.info().name);
        let input = Input::Opaque { fingerprint, build: &build };
        setup::pipeline()?.obtain(&Request { target, input, options, label: &label }, Purpose::Use).ok()
    };
    let builds: Option<Vec<Arc<Verified>>> = targets.iter().map(obtain_on).collect();
    // A program with answers is made from a binary, and is not the one that the driver built.
    let loaded = builds.filter(|builds| builds.iter().all(|build| build.answers.is_some()));
    match loaded.and_then(|builds| Backing::of_builds(builds, options)) {
        Some(backing) => Outcome::Served(backing),
        None => Outcome::Driver(made.get().unwrap_or_else(by_driver)),
    }
}
