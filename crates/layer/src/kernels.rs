//! The kernels of known programs. One that was served keeps its front alive, as the driver's own would.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::sync::{Arc, Mutex};

use spvload::opencl3::error_codes::{CL_INVALID_PROGRAM_EXECUTABLE, CL_INVALID_VALUE, CL_SUCCESS};

use crate::driver::{Handle, put, string};
use crate::entry::beneath;
use crate::programs::{self, Program, Stage};
use crate::served::Served;
use crate::setup::lock;

/// Each with the number of the host's references.
static KERNELS: Mutex<BTreeMap<Handle, (Kernel, u32)>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Kernel {
    pub program: Arc<Program>,
    pub served: Option<Arc<Served>>,
}

pub fn find(handle: Handle) -> Option<Kernel> {
    lock(&KERNELS).get(&handle).map(|(kernel, _)| kernel.clone())
}

impl Kernel {
    /// What a kernel of this program would be, or `None` if the program can have none.
    fn of(program: Arc<Program>) -> Option<Self> {
        match program.stage() {
            Stage::Driver => Some(Self { program, served: None }),
            Stage::Served(served) => Some(Self { program, served: Some(served) }),
            Stage::Building | Stage::Compiled(_) | Stage::Failed(_) => None,
        }
    }

    /// The driver's program that it comes from.
    fn source(&self, name: &CStr) -> Handle {
        self.served.as_ref().map_or(self.program.front, |served| served.program_of(name))
    }

    fn record(&self, handle: Handle) -> Handle {
        if handle != Handle::NULL {
            self.program.state().kernels += 1;
            if self.served.is_some() {
                // SAFETY: the host holds the front, or a kernel that does.
                unsafe { beneath::clRetainProgram(self.program.front) };
            }
            lock(&KERNELS).insert(handle, (self.clone(), 1));
        }
        handle
    }
}

pub unsafe fn create(front: Handle, name: *const c_char, status: *mut i32) -> Option<Handle> {
    let kernel = Kernel::of(programs::find(front)?);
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

pub unsafe fn create_all(front: Handle, room: u32, out: *mut Handle, count_out: *mut u32) -> Option<i32> {
    let Some(kernel) = Kernel::of(programs::find(front)?) else { return Some(CL_INVALID_PROGRAM_EXECUTABLE) };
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

pub unsafe fn clone(handle: Handle, status: *mut i32) -> Option<Handle> {
    // SAFETY: the arguments are the host's.
    Some(find(handle)?.record(unsafe { beneath::clCloneKernel(handle, status) }))
}

pub fn retain(handle: Handle) -> Option<i32> {
    lock(&KERNELS).get_mut(&handle)?.1 += 1;
    None
}

pub fn release(handle: Handle) -> Option<i32> {
    let mut kernels = lock(&KERNELS);
    let (_, references) = kernels.get_mut(&handle)?;
    *references -= 1;
    if *references > 0 {
        return None;
    }
    let (kernel, _) = kernels.remove(&handle)?;
    drop(kernels);
    kernel.program.count_down(|state| &mut state.kernels);
    // SAFETY: these are the host's last reference to the kernel, and the kernel's own to its front.
    unsafe {
        let status = beneath::clReleaseKernel(handle);
        if kernel.served.is_some() {
            beneath::clReleaseProgram(kernel.program.front);
        }
        Some(status)
    }
}
