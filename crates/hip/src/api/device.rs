//! Devices.

use std::ffi::c_char;

use spvload::Feature;
use spvload::opencl3::device::{
    CL_DEVICE_LOCAL_MEM_SIZE, CL_DEVICE_MAX_CLOCK_FREQUENCY, CL_DEVICE_MAX_COMPUTE_UNITS,
    CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE, CL_DEVICE_MAX_WORK_GROUP_SIZE,
};
use spvload_ffi::{optional_output, output, write_text};

use super::launch::MOST_BLOCK_THREADS;
use super::{call, call_unless_exiting, invalid};
use crate::core::{CURRENT_DEVICE, Status};

/// The layout is our header's own. ROCm's headers call another symbol for theirs.
#[repr(C)]
pub struct hipDeviceProp_t {
    name: [c_char; 256],
    totalGlobalMem: usize,
    sharedMemPerBlock: usize,
    maxThreadsPerBlock: i32,
    maxThreadsDim: [i32; 3],
    maxGridSize: [i32; 3],
    clockRate: i32,
    multiProcessorCount: i32,
    managedMemory: i32,
    pageableMemoryAccess: i32,
    major: i32,
    minor: i32,
    warpSize: i32,
    totalConstMem: usize,
    reserved: [i32; 32],
}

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
pub unsafe extern "C" fn hipGetDeviceProperties(properties: *mut hipDeviceProp_t, ordinal: i32) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds, and the struct is plain numbers.
        let out = unsafe { output(properties, std::mem::zeroed(), "properties") }?;
        let device = runtime.device(ordinal)?;
        let small = |name: u32| device.number(name).map(|number| number.min(i32::MAX as u64) as i32);
        // SAFETY: the capacity is the array's.
        unsafe { write_text(device.core.name(), out.name.as_mut_ptr(), out.name.len()) };
        out.totalGlobalMem = device.memory_size() as usize;
        out.sharedMemPerBlock = device.number(CL_DEVICE_LOCAL_MEM_SIZE)? as usize;
        out.maxThreadsPerBlock = small(CL_DEVICE_MAX_WORK_GROUP_SIZE)?.min(MOST_BLOCK_THREADS as i32);
        out.maxThreadsDim = [out.maxThreadsPerBlock; 3];
        // The header has no warp functions, so no two threads can count on running in step.
        out.warpSize = 1;
        out.totalConstMem = device.number(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE)? as usize;
        out.maxGridSize = [i32::MAX; 3];
        out.clockRate = small(CL_DEVICE_MAX_CLOCK_FREQUENCY)?.saturating_mul(1000);
        out.multiProcessorCount = small(CL_DEVICE_MAX_COMPUTE_UNITS)?;
        out.managedMemory = (device.shares_all_memory || device.core.has(Feature::FineGrainedSvm)).into();
        out.pageableMemoryAccess = device.shares_all_memory.into();
        (out.major, out.minor) =
            (device.core.opencl_version().0.into(), device.core.opencl_version().1.into());
        Ok(())
    })
}

/// OpenCL cannot say what is free, so this counts only this process's allocations.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemGetInfo(free: *mut usize, total: *mut usize) -> Status {
    // SAFETY: HIP's contract holds.
    call(|runtime| unsafe {
        let device = runtime.current()?;
        optional_output(total, device.memory_size() as usize);
        optional_output(free, (device.memory_size() as usize).saturating_sub(runtime.heap.bytes_on(device)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceSynchronize() -> Status {
    call_unless_exiting(|runtime| runtime.current()?.synchronize())
}

#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceReset() -> Status {
    call_unless_exiting(|runtime| runtime.reset(runtime.current()?))
}
