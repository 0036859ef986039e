//! What the layer asks the driver for its own use.

use std::ffi::c_void;
use std::ptr::null_mut;

use spvload::opencl3::device::{CL_DEVICE_PARENT_DEVICE, CL_DEVICE_PLATFORM};
use spvload::opencl3::error_codes::CL_SUCCESS;
use spvload::opencl3::program::{CL_PROGRAM_BUILD_STATUS, CL_PROGRAM_DEVICES, CL_PROGRAM_KERNEL_NAMES};
use spvload::unstable::cl;

use super::beneath;
use super::tables;
use super::values::Handle;

const CL_CONTEXT_DEVICES: u32 = 0x1081;

pub fn api() -> Option<&'static cl::Api> {
    tables::beneath().api()
}

fn ask(query: impl Fn(usize, *mut c_void, *mut usize) -> i32) -> Option<Vec<u8>> {
    let mut size: usize = 0;
    (query(0, null_mut(), &mut size) == CL_SUCCESS).then_some(())?;
    let mut bytes: Vec<u8> = vec![0; size];
    (size == 0 || query(size, bytes.as_mut_ptr().cast(), null_mut()) == CL_SUCCESS).then_some(bytes)
}

fn handles(bytes: &[u8]) -> Vec<Handle> {
    bytes.as_chunks().0.iter().map(|word| Handle(usize::from_ne_bytes(*word))).collect()
}

pub fn ask_program(program: Handle, name: u32) -> Option<Vec<u8>> {
    // SAFETY: `ask` passes a buffer of the stated size.
    ask(|size, out, needed| unsafe { beneath::clGetProgramInfo(program, name, size, out, needed) })
}

pub fn ask_kernel(kernel: Handle, name: u32) -> Option<Vec<u8>> {
    // SAFETY: as above.
    ask(|size, out, needed| unsafe { beneath::clGetKernelInfo(kernel, name, size, out, needed) })
}

/// For people to read. A name that holds a semicolon comes out as two.
pub fn kernel_names(program: Handle) -> Vec<String> {
    let list = ask_program(program, CL_PROGRAM_KERNEL_NAMES).unwrap_or_default();
    String::from_utf8_lossy(&list)
        .split([';', '\0'])
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect()
}

pub fn devices_of_program(program: Handle) -> Option<Vec<Handle>> {
    Some(handles(&ask_program(program, CL_PROGRAM_DEVICES)?))
}

pub fn devices_of_context(context: Handle) -> Option<Vec<Handle>> {
    let get = api()?.clGetContextInfo;
    // SAFETY: as above.
    let bytes =
        ask(|size, out, needed| unsafe { get(context.0 as cl::Raw, CL_CONTEXT_DEVICES, size, out, needed) });
    Some(handles(&bytes?))
}

/// An answer of `clGetDeviceInfo` that is a handle.
fn handle_of_device(device: Handle, name: u32) -> Option<Handle> {
    let get = api()?.clGetDeviceInfo;
    // SAFETY: as above.
    let bytes = ask(|size, out, needed| unsafe { get(device.0 as cl::Raw, name, size, out, needed) });
    handles(&bytes?).pop().filter(|&found| found != Handle::NULL)
}

pub fn platform_of(device: Handle) -> Option<Handle> {
    handle_of_device(device, CL_DEVICE_PLATFORM)
}

/// The one of a program's devices that `device` stands for. PoCL lists a parent in place of its
/// sub-devices, and takes either.
pub fn as_listed(program: Handle, device: Handle) -> Handle {
    let listed = devices_of_program(program).unwrap_or_default();
    // SAFETY: only the size is asked for.
    let is_taken = || unsafe {
        beneath::clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_STATUS, 0, null_mut(), &mut 0)
            == CL_SUCCESS
    };
    if device == Handle::NULL || listed.contains(&device) || !is_taken() {
        return device;
    }
    let mut ancestors =
        std::iter::successors(Some(device), |&own| handle_of_device(own, CL_DEVICE_PARENT_DEVICE));
    ancestors.find(|ancestor| listed.contains(ancestor)).unwrap_or(device)
}
