//! Makes buffers whose addresses on the device are known.

use std::sync::Arc;

use crate::cl::{Buffer, ClError, ClResult, Context, Kernel, PointerKind, Program, Queue, Range};

pub(crate) struct Addresses {
    context: Arc<Context>,
    /// It is built at its first use.
    probe: Option<Kernel>,
}

impl Addresses {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, probe: None }
    }

    /// Asks the driver for the address if it has the extension for that, and otherwise asks a kernel.
    pub fn new_buffer(&mut self, size: usize) -> ClResult<(Buffer, u64)> {
        if self.context.supports(PointerKind::DeviceAddress) {
            match Buffer::with_fixed_address(&self.context, size) {
                // A context with several devices gives no single address.
                Err(error) if error == ClError::unsupported("clGetMemObjectInfo") => {}
                outcome => return outcome,
            }
        }
        let buffer = Buffer::new(&self.context, size)?;
        let address = self.probe(&buffer)?;
        self.check(&buffer, address).map(|()| (buffer, address))
    }

    /// OpenCL does not promise that a plain buffer stays where it is. This fails if it has moved.
    pub fn check(&mut self, buffer: &Buffer, address: u64) -> ClResult<()> {
        if address != 0 && self.probe(buffer)? == address {
            return Ok(());
        }
        Err(ClError::unsupported("the check that a buffer keeps one address in every launch"))
    }

    /// Each call uses a new queue, since a driver might place a buffer for each queue by itself.
    fn probe(&mut self, buffer: &Buffer) -> ClResult<u64> {
        let kernel = match &mut self.probe {
            Some(kernel) => kernel,
            absent => {
                let program =
                    Program::from_spirv(&self.context, include_bytes!("../../../spirv/devlib/address.spv"))?;
                program.build(c"")?;
                absent.insert(program.kernel(c"address_of")?)
            }
        };
        let mut address = [0; 8];
        let (answer, queue) = (Buffer::holding(&self.context, &address)?, Queue::create(&self.context)?);
        kernel.set_handle(0, buffer.borrow())?;
        kernel.set_handle(1, answer.borrow())?;
        // SAFETY: the kernel writes 8 bytes to `answer`, and nothing else.
        unsafe { kernel.enqueue(queue.borrow(), &Range::SINGLE, &[], false) }?;
        answer.read(&queue, &mut address)?;
        Ok(u64::from_le_bytes(address))
    }
}
