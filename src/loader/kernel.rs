//! A kernel of a module, on whichever device it is launched.

use std::fmt;
use std::sync::{Arc, OnceLock};

use opencl3::types::cl_kernel;

use super::{Device, DriverArgument, Module, driver_argument};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{Attributes, Instance, Ready};
use crate::spirv::Argument;
use crate::text::{display_name, is_mangling_of};

/// A kernel. Many threads may launch it at once, on any of the loader's devices.
#[derive(Clone)]
pub struct Kernel(pub(super) Arc<KernelState>);

pub(super) struct KernelState {
    module: Module,
    name: String,
    /// Its position in the module, once that has been read.
    index: OnceLock<usize>,
    arguments: OnceLock<Box<[Argument]>>,
}

impl Kernel {
    pub(super) fn new(module: Module, name: &str) -> Self {
        Self(Arc::new(KernelState {
            module,
            name: name.to_owned(),
            index: OnceLock::new(),
            arguments: OnceLock::new(),
        }))
    }

    #[inline]
    pub(super) fn index(&self) -> Result<usize> {
        match self.0.index.get() {
            Some(&index) => Ok(index),
            None => self.find(),
        }
    }

    #[cold]
    fn find(&self) -> Result<usize> {
        let spirv = self.module().spirv()?;
        let Some(index) = spirv.kernel_index(self.name()) else {
            let spelt_alike = |name: &&str| is_mangling_of(name, self.name());
            let hint = match spirv.kernels().iter().map(|kernel| kernel.name()).find(spelt_alike) {
                Some(mangled) => format!("use its mangled name, {mangled}"),
                None => "spvload inspect lists the names".to_owned(),
            };
            let message = format!("it has no kernel named {:?}; {hint}", self.name());
            return Err(Error::new(ErrorKind::NotFound, message).about(self.module().name()));
        };
        Ok(*self.0.index.get_or_init(|| index))
    }

    #[inline]
    pub(super) fn ready(&self, device: &Device) -> Result<(&Instance, &Ready)> {
        let instance = self.0.module.0.on(device)?;
        Ok((instance, instance.ready(self.index()?, |error| self.name_error(error))?))
    }

    /// Says that an error is about this kernel, unless it is about its whole module.
    #[cold]
    pub(super) fn name_error(&self, error: Error) -> Error {
        error.about(format_args!("{} in {}", display_name(self.name(), false), self.module().name()))
    }

    /// The exact name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The module, which the kernel keeps loaded.
    #[inline]
    pub fn module(&self) -> &Module {
        &self.0.module
    }

    /// The arguments that a launch passes. They differ from the entry point's where a compiler
    /// widened some, spilled some to memory or added hidden ones.
    pub fn arguments(&self) -> Result<&[Argument]> {
        let (prepared, index) = (self.module().0.prepared()?, self.index()?);
        Ok(self.0.arguments.get_or_init(|| {
            let parameters = prepared.conventions.parameters(&prepared.spirv, index);
            parameters.into_iter().filter_map(|parameter| parameter.visible()).collect()
        }))
    }

    /// The arguments of its kernel objects on a device, for a host that launches by itself. This builds nothing.
    pub fn driver_arguments(&self, device: &Device) -> Result<Vec<DriverArgument>> {
        let (instance, index) = (self.module().0.on(device)?, self.index()?);
        Ok(driver_argument::of_kernel(
            &self.module().spirv()?.kernels()[index],
            instance.programs.layout(index).parameters,
        ))
    }

    /// Builds and verifies what this kernel needs. No kernel runs.
    pub fn build(&self, device: &Device) -> Result<()> {
        self.module().0.on(device)?.programs.of_kernel(self.index()?).map(drop)
    }

    /// The kernel's limits on a device, after making it ready to launch there.
    pub fn attributes(&self, device: &Device) -> Result<Attributes> {
        Ok(self.ready(device)?.1.attributes)
    }

    /// A new kernel object, for a host that launches by itself. Its hidden
    /// [arguments](Self::driver_arguments) are set. The caller releases it, and keeps the module loaded while it runs.
    pub fn create_cl_kernel(&self, device: &Device) -> Result<cl_kernel> {
        Ok(self.ready(device)?.1.new_object()?.into_raw())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("name", &self.name()).field("module", &self.module().name()).finish()
    }
}
