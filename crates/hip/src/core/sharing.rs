//! Memory that other processes can map, on devices that can use any host memory. Shared memory
//! is an anonymous file. An ordinary allocation becomes one only when its handle is asked for.

use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{LazyLock, Mutex};

use spvload::unstable::cl::HostAccess;

use super::handles::new_handle;
use super::{Failure, Kind, Result, Runtime, Status, lock};

// SAFETY: this only reads a constant of the system.
pub static PAGE: LazyLock<usize> = LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);

const IPC_MAGIC: u64 = u64::from_le_bytes(*b"spvipc01");
const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// `hipIpcMemHandle_t`: where another process finds the file, under `/proc`.
#[repr(C, packed)]
#[derive(Clone, Copy, Default)]
pub struct IpcHandle {
    magic: u64,
    process: u64,
    descriptor: u64,
    /// Identifies the file, since the descriptor's number may have been reused for another.
    inode: u64,
    offset: u64,
    reserved: [u64; 3],
}

#[derive(Default)]
pub struct Sharing(Mutex<Tables>);

/// Ranges are kept as their start and size.
#[derive(Default)]
struct Tables {
    exported: HashMap<usize, (File, usize)>,
    /// The mappings from `hipIpcOpenMemHandle`, by the pointer that it returned.
    opened: BTreeMap<usize, (usize, usize)>,
    reserved: BTreeMap<usize, usize>,
    mapped: BTreeMap<usize, usize>,
    physical: HashMap<usize, (File, usize)>,
}

pub(super) fn is_within(address: usize, size: usize, start: usize, length: usize) -> bool {
    address.checked_sub(start).and_then(|offset| offset.checked_add(size)).is_some_and(|end| end <= length)
}

fn invalid<T>(message: impl std::fmt::Display) -> Result<T> {
    Err(Failure::new(Status::InvalidValue, message))
}

fn whole_pages(numbers: &[usize]) -> Result<()> {
    if numbers.iter().all(|number| number % *PAGE == 0) {
        Ok(())
    } else {
        invalid(format_args!("addresses and sizes must be multiples of {}", *PAGE))
    }
}

fn new_file(size: usize) -> Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"spvload".as_ptr(), libc::MFD_CLOEXEC) };
    let file = if descriptor < 0 {
        Err(io::Error::last_os_error())
    } else {
        // SAFETY: the descriptor is new, and ours.
        Ok(unsafe { File::from_raw_fd(descriptor) })
    };
    file.and_then(|file| file.set_len(size as u64).map(|()| file))
        .map_err(|cause| Failure::from_system("shared memory cannot be created", cause))
}

/// Maps part of a file, or else zeros.
///
/// # Safety
/// If `at` is given, the range is ours to replace.
unsafe fn map(at: Option<usize>, size: usize, access: i32, file: Option<(&File, usize)>) -> Result<usize> {
    let (sharing, descriptor, offset) = match file {
        Some((file, offset)) => (libc::MAP_SHARED, file.as_raw_fd(), offset),
        None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1, 0),
    };
    let flags = sharing | at.map_or(0, |_| libc::MAP_FIXED);
    // SAFETY: the caller vouches for a fixed range, and any other is new.
    match unsafe {
        libc::mmap(at.unwrap_or(0) as *mut c_void, size, access, flags, descriptor, offset as libc::off_t)
    } {
        libc::MAP_FAILED => Err(Failure::from_system("memory cannot be mapped", io::Error::last_os_error())),
        start => Ok(start as usize),
    }
}

/// Whether the range is exactly covered by mappings that follow one another.
fn is_covered(mapped: &BTreeMap<usize, usize>, address: usize, size: usize) -> bool {
    let first = mapped.range(..=address).next_back().map_or(address, |(&start, _)| start);
    let end = mapped
        .range(first..)
        .try_fold(first, |end, (&start, &length)| if start == end { Ok(end + length) } else { Err(end) });
    is_within(address, size, first, end.unwrap_or_else(|end| end) - first)
}

impl Sharing {
    /// Whether the range is all shared memory that was mapped here.
    pub fn covers(&self, address: usize, size: usize) -> bool {
        let tables = lock(&self.0);
        is_covered(&tables.mapped, address, size)
            || tables.opened.values().any(|&(start, length)| is_within(address, size, start, length))
    }

    /// Makes an allocation private again, before it goes back to the C library.
    pub(super) fn stop_exporting(&self, address: usize) {
        if let Some((_, size)) = lock(&self.0).exported.remove(&address) {
            // SAFETY: the pages are the allocation's own, and it is being freed.
            let _ = unsafe { map(Some(address), size, READ_WRITE, None) };
        }
    }

