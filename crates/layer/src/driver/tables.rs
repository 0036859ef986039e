//! Where the functions beneath are: in the table that an ICD loader gives a layer, or, under
//! `LD_PRELOAD`, in the library that the host is linked to or has opened.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{OnceLock, PoisonError, RwLock};

use opencl_sys::cl_icd::cl_icd_dispatch;
use spvload::unstable::cl::Api;

const SLOTS: usize = size_of::<cl_icd_dispatch>() / size_of::<usize>();

pub struct Table {
    functions: Functions,
    api: OnceLock<Option<Api>>,
}

enum Functions {
    /// A copy of the ICD loader's dispatch table.
    Dispatch(Vec<usize>),
    /// A library from `dlopen`, if there is one, and the addresses that have been looked up in it.
    Library(Option<usize>, Vec<OnceLock<usize>>),
}

/// Set while an ICD loader has this library as a layer. A table is never freed, since a call may
/// still be using it.
static FROM_LOADER: RwLock<Option<&'static Table>> = RwLock::new(None);

impl Table {
    /// A function's address, or null. `offset` is its place in a dispatch table, in bytes.
    pub fn find(&self, name: &str, offset: usize) -> *mut c_void {
        let slot = offset / size_of::<usize>();
        let look_up =
            |library: usize| symbol(library as *mut c_void, &CString::new(name).unwrap_or_default()) as usize;
        let address = match &self.functions {
            Functions::Dispatch(addresses) => addresses.get(slot).copied(),
            Functions::Library(library, known) => {
                library.map(|library| *known[slot].get_or_init(|| look_up(library)))
            }
        };
        address.unwrap_or(0) as *mut c_void
    }

    pub fn api(&self) -> Option<&Api> {
        // SAFETY: each slot holds the function of its name, in a library that stays loaded.
        self.api.get_or_init(|| unsafe { Api::resolve(|name, offset| self.find(name, offset)) }.ok()).as_ref()
    }
}

pub fn of_loader() -> Option<&'static Table> {
    *FROM_LOADER.read().unwrap_or_else(PoisonError::into_inner)
}

/// Puts the layer on an ICD loader's table. Returns false if it is on one already.
pub fn attach(table: &[usize]) -> bool {
    let mut current = FROM_LOADER.write().unwrap_or_else(PoisonError::into_inner);
    let is_free = current.is_none();
    current.get_or_insert_with(|| {
        Box::leak(Box::new(Table { functions: Functions::Dispatch(table.to_vec()), api: OnceLock::new() }))
    });
    is_free
}

pub fn detach() {
    *FROM_LOADER.write().unwrap_or_else(PoisonError::into_inner) = None;
}

pub fn beneath() -> &'static Table {
    of_loader().unwrap_or_else(of_library)
}

/// The functions that the host would have called, had this library not been preloaded.
pub fn of_library() -> &'static Table {
    static TABLE: OnceLock<Table> = OnceLock::new();
    TABLE.get_or_init(|| Table {
        functions: Functions::Library(
            opencl_library().map(|library| library as usize),
            vec![OnceLock::new(); SLOTS],
        ),
        api: OnceLock::new(),
    })
}

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The C library's `dlsym`, which this library's own hides. It may be called before the process has
/// started, where even `strlen` is not ready under a sanitiser.
pub fn real_dlsym() -> Option<Dlsym> {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    let version = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };
    if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        return Some(libc::dlsym);
    }
    if ADDRESS.load(Relaxed) == 0 {
        // SAFETY: both are C strings.
        ADDRESS.store(
            unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), version.as_ptr()) } as usize,
            Relaxed,
        );
    }
    // SAFETY: the address is that function's, or null.
    unsafe { std::mem::transmute::<usize, Option<Dlsym>>(ADDRESS.load(Relaxed)) }
}

fn symbol(library: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: `library` is from `dlopen`, or is `RTLD_NEXT`.
    real_dlsym().map_or(std::ptr::null_mut(), |dlsym| unsafe { dlsym(library, name.as_ptr()) })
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
