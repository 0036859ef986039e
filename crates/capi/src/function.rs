//! Finding kernels, and what can be asked of them.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};
use std::ptr::{null, null_mut};

use spvload::spirv::{Argument, ArgumentKind};
use spvload::{Error, ErrorKind, Kernel, Passing, Registry, Result};
use spvload_ffi::{invalid, output, required_name};

use crate::error::{c_string, spvload_status, status};
use crate::loader::spvload_loader;
use crate::module::{self, spvload_module};
use crate::{_cl_device_id, _cl_kernel, sized};

pub const SPVLOAD_ARGUMENT_VALUE: i32 = 1;
pub const SPVLOAD_ARGUMENT_POINTER: i32 = 2;
/// Dynamic shared memory, which has no slot in a launch's arguments.
pub const SPVLOAD_ARGUMENT_LOCAL: i32 = 3;
pub const SPVLOAD_ARGUMENT_IMAGE: i32 = 4;
pub const SPVLOAD_ARGUMENT_SAMPLER: i32 = 5;
pub const SPVLOAD_ARGUMENT_OPAQUE: i32 = 6;
/// In a launch, a `cl_mem` for an argument of the kind `SPVLOAD_ARGUMENT_POINTER`.
pub const SPVLOAD_ARGUMENT_BUFFER: i32 = 7;

pub const SPVLOAD_PASSING_DIRECT: i32 = 1;
/// The host's value, extended with zeros to the size that the driver takes.
pub const SPVLOAD_PASSING_WIDENED: i32 = 2;
/// A buffer or a pointer that leads to a copy of the host's value.
pub const SPVLOAD_PASSING_SPILLED: i32 = 3;
/// A hidden argument that points to a device variable.
pub const SPVLOAD_PASSING_VARIABLE: i32 = 4;
/// A hidden argument that points to the loader's table of variables.
pub const SPVLOAD_PASSING_VARIABLE_TABLE: i32 = 5;

/// One argument of `clSetKernelArg`. Hidden ones come last, so the others keep their index.
#[repr(C)]
pub struct spvload_driver_argument {
    pub struct_size: usize,
    /// The size to pass to `clSetKernelArg`.
    pub size: usize,
    /// One of `SPVLOAD_ARGUMENT_*`.
    pub kind: i64,
    /// One of `SPVLOAD_PASSING_*`.
    pub passing: i64,
    /// The size of the host's value, or 0 for a hidden one.
    pub host_size: usize,
    /// With `SPVLOAD_PASSING_VARIABLE`, the variable's name. It stays valid until the thread next
    /// calls `spvload_function_driver_argument`.
    pub variable: *const c_char,
}

/// The layout of one argument.
#[repr(C)]
pub struct spvload_argument {
    pub struct_size: usize,
    /// The size in bytes, including any padding at the end.
    pub size: usize,
    pub alignment: usize,
    /// One of `SPVLOAD_ARGUMENT_*`.
    pub kind: i64,
}

/// What a kernel needs and allows on one device. Sizes are in bytes.
#[repr(C)]
pub struct spvload_attributes {
    pub struct_size: usize,
    pub max_block_threads: usize,
    pub static_shared_memory: u64,
    pub max_dynamic_shared_memory: u64,
    pub private_memory: u64,
    /// Not 0 if a launch must declare all live allocations with `clSetKernelExecInfo`.
    pub follows_pointers: u32,
    /// Not 0 if it can call `abort`.
    pub can_abort: u32,
}

fn kind_of(argument: &Argument) -> i64 {
    i64::from(match argument.kind() {
        ArgumentKind::Value => SPVLOAD_ARGUMENT_VALUE,
        ArgumentKind::Pointer => SPVLOAD_ARGUMENT_POINTER,
        ArgumentKind::Local => SPVLOAD_ARGUMENT_LOCAL,
        ArgumentKind::Image => SPVLOAD_ARGUMENT_IMAGE,
        ArgumentKind::Sampler => SPVLOAD_ARGUMENT_SAMPLER,
        _ => SPVLOAD_ARGUMENT_OPAQUE,
    })
}

/// # Safety
/// As for [`spvload_loader::borrow`].
#[inline]
pub(crate) unsafe fn find<'a>(
    loader: *mut spvload_loader,
    function: *const c_void,
) -> Result<(&'a spvload_loader, Kernel)> {
    // SAFETY: the caller vouches for the loader.
    let loader = unsafe { spvload_loader::borrow(loader) }?;
    Ok((loader, loader.registry.kernel(function as usize)?))
}

/// Registers a kernel under a host address, without reading the module. The first registration
/// wins. If the module turns out to lack the kernel, the whole module fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_register_function(
    loader: *mut spvload_loader,
    module: *mut spvload_module,
    address: *const c_void,
    name: *const c_char,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    unsafe { module::register_address(loader, module, address, name, Registry::register_kernel) }
}

/// The handle of a module's kernel, by its exact name. This builds nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_name_to_handle(
    loader: *mut spvload_loader,
    module: *mut spvload_module,
    name: *const c_char,
    function: *mut *const c_void,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        let (out, name) = (output(function, null(), "function")?, required_name(name)?);
        *out = spvload_loader::borrow(loader)?.registry.handle_by_name(module::handle(module)?, &name)?
            as *const c_void;
        Ok(())
    })
}

