//! A kernel object that knows its arguments, because it is never lent out.

use super::argument::Given;
use super::block::Block;
use super::heap::Heap;
use crate::cl::{self, ClResult, Context, PointerKind, Watch};

/// What the driver has for one parameter.
#[derive(Clone, Copy)]
enum Held {
    Unknown,
    /// A number's bits. A struct is set at every launch, since comparing it would read its padding.
    Number(u64),
    /// A buffer's handle.
    Buffer(usize, Watch),
    /// An address, and the host's epoch when it was set.
    Pointer(PointerKind, u64, u64),
    Local(usize),
}

pub(super) struct KernelObject {
    pub kernel: cl::Kernel,
    held: Box<[Held]>,
    /// The host's epoch and the heap's count of changes when `reachable` was last set.
    reachable_as_of: Option<(u64, u64)>,
    reachable: Vec<u64>,
    /// Whether it has ever been given a [stray](cl::Memory::is_stray) pointer. From then on its list
    /// of reachable memory has to be kept up to date.
    pub had_stray_pointer: bool,
}

impl KernelObject {
    pub fn new(kernel: cl::Kernel, parameters: usize) -> Self {
        Self {
            kernel,
            held: vec![Held::Unknown; parameters].into(),
            reachable_as_of: None,
            reachable: Vec::new(),
            had_stray_pointer: false,
        }
    }

    /// Calls the driver only if the argument has changed.
    #[inline(always)]
    pub fn set(
        &mut self,
        context: &Context,
        index: usize,
        is_number: bool,
        given: Given<'_>,
        epoch: Option<u64>,
    ) -> ClResult<()> {
        let number = if is_number { given.as_number() } else { None };
        let unchanged = match (self.held[index], given) {
            (Held::Number(held), _) => number == Some(held),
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
                number.map_or(Held::Unknown, Held::Number)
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
        while let Err(error) = heap.memory.declare(&mut self.kernel, &self.reachable, had_any) {
            // Another thread may have freed one of them since they were listed.
            let refused = std::mem::take(&mut self.reachable);
            heap.live(&mut self.reachable);
            if refused.iter().all(|address| self.reachable.contains(address)) {
                return Err(error);
            }
        }
        self.reachable_as_of = now;
        Ok(())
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
