//! The kernels of known programs. One that was served keeps its front alive, as the driver's own would.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::{Arc, Mutex};

use super::program::{Program, Stage};
use super::served::Served;
use super::setup::lock;
use crate::driver::beneath;
use crate::driver::values::Handle;

/// Each with the number of the host's references.
static KERNELS: Mutex<BTreeMap<Handle, (Kernel, u32)>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Kernel {
    pub program: Arc<Program>,
    pub served: Option<Arc<Served>>,
}

pub fn find(handle: Handle) -> Option<Kernel> {
    lock(&KERNELS).get(&handle).map(|(kernel, _)| kernel.clone())
}

pub fn forget_all() {
    std::mem::forget(std::mem::take(&mut *lock(&KERNELS)));
}

impl Kernel {
    /// What a kernel of this program would be, or `None` if the program can have none.
    pub fn of(program: Arc<Program>) -> Option<Self> {
        match program.stage() {
            Stage::Driver => Some(Self { program, served: None }),
            Stage::Served(served) => Some(Self { program, served: Some(served) }),
            Stage::Building | Stage::Compiled(_) | Stage::Failed(_) => None,
        }
    }

    /// The driver's program that it comes from.
    pub fn source(&self, name: &CStr) -> Handle {
        self.served.as_ref().map_or(self.program.front, |served| served.program_of(name))
    }

    pub fn record(&self, handle: Handle) -> Handle {
        if handle != Handle::NULL {
            self.program.state().kernels += 1;
            if self.served.is_some() {
                // SAFETY: the host holds the front, or a kernel that does.
                unsafe { beneath::clRetainProgram(self.program.front) };
            }
            lock(&KERNELS).insert(handle, (self.clone(), 1));
        }
        handle
    }
}

pub fn retain(handle: Handle) {
    lock(&KERNELS).entry(handle).and_modify(|(_, references)| *references += 1);
}

/// Gives the kernel if that was the host's last reference to it.
pub fn release(handle: Handle) -> Option<Kernel> {
    let mut kernels = lock(&KERNELS);
    let (_, references) = kernels.get_mut(&handle)?;
    *references -= 1;
    if *references > 0 {
        return None;
    }
    let (kernel, _) = kernels.remove(&handle)?;
    drop(kernels);
    kernel.program.count_down(|state| &mut state.kernels);
    Some(kernel)
}
