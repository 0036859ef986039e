//! OpenCL's handles, lists and output parameters as Rust values.

use std::ffi::{CStr, CString, c_char, c_void};

use spvload::opencl3::error_codes::{CL_INVALID_VALUE, CL_SUCCESS};
use spvload::unstable::{cl, program};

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

    pub fn with_answer(&self, answer: &program::Reply) -> i32 {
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
