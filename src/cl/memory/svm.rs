//! Shared virtual memory: allocated by the driver, or by the C library where kernels can use any host memory.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::{Arc, OnceLock};

use opencl3::memory::{CL_MAP_READ, CL_MAP_WRITE, CL_MEM_READ_WRITE, CL_MEM_SVM_FINE_GRAIN_BUFFER};

use super::interface::{End, HostAccess, Memory, Residence, no_room};
use crate::cl::{Blocking, ClError, ClResult, Context, Feature, PointerKind, Queue, check, is_exiting};

pub(super) struct Svm(pub Arc<Context>);

impl Svm {
    /// An ICD loader exports the SVM calls even for a driver that lacks them.
    fn call<F>(&self, name: &'static str, function: Option<F>) -> ClResult<F> {
        function.filter(|_| self.0.supports(PointerKind::Svm)).ok_or(ClError::unsupported(name))
    }
}

impl Memory for Svm {
    fn kind(&self) -> PointerKind {
        PointerKind::Svm
    }

    fn allocate(&self, size: usize, _: usize, residence: Residence) -> ClResult<(u64, HostAccess)> {
        const CALL: &str = "clSVMAlloc";
        let (flags, access) = match residence {
            Residence::Device => (0, HostAccess::ByResidence),
            _ if self.0.device.info.supports(Feature::FineGrainedSvm) => {
                (CL_MEM_SVM_FINE_GRAIN_BUFFER, HostAccess::ByResidence)
            }
            _ => (0, HostAccess::WhileMapped),
        };
        let allocate = self.call(CALL, self.0.handle.api.clSVMAlloc)?;
        // SAFETY: the context is valid.
        let address = unsafe { allocate(self.0.raw(), CL_MEM_READ_WRITE | flags, size, 0) };
        if address.is_null() { Err(no_room(CALL)) } else { Ok((address as u64, access)) }
    }

    unsafe fn free(&self, address: u64) {
        if let Some(free) = self.0.handle.api.clSVMFree.filter(|_| !is_exiting()) {
            // SAFETY: the caller vouches for the address.
            unsafe { free(self.0.raw(), address as usize as *mut c_void) };
        }
    }

    unsafe fn copy(
        &self,
        queue: &Queue,
        to: End,
        from: End,
        size: usize,
        blocking: Blocking,
    ) -> ClResult<()> {
        const CALL: &str = "clEnqueueSVMMemcpy";
        let (copy, to, from) =
            (self.call(CALL, queue.0.api.clEnqueueSVMMemcpy)?, to.pointer().cast(), from.pointer().cast());
        // SAFETY: the caller vouches for both ends.
        check(CALL, unsafe { copy(queue.0.raw, blocking as u32, to, from, size, 0, null(), null_mut()) })
    }

    unsafe fn fill(&self, queue: &Queue, to: u64, byte: u8, size: usize) -> ClResult<()> {
        const CALL: &str = "clEnqueueSVMMemFill";
        let (fill, pattern) = (self.call(CALL, queue.0.api.clEnqueueSVMMemFill)?, (&raw const byte).cast());
        // SAFETY: the caller vouches for the range, and the driver copies the pattern.
        check(CALL, unsafe { fill(queue.0.raw, to as *mut c_void, pattern, 1, size, 0, null(), null_mut()) })
    }

    unsafe fn map(&self, queue: &Queue, start: u64, size: usize) -> ClResult<()> {
        const CALL: &str = "clEnqueueSVMMap";
        let (map, access) = (self.call(CALL, queue.0.api.clEnqueueSVMMap)?, CL_MAP_READ | CL_MAP_WRITE);
        // SAFETY: the caller vouches for the range.
        check(CALL, unsafe { map(queue.0.raw, 1, access, start as *mut c_void, size, 0, null(), null_mut()) })
    }

    unsafe fn unmap(&self, queue: &Queue, start: u64, _: usize) -> ClResult<()> {
        const CALL: &str = "clEnqueueSVMUnmap";
        let unmap = self.call(CALL, queue.0.api.clEnqueueSVMUnmap)?;
        // SAFETY: the caller vouches for the allocation.
        check(CALL, unsafe { unmap(queue.0.raw, start as *mut c_void, 0, null(), null_mut()) })
    }
}

/// The host's own memory, on a device with system SVM.
pub(super) struct System(pub Svm);

impl Memory for System {
    fn kind(&self) -> PointerKind {
        PointerKind::Svm
    }

    fn allocate(&self, size: usize, alignment: usize, _: Residence) -> ClResult<(u64, HostAccess)> {
        let alignment = alignment.max(256);
        // SAFETY: the size is a multiple of the alignment.
        let start = size
            .checked_next_multiple_of(alignment)
            .map(|room| unsafe { libc::aligned_alloc(alignment, room) });
        Ok((
            start.filter(|start| !start.is_null()).ok_or(no_room("aligned_alloc"))? as u64,
            HostAccess::Ordinary,
        ))
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: the caller vouches for the address.
        unsafe { libc::free(address as *mut c_void) }
    }

    unsafe fn copy(
        &self,
        queue: &Queue,
        to: End,
        from: End,
        size: usize,
        blocking: Blocking,
    ) -> ClResult<()> {
        // SAFETY: the caller vouches for both ends.
        unsafe { self.0.copy(queue, to, from, size, blocking) }
    }

    /// Copies a block into the range, and then doubles the filled part again and again. A fill
    /// command is not used, because PoCL crashes when it fills memory that it did not allocate.
    unsafe fn fill(&self, queue: &Queue, to: u64, byte: u8, size: usize) -> ClResult<()> {
        static SEEDS: [OnceLock<Vec<u8>>; 256] = [const { OnceLock::new() }; 256];
        let seed = SEEDS[usize::from(byte)].get_or_init(|| vec![byte; 1 << 16]);
        let (mut from, mut done) = (End::Host(seed.as_ptr() as usize), 0usize);
        while done < size {
            let step = done.max(seed.len()).min(size - done);
            // SAFETY: the source is the seed or what is filled so far, and the queue keeps its order.
            unsafe { self.copy(queue, End::Device(to + done as u64), from, step, Blocking::No) }?;
            (from, done) = (End::Device(to), done + step);
        }
        Ok(())
    }
}
