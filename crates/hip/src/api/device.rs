//! Devices.

use std::ffi::c_char;

use spvload_ffi::{optional_output, output, write_text};

use super::{call, call_to_wait, invalid};
use crate::core::{CURRENT_DEVICE, HIP_VERSION, Status};

#[unsafe(no_mangle)]
pub extern "C" fn hipInit(flags: u32) -> Status {
    call(|runtime| if flags == 0 { runtime.devices().map(drop) } else { invalid("the flags must be 0") })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGetDeviceCount(count: *mut i32) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(count, 0, "count") }?;
        *out = runtime.devices()?.len() as i32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipSetDevice(ordinal: i32) -> Status {
    call(|runtime| runtime.device(ordinal).map(|device| CURRENT_DEVICE.set(device.ordinal)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGetDevice(ordinal: *mut i32) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(ordinal, 0, "the device") }?;
        *out = runtime.current()?.ordinal as i32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDeviceGet(device: *mut i32, ordinal: i32) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(device, 0, "the device") }?;
        *out = runtime.device(ordinal)?.ordinal as i32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDeviceGetName(name: *mut c_char, capacity: i32, ordinal: i32) -> Status {
    // SAFETY: HIP's contract holds.
    call(|runtime| unsafe {
        if capacity <= 0 {
            return invalid("there is no room for the name");
        }
        output(name, 0, "name")?;
        write_text(runtime.device(ordinal)?.core.name(), name, capacity as usize);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemGetInfo(free: *mut usize, total: *mut usize) -> Status {
    // SAFETY: HIP's contract holds.
    call(|runtime| unsafe {
        let device = runtime.current()?;
        optional_output(total, device.memory_size as usize);
        optional_output(free, device.free_bytes());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceSynchronize() -> Status {
    call_to_wait(|runtime| runtime.current()?.synchronize())
}

#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceReset() -> Status {
    call_to_wait(|runtime| {
        let device = runtime.current()?;
        super::peer::forget(device);
        runtime.reset(device)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipRuntimeGetVersion(version: *mut i32) -> Status {
    let number = HIP_VERSION.0 * 10_000_000 + HIP_VERSION.1 * 100_000;
    // SAFETY: HIP's contract holds.
    call(|_| Ok(unsafe { output(version, number, "the version") }.map(drop)?))
}
