//! The programs that the layer knows, from their creation to their last release.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::ptr::null;
use std::sync::{Arc, Mutex, MutexGuard};

use spvload::opencl3::error_codes::{CL_INVALID_VALUE, CL_SUCCESS};
use spvload::spirv::{ScanError, Spirv};
use spvload::unstable::cache::Key;
use spvload::unstable::has_spirv_magic;
use spvload::unstable::program::specialise;

use crate::call::Call;
use crate::driver::{self, Handle, put};
use crate::entry::beneath;
use crate::served::Served;
use crate::setup::{self, lock};
use crate::spirv;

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
    constants: BTreeMap<u32, Vec<u8>>,
}

#[derive(Clone, Default)]
pub enum Stage {
    /// The driver has the truth about the front.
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
    /// Whether the driver has not seen the compile, which a served link has no need of.
    pub is_deferred: bool,
}

#[derive(Clone)]
pub enum Content {
    Spirv(Arc<Spirv<'static>>),
    /// Its fingerprint.
    OpenClC(Key),
}

pub struct Failure {
    pub call: Call,
    /// It ends in NUL.
    pub log: Vec<u8>,
}

pub fn find(front: Handle) -> Option<Arc<Program>> {
    lock(&PROGRAMS).get(&front).cloned()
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
            _ => driver::devices_of_program(self.front),
        }
    }

    /// Its SPIR-V, with the specialisation constants that have been set.
    pub fn module(&self) -> Option<Arc<Spirv<'static>>> {
        let Origin::Spirv(module) = &self.origin else { return None };
        let constants = self.state().constants.clone();
        if constants.is_empty() {
            Some(module.clone())
        } else {
            specialise(module, &constants).ok().map(Arc::new)
        }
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

    /// Has the driver make the compile or the build that it was spared, unless that would kill it.
    pub fn catch_up(&self) -> spvload::Result<()> {
        let check = |call: &Call| match &self.origin {
            Origin::Spirv(module) => spirv::check(module, self.context, call),
            _ => Ok(()),
        };
        // A thread that needs the object must wait for it, so the lock is held.
        let mut state = self.state();
        match (&state.stage, &self.origin) {
            (Stage::Compiled(object), _) if object.is_deferred => {
                check(&object.call)?;
                let (call, content) = (object.call.clone(), object.content.clone());
                state.stage = match call.compile(self.front, &[]) {
                    CL_SUCCESS => Stage::Compiled(Arc::new(Object { call, content, is_deferred: false })),
                    _ => Stage::Driver,
                };
            }
            (Stage::Served(served), Origin::OpenClC | Origin::Spirv(_)) => {
                check(&served.call)?;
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

pub unsafe fn from_text(
    context: Handle,
    count: u32,
    strings: *const *const c_char,
    lengths: *const usize,
    status: *mut i32,
) -> Option<Handle> {
    setup::pipeline()?;
    // SAFETY: the arguments are the host's.
    let front = unsafe { beneath::clCreateProgramWithSource(context, count, strings, lengths, status) };
    record(front, context, Origin::OpenClC, Stage::Driver);
    Some(front)
}

pub unsafe fn from_il(context: Handle, il: *const u8, length: usize, status: *mut i32) -> Option<Handle> {
    // SAFETY: the arguments are the host's.
    unsafe {
        scan_and_create(context, il, length, status, || {
            beneath::clCreateProgramWithIL(context, il, length, status)
        })
    }
}

/// # Safety
/// The pointers are the host's, for `clCreateProgramWithIL`.
pub unsafe fn scan_and_create(
    context: Handle,
    il: *const u8,
    length: usize,
    status: *mut i32,
    create: impl FnOnce() -> Handle,
) -> Option<Handle> {
    setup::pipeline().filter(|_| !il.is_null() && length > 0)?;
    // SAFETY: the host vouches for the length.
    let il = unsafe { std::slice::from_raw_parts(il, length) };
    match Spirv::parse(il.to_vec()) {
        Ok(module) => {
            let front = create();
            record(front, context, Origin::Spirv(Arc::new(module)), Stage::Driver);
            Some(front)
        }
        // Another kind of IL may be one that the driver knows.
        Err(refusal) if has_spirv_magic(il) && refusal != ScanError::TooLarge => {
            log::error!("clCreateProgramWithIL: {refusal}");
            // SAFETY: the output is the host's.
            unsafe { put(status, CL_INVALID_VALUE) };
            Some(Handle::NULL)
        }
        Err(_) => None,
    }
}

pub unsafe fn set_constant(front: Handle, id: u32, size: usize, value: *const u8) -> Option<i32> {
    let program = find(front)?;
    // A compile that was deferred must have the values that were set before it.
    if matches!(program.stage(), Stage::Compiled(_)) {
        let _ = program.catch_up();
    }
    // SAFETY: the arguments are the host's.
    let status = unsafe { beneath::clSetProgramSpecializationConstant(front, id, size, value) };
    if status == CL_SUCCESS && !value.is_null() {
        // SAFETY: the driver has read as much.
        program.state().constants.insert(id, unsafe { std::slice::from_raw_parts(value, size) }.to_vec());
    }
    Some(status)
}

pub fn retain(front: Handle) -> Option<i32> {
    find(front)?.state().references += 1;
    None
}

pub fn release(front: Handle) -> Option<i32> {
    find(front)?.count_down(|state| &mut state.references);
    None
}
