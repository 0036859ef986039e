//! A kernel object that knows its arguments, because it is never lent out.

use std::mem::MaybeUninit;

use super::argument::{Bytes, Given};
use super::block::Block;
use super::heap::Heap;
use crate::cl::{self, ClResult, Context, PointerKind, Watch};

/// What the driver has for one parameter.
#[derive(Clone, Copy)]
enum Held {
    Unknown,
    /// The value in this parameter's part of `values`.
    Value,
    /// A buffer's handle.
    Buffer(usize, Watch),
    /// An address, and the host's epoch when it was set.
    Pointer(PointerKind, u64, u64),
    Local(usize),
}

pub(super) struct KernelObject {
    pub kernel: cl::Kernel,
    held: Box<[Held]>,
    values: Box<[MaybeUninit<u8>]>,
    /// The host's epoch and the heap's count of changes when `reachable` was last set.
    reachable_as_of: Option<(u64, u64)>,
    reachable: Vec<u64>,
}

impl KernelObject {
    pub fn new(kernel: cl::Kernel, parameters: usize, value_bytes: usize) -> Self {
        Self {
            kernel,
            held: vec![Held::Unknown; parameters].into(),
            values: Box::new_uninit_slice(value_bytes),
            reachable_as_of: None,
            reachable: Vec::new(),
        }
    }

    /// Calls the driver only if the argument has changed. A value's copy is kept at `copy_at`.
    #[inline(always)]
    pub fn set(
        &mut self,
        context: &Context,
        index: usize,
        copy_at: usize,
        given: Given<'_>,
        epoch: Option<u64>,
    ) -> ClResult<()> {
        let unchanged = match (self.held[index], given) {
            (Held::Value, Given::Value(bytes)) => is_copy_of(&self.values[copy_at..], bytes),
            (Held::Buffer(handle, watch), Given::Memory(buffer)) => {
                handle == buffer.raw() as usize && watch.is_alive()
            }
            (Held::Pointer(kind, address, then), Given::Pointer(new_kind, new_address)) => {
                kind == new_kind && address == new_address && epoch == Some(then)
            }
            (Held::Local(size), Given::Local(new_size)) => size == new_size,
            _ => false,
        };
        if unchanged {
            return Ok(());
        }
        // After a failed call, what the driver holds is not known.
        self.held[index] = Held::Unknown;
        let (kernel, parameter) = (&mut self.kernel, index as u32);
        self.held[index] = match given {
            Given::Value(bytes) => {
                // SAFETY: `bytes` is borrowed for this launch, and the parameter is not a handle.
                unsafe { kernel.set(parameter, bytes.size, bytes.start.cast()) }?;
                match self.values.get_mut(copy_at..).and_then(|room| room.get_mut(..bytes.size)) {
                    Some(copy) => {
                        // SAFETY: both have this size, and the copy may hold padding.
                        with_size(bytes.size, |size| unsafe {
                            std::ptr::copy_nonoverlapping(bytes.start, copy.as_mut_ptr().cast(), size)
                        });
                        Held::Value
                    }
                    None => Held::Unknown,
                }
            }
            Given::Memory(buffer) => {
                kernel.set_handle(parameter, buffer)?;
                match Watch::new(context, buffer) {
                    Some(watch) => Held::Buffer(buffer.raw() as usize, watch),
                    None => Held::Unknown,
                }
            }
            Given::Sampler(sampler) => kernel.set_handle(parameter, sampler).map(|()| Held::Unknown)?,
            Given::Pointer(kind, address) => {
                kernel.set_pointer(parameter, kind, address)?;
                epoch.map_or(Held::Unknown, |epoch| Held::Pointer(kind, address, epoch))
            }
            Given::Local(size) => kernel.set_local(parameter, size).map(|()| Held::Local(size))?,
        };
        Ok(())
    }

    /// Tells the driver of every live allocation, unless none has come or gone since the last time.
    #[inline]
    pub fn declare_reachable(&mut self, heap: &Heap, epoch: Option<u64>) -> ClResult<()> {
        // The default allocator changes only through the heap, so it needs no epoch from the host.
        let epoch = if heap.is_hosts { epoch } else { Some(0) };
        let now = epoch.map(|epoch| (epoch, heap.changes()));
        if now.is_some() && now == self.reachable_as_of {
            return Ok(());
        }
        let had_any = !self.reachable.is_empty();
        self.reachable_as_of = None;
        heap.live(&mut self.reachable);
        while !self.reachable.is_empty() {
            let Err(error) = self.kernel.set_reachable(heap.kind, &self.reachable) else { break };
            // Another thread may have freed one of them since they were listed.
            let refused = std::mem::take(&mut self.reachable);
            heap.live(&mut self.reachable);
            if refused.iter().all(|address| self.reachable.contains(address)) {
                return Err(error);
            }
        }
        if self.reachable.is_empty() && had_any {
            // The old list must not outlive its memory. Not every driver takes an empty one.
            let _ = self
                .kernel
                .set_reachable(heap.kind, &[])
                .or_else(|_| self.kernel.set_reachable(heap.kind, &[0]));
        }
        self.reachable_as_of = now;
        Ok(())
    }
}

/// Compares with `memcmp`, because Rust may not read a struct's padding. If only the padding
/// differs, the argument is set again, which does no harm.
#[inline]
fn is_copy_of(copy: &[MaybeUninit<u8>], bytes: Bytes<'_>) -> bool {
    // SAFETY: both have at least this many bytes.
    let compare = |size: usize| unsafe { libc::memcmp(copy.as_ptr().cast(), bytes.start.cast(), size) } == 0;
    copy.len() >= bytes.size && with_size(bytes.size, compare)
}

/// Passes the usual sizes as constants, so that the compiler can compare and copy them inline.
#[inline(always)]
fn with_size<T>(size: usize, work: impl FnOnce(usize) -> T) -> T {
    match size {
        4 => work(4),
        8 => work(8),
        _ => work(size),
    }
}

/// Passes a variable or the table of variables to a kernel object that is not kept.
pub(super) fn set_block(kernel: &mut cl::Kernel, position: usize, block: &Block) -> ClResult<()> {
    match block.as_argument() {
        Given::Pointer(kind, address) => kernel.set_pointer(position as u32, kind, address),
        Given::Memory(buffer) => kernel.set_handle(position as u32, buffer),
        _ => Ok(()),
    }
}
