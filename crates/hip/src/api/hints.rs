//! Calls that only tune for speed. OpenCL has nothing to pass them on to, so they check their
//! arguments and change nothing.

use spvload_ffi::optional_output;

use super::{call, invalid};
use crate::core::{ReadyKernel, Result, Runtime, Status};

const HOST: i32 = -1;

fn check_choice(choice: i32, what: &str, last: i32) -> Result<()> {
    if (0..=last).contains(&choice) { Ok(()) } else { invalid(format_args!("{choice} is no {what}")) }
}

fn check_range(runtime: &Runtime, pointer: usize, size: usize, device: i32) -> Result<()> {
    runtime.locate(pointer, size)?;
    if device == HOST { Ok(()) } else { runtime.device(device).map(drop) }
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemPrefetchAsync(pointer: usize, size: usize, device: i32, stream: usize) -> Status {
    call(|runtime| runtime.on_stream(stream, |_, _| check_range(runtime, pointer, size, device)))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemAdvise(pointer: usize, size: usize, advice: i32, device: i32) -> Status {
    call(|runtime| match advice {
        1..=6 | 100 | 101 => check_range(runtime, pointer, size, device),
        _ => invalid(format_args!("{advice} is no hipMemoryAdvise")),
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipSetDeviceFlags(flags: u32) -> Status {
    call(|runtime| runtime.current().and_then(|_| check_choice(flags as i32, "set of device flags", 0x1F)))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceSetCacheConfig(choice: i32) -> Status {
    call(|_| check_choice(choice, "hipFuncCache_t", 3))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceSetSharedMemConfig(choice: i32) -> Status {
    call(|_| check_choice(choice, "hipSharedMemConfig", 2))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipFuncSetCacheConfig(function: usize, choice: i32) -> Status {
    call(|runtime| Ok(runtime.registry.kernel(function).map(drop)?)).and(|| hipDeviceSetCacheConfig(choice))
}

/// This only checks the value, because every kernel may use all of the shared memory without asking.
#[unsafe(no_mangle)]
pub extern "C" fn hipFuncSetAttribute(function: usize, attribute: i32, value: i32) -> Status {
    const DYNAMIC_SHARED: i32 = 8;
    const CARVEOUT: i32 = 9;
    call(|runtime| {
        let kernel = runtime.registry.kernel(function)?;
        let most = runtime.current()?.build(ReadyKernel(&kernel))?.max_dynamic_local_memory;
        match attribute {
            DYNAMIC_SHARED if (0..=most as i64).contains(&value.into()) => Ok(()),
            DYNAMIC_SHARED => {
                invalid(format_args!("the kernel can have at most {most} bytes of dynamic shared memory"))
            }
            CARVEOUT if (-1..=100).contains(&value) => Ok(()),
            _ => invalid(format_args!("the attribute {attribute} cannot be {value}")),
        }
    })
}

/// All streams have the priority 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDeviceGetStreamPriorityRange(least: *mut i32, greatest: *mut i32) -> Status {
    // SAFETY: HIP's contract holds.
    unsafe { (optional_output(least, 0), optional_output(greatest, 0)) };
    call(|runtime| runtime.current().map(drop))
}
