//! What every kind of device memory can do.

use opencl3::error_codes::CL_MEM_OBJECT_ALLOCATION_FAILURE;

use crate::cl::{Blocking, ClError, ClResult, Kernel, PointerKind, Queue};

/// Who an allocation is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Residence {
    /// Kernels and copy commands.
    Device,
    /// The host too, and mostly.
    Host,
    /// The host and kernels by turns.
    Shared,
}

/// How the host may touch an allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HostAccess {
    /// It is the host's own memory.
    Ordinary,
    /// As its [`Residence`] says, with no call to the driver.
    ByResidence,
    /// The host may touch it while it is mapped, and kernels and copy commands while it is not.
    WhileMapped,
    /// The host has a copy at the same address, which is ordinary memory. Unmapping sends that to
    /// the device, and mapping fetches it back.
    Mirrored,
}

/// One end of a copy.
#[derive(Clone, Copy)]
pub enum End {
    Host(usize),
    /// An address in one of this memory's allocations.
    Device(u64),
}

impl End {
    pub(super) fn pointer(self) -> *mut u8 {
        match self {
            Self::Host(pointer) => pointer as *mut u8,
            Self::Device(address) => address as usize as *mut u8,
        }
    }
}

pub(super) fn no_room(call: &'static str) -> ClError {
    ClError { call, code: CL_MEM_OBJECT_ALLOCATION_FAILURE }
}

pub trait Memory: Send + Sync {
    fn kind(&self) -> PointerKind;

    /// The address is aligned to 128 bytes at least. Only the host's own memory promises `alignment` beyond that.
    fn allocate(&self, size: usize, alignment: usize, residence: Residence) -> ClResult<(u64, HostAccess)>;

    /// # Safety
    /// `address` came from `allocate`, and nothing uses it any more.
    unsafe fn free(&self, address: u64);

    /// # Safety
    /// Both ends have `size` bytes until the copy is over, and do not overlap.
    unsafe fn copy(&self, queue: &Queue, to: End, from: End, size: usize, blocking: Blocking)
    -> ClResult<()>;

    /// # Safety
    /// The range is in one allocation until the fill is over.
    unsafe fn fill(&self, queue: &Queue, to: u64, byte: u8, size: usize) -> ClResult<()>;

    /// Hands an allocation to the host, and blocks until the host may use it.
    ///
    /// # Safety
    /// The range is one live allocation, which is not for the device alone.
    unsafe fn map(&self, _queue: &Queue, _start: u64, _size: usize) -> ClResult<()> {
        Ok(())
    }

    /// Hands an allocation to the queue's later commands.
    ///
    /// # Safety
    /// As for [`map`](Self::map), and the host has the allocation.
    unsafe fn unmap(&self, _queue: &Queue, _start: u64, _size: usize) -> ClResult<()> {
        Ok(())
    }

    /// Whether a pointer argument leaves the driver unable to tell which buffer the kernel uses, as
    /// `array - 1` does.
    fn is_stray(&self, _address: u64) -> bool {
        false
    }

    /// Tells the driver which allocations a kernel may reach other than through its arguments.
    /// `replaces_some` says that the kernel's last list was not empty.
    fn declare(&self, kernel: &mut Kernel, live: &[u64], replaces_some: bool) -> ClResult<()> {
        declare_to_driver(kernel, self.kind(), live, replaces_some)
    }
}

pub(super) fn declare_to_driver(
    kernel: &mut Kernel,
    kind: PointerKind,
    live: &[u64],
    replaces_some: bool,
) -> ClResult<()> {
    if !live.is_empty() {
        return kernel.set_reachable(kind, live);
    }
    if replaces_some {
        // The old list must not outlive its memory. Not every driver takes an empty one.
        let _ = kernel.set_reachable(kind, &[]).or_else(|_| kernel.set_reachable(kind, &[0]));
    }
    Ok(())
}
