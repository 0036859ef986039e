//! A module on one device.

use std::sync::Arc;

use super::OpenDevice;
use super::ready::Ready;
use super::variables::Variables;
use crate::cl::Raw;
use crate::error::{Error, Result};
use crate::program::{Programs, Remembered, VariableLayout};
use crate::spirv::conventions::DEVICE_HEAP;
use crate::spirv::variables::Route;

/// Dropping it unloads the module from the device, and waits for nothing.
pub(crate) struct Instance {
    pub programs: Arc<Programs>,
    pub(super) device: Arc<OpenDevice>,
    kernels: Box<[Remembered<Box<Ready>>]>,
    variables: Remembered<Variables>,
    /// The module again, for a host that wants one program whose kernels have no hidden table.
    with_table_in_slot: Remembered<Programs>,
}

impl Instance {
    pub fn new(programs: Programs, device: Arc<OpenDevice>) -> Self {
        let kernels = programs.spirv().kernels().iter().map(|_| Remembered::default()).collect();
        Self {
            programs: Arc::new(programs),
            device,
            kernels,
            variables: Remembered::default(),
            with_table_in_slot: Remembered::default(),
        }
    }

    pub(super) fn layout(&self) -> &VariableLayout {
        &self.programs.variables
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
        let in_slot = || {
            let programs = self.programs.with_table_in_slot()?;
            self.variables()?.bind_table(self, programs.bind_kernel()?)?;
            Ok(programs)
        };
        let programs = match &self.layout().table {
            Some(table) if table.route == Route::Argument => self.with_table_in_slot.get_or_try(in_slot)?,
            _ => &self.programs,
        };
        let program = programs.whole()?;
        let variables = self.variables()?;
        if self.layout().has_heap && variables.block(DEVICE_HEAP).is_ok() && self.device.heap.is_supported() {
            variables.set_up_heap(self)?;
        }
        Ok(program.program().raw())
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // The variables retire their own memory as they are dropped, so the kernels let go of it first.
        let mut kernels = std::mem::take(&mut self.kernels);
        kernels.iter_mut().filter_map(Remembered::get_mut).for_each(|ready| ready.slots = Box::default());
        if kernels.iter().any(|kernel| kernel.get().is_some()) {
            self.device.retirement.retire((
                kernels,
                self.programs.clone(),
                std::mem::take(&mut self.with_table_in_slot),
            ));
        }
    }
}
