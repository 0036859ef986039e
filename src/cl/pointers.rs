//! The ways in which a kernel can be given a pointer.

use std::ffi::c_void;

use opencl3::kernel::CL_KERNEL_EXEC_INFO_SVM_PTRS;

use super::{Context, Device, Raw};

pub(super) const USM: &str = "cl_intel_unified_shared_memory";
pub const DEVICE_ADDRESSES: &str = "cl_ext_buffer_device_address";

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
    /// The HIP library's own, on a device that has only plain buffers: an address that a probe
    /// kernel has found, which rewritten kernels take as an integer.
    #[doc(hidden)]
    Probed,
}

impl PointerKind {
    pub(super) fn execution_info(self) -> u32 {
        match self {
            Self::Svm => CL_KERNEL_EXEC_INFO_SVM_PTRS,
            Self::Usm => 0x4203,
            Self::DeviceAddress | Self::Probed => 0x5002,
        }
    }
}

type SetPointer = unsafe extern "C" fn(Raw, u32, *const c_void) -> i32;

/// The call that sets an argument of each kind, present only where the device has that kind.
pub(super) struct PointerCalls {
    pub set_svm: Option<SetPointer>,
    pub set_usm: Option<SetPointer>,
    pub set_address: Option<unsafe extern "C" fn(Raw, u32, u64) -> i32>,
}

impl PointerCalls {
    pub fn of(device: &Device) -> Self {
        // SAFETY: the field types are the signatures in the extensions' specifications.
        unsafe {
            Self {
                set_svm: device.api.clSetKernelArgSVMPointer.filter(|_| device.info.has_svm()),
                set_usm: device.extension(USM, c"clSetKernelArgMemPointerINTEL"),
                set_address: device.extension(DEVICE_ADDRESSES, c"clSetKernelArgDevicePointerEXT"),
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
            PointerKind::Probed => true,
        }
    }
}
