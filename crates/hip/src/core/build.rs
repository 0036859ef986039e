//! The one place where HIP asks for a build.
//!
//! A module that the compiler registered is built for a device by the first call that needs its
//! code there. That may take seconds, so no lock may be held across [`Device::build`]. Later calls
//! only look up the result, or the failure. `clippy.toml` keeps these calls out of other files.
//!
//! A launch on a device with system SVM does not come through here. It holds no lock, so the
//! library's launch call can build the kernel itself, and asking first would slow every launch.
#![expect(clippy::disallowed_methods)]

use spvload::{Attributes, Kernel, Module, Variable};

use super::{Device, Result};

impl Device {
    /// Builds as much as `need` asks for, unless that has been done, and returns what was asked for.
    #[inline]
    pub fn build<N: Need>(&self, need: N) -> Result<N::Answer> {
        Ok(need.build_on(&self.core)?)
    }
}

/// What a call needs of a module. With `SPVLOAD_BUILD=kernel`, this decides how much is built.
pub trait Need {
    type Answer;

    fn build_on(self, device: &spvload::Device) -> spvload::Result<Self::Answer>;
}

/// The code of all the module's kernels.
pub struct ModuleCode<'a>(pub &'a Module);

impl Need for ModuleCode<'_> {
    type Answer = ();

    fn build_on(self, device: &spvload::Device) -> spvload::Result<()> {
        self.0.build(device)
    }
}

/// The code of one kernel. The module's variables are not set up, so no kernel runs.
pub struct KernelCode<'a>(pub &'a Kernel);

impl Need for KernelCode<'_> {
    type Answer = ();

    fn build_on(self, device: &spvload::Device) -> spvload::Result<()> {
        self.0.build(device)
    }
}

/// A kernel that can be launched: it is built, and its module's variables are set up.
pub struct ReadyKernel<'a>(pub &'a Kernel);

impl Need for ReadyKernel<'_> {
    type Answer = Attributes;

    #[inline]
    fn build_on(self, device: &spvload::Device) -> spvload::Result<Attributes> {
        self.0.attributes(device)
    }
}

/// The device variable of this name, allocated and initialised.
pub struct ReadyVariable<'a>(pub &'a Module, pub &'a str);

impl Need for ReadyVariable<'_> {
    type Answer = Variable;

    fn build_on(self, device: &spvload::Device) -> spvload::Result<Variable> {
        self.0.variable(self.1, device)
    }
}
