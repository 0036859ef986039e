//! Modules and their variables.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use spvload::{Module, Registry, Result, Source, Variable};
use spvload_ffi::{Image, array, image_source, invalid, null, output, path, required_name, text};

use crate::error::{spvload_status, status};
use crate::loader::spvload_loader;
use crate::{_cl_device_id, _cl_mem, _cl_program, sized};

/// A pointer to this is a module's handle. It is never dereferenced, and is not reused after the
/// module is unloaded.
pub struct spvload_module;

/// Where a module comes from. Give `image` or `path`.
#[repr(C)]
pub struct spvload_source {
    pub struct_size: usize,
    /// SPIR-V, an offload bundle, a fat-binary wrapper, or an ELF file that has one module.
    pub image: *const c_void,
    /// The image's length, or 0 to work it out from the content. An ELF file, or SPIR-V without
    /// kernels, needs the length.
    pub image_size: usize,
    /// A file with one module.
    pub path: *const c_char,
    /// The name in errors. Optional.
    pub name: *const c_char,
    /// Driver options for this module, after the loader's. Optional.
    pub build_options: *const c_char,
    /// Pointers to sources to link in. The first definition of a name wins.
    pub libraries: *const *const spvload_source,
    pub library_count: usize,
}

/// Where a device variable is, for as long as its module is loaded.
#[repr(C)]
pub struct spvload_variable {
    pub struct_size: usize,
    pub address: u64,
    pub size: usize,
    /// The buffer that holds the variable, or null. It is the allocator's buffer, if that gave one.
    /// On a device that has only buffers it is the loader's, and the address is 0.
    pub buffer: *mut _cl_mem,
    /// Where it starts in that buffer.
    pub offset: usize,
}

impl From<Variable> for spvload_variable {
    fn from(variable: Variable) -> Self {
        Self {
            struct_size: 0,
            address: variable.address(),
            size: variable.size(),
            buffer: variable.buffer().cast(),
            offset: variable.offset(),
        }
    }
}

unsafe fn read_source(pointer: *const spvload_source, is_library: bool) -> Result<Source> {
    // SAFETY: the callers vouch for the struct and what it points to.
    unsafe {
        let given = sized::read(pointer, "the source")?;
        let mut source = match (given.image.is_null(), path(given.path), given.image_size) {
            (true, Some(path), _) => Source::file(path).expose_variables(),
            (false, None, 0) => image_source(given.image, Image::Unsized),
            (false, None, size) => image_source(given.image, Image::Sized(size)),
            _ => return Err(invalid("a source needs either an image or a path")),
        };
        if let Some(name) = text(given.name) {
            source = source.named(name);
        }
        for &library in array(given.libraries, given.library_count, "libraries")? {
            if is_library {
                return Err(invalid("a library cannot have libraries; list them all in the module's source"));
            }
            source = source.link(read_source(library, true)?);
        }
        Ok(source.build_options(text(given.build_options).unwrap_or_default()))
    }
}

/// # Safety
/// As for [`spvload_loader::borrow`].
pub(crate) unsafe fn find<'a>(
    loader: *mut spvload_loader,
    module: *mut spvload_module,
) -> Result<(&'a spvload_loader, Module)> {
    // SAFETY: the caller vouches for the loader.
    let loader = unsafe { spvload_loader::borrow(loader) }?;
    Ok((loader, loader.registry.module(handle(module)?)?))
}

pub(crate) fn handle(module: *mut spvload_module) -> Result<usize> {
    if module.is_null() { Err(null("the module")) } else { Ok(module as usize) }
}

/// Registers a kernel or a variable with `add`.
///
/// # Safety
/// The header's rules hold.
pub(crate) unsafe fn register_address(
    loader: *mut spvload_loader,
    module: *mut spvload_module,
    address: *const c_void,
    name: *const c_char,
    add: fn(&Registry, usize, usize, &str) -> Result<()>,
) -> spvload_status {
    // SAFETY: the caller vouches for the loader and the name.
    status(|| unsafe {
        let name =
            text(name).filter(|_| !address.is_null()).ok_or_else(|| null("the address or the name"))?;
        add(&spvload_loader::borrow(loader)?.registry, handle(module)?, address as usize, &name)
    })
}

/// Reads and scans a module now, so the image can be freed afterwards. It is built at first use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_module_load(
    loader: *mut spvload_loader,
    source: *const spvload_source,
    module: *mut *mut spvload_module,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        let (out, loader) = (output(module, null_mut(), "module")?, spvload_loader::borrow(loader)?);
        *out = loader.registry.add(loader.loader.load(read_source(source, false)?)?) as *mut spvload_module;
        Ok(())
    })
}

