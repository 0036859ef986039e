//! Kernel objects. Setting an argument is not thread-safe, so it takes `&mut self`.

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use opencl3::kernel::{
    CL_KERNEL_FUNCTION_NAME, CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE,
    CL_KERNEL_NUM_ARGS, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, CL_KERNEL_PRIVATE_MEM_SIZE,
    CL_KERNEL_WORK_GROUP_SIZE,
};

use super::handle::{self, Owned, Plain, Query};
use super::{Borrowed, ClError, ClResult, Context, Event, PointerKind, Raw, check};

/// The work-items of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub dimensions: u32,
    pub offset: Option<[usize; 3]>,
    pub global: [usize; 3],
    pub local: Option<[usize; 3]>,
}

impl Range {
    pub const SINGLE: Self = Self { dimensions: 1, offset: None, global: [1; 3], local: Some([1; 3]) };
}

pub struct Kernel {
    pub(super) handle: Owned,
    pub(super) context: Arc<Context>,
}

impl Kernel {
    pub fn into_raw(self) -> Raw {
        self.handle.into_raw()
    }

    fn query(&self, name: u32) -> impl Query {
        // SAFETY: the kernel is valid, and the query helpers pass a buffer of the stated size.
        move |size, out, needed| unsafe {
            (self.handle.api.clGetKernelInfo)(self.handle.raw, name, size, out, needed)
        }
    }

    pub fn symbol(&self) -> ClResult<CString> {
        let bytes = handle::bytes("clGetKernelInfo", self.query(CL_KERNEL_FUNCTION_NAME))?;
        Ok(CString::new(bytes).unwrap_or_default())
    }

    /// An answer of `clGetKernelInfo`, byte for byte.
    pub fn ask(&self, name: u32) -> ClResult<Vec<u8>> {
        handle::list("clGetKernelInfo", self.query(name))
    }

    /// An answer of `clGetKernelArgInfo`, byte for byte.
    pub fn ask_argument(&self, index: u32, name: u32) -> ClResult<Vec<u8>> {
        // SAFETY: as in `query`.
        handle::list("clGetKernelArgInfo", |size, out, needed| unsafe {
            (self.handle.api.clGetKernelArgInfo)(self.handle.raw, index, name, size, out, needed)
        })
    }

    pub fn argument_count(&self) -> ClResult<u32> {
        handle::value("clGetKernelInfo", self.query(CL_KERNEL_NUM_ARGS))
    }

    fn on_device<T: Plain>(&self, name: u32) -> ClResult<T> {
        // SAFETY: as in `query`.
        handle::value("clGetKernelWorkGroupInfo", |size, out, needed| unsafe {
            (self.handle.api.clGetKernelWorkGroupInfo)(
                self.handle.raw,
                self.context.device.raw,
                name,
                size,
                out,
                needed,
            )
        })
    }

    pub fn max_group_size(&self) -> ClResult<usize> {
        self.on_device(CL_KERNEL_WORK_GROUP_SIZE)
    }

    pub fn group_multiple(&self) -> ClResult<usize> {
        self.on_device(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE)
    }

    pub fn local_memory(&self) -> ClResult<u64> {
        self.on_device(CL_KERNEL_LOCAL_MEM_SIZE)
    }

    pub fn private_memory(&self) -> ClResult<u64> {
        self.on_device(CL_KERNEL_PRIVATE_MEM_SIZE)
    }

    /// The subgroup size in a work-group of `group_size`, if the driver can tell.
    pub fn subgroup_size(&self, group_size: usize) -> ClResult<Option<usize>> {
        let device = &self.context.device;
        let able = device.info.subgroups && device.info.opencl_version() >= (2, 1);
        let Some(get) = self.handle.api.clGetKernelSubGroupInfo.filter(|_| able) else { return Ok(None) };
        // SAFETY: the input is one size, as stated, and the output is as in `query`.
        let size = handle::value("clGetKernelSubGroupInfo", |size, out, needed| unsafe {
            let (name, input) = (CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, (&raw const group_size).cast());
            get(self.handle.raw, device.raw, name, size_of::<usize>(), input, size, out, needed)
        });
        match size {
            Err(error) if !error.is_out_of_memory() => Ok(None),
            other => other.map(Some),
        }
    }

    /// # Safety
    /// `value` is null or has `size` readable bytes, which are a valid handle if the parameter is one.
    #[inline]
    pub unsafe fn set(&mut self, index: u32, size: usize, value: *const c_void) -> ClResult<()> {
        // SAFETY: the caller vouches for the value, and `&mut self` rules out a race.
        check("clSetKernelArg", unsafe {
            (self.handle.api.clSetKernelArg)(self.handle.raw, index, size, value)
        })
    }

