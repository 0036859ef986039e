//! The table of OpenCL's functions, and the search for the library that has them.
//!
//! Every handle carries the table that it came from, so no call depends on a global table.

use std::error::Error as _;
use std::ffi::{OsStr, c_char, c_void};
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use opencl_sys::cl_icd::cl_icd_dispatch;

use super::Raw;

const USUAL_NAMES: &[&str] =
    &["libOpenCL.so.1", "libOpenCL.so", "libmali.so", "libGLES_mali.so", "libPVROCL.so"];

type Out = *mut c_void;
type In = *const c_void;
type Status = *mut i32;
type Destructor = unsafe extern "C" fn(Raw, Out);
pub type EventCallback = unsafe extern "C" fn(Raw, i32, Out);

macro_rules! symbols {
    (
        required { $($name:ident($($arg:ty),*) -> $result:ty;)* }
        optional { $($late:ident($($late_arg:ty),*) -> $late_result:ty;)* }
    ) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($arg),*) -> $result,)*
            $(pub $late: Option<unsafe extern "C" fn($($late_arg),*) -> $late_result>,)*
        }

        impl Api {
            /// Fills a table from `find`, which takes a function's name and its offset in an ICD
            /// dispatch table, and gives its address or null.
            /// The error is the first required function that is missing.
            ///
            /// # Safety
            /// Each address is that of the named OpenCL function, and stays valid for good.
            pub unsafe fn resolve(find: impl Fn(&str, usize) -> *mut c_void) -> Result<Self, &'static str> {
                // SAFETY: each signature is the one in the OpenCL headers.
                unsafe {
                    Ok(Self {
                        $($name: as_function(find(stringify!($name), offset_of!(cl_icd_dispatch, $name))).ok_or(stringify!($name))?,)*
                        $($late: as_function(find(stringify!($late), offset_of!(cl_icd_dispatch, $late))),)*
                    })
                }
            }
        }
    };
}

symbols! {
    required {
        clGetPlatformIDs(u32, *mut Raw, *mut u32) -> i32;
        clGetPlatformInfo(Raw, u32, usize, Out, *mut usize) -> i32;
        clGetDeviceIDs(Raw, u64, u32, *mut Raw, *mut u32) -> i32;
        clGetDeviceInfo(Raw, u32, usize, Out, *mut usize) -> i32;
        clGetExtensionFunctionAddressForPlatform(Raw, *const c_char) -> Out;
        clCreateContext(*const isize, u32, *const Raw, In, Out, Status) -> Raw;
        clGetContextInfo(Raw, u32, usize, Out, *mut usize) -> i32;
        clRetainContext(Raw) -> i32;
        clReleaseContext(Raw) -> i32;
        clCreateProgramWithBinary(Raw, u32, *const Raw, *const usize, *const *const u8, Status, Status) -> Raw;
        clBuildProgram(Raw, u32, *const Raw, *const c_char, In, Out) -> i32;
        clGetProgramInfo(Raw, u32, usize, Out, *mut usize) -> i32;
        clGetProgramBuildInfo(Raw, Raw, u32, usize, Out, *mut usize) -> i32;
        clRetainProgram(Raw) -> i32;
        clReleaseProgram(Raw) -> i32;
        clCreateKernel(Raw, *const c_char, Status) -> Raw;
        clCreateKernelsInProgram(Raw, u32, *mut Raw, *mut u32) -> i32;
        clGetKernelInfo(Raw, u32, usize, Out, *mut usize) -> i32;
        clGetKernelArgInfo(Raw, u32, u32, usize, Out, *mut usize) -> i32;
        clGetKernelWorkGroupInfo(Raw, Raw, u32, usize, Out, *mut usize) -> i32;
        clSetKernelArg(Raw, u32, usize, In) -> i32;
        clReleaseKernel(Raw) -> i32;
        clCreateCommandQueue(Raw, Raw, u64, Status) -> Raw;
        clGetCommandQueueInfo(Raw, u32, usize, Out, *mut usize) -> i32;
        clRetainCommandQueue(Raw) -> i32;
        clReleaseCommandQueue(Raw) -> i32;
        clEnqueueNDRangeKernel(Raw, Raw, u32, *const usize, *const usize, *const usize, u32, *const Raw, *mut Raw) -> i32;
        clEnqueueMarkerWithWaitList(Raw, u32, *const Raw, *mut Raw) -> i32;
        clEnqueueBarrierWithWaitList(Raw, u32, *const Raw, *mut Raw) -> i32;
        clEnqueueReadBuffer(Raw, Raw, u32, usize, usize, Out, u32, *const Raw, *mut Raw) -> i32;
        clEnqueueWriteBuffer(Raw, Raw, u32, usize, usize, In, u32, *const Raw, *mut Raw) -> i32;
        clFlush(Raw) -> i32;
        clFinish(Raw) -> i32;
        clWaitForEvents(u32, *const Raw) -> i32;
        clGetEventInfo(Raw, u32, usize, Out, *mut usize) -> i32;
        clSetEventCallback(Raw, i32, EventCallback, Out) -> i32;
        clReleaseEvent(Raw) -> i32;
        clCreateBuffer(Raw, u64, usize, In, Status) -> Raw;
        clSetMemObjectDestructorCallback(Raw, Destructor, Out) -> i32;
        clReleaseMemObject(Raw) -> i32;
    }
    optional {
        clCreateProgramWithIL(Raw, In, usize, Status) -> Raw;
        clCreateProgramWithSource(Raw, u32, *const *const u8, *const usize, Status) -> Raw;
        clCompileProgram(Raw, u32, *const Raw, *const c_char, u32, *const Raw, *const *const c_char, In, Out) -> i32;
        clLinkProgram(Raw, u32, *const Raw, *const c_char, u32, *const Raw, In, Out, Status) -> Raw;
        clCreateBufferWithProperties(Raw, *const u64, u64, usize, In, Status) -> Raw;
        clGetMemObjectInfo(Raw, u32, usize, Out, *mut usize) -> i32;
        clEnqueueCopyBuffer(Raw, Raw, Raw, usize, usize, usize, u32, *const Raw, *mut Raw) -> i32;
        clEnqueueFillBuffer(Raw, Raw, In, usize, usize, usize, u32, *const Raw, *mut Raw) -> i32;
        clSVMAlloc(Raw, u64, usize, u32) -> Out;
        clCreateUserEvent(Raw, Status) -> Raw;
        clSetUserEventStatus(Raw, i32) -> i32;
        clSVMFree(Raw, Out) -> ();
        clEnqueueSVMMemcpy(Raw, u32, Out, In, usize, u32, *const Raw, *mut Raw) -> i32;
        clEnqueueSVMMemFill(Raw, Out, In, usize, usize, u32, *const Raw, *mut Raw) -> i32;
        clEnqueueSVMMap(Raw, u32, u64, Out, usize, u32, *const Raw, *mut Raw) -> i32;
        clEnqueueSVMUnmap(Raw, Out, u32, *const Raw, *mut Raw) -> i32;
        clSetKernelArgSVMPointer(Raw, u32, In) -> i32;
        clSetKernelExecInfo(Raw, u32, usize, In) -> i32;
        clGetKernelSubGroupInfo(Raw, Raw, u32, usize, In, usize, Out, *mut usize) -> i32;
    }
}

