//! Where device memory comes from: the host's allocator, or else SVM.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use opencl3::types::{cl_device_id, cl_mem};

use crate::cl::{Memory, Residence};
use crate::sync::lock;

/// `clSVMAlloc` may refuse more.
pub(super) const SVM_ALIGNMENT: usize = 128;

/// Where the loader gets memory for device variables, and how it learns
/// what a kernel may reach through pointers that are stored in memory.
///
/// Addresses are of the loader's [`PointerKind`](crate::PointerKind). Any thread may call these methods, and they may
/// call the loader in turn.
///
/// # Safety
/// An allocation must have the size and alignment asked for, and last until it is freed.
pub unsafe trait Allocator: Send + Sync {
    /// Allocates on a device, or returns `None` if there is no room. For SVM and USM, the alignment is at
    /// most 128, which is what `clSVMAlloc` gives by default.
    fn allocate(&self, device: cl_device_id, size: usize, alignment: usize) -> Option<Allocation>;

    /// Frees what [`allocate`](Self::allocate) returned. No kernel of the loader's uses it any more.
    fn free(&self, device: cl_device_id, allocation: Allocation);

    /// Appends the start of every live allocation, the host's own and the loader's.
    fn live(&self, device: cl_device_id, addresses: &mut Vec<u64>);
}

/// Memory from an [`Allocator`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    address: u64,
    buffer: usize,
}

impl Allocation {
    /// SVM or USM memory.
    pub fn at(address: u64) -> Self {
        Self { address, buffer: 0 }
    }

    /// Memory of [`PointerKind::DeviceAddress`](crate::PointerKind::DeviceAddress), which can only be copied through its buffer.
    /// The buffer starts at `address`.
    pub fn in_buffer(address: u64, buffer: cl_mem) -> Self {
        Self { address, buffer: buffer as usize }
    }

    /// The address that kernels use.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The buffer, or null.
    pub fn buffer(&self) -> cl_mem {
        self.buffer as cl_mem
    }
}

/// The default allocator, which knows only the loader's own allocations.
pub(super) struct DefaultAllocator {
    memory: Arc<dyn Memory>,
    live: Mutex<BTreeSet<u64>>,
}

impl DefaultAllocator {
    pub fn new(memory: Arc<dyn Memory>) -> Self {
        Self { memory, live: Mutex::default() }
    }
}

// SAFETY: the driver gives the size asked for, aligned to `SVM_ALIGNMENT`, and no more is asked.
unsafe impl Allocator for DefaultAllocator {
    fn allocate(&self, _: cl_device_id, size: usize, _: usize) -> Option<Allocation> {
        let (address, _) = self.memory.allocate(size, SVM_ALIGNMENT, Residence::Device).ok()?;
        lock(&self.live).insert(address);
        Some(Allocation::at(address))
    }

    fn free(&self, _: cl_device_id, allocation: Allocation) {
        let was_ours = lock(&self.live).remove(&allocation.address);
        if was_ours {
            // SAFETY: it came from `allocate`, and only a block that is no longer used frees it.
            unsafe { self.memory.free(allocation.address) };
        }
    }

    fn live(&self, _: cl_device_id, addresses: &mut Vec<u64>) {
        addresses.extend(lock(&self.live).iter());
    }
}