    /// Sets a memory object or a sampler.
    #[inline]
    pub fn set_handle(&mut self, index: u32, handle: Borrowed<'_>) -> ClResult<()> {
        let raw = handle.raw();
        // SAFETY: the value is one valid handle.
        unsafe { self.set(index, size_of::<Raw>(), (&raw const raw).cast()) }
    }

    #[inline]
    pub fn set_local(&mut self, index: u32, size: usize) -> ClResult<()> {
        // SAFETY: no value is read.
        unsafe { self.set(index, size, null()) }
    }

    #[inline]
    pub fn set_pointer(&mut self, index: u32, kind: PointerKind, address: u64) -> ClResult<()> {
        let (calls, raw) = (&self.context.pointers, self.handle.raw);
        let pointer = address as usize as *const c_void;
        // SAFETY: the driver only records the address, and `&mut self` rules out a race.
        let (call, status) = unsafe {
            match kind {
                PointerKind::Svm => {
                    ("clSetKernelArgSVMPointer", calls.set_svm.map(|set| set(raw, index, pointer)))
                }
                PointerKind::Usm => {
                    ("clSetKernelArgMemPointerINTEL", calls.set_usm.map(|set| set(raw, index, pointer)))
                }
                PointerKind::Probed => return self.set(index, size_of::<u64>(), (&raw const address).cast()),
                PointerKind::DeviceAddress => {
                    ("clSetKernelArgDevicePointerEXT", calls.set_address.map(|set| set(raw, index, address)))
                }
            }
        };
        check(call, status.ok_or(ClError::unsupported(call))?)
    }

    /// Tells the driver which allocations the kernel may reach other than through its arguments.
    pub(super) fn set_reachable(&mut self, kind: PointerKind, addresses: &[u64]) -> ClResult<()> {
        const CALL: &str = "clSetKernelExecInfo";
        let set = self
            .handle
            .api
            .clSetKernelExecInfo
            .filter(|_| self.context.supports(kind))
            .ok_or(ClError::unsupported(CALL))?;
        // Intel's driver accepts the list only after the kernel is allowed indirect access to each
        // kind of USM: host, device and shared.
        for name in (0x4200..=0x4202).filter(|_| kind == PointerKind::Usm) {
            // SAFETY: the value is one `cl_bool`, and `&mut self` rules out a race.
            check(CALL, unsafe {
                set(self.handle.raw, name, size_of::<u32>(), std::ptr::from_ref(&1u32).cast())
            })?;
        }
        let narrow: Vec<usize>;
        let (size, list): (usize, *const c_void) =
            if cfg!(target_pointer_width = "64") || kind == PointerKind::DeviceAddress {
                (size_of_val(addresses), addresses.as_ptr().cast())
            } else {
                narrow = addresses.iter().map(|&address| address as usize).collect();
                (size_of_val(&*narrow), narrow.as_ptr().cast())
            };
        // SAFETY: the list has the stated size, and `&mut self` rules out a race.
        check(CALL, unsafe { set(self.handle.raw, kind.execution_info(), size, list) })
    }

    /// # Safety
    /// Running the kernel with its present arguments over this range must be sound, and `after`
    /// must hold valid events.
    #[inline]
    pub unsafe fn enqueue(
        &mut self,
        queue: Borrowed<'_>,
        range: &Range,
        after: &[Raw],
        with_event: bool,
    ) -> ClResult<Option<Event>> {
        let api = self.handle.api;
        let start = |sizes: &Option<[usize; 3]>| sizes.as_ref().map_or(null(), |sizes| sizes.as_ptr());
        let waits = if after.is_empty() { null() } else { after.as_ptr() };
        let mut event: Raw = null_mut();
        let event_out = if with_event { &raw mut event } else { null_mut() };
        // SAFETY: the arrays have three elements, and the caller vouches for the rest.
        let status = unsafe {
            (api.clEnqueueNDRangeKernel)(
                queue.raw(),
                self.handle.raw,
                range.dimensions,
                start(&range.offset),
                range.global.as_ptr(),
                start(&range.local),
                after.len() as u32,
                waits,
                event_out,
            )
        };
        check("clEnqueueNDRangeKernel", status)?;
        // SAFETY: the driver gave us this reference.
        Ok((!event.is_null()).then(|| Event(unsafe { Owned::new(api, event, api.clReleaseEvent) })))
    }
}
