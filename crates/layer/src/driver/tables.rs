//! Where the functions beneath are: in the table that an ICD loader gives a layer, or, under
//! `LD_PRELOAD`, in the library that the host is linked to.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

/// The positions in `cl_icd_dispatch` of the functions that the layer and the core call.
const SLOTS: &[(usize, &str)] = &[
    (0, "clGetPlatformIDs"),
    (1, "clGetPlatformInfo"),
    (2, "clGetDeviceIDs"),
    (3, "clGetDeviceInfo"),
    (4, "clCreateContext"),
    (6, "clRetainContext"),
    (7, "clReleaseContext"),
    (8, "clGetContextInfo"),
    (9, "clCreateCommandQueue"),
    (10, "clRetainCommandQueue"),
    (11, "clReleaseCommandQueue"),
    (12, "clGetCommandQueueInfo"),
    (14, "clCreateBuffer"),
    (18, "clReleaseMemObject"),
    (26, "clCreateProgramWithSource"),
    (27, "clCreateProgramWithBinary"),
    (28, "clRetainProgram"),
    (29, "clReleaseProgram"),
    (30, "clBuildProgram"),
    (32, "clGetProgramInfo"),
    (33, "clGetProgramBuildInfo"),
    (34, "clCreateKernel"),
    (35, "clCreateKernelsInProgram"),
    (36, "clRetainKernel"),
    (37, "clReleaseKernel"),
    (38, "clSetKernelArg"),
    (39, "clGetKernelInfo"),
    (40, "clGetKernelWorkGroupInfo"),
    (41, "clWaitForEvents"),
    (42, "clGetEventInfo"),
    (43, "clRetainEvent"),
    (44, "clReleaseEvent"),
    (46, "clFlush"),
    (47, "clFinish"),
    (48, "clEnqueueReadBuffer"),
    (49, "clEnqueueWriteBuffer"),
    (59, "clEnqueueNDRangeKernel"),
    (65, "clGetExtensionFunctionAddress"),
    (81, "clSetEventCallback"),
    (83, "clSetMemObjectDestructorCallback"),
    (98, "clCompileProgram"),
    (99, "clLinkProgram"),
    (101, "clGetKernelArgInfo"),
    (105, "clEnqueueMarkerWithWaitList"),
    (106, "clEnqueueBarrierWithWaitList"),
    (107, "clGetExtensionFunctionAddressForPlatform"),
    (126, "clSVMAlloc"),
    (127, "clSVMFree"),
    (129, "clEnqueueSVMMemcpy"),
    (130, "clEnqueueSVMMemFill"),
    (131, "clEnqueueSVMMap"),
    (132, "clEnqueueSVMUnmap"),
    (134, "clSetKernelArgSVMPointer"),
    (135, "clSetKernelExecInfo"),
    (137, "clCloneKernel"),
    (138, "clCreateProgramWithIL"),
    (142, "clGetKernelSubGroupInfo"),
    (145, "clSetProgramSpecializationConstant"),
];

/// Addresses by position. A missing function has 0.
pub struct Table(pub Vec<usize>);

/// Set once an ICD loader has taken this library as a layer.
pub static FROM_LOADER: OnceLock<Table> = OnceLock::new();

/// The position of a function. The layer's own names are checked as it is compiled.
pub const fn slot(name: &str) -> Option<usize> {
    let mut at: usize = 0;
    while at < SLOTS.len() {
        if SLOTS[at].1.as_bytes().eq_ignore_ascii_case(name.as_bytes()) {
            return Some(SLOTS[at].0);
        }
        at += 1;
    }
    None
}

impl Table {
    pub fn at(&self, slot: Option<usize>) -> *mut c_void {
        slot.and_then(|slot| self.0.get(slot)).map_or(null_mut(), |&address| address as *mut c_void)
    }
}

pub fn beneath() -> &'static Table {
    FROM_LOADER.get().unwrap_or_else(of_library)
}

/// The functions that the host would have called, had this library not been preloaded.
pub fn of_library() -> &'static Table {
    static TABLE: OnceLock<Table> = OnceLock::new();
    TABLE.get_or_init(|| {
        let mut table: Vec<usize> = vec![0; SLOTS.last().map_or(0, |last| last.0 + 1)];
        let Some(library) = opencl_library() else { return Table(table) };
        for &(slot, name) in SLOTS {
            table[slot] = symbol(library, &CString::new(name).unwrap_or_default()) as usize;
        }
        Table(table)
    })
}

fn symbol(library: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: `library` is from `dlopen`, or is `RTLD_NEXT`.
    unsafe { libc::dlsym(library, name.as_ptr()) }
}

/// A Python module's libraries are loaded privately, where `RTLD_NEXT` does not look.
fn opencl_library() -> Option<*mut c_void> {
    let has_opencl = |library: &*mut c_void| !symbol(*library, c"clGetPlatformIDs").is_null();
    let open = |path: CString| {
        // SAFETY: the library is loaded already, so no code runs.
        Some(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD) })
            .filter(|library| !library.is_null())
    };
    Some(libc::RTLD_NEXT)
        .filter(has_opencl)
        .or_else(|| loaded_libraries().into_iter().filter_map(open).find(has_opencl))
}

/// In the order of their loading, in which an ICD loader comes before its drivers.
fn loaded_libraries() -> Vec<CString> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker describes a library, and `paths` is the list below.
        let (path, paths) =
            unsafe { (CStr::from_ptr((*info).dlpi_name), &mut *paths.cast::<Vec<CString>>()) };
        paths.extend(Some(path.to_owned()).filter(|path| !path.is_empty()));
        0
    }
    let mut paths: Vec<CString> = Vec::new();
    // SAFETY: `note` takes the list, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    paths
}
