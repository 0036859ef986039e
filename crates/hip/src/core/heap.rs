//! Every allocation, by address. It is also the loader's allocator.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use spvload::opencl3::memory::{CL_MAP_READ, CL_MAP_WRITE, CL_MEM_READ_WRITE, CL_MEM_SVM_FINE_GRAIN_BUFFER};
use spvload::opencl3::types::cl_device_id;
use spvload::{Allocator, Feature};

use super::driver::cl;
use super::{Device, Failure, PAGE, Result, Runtime, Status, Stream};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    Host,
    Managed,
    /// The loader's, for a variable or a spilled argument.
    Internal,
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub start: usize,
    pub size: usize,
    pub device: usize,
    pub kind: Kind,
    pub backing: Backing,
    device_id: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    /// Host memory, on a device with system SVM.
    System,
    FineGrained,
    /// Only the device and copies may touch it.
    Coarse,
    /// Coarse-grained, and mapped for the host except while a command may use it.
    CoarseMapped,
}

#[derive(Default)]
pub struct Heap {
    allocations: RwLock<BTreeMap<usize, Allocation>>,
    epoch: AtomicU64,
}

impl Heap {
    fn table(&self) -> RwLockReadGuard<'_, BTreeMap<usize, Allocation>> {
        self.allocations.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut BTreeMap<usize, Allocation>) -> T) -> T {
        let outcome = change(&mut self.allocations.write().unwrap_or_else(PoisonError::into_inner));
        self.advance_epoch();
        outcome
    }

    #[inline]
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    pub fn advance_epoch(&self) {
        self.epoch.fetch_add(1, Ordering::AcqRel);
    }

    /// The allocation that a pointer leads into.
    pub fn holding(&self, pointer: usize) -> Option<Allocation> {
        self.table()
            .range(..=pointer)
            .next_back()
            .map(|(_, found)| *found)
            .filter(|found| pointer - found.start < found.size)
    }

    pub(super) fn user_allocation_at(&self, address: usize) -> Result<Allocation> {
        self.holding(address)
            .filter(|found| found.start == address && found.kind != Kind::Internal)
            .ok_or_else(|| not_allocated(address))
    }

    pub(super) fn owned_by(&self, device: &Device) -> Vec<usize> {
        self.table()
            .values()
            .filter(|found| found.device == device.ordinal && found.kind != Kind::Internal)
            .map(|found| found.start)
            .collect()
    }

    pub fn bytes_on(&self, device: &Device) -> usize {
        self.table().values().filter(|found| found.device == device.ordinal).map(|found| found.size).sum()
    }

    pub fn allocate(&self, device: &Device, size: usize, alignment: usize, kind: Kind) -> Result<usize> {
        let backing = match kind {
            _ if device.shares_all_memory => Backing::System,
            _ if !device.core.has(Feature::Svm) => {
                return Err(Failure::unsupported("the device has no shared virtual memory"));
            }
            Kind::Host | Kind::Managed if device.core.has(Feature::FineGrainedSvm) => Backing::FineGrained,
            Kind::Managed => {
                return Err(Failure::unsupported(
                    "managed memory needs fine-grained SVM, which the device lacks; use hipMalloc",
                ));
            }
            Kind::Host => Backing::CoarseMapped,
            Kind::Device | Kind::Internal => Backing::Coarse,
        };
        let start = reserve(device, size, alignment, kind, backing)?;
        if start == 0 {
            return Err(Failure::new(Status::OutOfMemory, format_args!("{size} bytes cannot be allocated")));
        }
        let allocation = Allocation {
            start,
            size,
            device: device.ordinal,
            kind,
            backing,
            device_id: device.core.id() as usize,
        };
        // A launch must never find it in the table before it is mapped.
        let _exclusive = (backing == Backing::CoarseMapped).then(|| exclusive(device));
        if backing == Backing::CoarseMapped {
            device
                .null_stream()
                .and_then(|stream| map(stream, &allocation))
                .inspect_err(|_| give_back(device, &allocation))?;
        }
        self.change(|table| table.insert(start, allocation));
        Ok(start)
    }

    /// No command may be using it.
    pub(super) fn release(&self, device: &Device, address: usize) -> Result<()> {
        let _exclusive = exclusive(device);
        let allocation = self.change(|table| table.remove(&address)).ok_or_else(|| not_allocated(address))?;
        if allocation.backing == Backing::CoarseMapped {
            // It goes either way, and so the call has done what was asked.
            let _ = device
                .null_stream()
                .and_then(|stream| unmap(stream, &allocation).and_then(|()| stream.queue.finish()));
        }
        give_back(device, &allocation);
        Ok(())
    }

    /// Runs a command that may touch any allocation. Where host memory has to be mapped, that is
    /// taken from the host for the command, which is therefore waited for.
    #[inline]
    pub fn lend<T>(
        &self,
        device: &Device,
        stream: &Stream,
        command: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if device.shares_all_memory { command() } else { self.lend_with_gate(device, stream, command) }
    }

    fn lend_with_gate<T>(
        &self,
        device: &Device,
        stream: &Stream,
        command: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let shared = device.memory_gate.read().unwrap_or_else(PoisonError::into_inner);
        if device.mapped_allocations.load(Ordering::Acquire) == 0 {
            return command();
        }
        drop(shared);
        let _exclusive = exclusive(device);
        let is_mapped =
            |found: &&Allocation| found.device == device.ordinal && found.backing == Backing::CoarseMapped;
        let mapped: Vec<Allocation> = self.table().values().filter(is_mapped).copied().collect();
        let mut taken: usize = 0;
        let outcome = mapped
            .iter()
            .try_for_each(|found| unmap(stream, found).map(|()| taken += 1))
            .and_then(|()| command());
        // The host faults on what stays unmapped, so a refusal gets a second try.
        let restore = |found: &Allocation| map(stream, found).or_else(|_| map(stream, found));
        mapped[..taken].iter().map(restore).fold(Ok(()), Result::and).and(outcome)
    }
}

