//! Answers about programs and kernels, as the driver would give them had it built the front.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;

use spvload::opencl3::error_codes::{
    CL_INVALID_DEVICE, CL_INVALID_PROGRAM_EXECUTABLE, CL_INVALID_VALUE, CL_SUCCESS,
};
use spvload::opencl3::kernel::{
    CL_KERNEL_ATTRIBUTES, CL_KERNEL_FUNCTION_NAME, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
    CL_KERNEL_PROGRAM,
};
use spvload::opencl3::program::*;
use spvload::unstable::program::KernelAnswers;

use crate::driver::beneath::{self, Out, Size};
use crate::driver::facts;
use crate::driver::values::{Handle, Reply};
use crate::programs::kernel;
use crate::programs::program::{self, Origin, Program, Stage};
use crate::programs::served::Served;

pub unsafe fn clGetProgramInfo(front: Handle, name: u32, size: usize, out: Out, needed: Size) -> Option<i32> {
    let program = program::find(front)?;
    // SAFETY: the arguments are the host's.
    let reply = unsafe { Reply::new(size, out, needed) };
    let is_about_binaries = matches!(name, CL_PROGRAM_BINARY_SIZES | CL_PROGRAM_BINARIES);
    match (program.stage(), name) {
        (Stage::Driver | Stage::Building, _) => None,
        (Stage::Compiled(_), _) => {
            if is_about_binaries {
                let _ = program.catch_up();
            }
            None
        }
        (
            stage,
            CL_PROGRAM_CONTEXT
            | CL_PROGRAM_NUM_DEVICES
            | CL_PROGRAM_DEVICES
            | CL_PROGRAM_SOURCE
            | CL_PROGRAM_IL,
        ) => of_origin(&program, &stage, name, &reply),
        (Stage::Served(served), CL_PROGRAM_REFERENCE_COUNT) => {
            let state = program.state();
            Some(reply.with(
                &(state.references + if served.kernels_count { state.kernels } else { 0 }).to_ne_bytes(),
            ))
        }
        (Stage::Served(served), _) if is_about_binaries => match served.binaries() {
            Ok(binaries) => of_binaries(&program, &served.call.devices, binaries, name, &reply),
            Err(code) => Some(*code),
        },
        (Stage::Served(served), _) => Some(reply.with_answer(&served.ask(name))),
        (Stage::Failed(_), _) if is_about_binaries => of_binaries(&program, &[], &[], name, &reply),
        (Stage::Failed(_), CL_PROGRAM_NUM_KERNELS | CL_PROGRAM_KERNEL_NAMES) => {
            Some(CL_INVALID_PROGRAM_EXECUTABLE)
        }
        (Stage::Failed(_), _) => None,
    }
}

/// What a program was made from. The driver knows that, except for a stand-in, which it never linked.
fn of_origin(program: &Program, stage: &Stage, name: u32, reply: &Reply) -> Option<i32> {
    let Origin::StandIn(devices) = &program.origin else { return None };
    match (name, stage) {
        (CL_PROGRAM_NUM_DEVICES, _) => Some(reply.with(&(devices.len() as u32).to_ne_bytes())),
        (CL_PROGRAM_DEVICES, _) => Some(reply.with_words(devices.iter().map(|device| device.0))),
        (CL_PROGRAM_SOURCE, Stage::Served(served)) => Some(reply.with_answer(&served.ask(name))),
        (CL_PROGRAM_SOURCE, _) => Some(reply.with(b"\0")),
        _ => None,
    }
}

/// `binaries` are those of the devices in `built`. The program's other devices have none.
fn of_binaries(
    program: &Program,
    built: &[Handle],
    binaries: &[Vec<u8>],
    name: u32,
    reply: &Reply,
) -> Option<i32> {
    let devices = program.devices()?;
    let binary_of = |device: &Handle| built.iter().zip(binaries).find(|(own, _)| *own == device);
    let binaries = devices.iter().map(|device| binary_of(device).map_or(&[][..], |(_, binary)| binary));
    if name == CL_PROGRAM_BINARY_SIZES {
        return Some(reply.with_words(binaries.map(<[u8]>::len)));
    }
    if !reply.takes(size_of_val(&*devices)) {
        return Some(CL_INVALID_VALUE);
    }
    for (at, binary) in binaries.enumerate().filter(|(_, binary)| !binary.is_empty() && !reply.out.is_null())
    {
        // SAFETY: the host gives a pointer for each device, which is null or has room for its binary.
        unsafe { Reply::new(binary.len(), *reply.out.cast::<*mut c_void>().add(at), std::ptr::null_mut()) }
            .with(binary);
    }
    Some(CL_SUCCESS)
}