    pub fn open(&self, handle: IpcHandle) -> Result<usize> {
        let IpcHandle { magic: IPC_MAGIC, process, descriptor, inode, offset, .. } = handle else {
            return invalid("this is not a handle from hipIpcGetMemHandle");
        };
        let gone = |cause: &dyn std::fmt::Display| {
            Failure::new(
                Status::InvalidValue,
                format_args!("the memory of process {process} cannot be opened: {cause}"),
            )
        };
        let path = format!("/proc/{process}/fd/{descriptor}");
        // The descriptor's number may now belong to another file, such as a device, which must not
        // even be opened. So the file is checked both before and after opening it.
        let is_same = |found: io::Result<std::fs::Metadata>| match found {
            Ok(found) if found.ino() == inode && found.is_file() && offset < found.len() => {
                Ok(found.len() as usize)
            }
            Ok(_) => Err(gone(&"it has been freed")),
            Err(cause) => Err(gone(&cause)),
        };
        is_same(std::fs::metadata(&path))?;
        let file = File::options().read(true).write(true).open(path).map_err(|cause| gone(&cause))?;
        let size = is_same(file.metadata())?;
        // SAFETY: no address is given.
        let start = unsafe { map(None, size, READ_WRITE, Some((&file, 0))) }?;
        lock(&self.0).opened.insert(start + offset as usize, (start, size));
        Ok(start + offset as usize)
    }

    pub fn close(&self, pointer: usize) -> Result<()> {
        let Some((start, size)) = lock(&self.0).opened.remove(&pointer) else {
            return invalid(format_args!("{pointer:#x} did not come from hipIpcOpenMemHandle"));
        };
        // SAFETY: `open` mapped exactly this range.
        unsafe { libc::munmap(start as *mut c_void, size) };
        Ok(())
    }

    pub fn reserve(&self, size: usize, alignment: usize) -> Result<usize> {
        whole_pages(&[size])?;
        let alignment = alignment.max(*PAGE);
        let Some(room) = size.checked_add(alignment).filter(|_| size > 0 && alignment.is_power_of_two())
        else {
            return invalid("the size must not be 0, and the alignment must be a power of two");
        };
        // SAFETY: no address is given, and only the new mapping's own ends are cut off.
        let start = unsafe {
            let first = map(None, room, libc::PROT_NONE, None)?;
            let start = first.next_multiple_of(alignment);
            libc::munmap(first as *mut c_void, start - first);
            libc::munmap((start + size) as *mut c_void, first + room - start - size);
            start
        };
        lock(&self.0).reserved.insert(start, size);
        Ok(start)
    }

    pub fn unreserve(&self, address: usize, size: usize) -> Result<()> {
        let mut tables = lock(&self.0);
        if tables.reserved.get(&address) != Some(&size)
            || tables.mapped.range(address..address + size).next().is_some()
        {
            return invalid("the range is not one reservation with nothing mapped in it");
        }
        tables.reserved.remove(&address);
        // SAFETY: `reserve` mapped exactly this range.
        unsafe { libc::munmap(address as *mut c_void, size) };
        Ok(())
    }

    fn keep(&self, file: File, size: usize) -> Result<usize> {
        whole_pages(&[size])?;
        if size == 0 {
            return invalid("the size is 0");
        }
        let handle = new_handle();
        lock(&self.0).physical.insert(handle, (file, size));
        Ok(handle)
    }

    pub fn create(&self, size: usize) -> Result<usize> {
        self.keep(new_file(size)?, size)
    }

    /// Releases an allocation handle. Its mappings stay valid, as HIP promises.
    pub fn release(&self, handle: usize) -> Result<()> {
        lock(&self.0)
            .physical
            .remove(&handle)
            .map_or_else(|| invalid("the allocation handle is not live"), |_| Ok(()))
    }

    /// A new descriptor, which a child process inherits.
    pub fn export(&self, handle: usize) -> Result<i32> {
        let tables = lock(&self.0);
        let Some((file, _)) = tables.physical.get(&handle) else {
            return invalid("the allocation handle is not live");
        };
        let descriptor = file
            .try_clone()
            .map_err(|cause| Failure::from_system("the memory cannot be exported", cause))?
            .into_raw_fd();
        // SAFETY: the descriptor is ours until this returns.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) };
        Ok(descriptor)
    }

