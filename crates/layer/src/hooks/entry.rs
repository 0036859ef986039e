//! The two ways in: as a layer of an ICD loader, and by symbols that `LD_PRELOAD` puts first.

use std::mem::offset_of;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::{Once, OnceLock};

use opencl_sys::cl_icd::cl_icd_dispatch;
use spvload::opencl3::error_codes::{CL_INVALID_VALUE, CL_SUCCESS};

use crate::driver::beneath::{self, List, Out, Size, Status, Text, from_table, intercepted};
use crate::driver::tables::{self, FROM_LOADER, Table};
use crate::driver::values::{Handle, Notify, Reply};
use crate::programs::setup;

mod hook {
    pub use crate::hooks::{build::*, create::*, extensions::*, kernels::*, link::*, queries::*};
}

macro_rules! entry_points {
    ($($name:ident($($arg:ident: $ty:ty),*) -> $result:ty;)*) => {
        /// A hook that has no answer, or panics, leaves the call to the driver.
        mod hooked {
            use super::*;
            $(pub unsafe extern "C" fn $name($($arg: $ty),*) -> $result {
                // SAFETY: the arguments are the host's, for this very function.
                unsafe {
                    match catch_unwind(AssertUnwindSafe(|| hook::$name($($arg),*))) {
                        Ok(Some(result)) => result,
                        _ => beneath::$name($($arg),*),
                    }
                }
            })*
        }

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $ty),*) -> $result {
            // SAFETY: as above.
            unsafe {
                if is_also_a_layer() {
                    from_table::$name(tables::of_library(), $($arg),*)
                } else {
                    hooked::$name($($arg),*)
                }
            }
        })*

        /// Each hook, after its offset in a dispatch table.
        const HOOKS: &[(usize, *const ())] = &[$((offset_of!(cl_icd_dispatch, $name), hooked::$name as *const ())),*];
    };
}

intercepted!(entry_points);

/// Whether the preloaded symbols must stand back, because the call will come again through the loader.
fn is_also_a_layer() -> bool {
    static ASKED: Once = Once::new();
    ASKED.call_once(|| {
        // A loader takes its layers at its first call, which this makes sure of.
        if let Some(api) = crate::driver::facts::api_of(tables::of_library()) {
            let mut count: u32 = 0;
            // SAFETY: only the count is asked for.
            unsafe { (api.clGetPlatformIDs)(0, null_mut(), &mut count) };
            setup::report_use();
        }
    });
    FROM_LOADER.get().is_some()
}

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
    static OURS: OnceLock<Vec<usize>> = OnceLock::new();
    if next.is_null() || count_out.is_null() || table_out.is_null() {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the loader's table has `count` entries.
    let mut table = unsafe { std::slice::from_raw_parts(next, count as usize) }.to_vec();
    // A layer that is listed twice acts once.
    let mut given = next;
    if FROM_LOADER.set(Table::Dispatch(table.clone())).is_ok() {
        for &(offset, hook) in HOOKS {
            if let Some(entry) = table.get_mut(offset / size_of::<usize>()) {
                *entry = hook as usize;
            }
        }
        given = OURS.get_or_init(|| table).as_ptr();
        setup::report_use();
    }
    // SAFETY: both outputs are the loader's, and not null.
    unsafe { (*count_out, *table_out) = (count, given) };
    CL_SUCCESS
}
