//! The OpenCL calls for queues, events and SVM, from the library that the loader uses.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use spvload::opencl3::error_codes::{self as codes, error_text};
use spvload::opencl3::memory::{CL_MAP_READ, CL_MAP_WRITE};

use super::{Failure, Result, Status};

pub type Raw = *mut c_void;
type Waits = *const Raw;
pub type Callback = unsafe extern "C" fn(Raw, i32, *mut c_void);

macro_rules! driver {
    ($($name:ident($($arg:ty),*) -> $result:ty;)*) => {
        /// A function that the library lacks is `None`. It then has no device that needs it.
        pub struct Driver { $(pub $name: Option<unsafe extern "C" fn($($arg),*) -> $result>,)* }

        impl Driver {
            fn load() -> spvload::Result<Self> {
                Ok(Self { $($name: spvload::internal::opencl_symbol(stringify!($name))?.map(|address| {
                    // SAFETY: this is the function's signature in the OpenCL headers.
                    unsafe { std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($arg),*) -> $result>(address) }
                }),)* })
            }
        }
    };
}

driver! {
    clGetDeviceInfo(Raw, u32, usize, *mut c_void, *mut usize) -> i32;
    clCreateCommandQueue(Raw, Raw, u64, *mut i32) -> Raw;
    clReleaseCommandQueue(Raw) -> i32;
    clFlush(Raw) -> i32;
    clFinish(Raw) -> i32;
    clEnqueueMarkerWithWaitList(Raw, u32, Waits, *mut Raw) -> i32;
    clEnqueueBarrierWithWaitList(Raw, u32, Waits, *mut Raw) -> i32;
    clWaitForEvents(u32, Waits) -> i32;
    clGetEventInfo(Raw, u32, usize, *mut c_void, *mut usize) -> i32;
    clSetEventCallback(Raw, i32, Callback, *mut c_void) -> i32;
    clReleaseEvent(Raw) -> i32;
    clSVMAlloc(Raw, u64, usize, u32) -> *mut c_void;
    clSVMFree(Raw, *mut c_void) -> ();
    clEnqueueSVMMemcpy(Raw, u32, *mut c_void, *const c_void, usize, u32, Waits, *mut Raw) -> i32;
    clEnqueueSVMMemFill(Raw, *mut c_void, *const c_void, usize, usize, u32, Waits, *mut Raw) -> i32;
    clEnqueueSVMMap(Raw, u32, u64, *mut c_void, usize, u32, Waits, *mut Raw) -> i32;
    clEnqueueSVMUnmap(Raw, *mut c_void, u32, Waits, *mut Raw) -> i32;
}

/// Calls a function that returns a status. It is unsafe as that function is.
macro_rules! cl {
    ($driver:expr, $name:ident($($arg:expr),* $(,)?)) => {
        $crate::core::driver::check(stringify!($name), $driver.$name.map(|function| function($($arg),*)))
    };
}
pub(super) use cl;

pub fn check(call: &str, code: Option<i32>) -> Result<()> {
    let code = code.unwrap_or(codes::CL_INVALID_OPERATION);
    let status = match code {
        codes::CL_SUCCESS => return Ok(()),
        // This is how a GPU's driver reports a kernel that faulted.
        codes::CL_OUT_OF_RESOURCES if matches!(call, "clFinish" | "clWaitForEvents") => Status::LaunchFailure,
        codes::CL_OUT_OF_HOST_MEMORY
        | codes::CL_OUT_OF_RESOURCES
        | codes::CL_MEM_OBJECT_ALLOCATION_FAILURE => Status::OutOfMemory,
        codes::CL_INVALID_VALUE | codes::CL_MEM_COPY_OVERLAP => Status::InvalidValue,
        codes::CL_INVALID_OPERATION => Status::NotSupported,
        codes::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => Status::LaunchFailure,
        _ => Status::Unknown,
    };
    Err(Failure::new(status, format_args!("{call} returned {}", error_text(code))))
}

impl Driver {
    pub fn get() -> Result<&'static Self> {
        static DRIVER: OnceLock<spvload::Result<Driver>> = OnceLock::new();
        Ok(DRIVER.get_or_init(Self::load).as_ref().map_err(Clone::clone)?)
    }
}

/// An in-order queue.
pub struct Queue {
    pub raw: Raw,
    pub driver: &'static Driver,
}

// SAFETY: OpenCL's queue and event calls are thread-safe.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

impl Queue {
    pub fn new(driver: &'static Driver, device: &spvload::Device) -> Result<Self> {
        let (context, mut code) = (device.raw_context()?, codes::CL_INVALID_OPERATION);
        // SAFETY: the device keeps its context alive.
        let raw = driver
            .clCreateCommandQueue
            .map_or(null_mut(), |create| unsafe { create(context, device.id(), 0, &mut code) });
        check("clCreateCommandQueue", Some(code)).map(|()| Self { raw, driver })
    }

    pub fn finish(&self) -> Result<()> {
        // SAFETY: the queue is valid.
        unsafe { cl!(self.driver, clFinish(self.raw)) }
    }

    pub fn flush(&self) -> Result<()> {
        // SAFETY: the queue is valid.
        unsafe { cl!(self.driver, clFlush(self.raw)) }
    }

