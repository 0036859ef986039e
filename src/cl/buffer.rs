//! Buffers, and the commands that copy and fill them.

use std::ptr::{null, null_mut};

use opencl3::memory::{CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE};

use super::handle::{self, Owned};
use super::{Borrowed, ClError, ClResult, Context, Queue, check};

/// Whether a copy is over when its call returns.
#[derive(Clone, Copy)]
pub enum Blocking {
    No = 0,
    Yes = 1,
}

/// A buffer, and an offset into it.
pub type Place<'a> = (Borrowed<'a>, usize);

impl Queue {
    /// # Safety
    /// `from` has `size` bytes until the copy is over.
    pub(crate) unsafe fn write(
        &self,
        (buffer, at): Place<'_>,
        from: *const u8,
        size: usize,
        blocking: Blocking,
    ) -> ClResult<()> {
        let write = self.0.api.clEnqueueWriteBuffer;
        // SAFETY: the caller vouches for the host's end, and the driver checks the other.
        check("clEnqueueWriteBuffer", unsafe {
            write(self.0.raw, buffer.raw(), blocking as u32, at, size, from.cast(), 0, null(), null_mut())
        })
    }

    /// # Safety
    /// `to` has room for `size` bytes until the copy is over.
    pub(crate) unsafe fn read(
        &self,
        (buffer, at): Place<'_>,
        to: *mut u8,
        size: usize,
        blocking: Blocking,
    ) -> ClResult<()> {
        let read = self.0.api.clEnqueueReadBuffer;
        // SAFETY: the caller vouches for the host's end, and the driver checks the other.
        check("clEnqueueReadBuffer", unsafe {
            read(self.0.raw, buffer.raw(), blocking as u32, at, size, to.cast(), 0, null(), null_mut())
        })
    }

    pub(super) fn copy_buffer(&self, to: Place<'_>, from: Place<'_>, size: usize) -> ClResult<()> {
        const CALL: &str = "clEnqueueCopyBuffer";
        let copy = self.0.api.clEnqueueCopyBuffer.ok_or(ClError::unsupported(CALL))?;
        // SAFETY: the handles are valid, and the driver checks the ranges.
        check(CALL, unsafe {
            copy(self.0.raw, from.0.raw(), to.0.raw(), from.1, to.1, size, 0, null(), null_mut())
        })
    }

    pub(super) fn fill_buffer(&self, (buffer, at): Place<'_>, byte: u8, size: usize) -> ClResult<()> {
        const CALL: &str = "clEnqueueFillBuffer";
        let fill = self.0.api.clEnqueueFillBuffer.ok_or(ClError::unsupported(CALL))?;
        // GPUs fill whole words by themselves, and leave single bytes to the CPU.
        let (pattern, width) = ([byte; 4], if (at | size).is_multiple_of(4) { 4 } else { 1 });
        // SAFETY: the handles are valid, and the driver checks the range and copies the pattern.
        check(CALL, unsafe {
            fill(self.0.raw, buffer.raw(), pattern.as_ptr().cast(), width, at, size, 0, null(), null_mut())
        })
    }
}

pub struct Buffer(Owned);

impl Buffer {
    pub fn new(context: &Context, size: usize) -> ClResult<Self> {
        // SAFETY: with these flags, nothing is read.
        unsafe { Self::create(context, CL_MEM_READ_WRITE, std::ptr::null(), size) }
    }

    pub fn holding(context: &Context, bytes: &[u8]) -> ClResult<Self> {
        // SAFETY: a slice has its length.
        unsafe { Self::holding_raw(context, bytes.as_ptr(), bytes.len()) }
    }

    /// # Safety
    /// `from` has `size` bytes, some of which may be a struct's padding.
    pub unsafe fn holding_raw(context: &Context, from: *const u8, size: usize) -> ClResult<Self> {
        // SAFETY: the caller vouches for the bytes, and the driver copies them before it returns.
        unsafe { Self::create(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, from, size) }
    }

    unsafe fn create(context: &Context, flags: u64, from: *const u8, size: usize) -> ClResult<Self> {
        let api = context.handle.api;
        // SAFETY: the callers vouch for what the flags make the driver read.
        let handle = unsafe {
            Owned::create(api, "clCreateBuffer", api.clReleaseMemObject, |status| {
                (api.clCreateBuffer)(context.raw(), flags, size, from.cast(), status)
            })
        };
        handle.map(Self)
    }

    /// A buffer whose address never changes, with that address (`cl_ext_buffer_device_address`).
    pub(super) fn with_fixed_address(context: &Context, size: usize) -> ClResult<(Self, u64)> {
        const CALL: &str = "clCreateBufferWithProperties";
        const FIXED_ADDRESS: [u64; 3] = [0x5000, 1, 0];
        const ADDRESS: u32 = 0x5001;
        let api = context.handle.api;
        let (create, ask) =
            api.clCreateBufferWithProperties.zip(api.clGetMemObjectInfo).ok_or(ClError::unsupported(CALL))?;
        // SAFETY: the property list ends in 0, and `list` passes a buffer of the stated size.
        unsafe {
            let handle = Owned::create(api, CALL, api.clReleaseMemObject, |status| {
                create(context.raw(), FIXED_ADDRESS.as_ptr(), CL_MEM_READ_WRITE, size, null(), status)
            })?;
            // The answer has an address for each device of the context.
            match handle::list::<u64>("clGetMemObjectInfo", |size, out, needed| {
                ask(handle.raw, ADDRESS, size, out, needed)
            })?[..]
            {
                [address] if address != 0 => Ok((Self(handle), address)),
                _ => Err(ClError::unsupported("clGetMemObjectInfo")),
            }
        }
    }

    /// Fills `bytes` from the start of the buffer, and waits for the copy.
    pub fn read(&self, queue: &Queue, bytes: &mut [u8]) -> ClResult<()> {
        // SAFETY: a slice has its length, and the copy blocks.
        unsafe { queue.read((self.borrow(), 0), bytes.as_mut_ptr(), bytes.len(), Blocking::Yes) }
    }

    pub fn borrow(&self) -> Borrowed<'_> {
        // SAFETY: our reference keeps the buffer alive.
        unsafe { Borrowed::new(self.0.raw) }
    }
}
