//! Ownership of driver handles, and the two shapes that OpenCL calls come in.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use super::api::Api;
use super::{ClError, ClResult, check};

/// Any OpenCL handle.
pub type Raw = *mut c_void;

static EXITING: AtomicBool = AtomicBool::new(false);

/// Whether the process has begun to exit, so that the driver may already be torn down.
#[inline]
pub fn is_exiting() -> bool {
    EXITING.load(Ordering::Relaxed)
}

/// Adds an exit handler that makes [`is_exiting`] true. The newest handler runs first, so this one
/// runs before the destructors of everything that the driver has set up so far.
pub(super) fn add_exit_handler() {
    extern "C" fn notice() {
        EXITING.store(true, Ordering::Relaxed);
    }
    // Handlers cannot be removed, so their number is capped. A driver has set itself up after its
    // first few calls.
    static ADDED: AtomicU32 = AtomicU32::new(0);
    if ADDED.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| (n < 16).then_some(n + 1)).is_ok() {
        // SAFETY: the handler only stores to a static.
        unsafe { libc::atexit(notice) };
    }
}

/// One reference to a driver object.
pub(super) struct Owned {
    pub raw: Raw,
    pub api: &'static Api,
    release: unsafe extern "C" fn(Raw) -> i32,
}

// SAFETY: OpenCL calls are thread-safe, except those that set a kernel's arguments, and
// `Kernel` asks for `&mut self` for those.
unsafe impl Send for Owned {}
// SAFETY: as above.
unsafe impl Sync for Owned {}

impl Owned {
    /// # Safety
    /// The caller gives up one reference to `raw`, which `release` must fit.
    pub unsafe fn new(api: &'static Api, raw: Raw, release: unsafe extern "C" fn(Raw) -> i32) -> Self {
        Self { raw, api, release }
    }

    /// Runs a call that returns a new object and reports through a status pointer.
    ///
    /// # Safety
    /// `release` must fit what `create` returns.
    pub unsafe fn create(
        api: &'static Api,
        call: &'static str,
        release: unsafe extern "C" fn(Raw) -> i32,
        create: impl FnOnce(*mut i32) -> Raw,
    ) -> ClResult<Self> {
        let mut status: i32 = 0;
        let raw = create(&mut status);
        check(call, status)?;
        if raw.is_null() { Err(ClError::unsupported(call)) } else { Ok(Self { raw, api, release }) }
    }

    pub fn into_raw(self) -> Raw {
        std::mem::ManuallyDrop::new(self).raw
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this is the reference that was handed over.
        if !is_exiting() && unsafe { (self.release)(self.raw) } != 0 {
            log::debug!("the driver refused to release an object");
        }
    }
}

/// A handle that the caller owns, and keeps valid for `'a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Borrowed<'a>(Raw, PhantomData<&'a ()>);

impl Borrowed<'_> {
    /// # Safety
    /// `raw` is a handle of the kind that it will be used as, and stays valid for the lifetime.
    #[inline]
    pub unsafe fn new(raw: Raw) -> Self {
        Self(raw, PhantomData)
    }

    #[inline]
    pub fn raw(self) -> Raw {
        self.0
    }
}

impl<'a> From<&'a opencl3::command_queue::CommandQueue> for Borrowed<'a> {
    fn from(queue: &'a opencl3::command_queue::CommandQueue) -> Self {
        Self(queue.get(), PhantomData)
    }
}

impl<'a> From<&'a opencl3::context::Context> for Borrowed<'a> {
    fn from(context: &'a opencl3::context::Context) -> Self {
        Self(context.get(), PhantomData)
    }
}

/// Plain data that a driver may fill with any bits.
pub(super) trait Plain: Copy {
    const ZERO: Self;
}

macro_rules! plain {
    ($($ty:ty = $zero:expr),*) => { $(impl Plain for $ty { const ZERO: Self = $zero; })* };
}
plain!(u8 = 0, i32 = 0, u32 = 0, u64 = 0, usize = 0, Raw = null_mut());

/// A `clGet…Info` call that still takes its last three arguments: the buffer's size, the buffer,
/// and where to write the size needed.
pub(super) trait Query: Fn(usize, *mut c_void, *mut usize) -> i32 {}
impl<F: Fn(usize, *mut c_void, *mut usize) -> i32> Query for F {}

#[inline]
pub(super) fn value<T: Plain>(call: &'static str, query: impl Query) -> ClResult<T> {
    let mut value = T::ZERO;
    check(call, query(size_of::<T>(), (&raw mut value).cast(), null_mut()))?;
    Ok(value)
}

pub(super) fn list<T: Plain>(call: &'static str, query: impl Query) -> ClResult<Vec<T>> {
    let mut size: usize = 0;
    check(call, query(0, null_mut(), &mut size))?;
    let mut items: Vec<T> = zeroed(call, size.div_ceil(size_of::<T>()))?;
    if size > 0 {
        check(call, query(size, items.as_mut_ptr().cast(), null_mut()))?;
    }
    Ok(items)
}

/// Allocates `count` zeros. The count comes from the driver, so an absurd one gives an error and
/// does not abort the process.
pub(super) fn zeroed<T: Plain>(call: &'static str, count: usize) -> ClResult<Vec<T>> {
    let mut items: Vec<T> = Vec::new();
    let code = opencl3::error_codes::CL_OUT_OF_HOST_MEMORY;
    items.try_reserve_exact(count).map_err(|_| ClError { call, code })?;
    items.resize(count, T::ZERO);
    Ok(items)
}

pub(super) fn bytes(call: &'static str, query: impl Query) -> ClResult<Vec<u8>> {
    let mut bytes: Vec<u8> = list(call, query)?;
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    Ok(bytes)
}

pub(super) fn text(call: &'static str, query: impl Query) -> ClResult<String> {
    Ok(String::from_utf8_lossy(&bytes(call, query)?).trim().to_owned())
}

/// Runs a call that fills an array and reports its length as a count.
pub(super) fn handles(
    call: &'static str,
    get: impl Fn(u32, *mut Raw, *mut u32) -> i32,
) -> ClResult<Vec<Raw>> {
    let mut count: u32 = 0;
    check(call, get(0, null_mut(), &mut count))?;
    let mut handles: Vec<Raw> = zeroed(call, count as usize)?;
    if count > 0 {
        check(call, get(count, handles.as_mut_ptr(), null_mut()))?;
    }
    handles.retain(|handle| !handle.is_null());
    Ok(handles)
}
