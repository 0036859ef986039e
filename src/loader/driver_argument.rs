//! A kernel's arguments as its driver sees them.

use crate::program::Prepared;
use crate::spirv::conventions::{Hidden, Parameter};
use crate::spirv::{Argument, ArgumentKind, KernelInfo};

/// One argument of `clSetKernelArg`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DriverArgument {
    /// What the driver takes.
    pub layout: Argument,
    /// Where its value comes from.
    pub passing: Passing,
}

/// How an argument gets from the host to the driver. Hidden ones come last, so the others have the
/// position that they have in [`Kernel::arguments`](crate::Kernel::arguments).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Passing {
    /// As it is.
    Direct,
    /// The host's value of this many bytes, with zeros above it.
    Widened(usize),
    /// A buffer or a pointer that leads to a copy of the host's value of this many bytes.
    Spilled(usize),
    /// Hidden: the device variable of this name.
    Variable(String),
    /// Hidden: the loader's table of variables, which only a kernel object of the loader's has.
    VariableTable,
}

pub(crate) fn of_kernel(kernel: &KernelInfo, parameters: Vec<Parameter>) -> Vec<DriverArgument> {
    let describe = |(layout, parameter): (Argument, Parameter)| {
        let passing = match parameter {
            Parameter::Direct(_) => Passing::Direct,
            Parameter::Widened(value) => Passing::Widened(value.size),
            Parameter::Spilled { value, .. } => Passing::Spilled(value.size),
            Parameter::Hidden(Hidden::Variable(name)) => Passing::Variable(name),
            Parameter::Hidden(Hidden::Table) => Passing::VariableTable,
        };
        DriverArgument { layout, passing }
    };
    // What the loader adds to the declared arguments are pointers.
    let added = std::iter::repeat(Argument::new(ArgumentKind::Pointer, 8, 8));
    kernel.arguments().iter().copied().chain(added).zip(parameters).map(describe).collect()
}

/// [`Kernel::driver_arguments`](crate::Kernel::driver_arguments) on a device that needs no table of variables.
pub fn of_prepared(prepared: &Prepared, kernel: usize) -> Vec<DriverArgument> {
    of_kernel(&prepared.spirv.kernels()[kernel], prepared.conventions.parameters(&prepared.spirv, kernel))
}
