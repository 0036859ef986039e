//! Each intercepted function, in two forms: for an ICD loader's table, and as a symbol that `LD_PRELOAD` puts first.

use std::mem::offset_of;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::Once;

use opencl_sys::cl_icd::cl_icd_dispatch;

use crate::driver::beneath::{self, List, Out, Size, Status, Text, from_table, intercepted};
use crate::driver::tables;
use crate::driver::values::{Handle, Notify};
use crate::programs::setup;

mod hook {
    pub use crate::hooks::{build::*, create::*, extensions::*, kernels::*, link::*, queries::*};
}

pub(super) struct Hook {
    pub name: &'static str,
    /// Its place in a dispatch table, in bytes.
    pub offset: usize,
    pub for_table: *const (),
    pub for_host: *const (),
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

        /// These are apart from the exported symbols, which a host's own functions of the same names would hide.
        mod preloaded {
            use super::*;
            $(pub unsafe extern "C" fn $name($($arg: $ty),*) -> $result {
                // SAFETY: as above.
                unsafe {
                    if is_also_a_layer() {
                        from_table::$name(tables::of_library(), $($arg),*)
                    } else {
                        hooked::$name($($arg),*)
                    }
                }
            })*
        }

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $ty),*) -> $result {
            // SAFETY: as above.
            unsafe { preloaded::$name($($arg),*) }
        })*

        pub(super) const HOOKS: &[Hook] = &[$(Hook {
            name: stringify!($name),
            offset: offset_of!(cl_icd_dispatch, $name),
            for_table: hooked::$name as *const (),
            for_host: preloaded::$name as *const (),
        }),*];
    };
}

intercepted!(entry_points);

/// Whether the preloaded symbols must stand back, because the call will come again through the loader.
fn is_also_a_layer() -> bool {
    static ASKED: Once = Once::new();
    ASKED.call_once(|| {
        // A loader takes its layers at its first call, which this makes sure of.
        if let Some(api) = tables::of_library().api() {
            let mut count: u32 = 0;
            // SAFETY: only the count is asked for.
            unsafe { (api.clGetPlatformIDs)(0, null_mut(), &mut count) };
            setup::report_use();
        }
    });
    tables::of_loader().is_some()
}
