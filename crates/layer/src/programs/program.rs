//! The programs that the layer knows, from their creation to their last release.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::ptr::null;
use std::sync::{Arc, Mutex, MutexGuard};

use spvload::opencl3::error_codes::CL_SUCCESS;
use spvload::opencl3::program::CL_PROGRAM_SOURCE;
use spvload::spirv::Spirv;
use spvload::unstable::program::{OpenClC, Reading, specialise};

use super::served::Served;
use super::setup::{self, lock};
use crate::driver::call::Call;
use crate::driver::values::Handle;
use crate::driver::{beneath, facts};

static PROGRAMS: Mutex<BTreeMap<Handle, Arc<Program>>> = Mutex::new(BTreeMap::new());

pub struct Program {
    pub front: Handle,
    pub context: Handle,
    pub origin: Origin,
    state: Mutex<State>,
}

pub enum Origin {
    OpenClC,
    Spirv(Arc<Spirv<'static>>),
    /// It stands for a link on these devices that the driver never made.
    StandIn(Vec<Handle>),
}

#[derive(Default)]
pub struct State {
    pub stage: Stage,
    /// The host's own references.
    pub references: u32,
    pub kernels: u32,
    /// All that it has been built or compiled for.
    pub devices: Vec<Handle>,
    pub constants: BTreeMap<u32, Vec<u8>>,
    /// The last build or compile, if the driver got more options for it than the host gave.
    pub salted: Option<Call>,
}

#[derive(Clone, Default)]
pub enum Stage {
    /// The front is whatever the driver made of it, so the driver answers for it.
    #[default]
    Driver,
    Building,
    Compiled(Arc<Object>),
    Served(Arc<Served>),
    Failed(Arc<Failure>),
}

pub struct Object {
    pub call: Call,
    pub content: Content,
    /// Whether the compile was put off. If the link is served, the driver never has to make it.
    pub is_deferred: bool,
}

#[derive(Clone)]
pub enum Content {
    /// The module, and whether it is exactly what the driver would compile.
    Spirv(Arc<Spirv<'static>>, bool),
    OpenClC(Arc<OpenClC>, Reading),
}

pub struct Failure {
    pub call: Call,
    /// It ends in NUL.
    pub log: Vec<u8>,
}

pub fn find(front: Handle) -> Option<Arc<Program>> {
    lock(&PROGRAMS).get(&front).cloned()
}

pub fn forget_all() {
    std::mem::forget(std::mem::take(&mut *lock(&PROGRAMS)));
}

pub fn record(front: Handle, context: Handle, origin: Origin, stage: Stage) {
    if front != Handle::NULL {
        let state = Mutex::new(State { stage, references: 1, ..State::default() });
        let replaced = lock(&PROGRAMS).insert(front, Arc::new(Program { front, context, origin, state }));
        drop(replaced);
    }
}

impl Program {
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn stage(&self) -> Stage {
        self.state().stage.clone()
    }

    pub fn devices(&self) -> Option<Vec<Handle>> {
        match &self.origin {
            Origin::StandIn(devices) => Some(devices.clone()),
            _ => facts::devices_of_program(self.front),
        }
    }

    /// Its SPIR-V, and whether that has the values of all specialisation constants that have been set.
    pub fn module(&self) -> Option<(Arc<Spirv<'static>>, bool)> {
        let Origin::Spirv(module) = &self.origin else { return None };
        let constants = self.state().constants.clone();
        if constants.is_empty() {
            return Some((module.clone(), true));
        }
        Some(
            specialise(module, &constants)
                .map_or((module.clone(), false), |special| (Arc::new(special), true)),
        )
    }

    /// Its OpenCL C, as a call with these headers would compile it, and what that reads. The call
    /// gets the salt that the driver needs.
    pub fn read(&self, call: &mut Call, headers: &[(CString, Handle)]) -> Option<(OpenClC, Reading)> {
        let Origin::OpenClC = self.origin else { return None };
        let text = |program: Handle| facts::ask_program(program, CL_PROGRAM_SOURCE);
        let headers = headers.iter().map(|(name, header)| Some((name.to_bytes().to_vec(), text(*header)?)));
        let source = OpenClC {
            text: text(self.front)?,
            headers: headers.collect::<Option<_>>()?,
            options: call.options.clone(),
        };
        let reading = setup::pipeline()?.read(&source, &call.targets(self.context)?[0]);
        call.salted = reading.salted(call.options.as_deref());
        self.state().salted = call.salted.is_some().then(|| call.clone());
        Some((source, reading))
    }

    /// Call this before the driver's own release, after which the handle may be another program's.
    pub fn count_down(&self, count: impl FnOnce(&mut State) -> &mut u32) {
        let mut state = self.state();
        let count = count(&mut state);
        *count = count.saturating_sub(1);
        if state.references == 0 && state.kernels == 0 {
            drop(state);
            let forgotten = lock(&PROGRAMS).remove(&self.front);
            drop(forgotten);
        }
    }

    /// Fails if its SPIR-V, without our passes, is known to crash the driver of one of the call's devices.
    pub fn check(&self, call: &Call) -> spvload::Result<()> {
        match (&self.origin, setup::pipeline(), call.targets(self.context)) {
            (Origin::Spirv(module), Some(pipeline), Some(targets)) => {
                pipeline.check_as_given(std::slice::from_ref(module), "an object", &targets)
            }
            _ => Ok(()),
        }
    }

    /// Has the driver make the compile or the build that it was spared, unless that would crash it.
    pub fn catch_up(&self) -> spvload::Result<()> {
        // A thread that needs the object must wait for it, so the lock is held.
        self.replay(&mut self.state().stage)
    }

    /// [`catch_up`](Self::catch_up) for a stage that has been taken out of the program.
    pub fn replay(&self, stage: &mut Stage) -> spvload::Result<()> {
        match (&*stage, &self.origin) {
            (Stage::Compiled(object), _) if object.is_deferred => {
                self.check(&object.call)?;
                let (call, content) = (object.call.clone(), object.content.clone());
                *stage = match call.compile(self.front, &[]) {
                    CL_SUCCESS => Stage::Compiled(Arc::new(Object { call, content, is_deferred: false })),
                    _ => Stage::Driver,
                };
            }
            (Stage::Served(served), Origin::OpenClC | Origin::Spirv(_)) => {
                self.check(&served.call)?;
                served.call.build(self.front);
            }
            _ => {}
        }
        Ok(())
    }
}

/// A program that is never built, as the handle for a link.
pub fn stand_in(context: Handle, call: &Call, stage: Stage) -> Option<Handle> {
    let mut status = CL_SUCCESS;
    // SAFETY: there is one string, which ends in NUL.
    let front =
        unsafe { beneath::clCreateProgramWithSource(context, 1, &c" ".as_ptr(), null(), &mut status) };
    record(front, context, Origin::StandIn(call.devices.clone()), stage);
    (front != Handle::NULL).then_some(front)
}
