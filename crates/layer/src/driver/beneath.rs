//! The driver's own version of each function that the layer intercepts. Their contracts are OpenCL's.
#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{c_char, c_void};
use std::mem::offset_of;

use opencl_sys::cl_icd::cl_icd_dispatch;
use spvload::opencl3::error_codes::CL_INVALID_OPERATION;

use super::tables::{self, Table};
use super::values::{Handle, Notify};

pub type Status = *mut i32;
pub type Text = *const c_char;
pub type List = *const Handle;
pub type Out = *mut c_void;
pub type Size = *mut usize;

/// Hands the signatures of the intercepted functions to the macro `$define`.
macro_rules! intercepted {
    ($define:ident) => {
        $define! {
            clCreateProgramWithSource(context: Handle, count: u32, strings: *const Text, lengths: *const usize, status: Status) -> Handle;
            clCreateProgramWithIL(context: Handle, il: *const u8, length: usize, status: Status) -> Handle;
            clSetProgramSpecializationConstant(program: Handle, id: u32, size: usize, value: *const u8) -> i32;
            clRetainProgram(program: Handle) -> i32;
            clReleaseProgram(program: Handle) -> i32;
            clBuildProgram(program: Handle, count: u32, devices: List, options: Text, notify: Notify, user: Out) -> i32;
            clCompileProgram(program: Handle, count: u32, devices: List, options: Text, header_count: u32, headers: List, names: *const Text, notify: Notify, user: Out) -> i32;
            clLinkProgram(context: Handle, count: u32, devices: List, options: Text, input_count: u32, inputs: List, notify: Notify, user: Out, status: Status) -> Handle;
            clGetProgramInfo(program: Handle, name: u32, size: usize, out: Out, needed: Size) -> i32;
            clGetProgramBuildInfo(program: Handle, device: Handle, name: u32, size: usize, out: Out, needed: Size) -> i32;
            clCreateKernel(program: Handle, name: Text, status: Status) -> Handle;
            clCreateKernelsInProgram(program: Handle, room: u32, out: *mut Handle, count: *mut u32) -> i32;
            clCloneKernel(kernel: Handle, status: Status) -> Handle;
            clRetainKernel(kernel: Handle) -> i32;
            clReleaseKernel(kernel: Handle) -> i32;
            clGetKernelInfo(kernel: Handle, name: u32, size: usize, out: Out, needed: Size) -> i32;
            clGetKernelWorkGroupInfo(kernel: Handle, device: Handle, name: u32, size: usize, out: Out, needed: Size) -> i32;
            clGetKernelArgInfo(kernel: Handle, index: u32, name: u32, size: usize, out: Out, needed: Size) -> i32;
            clGetExtensionFunctionAddress(name: Text) -> Handle;
            clGetExtensionFunctionAddressForPlatform(platform: Handle, name: Text) -> Handle;
        }
    };
}
pub(crate) use intercepted;

/// The result of a function that the library beneath lacks.
trait Missing {
    const MISSING: Self;
}

impl Missing for i32 {
    const MISSING: Self = CL_INVALID_OPERATION;
}

impl Missing for Handle {
    const MISSING: Self = Self::NULL;
}

macro_rules! calls {
    ($($name:ident($($arg:ident: $ty:ty),*) -> $result:ty;)*) => {
        /// Each function, taken from a table.
        pub mod from_table {
            use super::*;
            $(pub unsafe fn $name(table: &Table, $($arg: $ty),*) -> $result {
                let address = table.find(stringify!($name), offset_of!(cl_icd_dispatch, $name));
                // SAFETY: the slot holds this function or null, and the caller vouches for the arguments.
                unsafe {
                    match std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn($($ty),*) -> $result>>(address) {
                        Some(function) => function($($arg),*),
                        None => Missing::MISSING,
                    }
                }
            })*
        }

        $(pub unsafe fn $name($($arg: $ty),*) -> $result {
            // SAFETY: the caller vouches for the arguments.
            unsafe { from_table::$name(tables::beneath(), $($arg),*) }
        })*
    };
}

intercepted!(calls);
