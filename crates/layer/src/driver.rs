//! OpenCL's shapes as Rust values, and the calls that the layer makes for itself.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use spvload::opencl3::device::{CL_DEVICE_PARENT_DEVICE, CL_DEVICE_PLATFORM};
use spvload::opencl3::error_codes::{CL_INVALID_VALUE, CL_SUCCESS};
use spvload::opencl3::program::{CL_PROGRAM_BUILD_STATUS, CL_PROGRAM_DEVICES};
use spvload::unstable::cl;
use spvload::unstable::program::Answer;

use crate::entry::beneath;
use crate::tables::{self, Table};

const CL_CONTEXT_DEVICES: u32 = 0x1081;

/// A handle that the host or the driver gave. The driver checks it, as it would without the layer.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handle(pub usize);

pub type Notify = Option<unsafe extern "C" fn(Handle, *mut c_void)>;

impl Handle {
    pub const NULL: Self = Self(0);

    pub fn of(raw: cl::Raw) -> Self {
        Self(raw as usize)
    }

    pub fn borrowed(&self) -> cl::Borrowed<'_> {
        // SAFETY: the host holds its handles for the length of its call.
        unsafe { cl::Borrowed::new(self.0 as cl::Raw) }
    }
}

pub fn api_of(table: &Table) -> Option<cl::Api> {
    // SAFETY: each slot holds the function of its name, in a library that stays loaded.
    unsafe { cl::Api::resolve(|name| table.at(tables::slot(name))) }.ok()
}

pub fn api() -> Option<&'static cl::Api> {
    static API: OnceLock<Option<cl::Api>> = OnceLock::new();
    API.get_or_init(|| api_of(tables::beneath())).as_ref()
}

/// The host's room for the answer to a query.
pub struct Reply {
    pub size: usize,
    pub out: *mut c_void,
    needed: *mut usize,
}

impl Reply {
    /// # Safety
    /// `out` is null or has `size` bytes, and `needed` is null or can be written.
    pub unsafe fn new(size: usize, out: *mut c_void, needed: *mut usize) -> Self {
        Self { size, out, needed }
    }

    /// Reports the answer's size, and gives whether it fits.
    pub fn takes(&self, size: usize) -> bool {
        // SAFETY: as `new` requires.
        unsafe { put(self.needed, size) };
        self.out.is_null() || self.size >= size
    }

    pub fn with(&self, bytes: &[u8]) -> i32 {
        if !self.takes(bytes.len()) {
            return CL_INVALID_VALUE;
        }
        if !self.out.is_null() {
            // SAFETY: as `new` requires, and the bytes fit.
            unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), self.out.cast(), bytes.len()) };
        }
        CL_SUCCESS
    }

    pub fn with_words(&self, words: impl IntoIterator<Item = usize>) -> i32 {
        self.with(&words.into_iter().flat_map(usize::to_ne_bytes).collect::<Vec<u8>>())
    }

    pub fn with_answer(&self, answer: &Answer) -> i32 {
        match answer {
            Ok(bytes) => self.with(bytes),
            Err(code) => *code,
        }
    }
}

/// # Safety
/// `out` is null, or can be written.
pub unsafe fn put<T>(out: *mut T, value: T) {
    if !out.is_null() {
        // SAFETY: the caller vouches for it.
        unsafe { out.write(value) };
    }
}

/// A list as OpenCL passes one. There is none if its count and its pointer disagree.
///
/// # Safety
/// `start` is null, or has `count` items for the length of the call.
pub unsafe fn list<'a, T>(count: u32, start: *const T) -> Option<&'a [T]> {
    match (count, start.is_null()) {
        (0, true) => Some(&[]),
        (0, false) | (_, true) => None,
        // SAFETY: the caller vouches for it.
        _ => Some(unsafe { std::slice::from_raw_parts(start, count as usize) }),
    }
}

/// # Safety
/// `text` is null, or a C string.
pub unsafe fn string(text: *const c_char) -> Option<CString> {
    // SAFETY: the caller vouches for it.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_owned())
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
