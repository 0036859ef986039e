//! Runs the kernels that set up a module's variables.

use super::Instance;
use super::block::Block;
use super::object::set_block;
use crate::cl::{Buffer, Kernel, Queue, Range};
use crate::error::{Error, ErrorKind, Result};
use crate::spirv::ArgumentKind;
use crate::spirv::conventions::{FUSED_POINTERS, Hidden, Parameter};

/// The one argument that a helper kernel may have.
#[derive(Clone, Copy)]
pub(super) enum HelperArg<'a> {
    None,
    Buffer(&'a Buffer),
    Block(&'a Block),
}

pub(super) struct HelperRunner<'a> {
    pub instance: &'a Instance,
    pub queue: &'a Queue,
    /// The allocations that the helpers reach other than through their argument.
    pub reachable: Vec<u64>,
    pub table: Option<&'a Block>,
}

impl HelperRunner<'_> {
    /// Runs a helper kernel on one work-item, and waits for it.
    pub fn run(&self, kernel: usize, argument: HelperArg<'_>) -> Result<()> {
        let declared = &self.instance.programs.spirv().kernels()[kernel];
        let fits = match (argument, declared.arguments()) {
            (HelperArg::None, arguments) => arguments.is_empty(),
            (_, [only]) => only.kind() == ArgumentKind::Pointer,
            _ => false,
        };
        if !fits {
            let message = format!("the helper kernel {} has the wrong arguments", declared.name());
            return Err(Error::new(ErrorKind::InvalidImage, message));
        }
        let programs = &self.instance.programs;
        let object = match programs.of_fused_helper(kernel)? {
            Some((program, number)) => {
                let mut object = program.kernel(0)?;
                let number = number as u32;
                // SAFETY: the pointers are set to null, and the last parameter is one 32-bit integer.
                unsafe {
                    (0..FUSED_POINTERS as u32)
                        .try_for_each(|at| object.set(at, size_of::<usize>(), std::ptr::null()))?;
                    object.set(FUSED_POINTERS as u32, size_of::<u32>(), (&raw const number).cast())?;
                }
                object
            }
            None => {
                programs.of_kernel(kernel).and_then(|(program, position)| Ok(program.kernel(position)?))?
            }
        };
        self.run_object(
            object,
            argument,
            matches!(programs.layout(kernel).parameters.last(), Some(Parameter::Hidden(Hidden::Table))),
        )
    }

    pub fn run_object(&self, mut object: Kernel, argument: HelperArg<'_>, takes_table: bool) -> Result<()> {
        self.instance.device.memory().declare(&mut object, &self.reachable, false)?;
        match argument {
            HelperArg::None => {}
            HelperArg::Buffer(buffer) => object.set_handle(0, buffer.borrow())?,
            HelperArg::Block(block) => set_block(&mut object, 0, block)?,
        }
        if let Some(table) = self.table.filter(|_| takes_table) {
            set_block(&mut object, usize::from(!matches!(argument, HelperArg::None)), table)?;
        }
        // SAFETY: by their convention, helpers touch only their argument and the module's variables.
        // Loading a module trusts it to keep to that, as the crate's documentation says.
        let event = unsafe { object.enqueue(self.queue.borrow(), &Range::SINGLE, &[], true) }?;
        let Some(event) = event else { return Ok(self.queue.finish()?) };
        if let Err(error) = event.wait() {
            // The argument must outlive the kernel, so it is waited for another way.
            let _ = self.queue.finish();
            return Err(error.into());
        }
        Ok(())
    }
}
