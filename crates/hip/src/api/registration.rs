//! What the compiler calls before `main`. None of it reads device code or calls a driver.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;

use spvload_ffi::{Image, array, guard, image_source, null, required_name, text};

use crate::core::{Failure, Result, Runtime, lock};

/// Runs a registration. The compiler's code cannot take an error, so one is logged here and shows
/// again at the first use.
fn register<T: Default>(body: impl FnOnce(&'static Runtime) -> Result<T>) -> T {
    guard(|| body(Runtime::get()?))
        .inspect_err(|failure: &Failure| log::debug!("{}", failure.cause))
        .unwrap_or_default()
}

/// The name of the module whose wrapper is at this address, such as `libsolver.so#2`. `spvload
/// verify` gives it the same name.
fn name_for(wrapper: usize) -> String {
    struct Search(usize, String);
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the C library vouches for the object, and `name_for` for the search.
        let (object, search) = unsafe { (&*object, &mut *search.cast::<Search>()) };
        // SAFETY: as above.
        let segments = unsafe { array(object.dlpi_phdr, object.dlpi_phnum.into(), "") }.unwrap_or_default();
        let holds = segments.iter().any(|segment| {
            (search.0 as u64).wrapping_sub(object.dlpi_addr.wrapping_add(segment.p_vaddr)) < segment.p_memsz
        });
        if holds {
            // SAFETY: as above.
            search.1 = unsafe { text(object.dlpi_name) }.unwrap_or_default().into_owned();
        }
        holds.into()
    }
    static COUNTS: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());
    let mut search = Search(wrapper, String::new());
    // SAFETY: the callback gets the search that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    let path = if search.1.is_empty() {
        std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned()
    } else {
        search.1
    };
    let file = path.rsplit('/').next().unwrap_or_default();
    format!("{file}#{}", lock(&COUNTS).entry(file.to_owned()).and_modify(|count| *count += 1).or_insert(1))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __hipRegisterFatBinary(wrapper: *const c_void) -> usize {
    register(|runtime| {
        // SAFETY: the compiler keeps the wrapper until it unregisters it.
        let source = unsafe { image_source(wrapper, Image::Wrapper) }.named(name_for(wrapper as usize));
        Ok(runtime.registry.add(runtime.loader.register(source)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn __hipUnregisterFatBinary(module: usize) {
    let _ = guard(|| Runtime::existing().map_or(Ok(()), |runtime| runtime.unload(module)));
}

/// The compiler passes five more arguments, which are always null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __hipRegisterFunction(
    module: usize,
    address: usize,
    _: *const c_char,
    name: *const c_char,
) {
    register(|runtime| {
        // SAFETY: the name is a C string.
        let name = unsafe { required_name(name) }?;
        Ok(runtime.registry.register_kernel(module, address, &name)?)
    });
}

/// The size that follows is not needed, since the device code has it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __hipRegisterVar(
    module: usize,
    address: usize,
    _: *const c_char,
    name: *const c_char,
) {
    register(|runtime| {
        // SAFETY: the name is a C string.
        let name = unsafe { required_name(name) }?;
        Ok(runtime.registry.register_variable(module, address, &name)?)
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __hipRegisterManagedVar(
    module: usize,
    pointer: *mut usize,
    initial: *mut u8,
    name: *const c_char,
    size: usize,
    alignment: u32,
) {
    // SAFETY: the compiler passes its pointer to the variable, the initial bytes, and a C string.
    register(|runtime| unsafe {
        let (pointer, name) =
            pointer.as_mut().zip(text(name)).ok_or_else(|| null("the pointer or the name"))?;
        let (owner, bytes) = (runtime.registry.module(module)?, array(initial, size, "the initial value")?);
        match *pointer {
            0 => *pointer = runtime.managed.add(owner, &name, bytes, alignment as usize)?,
            storage => runtime.managed.share(owner, &name, storage, bytes),
        }
        Ok(runtime.registry.register_variable(module, *pointer, &name)?)
    });
    // Host code reads through the pointer even if registration failed, so it is then pointed at the
    // initial value.
    // SAFETY: as above.
    if let Some(pointer @ 0) = unsafe { pointer.as_mut() } {
        *pointer = initial as usize;
    }
}

/// Kernels that use textures or surfaces are refused at launch, so there is nothing to note.
#[unsafe(no_mangle)]
pub extern "C" fn __hipRegisterTexture() {}

#[unsafe(no_mangle)]
pub extern "C" fn __hipRegisterSurface() {}
