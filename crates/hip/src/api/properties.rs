//! Device properties and attributes.
//!
//! The library fills only the start of `hipDeviceProp_t`. The header fills the rest from
//! attributes, so the struct can grow and programs that are already built keep theirs.

use std::ffi::c_char;

use spvload::Feature;
use spvload::opencl3::device::{
    CL_DEVICE_ERROR_CORRECTION_SUPPORT, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, CL_DEVICE_HOST_UNIFIED_MEMORY,
    CL_DEVICE_LOCAL_MEM_SIZE, CL_DEVICE_MAX_CLOCK_FREQUENCY, CL_DEVICE_MAX_COMPUTE_UNITS,
    CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE, CL_DEVICE_MAX_WORK_GROUP_SIZE,
};
use spvload_ffi::{output, write_text};

use super::launch::MOST_BLOCK_THREADS;
use super::pitched::PITCH_ALIGNMENT;
use super::{call, invalid};
use crate::core::{Device, Result, Status};

/// The warp size is the same on every device. On one without subgroups of this size, warp
/// functions are computed through local memory.
pub(super) const WARP_SIZE: usize = 32;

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

/// The values of `hipDeviceAttribute_t` for which the answer can be other than 0.
mod attribute {
    pub const ECC: i32 = 0;
    pub const CAN_MAP_HOST_MEMORY: i32 = 3;
    pub const HOST_POINTER_FOR_REGISTERED: i32 = 4;
    pub const CLOCK_RATE: i32 = 5;
    pub const CONCURRENT_KERNELS: i32 = 8;
    pub const CONCURRENT_MANAGED_ACCESS: i32 = 9;
    pub const DIRECT_MANAGED_ACCESS: i32 = 13;
    pub const INTEGRATED: i32 = 16;
    pub const L2_CACHE_SIZE: i32 = 19;
    pub const MAJOR: i32 = 23;
    pub const MANAGED_MEMORY: i32 = 24;
    pub const BLOCKS_PER_UNIT: i32 = 25;
    pub const BLOCK_X: i32 = 26;
    pub const BLOCK_Z: i32 = 28;
    pub const GRID_X: i32 = 29;
    pub const GRID_Z: i32 = 31;
    pub const THREADS_PER_AXIS: i32 = 55;
    pub const THREADS_PER_BLOCK: i32 = 56;
    pub const THREADS_PER_UNIT: i32 = 57;
    pub const PITCH: i32 = 58;
    pub const MINOR: i32 = 61;
    pub const UNITS: i32 = 63;
    pub const PAGEABLE_ACCESS: i32 = 65;
    pub const SHARED_PER_BLOCK: i32 = 74;
    pub const SHARED_PER_UNIT: i32 = 76;
    pub const TEXTURE_ALIGNMENT: i32 = 81;
    pub const PITCH_ALIGNMENT: i32 = 82;
    pub const CONSTANT_MEMORY: i32 = 83;
    pub const GLOBAL_MEMORY: i32 = 84;
    pub const UNIFIED_ADDRESSING: i32 = 85;
    pub const WARP_SIZE: i32 = 87;
    pub const VIRTUAL_MEMORY: i32 = 89;
    pub const HOST_REGISTER: i32 = 90;
    pub const AMD_SHARED_PER_UNIT: i32 = 10002;
    pub const AMD_UNITS: i32 = 10015;
    /// These are not HIP's. The header uses them to fill `hipDeviceProp_t::arch`.
    pub const HAS_DOUBLES: i32 = 20000;
    pub const HAS_ATOMICS_64: i32 = 20001;
    pub const HAS_WARPS: i32 = 20002;
}

pub(super) fn threads_per_block(device: &Device) -> Result<usize> {
    Ok((device.number(CL_DEVICE_MAX_WORK_GROUP_SIZE)? as usize).min(MOST_BLOCK_THREADS))
}

