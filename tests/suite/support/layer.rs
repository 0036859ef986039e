//! Controls the fault layer of this process.

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use libloading::Library;

static LAYER: LazyLock<Library> = LazyLock::new(|| {
    // The ICD loader starts the layer, which then reads its faults from the environment.
    let _ = spvload::opencl3::platform::get_platforms();
    unsafe { Library::new(std::env::var("OPENCL_LAYERS").unwrap()) }.unwrap()
});

pub fn set(faults: &str) {
    let faults = CString::new(faults).unwrap();
    unsafe { LAYER.get::<extern "C" fn(*const c_char)>("spvfault_set") }.unwrap()(faults.as_ptr());
}

pub fn count(name: &str) -> i64 {
    let counter = CString::new(name).unwrap();
    let count = unsafe { LAYER.get::<extern "C" fn(*const c_char) -> i64>("spvfault_count") }.unwrap()(
        counter.as_ptr(),
    );
    assert!(count >= 0, "{name} is {count}");
    count
}

/// By how much a counter grows while `work` runs.
pub fn during(name: &str, work: impl FnOnce()) -> i64 {
    let before = count(name);
    work();
    count(name) - before
}
