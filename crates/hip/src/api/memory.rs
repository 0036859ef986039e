//! Allocating, copying and setting.

use spvload_ffi::output;

use super::{call, call_even_at_exit, call_to_free, invalid};
use crate::core::{Failure, Kind, Result, Runtime, Status};

const DEFAULT_DIRECTION: i32 = 4;
pub(super) const MAPPED: u32 = 2;
/// `hipMemAttachGlobal` and `hipMemAttachHost`.
const MANAGED_FLAGS: [u32; 2] = [1, 2];

unsafe fn allocate(pointer: *mut usize, size: usize, kind: Kind, flags: u32) -> Status {
    call(|runtime| {
        // SAFETY: the callers pass on HIP's contract.
        let (out, device) = (unsafe { output(pointer, 0, "the pointer") }?, runtime.current()?);
        if kind == Kind::Managed && (size == 0 || !MANAGED_FLAGS.contains(&flags)) {
            return invalid(
                "managed memory needs a size, and the flag hipMemAttachGlobal or hipMemAttachHost",
            );
        }
        if size > 0 {
            *out = runtime.heap.allocate(device, size, 1, kind, flags)?;
        }
        if kind == Kind::Host && flags & MAPPED != 0 {
            runtime.heap.expose(device, *out);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMalloc(pointer: *mut usize, size: usize) -> Status {
    // SAFETY: HIP's contract holds.
    unsafe { allocate(pointer, size, Kind::Device, 0) }
}

/// Only `hipHostMallocMapped` has an effect. The other flags are hints.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipHostMalloc(pointer: *mut usize, size: usize, flags: u32) -> Status {
    // SAFETY: HIP's contract holds.
    unsafe { allocate(pointer, size, Kind::Host, flags) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMallocManaged(pointer: *mut usize, size: usize, flags: u32) -> Status {
    // SAFETY: HIP's contract holds.
    unsafe { allocate(pointer, size, Kind::Managed, flags) }
}

#[unsafe(no_mangle)]
pub extern "C" fn hipFree(pointer: usize) -> Status {
    call_to_free(|runtime| {
        runtime.devices().and_then(|_| if pointer == 0 { Ok(()) } else { runtime.release(pointer) })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipHostFree(pointer: usize) -> Status {
    hipFree(pointer)
}

/// The pointers say where the memory is, so the direction need only be a valid one.
pub(super) unsafe fn copy(
    runtime: &Runtime,
    to: usize,
    from: usize,
    size: usize,
    direction: i32,
    stream: usize,
    blocks: bool,
) -> Result<()> {
    if !(0..=DEFAULT_DIRECTION).contains(&direction) {
        return Err(Failure::new(
            Status::InvalidMemcpyDirection,
            format_args!("{direction} is no hipMemcpyKind"),
        ));
    }
    if spvload::unstable::cl::is_exiting() {
        // SAFETY: the callers pass on HIP's contract.
        return unsafe { runtime.copy_at_exit(to, from, size) };
    }
    // SAFETY: as above.
    runtime
        .on_stream(stream, |device, stream| unsafe { runtime.copy(device, stream, to, from, size, blocks) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpy(to: usize, from: usize, size: usize, direction: i32) -> Status {
    // SAFETY: HIP's contract holds.
    call_even_at_exit(|runtime| unsafe { copy(runtime, to, from, size, direction, 0, true) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyAsync(
    to: usize,
    from: usize,
    size: usize,
    direction: i32,
    stream: usize,
) -> Status {
    // SAFETY: HIP's contract holds.
    call_even_at_exit(|runtime| unsafe { copy(runtime, to, from, size, direction, stream, false) })
}

macro_rules! directed_copies {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(to: usize, from: usize, size: usize) -> Status {
            // SAFETY: HIP's contract holds.
            unsafe { hipMemcpy(to, from, size, DEFAULT_DIRECTION) }
        }
    )*};
}
directed_copies!(hipMemcpyHtoD hipMemcpyDtoH hipMemcpyDtoD);

#[unsafe(no_mangle)]
pub extern "C" fn hipMemset(to: usize, value: i32, size: usize) -> Status {
    call(|runtime| {
        runtime.on_stream(0, |device, stream| runtime.set(device, stream, to, value as u8, size, true))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemsetAsync(to: usize, value: i32, size: usize, stream: usize) -> Status {
    call(|runtime| {
        runtime.on_stream(stream, |device, stream| runtime.set(device, stream, to, value as u8, size, false))
    })
}

/// Fills memory with copies of `value`. If its bytes are not all equal, the copies are uploaded
/// from the host, because drivers differ in the fill patterns that they support.
fn set_values(to: usize, value: &[u8], count: usize, stream: usize) -> Status {
    const MOST_AT_ONCE: usize = 1 << 20;
    call(|runtime| {
        let Some(size) = count.checked_mul(value.len()) else { return invalid("the count is too large") };
        runtime.on_stream(stream, |device, stream| {
            if value.iter().all(|&byte| byte == value[0]) || size == 0 {
                return runtime.set(device, stream, to, value[0], size, false);
            }
            runtime.locate_on_device(to, size)?;
            let run = value.repeat(count.min(MOST_AT_ONCE));
            // SAFETY: our end has been checked, and each copy is over when it returns.
            (0..size).step_by(run.len()).try_for_each(|done| unsafe {
                runtime.copy(
                    device,
                    stream,
                    to + done,
                    run.as_ptr() as usize,
                    run.len().min(size - done),
                    true,
                )
            })
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemsetD16Async(to: usize, value: u16, count: usize, stream: usize) -> Status {
    set_values(to, &value.to_ne_bytes(), count, stream)
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemsetD32Async(to: usize, value: i32, count: usize, stream: usize) -> Status {
    set_values(to, &value.to_ne_bytes(), count, stream)
}
