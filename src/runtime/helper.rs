//! Runs the kernels that set up a module's variables.

use super::Instance;
use super::block::Block;
use super::object::set_block;
use crate::cl::{Buffer, Queue, Range};
use crate::error::{Error, ErrorKind, Result};
use crate::spirv::ArgumentKind;

/// The one argument that a helper kernel may have.
#[derive(Clone, Copy)]
pub(super) enum HelperArg<'a> {
    None,
    Buffer(&'a Buffer),
    Address(u64),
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
        let declared = &self.instance.spirv().kernels()[kernel];
        let fits = match (argument, declared.arguments()) {
            (HelperArg::None, arguments) => arguments.is_empty(),
            (_, [only]) => only.kind() == ArgumentKind::Pointer,
            _ => false,
        };
        if !fits {
            let message = format!("the helper kernel {} has the wrong arguments", declared.name());
            return Err(Error::new(ErrorKind::InvalidImage, message));
        }
        let (program, position) = self.instance.programs.of_kernel(kernel)?;
        let (mut object, kind) = (program.kernel(position)?, self.instance.device.heap.kind);
        if !self.reachable.is_empty() {
            object.set_reachable(kind, &self.reachable)?;
        }
        match argument {
            HelperArg::None => {}
            HelperArg::Buffer(buffer) => object.set_handle(0, buffer.borrow())?,
            HelperArg::Address(address) => object.set_pointer(0, kind, address)?,
        }
        if let Some(table) = self.table.filter(|_| self.instance.takes_table(kernel)) {
            set_block(&mut object, declared.arguments().len(), table)?;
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
