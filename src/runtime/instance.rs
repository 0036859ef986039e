//! A module on one device.

use std::sync::Arc;

use super::OpenDevice;
use super::ready::Ready;
use super::variables::Variables;
use crate::cl::Raw;
use crate::error::{Error, ErrorKind, Result};
use crate::program::{BuildMode, Hosting, Programs, Purpose, Remembered};
use crate::spirv::Spirv;
use crate::spirv::conventions::{Conventions, DEVICE_HEAP};
use crate::spirv::rewrite::Route;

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
        let kernels = programs.plan.module.kernels().iter().map(|_| Remembered::default()).collect();
        Self {
            programs: Arc::new(programs),
            device,
            kernels,
            variables: Remembered::default(),
            with_table_in_slot: Remembered::default(),
        }
    }

    pub(super) fn spirv(&self) -> &Spirv<'static> {
        &self.programs.plan.module
    }

    pub(super) fn hosting(&self) -> &Hosting {
        &self.programs.plan.hosting
    }

    /// Whether a kernel takes the table of variables as its last argument.
    pub fn takes_table(&self, kernel: usize) -> bool {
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
        let has_hidden_table =
            matches!(self.hosting(), Hosting::Table(table) if table.route == Route::Argument);
        let programs = if has_hidden_table && self.programs.plan.mode != BuildMode::Kernel {
            self.with_table_in_slot.get_or_try(|| self.build_with_table_in_slot())?
        } else {
            &self.programs
        };
        let program = programs.whole()?;
        let variables = self.variables()?;
        let uses_heap = (0..self.kernels.len()).any(|kernel| self.conventions().needs(kernel).device_heap);
        if uses_heap && variables.block(DEVICE_HEAP).is_ok() && self.device.heap.is_supported() {
            variables.set_up_heap(self)?;
        }
        Ok(program.program().raw())
    }

    fn build_with_table_in_slot(&self) -> Result<Programs> {
        self.programs.build_all(Purpose::Use)?;
        let message = "on this device its kernels take their variables as a hidden argument; make a kernel object, which has it set";
        let programs = self
            .programs
            .with_table_in_slot()
            .ok_or_else(|| Error::new(ErrorKind::NotSupported, message))??;
        // The rewrite adds the kernel that fills the slot after all the others.
        let bind = programs.whole()?.kernel(self.spirv().kernels().len())?;
        self.variables()?.bind_table(self, bind)?;
        Ok(programs)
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
