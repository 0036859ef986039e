//! Programs. A `Program` answers queries for one device, and is usually built for only that one.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use opencl3::program::{
    CL_PROGRAM_BINARIES, CL_PROGRAM_BINARY_SIZES, CL_PROGRAM_BUILD_LOG, CL_PROGRAM_DEVICES,
    CL_PROGRAM_KERNEL_NAMES,
};

use super::handle::{self, Owned, Query};
use super::{Borrowed, ClError, ClResult, Context, Kernel, Raw, check};

type CreateWithIl = unsafe extern "C" fn(Raw, *const c_void, usize, *mut i32) -> Raw;

pub struct Program {
    pub(super) handle: Owned,
    pub(super) context: Arc<Context>,
}

impl Program {
    /// `spirv` must have passed the scanner: drivers crash on a malformed module.
    pub fn from_spirv(context: &Arc<Context>, spirv: &[u8]) -> ClResult<Self> {
        let (api, device) = (context.handle.api, &context.device);
        // An ICD loader exports the core call even for a driver that lacks it.
        let core = api.clCreateProgramWithIL.filter(|_| device.info.opencl_version() >= (2, 1));
        // SAFETY: the extension's function has the core call's signature.
        let create = core.or_else(|| unsafe {
            device.extension::<CreateWithIl>("cl_khr_il_program", c"clCreateProgramWithILKHR")
        });
        let create = create.ok_or(ClError::unsupported("clCreateProgramWithIL"))?;
        // Drivers read the module as words.
        let aligned: Option<Vec<u32>> = (!spirv.as_ptr().cast::<u32>().is_aligned())
            .then(|| spirv.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word)).collect());
        let start: *const c_void =
            aligned.as_ref().map_or(spirv.as_ptr().cast(), |words| words.as_ptr().cast());
        // SAFETY: the context is valid, and the driver copies the bytes.
        let handle = unsafe {
            Owned::create(api, "clCreateProgramWithIL", api.clReleaseProgram, |status| {
                create(context.raw(), start, spirv.len(), status)
            })
        }?;
        Ok(Self { handle, context: context.clone() })
    }

    /// `binary` must be exactly what this driver once gave: drivers crash on a damaged one.
    pub fn from_binary(context: &Arc<Context>, binary: &[u8]) -> ClResult<Self> {
        Self::from_binaries(&[context], &[binary])
    }

    /// Makes one program for several devices of a context, from a binary for each. The result
    /// answers queries for the first device.
    pub fn from_binaries(views: &[&Arc<Context>], binaries: &[&[u8]]) -> ClResult<Self> {
        const CALL: &str = "clCreateProgramWithBinary";
        let context =
            *views.first().filter(|_| views.len() == binaries.len()).ok_or(ClError::unsupported(CALL))?;
        let api = context.handle.api;
        let devices: Vec<Raw> = views.iter().map(|view| view.device.raw).collect();
        let (sizes, starts): (Vec<usize>, Vec<*const u8>) =
            binaries.iter().map(|binary| (binary.len(), binary.as_ptr())).unzip();
        let mut statuses: Vec<i32> = vec![0; devices.len()];
        // SAFETY: each array has an element for each device.
        let handle = unsafe {
            Owned::create(api, CALL, api.clReleaseProgram, |status| {
                (api.clCreateProgramWithBinary)(
                    context.raw(),
                    devices.len() as u32,
                    devices.as_ptr(),
                    sizes.as_ptr(),
                    starts.as_ptr(),
                    statuses.as_mut_ptr(),
                    status,
                )
            })
        }?;
        statuses.into_iter().try_for_each(|status| check(CALL, status))?;
        Ok(Self { handle, context: context.clone() })
    }

    /// Takes a reference to a program that someone else made in `context`.
    pub fn retain(context: &Arc<Context>, program: Borrowed<'_>) -> ClResult<Self> {
        let api = context.handle.api;
        // SAFETY: the program is valid, and the new reference is ours.
        let handle = unsafe {
            check("clRetainProgram", (api.clRetainProgram)(program.raw()))?;
            Owned::new(api, program.raw(), api.clReleaseProgram)
        };
        Ok(Self { handle, context: context.clone() })
    }

    pub fn raw(&self) -> Raw {
        self.handle.raw
    }

    pub fn borrow(&self) -> Borrowed<'_> {
        // SAFETY: the program outlives the borrow.
        unsafe { Borrowed::new(self.raw()) }
    }

    /// For people to read. A name that holds a semicolon comes out as two.
    pub fn kernel_names(&self) -> Vec<String> {
        let list = self.ask(CL_PROGRAM_KERNEL_NAMES).unwrap_or_default();
        String::from_utf8_lossy(&list)
            .split([';', '\0'])
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
            .collect()
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn build(&self, options: &CStr) -> ClResult<()> {
        self.build_for(&[&self.context], options)
    }

    pub fn build_for(&self, views: &[&Arc<Context>], options: &CStr) -> ClResult<()> {
        let devices: Vec<Raw> = views.iter().map(|view| view.device.raw).collect();
        let (count, devices) = (devices.len() as u32, devices.as_ptr());
        // PoCL records the types of kernel arguments if the options are null, but not if they are
        // an empty string.
        let options = if options.is_empty() { null() } else { options.as_ptr() };
        // SAFETY: the handles are valid, and without a callback the call blocks.
        let status = unsafe {
            (self.handle.api.clBuildProgram)(self.raw(), count, devices, options, null(), null_mut())
        };
        handle::add_exit_handler();
        check("clBuildProgram", status)
    }

    /// The build log, or nothing if the driver will not give it.
    pub fn log(&self) -> Vec<u8> {
        handle::bytes("clGetProgramBuildInfo", self.build_query(CL_PROGRAM_BUILD_LOG)).unwrap_or_default()
    }

    /// An answer of `clGetProgramInfo`, byte for byte.
    pub fn ask(&self, name: u32) -> ClResult<Vec<u8>> {
        handle::list("clGetProgramInfo", self.query(name))
    }

    /// An answer of `clGetProgramBuildInfo`, byte for byte.
    pub fn ask_build(&self, name: u32) -> ClResult<Vec<u8>> {
        handle::list("clGetProgramBuildInfo", self.build_query(name))
    }

    fn build_query(&self, name: u32) -> impl Query {
        let device = self.context.device.raw;
        // SAFETY: the handles are valid, and callers pass a buffer of the stated size.
        move |size, out, needed| unsafe {
            (self.handle.api.clGetProgramBuildInfo)(self.raw(), device, name, size, out, needed)
        }
    }

    fn query(&self, name: u32) -> impl Query {
        // SAFETY: the program is valid, and callers pass a buffer of the stated size.
        move |size, out, needed| unsafe {
            (self.handle.api.clGetProgramInfo)(self.raw(), name, size, out, needed)
        }
    }

    /// The binary for our device. The driver lists one for each device of the context.
    pub fn binary(&self) -> ClResult<Vec<u8>> {
        const CALL: &str = "clGetProgramInfo";
        let devices: Vec<Raw> = handle::list(CALL, self.query(CL_PROGRAM_DEVICES))?;
        let mut sizes: Vec<usize> = vec![0; devices.len()];
        check(
            CALL,
            self.query(CL_PROGRAM_BINARY_SIZES)(size_of_val(&*sizes), sizes.as_mut_ptr().cast(), null_mut()),
        )?;
        let mut binaries =
            sizes.into_iter().map(|size| handle::zeroed(CALL, size)).collect::<ClResult<Vec<Vec<u8>>>>()?;
        let mut starts: Vec<*mut u8> = binaries
            .iter_mut()
            .map(|binary| if binary.is_empty() { null_mut() } else { binary.as_mut_ptr() })
            .collect();
        check(
            CALL,
            self.query(CL_PROGRAM_BINARIES)(size_of_val(&*starts), starts.as_mut_ptr().cast(), null_mut()),
        )?;
        let ours = devices.into_iter().zip(binaries).find(|(device, _)| *device == self.context.device.raw);
        ours.map(|(_, binary)| binary).filter(|binary| !binary.is_empty()).ok_or(ClError::unsupported(CALL))
    }

    pub fn kernel(&self, name: &CStr) -> ClResult<Kernel> {
        let api = self.handle.api;
        // SAFETY: the program is valid, and the name ends in NUL.
        let handle = unsafe {
            Owned::create(api, "clCreateKernel", api.clReleaseKernel, |status| {
                (api.clCreateKernel)(self.raw(), name.as_ptr(), status)
            })
        }?;
        Ok(Kernel { handle, context: self.context.clone() })
    }

    /// The kernels that the driver has built. `CL_PROGRAM_KERNEL_NAMES` is not used, because a name
    /// may contain the semicolon that separates that list.
    pub fn kernels(&self) -> ClResult<Vec<Kernel>> {
        let api = self.handle.api;
        // SAFETY: the program is valid, and `handles` passes a buffer of the stated length.
        let created = handle::handles("clCreateKernelsInProgram", |n, kernels, count| unsafe {
            (api.clCreateKernelsInProgram)(self.raw(), n, kernels, count)
        })?;
        let own = |raw: Raw| Kernel {
            // SAFETY: each of these references is ours.
            handle: unsafe { Owned::new(api, raw, api.clReleaseKernel) },
            context: self.context.clone(),
        };
        Ok(created.into_iter().map(own).collect())
    }
}
