//! Modules and functions.

use std::ffi::{c_char, c_void};

use spvload::Source;
use spvload_ffi::{Image, image_source, null, optional_output, output, path, required_name};

use super::launch::MOST_BLOCK_THREADS;
use super::{call, call_to_free};
use crate::core::{Failure, KernelCode, ModuleCode, ReadyKernel, ReadyVariable, Result, Runtime, Status};

#[repr(C)]
#[derive(Default)]
pub struct hipFuncAttributes {
    binaryVersion: i32,
    cacheModeCA: i32,
    constSizeBytes: usize,
    localSizeBytes: usize,
    maxDynamicSharedSizeBytes: i32,
    maxThreadsPerBlock: i32,
    numRegs: i32,
    preferredShmemCarveout: i32,
    ptxVersion: i32,
    sharedSizeBytes: usize,
}

const _: () = assert!(size_of::<hipFuncAttributes>() == 56 || size_of::<usize>() != 8);

/// HIP builds a module as it loads it, so that is where programs look for the error.
fn load(runtime: &Runtime, source: Source) -> Result<usize> {
    let device = runtime.current()?;
    let module = runtime.loader.load(source)?;
    if runtime.loader.build_mode() != spvload::BuildMode::Kernel {
        device.build(ModuleCode(&module))?;
    }
    Ok(runtime.registry.add(module))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleLoad(module: *mut usize, file: *const c_char) -> Status {
    // SAFETY: HIP's contract holds.
    call(|runtime| unsafe {
        let out = output(module, 0, "module")?;
        *out =
            load(runtime, Source::file(path(file).ok_or_else(|| null("the file name"))?).expose_variables())?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleLoadData(module: *mut usize, image: *const c_void) -> Status {
    // SAFETY: HIP's contract holds, and the image is copied before this returns.
    call(|runtime| unsafe {
        let out = output(module, 0, "module")?;
        *out = load(runtime, image_source(image, Image::Unsized))?;
        Ok(())
    })
}

/// The options are for NVIDIA's compiler, and ROCm ignores them too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleLoadDataEx(
    module: *mut usize,
    image: *const c_void,
    _: u32,
    _: *mut c_void,
    _: *mut c_void,
) -> Status {
    // SAFETY: HIP's contract holds.
    unsafe { hipModuleLoadData(module, image) }
}

#[unsafe(no_mangle)]
pub extern "C" fn hipModuleUnload(module: usize) -> Status {
    call_to_free(|runtime| runtime.unload(module))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleGetFunction(
    function: *mut usize,
    module: usize,
    name: *const c_char,
) -> Status {
    // SAFETY: HIP's contract holds.
    call(|runtime| unsafe {
        let out = output(function, 0, "function")?;
        *out = runtime.registry.handle_by_name(module, &required_name(name)?)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleGetGlobal(
    pointer: *mut usize,
    size: *mut usize,
    module: usize,
    name: *const c_char,
) -> Status {
    // SAFETY: HIP's contract holds.
    call(|runtime| unsafe {
        let (pointer, size) = (optional_output(pointer, 0), optional_output(size, 0));
        let (device, name) = (runtime.current()?, required_name(name)?);
        let module = runtime.registry.module(module)?;
        let variable =
            device.build(ReadyVariable(&module, &name)).map_err(|failure| match failure.status {
                Status::InvalidSymbol => Failure { status: Status::NotFound, ..failure },
                _ => failure,
            })?;
        pointer.into_iter().for_each(|out| *out = variable.address() as usize);
        size.into_iter().for_each(|out| *out = variable.size());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGetFuncBySymbol(function: *mut usize, address: usize) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let (out, device) = (unsafe { output(function, 0, "function") }?, runtime.current()?);
        device.build(KernelCode(&runtime.registry.kernel(address)?))?;
        *out = runtime.registry.handle_by_address(address)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipFuncGetAttributes(attributes: *mut hipFuncAttributes, function: usize) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let (out, device) =
            (unsafe { output(attributes, hipFuncAttributes::default(), "attributes") }?, runtime.current()?);
        let found = device.build(ReadyKernel(&runtime.registry.kernel(function)?))?;
        out.localSizeBytes = found.private_memory as usize;
        out.sharedSizeBytes = found.local_memory as usize;
        out.maxDynamicSharedSizeBytes = found.max_dynamic_local_memory.min(i32::MAX as u64) as i32;
        out.maxThreadsPerBlock = found.max_work_group_size.min(MOST_BLOCK_THREADS) as i32;
        Ok(())
    })
}
