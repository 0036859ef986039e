//! The memory of one variable: an allocation of its own, or a part of a plain buffer.

use std::sync::Arc;

use opencl3::error_codes::{CL_INVALID_VALUE, CL_MEM_OBJECT_ALLOCATION_FAILURE};
use opencl3::types::cl_mem;

use super::argument::Given;
use super::heap::Allocated;
use crate::cl::{Addresses, Blocking, Borrowed, Buffer, ClError, ClResult, Context, End, Queue};

const LARGEST_WRITE: usize = 4 << 20;

#[derive(Clone, Copy)]
pub(super) enum Way {
    ToDevice,
    ToHost,
}

pub(super) enum Owner {
    Allocator(Allocated),
    /// For a device without pointers. The driver keeps a buffer for the kernels that take it.
    Plain(Buffer),
}

#[derive(Clone)]
pub(super) struct Block {
    owner: Arc<Owner>,
    /// In a plain buffer whose address was not asked for, this counts from the buffer's start.
    pub address: u64,
    /// From the start of the allocation or the buffer.
    pub offset: usize,
    pub size: usize,
}

impl Block {
    pub fn new(owner: Arc<Owner>, address: u64, offset: usize, size: usize) -> Self {
        Self { owner, address, offset, size }
    }

    /// Blocks of the given sizes and alignments, one after the other in one new buffer. With
    /// `with_addresses`, they get the addresses at which kernels see them.
    pub fn in_one_buffer(
        context: &Arc<Context>,
        layouts: &[(usize, usize)],
        with_addresses: bool,
    ) -> ClResult<Vec<Self>> {
        const TOO_LARGE: ClError = ClError { call: "clCreateBuffer", code: CL_MEM_OBJECT_ALLOCATION_FAILURE };
        let (mut ranges, mut end) = (Vec::<(usize, usize)>::new(), 0usize);
        for &(size, alignment) in layouts {
            let offset = end.checked_next_multiple_of(alignment.max(1)).ok_or(TOO_LARGE)?;
            end = offset.checked_add(size.max(1)).ok_or(TOO_LARGE)?;
            ranges.push((offset, size.max(1)));
        }
        let (buffer, start) = if with_addresses {
            Addresses::new(context.clone()).new_buffer(end)?
        } else {
            (Buffer::new(context, end)?, 0)
        };
        let owner = Arc::new(Owner::Plain(buffer));
        Ok(ranges
            .into_iter()
            .map(|(offset, size)| Self::new(owner.clone(), start + offset as u64, offset, size))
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
            Owner::Plain(buffer) => buffer.borrow().raw(),
        }
    }

    /// The block as a kernel's argument. In a plain buffer, it must be the first.
    #[inline]
    pub fn as_argument(&self) -> Given<'_> {
        match &*self.owner {
            Owner::Allocator(allocated) => Given::Pointer(allocated.heap.kind, self.address),
            Owner::Plain(buffer) => Given::Memory(buffer.borrow()),
        }
    }

    /// # Safety
    /// `host` has `length` bytes until the copy is over.
    pub unsafe fn copy(
        &self,
        queue: &Queue,
        way: Way,
        (offset, length): (usize, usize),
        host: *mut u8,
        blocking: Blocking,
    ) -> ClResult<()> {
        if offset.checked_add(length).is_none_or(|end| end > self.size) {
            return Err(ClError { call: "a copy to or from device memory", code: CL_INVALID_VALUE });
        }
        let (near, far) = (End::Host(host as usize), End::Device(self.address + offset as u64));
        // SAFETY: the range has been checked, the owner keeps its memory alive, and the caller vouches for the host's end.
        unsafe {
            let place = (Borrowed::new(self.buffer()), self.offset + offset);
            match (&*self.owner, way) {
                (Owner::Allocator(own), Way::ToDevice) if self.buffer().is_null() => {
                    own.heap.memory.copy(queue, far, near, length, blocking)
                }
                (Owner::Allocator(own), Way::ToHost) if self.buffer().is_null() => {
                    own.heap.memory.copy(queue, near, far, length, blocking)
                }
                (_, Way::ToDevice) => queue.write(place, host, length, blocking),
                (_, Way::ToHost) => queue.read(place, host, length, blocking),
            }
        }
    }

    pub fn write(&self, queue: &Queue, offset: usize, bytes: &[u8]) -> ClResult<()> {
        // SAFETY: a slice has its length, and is only read.
        unsafe {
            self.copy(queue, Way::ToDevice, (offset, bytes.len()), bytes.as_ptr().cast_mut(), Blocking::Yes)
        }
    }

    pub fn clear(&self, queue: &Queue) -> ClResult<()> {
        let zeros = vec![0; self.size.min(LARGEST_WRITE)];
        for offset in (0..self.size).step_by(zeros.len()) {
            self.write(queue, offset, &zeros[..zeros.len().min(self.size - offset)])?;
        }
        Ok(())
    }
}
