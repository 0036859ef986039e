//! A module on one device.

use std::sync::Arc;

use super::OpenDevice;
use super::ready::Ready;
use super::variables::Variables;
use crate::cl::Raw;
use crate::error::{Error, ErrorKind, Result};
use crate::program::{Hosting, Programs, Remembered};
use crate::spirv::Spirv;
use crate::spirv::conventions::Conventions;
use crate::spirv::rewrite::Route;

/// Dropping it unloads the module from the device, and waits for nothing.
pub(crate) struct Instance {
    pub programs: Arc<Programs>,
    pub(super) device: Arc<OpenDevice>,
    kernels: Box<[Remembered<Box<Ready>>]>,
    variables: Remembered<Variables>,
}

impl Instance {
    pub fn new(programs: Programs, device: Arc<OpenDevice>) -> Self {
        let kernels = programs.plan.module.kernels().iter().map(|_| Remembered::default()).collect();
        Self { programs: Arc::new(programs), device, kernels, variables: Remembered::default() }
    }

    pub(super) fn spirv(&self) -> &Spirv<'static> {
        &self.programs.plan.module
    }

    pub(super) fn hosting(&self) -> &Hosting {
        &self.programs.plan.hosting
    }

    /// Whether a kernel takes the table of variables as its last argument.
    pub(super) fn takes_table(&self, kernel: usize) -> bool {
        matches!(self.hosting(), Hosting::Table(table) if table.route == Route::Argument && table.users[kernel])
    }

    pub(super) fn conventions(&self) -> &Conventions {
        &self.programs.plan.prepared.conventions
    }

    /// A kernel, made ready to launch at the first call. `name_error` says what a failure is about.
    #[inline]
    pub fn ready(&self, kernel: usize, name_error: impl FnOnce(Error) -> Error) -> Result<&Ready> {
        let ready =
            self.kernels[kernel].get_or_try(|| Ready::new(self, kernel).map(Box::new).map_err(name_error))?;
        Ok(ready)
    }

    /// The variables, which the first call allocates and initialises.
    pub(super) fn variables(&self) -> Result<&Variables> {
        self.variables.get_or_try(|| Variables::new(self))
    }

    pub(super) fn variables_in_use(&self) -> Option<&Variables> {
        self.variables.get()
    }

    /// The one program that has every kernel, with its variables set up.
    pub fn whole_program(&self) -> Result<Raw> {
        let program = self.programs.whole()?;
        if matches!(self.hosting(), Hosting::Table(table) if table.route == Route::Argument) {
            let message = "on this device, or in this build mode, its kernels take their variables as a hidden argument; make a kernel object, which has it set";
            return Err(Error::new(ErrorKind::NotSupported, message));
        }
        self.variables()?;
        Ok(program.program().raw())
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // The variables retire their own memory as they are dropped, so the kernels let go of it first.
        let mut kernels = std::mem::take(&mut self.kernels);
        kernels.iter_mut().filter_map(Remembered::get_mut).for_each(|ready| ready.slots = Box::default());
        if kernels.iter().any(|kernel| kernel.get().is_some()) {
            self.device.retirement.retire((kernels, self.programs.clone()));
        }
    }
}
