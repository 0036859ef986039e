//! Where the functions beneath are: in the table that an ICD loader gives a layer, or, under
//! `LD_PRELOAD`, in the library that the host is linked to.

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::OnceLock;

use opencl_sys::cl_icd::cl_icd_dispatch;

const SLOTS: usize = size_of::<cl_icd_dispatch>() / size_of::<usize>();

pub enum Table {
    /// A copy of the ICD loader's dispatch table.
    Dispatch(Vec<usize>),
    /// A library from `dlopen`, if there is one, and the addresses that have been looked up in it.
    Library(Option<usize>, Vec<OnceLock<usize>>),
}

/// Set once an ICD loader has taken this library as a layer.
pub static FROM_LOADER: OnceLock<Table> = OnceLock::new();

impl Table {
    /// A function's address, or null. `offset` is its place in a dispatch table, in bytes.
    pub fn find(&self, name: &str, offset: usize) -> *mut c_void {
        let slot = offset / size_of::<usize>();
        let look_up =
            |library: usize| symbol(library as *mut c_void, &CString::new(name).unwrap_or_default()) as usize;
        let address = match self {
            Self::Dispatch(addresses) => addresses.get(slot).copied(),
            Self::Library(library, known) => {
                library.map(|library| *known[slot].get_or_init(|| look_up(library)))
            }
        };
        address.unwrap_or(0) as *mut c_void
    }
}

pub fn beneath() -> &'static Table {
    FROM_LOADER.get().unwrap_or_else(of_library)
}

/// The functions that the host would have called, had this library not been preloaded.
pub fn of_library() -> &'static Table {
    static TABLE: OnceLock<Table> = OnceLock::new();
    TABLE.get_or_init(|| {
        Table::Library(opencl_library().map(|library| library as usize), vec![OnceLock::new(); SLOTS])
    })
}

fn symbol(library: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: `library` is from `dlopen`, or is `RTLD_NEXT`.
    unsafe { libc::dlsym(library, name.as_ptr()) }
}

/// A Python module's libraries are loaded privately, where `RTLD_NEXT` does not look.
fn opencl_library() -> Option<*mut c_void> {
    let has_opencl = |library: &*mut c_void| !symbol(*library, c"clGetPlatformIDs").is_null();
    let open = |path: CString| {
        // SAFETY: the library is loaded already, so no code runs.
        Some(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD) })
            .filter(|library| !library.is_null())
    };
    Some(libc::RTLD_NEXT)
        .filter(has_opencl)
        .or_else(|| loaded_libraries().into_iter().filter_map(open).find(has_opencl))
}

/// In the order of their loading, in which an ICD loader comes before its drivers.
fn loaded_libraries() -> Vec<CString> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker describes a library, and `paths` is the list below.
        let (path, paths) =
            unsafe { (CStr::from_ptr((*info).dlpi_name), &mut *paths.cast::<Vec<CString>>()) };
        paths.extend(Some(path.to_owned()).filter(|path| !path.is_empty()));
        0
    }
    let mut paths: Vec<CString> = Vec::new();
    // SAFETY: `note` takes the list, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    paths
}
