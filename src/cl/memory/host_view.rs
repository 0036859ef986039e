//! What the host has at a buffer's device addresses.
//!
//! HIP tells a device pointer from a host pointer by its value alone. So no host memory may ever
//! have an address that lies in a buffer, and pinned memory must have the same address on both sides.

use std::ffi::c_void;
use std::hash::BuildHasher;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::cl::buffer::Place;
use crate::cl::{Blocking, ClResult, Queue};

/// A multiple of the page size on every system.
pub(super) const PAGE: u64 = 1 << 16;

pub(super) enum HostView {
    /// The addresses are reserved in this process. Touching them faults, except where a mirror is open.
    Reserved(Range<u64>),
    /// The device is the CPU, and the buffer itself is there.
    TheBuffer,
}

/// # Safety
/// With `MAP_FIXED`, the range is ours to replace.
unsafe fn map(range: &Range<u64>, access: i32, placing: i32) -> *mut c_void {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | placing;
    // SAFETY: the caller vouches for a fixed range, and any other mapping is new.
    unsafe {
        libc::mmap(range.start as *mut c_void, (range.end - range.start) as usize, access, flags, -1, 0)
    }
}

impl HostView {
    /// `range` is whole pages, and starts at `place`. There is no view if the host uses it for something else.
    pub fn claim(
        range: Range<u64>,
        place: Place<'_>,
        new_queue: impl FnOnce() -> ClResult<Queue>,
    ) -> ClResult<Option<Self>> {
        // SAFETY: without a flag the address is only a wish, so nothing is replaced.
        let start = unsafe { map(&range, libc::PROT_NONE, 0) };
        if start as u64 == range.start {
            return Ok(Some(Self::Reserved(range)));
        }
        if start != libc::MAP_FAILED {
            drop(Self::Reserved(start as u64..start as u64 + (range.end - range.start)));
        }
        let (mark, queue) = (std::hash::RandomState::new().hash_one(range.start).to_ne_bytes(), new_queue()?);
        // SAFETY: the array has this length, and the copy blocks.
        unsafe { queue.write(place, mark.as_ptr(), mark.len(), Blocking::Yes) }?;
        queue.finish()?;
        // Reading through the file cannot fault.
        let mut seen = [0; 8];
        let read = std::fs::File::open("/proc/self/mem")
            .and_then(|memory| memory.read_exact_at(&mut seen, range.start));
        Ok((read.is_ok() && seen == mark).then_some(Self::TheBuffer))
    }

    /// Gives some of its pages fresh memory, or takes that away. Returns whether that worked.
    ///
    /// # Safety
    /// The range is whole pages of this view, and nothing uses them.
    pub unsafe fn set_mirror(&self, range: &Range<u64>, is_open: bool) -> bool {
        let access = if is_open { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
        // SAFETY: the caller vouches for the range.
        matches!(self, Self::TheBuffer) || unsafe { map(range, access, libc::MAP_FIXED) } != libc::MAP_FAILED
    }
}

impl Drop for HostView {
    fn drop(&mut self) {
        if let Self::Reserved(range) = self {
            // SAFETY: this is the mapping that `claim` made, and no allocation is left in it.
            unsafe { libc::munmap(range.start as *mut c_void, (range.end - range.start) as usize) };
        }
    }
}
