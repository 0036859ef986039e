//! Device memory: the kinds of pointer, SVM, and buffers.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use opencl3::error_codes::CL_MEM_OBJECT_ALLOCATION_FAILURE;
use opencl3::kernel::CL_KERNEL_EXEC_INFO_SVM_PTRS;
use opencl3::memory::{
    CL_MAP_READ, CL_MAP_WRITE, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE, CL_MEM_SVM_FINE_GRAIN_BUFFER,
};

use super::handle::Owned;
use super::usm::{USM, UsmCalls};
use super::{Borrowed, ClError, ClResult, Context, Device, Queue, Raw, check};

/// The OpenCL feature through which kernels get pointers to device memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PointerKind {
    /// Shared virtual memory, from OpenCL 2.0.
    #[default]
    Svm,
    /// `cl_intel_unified_shared_memory`.
    Usm,
    /// `cl_ext_buffer_device_address`.
    DeviceAddress,
}

impl PointerKind {
    pub(super) fn execution_info(self) -> u32 {
        match self {
            Self::Svm => CL_KERNEL_EXEC_INFO_SVM_PTRS,
            Self::Usm => 0x4203,
            Self::DeviceAddress => 0x5002,
        }
    }
}

/// Whether the host may touch an SVM allocation without mapping it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grain {
    Coarse,
    Fine,
}

type SetPointer = unsafe extern "C" fn(Raw, u32, *const c_void) -> i32;
type Copy =
    unsafe extern "C" fn(Raw, u32, *mut c_void, *const c_void, usize, u32, *const Raw, *mut Raw) -> i32;

/// The calls of each pointer kind, present only where the device has that kind.
pub(super) struct PointerCalls {
    pub set_svm: Option<SetPointer>,
    pub set_usm: Option<SetPointer>,
    pub set_address: Option<unsafe extern "C" fn(Raw, u32, u64) -> i32>,
    copy_svm: Option<Copy>,
    copy_usm: Option<Copy>,
    pub usm: Option<UsmCalls>,
}

impl PointerCalls {
    pub fn of(device: &Device) -> Self {
        let svm = device.info.has_svm();
        // SAFETY: the field types are the signatures in the extensions' specifications.
        unsafe {
            Self {
                set_svm: device.api.clSetKernelArgSVMPointer.filter(|_| svm),
                copy_svm: device.api.clEnqueueSVMMemcpy.filter(|_| svm),
                set_usm: device.extension(USM, c"clSetKernelArgMemPointerINTEL"),
                copy_usm: device.extension(USM, c"clEnqueueMemcpyINTEL"),
                usm: UsmCalls::of(device),
                set_address: device
                    .extension("cl_ext_buffer_device_address", c"clSetKernelArgDevicePointerEXT"),
            }
        }
    }
}

impl Context {
    #[inline]
    pub fn supports(&self, kind: PointerKind) -> bool {
        match kind {
            PointerKind::Svm => self.pointers.set_svm.is_some(),
            PointerKind::Usm => self.pointers.set_usm.is_some(),
            PointerKind::DeviceAddress => self.pointers.set_address.is_some(),
        }
    }

    /// The allocation is aligned to 128 bytes.
    pub fn allocate_svm(&self, size: usize, grain: Grain) -> ClResult<u64> {
        const CALL: &str = "clSVMAlloc";
        let allocate = self
            .handle
            .api
            .clSVMAlloc
            .filter(|_| self.supports(PointerKind::Svm))
            .ok_or(ClError::unsupported(CALL))?;
        let flags = match grain {
            Grain::Coarse => CL_MEM_READ_WRITE,
            Grain::Fine => CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER,
        };
        // SAFETY: the context is valid.
        let address = unsafe { allocate(self.raw(), flags, size, 0) };
        if address.is_null() {
            Err(ClError { call: CALL, code: CL_MEM_OBJECT_ALLOCATION_FAILURE })
        } else {
            Ok(address as u64)
        }
    }

    /// # Safety
    /// `address` came from `allocate_svm`, and nothing uses it any more.
    pub unsafe fn free_svm(&self, address: u64) {
        if let Some(free) = self.handle.api.clSVMFree.filter(|_| !super::is_exiting()) {
            // SAFETY: the caller vouches for the address.
            unsafe { free(self.raw(), address as usize as *mut c_void) };
        }
    }
}

/// Where bytes are on a device.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Pointer(PointerKind, u64),
    Buffer(Borrowed<'a>, usize),
}

/// Whether a copy is over when its call returns.
#[derive(Clone, Copy)]
pub enum Blocking {
    No = 0,
    Yes = 1,
}

impl Queue {
    /// # Safety
    /// Both ends have `size` bytes until the copy is over.
    pub(crate) unsafe fn write(
        &self,
        context: &Context,
        to: Place<'_>,
        from: *const u8,
        size: usize,
        blocking: Blocking,
    ) -> ClResult<()> {
        let (write, wait) = (self.0.api.clEnqueueWriteBuffer, blocking as u32);
        match to {
            // SAFETY: the caller vouches for both ends.
            Place::Buffer(buffer, at) => check("clEnqueueWriteBuffer", unsafe {
                write(self.0.raw, buffer.raw(), wait, at, size, from.cast(), 0, null(), null_mut())
            }),
            // SAFETY: as above.
            Place::Pointer(kind, to) => unsafe {
                self.copy(context, kind, to as *mut u8, from, size, blocking)
            },
        }
    }

