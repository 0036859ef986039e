//! `clCompileProgram` and `clLinkProgram`.

use std::ffi::{CString, c_char, c_void};
use std::sync::Arc;
use std::time::Instant;

use spvload::opencl3::error_codes::{CL_LINK_PROGRAM_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_SUCCESS};
use spvload::spirv::Spirv;
use spvload::unstable::program::recording::Recorded;
use spvload::unstable::program::{Answer, Input, Objects, OpenClC, Reading};

use super::build::{ask, call_back, conclude, report_driver_s_call};
use crate::driver::call::{Call, OwnCall};
use crate::driver::values::{Handle, Notify, list, put, string};
use crate::driver::{beneath, facts};
use crate::programs::host::may_want_binary;
use crate::programs::program::{self, Content, Object, Origin, Stage};
use crate::programs::setup::{self, Ending};
use crate::programs::turn::Turn;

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

const UNKNOWN_OBJECTS: &str = "its link makes a library, or takes a library or a binary";

fn words(call: &Call) -> Vec<&str> {
    call.options().to_str().unwrap_or("?").split_whitespace().collect()
}

#[allow(clippy::too_many_arguments)]
pub unsafe fn clCompileProgram(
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
    let program = program::find(front)?;
    // SAFETY: the arguments are the host's.
    let (mut call, headers): (Call, Vec<(CString, Handle)>) = unsafe {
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
    let mut content = match program.origin {
        Origin::OpenClC => program
            .read(&mut call, &headers)
            .map(|(source, reading)| Content::OpenClC(Arc::new(source), reading)),
        _ => program.module().map(|(module, is_exact)| Content::Spirv(module, is_exact)),
    };
    // The same compile, put off for other devices, can be put off together with this one.
    let merged = match &turn.earlier {
        Stage::Compiled(object) if object.is_deferred && object.call.options == call.options => {
            call.also_for(&object.call.devices)
        }
        _ => call.clone(),
    };
    // With options that no driver refuses, scanned SPIR-V has nothing to report before its link.
    let is_standard = words(&call).iter().all(|word| NEUTRAL.contains(word) || SHAPING.contains(word));
    let is_isolated = setup::pipeline().is_some_and(|pipeline| pipeline.settings.isolate);
    // Some modules crash the driver's compiler, so those are never compiled as they are.
    let is_deferred = matches!(content, Some(Content::Spirv(..)))
        && ((is_standard || is_isolated) && turn.is_covered_by(&merged) || program.check(&call).is_err());
    let mut status = CL_SUCCESS;
    if !is_deferred {
        turn.replay_earlier();
        status = call.compile(front, &headers);
    }
    if let Some(Content::OpenClC(_, before)) = &mut content
        && before.fingerprint.is_ok()
        && program.read(&mut call.clone(), &headers).is_none_or(|(_, after)| after != *before)
    {
        before.fingerprint = Err("its inputs changed during its compile");
    }
    let call = if is_deferred { merged } else { call };
    if let Some(content) = content.filter(|_| status == CL_SUCCESS) {
        turn.next = Stage::Compiled(Arc::new(Object { call, content, is_deferred }));
    }
    drop(turn);
    // SAFETY: as above.
    unsafe { call_back(notify, user, front, status) };
    Some(status)
}

#[allow(clippy::too_many_arguments)]
pub unsafe fn clLinkProgram(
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
        let mut known = inputs.iter().filter_map(|&input| program::find(input));
        known.try_for_each(|input| input.catch_up()).inspect_err(|error| log::error!("{error}"))
    };
    // SAFETY: as above.
    let call = facts::devices_of_context(context).and_then(|possible| unsafe {
        Call::new(inputs[0], possible, (count, devices), options, (notify, user))
    });
    // Inputs that were made from binaries, or are libraries, are not among these.
    let objects: Vec<Arc<Object>> = inputs.iter().filter_map(|&input| object_of(context, input)).collect();
    let makes_executable = |call: &Call| {
        let has_all =
            |object: &Arc<Object>| call.devices.iter().all(|device| object.call.devices.contains(device));
        !objects.is_empty() && objects.iter().all(has_all) && !words(call).contains(&"-create-library")
    };
    let Some(call) = call.filter(makes_executable) else {
        setup::warn_if_recording();
        if let Err(error) = catch_up() {
            setup::report(start, Ending::Failed(error.to_string()), Vec::new());
            // SAFETY: as above.
            unsafe { put(status_out, CL_LINK_PROGRAM_FAILURE) };
            return Some(Handle::NULL);
        }
        let mut status = CL_SUCCESS;
        // SAFETY: as above.
        let linked = unsafe {
            let linked = beneath::clLinkProgram(
                context,
                count,
                devices,
                options,
                input_count,
                inputs.as_ptr(),
                notify,
                user,
                &mut status,
            );
            put(status_out, status);
            linked
        };
        report_driver_s_call(
            start,
            Ending::Passed(Answer::unchecked(UNKNOWN_OBJECTS).account()),
            linked,
            status,
        );
        return Some(linked);
    };
    let by_driver = || match catch_up() {
        Ok(()) => call.link(context, inputs),
        Err(_) => (Handle::NULL, CL_LINK_PROGRAM_FAILURE),
    };
    let mut own = OwnCall::link(&by_driver);
    let (mut modules, mut readings, mut are_exact) =
        (Vec::<Arc<Spirv<'static>>>::new(), Vec::<(&OpenClC, &Reading)>::new(), true);
    for object in &objects {
        match &object.content {
            Content::Spirv(module, is_exact) => {
                modules.push(module.clone());
                are_exact &= is_exact;
            }
            Content::OpenClC(source, reading) => readings.push((source, reading)),
        }
    }
    let options =
        options_for_one_build(&objects, &call).filter(|_| are_exact && modules.len() == inputs.len());
    let answer = if !modules.is_empty() {
        ask(
            Input::Spirv(
                Objects { modules: &modules, options: options.as_deref(), kept: &[], may_want_binary },
                &mut own,
            ),
            context,
            &call,
        )
    } else if readings.len() == inputs.len() {
        ask(
            Input::OpenClC(
                &Reading::of_link(
                    &readings.iter().map(|&(_, reading)| reading).collect::<Vec<&Reading>>(),
                    call.options.as_deref(),
                ),
                None,
                &mut own,
            ),
            context,
            &call,
        )
    } else {
        Ok(Answer::unchecked(UNKNOWN_OBJECTS))
    };
    let (stage, linked, status) = conclude(answer, call.clone(), own, CL_LINK_PROGRAM_FAILURE, start);
    if let Some(options) = &options {
        setup::record_spirv(start, &modules, options);
    } else if readings.len() == inputs.len() {
        setup::record(start, || Recorded::of_link(&readings, call.options.as_deref()));
    } else {
        setup::warn_if_recording();
    }
    let (front, status) = match linked.or_else(|| program::stand_in(context, &call, stage)) {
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

fn object_of(context: Handle, input: Handle) -> Option<Arc<Object>> {
    match program::find(input).filter(|input| input.context == context)?.stage() {
        Stage::Compiled(object) => Some(object),
        _ => None,
    }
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
