//! `clCompileProgram` and `clLinkProgram`.

use std::ffi::{CString, c_char, c_void};
use std::sync::Arc;
use std::time::Instant;

use spvload::opencl3::error_codes::{CL_LINK_PROGRAM_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_SUCCESS};
use spvload::spirv::Spirv;
use spvload::unstable::Report;
use spvload::unstable::cache::Key;

use crate::build::{Outcome, Turn, call_back};
use crate::call::Call;
use crate::driver::{self, Handle, Notify, list, put, string};
use crate::programs::{self, Content, Object, Origin, Stage};
use crate::{opencl_c, setup, spirv};

/// Options that every driver takes, and that leave the code made from SPIR-V as it is.
const NEUTRAL: &[&str] = &[
    "-cl-std=CL1.1",
    "-cl-std=CL1.2",
    "-cl-std=CL2.0",
    "-cl-std=CL3.0",
    "-cl-kernel-arg-info",
    "-w",
    "-Werror",
];
/// Options that every driver takes, and that change the code.
const SHAPING: &[&str] = &[
    "-cl-opt-disable",
    "-cl-mad-enable",
    "-cl-no-signed-zeros",
    "-cl-denorms-are-zero",
    "-cl-unsafe-math-optimizations",
    "-cl-finite-math-only",
    "-cl-fast-relaxed-math",
];

fn words(call: &Call) -> Vec<&str> {
    call.options().to_str().unwrap_or("?").split_whitespace().collect()
}

#[allow(clippy::too_many_arguments)]
pub unsafe fn compile(
    front: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    header_count: u32,
    headers: *const Handle,
    names: *const *const c_char,
    notify: Notify,
    user: *mut c_void,
) -> Option<i32> {
    let program = programs::find(front)?;
    // SAFETY: the arguments are the host's.
    let (call, headers): (Call, Vec<(CString, Handle)>) = unsafe {
        let headers = list(header_count, names)?.iter().zip(list(header_count, headers)?);
        (
            Call::new(front, program.devices()?, (count, devices), options, (notify, user))?,
            headers.map(|(&name, &header)| Some((string(name)?, header))).collect::<Option<_>>()?,
        )
    };
    let mut turn = match Turn::take(&program, &call) {
        Ok(turn) => turn,
        Err(answer) => return answer,
    };
    let read = || match program.origin {
        Origin::OpenClC => opencl_c::fingerprint(&program, &call, &headers).map(Content::OpenClC),
        _ => program.module().map(Content::Spirv),
    };
    let mut content = read();
    // With options that no driver refuses, scanned SPIR-V has nothing to report before its link.
    let is_standard = words(&call).iter().all(|word| NEUTRAL.contains(word) || SHAPING.contains(word));
    let is_deferred = match &content {
        Some(Content::Spirv(module)) if turn.replaces_all => {
            // Nor may a compile kill this process.
            let is_isolated = setup::pipeline().is_some_and(|pipeline| pipeline.settings.isolate);
            is_standard || is_isolated || spirv::check(module, program.context, &call).is_err()
        }
        _ => false,
    };
    let status = if is_deferred { CL_SUCCESS } else { call.compile(front, &headers) };
    // A header may have changed meanwhile.
    if let Some(Content::OpenClC(before)) = content {
        content = read().filter(|after| matches!(after, Content::OpenClC(after) if *after == before));
    }
    if let Some(content) = content.filter(|_| status == CL_SUCCESS) {
        turn.next = Stage::Compiled(Arc::new(Object { call, content, is_deferred }));
    }
    drop(turn);
    // SAFETY: as above.
    unsafe { call_back(notify, user, front, status) };
    Some(status)
}

