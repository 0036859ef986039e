//! Every allocation, by address. It is also the loader's allocator.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once, RwLock, RwLockReadGuard};

use spvload::Allocator;
use spvload::opencl3::types::cl_device_id;
use spvload::unstable::cl::{HostAccess, Memory, Residence};

use super::{Device, Failure, PAGE, Result, Runtime, Status, read, write};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    Host,
    Managed,
    /// Allocated by the loader, for a device variable.
    Internal,
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub start: usize,
    pub size: usize,
    pub device: usize,
    pub kind: Kind,
    pub access: HostAccess,
    /// Whether kernels may use it. Only [pinned](super::pinned) memory starts without that.
    pub is_exposed: bool,
    /// The flags that the program passed when it allocated.
    pub flags: u32,
}

impl Allocation {
    /// Whether the host and kernels must take turns with it.
    pub fn is_pinned(&self) -> bool {
        matches!(self.access, HostAccess::WhileMapped | HostAccess::Mirrored)
    }
}

#[derive(Default)]
pub struct Heap {
    allocations: RwLock<BTreeMap<usize, Allocation>>,
    epoch: AtomicU64,
}

impl Heap {
    fn table(&self) -> RwLockReadGuard<'_, BTreeMap<usize, Allocation>> {
        read(&self.allocations)
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut BTreeMap<usize, Allocation>) -> T) -> T {
        let outcome = change(&mut write(&self.allocations));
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

    /// Some of a device's allocations, in the order of their addresses.
    pub(super) fn on(&self, device: &Device, wanted: impl Fn(&Allocation) -> bool) -> Vec<Allocation> {
        self.table()
            .values()
            .filter(|found| found.device == device.ordinal && wanted(found))
            .copied()
            .collect()
    }

    pub fn allocate(
        &self,
        device: &Device,
        size: usize,
        alignment: usize,
        kind: Kind,
        flags: u32,
    ) -> Result<usize> {
        let residence = match kind {
            Kind::Device | Kind::Internal => Residence::Device,
            Kind::Host => Residence::Host,
            Kind::Managed => Residence::Shared,
        };
        check_size(device, size)?;
        // The null stream is made now, so that it outlives the static object that may own this
        // memory. That object's destructor can then still copy through it.
        if !device.shares_all_memory {
            device.null_stream()?;
        }
        device.retirement()?.collect();
        // Device memory gets whole pages, so that `hipIpcGetMemHandle` can later share it in place.
        let alignment = if kind == Kind::Device { alignment.max(*PAGE) } else { alignment };
        let memory = device.memory()?;
        let (start, access) = memory.allocate(size, alignment, residence)?;
        let mut allocation = Allocation {
            start: start as usize,
            size,
            device: device.ordinal,
            kind,
            access,
            is_exposed: true,
            flags,
        };
        if access == HostAccess::WhileMapped {
            // SAFETY: the range is one live allocation.
            let mapped = device
                .null_stream()
                .and_then(|stream| Ok(unsafe { memory.map(&stream.queue, start, size) }?));
            mapped.inspect_err(|_| drop(Unused::of(device, allocation)))?;
        }
        if allocation.is_pinned() {
            allocation.is_exposed = kind == Kind::Managed;
            device.note_pinned(&allocation);
        }
        let start = allocation.start;
        self.change(|table| table.insert(start, allocation));
        device.allocated_bytes.fetch_add(size, Ordering::AcqRel);
        Ok(start)
    }

    fn remove(&self, device: &Device, address: usize) -> Option<Allocation> {
        let found = self.change(|table| table.remove(&address))?;
        device.allocated_bytes.fetch_sub(found.size, Ordering::AcqRel);
        Some(found)
    }

    /// Frees an allocation that none of the program's own commands uses any more.
    pub(super) fn release(&self, device: &Device, address: usize) -> Result<()> {
        let found = self.remove(device, address).ok_or_else(|| not_allocated(address))?;
        let unused = Unused::of(device, found)?;
        if found.access == HostAccess::Ordinary {
            return Ok(());
        }
        if found.is_pinned() {
            device.unpin(&found);
        }
        // A launch on another thread may have just declared this memory to the driver, so freeing
        // waits for that launch.
        let retirement = device.retirement()?;
        retirement.retire(unused);
        // The program expects the memory to be available again when `hipFree` returns.
        let _ = device.synchronize();
        retirement.collect();
        Ok(())
    }
}

/// Refuses a size above the device's limit. `hipErrorOutOfMemory` alone would send a user looking
/// for a leak, so the limit is logged, once.
fn check_size(device: &Device, size: usize) -> Result<()> {
    static LOGGED: Once = Once::new();
    if size as u64 <= device.largest_allocation {
        return Ok(());
    }
    let message = format!(
        "{size} bytes are above the device's limit of {} for one allocation; allocate them in parts",
        device.largest_allocation
    );
    LOGGED.call_once(|| log::error!("OutOfMemory: {message}"));
    Err(Failure::new(Status::OutOfMemory, message))
}

fn not_allocated(address: usize) -> Failure {
    Failure::new(Status::InvalidValue, format_args!("{address:#x} is not the start of a live allocation"))
}

/// An allocation that is not in the table. Dropping it frees it.
struct Unused(Allocation, Arc<dyn Memory>);

impl Unused {
    fn of(device: &Device, allocation: Allocation) -> Result<Self> {
        Ok(Self(allocation, device.memory()?.clone()))
    }
}

impl Drop for Unused {
    fn drop(&mut self) {
        // SAFETY: it came from this memory, and no command uses it any more.
        unsafe { self.1.free(self.0.start as u64) }
    }
}

fn device_with(id: cl_device_id) -> Option<&'static Device> {
    Runtime::existing()?.devices().ok()?.iter().find(|device| device.core.id() == id)
}

// SAFETY: the device's memory gives the size and alignment asked for, and only `free` takes it back.
unsafe impl Allocator for Heap {
    fn allocate(&self, id: cl_device_id, size: usize, alignment: usize) -> Option<spvload::Allocation> {
        let address = self.allocate(device_with(id)?, size, alignment, Kind::Internal, 0).ok()?;
        Some(spvload::Allocation::at(address as u64))
    }

    fn free(&self, id: cl_device_id, allocation: spvload::Allocation) {
        if let Some(device) = device_with(id)
            && let Some(found) = self.remove(device, allocation.address() as usize)
        {
            drop(Unused::of(device, found));
        }
    }

    /// Lists the allocations that a launch must declare to the driver. With system SVM there are none.
    fn live(&self, id: cl_device_id, addresses: &mut Vec<u64>) {
        if let Some(device) = device_with(id).filter(|device| !device.shares_all_memory) {
            let usable = self.on(device, |found| found.is_exposed);
            addresses.extend(usable.iter().map(|found| found.start as u64));
        }
    }
}
