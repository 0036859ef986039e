//! The two ways in: as a layer of an ICD loader, and by symbols that `LD_PRELOAD` puts first.

use std::ffi::{c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::{Once, OnceLock};

use spvload::opencl3::error_codes::{CL_INVALID_OPERATION, CL_INVALID_VALUE, CL_SUCCESS};

use crate::driver::{Handle, Notify, Reply};
use crate::tables::{self, FROM_LOADER, Table};
use crate::{build, extensions, kernels, link, programs, queries, setup};

/// What a function that the library beneath lacks gives.
trait Missing {
    const MISSING: Self;
}

impl Missing for i32 {
    const MISSING: Self = CL_INVALID_OPERATION;
}

impl Missing for Handle {
    const MISSING: Self = Self::NULL;
}

macro_rules! entry_points {
    ($($name:ident($($arg:ident: $ty:ty),*) -> $result:ty = $hook:path;)*) => {
        /// Each function, taken from a table.
        #[allow(non_snake_case, clippy::too_many_arguments)]
        mod from_table {
            use super::*;
            $(pub unsafe fn $name(table: &Table, $($arg: $ty),*) -> $result {
                let address = table.at(const { Some(tables::slot(stringify!($name)).unwrap()) });
                // SAFETY: the slot holds this function or null, and the caller vouches for the arguments.
                unsafe {
                    match std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn($($ty),*) -> $result>>(address) {
                        Some(function) => function($($arg),*),
                        None => Missing::MISSING,
                    }
                }
            })*
        }

        /// The functions beneath the layer. Their contracts are OpenCL's.
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub mod beneath {
            use super::*;
            $(pub unsafe fn $name($($arg: $ty),*) -> $result {
                // SAFETY: the caller vouches for the arguments.
                unsafe { from_table::$name(tables::beneath(), $($arg),*) }
            })*
        }

        /// A hook that has no answer, or panics, leaves the call to the driver.
        #[allow(non_snake_case)]
        mod hooked {
            use super::*;
            $(pub unsafe extern "C" fn $name($($arg: $ty),*) -> $result {
                // SAFETY: the arguments are the host's, for this very function.
                unsafe {
                    match catch_unwind(AssertUnwindSafe(|| $hook($($arg),*))) {
                        Ok(Some(result)) => result,
                        _ => beneath::$name($($arg),*),
                    }
                }
            })*
        }

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $ty),*) -> $result {
            // SAFETY: as above.
            unsafe {
                if is_also_a_layer() {
                    from_table::$name(tables::of_library(), $($arg),*)
                } else {
                    hooked::$name($($arg),*)
                }
            }
        })*

        const HOOKS: &[(&str, *const ())] = &[$((stringify!($name), hooked::$name as *const ())),*];
    };
}

type Status = *mut i32;
type Text = *const c_char;
type List = *const Handle;
type Out = *mut c_void;
type Size = *mut usize;

entry_points! {
    clCreateProgramWithSource(context: Handle, count: u32, strings: *const Text, lengths: *const usize, status: Status) -> Handle = programs::from_text;
    clCreateProgramWithIL(context: Handle, il: *const u8, length: usize, status: Status) -> Handle = programs::from_il;
    clSetProgramSpecializationConstant(program: Handle, id: u32, size: usize, value: *const u8) -> i32 = programs::set_constant;
    clRetainProgram(program: Handle) -> i32 = programs::retain;
    clReleaseProgram(program: Handle) -> i32 = programs::release;
    clBuildProgram(program: Handle, count: u32, devices: List, options: Text, notify: Notify, user: Out) -> i32 = build::build;
    clCompileProgram(program: Handle, count: u32, devices: List, options: Text, header_count: u32, headers: List, names: *const Text, notify: Notify, user: Out) -> i32 = link::compile;
    clLinkProgram(context: Handle, count: u32, devices: List, options: Text, input_count: u32, inputs: List, notify: Notify, user: Out, status: Status) -> Handle = link::link;
    clGetProgramInfo(program: Handle, name: u32, size: usize, out: Out, needed: Size) -> i32 = queries::of_program;
    clGetProgramBuildInfo(program: Handle, device: Handle, name: u32, size: usize, out: Out, needed: Size) -> i32 = queries::of_build;
    clCreateKernel(program: Handle, name: Text, status: Status) -> Handle = kernels::create;
    clCreateKernelsInProgram(program: Handle, room: u32, out: *mut Handle, count: *mut u32) -> i32 = kernels::create_all;
    clCloneKernel(kernel: Handle, status: Status) -> Handle = kernels::clone;
    clRetainKernel(kernel: Handle) -> i32 = kernels::retain;
    clReleaseKernel(kernel: Handle) -> i32 = kernels::release;
    clGetKernelInfo(kernel: Handle, name: u32, size: usize, out: Out, needed: Size) -> i32 = queries::of_kernel;
    clGetKernelWorkGroupInfo(kernel: Handle, device: Handle, name: u32, size: usize, out: Out, needed: Size) -> i32 = queries::of_work_group;
    clGetKernelArgInfo(kernel: Handle, index: u32, name: u32, size: usize, out: Out, needed: Size) -> i32 = queries::of_argument;
    clGetExtensionFunctionAddress(name: Text) -> Handle = extensions::address;
    clGetExtensionFunctionAddressForPlatform(platform: Handle, name: Text) -> Handle = extensions::address_for_platform;
}

/// Whether the preloaded symbols must stand back, because the call will come again through the loader.
fn is_also_a_layer() -> bool {
    static ASKED: Once = Once::new();
    ASKED.call_once(|| {
        // A loader takes its layers at its first call, which this makes sure of.
        if let Some(api) = crate::driver::api_of(tables::of_library()) {
            let mut count: u32 = 0;
            // SAFETY: only the count is asked for.
            unsafe { (api.clGetPlatformIDs)(0, null_mut(), &mut count) };
            setup::report_use();
        }
    });
    FROM_LOADER.get().is_some()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(name: u32, size: usize, out: Out, needed: Size) -> i32 {
    const API_VERSION: u32 = 0x4240;
    const NAME: u32 = 0x4241;
    // SAFETY: the loader vouches for the buffer.
    let reply = unsafe { Reply::new(size, out, needed) };
    match name {
        API_VERSION => reply.with(&100u32.to_ne_bytes()),
        NAME => reply.with(b"spvload\0"),
        _ => CL_INVALID_VALUE,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    count: u32,
    next: *const usize,
    count_out: *mut u32,
    table_out: *mut *const usize,
) -> i32 {
    static OURS: OnceLock<Vec<usize>> = OnceLock::new();
    if next.is_null() || count_out.is_null() || table_out.is_null() {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the loader's table has `count` entries.
    let mut table = unsafe { std::slice::from_raw_parts(next, count as usize) }.to_vec();
    // A layer that is listed twice acts once.
    let mut given = next;
    if FROM_LOADER.set(Table(table.clone())).is_ok() {
        for &(name, hook) in HOOKS {
            if let Some(entry) = tables::slot(name).and_then(|slot| table.get_mut(slot)) {
                *entry = hook as usize;
            }
        }
        given = OURS.get_or_init(|| table).as_ptr();
        setup::report_use();
    }
    // SAFETY: both outputs are the loader's, and not null.
    unsafe { (*count_out, *table_out) = (count, given) };
    CL_SUCCESS
}
