//! Creating, cloning, retaining and releasing kernels.

use std::ffi::{CString, c_char};

use spvload::opencl3::error_codes::{CL_INVALID_PROGRAM_EXECUTABLE, CL_INVALID_VALUE, CL_SUCCESS};

use crate::driver::beneath;
use crate::driver::values::{Handle, put, string};
use crate::programs::kernel::{self, Kernel};
use crate::programs::program;

pub unsafe fn clCreateKernel(front: Handle, name: *const c_char, status: *mut i32) -> Option<Handle> {
    let kernel = Kernel::of(program::find(front)?);
    // SAFETY: the pointers are the host's.
    unsafe {
        let Some(kernel) = kernel else {
            put(status, CL_INVALID_PROGRAM_EXECUTABLE);
            return Some(Handle::NULL);
        };
        Some(kernel.record(beneath::clCreateKernel(
            kernel.source(&string(name).unwrap_or_default()),
            name,
            status,
        )))
    }
}

pub unsafe fn clCreateKernelsInProgram(
    front: Handle,
    room: u32,
    out: *mut Handle,
    count_out: *mut u32,
) -> Option<i32> {
    let Some(kernel) = Kernel::of(program::find(front)?) else { return Some(CL_INVALID_PROGRAM_EXECUTABLE) };
    let names = kernel.served.as_ref().and_then(|served| served.names.as_ref());
    let mut count = names.map_or(0, |names| names.len() as u32);
    // SAFETY: `out` is the host's, and is null or has room for `room` handles.
    unsafe {
        let status = match names {
            None => beneath::clCreateKernelsInProgram(kernel.source(c""), room, out, &mut count),
            Some(_) if out.is_null() => CL_SUCCESS,
            Some(_) if room < count => CL_INVALID_VALUE,
            Some(names) => {
                create_in_order(&kernel, names, std::slice::from_raw_parts_mut(out, count as usize))
            }
        };
        if status == CL_SUCCESS {
            put(count_out, count);
            (0..count.min(room) as usize)
                .filter(|_| !out.is_null())
                .for_each(|at| _ = kernel.record(*out.add(at)));
        }
        Some(status)
    }
}

/// A program that is made from a binary may list its kernels in another order than its original.
fn create_in_order(kernel: &Kernel, names: &[CString], out: &mut [Handle]) -> i32 {
    let mut status = CL_SUCCESS;
    for (at, name) in names.iter().enumerate() {
        // SAFETY: the name is a C string, and each kernel that is released was made just now.
        unsafe {
            out[at] = beneath::clCreateKernel(kernel.source(name), name.as_ptr(), &mut status);
            if status != CL_SUCCESS {
                out[..at].iter().for_each(|&made| _ = beneath::clReleaseKernel(made));
                break;
            }
        }
    }
    status
}

pub unsafe fn clCloneKernel(handle: Handle, status: *mut i32) -> Option<Handle> {
    // SAFETY: the arguments are the host's.
    Some(kernel::find(handle)?.record(unsafe { beneath::clCloneKernel(handle, status) }))
}

pub fn clRetainKernel(handle: Handle) -> Option<i32> {
    kernel::retain(handle);
    None
}

pub fn clReleaseKernel(handle: Handle) -> Option<i32> {
    let kernel = kernel::release(handle)?;
    // SAFETY: these are the host's last reference to the kernel, and the kernel's own to its front.
    unsafe {
        let status = beneath::clReleaseKernel(handle);
        if kernel.served.is_some() {
            beneath::clReleaseProgram(kernel.program.front);
        }
        Some(status)
    }
}
