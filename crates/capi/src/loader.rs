//! Loaders.

use std::ffi::c_char;
use std::ptr::null_mut;

use spvload::{Device, Error, ErrorKind, Loader, PointerKind, Registry, Result};
use spvload_ffi::{logging, null, optional_output, output};

use crate::error::{spvload_status, status};
use crate::options::{self, spvload_options};
use crate::{_cl_context, _cl_device_id, sized};

/// The caches, and the modules loaded for one set of devices.
pub struct spvload_loader {
    pub(crate) registry: Registry,
    pub(crate) loader: Loader,
    pub(crate) pointer_kind: PointerKind,
}

impl spvload_loader {
    /// # Safety
    /// `pointer` is null, or a loader that has not been destroyed.
    #[inline]
    pub(crate) unsafe fn borrow<'a>(pointer: *const Self) -> Result<&'a Self> {
        // SAFETY: the caller vouches for the pointer.
        unsafe { pointer.as_ref() }.ok_or_else(|| null("the loader"))
    }

    #[inline]
    pub(crate) fn device(&self, id: *mut _cl_device_id) -> Result<&Device> {
        if spvload::unstable::cl::is_exiting() {
            return Err(Error::new(
                ErrorKind::NotInitialized,
                "the process is exiting, and the driver may be gone",
            ));
        }
        if id.is_null() {
            return self.loader.default_device();
        }
        let found = self.loader.devices()?.iter().find(|device| device.id() == id.cast());
        found.ok_or_else(|| Error::new(ErrorKind::InvalidDevice, "the device is not one of the loader's"))
    }
}

/// What a loader has done. Each field is a number of programs.
#[repr(C)]
pub struct spvload_counters {
    pub struct_size: usize,
    /// Builds from SPIR-V, whether or not they passed.
    pub builds: u64,
    /// Programs that were reused in memory, from another load of the same bytes.
    pub memory_hits: u64,
    /// Programs loaded from the disk cache and verified again.
    pub disk_hits: u64,
    /// Programs that had to be built because the disk cache did not have them.
    pub disk_misses: u64,
    /// Builds that were rejected or failed the check.
    pub failures: u64,
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn spvload_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Makes a loader. `options` is optional. Without a context this calls no driver.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_loader_create(
    options: *const spvload_options,
    loader: *mut *mut spvload_loader,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        logging::start();
        let out = output(loader, null_mut(), "loader")?;
        let (builder, pointer_kind) = if options.is_null() {
            (Loader::builder(), PointerKind::default())
        } else {
            options::builder(&sized::read(options, "the options")?)?
        };
        *out = Box::into_raw(Box::new(spvload_loader {
            registry: Registry::new(),
            loader: builder.build()?,
            pointer_kind,
        }));
        Ok(())
    })
}

/// Unloads every module, waits up to 10 s for their launches, and frees the loader. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_loader_destroy(loader: *mut spvload_loader) {
    status(|| {
        // SAFETY: the pointer came from `spvload_loader_create`, and the host gives it up.
        drop((!loader.is_null()).then(|| unsafe { Box::from_raw(loader) }));
        Ok(())
    });
}

/// The device at `index` and its context, both borrowed from the loader. `context` is optional.
/// Past the last device, the status is `SPVLOAD_ERROR_INVALID_DEVICE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_loader_device(
    loader: *mut spvload_loader,
    index: usize,
    device: *mut *mut _cl_device_id,
    context: *mut *mut _cl_context,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        let (context, device) = (optional_output(context, null_mut()), output(device, null_mut(), "device")?);
        let found = spvload_loader::borrow(loader)?.loader.devices()?.get(index);
        let found = found
            .ok_or_else(|| Error::new(ErrorKind::InvalidDevice, format!("there is no device {index}")))?;
        if let Some(context) = context {
            *context = found.raw_context()?.cast();
        }
        *device = found.id().cast();
        Ok(())
    })
}

/// Reads the counters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spvload_loader_counters(
    loader: *mut spvload_loader,
    counters: *mut spvload_counters,
) -> spvload_status {
    // SAFETY: the header's rules hold.
    status(|| unsafe {
        sized::write(counters, "counters", || {
            let spvload::Counters { builds, memory_hits, disk_hits, disk_misses, failures, .. } =
                spvload_loader::borrow(loader)?.loader.counters();
            Ok(spvload_counters { struct_size: 0, builds, memory_hits, disk_hits, disk_misses, failures })
        })
    })
}