/// # Safety
/// `address` is null, or that of a function whose pointer type is `F`.
pub(super) unsafe fn as_function<F: Copy>(address: *mut c_void) -> Option<F> {
    // SAFETY: the caller vouches for the type, and the address is not null.
    (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
}

impl Api {
    /// The table of the process's OpenCL library, or why there is none.
    pub fn of_system() -> Result<&'static Self, String> {
        static API: OnceLock<Api> = OnceLock::new();
        match API.get() {
            Some(api) => Ok(api),
            None => load().map(|api| API.get_or_init(|| api)),
        }
    }

    fn of_library(library: Library) -> Result<Self, &'static str> {
        // SAFETY: a symbol with an OpenCL function's name is that function.
        let api = unsafe {
            Self::resolve(|name, _| match library.get::<*mut c_void>(name) {
                Ok(symbol) => symbol.into_raw(),
                Err(_) => std::ptr::null_mut(),
            })
        }?;
        // Drivers keep threads, so the library is never closed.
        std::mem::forget(library);
        Ok(api)
    }
}

fn load() -> Result<Api, String> {
    // A library that the user chose is never replaced by another behind their back.
    if let Some(paths) = std::env::var_os("OPENCL_DYLIB_PATH").filter(|paths| !paths.is_empty()) {
        let paths = paths.as_bytes().split(|&byte| byte == b';').filter(|path| !path.is_empty());
        return first_usable(paths.map(OsStr::from_bytes)).map_err(|causes| {
            format!("OPENCL_DYLIB_PATH names no usable OpenCL library: {}", causes.join("; "))
        });
    }
    let in_process = match Api::of_library(Library::this()) {
        Ok(api) => return Ok(api),
        Err("clGetPlatformIDs") => String::new(),
        Err(missing) => format!("the OpenCL in this process lacks {missing}; "),
    };
    first_usable(USUAL_NAMES.iter().map(OsStr::new)).map_err(|mut causes| {
        // The first name is the usual one, so its failure is always shown. The rarer names are
        // shown only if they exist and still fail.
        let rarer = causes.split_off(1);
        causes.extend(rarer.into_iter().filter(|cause| !cause.contains("No such file")));
        format!(
            "no usable OpenCL library: {in_process}{}; install an ICD loader (Debian: ocl-icd-libopencl1) or set OPENCL_DYLIB_PATH",
            causes.join("; ")
        )
    })
}

fn first_usable<'a>(names: impl Iterator<Item = &'a OsStr>) -> Result<Api, Vec<String>> {
    let mut causes: Vec<String> = Vec::new();
    for name in names {
        // SAFETY: loading runs the library's initialisers, which is what using OpenCL means.
        match unsafe { Library::open(Some(name), RTLD_NOW | RTLD_LOCAL) }.map(Api::of_library) {
            Ok(Ok(api)) => return Ok(api),
            Ok(Err(missing)) => causes.push(format!("{} lacks {missing}", name.display())),
            Err(error) => causes.push(dlerror_text(&error)),
        }
    }
    Err(causes)
}

/// What `dlerror` said.
pub(super) fn dlerror_text(error: &libloading::Error) -> String {
    match error.source() {
        Some(reason) => reason.to_string(),
        None => error.to_string(),
    }
}
