//! `hipHostMalloc` and `hipMallocManaged` memory on devices with only coarse-grained SVM, or only buffers.
//!
//! On such a device the host may touch memory only while it is mapped, and a kernel only while it
//! is not. So an allocation stays mapped until its address appears in a kernel argument or an
//! upload. From then on it is *exposed*, as managed memory is from the start: each launch unmaps
//! it, waits for the kernel, and maps it again. Such launches run one at a time. Without exposed
//! memory, a launch takes no lock.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use spvload::unstable::cl::HostAccess;

use super::heap::Allocation;
use super::{Device, Failure, Heap, Result, Stream, write};

impl Device {
    pub(super) fn note_pinned(&self, allocation: &Allocation) {
        self.pinned_span[0].fetch_min(allocation.start, AcqRel);
        self.pinned_span[1].fetch_max(allocation.start + allocation.size, AcqRel);
        self.count_of(allocation).fetch_add(1, AcqRel);
    }

    fn count_of(&self, allocation: &Allocation) -> &AtomicUsize {
        if allocation.is_exposed { &self.exposed_allocations } else { &self.unexposed_allocations }
    }

    /// Unmaps an allocation that has been removed from the heap's table, so that it can be freed.
    pub(super) fn unpin(&self, found: &Allocation) {
        // A running launch may have unmapped it, and must map it again first.
        let _turn = found.is_exposed.then(|| write(&self.pinned_turn));
        self.count_of(found).fetch_sub(1, AcqRel);
        if let (HostAccess::WhileMapped, Ok(stream), Ok(memory)) =
            (found.access, self.null_stream(), self.memory())
        {
            // SAFETY: it is live and mapped.
            let _ = self.submit_transfer(stream, || unsafe {
                memory.unmap(&stream.queue, found.start as u64, found.size)
            });
        }
    }

    pub fn may_be_pinned(&self, pointer: usize) -> bool {
        (self.pinned_span[0].load(Acquire)..self.pinned_span[1].load(Acquire)).contains(&pointer)
    }

    #[inline]
    pub fn has_pinned_memory(&self) -> bool {
        self.has_unexposed_memory() || self.exposed_allocations.load(Acquire) > 0
    }

    /// Whether it is worth looking for addresses to [expose](Heap::expose).
    #[inline]
    pub fn has_unexposed_memory(&self) -> bool {
        self.unexposed_allocations.load(Acquire) > 0
    }
}

impl Heap {
    /// Lets kernels use the pinned allocation that a pointer leads into. Other pointers are ignored.
    pub fn expose(&self, device: &Device, pointer: usize) {
        let is_unexposed = |found: &Allocation| found.device == device.ordinal && !found.is_exposed;
        let Some(found) = self.holding(pointer).filter(is_unexposed) else { return };
        self.change(|table| {
            if let Some(found) = table.get_mut(&found.start).filter(|found| is_unexposed(found)) {
                found.is_exposed = true;
                device.unexposed_allocations.fetch_sub(1, AcqRel);
                device.exposed_allocations.fetch_add(1, AcqRel);
            }
        });
    }

    /// [Exposes](Self::expose) every pinned allocation that the bytes may hold a pointer to. Every
    /// offset is tried, because a packed struct does not align its pointers.
    pub fn expose_named_in(&self, device: &Device, bytes: &[u8]) {
        let words = bytes.windows(size_of::<usize>()).filter_map(|word| word.try_into().ok());
        let pointers = words.map(usize::from_ne_bytes).filter(|&word| device.may_be_pinned(word));
        pointers.for_each(|pointer| self.expose(device, pointer));
    }

    /// Runs a launch. Exposed allocations are unmapped during it, because the kernel may touch them.
    #[inline]
    pub fn lend(&self, device: &Device, stream: &Stream, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        if device.exposed_allocations.load(Acquire) == 0 {
            launch()
        } else {
            self.lend_exposed(device, stream, launch)
        }
    }

    #[cold]
    fn lend_exposed(
        &self,
        device: &Device,
        stream: &Stream,
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (_turn, memory) = (write(&device.pinned_turn), device.memory()?);
        let exposed = self.on(device, |found| found.is_pinned() && found.is_exposed);
        let mut unmapped: Vec<&Allocation> = Vec::new();
        let mut outcome: Result<()> = exposed.iter().try_for_each(|found| {
            // SAFETY: while this thread has the turn, each allocation stays live and mapped.
            unsafe { memory.unmap(&stream.queue, found.start as u64, found.size) }?;
            unmapped.push(found);
            Ok(())
        });
        if outcome.is_ok() {
            outcome = launch();
        }
        for found in unmapped {
            // SAFETY: as above.
            let map = || unsafe { memory.map(&stream.queue, found.start as u64, found.size) };
            // The host would crash on touching memory that stays unmapped, so a failed map is tried
            // once more.
            outcome = map().or_else(|_| map()).map_err(Failure::from).and(outcome);
        }
        outcome
    }
}
