//! The memory of one variable: an allocation of its own, or a part of a plain buffer.

use std::sync::Arc;

use opencl3::error_codes::{CL_INVALID_VALUE, CL_MEM_OBJECT_ALLOCATION_FAILURE};
use opencl3::types::cl_mem;

use super::argument::Given;
use super::heap::Allocated;
use crate::cl::{Blocking, Borrowed, Buffer, ClError, ClResult, Context, Place, Queue};

const LARGEST_WRITE: usize = 4 << 20;

pub(super) enum Owner {
    Allocator(Allocated),
    /// For a device without pointers. The driver keeps a buffer for the kernels that take it.
    Plain(Buffer, Arc<Context>),
}

#[derive(Clone)]
pub(super) struct Block {
    owner: Arc<Owner>,
    /// In a plain buffer this counts from the buffer's start, so only differences mean anything.
    pub address: u64,
    /// From the start of the allocation or the buffer.
    pub offset: usize,
    pub size: usize,
}

impl Block {
    pub fn new(owner: Arc<Owner>, address: u64, offset: usize, size: usize) -> Self {
        Self { owner, address, offset, size }
    }

    /// Blocks of the given sizes and alignments, one after the other in one new buffer.
    pub fn in_one_buffer(context: &Arc<Context>, layouts: &[(usize, usize)]) -> ClResult<Vec<Self>> {
        const TOO_LARGE: ClError = ClError { call: "clCreateBuffer", code: CL_MEM_OBJECT_ALLOCATION_FAILURE };
        let (mut ranges, mut end) = (Vec::<(usize, usize)>::new(), 0usize);
        for &(size, alignment) in layouts {
            let offset = end.checked_next_multiple_of(alignment.max(1)).ok_or(TOO_LARGE)?;
            end = offset.checked_add(size.max(1)).ok_or(TOO_LARGE)?;
            ranges.push((offset, size.max(1)));
        }
        let owner = Arc::new(Owner::Plain(Buffer::new(context, end)?, context.clone()));
        Ok(ranges
            .into_iter()
            .map(|(offset, size)| Self::new(owner.clone(), offset as u64, offset, size))
            .collect())
    }

    /// What the allocator knows it by. A part of a plain buffer has no address.
    pub fn allocation_start(&self) -> Option<u64> {
        match &*self.owner {
            Owner::Allocator(allocated) => Some(allocated.allocation.address()),
            Owner::Plain(..) => None,
        }
    }

    /// The buffer that it is in, or null.
    pub fn buffer(&self) -> cl_mem {
        match &*self.owner {
            Owner::Allocator(allocated) => allocated.allocation.buffer(),
            Owner::Plain(buffer, _) => buffer.borrow().raw(),
        }
    }

    /// The block as a kernel's argument. In a plain buffer, it must be the first.
    #[inline]
    pub fn as_argument(&self) -> Given<'_> {
        match &*self.owner {
            Owner::Allocator(allocated) => Given::Pointer(allocated.heap.kind, self.address),
            Owner::Plain(buffer, _) => Given::Memory(buffer.borrow()),
        }
    }

    fn context(&self) -> &Context {
        match &*self.owner {
            Owner::Allocator(allocated) => &allocated.heap.context,
            Owner::Plain(_, context) => context,
        }
    }

    pub fn place(&self, offset: usize, length: usize) -> ClResult<Place<'_>> {
        if offset.checked_add(length).is_none_or(|end| end > self.size) {
            return Err(ClError { call: "a copy to or from device memory", code: CL_INVALID_VALUE });
        }
        match &*self.owner {
            Owner::Allocator(allocated) if self.buffer().is_null() => {
                Ok(Place::Pointer(allocated.heap.kind, self.address + offset as u64))
            }
            // SAFETY: the owner keeps the buffer alive.
            _ => Ok(Place::Buffer(unsafe { Borrowed::new(self.buffer()) }, self.offset + offset)),
        }
    }

    pub fn write(&self, queue: &Queue, offset: usize, bytes: &[u8]) -> ClResult<()> {
        let place = self.place(offset, bytes.len())?;
        // SAFETY: `place` has checked the range, and a slice has its length.
        unsafe { queue.write(self.context(), place, bytes.as_ptr(), bytes.len(), Blocking::Yes) }
    }

    pub fn clear(&self, queue: &Queue) -> ClResult<()> {
        let zeros = vec![0; self.size.min(LARGEST_WRITE)];
        for offset in (0..self.size).step_by(zeros.len()) {
            self.write(queue, offset, &zeros[..zeros.len().min(self.size - offset)])?;
        }
        Ok(())
    }
}
