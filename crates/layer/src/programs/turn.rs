//! Keeps a program to one build or compile at a time.

use spvload::opencl3::error_codes::CL_INVALID_OPERATION;

use super::program::{Origin, Program, Stage};
use crate::driver::call::Call;

/// A program's turn to be built or compiled. Its stage is `next` afterwards, also after a panic.
pub struct Turn<'a> {
    program: &'a Program,
    pub next: Stage,
    /// The stage before the turn, if that was for some device that this call is not for.
    pub earlier: Stage,
}

impl<'a> Turn<'a> {
    /// If the program cannot be built now, the error is what the hook must return.
    pub fn take(program: &'a Program, call: &Call) -> Result<Self, Option<i32>> {
        let mut state = program.state();
        match (&program.origin, &state.stage) {
            (_, Stage::Driver) if state.kernels > 0 => return Err(None),
            (Origin::StandIn(_), _) | (_, Stage::Building) => return Err(Some(CL_INVALID_OPERATION)),
            _ if state.kernels > 0 => return Err(Some(CL_INVALID_OPERATION)),
            _ => {}
        }
        state.devices = call.also_for(&state.devices).devices;
        let last = std::mem::replace(&mut state.stage, Stage::Building);
        let earlier = if state.devices.len() > call.devices.len() { last } else { Stage::Driver };
        Ok(Self { program, next: Stage::Driver, earlier })
    }

    /// Whether a call is for every device that the program has ever been built for. Kernels come
    /// either from us or from the front, so only then can the call be served.
    pub fn is_covered_by(&self, call: &Call) -> bool {
        self.program.state().devices.iter().all(|device| call.devices.contains(device))
    }

    /// Has the driver catch up on the other devices, before it is given this call.
    pub fn replay_earlier(&self) {
        if let Err(error) = self.program.replay(&mut self.earlier.clone()) {
            log::error!("the program's earlier build for another device is lost: {error}");
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.program.state().stage = std::mem::take(&mut self.next);
    }
}
