//! The interface by which an ICD loader takes this library as a layer, and lets go of it.

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use spvload::opencl3::error_codes::{CL_INVALID_VALUE, CL_SUCCESS};

use super::entry::HOOKS;
use crate::driver::beneath::{Out, Size};
use crate::driver::tables;
use crate::driver::values::Reply;
use crate::programs::{kernel, program, setup};

const LAYERS: &str = "OPENCL_LAYERS";

/// How many times a loader has taken the layer and not let go. A process may have several loaders.
static USES: AtomicUsize = AtomicUsize::new(0);

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(name: u32, size: usize, out: Out, needed: Size) -> i32 {
    const API_VERSION: u32 = 0x4240;
    const NAME: u32 = 0x4241;
    // SAFETY: the loader vouches for the buffer.
    let reply = unsafe { Reply::new(size, out, needed) };
    match name {
        API_VERSION => reply.with(&100u32.to_ne_bytes()),
        NAME => reply.with(b"spvload\0"),
        _ => CL_INVALID_VALUE,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    count: u32,
    next: *const usize,
    count_out: *mut u32,
    table_out: *mut *const usize,
) -> i32 {
    // SAFETY: the arguments are the loader's.
    unsafe { start(count, next, count_out, table_out) }
}

/// No property is defined yet.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    count: u32,
    next: *const usize,
    count_out: *mut u32,
    table_out: *mut *const usize,
    _properties: *const u64,
) -> i32 {
    // SAFETY: the arguments are the loader's.
    unsafe { start(count, next, count_out, table_out) }
}

unsafe fn start(count: u32, next: *const usize, count_out: *mut u32, table_out: *mut *const usize) -> i32 {
    if next.is_null() || count_out.is_null() || table_out.is_null() {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the loader's table has `count` entries.
    let table = unsafe { std::slice::from_raw_parts(next, count as usize) }.to_vec().leak();
    USES.fetch_add(1, SeqCst);
    // A layer that is listed twice acts once.
    if tables::attach(table) {
        for hook in HOOKS {
            if let Some(entry) = table.get_mut(hook.offset / size_of::<usize>()) {
                *entry = hook.for_table as usize;
            }
        }
        stay_listed();
        let _ = std::panic::catch_unwind(setup::report_use);
    }
    // SAFETY: both outputs are the loader's, and not null.
    unsafe { (*count_out, *table_out) = (count, table.as_ptr()) };
    CL_SUCCESS
}

/// The loader is about to unload its drivers. What the host has not released is forgotten and not
/// released either, because at exit a driver may already have shut down.
#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> i32 {
    if USES.fetch_update(SeqCst, SeqCst, |uses| uses.checked_sub(1)) == Ok(1) {
        kernel::forget_all();
        program::forget_all();
        tables::detach();
    }
    CL_SUCCESS
}

/// ocl-icd cuts the list of layers at each colon, in the process's own environment. This puts our
/// path back, so that children get the layer too.
fn stay_listed() {
    // SAFETY: the structure is plain data, and `dladdr` gives a C string that lasts while we are loaded.
    let own = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(stay_listed as *const c_void, &mut found) == 0 {
            return;
        }
        Path::new(OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()))
    };
    let Some(mut list) = std::env::var_os(LAYERS) else { return };
    if !std::env::split_paths(&list).any(|layer| layer.file_name() == own.file_name()) {
        list.extend([OsStr::new(":"), own.as_os_str()]);
        // SAFETY: the variable exists, so glibc only swaps one pointer, and frees nothing that a reader may hold.
        unsafe { std::env::set_var(LAYERS, list) };
    }
}
