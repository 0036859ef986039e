//! A loader's options, and the host's allocator.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use spvload::opencl3::types::cl_device_id;
use spvload::{Allocation, Allocator, BuildMode, Loader, LoaderBuilder, PointerKind, Result};
use spvload_ffi::{invalid, null, path, text};

use crate::{_cl_context, _cl_device_id, _cl_mem, _cl_sampler, sized};

pub const SPVLOAD_POINTER_SVM: i32 = 0;
pub const SPVLOAD_POINTER_USM: i32 = 1;
pub const SPVLOAD_POINTER_DEVICE_ADDRESS: i32 = 2;

pub const SPVLOAD_BUILD_MODULE: i32 = 1;
pub const SPVLOAD_BUILD_KERNEL: i32 = 2;
pub const SPVLOAD_BUILD_PARALLEL: i32 = 3;
pub const SPVLOAD_BUILD_AUTO: i32 = 4;

pub const SPVLOAD_ON: i32 = 1;
pub const SPVLOAD_OFF: i32 = 2;

/// Where device variables get their memory. It must work until
/// `spvload_loader_destroy` returns.
#[repr(C)]
pub struct spvload_allocator {
    pub struct_size: usize,
    /// Passed to each callback.
    pub user_data: *mut c_void,
    /// Returns a device address, or 0. With `SPVLOAD_POINTER_DEVICE_ADDRESS`, it also sets
    /// `*buffer` to the buffer that starts there. With SVM or USM, the alignment is at most 128, which
    /// is `clSVMAlloc`'s default.
    pub allocate: Option<
        unsafe extern "C" fn(
            user_data: *mut c_void,
            device: *mut _cl_device_id,
            size: usize,
            alignment: usize,
            buffer: *mut *mut _cl_mem,
        ) -> u64,
    >,
    /// Frees an allocation once no launch uses it, which may be some time after its module is unloaded.
    pub release: Option<
        unsafe extern "C" fn(
            user_data: *mut c_void,
            device: *mut _cl_device_id,
            address: u64,
            buffer: *mut _cl_mem,
        ),
    >,
    /// Returns how many allocations are live on the device, the host's own and those from
    /// `allocate`, and writes the starts of up to `capacity` of them.
    pub list: Option<
        unsafe extern "C" fn(
            user_data: *mut c_void,
            device: *mut _cl_device_id,
            addresses: *mut u64,
            capacity: usize,
        ) -> usize,
    >,
}

/// A loader's settings. If a field is zero or null, the environment variable that its comment names
/// is used.
#[repr(C)]
pub struct spvload_options {
    pub struct_size: usize,
    /// The host's context, which the loader retains. If null, the loader opens devices itself.
    pub context: *mut _cl_context,
    /// If null, the loader allocates SVM itself, and does not know of the host's allocations.
    pub allocator: *const spvload_allocator,
    /// One of `SPVLOAD_POINTER_*`: what pointer arguments and the allocator's addresses are.
    pub pointer_kind: i32,
    /// One of `SPVLOAD_BUILD_*` (`SPVLOAD_BUILD`).
    pub build_mode: i32,
    /// Extra options for the driver (`SPVLOAD_BUILD_OPTIONS`).
    pub build_options: *const c_char,
    /// Without a context, which device to open (`SPVLOAD_DEVICE`).
    pub device: *const c_char,
    /// The cache folder, or "" for none (`SPVLOAD_CACHE_DIR`).
    pub cache_dir: *const c_char,
    /// The cache's size limit in bytes (`SPVLOAD_CACHE_SIZE`).
    pub cache_size: u64,
    /// `SPVLOAD_ON` uses a folder that others can write to (`SPVLOAD_CACHE_TRUST`).
    pub trust_cache: i32,
    /// `SPVLOAD_ON` builds again with `-cl-opt-disable` if kernels are dropped (`SPVLOAD_RETRY_UNOPTIMISED`).
    pub retry_unoptimised: i32,
    /// `SPVLOAD_ON` builds in a child process (`SPVLOAD_ISOLATE`).
    pub isolate: i32,
    /// How long a build in a child process may take. The default is 600.
    pub worker_timeout_seconds: u32,
    /// The `spvload` command that runs those builds. The default is the one on `PATH`.
    pub worker: *const c_char,
    /// Switches quirks, as in "all,-subgroup-size" (`SPVLOAD_QUIRKS`).
    pub quirks: *const c_char,
    /// Where to save failed modules (`SPVLOAD_DUMP_DIR`).
    pub dump_dir: *const c_char,
    /// Sets the image and the sampler of a texture object in `parameters` or `packed`. It leaves
    /// them null for one that the host does not know. Optional.
    pub resolve_texture: Option<
        unsafe extern "C" fn(
            user_data: *mut c_void,
            texture: u64,
            image: *mut *mut _cl_mem,
            sampler: *mut *mut _cl_sampler,
        ),
    >,
    pub texture_user_data: *mut c_void,
    /// The bytes that a module gets for `malloc` in device code. The default is 8 MiB, and the least 1 MiB.
    pub device_heap_size: usize,
}

struct HostAllocator(spvload_allocator);

// SAFETY: the header tells the host that its callbacks may come from any thread.
unsafe impl Send for HostAllocator {}
// SAFETY: as above.
unsafe impl Sync for HostAllocator {}

