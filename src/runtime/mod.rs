//! What lives on a device while kernels run: memory, variables, kernel objects and launches. It
//! takes verified programs, and does not know how they were made.
// Launching is unsafe, because a kernel can write anywhere.
#![allow(unsafe_code)]

mod abort;
mod allocator;
mod argument;
mod block;
mod heap;
mod helper;
mod instance;
mod launch;
mod object;
mod ready;
mod retirement;
mod variables;

use std::sync::Arc;

pub use allocator::{Allocation, Allocator};
pub use argument::Arg;
pub(crate) use argument::{Arguments, HipStyle, Packed, Pointers, TextureResolver, Typed};
pub(crate) use instance::Instance;
pub(crate) use launch::Dispatch;
pub use ready::Attributes;
pub(crate) use ready::Ready;
pub use retirement::{Period, Retirement};
pub use variables::Variable;

use crate::cl::{Memory, PointerKind, memory_of};
use crate::program::Target;
use heap::Heap;

/// A device that has a context.
pub struct OpenDevice {
    /// The device and its context.
    pub target: Arc<Target>,
    /// Frees things once the commands that may use them are over.
    pub retirement: Arc<Retirement>,
    heap: Arc<Heap>,
    /// The bytes that a module gets for `malloc` in device code.
    device_heap_size: usize,
}

impl OpenDevice {
    /// `is_hip` says that the allocator is the HIP library's, which takes what it gives from [`memory`](Self::memory).
    pub(crate) fn new(
        target: Target,
        allocator: Option<(Arc<dyn Allocator>, PointerKind)>,
        is_hip: bool,
        device_heap_size: usize,
    ) -> Self {
        let retirement = Arc::new(Retirement::new(target.context.clone()));
        let (allocator, kind) = allocator.unzip();
        let memory = memory_of(&target.context, kind.unwrap_or_default(), is_hip);
        let mut heap = Heap::new(target.context.clone(), retirement.clone(), memory, allocator);
        heap.aligns_freely = kind == Some(PointerKind::DeviceAddress) && !is_hip;
        Self { target: Arc::new(target), retirement, heap: Arc::new(heap), device_heap_size }
    }

    /// The memory that has addresses on this device.
    #[inline]
    pub fn memory(&self) -> &Arc<dyn Memory> {
        &self.heap.memory
    }
}
