//! Memory with addresses on a device that has only buffers. Allocations are cut from a few large
//! buffers, the arenas, and their addresses are the ones at which kernels really see them.
//!
//! With `cl_ext_buffer_device_address`, the driver gives an arena's address and is told which arenas
//! a kernel may reach. Without it, a probe kernel finds the address, and every kernel takes the
//! arenas as its last arguments, so that the driver knows them to be in use.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use opencl3::error_codes::CL_INVALID_VALUE;
use range_alloc::RangeAllocator;

use super::addresses::Addresses;
use super::host_view::{HostView, PAGE};
use super::interface::{End, HostAccess, Memory, Residence, declare_to_driver, no_room};
use crate::cl::buffer::Place;
use crate::cl::{Blocking, Buffer, ClError, ClResult, Context, DeviceInfo, Kernel, PointerKind, Queue};
use crate::sync::lock;

const ALIGNMENT: u64 = 256;
const SMALL_ARENA: u64 = 16 << 20;
/// How many buffers may land on addresses that the host uses, before an allocation fails.
const MOST_ATTEMPTS: usize = 16;
const NO_ROOM: &str = "the allocator of device memory";

/// How many arenas a kernel takes as arguments. It is enough to cover the device's memory.
pub(crate) fn arena_count(device: &DeviceInfo) -> usize {
    let needed = device.global_memory.div_ceil(device.largest_buffer.max(1)) as usize + 2;
    needed.max(32).min(device.argument_bytes / 32).max(2)
}

struct Arena {
    /// The whole pages of the buffer. Allocations lie in these.
    range: Range<u64>,
    view: HostView,
    buffer: Buffer,
    /// Where the buffer starts.
    address: u64,
}

impl Arena {
    fn place(&self, address: u64) -> Place<'_> {
        (self.buffer.borrow(), (address - self.address) as usize)
    }
}

#[derive(Default)]
struct Table {
    /// By the start of their ranges, each with its free space.
    arenas: BTreeMap<u64, (Arc<Arena>, RangeAllocator<u64>)>,
    /// By address: where an allocation ends, and whether the host has a mirror of it.
    allocations: HashMap<u64, (u64, bool)>,
}

pub(super) struct Arenas {
    context: Arc<Context>,
    kind: PointerKind,
    table: Mutex<Table>,
    /// Locked while an arena is added, which calls the driver.
    addresses: Mutex<Addresses>,
}

impl Arenas {
    pub fn new(context: Arc<Context>, kind: PointerKind) -> Self {
        Self {
            addresses: Mutex::new(Addresses::new(context.clone())),
            context,
            kind,
            table: Mutex::default(),
        }
    }

    fn arena_of(&self, address: u64) -> ClResult<Arc<Arena>> {
        let table = lock(&self.table);
        let found = table
            .arenas
            .range(..=address)
            .next_back()
            .filter(|(_, (arena, _))| arena.range.contains(&address));
        found
            .map(|(_, (arena, _))| arena.clone())
            .ok_or(ClError { call: "the search for an address's buffer", code: CL_INVALID_VALUE })
    }

    /// Call it before each transfer. Mesa remembers only the last use of a buffer, so once another
    /// queue has used the arena, a transfer can overtake the kernel that is ahead of it in its own.
    fn keep_order(&self, queue: &Queue, blocking: Blocking) -> ClResult<()> {
        match blocking {
            Blocking::Yes => queue.finish(),
            Blocking::No => queue.drain_before_next(&self.context),
        }
    }

    /// Takes a range from an arena that has room.
    fn take(&self, size: u64, alignment: u64, has_mirror: bool) -> Option<u64> {
        let table = &mut *lock(&self.table);
        let range = table
            .arenas
            .values_mut()
            .find_map(|(_, free)| free.allocate_range_aligned(size, alignment).ok())?;
        table.allocations.insert(range.start, (range.end, has_mirror));
        Some(range.start)
    }