// SAFETY: the header puts the trait's contract on the host.
unsafe impl Allocator for HostAllocator {
    fn allocate(&self, device: cl_device_id, size: usize, alignment: usize) -> Option<Allocation> {
        let mut buffer: *mut _cl_mem = null_mut();
        // SAFETY: the host vouches for its callback.
        let address =
            unsafe { self.0.allocate?(self.0.user_data, device.cast(), size, alignment, &mut buffer) };
        (address != 0).then(|| Allocation::in_buffer(address, buffer.cast()))
    }

    fn free(&self, device: cl_device_id, allocation: Allocation) {
        if let Some(release) = self.0.release {
            // SAFETY: the host vouches for its callback.
            unsafe {
                release(self.0.user_data, device.cast(), allocation.address(), allocation.buffer().cast())
            };
        }
    }

    fn live(&self, device: cl_device_id, addresses: &mut Vec<u64>) {
        let (Some(list), start) = (self.0.list, addresses.len()) else { return };
        let mut room = addresses.capacity() - start;
        loop {
            addresses.resize(start + room, 0);
            // SAFETY: the host vouches for its callback, and the array has that room.
            let count =
                unsafe { list(self.0.user_data, device.cast(), addresses[start..].as_mut_ptr(), room) };
            if count <= room {
                return addresses.truncate(start + count);
            }
            room = count;
        }
    }
}

fn choose<T: Copy>(value: i32, name: &str, choices: &[(i32, T)]) -> Result<Option<T>> {
    match choices.iter().find(|(number, _)| *number == value) {
        None if value != 0 => {
            Err(invalid(format_args!("{name} is {value}, which is not one of its constants")))
        }
        found => Ok(found.map(|&(_, choice)| choice)),
    }
}

/// # Safety
/// The pointers in `options` are as the header says.
pub unsafe fn builder(options: &spvload_options) -> Result<(LoaderBuilder, PointerKind)> {
    fn set<T>(
        builder: LoaderBuilder,
        value: Option<T>,
        method: impl FnOnce(LoaderBuilder, T) -> LoaderBuilder,
    ) -> LoaderBuilder {
        match value {
            Some(value) => method(builder, value),
            None => builder,
        }
    }
    let switch = |value: i32, name: &str| choose(value, name, &[(SPVLOAD_ON, true), (SPVLOAD_OFF, false)]);
    let kinds = [
        (SPVLOAD_POINTER_SVM, PointerKind::Svm),
        (SPVLOAD_POINTER_USM, PointerKind::Usm),
        (SPVLOAD_POINTER_DEVICE_ADDRESS, PointerKind::DeviceAddress),
    ];
    let modes = [
        (SPVLOAD_BUILD_MODULE, BuildMode::Module),
        (SPVLOAD_BUILD_KERNEL, BuildMode::Kernel),
        (SPVLOAD_BUILD_PARALLEL, BuildMode::Parallel),
        (SPVLOAD_BUILD_AUTO, BuildMode::Auto),
    ];
    let timeout = (options.worker_timeout_seconds != 0)
        .then(|| Duration::from_secs(options.worker_timeout_seconds.into()));

    let pointer_kind = choose(options.pointer_kind, "pointer_kind", &kinds)?.unwrap_or_default();
    let mut builder = Loader::builder().pointer_kind(pointer_kind);
    builder = set(
        builder,
        Some(options.device_heap_size).filter(|&size| size != 0),
        LoaderBuilder::device_heap_size,
    );
    if let Some(resolve) = options.resolve_texture {
        let data = options.texture_user_data as usize;
        builder = builder.textures(move |texture| {
            let (mut image, mut sampler) = (null_mut(), null_mut());
            // SAFETY: the host vouches for its callback, on any thread.
            unsafe { resolve(data as *mut c_void, texture, &mut image, &mut sampler) };
            Some((image.cast(), sampler.cast()))
        });
    }
    builder = set(builder, choose(options.build_mode, "build_mode", &modes)?, LoaderBuilder::build_mode);
    builder =
        set(builder, (options.cache_size != 0).then_some(options.cache_size), LoaderBuilder::cache_size);
    builder = set(builder, switch(options.trust_cache, "trust_cache")?, LoaderBuilder::trust_cache);
    builder = set(
        builder,
        switch(options.retry_unoptimised, "retry_unoptimised")?,
        LoaderBuilder::retry_unoptimised,
    );
    builder = set(builder, switch(options.isolate, "isolate")?, LoaderBuilder::isolate);
    builder = set(builder, timeout, LoaderBuilder::worker_timeout);
    // SAFETY: the caller vouches for each pointer.
    unsafe {
        builder = set(builder, text(options.build_options), LoaderBuilder::build_options);
        builder = set(builder, text(options.device).map(|selector| [selector]), LoaderBuilder::devices);
        builder = set(builder, text(options.quirks), LoaderBuilder::quirks);
        builder = set(builder, path(options.cache_dir), LoaderBuilder::cache_dir);
        builder = set(builder, path(options.worker), LoaderBuilder::worker);
        builder = set(builder, path(options.dump_dir), LoaderBuilder::dump_dir);
        if !options.allocator.is_null() {
            let allocator = sized::read(options.allocator, "the allocator")?;
            if allocator.allocate.is_none() || allocator.release.is_none() || allocator.list.is_none() {
                return Err(null("one of the allocator's callbacks"));
            }
            builder = builder.allocator(Arc::new(HostAllocator(allocator)));
        }
        if !options.context.is_null() {
            builder = builder.raw_context(options.context.cast());
        }
        Ok((builder, pointer_kind))
    }
}
