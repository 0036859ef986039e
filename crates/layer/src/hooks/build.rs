//! `clBuildProgram`, and what it shares with linking.

use std::ffi::{c_char, c_void};
use std::sync::Arc;
use std::time::Instant;

use spvload::opencl3::error_codes::{
    CL_BUILD_PROGRAM_FAILURE, CL_COMPILE_PROGRAM_FAILURE, CL_LINK_PROGRAM_FAILURE, CL_SUCCESS, ClError,
};
use spvload::unstable::program::recording::Recorded;
use spvload::unstable::program::{Answer, Input, Objects, Purpose, Request};

use crate::driver::call::{Call, OwnCall};
use crate::driver::values::{Handle, Notify};
use crate::driver::{beneath, facts};
use crate::programs::host::may_want_binary;
use crate::programs::program::{self, Failure, Origin, Stage};
use crate::programs::served::Served;
use crate::programs::setup::{self, Ending};
use crate::programs::turn::Turn;

pub(super) fn ask(input: Input<'_>, context: Handle, call: &Call) -> spvload::Result<Answer> {
    match (setup::pipeline(), call.targets(context)) {
        (Some(pipeline), Some(targets)) => {
            pipeline.ask(Request { input, targets: &targets, purpose: Purpose::Use })
        }
        _ => Ok(Answer::unchecked("the driver does not describe its device")),
    }
}

/// The front's next stage, the program that the driver made if it did, and the call's status, which
/// is `failure` if we fail the call.
pub(super) fn conclude(
    answer: spvload::Result<Answer>,
    call: Call,
    own: OwnCall<'_>,
    failure: i32,
    start: Instant,
) -> (Stage, Option<Handle>, i32) {
    match answer.map(|answer| (Ending::Passed(answer.account()), Served::new(call.clone(), answer))) {
        Ok((ending, Some(served))) => {
            setup::report(start, ending, served.kernel_names());
            (Stage::Served(Arc::new(served)), None, CL_SUCCESS)
        }
        Ok((ending, None)) => {
            let (program, status) = own.finish();
            report_driver_s_call(start, ending, program, status);
            (Stage::Driver, Some(program), status)
        }
        Err(error) => {
            let mut log = format!("spvload: {error}\n").into_bytes();
            log.extend(
                error
                    .diagnosis()
                    .into_iter()
                    .flat_map(|diagnosis| diagnosis.log())
                    .filter(|&&byte| byte != 0),
            );
            log.push(0);
            let missing = error.diagnosis().map(|diagnosis| diagnosis.missing().to_vec());
            setup::report(start, Ending::Failed(error.to_string()), missing.unwrap_or_default());
            (Stage::Failed(Arc::new(Failure { call, log })), None, failure)
        }
    }
}

/// `ending` holds if the call succeeded.
pub(super) fn report_driver_s_call(start: Instant, ending: Ending, program: Handle, status: i32) {
    if status == CL_SUCCESS {
        setup::report(start, ending, facts::kernel_names(program));
    } else {
        setup::report(start, Ending::Failed(format!("the driver returned {}", ClError(status))), Vec::new());
    }
}

/// Calls the host back if its call got as far as the compiler.
///
/// # Safety
/// `notify` and `user` are the host's.
pub(super) unsafe fn call_back(notify: Notify, user: *mut c_void, program: Handle, status: i32) {
    let was_begun = matches!(
        status,
        CL_SUCCESS | CL_BUILD_PROGRAM_FAILURE | CL_COMPILE_PROGRAM_FAILURE | CL_LINK_PROGRAM_FAILURE
    );
    if let Some(notify) = notify.filter(|_| was_begun) {
        // SAFETY: the caller vouches for both.
        unsafe { notify(program, user) };
    }
}

pub unsafe fn clBuildProgram(
    front: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    notify: Notify,
    user: *mut c_void,
) -> Option<i32> {
    let start = Instant::now();
    let Some(program) = program::find(front) else {
        // SAFETY: the arguments are the host's.
        let status = unsafe { beneath::clBuildProgram(front, count, devices, options, notify, user) };
        if front != Handle::NULL {
            report_driver_s_call(start, Ending::FromBinary, front, status);
        }
        return Some(status);
    };
    // SAFETY: as above.
    let mut call =
        unsafe { Call::new(front, program.devices()?, (count, devices), options, (notify, user)) }?;
    // The specification forbids it, but drivers let the result of a link be built, and do nothing.
    if matches!((&program.origin, program.stage()), (Origin::StandIn(_), Stage::Served(_)))
        && program.state().kernels == 0
    {
        // SAFETY: as above.
        unsafe { call_back(notify, user, front, CL_SUCCESS) };
        return Some(CL_SUCCESS);
    }
    let mut turn = match Turn::take(&program, &call) {
        Ok(turn) => turn,
        Err(answer) => return answer,
    };
    let opencl_c = program.read(&mut call, &[]).filter(|_| turn.is_covered_by(&call));
    let by_driver = || {
        turn.replay_earlier();
        (front, call.build(front))
    };
    let mut own = OwnCall::build(&by_driver);
    let mut served_call = call.clone();
    let module = program.module();
    let answer = if let Some((module, is_exact)) = module.clone() {
        // A build that was served for other devices stays in use for those.
        let earlier = if let Stage::Served(served) = &turn.earlier { Some(served) } else { None };
        served_call = call.also_for(earlier.map_or(&[], |served| &served.call.devices));
        let kept = earlier.map_or(Some(Vec::new()), |served| served.builds_outside(&call));
        let can_serve = is_exact && kept.is_some() && turn.is_covered_by(&served_call);
        let objects = Objects {
            modules: &[module],
            options: call.options().to_str().ok().filter(|_| can_serve),
            kept: &kept.unwrap_or_default(),
            may_want_binary,
        };
        ask(Input::Spirv(objects, &mut own), program.context, &call)
    } else if let Some((source, reading)) = &opencl_c {
        ask(Input::OpenClC(reading, Some(source), &mut own), program.context, &call)
    } else {
        Ok(Answer::unchecked("it was built for another device before"))
    };
    let (stage, _, status) = conclude(answer, served_call, own, CL_BUILD_PROGRAM_FAILURE, start);
    turn.next = stage;
    drop(turn);
    if let Some((source, reading)) = &opencl_c {
        setup::record(start, || Recorded::of_build(source, Some(reading)));
    } else if let Some((module, _)) = module {
        setup::record_spirv(start, &[module], &call.options().to_string_lossy());
    }
    // SAFETY: as above.
    unsafe { call_back(notify, user, front, status) };
    Some(status)
}