    /// Completes after all that is queued now. It is flushed, so another queue may wait for it.
    pub fn marker(&self) -> Result<Marker> {
        let mut raw: Raw = null_mut();
        // SAFETY: the queue is valid, and the event's reference is ours.
        unsafe { cl!(self.driver, clEnqueueMarkerWithWaitList(self.raw, 0, null(), &mut raw)) }?;
        let marker = Marker { raw, driver: self.driver };
        self.flush().map(|()| marker)
    }

    /// # Safety
    /// Both ends have `size` bytes until the copy is over, and do not overlap.
    pub unsafe fn copy(&self, to: usize, from: usize, size: usize, blocks: bool) -> Result<()> {
        let (to, from) = (to as *mut c_void, from as *const c_void);
        // SAFETY: the caller vouches for both ends.
        unsafe {
            cl!(
                self.driver,
                clEnqueueSVMMemcpy(self.raw, blocks.into(), to, from, size, 0, null(), null_mut())
            )
        }
    }

    /// # Safety
    /// The range is in one SVM allocation until the fill is over.
    pub unsafe fn fill(&self, to: usize, byte: u8, size: usize) -> Result<()> {
        let (to, pattern) = (to as *mut c_void, (&raw const byte).cast());
        // SAFETY: the caller vouches for the range, and the driver copies the pattern.
        unsafe {
            cl!(self.driver, clEnqueueSVMMemFill(self.raw, to, pattern, 1, size, 0, null(), null_mut()))
        }
    }

    /// Seeds the range and keeps doubling it. PoCL crashes on filling memory that it did not allocate.
    ///
    /// # Safety
    /// The range can be written until the fill is over.
    pub unsafe fn fill_by_copying(&self, to: usize, byte: u8, size: usize) -> Result<()> {
        static SEEDS: [OnceLock<Vec<u8>>; 256] = [const { OnceLock::new() }; 256];
        let seed = SEEDS[usize::from(byte)].get_or_init(|| vec![byte; 1 << 16]);
        let (mut from, mut done): (usize, usize) = (seed.as_ptr() as usize, 0);
        while done < size {
            let step = done.max(seed.len()).min(size - done);
            // SAFETY: the source is the seed or what is filled so far, and the queue keeps its order.
            unsafe { self.copy(to + done, from, step, false) }?;
            (from, done) = (to, done + step);
        }
        Ok(())
    }

    /// Blocks until the host may use the range.
    ///
    /// # Safety
    /// The range is one live SVM allocation.
    pub unsafe fn map(&self, start: usize, size: usize) -> Result<()> {
        let (start, access) = (start as *mut c_void, CL_MAP_READ | CL_MAP_WRITE);
        // SAFETY: the caller vouches for the range.
        unsafe { cl!(self.driver, clEnqueueSVMMap(self.raw, 1, access, start, size, 0, null(), null_mut())) }
    }

    /// # Safety
    /// The allocation is live and mapped.
    pub unsafe fn unmap(&self, start: usize) -> Result<()> {
        // SAFETY: the caller vouches for the allocation.
        unsafe { cl!(self.driver, clEnqueueSVMUnmap(self.raw, start as *mut c_void, 0, null(), null_mut())) }
    }

    /// The marker must be from this queue's context.
    pub fn wait_for(&self, marker: &Marker) -> Result<()> {
        // SAFETY: both handles are valid.
        unsafe { cl!(self.driver, clEnqueueBarrierWithWaitList(self.raw, 1, &marker.raw, null_mut())) }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this is our reference. The driver finishes what is queued.
        let _ = unsafe { cl!(self.driver, clReleaseCommandQueue(self.raw)) };
    }
}

pub struct Marker {
    raw: Raw,
    driver: &'static Driver,
}

// SAFETY: as for `Queue`.
unsafe impl Send for Marker {}
// SAFETY: as for `Queue`.
unsafe impl Sync for Marker {}

impl Marker {
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the list is one valid event.
        unsafe { cl!(self.driver, clWaitForEvents(1, &self.raw)) }
    }

    /// `NotReady` until it has completed.
    pub fn query(&self) -> Result<()> {
        const EXECUTION_STATUS: u32 = 0x11D3;
        let mut state: i32 = 0;
        // SAFETY: the event is valid, and the answer is one integer.
        unsafe {
            cl!(
                self.driver,
                clGetEventInfo(self.raw, EXECUTION_STATUS, 4, (&raw mut state).cast(), null_mut())
            )
        }?;
        match state {
            0 => Ok(()),
            1.. => Err(Failure::new(Status::NotReady, "the work is not done yet")),
            _ => Err(Failure::new(
                Status::LaunchFailure,
                format_args!("a command failed with {}", error_text(state)),
            )),
        }
    }

    /// Like [`query`](Self::query), but gives the driver a moment to reach a marker on an idle queue.
    pub fn query_patiently(&self) -> Result<()> {
        for _ in 0..20 {
            match self.query() {
                Err(failure) if failure.status == Status::NotReady => {
                    std::thread::sleep(std::time::Duration::from_micros(50))
                }
                settled => return settled,
            }
        }
        self.query()
    }

    /// # Safety
    /// `callback` may be called once with `data`, on any thread, if this succeeds.
    pub unsafe fn when_complete(&self, callback: Callback, data: *mut c_void) -> Result<()> {
        // SAFETY: the event is valid, and the caller vouches for the rest.
        unsafe { cl!(self.driver, clSetEventCallback(self.raw, 0, callback, data)) }
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: this is our reference.
        let _ = unsafe { cl!(self.driver, clReleaseEvent(self.raw)) };
    }
}
