//! The baseline: OpenCL as a careful programmer calls it by hand.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use spvload::opencl3::command_queue::CommandQueue;
use spvload::opencl3::context::Context;
use spvload::opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use spvload::opencl3::kernel::Kernel;
use spvload::opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, ClMem};
use spvload::opencl3::program::Program;

use crate::harness::Result;

type Handle = *mut c_void;
type Sizes = *const usize;

const OPTIONS: &str = "-cl-std=CL3.0";
pub const ITEMS: usize = 64;

/// A device that is open, with the launch calls as plain function pointers.
pub struct OpenCl {
    pub queue: CommandQueue,
    pub context: Context,
    /// Each has [`ITEMS`] ones at the start.
    pub arrays: [*mut f32; 4],
    set_value: unsafe extern "C" fn(Handle, u32, usize, *const c_void) -> i32,
    set_pointer: unsafe extern "C" fn(Handle, u32, *const f32) -> i32,
    enqueue: unsafe extern "C" fn(Handle, Handle, u32, Sizes, Sizes, Sizes, u32, Handle, Handle) -> i32,
    _library: libloading::Library,
}

impl OpenCl {
    pub fn open() -> Result<Self> {
        let context = Context::from_device(&Device::new(get_all_devices(CL_DEVICE_TYPE_ALL)?[0]))?;
        // SAFETY: the signatures are OpenCL's, and both drivers let the host touch any SVM.
        unsafe {
            let library = libloading::Library::new("libOpenCL.so.1")?;
            let allocate: unsafe extern "C" fn(Handle, u64, usize, u32) -> *mut f32 =
                *library.get("clSVMAlloc")?;
            let arrays = [(); 4].map(|()| allocate(context.get(), 1, ITEMS * 4, 0));
            arrays.iter().for_each(|&array| std::slice::from_raw_parts_mut(array, ITEMS).fill(1.0));
            Ok(Self {
                queue: CommandQueue::create_default(&context, 0)?,
                context,
                arrays,
                set_value: *library.get("clSetKernelArg")?,
                set_pointer: *library.get("clSetKernelArgSVMPointer")?,
                enqueue: *library.get("clEnqueueNDRangeKernel")?,
                _library: library,
            })
        }
    }

    pub fn build(&self, spirv: &[u8]) -> Result<Program> {
        Ok(Program::create_and_build_from_il(&self.context, spirv, OPTIONS)?)
    }

    pub fn load(&self, binary: &[u8]) -> Result<Program> {
        Ok(Program::create_and_build_from_binary(&self.context, &[binary], OPTIONS)?)
    }

    #[inline]
    pub fn launch(&self, kernel: &Kernel, y: *mut f32, x: *mut f32, a: f32) -> Result<()> {
        let (queue, kernel) = (self.queue.get(), kernel.get());
        // SAFETY: every kernel under test takes these arguments, and touches `ITEMS` elements.
        let status = unsafe {
            (self.set_pointer)(kernel, 0, y)
                | (self.set_pointer)(kernel, 1, x)
                | (self.set_value)(kernel, 2, 4, (&raw const a).cast())
                | (self.enqueue)(queue, kernel, 1, null(), &ITEMS, &ITEMS, 0, null_mut(), null_mut())
        };
        if status == 0 { Ok(()) } else { Err("the launch failed".into()) }
    }

    /// It has [`ITEMS`] ones.
    pub fn buffer(&self) -> Result<Buffer<f32>> {
        // SAFETY: the driver copies `ITEMS` elements.
        Ok(unsafe {
            Buffer::create(&self.context, CL_MEM_COPY_HOST_PTR, ITEMS, [1f32; ITEMS].as_mut_ptr().cast())
        }?)
    }

    #[inline]
    pub fn launch_on_buffers(&self, kernel: &Kernel, buffers: [&Buffer<f32>; 2], a: f32) -> Result<()> {
        let (queue, kernel, [y, x]) = (self.queue.get(), kernel.get(), buffers.map(ClMem::get));
        // SAFETY: as in `launch`.
        let status = unsafe {
            (self.set_value)(kernel, 0, size_of::<Handle>(), (&raw const y).cast())
                | (self.set_value)(kernel, 1, size_of::<Handle>(), (&raw const x).cast())
                | (self.set_value)(kernel, 2, 4, (&raw const a).cast())
                | (self.enqueue)(queue, kernel, 1, null(), &ITEMS, &ITEMS, 0, null_mut(), null_mut())
        };
        if status == 0 { Ok(()) } else { Err("the launch failed".into()) }
    }

    pub fn expect_in(&self, buffer: &Buffer<f32>, wanted: f32) -> Result<()> {
        let mut found = [0f32];
        // SAFETY: the read blocks, and the buffer has this element.
        unsafe { self.queue.enqueue_read_buffer(buffer, 1, 0, &mut found, &[]) }?;
        if found == [wanted] {
            Ok(())
        } else {
            Err(format!("the kernel wrote {found:?}, not {wanted}").into())
        }
    }

    /// Waits for the queue, and checks the first array.
    pub fn expect(&self, wanted: f32) -> Result<()> {
        self.queue.finish()?;
        // SAFETY: the array has this element, and no kernel is running.
        let found = unsafe { *self.arrays[0].add(ITEMS - 1) };
        if found == wanted { Ok(()) } else { Err(format!("the kernel wrote {found}, not {wanted}").into()) }
    }
}
