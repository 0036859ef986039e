//! Extension functions that make or take a program. A host gets them by address, past any layer.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::panic::catch_unwind;

use spvload::opencl3::error_codes::{CL_INVALID_CONTEXT, CL_INVALID_PROGRAM, CL_SUCCESS};

use super::create::scan_and_create;
use crate::driver::values::{Handle, put, string};
use crate::driver::{beneath, facts};
use crate::programs::program::{self, Stage};

const CREATE_WITH_IL: &CStr = c"clCreateProgramWithILKHR";

/// The function of the platform that these devices belong to, if it has one.
fn driver_function(devices: Option<Vec<Handle>>, name: &CStr) -> Option<*const c_void> {
    let platform = facts::platform_of(*devices?.first()?)?;
    // SAFETY: the platform is the driver's, and the name is a C string.
    let address = unsafe { beneath::clGetExtensionFunctionAddressForPlatform(platform, name.as_ptr()) };
    (address != Handle::NULL).then_some(address.0 as *const c_void)
}

unsafe extern "C" fn create_with_il(
    context: Handle,
    il: *const u8,
    length: usize,
    status: *mut i32,
) -> Handle {
    type Create = unsafe extern "C" fn(Handle, *const u8, usize, *mut i32) -> Handle;
    // SAFETY: the function has this signature, and the arguments are the host's.
    unsafe {
        let Some(address) = driver_function(facts::devices_of_context(context), CREATE_WITH_IL) else {
            put(status, CL_INVALID_CONTEXT);
            return Handle::NULL;
        };
        let create = || transmute::<*const c_void, Create>(address)(context, il, length, status);
        let scanned = catch_unwind(|| scan_and_create(context, il, length, status, create));
        scanned.ok().flatten().unwrap_or_else(create)
    }
}

/// Each takes a device or a queue, then a program, and then arguments that fit a word.
macro_rules! taking_a_program {
    ($($name:literal($($rest:ident)*);)*) => {
        const WRAPPERS: &[(&CStr, *const ())] = &[(CREATE_WITH_IL, create_with_il as *const ()), $({
            unsafe extern "C" fn wrapper(first: Handle, front: Handle, $($rest: usize),*) -> i32 {
                type Function = unsafe extern "C" fn(Handle, Handle, $($rest: usize),*) -> i32;
                let Some(address) = driver_function(facts::devices_of_program(front), $name) else {
                    return CL_INVALID_PROGRAM;
                };
                // SAFETY: the function has this signature, and the arguments are the host's.
                let call = |program: Handle| unsafe { transmute::<*const c_void, Function>(address)(first, program, $($rest),*) };
                let Some(Stage::Served(served)) = program::find(front).map(|program| program.stage()) else {
                    return call(front);
                };
                // After a parallel build, one of the parts has what is named.
                let mut status = CL_INVALID_PROGRAM;
                for program in served.programs() {
                    status = call(program);
                    if status == CL_SUCCESS {
                        break;
                    }
                }
                status
            }
            ($name, wrapper as *const ())
        }),*];
    };
}

taking_a_program! {
    c"clGetDeviceFunctionPointerINTEL"(name out);
    c"clGetDeviceGlobalVariablePointerINTEL"(name size out);
    c"clEnqueueReadGlobalVariableINTEL"(name blocking size offset data count waits event);
    c"clEnqueueWriteGlobalVariableINTEL"(name blocking size offset data count waits event);
    c"clEnqueueReadHostPipeINTEL"(name blocking data size count waits event);
    c"clEnqueueWriteHostPipeINTEL"(name blocking data size count waits event);
}

/// # Safety
/// `name` is null, or a C string.
unsafe fn wrap(name: *const c_char, find: impl FnOnce() -> Handle) -> Option<Handle> {
    // SAFETY: the caller vouches for it.
    let name = unsafe { string(name) }?;
    let &(_, wrapper) = WRAPPERS.iter().find(|(known, _)| **known == *name)?;
    (find() != Handle::NULL).then_some(Handle(wrapper as usize))
}

pub unsafe fn clGetExtensionFunctionAddress(name: *const c_char) -> Option<Handle> {
    // SAFETY: the name is the host's.
    unsafe { wrap(name, || beneath::clGetExtensionFunctionAddress(name)) }
}

pub unsafe fn clGetExtensionFunctionAddressForPlatform(
    platform: Handle,
    name: *const c_char,
) -> Option<Handle> {
    // SAFETY: the arguments are the host's.
    unsafe { wrap(name, || beneath::clGetExtensionFunctionAddressForPlatform(platform, name)) }
}
