//! Registering the program's own memory, and asking what a pointer leads to.

use spvload_ffi::{optional_output, output};

use super::memory::MAPPED;
use super::{call, call_to_wait, invalid};
use crate::core::{Failure, Kind, Range, Result, Runtime, Status};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(i32)]
enum MemoryType {
    #[default]
    Unregistered = 0,
    Host = 1,
    Device = 2,
    Managed = 3,
}

#[repr(C)]
#[derive(Default)]
pub struct hipPointerAttribute_t {
    kind: MemoryType,
    device: i32,
    devicePointer: usize,
    hostPointer: usize,
    isManaged: i32,
    allocationFlags: u32,
}

fn unmappable() -> Failure {
    Failure::unsupported("kernels can use registered memory only with system SVM; use hipHostMalloc")
}

fn describe(runtime: &Runtime, pointer: usize) -> Result<hipPointerAttribute_t> {
    const NO_DEVICE: i32 = -2;
    let current = runtime.current()?.ordinal;
    let (kind, device, flags, is_reached) = if let Some(found) = runtime.heap.holding(pointer) {
        let kind = match found.kind {
            Kind::Device | Kind::Internal => MemoryType::Device,
            Kind::Host => MemoryType::Host,
            Kind::Managed => MemoryType::Managed,
        };
        (kind, found.device, found.flags, true)
    } else if let Some(range) = runtime.registered.holding(pointer) {
        (MemoryType::Host, range.device, range.flags, runtime.device(range.device as i32)?.shares_all_memory)
    } else if runtime.managed.covers(pointer, 1) {
        (MemoryType::Managed, current, 0, true)
    } else if runtime.sharing.covers(pointer, 1) {
        (MemoryType::Device, current, 0, true)
    } else {
        return Ok(hipPointerAttribute_t { device: NO_DEVICE, hostPointer: pointer, ..Default::default() });
    };
    Ok(hipPointerAttribute_t {
        kind,
        device: device as i32,
        devicePointer: if is_reached { pointer } else { 0 },
        hostPointer: if kind == MemoryType::Device { 0 } else { pointer },
        isManaged: (kind == MemoryType::Managed).into(),
        allocationFlags: flags,
    })
}

fn describe_host_memory(runtime: &Runtime, pointer: usize) -> Result<hipPointerAttribute_t> {
    match describe(runtime, pointer)? {
        found if found.kind == MemoryType::Host => Ok(found),
        _ => invalid("the pointer is not to memory from hipHostMalloc or hipHostRegister"),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipPointerGetAttributes(
    attributes: *mut hipPointerAttribute_t,
    pointer: usize,
) -> Status {
    // SAFETY: HIP's contract holds.
    call(|runtime| Ok(unsafe { output(attributes, describe(runtime, pointer)?, "attributes") }.map(drop)?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemGetAddressRange(
    start: *mut usize,
    size: *mut usize,
    pointer: usize,
) -> Status {
    call(|runtime| {
        let missing = || Failure::new(Status::NotFound, format_args!("{pointer:#x} is in no allocation"));
        let found = runtime.heap.holding(pointer).ok_or_else(missing)?;
        // SAFETY: HIP's contract holds.
        unsafe { (optional_output(start, found.start), optional_output(size, found.size)) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipHostGetDevicePointer(
    on_device: *mut usize,
    on_host: usize,
    _flags: u32,
) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(on_device, 0, "the device pointer") }?;
        let found = describe_host_memory(runtime, on_host)?;
        runtime.heap.expose(runtime.device(found.device)?, on_host);
        *out = found.devicePointer;
        if *out == 0 { Err(unmappable()) } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipHostGetFlags(flags: *mut u32, pointer: usize) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(flags, 0, "the flags") }?;
        *out = describe_host_memory(runtime, pointer)?.allocationFlags;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipHostRegister(start: usize, size: usize, flags: u32) -> Status {
    call(|runtime| {
        let device = runtime.current()?;
        if start == 0
            || size == 0
            || start.checked_add(size).is_none()
            || runtime.heap.holding(start).is_some()
        {
            return invalid("the range is empty, or is not the program's own memory");
        }
        if flags & MAPPED != 0 && !device.shares_all_memory {
            return Err(unmappable());
        }
        runtime.registered.add(Range { start, size, device: device.ordinal, flags })
    })
}

/// The program may free the memory next, so no kernel may still be using it.
#[unsafe(no_mangle)]
pub extern "C" fn hipHostUnregister(start: usize) -> Status {
    call_to_wait(|runtime| runtime.synchronize_all().and_then(|()| runtime.registered.remove(start)))
}
