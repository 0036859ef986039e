//! Intel's unified shared memory.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use super::interface::{End, HostAccess, Memory, Residence, no_room};
use crate::cl::pointers::USM;
use crate::cl::{Blocking, ClError, ClResult, Context, Device, PointerKind, Queue, Raw, check, is_exiting};

type Copy =
    unsafe extern "C" fn(Raw, u32, *mut c_void, *const c_void, usize, u32, *const Raw, *mut Raw) -> i32;
type OnDevice = unsafe extern "C" fn(Raw, Raw, *const u64, usize, u32, *mut i32) -> *mut c_void;
type Fill =
    unsafe extern "C" fn(Raw, *mut c_void, *const c_void, usize, usize, u32, *const Raw, *mut Raw) -> i32;

struct Calls {
    device: OnDevice,
    shared: OnDevice,
    host: unsafe extern "C" fn(Raw, *const u64, usize, u32, *mut i32) -> *mut c_void,
    free: unsafe extern "C" fn(Raw, *mut c_void) -> i32,
    copy: Copy,
    fill: Fill,
}

impl Calls {
    fn of(device: &Device) -> Option<Self> {
        // SAFETY: the field types are the signatures in the extension's specification.
        unsafe {
            Some(Self {
                device: device.extension(USM, c"clDeviceMemAllocINTEL")?,
                shared: device.extension(USM, c"clSharedMemAllocINTEL")?,
                host: device.extension(USM, c"clHostMemAllocINTEL")?,
                free: device.extension(USM, c"clMemFreeINTEL")?,
                copy: device.extension(USM, c"clEnqueueMemcpyINTEL")?,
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

pub(super) struct Usm {
    context: Arc<Context>,
    calls: Option<Calls>,
}

impl Usm {
    pub fn new(context: Arc<Context>) -> Self {
        Self { calls: Calls::of(&context.device), context }
    }

    fn calls(&self, name: &'static str) -> ClResult<&Calls> {
        self.calls.as_ref().ok_or(ClError::unsupported(name))
    }
}

impl Memory for Usm {
    fn kind(&self) -> PointerKind {
        PointerKind::Usm
    }

    fn allocate(&self, size: usize, _: usize, residence: Residence) -> ClResult<(u64, HostAccess)> {
        const CALL: &str = "allocating USM";
        let (calls, context, device) = (self.calls(CALL)?, self.context.raw(), self.context.device.raw);
        let mut status: i32 = 0;
        // SAFETY: the context and its device are valid.
        let address = unsafe {
            match residence {
                Residence::Device => (calls.device)(context, device, null(), size, 0, &mut status),
                Residence::Shared => (calls.shared)(context, device, null(), size, 0, &mut status),
                Residence::Host => (calls.host)(context, null(), size, 0, &mut status),
            }
        };
        check(CALL, status)?;
        if address.is_null() { Err(no_room(CALL)) } else { Ok((address as u64, HostAccess::ByResidence)) }
    }

    unsafe fn free(&self, address: u64) {
        if let Some(calls) = self.calls.as_ref().filter(|_| !is_exiting()) {
            // SAFETY: the caller vouches for the address.
            unsafe { (calls.free)(self.context.raw(), address as usize as *mut c_void) };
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
        const CALL: &str = "clEnqueueMemcpyINTEL";
        let (copy, to, from) = (self.calls(CALL)?.copy, to.pointer().cast(), from.pointer().cast());
        // SAFETY: the caller vouches for both ends.
        check(CALL, unsafe { copy(queue.0.raw, blocking as u32, to, from, size, 0, null(), null_mut()) })
    }

    unsafe fn fill(&self, queue: &Queue, to: u64, byte: u8, size: usize) -> ClResult<()> {
        const CALL: &str = "clEnqueueMemFillINTEL";
        let (fill, pattern) = (self.calls(CALL)?.fill, (&raw const byte).cast());
        // SAFETY: the caller vouches for the range, and the driver copies the pattern.
        check(CALL, unsafe { fill(queue.0.raw, to as *mut c_void, pattern, 1, size, 0, null(), null_mut()) })
    }
}