/// Takes a module without reading it or calling the driver. The images must last until it is
/// unloaded, and whatever is wrong with them shows at its first use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_module_register(
    loader: *mut spvload_loader,
    source: *const spvload_source,
    module: *mut *mut spvload_module,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        let (out, loader) = (output(module, null_mut(), "module")?, spvload_loader::borrow(loader)?);
        *out =
            loader.registry.add(loader.loader.register(read_source(source, false)?)) as *mut spvload_module;
        Ok(())
    })
}

/// Unloads a module with its addresses and handles. Launches in flight finish, and are not waited for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_module_unload(
    loader: *mut spvload_loader,
    module: *mut spvload_module,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe { spvload_loader::borrow(loader) }?.registry.unload(handle(module)?))
}

/// Builds and verifies modules ahead of use, on up to `threads` threads, where 0 means one for each
/// core. It returns the first failure. `statuses` is optional, and gets each module's status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_modules_build(
    loader: *mut spvload_loader,
    modules: *const *mut spvload_module,
    count: usize,
    device: *mut _cl_device_id,
    threads: usize,
    statuses: *mut spvload_status,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        let build = || -> Result<Vec<Result<()>>> {
            let found = array(modules, count, "modules")?.iter().map(|&module| Ok(find(loader, module)?.1));
            let (found, loader) = (found.collect::<Result<Vec<Module>>>()?, spvload_loader::borrow(loader)?);
            Ok(loader.loader.build_all(&found, loader.device(device)?, threads))
        };
        let outcomes = build();
        for index in (0..count).take_while(|_| !statuses.is_null()) {
            let outcome = outcomes.as_ref().and_then(|outcomes| outcomes[index].as_ref());
            statuses.add(index).write(outcome.err().map_or(0, |error| error.kind() as spvload_status));
        }
        outcomes?.into_iter().collect()
    })
}

/// Builds a module, and fills the disk cache even where that is slow, as on PoCL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_module_warm(
    loader: *mut spvload_loader,
    module: *mut spvload_module,
    device: *mut _cl_device_id,
) -> spvload_status {
    status(|| {
        // SAFETY: the header's rules hold.
        let (loader, module) = unsafe { find(loader, module) }?;
        module.warm(loader.device(device)?)
    })
}

/// Lends the verified program, with its variables set up, until the module is unloaded.
/// With `SPVLOAD_BUILD_KERNEL` there is no one program; use `spvload_function_create_cl_kernel`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_module_cl_program(
    loader: *mut spvload_loader,
    module: *mut spvload_module,
    device: *mut _cl_device_id,
    program: *mut *mut _cl_program,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        let (out, (loader, module)) = (output(program, null_mut(), "program")?, find(loader, module)?);
        *out = module.cl_program(loader.device(device)?)?.cast();
        Ok(())
    })
}

/// Registers a variable under a host address, without reading the module. The first registration wins.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_register_variable(
    loader: *mut spvload_loader,
    module: *mut spvload_module,
    address: *const c_void,
    name: *const c_char,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    unsafe { register_address(loader, module, address, name, Registry::register_variable) }
}

/// Finds a variable by its registered address. This builds its module and sets up its variables.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_variable_by_address(
    loader: *mut spvload_loader,
    address: *const c_void,
    device: *mut _cl_device_id,
    variable: *mut spvload_variable,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        sized::write(variable, "variable", || {
            let loader = spvload_loader::borrow(loader)?;
            Ok(loader.registry.variable(address as usize, loader.device(device)?)?.into())
        })
    })
}

/// Finds a variable by its exact name. This builds the module and sets up its variables.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_variable_by_name(
    loader: *mut spvload_loader,
    module: *mut spvload_module,
    name: *const c_char,
    device: *mut _cl_device_id,
    variable: *mut spvload_variable,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        sized::write(variable, "variable", || {
            let (loader, module) = find(loader, module)?;
            Ok(module.variable(&required_name(name)?, loader.device(device)?)?.into())
        })
    })
}

/// Gives every module's variables on a device their initial values again, at the same addresses.
/// The host sees to it that no kernel is running there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_reset_variables(
    loader: *mut spvload_loader,
    device: *mut _cl_device_id,
) -> spvload_status {
    status(|| {
        // SAFETY: the header's rules hold.
        let loader = unsafe { spvload_loader::borrow(loader) }?;
        loader.registry.reset_variables(loader.device(device)?)
    })
}