    /// The size of a new arena for an allocation. A large allocation gets one that fits exactly. A
    /// small one gets room for a whole number of its like, so that a run of them wastes nothing.
    fn size_for(&self, size: u64, arenas: usize) -> u64 {
        let device = &self.context.device.info;
        // Where the number of arenas is limited, each but the first must hold its share of the memory.
        let share = if self.kind == PointerKind::Probed && arenas > 0 {
            device.global_memory / (arena_count(device) as u64 - 1)
        } else {
            0
        };
        let least = share.max(SMALL_ARENA);
        let most = device.largest_buffer.saturating_sub(3 * PAGE);
        least.next_multiple_of(size).min(most / size * size).max(size)
    }

    fn add_arena(&self, addresses: &mut Addresses, size: u64) -> ClResult<()> {
        let arenas: Vec<Arc<Arena>> =
            lock(&self.table).arenas.values().map(|(arena, _)| arena.clone()).collect();
        if self.kind == PointerKind::Probed && arenas.len() >= arena_count(&self.context.device.info) {
            return Err(no_room(NO_ROOM));
        }
        let wanted = self.size_for(size, arenas.len());
        let arena = match self.new_arena(addresses, wanted) {
            Err(error) if error.is_out_of_memory() && wanted > size => self.new_arena(addresses, size)?,
            outcome => outcome?,
        };
        // If a driver moves buffers at all, it is likeliest to when it needs room for a new one.
        for old in arenas.iter().filter(|_| self.kind == PointerKind::Probed) {
            addresses.check(&old.buffer, old.address)?;
        }
        let free = RangeAllocator::new(arena.range.clone());
        lock(&self.table).arenas.insert(arena.range.start, (Arc::new(arena), free));
        Ok(())
    }

    fn new_arena(&self, addresses: &mut Addresses, size: u64) -> ClResult<Arena> {
        let size = size.next_multiple_of(PAGE);
        // Keeping these until the end makes the driver try other addresses.
        let mut misplaced: Vec<Buffer> = Vec::new();
        while misplaced.len() < MOST_ATTEMPTS {
            // The extra page makes up for a start inside a page. It also means that no copy covers
            // the whole buffer, which Mesa would answer by replacing its storage.
            let (buffer, address) =
                addresses.new_buffer(usize::try_from(size + PAGE).or(Err(no_room(NO_ROOM)))?)?;
            let start = address.next_multiple_of(PAGE);
            let place = (buffer.borrow(), (start - address) as usize);
            match HostView::claim(start..start + size, place, || Queue::create(&self.context))? {
                Some(view) => return Ok(Arena { range: start..start + size, view, buffer, address }),
                None => misplaced.push(buffer),
            }
        }
        Err(ClError::unsupported("the search for a buffer at addresses that the host does not use"))
    }
}

impl Memory for Arenas {
    fn kind(&self) -> PointerKind {
        self.kind
    }

    fn allocate(&self, size: usize, _: usize, residence: Residence) -> ClResult<(u64, HostAccess)> {
        let has_mirror = residence != Residence::Device;
        let alignment = if has_mirror { PAGE } else { ALIGNMENT };
        let fits = |size: &u64| size.saturating_add(2 * PAGE) <= self.context.device.info.largest_buffer;
        let size =
            (size.max(1) as u64).checked_next_multiple_of(alignment).filter(fits).ok_or(no_room(NO_ROOM))?;
        let start = loop {
            let addresses = &mut *lock(&self.addresses);
            match self.take(size, alignment, has_mirror) {
                Some(start) => break start,
                None => self.add_arena(addresses, size)?,
            }
        };
        // SAFETY: the range is whole pages that have just been taken, and is given back if it has no mirror.
        unsafe {
            if has_mirror && !self.arena_of(start)?.view.set_mirror(&(start..start + size), true) {
                self.free(start);
                return Err(no_room("mmap"));
            }
        }
        Ok((start, if has_mirror { HostAccess::Mirrored } else { HostAccess::ByResidence }))
    }

