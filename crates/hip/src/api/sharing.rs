//! Sharing memory between processes: IPC handles, and virtual memory.

use spvload_ffi::{array, null, output};

use super::{call, invalid};
use crate::core::{Failure, IpcHandle, PAGE, Result, Runtime, Status};

const PINNED: i32 = 1;
const ON_DEVICE: i32 = 1;
const FILE_DESCRIPTOR: i32 = 1;

#[repr(C)]
pub struct hipMemLocation {
    kind: i32,
    id: i32,
}

/// Only the first fields of HIP's struct are declared, because the rest are not read.
#[repr(C)]
pub struct hipMemAllocationProp {
    kind: i32,
    requestedHandleType: i32,
    location: hipMemLocation,
}

#[repr(C)]
pub struct hipMemAccessDesc {
    location: hipMemLocation,
    flags: i32,
}

fn require_system_svm(device: &crate::core::Device) -> Result<()> {
    match device.shares_all_memory {
        true => Ok(()),
        false => Err(Failure::unsupported(
            "sharing memory between processes needs system SVM, which the device lacks",
        )),
    }
}

/// Runs a call that shares or maps memory. It may change what an address refers to, so the memory
/// epoch advances, which makes launches set their pointer arguments again.
fn share(body: impl FnOnce(&Runtime) -> Result<()>) -> Status {
    call(|runtime| {
        require_system_svm(runtime.current()?)?;
        body(runtime).inspect(|()| runtime.heap.advance_epoch())
    })
}

fn check_location(runtime: &Runtime, location: &hipMemLocation) -> Result<()> {
    if location.kind == ON_DEVICE {
        require_system_svm(runtime.device(location.id)?)
    } else {
        invalid("the location must be a device")
    }
}

fn check_handle_type(kind: i32) -> Result<()> {
    if kind == FILE_DESCRIPTOR {
        Ok(())
    } else {
        Err(Failure::unsupported("only hipMemHandleTypePosixFileDescriptor is served"))
    }
}

fn check_properties(runtime: &Runtime, properties: Option<&hipMemAllocationProp>) -> Result<()> {
    let properties = properties.ok_or_else(|| null("properties"))?;
    if properties.kind != PINNED {
        return invalid("the type must be hipMemAllocationTypePinned");
    }
    check_handle_type(properties.requestedHandleType.max(FILE_DESCRIPTOR))?;
    check_location(runtime, &properties.location)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipIpcGetMemHandle(handle: *mut IpcHandle, pointer: usize) -> Status {
    share(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(handle, IpcHandle::default(), "the handle") }?;
        *out = runtime.ipc_handle(pointer)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipIpcOpenMemHandle(pointer: *mut usize, handle: IpcHandle, _flags: u32) -> Status {
    share(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(pointer, 0, "the pointer") }?;
        *out = runtime.sharing.open(handle)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipIpcCloseMemHandle(pointer: usize) -> Status {
    share(|runtime| runtime.synchronize_all().and_then(|()| runtime.sharing.close(pointer)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemGetAllocationGranularity(
    granularity: *mut usize,
    properties: *const hipMemAllocationProp,
    _option: i32,
) -> Status {
    // SAFETY: HIP's contract holds.
    share(|runtime| unsafe {
        let out = output(granularity, 0, "granularity")?;
        check_properties(runtime, properties.as_ref()).map(|()| *out = *PAGE)
    })
}

/// The address asked for is only a hint, and is not followed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemAddressReserve(
    pointer: *mut usize,
    size: usize,
    alignment: usize,
    _hint: usize,
    _flags: u64,
) -> Status {
    share(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(pointer, 0, "the pointer") }?;
        *out = runtime.sharing.reserve(size, alignment)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemAddressFree(pointer: usize, size: usize) -> Status {
    share(|runtime| runtime.sharing.unreserve(pointer, size))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemCreate(
    handle: *mut usize,
    size: usize,
    properties: *const hipMemAllocationProp,
    _flags: u64,
) -> Status {
    // SAFETY: HIP's contract holds.
    share(|runtime| unsafe {
        let out = output(handle, 0, "the handle")?;
        check_properties(runtime, properties.as_ref())?;
        if size as u64 > runtime.current()?.memory_size {
            return Err(Failure::new(Status::OutOfMemory, format_args!("{size} bytes cannot be allocated")));
        }
        *out = runtime.sharing.create(size)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemRelease(handle: usize) -> Status {
    share(|runtime| runtime.sharing.release(handle))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemMap(
    pointer: usize,
    size: usize,
    offset: usize,
    handle: usize,
    _flags: u64,
) -> Status {
    share(|runtime| runtime.sharing.attach(pointer, size, offset, handle))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemUnmap(pointer: usize, size: usize) -> Status {
    share(|runtime| runtime.synchronize_all().and_then(|()| runtime.sharing.detach(pointer, size)))
}

/// All devices see the same pages, so the range gets the most that any entry allows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemSetAccess(
    pointer: usize,
    size: usize,
    entries: *const hipMemAccessDesc,
    count: usize,
) -> Status {
    share(|runtime| {
        let mut protection = libc::PROT_NONE;
        // SAFETY: HIP's contract holds.
        for entry in unsafe { array(entries, count, "the access entries") }? {
            check_location(runtime, &entry.location)?;
            protection |= match entry.flags {
                0 => libc::PROT_NONE,
                1 => libc::PROT_READ,
                3 => libc::PROT_READ | libc::PROT_WRITE,
                other => return invalid(format_args!("{other} are no access flags")),
            };
        }
        if count == 0 {
            return invalid("there is no access entry");
        }
        runtime.synchronize_all().and_then(|()| runtime.sharing.set_access(pointer, size, protection))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemExportToShareableHandle(
    descriptor: *mut i32,
    handle: usize,
    kind: i32,
    _flags: u64,
) -> Status {
    share(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(descriptor, -1, "the shareable handle") }?;
        *out = check_handle_type(kind).and_then(|()| runtime.sharing.export(handle))?;
        Ok(())
    })
}

/// `shareable` is either the descriptor cast to a pointer, or a pointer to the descriptor, which is
/// the form that ROCm long used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemImportFromShareableHandle(
    handle: *mut usize,
    shareable: *const i32,
    kind: i32,
) -> Status {
    const MOST_DESCRIPTORS: isize = 1 << 22;
    // SAFETY: HIP's contract holds.
    share(|runtime| unsafe {
        let out = output(handle, 0, "the handle")?;
        check_handle_type(kind)?;
        let is_number = (shareable as isize) < MOST_DESCRIPTORS || shareable as usize == u32::MAX as usize;
        *out =
            runtime.sharing.import(if is_number { shareable as i32 } else { shareable.read_unaligned() })?;
        Ok(())
    })
}