/// The value of an attribute. It is 0 if OpenCL does not report it, or spvload lacks the feature.
fn value_of(device: &Device, wanted: i32) -> Result<i32> {
    use attribute as a;
    let value: u64 = match wanted {
        a::ECC => device.number(CL_DEVICE_ERROR_CORRECTION_SUPPORT)?,
        a::CAN_MAP_HOST_MEMORY | a::UNIFIED_ADDRESSING | a::MANAGED_MEMORY | a::HAS_WARPS => 1,
        a::CLOCK_RATE => device.number(CL_DEVICE_MAX_CLOCK_FREQUENCY)?.saturating_mul(1000),
        a::CONCURRENT_KERNELS | a::HOST_REGISTER => 1,
        a::HOST_POINTER_FOR_REGISTERED
        | a::CONCURRENT_MANAGED_ACCESS
        | a::DIRECT_MANAGED_ACCESS
        | a::PAGEABLE_ACCESS
        | a::VIRTUAL_MEMORY => device.shares_all_memory.into(),
        // OpenCL 2.0 made this query optional.
        a::INTEGRATED => device.number(CL_DEVICE_HOST_UNIFIED_MEMORY).unwrap_or(0),
        a::L2_CACHE_SIZE => device.number(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE)?,
        a::MAJOR => device.core.opencl_version().0.into(),
        a::MINOR => device.core.opencl_version().1.into(),
        a::BLOCKS_PER_UNIT => threads_per_block(device)?.div_ceil(WARP_SIZE) as u64,
        a::BLOCK_X..=a::BLOCK_Z | a::THREADS_PER_AXIS | a::THREADS_PER_BLOCK | a::THREADS_PER_UNIT => {
            threads_per_block(device)? as u64
        }
        a::GRID_X..=a::GRID_Z | a::PITCH => u64::MAX,
        a::UNITS | a::AMD_UNITS => device.number(CL_DEVICE_MAX_COMPUTE_UNITS)?,
        a::SHARED_PER_BLOCK..=a::SHARED_PER_UNIT | a::AMD_SHARED_PER_UNIT => {
            device.number(CL_DEVICE_LOCAL_MEM_SIZE)?
        }
        a::TEXTURE_ALIGNMENT | a::PITCH_ALIGNMENT => PITCH_ALIGNMENT as u64,
        a::CONSTANT_MEMORY => device.number(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE)?,
        a::GLOBAL_MEMORY => device.memory_size,
        a::WARP_SIZE => WARP_SIZE as u64,
        a::HAS_DOUBLES => device.core.has(Feature::Doubles).into(),
        a::HAS_ATOMICS_64 => device.core.has(Feature::Atomics64).into(),
        1..=91 | 10000..=10017 => 0,
        _ => return invalid(format_args!("{wanted} is no hipDeviceAttribute_t")),
    };
    Ok(value.min(i32::MAX as u64) as i32)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDeviceGetAttribute(value: *mut i32, attribute: i32, ordinal: i32) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(value, 0, "the value") }?;
        *out = value_of(runtime.device(ordinal)?, attribute)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGetDeviceProperties(properties: *mut hipDeviceProp_t, ordinal: i32) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds, and the struct is plain numbers.
        let out = unsafe { output(properties, std::mem::zeroed(), "properties") }?;
        let device = runtime.device(ordinal)?;
        let value = |wanted: i32| value_of(device, wanted);
        // SAFETY: the capacity is the array's.
        unsafe { write_text(device.core.name(), out.name.as_mut_ptr(), out.name.len()) };
        out.totalGlobalMem = device.memory_size as usize;
        out.sharedMemPerBlock = value(attribute::SHARED_PER_BLOCK)? as usize;
        out.maxThreadsPerBlock = value(attribute::THREADS_PER_BLOCK)?;
        out.maxThreadsDim = [out.maxThreadsPerBlock; 3];
        out.maxGridSize = [value(attribute::GRID_X)?; 3];
        out.warpSize = value(attribute::WARP_SIZE)?;
        out.totalConstMem = device.number(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE)? as usize;
        out.clockRate = value(attribute::CLOCK_RATE)?;
        out.multiProcessorCount = value(attribute::UNITS)?;
        out.managedMemory = value(attribute::MANAGED_MEMORY)?;
        out.pageableMemoryAccess = value(attribute::PAGEABLE_ACCESS)?;
        (out.major, out.minor) = (value(attribute::MAJOR)?, value(attribute::MINOR)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDeviceTotalMem(bytes: *mut usize, ordinal: i32) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(bytes, 0, "the size") }?;
        *out = runtime.device(ordinal)?.memory_size as usize;
        Ok(())
    })
}
