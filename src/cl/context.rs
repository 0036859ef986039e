//! An OpenCL context, paired with one of its devices. Such a pair is called a *view* of the context.

use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use super::handle::{self, Owned};
use super::pointers::PointerCalls;
use super::{Api, Borrowed, ClResult, Device, Raw, check};

const CL_CONTEXT_DEVICES: u32 = 0x1081;
const CL_CONTEXT_PLATFORM: isize = 0x1084;
const PRINTF_CALLBACK_ARM: isize = 0x40B0;
const PRINTF_BUFFER_SIZE_ARM: isize = 0x40B1;

/// Where kernels' `printf` output goes on drivers that do not write it themselves.
pub type PrintfSink = fn(&[u8]);

pub struct Context {
    pub(super) handle: Owned,
    pub(super) pointers: PointerCalls,
    pub device: Arc<Device>,
}

impl Context {
    pub fn create(device: Arc<Device>, printf: Option<PrintfSink>) -> ClResult<Self> {
        let api = device.api;
        let mut properties: Vec<isize> = vec![CL_CONTEXT_PLATFORM, device.platform as isize];
        let sink = printf.filter(|_| device.info.has("cl_arm_printf"));
        if sink.is_some() {
            properties.extend([
                PRINTF_CALLBACK_ARM,
                forward_printf as *const () as isize,
                PRINTF_BUFFER_SIZE_ARM,
                1 << 20,
            ]);
        }
        properties.push(0);
        // Arm's driver passes the context's user data to the printf callback. OpenCL accepts user
        // data only with an error callback, so one is given that does nothing.
        let (on_error, user_data): (*const c_void, *mut c_void) =
            sink.map_or((null(), null_mut()), |sink| (ignore_error as *const c_void, sink as *mut c_void));
        // SAFETY: the property list ends in 0, and the callbacks have the signatures asked for.
        let handle = unsafe {
            Owned::create(api, "clCreateContext", api.clReleaseContext, |status| {
                (api.clCreateContext)(properties.as_ptr(), 1, &device.raw, on_error, user_data, status)
            })
        }?;
        handle::add_exit_handler();
        Ok(Self::new(handle, device))
    }

    /// One view of the caller's context for each of its devices.
    pub fn adopt(api: &'static Api, context: Borrowed<'_>) -> ClResult<Vec<Self>> {
        let raw = context.raw();
        // SAFETY: the context is valid, and `list` passes a buffer of the stated size.
        let ids: Vec<Raw> = handle::list("clGetContextInfo", |size, out, needed| unsafe {
            (api.clGetContextInfo)(raw, CL_CONTEXT_DEVICES, size, out, needed)
        })?;
        // SAFETY: the context keeps its devices alive.
        ids.iter().map(|&id| Self::view(api, context, unsafe { Borrowed::new(id) })).collect()
    }

    /// A view of the caller's context for `device`, which must be one of the context's devices.
    pub fn view(api: &'static Api, context: Borrowed<'_>, device: Borrowed<'_>) -> ClResult<Self> {
        handle::add_exit_handler();
        // SAFETY: the context keeps its devices alive, and the view has its own reference to it.
        unsafe {
            let device = Arc::new(Device::new(api, device.raw())?);
            check("clRetainContext", (api.clRetainContext)(context.raw()))?;
            Ok(Self::new(Owned::new(api, context.raw(), api.clReleaseContext), device))
        }
    }

    fn new(handle: Owned, device: Arc<Device>) -> Self {
        Self { pointers: PointerCalls::of(&device), handle, device }
    }

    pub fn raw(&self) -> Raw {
        self.handle.raw
    }

    /// The context as an opencl3 object with a reference of its own.
    pub fn to_opencl3(&self) -> ClResult<opencl3::context::Context> {
        // SAFETY: the context is valid. opencl3 does not retain what it wraps, so we do.
        check("clRetainContext", unsafe { (self.handle.api.clRetainContext)(self.raw()) })?;
        Ok(opencl3::context::Context::new(self.raw(), &[self.device.raw]))
    }
}

extern "C" fn ignore_error(_: *const c_char, _: *const c_void, _: usize, _: *mut c_void) {}

unsafe extern "C" fn forward_printf(text: *const u8, length: usize, _complete: usize, sink: *mut c_void) {
    if !text.is_null() && !sink.is_null() {
        // SAFETY: the user data is the sink given to `create`, and the driver vouches for the text.
        let (sink, text) = unsafe {
            (std::mem::transmute::<*mut c_void, PrintfSink>(sink), std::slice::from_raw_parts(text, length))
        };
        let _ = std::panic::catch_unwind(|| sink(text));
    }
}