fn not_allocated(address: usize) -> Failure {
    Failure::new(Status::InvalidValue, format_args!("{address:#x} is not the start of a live allocation"))
}

fn exclusive(device: &Device) -> RwLockWriteGuard<'_, ()> {
    device.memory_gate.write().unwrap_or_else(PoisonError::into_inner)
}

/// Returns 0 if there is no room.
fn reserve(device: &Device, size: usize, alignment: usize, kind: Kind, backing: Backing) -> Result<usize> {
    if backing == Backing::System {
        // Pages of its own let it be shared later without moving, and cost no descriptor until then.
        let alignment = alignment.max(if kind == Kind::Device { *PAGE } else { 256 });
        let room =
            size.checked_next_multiple_of(alignment).filter(|&room| room as u64 <= device.memory_size());
        // SAFETY: the size is a multiple of the alignment.
        return Ok(room.map_or(0, |room| unsafe { libc::aligned_alloc(alignment, room) } as usize));
    }
    let flags =
        CL_MEM_READ_WRITE | if backing == Backing::FineGrained { CL_MEM_SVM_FINE_GRAIN_BUFFER } else { 0 };
    let (context, alignment) =
        (device.core.raw_context()?, if alignment <= 128 { 0 } else { alignment as u32 });
    // SAFETY: the context is valid.
    let start = device
        .driver
        .clSVMAlloc
        .map_or(0, |allocate| unsafe { allocate(context, flags, size, alignment) } as usize);
    device
        .mapped_allocations
        .fetch_add(usize::from(start != 0 && backing == Backing::CoarseMapped), Ordering::AcqRel);
    Ok(start)
}

fn give_back(device: &Device, allocation: &Allocation) {
    let pointer = allocation.start as *mut c_void;
    device
        .mapped_allocations
        .fetch_sub(usize::from(allocation.backing == Backing::CoarseMapped), Ordering::AcqRel);
    // SAFETY: it came from `reserve` with this backing, and is no longer in the table.
    unsafe {
        match (allocation.backing, device.driver.clSVMFree, device.core.raw_context()) {
            (Backing::System, ..) => libc::free(pointer),
            (_, Some(free), Ok(context)) => free(context, pointer),
            _ => {}
        }
    }
}

fn map(stream: &Stream, allocation: &Allocation) -> Result<()> {
    let (queue, pointer) = (&stream.queue, allocation.start as *mut c_void);
    // SAFETY: the range is one live allocation.
    unsafe {
        cl!(
            queue.driver,
            clEnqueueSVMMap(
                queue.raw,
                1,
                CL_MAP_READ | CL_MAP_WRITE,
                pointer,
                allocation.size,
                0,
                null(),
                null_mut()
            )
        )
    }
}

fn unmap(stream: &Stream, allocation: &Allocation) -> Result<()> {
    // SAFETY: the allocation is live and mapped.
    unsafe {
        cl!(
            stream.queue.driver,
            clEnqueueSVMUnmap(stream.queue.raw, allocation.start as *mut c_void, 0, null(), null_mut())
        )
    }
}

fn device_with(id: cl_device_id) -> Option<&'static Device> {
    Runtime::existing()?.devices().ok()?.iter().find(|device| device.core.id() == id)
}

// SAFETY: `reserve` gives the size and alignment asked for, and only `free` takes it back.
unsafe impl Allocator for Heap {
    fn allocate(&self, id: cl_device_id, size: usize, alignment: usize) -> Option<spvload::Allocation> {
        let address = self.allocate(device_with(id)?, size, alignment, Kind::Internal).ok()?;
        Some(spvload::Allocation::at(address as u64))
    }

    /// This can be called during a launch, so it must not wait at the gate.
    fn free(&self, id: cl_device_id, allocation: spvload::Allocation) {
        if let (Some(device), Some(found)) =
            (device_with(id), self.change(|table| table.remove(&(allocation.address() as usize))))
        {
            give_back(device, &found);
        }
    }

    /// Host memory needs no declaring where there is system SVM.
    fn live(&self, id: cl_device_id, addresses: &mut Vec<u64>) {
        if device_with(id).is_some_and(|device| !device.shares_all_memory) {
            addresses.extend(
                self.table()
                    .values()
                    .filter(|found| found.device_id == id as usize)
                    .map(|found| found.start as u64),
            );
        }
    }
}
