//! Where and over what a kernel runs.
#![allow(unsafe_code)]

use opencl3::command_queue::CommandQueue;
use opencl3::types::{cl_command_queue, cl_event};

use super::Device;
use crate::cl::{Borrowed, Range};
use crate::runtime::Dispatch;

/// A launch's queue and work sizes. Sizes have one to three dimensions, and count work-items.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Launch<'a> {
    pub(super) dispatch: Dispatch<'a>,
    pub(super) device: Option<&'a Device>,
    pub(super) shared_memory: usize,
}

#[inline]
fn pad<const N: usize>(sizes: [usize; N], filler: usize) -> [usize; 3] {
    const { assert!(N >= 1 && N <= 3, "a launch has one to three dimensions") };
    std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(filler))
}

impl<'a> Launch<'a> {
    /// `global` work-items on `queue`, in work-groups of the driver's choice.
    #[inline]
    pub fn new<const N: usize>(queue: &'a CommandQueue, global: [usize; N]) -> Self {
        Self::on_queue(queue.into(), global)
    }

    /// [`new`](Self::new) for a queue from C.
    ///
    /// # Safety
    /// `queue` is valid for as long as the result is used.
    #[inline]
    pub unsafe fn from_raw<const N: usize>(queue: cl_command_queue, global: [usize; N]) -> Self {
        // SAFETY: the caller vouches for the handle.
        Self::on_queue(unsafe { Borrowed::new(queue) }, global)
    }

    #[inline]
    fn on_queue<const N: usize>(queue: Borrowed<'a>, global: [usize; N]) -> Self {
        let range = Range { dimensions: N as u32, offset: None, global: pad(global, 1), local: None };
        Self {
            dispatch: Dispatch { queue, range, after: &[], epoch: None, waits_for_abort: true },
            device: None,
            shared_memory: 0,
        }
    }

    /// The size of a work-group.
    #[inline]
    pub fn local<const N: usize>(mut self, size: [usize; N]) -> Self {
        self.dispatch.range.local = Some(pad(size, 1));
        self.dispatch.range.dimensions = self.dispatch.range.dimensions.max(N as u32);
        self
    }

    /// The global id of the first work-item.
    #[inline]
    pub fn offset<const N: usize>(mut self, offset: [usize; N]) -> Self {
        self.dispatch.range.offset = Some(pad(offset, 0));
        self.dispatch.range.dimensions = self.dispatch.range.dimensions.max(N as u32);
        self
    }

    /// Events that must complete first. They must be valid at the launch.
    #[inline]
    pub fn after(mut self, events: &'a [cl_event]) -> Self {
        self.dispatch.after = events;
        self
    }

    /// The queue's device. With several devices, this spares asking the driver for it.
    #[inline]
    pub fn on(self, device: &'a Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// The bytes of dynamic shared memory, for HIP-style argument lists.
    #[inline]
    pub fn shared_memory(self, bytes: usize) -> Self {
        Self { shared_memory: bytes, ..self }
    }

    /// Returns at once even for a kernel that can call `abort`. After it has synchronised, the
    /// host asks with [`Module::check_abort`](crate::Module::check_abort).
    #[inline]
    pub fn without_waiting(mut self) -> Self {
        self.dispatch.waits_for_abort = false;
        self
    }

    /// A number that the host changes whenever it allocates or frees device memory.
    ///
    /// A freed address can come back as another allocation, so without this, pointer arguments
    /// and the allocator's live list go to the driver at every launch.
    #[inline]
    pub fn memory_epoch(mut self, epoch: u64) -> Self {
        self.dispatch.epoch = Some(epoch);
        self
    }
}