    unsafe fn free(&self, address: u64) {
        let Ok(arena) = self.arena_of(address) else { return };
        let mut table = lock(&self.table);
        let Some((end, has_mirror)) = table.allocations.remove(&address) else { return };
        if has_mirror {
            // SAFETY: the pages are this allocation's, which the caller no longer uses.
            unsafe { arena.view.set_mirror(&(address..end), false) };
        }
        let is_the_last = table.arenas.len() == 1 && arena.range.end - arena.range.start <= 2 * SMALL_ARENA;
        let Some((_, free)) = table.arenas.get_mut(&arena.range.start) else { return };
        free.free_range(address..end);
        // One small arena stays, so that a loop of allocating and freeing does not call the driver.
        // The buffer is released with `arena`, after the lock.
        if free.is_empty() && !is_the_last {
            table.arenas.remove(&arena.range.start);
        }
    }

    unsafe fn copy(
        &self,
        queue: &Queue,
        to: End,
        from: End,
        size: usize,
        blocking: Blocking,
    ) -> ClResult<()> {
        self.keep_order(queue, blocking)?;
        // SAFETY: the caller vouches for the host's ends, and the driver keeps a buffer for its commands.
        unsafe {
            match (to, from) {
                (End::Device(to), End::Host(from)) => {
                    queue.write(self.arena_of(to)?.place(to), from as *const u8, size, blocking)
                }
                (End::Host(to), End::Device(from)) => {
                    queue.read(self.arena_of(from)?.place(from), to as *mut u8, size, blocking)
                }
                (End::Device(to), End::Device(from)) => {
                    queue.copy_buffer(
                        self.arena_of(to)?.place(to),
                        self.arena_of(from)?.place(from),
                        size,
                    )?;
                    if let Blocking::Yes = blocking { queue.finish() } else { Ok(()) }
                }
                (End::Host(_), End::Host(_)) => {
                    queue.finish().map(|()| to.pointer().copy_from(from.pointer(), size))
                }
            }
        }
    }

    unsafe fn fill(&self, queue: &Queue, to: u64, byte: u8, size: usize) -> ClResult<()> {
        self.keep_order(queue, Blocking::No)?;
        queue.fill_buffer(self.arena_of(to)?.place(to), byte, size)
    }

    unsafe fn map(&self, queue: &Queue, start: u64, size: usize) -> ClResult<()> {
        let arena = self.arena_of(start)?;
        self.keep_order(queue, Blocking::Yes)?;
        match arena.view {
            // SAFETY: the caller vouches for the allocation, whose mirror is open.
            HostView::Reserved(_) => unsafe {
                queue.read(arena.place(start), start as *mut u8, size, Blocking::Yes)
            },
            HostView::TheBuffer => Ok(()),
        }
    }

    unsafe fn unmap(&self, queue: &Queue, start: u64, size: usize) -> ClResult<()> {
        let arena = self.arena_of(start)?;
        match arena.view {
            // SAFETY: as above.
            HostView::Reserved(_) => unsafe {
                queue.write(arena.place(start), start as *const u8, size, Blocking::Yes)
            },
            HostView::TheBuffer => Ok(()),
        }
    }

    fn is_stray(&self, address: u64) -> bool {
        address != 0 && self.arena_of(address).is_err()
    }

    fn declare(&self, kernel: &mut Kernel, live: &[u64], replaces_some: bool) -> ClResult<()> {
        // One address stands for its whole arena. Those in none are from a host's own allocator.
        let mut arenas: BTreeMap<u64, (u64, Option<Arc<Arena>>)> = BTreeMap::new();
        for &address in live {
            let arena = self.arena_of(address).ok();
            arenas.entry(arena.as_ref().map_or(address, |arena| arena.address)).or_insert((address, arena));
        }
        if self.kind == PointerKind::DeviceAddress {
            let addresses: Vec<u64> = arenas.into_values().map(|(address, _)| address).collect();
            return declare_to_driver(kernel, self.kind, &addresses, replaces_some);
        }
        let (end, count) = (kernel.argument_count()?, arena_count(&self.context.device.info) as u32);
        let mut arenas = arenas.values().filter_map(|(_, arena)| arena.as_ref());
        (end.saturating_sub(count)..end).try_for_each(|index| match arenas.next() {
            Some(arena) => kernel.set_handle(index, arena.buffer.borrow()),
            // SAFETY: no value is read, which gives the kernel a null pointer.
            None => unsafe { kernel.set(index, size_of::<usize>(), std::ptr::null()) },
        })
    }
}