    /// # Safety
    /// As for [`write`](Self::write).
    pub(crate) unsafe fn read(
        &self,
        context: &Context,
        from: Place<'_>,
        to: *mut u8,
        size: usize,
        blocking: Blocking,
    ) -> ClResult<()> {
        let (read, wait) = (self.0.api.clEnqueueReadBuffer, blocking as u32);
        match from {
            // SAFETY: the caller vouches for both ends.
            Place::Buffer(buffer, at) => check("clEnqueueReadBuffer", unsafe {
                read(self.0.raw, buffer.raw(), wait, at, size, to.cast(), 0, null(), null_mut())
            }),
            // SAFETY: as above.
            Place::Pointer(kind, from) => unsafe {
                self.copy(context, kind, to, from as *const u8, size, blocking)
            },
        }
    }

    /// # Safety
    /// Both ends have `size` bytes until the copy is over, and do not overlap.
    pub unsafe fn copy(
        &self,
        context: &Context,
        kind: PointerKind,
        to: *mut u8,
        from: *const u8,
        size: usize,
        blocking: Blocking,
    ) -> ClResult<()> {
        let (call, copy) = match kind {
            PointerKind::Svm => ("clEnqueueSVMMemcpy", context.pointers.copy_svm),
            PointerKind::Usm => ("clEnqueueMemcpyINTEL", context.pointers.copy_usm),
            PointerKind::DeviceAddress => ("clEnqueueCopyBuffer", None),
        };
        let copy = copy.ok_or(ClError::unsupported(call))?;
        // SAFETY: the callers vouch for both ends.
        check(call, unsafe {
            copy(self.0.raw, blocking as u32, to.cast(), from.cast(), size, 0, null(), null_mut())
        })
    }

    /// # Safety
    /// The range is in one SVM allocation until the fill is over.
    pub unsafe fn fill_svm(&self, to: usize, byte: u8, size: usize) -> ClResult<()> {
        const CALL: &str = "clEnqueueSVMMemFill";
        let fill = self.0.api.clEnqueueSVMMemFill.ok_or(ClError::unsupported(CALL))?;
        let (to, pattern) = (to as *mut c_void, (&raw const byte).cast());
        // SAFETY: the caller vouches for the range, and the driver copies the pattern.
        check(CALL, unsafe { fill(self.0.raw, to, pattern, 1, size, 0, null(), null_mut()) })
    }

    /// Blocks until the host may use the range.
    ///
    /// # Safety
    /// The range is one live SVM allocation.
    pub unsafe fn map_svm(&self, start: usize, size: usize) -> ClResult<()> {
        const CALL: &str = "clEnqueueSVMMap";
        let map = self.0.api.clEnqueueSVMMap.ok_or(ClError::unsupported(CALL))?;
        let (start, access) = (start as *mut c_void, CL_MAP_READ | CL_MAP_WRITE);
        // SAFETY: the caller vouches for the range.
        check(CALL, unsafe { map(self.0.raw, 1, access, start, size, 0, null(), null_mut()) })
    }

    /// # Safety
    /// The allocation is live and mapped.
    pub unsafe fn unmap_svm(&self, start: usize) -> ClResult<()> {
        const CALL: &str = "clEnqueueSVMUnmap";
        let unmap = self.0.api.clEnqueueSVMUnmap.ok_or(ClError::unsupported(CALL))?;
        // SAFETY: the caller vouches for the allocation.
        check(CALL, unsafe { unmap(self.0.raw, start as *mut c_void, 0, null(), null_mut()) })
    }
}

pub struct Buffer(Owned);

impl Buffer {
    pub fn new(context: &Context, size: usize) -> ClResult<Self> {
        // SAFETY: with these flags, nothing is read.
        unsafe { Self::create(context, CL_MEM_READ_WRITE, std::ptr::null(), size) }
    }

    pub fn holding(context: &Context, bytes: &[u8]) -> ClResult<Self> {
        // SAFETY: a slice has its length.
        unsafe { Self::holding_raw(context, bytes.as_ptr(), bytes.len()) }
    }

    /// # Safety
    /// `from` has `size` bytes, some of which may be a struct's padding.
    pub unsafe fn holding_raw(context: &Context, from: *const u8, size: usize) -> ClResult<Self> {
        // SAFETY: the caller vouches for the bytes, and the driver copies them before it returns.
        unsafe { Self::create(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, from, size) }
    }

    unsafe fn create(context: &Context, flags: u64, from: *const u8, size: usize) -> ClResult<Self> {
        let api = context.handle.api;
        // SAFETY: the callers vouch for what the flags make the driver read.
        let handle = unsafe {
            Owned::create(api, "clCreateBuffer", api.clReleaseMemObject, |status| {
                (api.clCreateBuffer)(context.raw(), flags, size, from.cast(), status)
            })
        };
        handle.map(Self)
    }

    /// Fills `bytes` from the start of the buffer, and waits for the copy.
    pub fn read(&self, context: &Context, queue: &Queue, bytes: &mut [u8]) -> ClResult<()> {
        // SAFETY: the driver checks the range against the buffer's size.
        unsafe {
            queue.read(
                context,
                Place::Buffer(self.borrow(), 0),
                bytes.as_mut_ptr(),
                bytes.len(),
                Blocking::Yes,
            )
        }
    }

    pub fn borrow(&self) -> Borrowed<'_> {
        // SAFETY: our reference keeps the buffer alive.
        unsafe { Borrowed::new(self.0.raw) }
    }
}
