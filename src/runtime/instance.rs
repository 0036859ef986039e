//! A module on one device.

use std::sync::Arc;

use super::OpenDevice;
use super::ready::Ready;
use super::variables::Variables;
use crate::cl::Raw;
use crate::error::{Error, Result};
use crate::program::{Programs, Remembered};
use crate::spirv::Spirv;
use crate::spirv::conventions::Conventions;

/// Dropping it unloads the module from the device, and waits for nothing.
pub(crate) struct Instance {
    pub programs: Arc<Programs>,
    pub(super) device: Arc<OpenDevice>,
    kernels: Box<[Remembered<Box<Ready>>]>,
    variables: Remembered<Variables>,
}

impl Instance {
    pub fn new(programs: Programs, device: Arc<OpenDevice>) -> Self {
        let kernels = programs.plan.prepared.spirv.kernels().iter().map(|_| Remembered::default()).collect();
        Self { programs: Arc::new(programs), device, kernels, variables: Remembered::default() }
    }

    pub(super) fn spirv(&self) -> &Spirv<'static> {
        &self.programs.plan.prepared.spirv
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
        self.variables()?;
        Ok(program.program().raw())
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // The variables retire their own memory as they are dropped.
        let kernels = std::mem::take(&mut self.kernels);
        if kernels.iter().any(|kernel| kernel.get().is_some()) {
            self.device.retirement.retire((kernels, self.programs.clone()));
        }
    }
}