pub unsafe fn clGetProgramBuildInfo(
    front: Handle,
    device: Handle,
    name: u32,
    size: usize,
    out: Out,
    needed: Size,
) -> Option<i32> {
    let program = program::find(front)?;
    // SAFETY: the arguments are the host's.
    let reply = unsafe { Reply::new(size, out, needed) };
    let is_stand_in = matches!(program.origin, Origin::StandIn(_));
    let (stage, salted) = (program.stage(), program.state().salted.clone());
    if let Some(call) = salted.filter(|call| {
        name == CL_PROGRAM_BUILD_OPTIONS && call.position(facts::as_listed(front, device)).is_some()
    }) {
        return Some(reply.with(call.options().to_bytes_with_nul()));
    }
    let (call, status, binary_type, log): (_, i32, u32, &[u8]) = match &stage {
        Stage::Driver => return None,
        Stage::Building => {
            return (name == CL_PROGRAM_BUILD_STATUS)
                .then(|| reply.with(&CL_BUILD_IN_PROGRESS.to_ne_bytes()));
        }
        Stage::Compiled(object) if !object.is_deferred => return None,
        Stage::Compiled(object) => {
            (&object.call, CL_BUILD_SUCCESS, CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT, b"\0")
        }
        Stage::Failed(failure) => (&failure.call, CL_BUILD_ERROR, CL_PROGRAM_BINARY_TYPE_NONE, &failure.log),
        Stage::Served(served) => (&served.call, CL_BUILD_SUCCESS, CL_PROGRAM_BINARY_TYPE_EXECUTABLE, b"\0"),
    };
    let Some(position) = call.position(facts::as_listed(front, device)) else {
        return is_stand_in.then_some(CL_INVALID_DEVICE);
    };
    // The program that kernels come from may have had other options: its objects' too, or other folders of headers.
    if let Stage::Served(served) = &stage
        && name != CL_PROGRAM_BUILD_OPTIONS
    {
        return Some(reply.with_answer(&served.ask_build(position, name)));
    }
    match name {
        CL_PROGRAM_BUILD_STATUS => Some(reply.with(&status.to_ne_bytes())),
        CL_PROGRAM_BINARY_TYPE => Some(reply.with(&binary_type.to_ne_bytes())),
        CL_PROGRAM_BUILD_OPTIONS => Some(reply.with(call.options().to_bytes_with_nul())),
        CL_PROGRAM_BUILD_LOG => Some(reply.with(log)),
        _ => None,
    }
}

fn name_of(kernel: Handle) -> Option<CString> {
    Some(CStr::from_bytes_until_nul(&facts::ask_kernel(kernel, CL_KERNEL_FUNCTION_NAME)?).ok()?.to_owned())
}

fn answers_of(served: &Served, kernel: Handle) -> Option<&KernelAnswers> {
    served.kernel_answers(&name_of(kernel)?)
}

pub unsafe fn clGetKernelInfo(handle: Handle, name: u32, size: usize, out: Out, needed: Size) -> Option<i32> {
    let kernel = kernel::find(handle)?;
    // SAFETY: the arguments are the host's.
    let (served, reply) = (kernel.served?, unsafe { Reply::new(size, out, needed) });
    match name {
        CL_KERNEL_PROGRAM => Some(reply.with_words([kernel.program.front.0])),
        CL_KERNEL_ATTRIBUTES => Some(reply.with_answer(&answers_of(&served, handle)?.attributes)),
        _ => None,
    }
}

pub unsafe fn clGetKernelWorkGroupInfo(
    handle: Handle,
    device: Handle,
    name: u32,
    size: usize,
    out: Out,
    needed: Size,
) -> Option<i32> {
    if name != CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE {
        return None;
    }
    let kernel = kernel::find(handle)?;
    let served = kernel.served?;
    // SAFETY: only the size is asked for.
    let status = unsafe { beneath::clGetKernelWorkGroupInfo(handle, device, name, 0, null_mut(), &mut 0) };
    let position = match device {
        _ if status != CL_SUCCESS => return None,
        Handle::NULL => 0,
        _ => served.call.position(facts::as_listed(kernel.program.front, device))?,
    };
    let answer = served.group_multiple(position, &name_of(handle)?)?;
    // SAFETY: the arguments are the host's.
    Some(unsafe { Reply::new(size, out, needed) }.with_answer(&answer))
}

pub unsafe fn clGetKernelArgInfo(
    handle: Handle,
    index: u32,
    name: u32,
    size: usize,
    out: Out,
    needed: Size,
) -> Option<i32> {
    let served = kernel::find(handle)?.served?;
    let kernel = answers_of(&served, handle)?;
    let answer = kernel.arguments.get(index as usize).unwrap_or(&kernel.no_argument).get(&name)?;
    // SAFETY: the arguments are the host's.
    Some(unsafe { Reply::new(size, out, needed) }.with_answer(answer))
}