#[allow(clippy::too_many_arguments)]
pub unsafe fn link(
    context: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    input_count: u32,
    inputs: *const Handle,
    notify: Notify,
    user: *mut c_void,
    status_out: *mut i32,
) -> Option<Handle> {
    let start = Instant::now();
    // SAFETY: the arguments are the host's.
    let inputs = unsafe { list(input_count, inputs) }.filter(|inputs| !inputs.is_empty())?;
    let catch_up = || {
        let mut known = inputs.iter().filter_map(|&input| programs::find(input));
        known.try_for_each(|input| input.catch_up()).inspect_err(|error| log::error!("{error}"))
    };
    let understood = objects(context, inputs).and_then(|objects| {
        // SAFETY: as above.
        let call = unsafe {
            Call::new(
                inputs[0],
                driver::devices_of_context(context)?,
                (count, devices),
                options,
                (notify, user),
            )
        }?;
        let has_all =
            |object: &Arc<Object>| call.devices.iter().all(|device| object.call.devices.contains(device));
        (objects.iter().all(has_all) && !words(&call).contains(&"-create-library")).then_some((call, objects))
    });
    let Some((call, objects)) = understood else {
        let is_refused = catch_up().is_err();
        setup::report(start, Report { programs: 1, failures: is_refused.into(), ..Report::default() });
        if !is_refused {
            return None;
        }
        // SAFETY: as above.
        unsafe { put(status_out, CL_LINK_PROGRAM_FAILURE) };
        return Some(Handle::NULL);
    };
    let by_driver = || match catch_up() {
        Ok(()) => call.link(context, inputs),
        Err(_) => (Handle::NULL, CL_LINK_PROGRAM_FAILURE),
    };
    let outcome = match (modules(&objects), fingerprints(&objects)) {
        (Some(modules), _) => {
            let combined = options_for_one_build(&objects, &call);
            // These only tell one link from another.
            let apart = || {
                objects
                    .iter()
                    .map(|object| &object.call)
                    .chain([&call])
                    .map(|call| format!("{:?}", call.options()))
                    .collect()
            };
            let options: String = combined.clone().unwrap_or_else(apart);
            let job = spirv::Job { context, call: &call, modules: &modules, options: &options };
            job.run(combined.is_some(), &by_driver)
        }
        (_, Some(fingerprints)) => opencl_c::link(context, &call, &fingerprints, &by_driver),
        _ => Outcome::Driver(by_driver()),
    };
    let linked = if let Outcome::Driver((program, _)) = outcome { Some(program) } else { None };
    let (stage, status) = outcome.conclude(&call, CL_LINK_PROGRAM_FAILURE, start);
    let (front, status) = match linked.or_else(|| programs::stand_in(context, &call, stage)) {
        Some(front) => (front, status),
        None => (Handle::NULL, CL_OUT_OF_HOST_MEMORY),
    };
    // SAFETY: as above.
    unsafe {
        put(status_out, status);
        call_back(notify.filter(|_| front != Handle::NULL), user, front, status);
    }
    Some(front)
}

fn objects(context: Handle, inputs: &[Handle]) -> Option<Vec<Arc<Object>>> {
    let object =
        |&input: &Handle| match programs::find(input).filter(|input| input.context == context)?.stage() {
            Stage::Compiled(object) => Some(object),
            _ => None,
        };
    inputs.iter().map(object).collect()
}

fn modules(objects: &[Arc<Object>]) -> Option<Vec<Arc<Spirv<'static>>>> {
    let module = |object: &Arc<Object>| match &object.content {
        Content::Spirv(module) => Some(module.clone()),
        Content::OpenClC(_) => None,
    };
    objects.iter().map(module).collect()
}

fn fingerprints(objects: &[Arc<Object>]) -> Option<Vec<Key>> {
    let fingerprint = |object: &Arc<Object>| match object.content {
        Content::OpenClC(fingerprint) => Some(fingerprint),
        Content::Spirv(_) => None,
    };
    objects.iter().map(fingerprint).collect()
}

/// There are none if the objects were compiled in ways that one build cannot combine.
fn options_for_one_build(objects: &[Arc<Object>], link: &Call) -> Option<String> {
    fn shaping(call: &Call) -> Vec<&str> {
        words(call).into_iter().filter(|word| !NEUTRAL.contains(word)).collect()
    }
    let first = &objects.first()?.call;
    let is_known = |call: &Call| call.options().to_str().is_ok();
    if !is_known(link)
        || objects.iter().any(|object| !is_known(&object.call) || shaping(&object.call) != shaping(first))
    {
        return None;
    }
    let mut options = words(first);
    for word in objects.iter().flat_map(|object| words(&object.call)).chain(words(link)) {
        let has_version = |word: &&str| word.starts_with("-cl-std=");
        if !(options.contains(&word) || has_version(&word) && options.iter().any(has_version)) {
            options.push(word);
        }
    }
    Some(options.join(" "))
}
