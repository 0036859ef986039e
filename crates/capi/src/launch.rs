//! Launching.

use std::ffi::c_void;
use std::ptr::null_mut;

use spvload_ffi::{array, grid_launch, invalid, null, optional_output};

use crate::error::{spvload_status, status};
use crate::loader::spvload_loader;
use crate::{_cl_command_queue, _cl_device_id, _cl_event, function, sized};

/// One launch, in HIP's terms.
#[repr(C)]
pub struct spvload_launch_config {
    pub struct_size: usize,
    /// The host's queue. The loader retains it, at most until the kernel's module is unloaded.
    pub queue: *mut _cl_command_queue,
    /// The queue's device. If it is null and the loader has several, the driver is asked.
    pub device: *mut _cl_device_id,
    /// Blocks along each axis. None may be 0.
    pub grid: [u32; 3],
    /// Threads in a block along each axis. None may be 0.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory.
    pub shared_memory: usize,
    /// A pointer to each argument's value, as in HIP's `kernelParams`.
    pub parameters: *const *mut c_void,
    /// Or else the values laid out as the members of a struct, as in HIP's `extra`.
    pub packed: *const c_void,
    pub packed_size: usize,
    /// Events that must complete first.
    pub wait_list: *const *mut _cl_event,
    pub wait_count: usize,
    /// A number that the host changes whenever it allocates or frees device memory. With 0,
    /// pointer arguments and the allocator's list go to the driver at every launch.
    pub memory_epoch: u64,
}

/// Queues a kernel, after building its module if this is the first use on the queue's device.
/// A kernel that can call `abort` is waited for. `event` is optional, and the host releases it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_launch(
    loader: *mut spvload_loader,
    function: *const c_void,
    config: *const spvload_launch_config,
    event: *mut *mut _cl_event,
) -> spvload_status {
    // SAFETY: the header's rules hold, and the host vouches for what its kernel does.
    status(|| unsafe {
        let event = optional_output(event.cast(), null_mut());
        let (config, (loader, kernel)) =
            (sized::read(config, "the config")?, function::find(loader, function)?);
        if config.queue.is_null() {
            return Err(null("the queue"));
        }
        let mut launch = grid_launch(config.queue.cast(), config.grid, config.block)?
            .shared_memory(config.shared_memory)
            .after(array(config.wait_list.cast(), config.wait_count, "wait_list")?);
        if !config.device.is_null() || spvload::unstable::cl::is_exiting() {
            launch = launch.on(loader.device(config.device)?);
        }
        if config.memory_epoch != 0 {
            launch = launch.memory_epoch(config.memory_epoch);
        }
        match (config.parameters.is_null(), config.packed.is_null()) {
            (false, false) => Err(invalid("a launch takes parameters or packed, not both")),
            (_, true) => kernel.launch_params(&launch, config.parameters.cast(), event),
            (true, false) => kernel.launch_packed(
                &launch,
                array(config.packed.cast(), config.packed_size, "packed")?,
                event,
            ),
        }
    })
}
