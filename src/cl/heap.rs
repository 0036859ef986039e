//! Device memory that the loader needs for modules, from the host's allocator or from SVM.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use opencl3::error_codes::{CL_INVALID_VALUE, CL_MEM_OBJECT_ALLOCATION_FAILURE};
use opencl3::types::{cl_device_id, cl_mem};

use super::memory::Place;
use super::{Borrowed, ClError, ClResult, Context, PointerKind, Queue};
use crate::sync::lock;

/// `clSVMAlloc` may refuse more.
const SVM_ALIGNMENT: usize = 128;

/// Where the loader gets memory for device variables and spilled arguments, and how it learns
/// what a kernel may reach through pointers that are stored in memory.
///
/// Addresses are of the loader's [`PointerKind`]. Any thread may call these methods.
///
/// # Safety
/// An allocation must have the size and alignment asked for, and last until it is freed.
pub unsafe trait Allocator: Send + Sync {
    /// Allocates on a device, or returns `None` if there is no room. For SVM, the alignment is at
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

    /// Memory of [`PointerKind::DeviceAddress`], which can only be copied through its buffer.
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

struct SvmAllocator {
    context: Arc<Context>,
    live: Mutex<BTreeSet<u64>>,
}

// SAFETY: the driver gives the size asked for, aligned to `SVM_ALIGNMENT`, and no more is asked.
unsafe impl Allocator for SvmAllocator {
    fn allocate(&self, _: cl_device_id, size: usize, _: usize) -> Option<Allocation> {
        let address = self.context.allocate_svm(size).ok()?;
        lock(&self.live).insert(address);
        Some(Allocation::at(address))
    }

    fn free(&self, _: cl_device_id, allocation: Allocation) {
        let was_ours = lock(&self.live).remove(&allocation.address);
        if was_ours {
            // SAFETY: it came from `allocate`, and only a block that is no longer used frees it.
            unsafe { self.context.free_svm(allocation.address) };
        }
    }

    fn live(&self, _: cl_device_id, addresses: &mut Vec<u64>) {
        addresses.extend(lock(&self.live).iter());
    }
}

/// One device's allocator.
pub(crate) struct Heap {
    context: Arc<Context>,
    allocator: Arc<dyn Allocator>,
    pub kind: PointerKind,
    /// Whether the allocator has allocations that did not go through here.
    pub is_hosts: bool,
    changes: AtomicU64,
    /// Blocks that are about to be freed, and are no longer declared to launches.
    withdrawn: Mutex<BTreeSet<u64>>,
}

impl Heap {
    pub fn new(context: Arc<Context>, host: Option<(Arc<dyn Allocator>, PointerKind)>) -> Self {
        let is_hosts = host.is_some();
        let (allocator, kind) = host.unwrap_or_else(|| {
            (Arc::new(SvmAllocator { context: context.clone(), live: Mutex::default() }), PointerKind::Svm)
        });
        Self { context, allocator, kind, is_hosts, changes: AtomicU64::new(0), withdrawn: Mutex::default() }
    }

    pub fn is_supported(&self) -> bool {
        self.context.supports(self.kind)
    }

    /// Grows with every allocation and release made here.
    #[inline]
    pub fn changes(&self) -> u64 {
        self.changes.load(Ordering::Acquire)
    }

    pub fn live(&self, addresses: &mut Vec<u64>) {
        addresses.clear();
        let withdrawn = lock(&self.withdrawn);
        self.allocator.live(self.context.device.raw, addresses);
        addresses.retain(|address| !withdrawn.contains(address));
    }

    pub fn allocate(self: &Arc<Self>, size: usize, alignment: usize) -> ClResult<Block> {
        let size = size.max(1);
        let alignment = alignment.max(1);
        let asked = if self.kind == PointerKind::Svm { alignment.min(SVM_ALIGNMENT) } else { alignment };
        let allocation = size
            .checked_add(alignment - asked)
            .and_then(|room| self.allocator.allocate(self.context.device.raw, room, asked))
            .ok_or(ClError { call: "the allocator", code: CL_MEM_OBJECT_ALLOCATION_FAILURE })?;
        self.changes.fetch_add(1, Ordering::AcqRel);
        let skipped =
            if asked < alignment { allocation.address.wrapping_neg() % alignment as u64 } else { 0 };
        Ok(Block { heap: self.clone(), allocation, address: allocation.address + skipped, size })
    }
}

/// An allocation that is freed when dropped. Its owner keeps it until no kernel uses it.
pub(crate) struct Block {
    heap: Arc<Heap>,
    allocation: Allocation,
    address: u64,
    size: usize,
}

impl Block {
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Keeps it out of the lists of later launches, so that it can be freed after the earlier ones.
    pub fn withdraw(&self) {
        lock(&self.heap.withdrawn).insert(self.start());
        self.heap.changes.fetch_add(1, Ordering::AcqRel);
    }

    /// What the allocator knows it by.
    pub fn start(&self) -> u64 {
        self.allocation.address
    }

    pub fn buffer(&self) -> cl_mem {
        self.allocation.buffer()
    }

    fn place(&self, offset: usize, length: usize) -> ClResult<Place<'_>> {
        if offset.checked_add(length).is_none_or(|end| end > self.size) {
            return Err(ClError { call: "a copy to or from device memory", code: CL_INVALID_VALUE });
        }
        Ok(match self.allocation.buffer {
            0 => Place::Pointer(self.heap.kind, self.address() + offset as u64),
            // SAFETY: the allocator keeps the buffer alive until the block is freed.
            _ => Place::Buffer(unsafe { Borrowed::new(self.allocation.buffer()) }, offset),
        })
    }

    pub fn write(&self, queue: &Queue, offset: usize, bytes: &[u8]) -> ClResult<()> {
        // SAFETY: a slice has its length.
        unsafe { self.write_raw(queue, offset, bytes.as_ptr(), bytes.len()) }
    }

    /// # Safety
    /// `from` has `size` bytes, some of which may be padding.
    pub unsafe fn write_raw(
        &self,
        queue: &Queue,
        offset: usize,
        from: *const u8,
        size: usize,
    ) -> ClResult<()> {
        // SAFETY: `place` has checked the range, and the caller vouches for the source.
        unsafe { queue.write(&self.heap.context, self.place(offset, size)?, from.cast(), size) }
    }

    pub fn read(&self, queue: &Queue, bytes: &mut [u8]) -> ClResult<()> {
        // SAFETY: `place` has checked the range.
        unsafe { queue.read(&self.heap.context, self.place(0, bytes.len())?, bytes) }
    }

    pub fn clear(&self, queue: &Queue) -> ClResult<()> {
        let zeros = vec![0; self.size.min(4 << 20)];
        (0..self.size)
            .step_by(zeros.len())
            .try_for_each(|at| self.write(queue, at, &zeros[..zeros.len().min(self.size - at)]))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // At exit, the host's allocator may be gone already.
        if !super::is_exiting() {
            // Held meanwhile, so that no launch lists it again, and none misses its address's next owner.
            let mut withdrawn = lock(&self.heap.withdrawn);
            withdrawn.remove(&self.start());
            self.heap.allocator.free(self.heap.context.device.raw, self.allocation);
            self.heap.changes.fetch_add(1, Ordering::AcqRel);
        }
    }
}
