//! The little memory handling that the loader needs for itself.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use opencl3::error_codes::CL_MEM_OBJECT_ALLOCATION_FAILURE;
use opencl3::kernel::CL_KERNEL_EXEC_INFO_SVM_PTRS;
use opencl3::memory::{CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE};

use super::handle::Owned;
use super::{Borrowed, ClError, ClResult, Context, Device, Queue, Raw, check};

/// How device memory is named by address.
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
}

impl PointerCalls {
    pub fn of(device: &Device) -> Self {
        const USM: &str = "cl_intel_unified_shared_memory";
        let svm = device.info.has_svm();
        // SAFETY: the field types are the signatures in the extensions' specifications.
        unsafe {
            Self {
                set_svm: device.api.clSetKernelArgSVMPointer.filter(|_| svm),
                copy_svm: device.api.clEnqueueSVMMemcpy.filter(|_| svm),
                set_usm: device.extension(USM, c"clSetKernelArgMemPointerINTEL"),
                copy_usm: device.extension(USM, c"clEnqueueMemcpyINTEL"),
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

    pub(super) fn allocate_svm(&self, size: usize) -> ClResult<u64> {
        const CALL: &str = "clSVMAlloc";
        let allocate = self
            .handle
            .api
            .clSVMAlloc
            .filter(|_| self.supports(PointerKind::Svm))
            .ok_or(ClError::unsupported(CALL))?;
        // SAFETY: the context is valid.
        let address = unsafe { allocate(self.raw(), CL_MEM_READ_WRITE, size, 0) };
        if address.is_null() {
            Err(ClError { call: CALL, code: CL_MEM_OBJECT_ALLOCATION_FAILURE })
        } else {
            Ok(address as u64)
        }
    }

    /// # Safety
    /// `address` came from `allocate_svm`, and nothing uses it any more.
    pub(super) unsafe fn free_svm(&self, address: u64) {
        if let Some(free) = self.handle.api.clSVMFree.filter(|_| !super::is_exiting()) {
            // SAFETY: the caller vouches for the address.
            unsafe { free(self.raw(), address as usize as *mut c_void) };
        }
    }
}

/// Where bytes are on a device.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Pointer(PointerKind, u64),
    Buffer(Borrowed<'a>, usize),
}

impl Queue {
    /// Blocks until the bytes are there.
    ///
    /// # Safety
    /// Both ends have `size` bytes.
    pub(super) unsafe fn write(
        &self,
        context: &Context,
        to: Place<'_>,
        from: *const c_void,
        size: usize,
    ) -> ClResult<()> {
        let queue = self.0.raw;
        // SAFETY: the call blocks, and the caller vouches for both ends.
        unsafe {
            match to {
                Place::Buffer(buffer, offset) => {
                    let write = self.0.api.clEnqueueWriteBuffer;
                    check(
                        "clEnqueueWriteBuffer",
                        write(queue, buffer.raw(), 1, offset, size, from, 0, null(), null_mut()),
                    )
                }
                Place::Pointer(kind, address) => {
                    self.copy(context, kind, address as usize as *mut c_void, from, size)
                }
            }
        }
    }

    /// Blocks until the bytes are here.
    ///
    /// # Safety
    /// `from` has that many bytes.
    pub(super) unsafe fn read(&self, context: &Context, from: Place<'_>, bytes: &mut [u8]) -> ClResult<()> {
        let (queue, size, to) = (self.0.raw, bytes.len(), bytes.as_mut_ptr().cast());
        // SAFETY: as in `write`.
        unsafe {
            match from {
                Place::Buffer(buffer, offset) => {
                    let read = self.0.api.clEnqueueReadBuffer;
                    check(
                        "clEnqueueReadBuffer",
                        read(queue, buffer.raw(), 1, offset, size, to, 0, null(), null_mut()),
                    )
                }
                Place::Pointer(kind, address) => {
                    self.copy(context, kind, to, address as usize as *const c_void, size)
                }
            }
        }
    }

    unsafe fn copy(
        &self,
        context: &Context,
        kind: PointerKind,
        to: *mut c_void,
        from: *const c_void,
        size: usize,
    ) -> ClResult<()> {
        let (call, copy) = match kind {
            PointerKind::Svm => ("clEnqueueSVMMemcpy", context.pointers.copy_svm),
            PointerKind::Usm => ("clEnqueueMemcpyINTEL", context.pointers.copy_usm),
            PointerKind::DeviceAddress => ("clEnqueueCopyBuffer", None),
        };
        let copy = copy.ok_or(ClError::unsupported(call))?;
        // SAFETY: the call blocks, and the callers vouch for both ends.
        check(call, unsafe { copy(self.0.raw, 1, to, from, size, 0, null(), null_mut()) })
    }
}

pub(crate) struct Buffer(Owned);

impl Buffer {
    pub fn holding(context: &Context, bytes: &[u8]) -> ClResult<Self> {
        let api = context.handle.api;
        // SAFETY: the driver copies the bytes before it returns.
        let handle = unsafe {
            Owned::create(api, "clCreateBuffer", api.clReleaseMemObject, |status| {
                (api.clCreateBuffer)(
                    context.raw(),
                    CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                    bytes.len(),
                    bytes.as_ptr().cast(),
                    status,
                )
            })
        };
        handle.map(Self)
    }

    /// Blocks until the buffer's first bytes are here.
    pub fn read(&self, context: &Context, queue: &Queue, bytes: &mut [u8]) -> ClResult<()> {
        // SAFETY: the driver checks the range against the buffer's size.
        unsafe { queue.read(context, Place::Buffer(self.borrow(), 0), bytes) }
    }

    pub fn borrow(&self) -> Borrowed<'_> {
        // SAFETY: our reference keeps the buffer alive.
        unsafe { Borrowed::new(self.0.raw) }
    }
}
