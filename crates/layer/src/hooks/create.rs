//! Creating, specialising, retaining and releasing programs.

use std::ffi::c_char;
use std::sync::Arc;

use spvload::opencl3::error_codes::{CL_INVALID_VALUE, CL_SUCCESS};
use spvload::spirv::{ScanError, Spirv};

use crate::driver::beneath;
use crate::driver::values::{Handle, put};
use crate::programs::program::{Origin, Stage, find, record};
use crate::programs::setup;

pub unsafe fn clCreateProgramWithSource(
    context: Handle,
    count: u32,
    strings: *const *const c_char,
    lengths: *const usize,
    status: *mut i32,
) -> Option<Handle> {
    setup::pipeline()?;
    // SAFETY: the arguments are the host's.
    let front = unsafe { beneath::clCreateProgramWithSource(context, count, strings, lengths, status) };
    record(front, context, Origin::OpenClC, Stage::Driver);
    Some(front)
}

pub unsafe fn clCreateProgramWithIL(
    context: Handle,
    il: *const u8,
    length: usize,
    status: *mut i32,
) -> Option<Handle> {
    // SAFETY: the arguments are the host's.
    unsafe {
        scan_and_create(context, il, length, status, || {
            beneath::clCreateProgramWithIL(context, il, length, status)
        })
    }
}

/// # Safety
/// The pointers are the host's, for `clCreateProgramWithIL`.
pub unsafe fn scan_and_create(
    context: Handle,
    il: *const u8,
    length: usize,
    status: *mut i32,
    create: impl FnOnce() -> Handle,
) -> Option<Handle> {
    setup::pipeline().filter(|_| !il.is_null() && length > 0)?;
    // SAFETY: the host vouches for the length.
    let il = unsafe { std::slice::from_raw_parts(il, length) };
    let is_spirv = il.starts_with(b"\x03\x02\x23\x07") || il.starts_with(b"\x07\x23\x02\x03");
    match Spirv::parse(il.to_vec()) {
        Ok(module) => {
            let front = create();
            record(front, context, Origin::Spirv(Arc::new(module)), Stage::Driver);
            Some(front)
        }
        // Another kind of IL may be one that the driver knows.
        Err(refusal) if is_spirv && refusal != ScanError::TooLarge => {
            log::error!("clCreateProgramWithIL: {refusal}");
            // SAFETY: the output is the host's.
            unsafe { put(status, CL_INVALID_VALUE) };
            Some(Handle::NULL)
        }
        Err(_) => None,
    }
}

pub unsafe fn clSetProgramSpecializationConstant(
    front: Handle,
    id: u32,
    size: usize,
    value: *const u8,
) -> Option<i32> {
    let program = find(front)?;
    // A compile that was deferred must have the values that were set before it.
    if matches!(program.stage(), Stage::Compiled(_)) {
        let _ = program.catch_up();
    }
    // SAFETY: the arguments are the host's.
    let status = unsafe { beneath::clSetProgramSpecializationConstant(front, id, size, value) };
    if status == CL_SUCCESS && !value.is_null() {
        // SAFETY: the driver has read as much.
        program.state().constants.insert(id, unsafe { std::slice::from_raw_parts(value, size) }.to_vec());
    }
    Some(status)
}

pub fn clRetainProgram(front: Handle) -> Option<i32> {
    find(front)?.state().references += 1;
    None
}

pub fn clReleaseProgram(front: Handle) -> Option<i32> {
    find(front)?.count_down(|state| &mut state.references);
    None
}