/// The handle of the kernel registered under a host address. This builds nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_address_to_handle(
    loader: *mut spvload_loader,
    address: *const c_void,
    function: *mut *const c_void,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        let out = output(function, null(), "function")?;
        *out = spvload_loader::borrow(loader)?.registry.handle_by_address(address as usize)? as *const c_void;
        Ok(())
    })
}

/// The handle of the module's kernel at `index`, not counting helper kernels. Past the last, the
/// status is `SPVLOAD_ERROR_NOT_FOUND`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_index_to_handle(
    loader: *mut spvload_loader,
    module: *mut spvload_module,
    index: usize,
    function: *mut *const c_void,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        let (out, (loader, found)) = (output(function, null(), "function")?, module::find(loader, module)?);
        *out =
            loader.registry.handle_by_name(module as usize, found.kernel_at(index)?.name())? as *const c_void;
        Ok(())
    })
}

/// Sets `length` to the length of a kernel's exact name. If `capacity` is not 0, it also writes as
/// much of the name as fits, with a NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_function_name(
    loader: *mut spvload_loader,
    function: *const c_void,
    name: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        let length = output(length, 0, "length")?;
        (capacity > 0).then(|| output(name, 0, "name")).transpose()?;
        let kernel = find(loader, function)?.1;
        *length = kernel.name().len();
        spvload_ffi::write_text(kernel.name(), name, capacity);
        Ok(())
    })
}

/// How many arguments a kernel has. Those that a compiler hid are not counted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_function_argument_count(
    loader: *mut spvload_loader,
    function: *const c_void,
    count: *mut usize,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        let out = output(count, 0, "count")?;
        *out = find(loader, function)?.1.arguments()?.len();
        Ok(())
    })
}

/// The layout of a kernel's argument.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_function_argument(
    loader: *mut spvload_loader,
    function: *const c_void,
    index: usize,
    argument: *mut spvload_argument,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        sized::write(argument, "argument", || {
            let found = *find(loader, function)?
                .1
                .arguments()?
                .get(index)
                .ok_or_else(|| invalid(format_args!("the kernel has no argument {index}")))?;
            Ok(spvload_argument {
                struct_size: 0,
                size: found.size(),
                alignment: found.alignment(),
                kind: kind_of(&found),
            })
        })
    })
}

/// Describes the argument at `index` as `clSetKernelArg` takes it on a device, for a host that
/// launches by itself. Past the last, the status is `SPVLOAD_ERROR_NOT_FOUND`. This builds nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_function_driver_argument(
    loader: *mut spvload_loader,
    function: *const c_void,
    device: *mut _cl_device_id,
    index: usize,
    argument: *mut spvload_driver_argument,
) -> spvload_status {
    thread_local!(static NAME: RefCell<CString> = RefCell::default());
    let lend = |name: &str| {
        NAME.try_with(|kept| {
            kept.replace(c_string(name));
            kept.borrow().as_ptr()
        })
    };
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        sized::write(argument, "argument", || {
            let (loader, kernel) = find(loader, function)?;
            let found = kernel.driver_arguments(loader.device(device)?)?.into_iter().nth(index);
            let found = found.ok_or_else(|| {
                Error::new(ErrorKind::NotFound, format!("the kernel has no argument {index}"))
            })?;
            let size = found.layout.size();
            let (passing, host_size, variable) = match &found.passing {
                Passing::Direct => (SPVLOAD_PASSING_DIRECT, size, null()),
                Passing::Widened(size) => (SPVLOAD_PASSING_WIDENED, *size, null()),
                Passing::Spilled(size) => (SPVLOAD_PASSING_SPILLED, *size, null()),
                Passing::Variable(name) => (SPVLOAD_PASSING_VARIABLE, 0, lend(name).unwrap_or(null())),
                _ => (SPVLOAD_PASSING_VARIABLE_TABLE, 0, null()),
            };
            let (kind, passing) = (kind_of(&found.layout), passing.into());
            Ok(spvload_driver_argument { struct_size: 0, size, kind, passing, host_size, variable })
        })
    })
}

/// A kernel's limits on a device. This builds it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_function_attributes(
    loader: *mut spvload_loader,
    function: *const c_void,
    device: *mut _cl_device_id,
    attributes: *mut spvload_attributes,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        sized::write(attributes, "attributes", || {
            let (loader, kernel) = find(loader, function)?;
            let found = kernel.attributes(loader.device(device)?)?;
            Ok(spvload_attributes {
                struct_size: 0,
                max_block_threads: found.max_work_group_size,
                static_shared_memory: found.local_memory,
                max_dynamic_shared_memory: found.max_dynamic_local_memory,
                private_memory: found.private_memory,
                follows_pointers: found.follows_pointers.into(),
                can_abort: found.can_abort.into(),
            })
        })
    })
}

/// A new kernel object, for a host that launches by itself. Its hidden arguments are set, and
/// `spvload_function_driver_argument` says how to pass the rest. The host releases it, and keeps the
/// module loaded while it runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_function_create_cl_kernel(
    loader: *mut spvload_loader,
    function: *const c_void,
    device: *mut _cl_device_id,
    kernel: *mut *mut _cl_kernel,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        let (out, (loader, found)) = (output(kernel, null_mut(), "kernel")?, find(loader, function)?);
        *out = found.create_cl_kernel(loader.device(device)?)?.cast();
        Ok(())
    })
}
