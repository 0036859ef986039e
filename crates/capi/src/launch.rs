//! Launching.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

use spvload::{Arg, Error, ErrorKind, PointerKind, Result};
use spvload_ffi::{array, grid_launch, invalid, null, optional_output};

use crate::error::{spvload_status, status};
use crate::function::{
    SPVLOAD_ARGUMENT_BUFFER, SPVLOAD_ARGUMENT_IMAGE, SPVLOAD_ARGUMENT_LOCAL, SPVLOAD_ARGUMENT_POINTER,
    SPVLOAD_ARGUMENT_SAMPLER, SPVLOAD_ARGUMENT_VALUE,
};
use crate::loader::spvload_loader;
use crate::{_cl_command_queue, _cl_device_id, _cl_event, function, sized};

/// One typed argument of a launch. Unlike the other structs, this one never grows.
#[repr(C)]
pub struct spvload_arg {
    /// One of `SPVLOAD_ARGUMENT_*`, but not `SPVLOAD_ARGUMENT_OPAQUE`.
    pub kind: i64,
    /// The size in bytes of a value, or of local memory. Other kinds ignore it.
    pub size: usize,
    /// Points to the value, the pointer, the `cl_mem` or the `cl_sampler`. Local memory ignores it.
    pub value: *const c_void,
}

impl spvload_arg {
    /// # Safety
    /// `value` points to what `kind` and `size` describe.
    unsafe fn read(&self, pointers: PointerKind) -> Result<Arg<'_>> {
        let kind = i32::try_from(self.kind).unwrap_or(0);
        if self.value.is_null() && kind != SPVLOAD_ARGUMENT_LOCAL {
            return Err(null("an argument's value"));
        }
        // SAFETY: the caller vouches for what `value` points to.
        unsafe {
            let word = || self.value.cast::<*mut c_void>().read_unaligned();
            match kind {
                SPVLOAD_ARGUMENT_VALUE => {
                    Ok(Arg::bytes(array(self.value.cast(), self.size, "an argument's value")?))
                }
                SPVLOAD_ARGUMENT_POINTER => Ok(Arg::pointer(pointers, word() as u64)),
                SPVLOAD_ARGUMENT_LOCAL => Ok(Arg::local(self.size)),
                SPVLOAD_ARGUMENT_IMAGE | SPVLOAD_ARGUMENT_SAMPLER if word().is_null() => {
                    Err(null("an image or a sampler"))
                }
                SPVLOAD_ARGUMENT_BUFFER | SPVLOAD_ARGUMENT_IMAGE => Ok(Arg::raw_buffer(word())),
                SPVLOAD_ARGUMENT_SAMPLER => Ok(Arg::raw_sampler(word())),
                _ => Err(invalid(format_args!(
                    "an argument's kind is {}, which a launch cannot pass",
                    self.kind
                ))),
            }
        }
    }
}

/// Returns at once even for a kernel that can call `abort`. See `spvload_check_abort`.
pub const SPVLOAD_LAUNCH_WITHOUT_WAITING: u32 = 1;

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
    /// A pointer to each argument's value, as in HIP's `kernelParams`. Local memory has no entry.
    /// An image and its sampler share one entry, which points to a texture object.
    pub parameters: *const *mut c_void,
    /// In place of `parameters`, the values laid out as the members of a struct, as in HIP's `extra`.
    pub packed: *const c_void,
    pub packed_size: usize,
    /// Events that must complete first.
    pub wait_list: *const *mut _cl_event,
    pub wait_count: usize,
    /// A number that the host changes whenever it allocates or frees device memory. With 0,
    /// pointer arguments and the allocator's list go to the driver at every launch.
    pub memory_epoch: u64,
    /// In place of `parameters` and `packed`, one for each argument, local ones and samplers too.
    /// Only this form can pass buffers.
    pub arguments: *const spvload_arg,
    pub argument_count: usize,
    /// `SPVLOAD_LAUNCH_*`, or 0.
    pub flags: u64,
}

/// Queues a kernel, after building its module if this is the first use on the queue's device.
/// A kernel that can call `abort` is waited for, unless a flag says not to. `event` is optional, and the host releases it.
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
        match config.flags {
            0 => {}
            flags if flags == u64::from(SPVLOAD_LAUNCH_WITHOUT_WAITING) => launch = launch.without_waiting(),
            _ => {
                return Err(Error::new(
                    ErrorKind::NotSupported,
                    "the config has a flag that only a newer spvload knows",
                ));
            }
        }
        if !config.arguments.is_null() {
            if !config.parameters.is_null() || !config.packed.is_null() {
                return Err(invalid("a launch takes one of arguments, parameters and packed"));
            }
            let given = array(config.arguments, config.argument_count, "arguments")?.iter();
            let arguments: Vec<Arg<'_>> =
                given.map(|argument| argument.read(loader.pointer_kind)).collect::<Result<_>>()?;
            return match event {
                Some(event) => kernel
                    .launch_with_event(&launch, &arguments)
                    .map(|made| *event = ManuallyDrop::new(made).get()),
                None => kernel.launch(&launch, &arguments),
            };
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

/// Gives `SPVLOAD_ERROR_LAUNCH_FAILURE`, once, if a kernel of a loaded module has called `abort` on
/// the device in a launch that was not waited for. It waits for none, so synchronise first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_check_abort(
    loader: *mut spvload_loader,
    device: *mut _cl_device_id,
) -> spvload_status {
    status(|| {
        // SAFETY: the header's rules hold.
        let loader = unsafe { spvload_loader::borrow(loader) }?;
        loader.registry.check_abort(loader.device(device)?)
    })
}
