//! `clBuildProgram`, and what it shares with compiling and linking.

use std::ffi::{c_char, c_void};
use std::sync::Arc;
use std::time::Instant;

use spvload::Error;
use spvload::opencl3::error_codes::{
    CL_BUILD_PROGRAM_FAILURE, CL_COMPILE_PROGRAM_FAILURE, CL_INVALID_OPERATION, CL_LINK_PROGRAM_FAILURE,
    CL_SUCCESS,
};
use spvload::unstable::Report;

use crate::call::Call;
use crate::driver::{Handle, Notify};
use crate::programs::{self, Failure, Origin, Program, Stage};
use crate::served::{Backing, Served};
use crate::{opencl_c, setup, spirv};

/// How a build or a link ended.
pub enum Outcome {
    Served(Backing),
    Failed(Error),
    /// The driver made the host's own call, and gave this program and this status.
    Driver((Handle, i32)),
}

/// Makes the host's own call, and gives the program and the status.
pub type ByDriver<'a> = &'a dyn Fn() -> (Handle, i32);

impl Outcome {
    /// The front's next stage, and the call's status, which is `failure` for a failure of ours.
    pub fn conclude(self, call: &Call, failure: i32, start: Instant) -> (Stage, i32) {
        let (stage, status) = match self {
            Self::Served(backing) => {
                (Stage::Served(Arc::new(Served::new(call.clone(), backing))), CL_SUCCESS)
            }
            Self::Failed(error) => {
                let mut log = format!("spvload: {error}\n").into_bytes();
                log.extend(
                    error
                        .diagnosis()
                        .into_iter()
                        .flat_map(|diagnosis| diagnosis.log())
                        .filter(|&&byte| byte != 0),
                );
                log.push(0);
                (Stage::Failed(Arc::new(Failure { call: call.clone(), log })), failure)
            }
            Self::Driver((_, status)) => (Stage::Driver, status),
        };
        setup::report(
            start,
            Report { programs: 1, failures: (status != CL_SUCCESS).into(), ..Report::default() },
        );
        (stage, status)
    }
}

/// A program's turn to be built or compiled. Its stage is `next` afterwards, also after a panic.
pub struct Turn<'a> {
    program: &'a Program,
    pub next: Stage,
    /// Whether the call is for every device that earlier ones were for. If not, the driver must have them all.
    pub replaces_all: bool,
}

impl<'a> Turn<'a> {
    /// The error is the hook's answer.
    pub fn take(program: &'a Program, call: &Call) -> Result<Self, Option<i32>> {
        let mut state = program.state();
        match (&program.origin, &state.stage) {
            (_, Stage::Driver) if state.kernels > 0 => return Err(None),
            (Origin::StandIn(_), _) | (_, Stage::Building) => return Err(Some(CL_INVALID_OPERATION)),
            _ if state.kernels > 0 => return Err(Some(CL_INVALID_OPERATION)),
            _ => {}
        }
        state.devices.extend(&call.devices);
        state.devices.sort();
        state.devices.dedup();
        let turn =
            Self { program, next: Stage::Driver, replaces_all: state.devices.len() == call.devices.len() };
        let last = std::mem::replace(&mut state.stage, Stage::Building);
        drop(state);
        match last {
            Stage::Served(served) if !turn.replaces_all => _ = served.call.build(program.front),
            Stage::Compiled(object) if object.is_deferred && !turn.replaces_all => {
                _ = object.call.compile(program.front, &[])
            }
            _ => {}
        }
        Ok(turn)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.program.state().stage = std::mem::take(&mut self.next);
    }
}

/// Calls the host back if its call got as far as the compiler.
///
/// # Safety
/// `notify` and `user` are the host's.
pub unsafe fn call_back(notify: Notify, user: *mut c_void, program: Handle, status: i32) {
    let was_begun = matches!(
        status,
        CL_SUCCESS | CL_BUILD_PROGRAM_FAILURE | CL_COMPILE_PROGRAM_FAILURE | CL_LINK_PROGRAM_FAILURE
    );
    if let Some(notify) = notify.filter(|_| was_begun) {
        // SAFETY: the caller vouches for both.
        unsafe { notify(program, user) };
    }
}

pub unsafe fn build(
    front: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    notify: Notify,
    user: *mut c_void,
) -> Option<i32> {
    let (program, start) = (programs::find(front)?, Instant::now());
    // SAFETY: the arguments are the host's.
    let call = unsafe { Call::new(front, program.devices()?, (count, devices), options, (notify, user)) }?;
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
    let by_driver = || (front, call.build(front));
    let outcome = match (&program.origin, program.module(), call.options().to_str()) {
        (_, Some(module), Ok(options)) => {
            let job = spirv::Job { context: program.context, call: &call, modules: &[module], options };
            job.run(turn.replaces_all, &by_driver)
        }
        (Origin::OpenClC, ..) if turn.replaces_all => opencl_c::build(&program, &call, &by_driver),
        _ => Outcome::Driver(by_driver()),
    };
    let status: i32;
    (turn.next, status) = outcome.conclude(&call, CL_BUILD_PROGRAM_FAILURE, start);
    drop(turn);
    // SAFETY: as above.
    unsafe { call_back(notify, user, front, status) };
    Some(status)
}
