//! A kernel's arguments as its driver sees them.

use crate::program::Prepared;
use crate::spirv::conventions::Parameter;
use crate::spirv::{Argument, ArgumentKind};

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

pub(crate) fn of_kernel(prepared: &Prepared, kernel: usize, takes_table: bool) -> Vec<DriverArgument> {
    let describe = |(&layout, parameter): (&Argument, Parameter)| {
        let passing = match parameter {
            Parameter::Direct(_) => Passing::Direct,
            Parameter::Widened(value) => Passing::Widened(value.size),
            Parameter::Spilled { value, .. } => Passing::Spilled(value.size),
            Parameter::Hidden(name) => Passing::Variable(name),
        };
        DriverArgument { layout, passing }
    };
    let declared = prepared.spirv.kernels()[kernel].arguments().iter();
    let mut arguments: Vec<DriverArgument> =
        declared.zip(prepared.conventions.parameters(&prepared.spirv, kernel)).map(describe).collect();
    if takes_table {
        let layout = Argument {
            kind: ArgumentKind::Pointer,
            size: 8,
            alignment: 8,
            pointee: None,
            is_unsized_value: false,
        };
        arguments.push(DriverArgument { layout, passing: Passing::VariableTable });
    }
    arguments
}
