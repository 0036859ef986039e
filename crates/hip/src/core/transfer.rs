//! Copying and setting memory.

use spvload::unstable::cl::{Blocking, End, HostAccess};

use super::heap::Allocation;
use super::sharing::is_within;
use super::{Device, Failure, Result, Runtime, Status, Stream, read};

/// Uploads up to this size are searched for pointers to pinned memory.
const LARGEST_SEARCHED_UPLOAD: usize = 1 << 20;

impl Runtime {
    /// The allocation that a range starts in, or `None` for other memory. A null pointer, or a
    /// range that runs past the allocation's end, is an error.
    pub fn locate(&self, pointer: usize, size: usize) -> Result<Option<Allocation>> {
        let found = self.heap.holding(pointer);
        if pointer == 0 || found.is_some_and(|found| size > found.size - (pointer - found.start)) {
            return Err(Failure::new(
                Status::InvalidValue,
                format_args!("the {size} bytes at {pointer:#x} are not all in one allocation"),
            ));
        }
        Ok(found)
    }

    /// Like [`locate`](Self::locate), for a range that must not be plain host memory.
    pub fn locate_on_device(&self, pointer: usize, size: usize) -> Result<Option<Allocation>> {
        let found = self.locate(pointer, size)?;
        let is_registered = || {
            self.registered.holding(pointer).is_some_and(|range| {
                is_within(pointer, size, range.start, range.size)
                    && self.device(range.device as i32).is_ok_and(|device| device.shares_all_memory)
            })
        };
        if found.is_none()
            && !self.sharing.covers(pointer, size)
            && !self.managed.covers(pointer, size)
            && !is_registered()
        {
            return Err(Failure::new(
                Status::InvalidValue,
                format_args!("{pointer:#x} is not device memory"),
            ));
        }
        Ok(found)
    }

    /// Whether a device's queue can copy this memory. It cannot copy SVM that is mapped for the host.
    fn reaches(device: &Device, found: Option<Allocation>) -> bool {
        found.is_none_or(|found| match found.access {
            HostAccess::Ordinary => true,
            HostAccess::WhileMapped => false,
            HostAccess::ByResidence | HostAccess::Mirrored => found.device == device.ordinal,
        })
    }

    /// # Safety
    /// Each pointer is to `size` bytes of the host's, or into one of our allocations.
    pub unsafe fn copy(
        &self,
        device: &Device,
        stream: &Stream,
        to: usize,
        from: usize,
        size: usize,
        blocks: bool,
    ) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        let ends = [self.locate(to, size)?, self.locate(from, size)?];
        if to == from {
            return Ok(());
        }
        if !ends.iter().all(|&end| Self::reaches(device, end)) || to.abs_diff(from) < size {
            device.submit(stream, || stream.queue.finish())?;
            // SAFETY: the caller vouches for both ends.
            return unsafe { self.copy_through_host(device, to, from, size, ends) };
        }
        // A mirror is ordinary host memory, and is up to date whenever no launch has the turn.
        let is_mirror = |found: &Allocation| found.access == HostAccess::Mirrored;
        let _turn = ends.iter().flatten().any(is_mirror).then(|| read(&device.pinned_turn));
        let ends = ends.map(|end| end.filter(|found| !is_mirror(found)));
        // The caller may reuse ordinary host memory as soon as this returns.
        let is_ordinary =
            |end: usize, at: usize| ends[end].is_none() && self.registered.holding(at).is_none();
        let blocking =
            if blocks || is_ordinary(0, to) || is_ordinary(1, from) { Blocking::Yes } else { Blocking::No };
        if device.has_unexposed_memory()
            && ends[0].is_some()
            && ends[1].is_none()
            && size <= LARGEST_SEARCHED_UPLOAD
        {
            // SAFETY: the caller vouches for the host's bytes.
            let bytes = unsafe { std::slice::from_raw_parts(from as *const u8, size) };
            self.heap.expose_named_in(device, bytes);
        }
        let end =
            |found: Option<Allocation>, at: usize| found.map_or(End::Host(at), |_| End::Device(at as u64));
        let (memory, to, from) = (device.memory()?, end(ends[0], to), end(ends[1], from));
        // SAFETY: the caller vouches for both ends, and ours outlive what is queued.
        device.submit_transfer(stream, || unsafe { memory.copy(&stream.queue, to, from, size, blocking) })
    }

    /// Copies through a buffer on the host. Pinned memory, another device's memory and overlapping
    /// ranges need that.
    unsafe fn copy_through_host(
        &self,
        device: &Device,
        to: usize,
        from: usize,
        size: usize,
        ends: [Option<Allocation>; 2],
    ) -> Result<()> {
        let mut staging: Vec<u8> = Vec::new();
        staging.try_reserve_exact(size).map_err(|cause| Failure::new(Status::OutOfMemory, cause))?;
        let middle = staging.as_mut_ptr() as usize;
        for (end, to, from) in [(ends[1], middle, from), (ends[0], to, middle)] {
            let owner = end.map_or(Ok(device), |found| self.device(found.device as i32))?;
            // SAFETY: the staging area has room for the bytes, and the caller vouches for the rest.
            // The turn keeps pinned memory mapped.
            unsafe {
                if end.is_some_and(|found| found.is_pinned()) {
                    let _mapped = read(&owner.pinned_turn);
                    (to as *mut u8).copy_from(from as *const u8, size);
                } else {
                    self.copy(owner, owner.null_stream()?, to, from, size, true)?;
                }
            }
        }
        Ok(())
    }

    pub fn set(
        &self,
        device: &Device,
        stream: &Stream,
        to: usize,
        byte: u8,
        size: usize,
        blocks: bool,
    ) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        let found = self.locate_on_device(to, size)?;
        if let Some(found) = found.filter(|found| found.device != device.ordinal) {
            let owner = self.device(found.device as i32)?;
            device.submit(stream, || stream.queue.finish())?;
            return self.set(owner, owner.null_stream()?, to, byte, size, true);
        }
        let queue = &stream.queue;
        if found.is_some_and(|found| found.is_pinned()) {
            device.submit(stream, || queue.finish())?;
            let _mapped = read(&device.pinned_turn);
            // SAFETY: the range has been checked, and the turn keeps it mapped.
            unsafe { (to as *mut u8).write_bytes(byte, size) };
            return Ok(());
        }
        let memory = device.memory()?;
        // SAFETY: the range has been checked.
        device.submit_transfer(stream, || unsafe { memory.fill(queue, to as u64, byte, size) })?;
        if blocks { Ok(queue.finish()?) } else { Ok(()) }
    }
}
