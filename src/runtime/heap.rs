//! The device memory that modules need, and the list of live memory that launches declare.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use opencl3::error_codes::CL_MEM_OBJECT_ALLOCATION_FAILURE;
use opencl3::types::cl_device_id;

use super::allocator::{DefaultAllocator, SVM_ALIGNMENT};
use super::block::{Block, Owner};
use super::{Allocation, Allocator, Retirement};
use crate::cl::{self, ClError, ClResult, Context, Memory, PointerKind};
use crate::sync::lock;

/// How long a launch gives another thread to return from the allocator's `free`.
const FREE_PATIENCE: Duration = Duration::from_millis(50);

/// One device's allocator. It is never called under a lock, so it may take its own and call back.
pub(super) struct Heap {
    pub context: Arc<Context>,
    retirement: Arc<Retirement>,
    allocator: Arc<dyn Allocator>,
    /// The kind of memory that the allocator gives.
    pub memory: Arc<dyn Memory>,
    pub kind: PointerKind,
    /// Whether the allocator has allocations that did not go through here.
    pub is_hosts: bool,
    /// Whether the allocator may be asked for any alignment.
    pub aligns_freely: bool,
    changes: AtomicU64,
    retired: Mutex<Retired>,
}

/// Allocations that the allocator still lists, and that launches must no longer declare.
#[derive(Default)]
struct Retired {
    stages: HashMap<u64, Stage>,
    freed_so_far: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    /// The allocator's `free` has been called, and has not returned.
    BeingFreed,
}

impl Heap {
    pub fn new(
        context: Arc<Context>,
        retirement: Arc<Retirement>,
        memory: Arc<dyn Memory>,
        host: Option<Arc<dyn Allocator>>,
    ) -> Self {
        let is_hosts = host.is_some();
        let allocator = host.unwrap_or_else(|| Arc::new(DefaultAllocator::new(memory.clone())));
        Self {
            context,
            retirement,
            allocator,
            kind: memory.kind(),
            memory,
            is_hosts,
            aligns_freely: false,
            changes: AtomicU64::new(0),
            retired: Mutex::default(),
        }
    }

    fn device(&self) -> cl_device_id {
        self.context.device.raw()
    }

    pub fn is_supported(&self) -> bool {
        self.context.supports(self.kind)
    }

    /// Grows whenever something done here changes what [`live`](Self::live) gives.
    #[inline]
    pub fn changes(&self) -> u64 {
        self.changes.load(Ordering::Acquire)
    }

    /// Fills `addresses` with the allocations that a launch may declare.
    pub fn live(&self, addresses: &mut Vec<u64>) {
        let mut deadline: Option<Instant> = None;
        loop {
            let freed_before = lock(&self.retired).freed_so_far;
            addresses.clear();
            self.allocator.live(self.device(), addresses);
            let retired = lock(&self.retired);
            // The list may name what has been freed since.
            if retired.freed_so_far != freed_before {
                continue;
            }
            // An address that is being freed may be the old allocation still, or a new one already.
            // If `free` does not return soon it is blocked, and then the address is the old one.
            let is_in_doubt = |address: &u64| retired.stages.get(address) == Some(&Stage::BeingFreed);
            if addresses.iter().any(is_in_doubt)
                && Instant::now() < *deadline.get_or_insert_with(|| Instant::now() + FREE_PATIENCE)
            {
                drop(retired);
                std::thread::sleep(Duration::from_micros(50));
                continue;
            }
            return addresses.retain(|address| !retired.stages.contains_key(address));
        }
    }

    pub fn allocate(self: &Arc<Self>, size: usize, alignment: usize) -> ClResult<Block> {
        const NO_ROOM: ClError = ClError { call: "the allocator", code: CL_MEM_OBJECT_ALLOCATION_FAILURE };
        let (size, alignment) = (size.max(1), alignment.max(1));
        // An alignment that SVM and USM cannot give is reached by taking more and skipping the start.
        let asked = if self.aligns_freely { alignment } else { alignment.min(SVM_ALIGNMENT) };
        let room = size.checked_add(alignment - asked).ok_or(NO_ROOM)?;
        let allocation = self.allocator.allocate(self.device(), room, asked).ok_or(NO_ROOM)?;
        self.changes.fetch_add(1, Ordering::AcqRel);
        let skipped =
            if asked < alignment { allocation.address().wrapping_neg() % alignment as u64 } else { 0 };
        let address = allocation.address() + skipped;
        let owner = Owner::Allocator(Allocated { heap: self.clone(), allocation });
        Ok(Block::new(Arc::new(owner), address, skipped as usize, size))
    }
}

/// An allocation that is retired when it is dropped.
pub(super) struct Allocated {
    pub heap: Arc<Heap>,
    pub allocation: Allocation,
}

impl Drop for Allocated {
    fn drop(&mut self) {
        // It leaves the list first, so that only launches which have begun can have declared it.
        lock(&self.heap.retired).stages.insert(self.allocation.address(), Stage::Waiting);
        self.heap.changes.fetch_add(1, Ordering::AcqRel);
        self.heap.retirement.retire(Unused { heap: self.heap.clone(), allocation: self.allocation });
    }
}

/// An allocation that is freed when it is dropped.
struct Unused {
    heap: Arc<Heap>,
    allocation: Allocation,
}

impl Drop for Unused {
    fn drop(&mut self) {
        // At exit, the host's allocator may be gone already.
        if cl::is_exiting() {
            return;
        }
        let (heap, address) = (&self.heap, self.allocation.address());
        lock(&heap.retired).stages.insert(address, Stage::BeingFreed);
        heap.allocator.free(heap.device(), self.allocation);
        let mut retired = lock(&heap.retired);
        // The address may have been given out and retired again by now.
        if retired.stages.get(&address) == Some(&Stage::BeingFreed) {
            retired.stages.remove(&address);
        }
        retired.freed_so_far += 1;
        heap.changes.fetch_add(1, Ordering::AcqRel);
    }
}