    pub fn import(&self, descriptor: i32) -> Result<usize> {
        // SAFETY: this only asks about the descriptor. Only an open anonymous file has seals.
        if descriptor < 0 || unsafe { libc::fcntl(descriptor, libc::F_GET_SEALS) } < 0 {
            return invalid(format_args!(
                "{descriptor} is not a descriptor from hipMemExportToShareableHandle"
            ));
        }
        // SAFETY: it is open, and the caller keeps it so during the call.
        let file = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().map(File::from);
        let sized = file.and_then(|file| Ok((file.metadata()?.len() as usize, file)));
        let (size, file) =
            sized.map_err(|cause| Failure::from_system("the memory cannot be imported", cause))?;
        self.keep(file, size)
    }

    /// Maps an allocation into a reserved range. It cannot be read or written until `set_access`.
    pub fn attach(&self, address: usize, size: usize, offset: usize, handle: usize) -> Result<()> {
        whole_pages(&[address, size, offset])?;
        let tables = &mut *lock(&self.0);
        let Some((file, _)) = tables
            .physical
            .get(&handle)
            .filter(|&&(_, length)| size > 0 && is_within(offset, size, 0, length))
        else {
            return invalid("the allocation handle is not live, or is smaller than the range");
        };
        let is_reserved = tables
            .reserved
            .range(..=address)
            .next_back()
            .is_some_and(|(&start, &length)| is_within(address, size, start, length));
        if !is_reserved
            || tables
                .mapped
                .range(..address + size)
                .next_back()
                .is_some_and(|(start, length)| start + length > address)
        {
            return invalid("the range is not reserved, or is mapped already");
        }
        // SAFETY: the range is inside our reservation.
        unsafe { map(Some(address), size, libc::PROT_NONE, Some((file, offset))) }?;
        tables.mapped.insert(address, size);
        Ok(())
    }

    pub fn detach(&self, address: usize, size: usize) -> Result<()> {
        let mapped = &mut lock(&self.0).mapped;
        let range = address..address.saturating_add(size);
        if size == 0
            || !is_covered(mapped, address, size)
            || !mapped.contains_key(&address)
            || mapped.range(range.clone()).map(|(_, length)| length).sum::<usize>() != size
        {
            return invalid("the range is not made of whole mappings");
        }
        // SAFETY: the range is inside our reservation.
        unsafe { map(Some(address), size, libc::PROT_NONE, None) }?;
        mapped.retain(|start, _| !range.contains(start));
        Ok(())
    }

    pub fn set_access(&self, address: usize, size: usize, protection: i32) -> Result<()> {
        whole_pages(&[address, size])?;
        let tables = lock(&self.0);
        if size == 0 || !is_covered(&tables.mapped, address, size) {
            return invalid("the range is not all mapped");
        }
        // SAFETY: the range is made of our own mappings.
        match unsafe { libc::mprotect(address as *mut c_void, size, protection) } {
            0 => Ok(()),
            _ => Err(Failure::from_system("the access cannot be set", io::Error::last_os_error())),
        }
    }
}

impl Runtime {
    pub fn ipc_handle(&self, pointer: usize) -> Result<IpcHandle> {
        let is_virtual = lock(&self.sharing.0)
            .reserved
            .range(..=pointer)
            .next_back()
            .is_some_and(|(start, size)| pointer - start < *size);
        if is_virtual {
            log::error!(
                "hipIpcGetMemHandle: {pointer:#x} is virtual memory from hipMemAddressReserve; use hipMemExportToShareableHandle"
            );
            return invalid("the pointer is to virtual memory");
        }
        let Some(allocation) = self
            .heap
            .holding(pointer)
            .filter(|found| found.kind == Kind::Device && found.access == HostAccess::Ordinary)
        else {
            return invalid(format_args!("{pointer:#x} is not memory from hipMalloc"));
        };
        // No kernel may write between the copy and the new mapping.
        self.synchronize_all()?;
        let (start, size) = (allocation.start, allocation.size.next_multiple_of(*PAGE));
        let mut tables = lock(&self.sharing.0);
        let (file, _) = match tables.exported.entry(start) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(slot) => {
                let file = new_file(size)?;
                // SAFETY: the pages are the allocation's own, and the mapping that replaces them has the same bytes.
                unsafe {
                    let bytes = std::slice::from_raw_parts(start as *const u8, allocation.size);
                    file.write_all_at(bytes, 0)
                        .map_err(|cause| Failure::from_system("the memory cannot be shared", cause))?;
                    map(Some(start), size, READ_WRITE, Some((&file, 0)))?;
                }
                slot.insert((file, size))
            }
        };
        Ok(IpcHandle {
            magic: IPC_MAGIC,
            process: std::process::id().into(),
            descriptor: file.as_raw_fd() as u64,
            inode: file
                .metadata()
                .map_err(|cause| Failure::from_system("the memory cannot be shared", cause))?
                .ino(),
            offset: (pointer - start) as u64,
            reserved: [0; 3],
        })
    }
}
