//! Allocating and filling Intel's unified shared memory.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use opencl3::error_codes::CL_MEM_OBJECT_ALLOCATION_FAILURE;

use super::{ClError, ClResult, Context, Device, Queue, Raw, check};

pub(super) const USM: &str = "cl_intel_unified_shared_memory";

/// Who may touch an allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Residence {
    /// Only kernels and copy commands may touch it.
    Device,
    /// The host and the device may touch it, and it stays in the host's memory.
    Host,
    /// The host and the device may touch it, and the driver moves it between them.
    Shared,
}

type OnDevice = unsafe extern "C" fn(Raw, Raw, *const u64, usize, u32, *mut i32) -> *mut c_void;
type Fill =
    unsafe extern "C" fn(Raw, *mut c_void, *const c_void, usize, usize, u32, *const Raw, *mut Raw) -> i32;

pub(super) struct UsmCalls {
    device: OnDevice,
    shared: OnDevice,
    host: unsafe extern "C" fn(Raw, *const u64, usize, u32, *mut i32) -> *mut c_void,
    free: unsafe extern "C" fn(Raw, *mut c_void) -> i32,
    fill: Fill,
}

impl UsmCalls {
    pub fn of(device: &Device) -> Option<Self> {
        // SAFETY: the field types are the signatures in the extension's specification.
        unsafe {
            Some(Self {
                device: device.extension(USM, c"clDeviceMemAllocINTEL")?,
                shared: device.extension(USM, c"clSharedMemAllocINTEL")?,
                host: device.extension(USM, c"clHostMemAllocINTEL")?,
                free: device.extension(USM, c"clMemFreeINTEL")?,
                fill: device.extension(USM, c"clEnqueueMemFillINTEL")?,
            })
        }
    }
}

impl Device {
    /// Whether the device can allocate both host and device USM. The extension alone does not
    /// promise that.
    pub fn has_usm(&self) -> bool {
        const HOST_AND_DEVICE_CAPABILITIES: [u32; 2] = [0x4190, 0x4191];
        self.info.has(USM)
            && HOST_AND_DEVICE_CAPABILITIES.iter().all(|&name| self.number(name).is_ok_and(|bits| bits != 0))
    }
}

impl Context {
    fn usm(&self, call: &'static str) -> ClResult<&UsmCalls> {
        self.pointers.usm.as_ref().ok_or(ClError::unsupported(call))
    }

    /// The allocation is aligned to 128 bytes, which is the most that can be asked for.
    pub fn allocate_usm(&self, size: usize, residence: Residence) -> ClResult<u64> {
        const CALL: &str = "allocating USM";
        let (calls, device) = (self.usm(CALL)?, self.device.raw);
        let mut status: i32 = 0;
        // SAFETY: the context and its device are valid.
        let address = unsafe {
            match residence {
                Residence::Device => (calls.device)(self.raw(), device, null(), size, 0, &mut status),
                Residence::Shared => (calls.shared)(self.raw(), device, null(), size, 0, &mut status),
                Residence::Host => (calls.host)(self.raw(), null(), size, 0, &mut status),
            }
        };
        check(CALL, status)?;
        if address.is_null() {
            Err(ClError { call: CALL, code: CL_MEM_OBJECT_ALLOCATION_FAILURE })
        } else {
            Ok(address as u64)
        }
    }

    /// # Safety
    /// `address` came from `allocate_usm`, and nothing uses it any more.
    pub unsafe fn free_usm(&self, address: u64) {
        if let Some(calls) = self.pointers.usm.as_ref().filter(|_| !super::is_exiting()) {
            // SAFETY: the caller vouches for the address.
            unsafe { (calls.free)(self.raw(), address as usize as *mut c_void) };
        }
    }
}

impl Queue {
    /// # Safety
    /// The range is in one USM allocation until the fill is over.
    pub unsafe fn fill_usm(&self, context: &Context, to: usize, byte: u8, size: usize) -> ClResult<()> {
        const CALL: &str = "clEnqueueMemFillINTEL";
        let (fill, pattern) = (context.usm(CALL)?.fill, (&raw const byte).cast());
        // SAFETY: the caller vouches for the range, and the driver copies the pattern.
        check(CALL, unsafe { fill(self.0.raw, to as *mut c_void, pattern, 1, size, 0, null(), null_mut()) })
    }
}
