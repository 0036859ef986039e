//! What this project's command, C libraries, tests and fuzzers need beyond the API. It is not
//! stable, and nothing else may use it.

use crate::cache::{self, Key};
use crate::spirv::Spirv;
use crate::spirv::rewrite::Slicer;
use crate::{Error, ErrorKind, Result};

pub use crate::address_map::AddressMap;
pub use crate::loader::{image_length, serve_isolated_build};
pub use crate::spirv::rewrite::BIND_KERNEL;
pub use crate::text::{display_name, escape, hex, is_mangling_of};

/// The address of a function in the OpenCL library that the loader uses.
pub fn opencl_symbol(name: &str) -> Result<Option<*mut std::ffi::c_void>> {
    crate::cl::symbol(name).map_err(|why| Error::new(ErrorKind::NoDevice, why))
}

/// Whether the process has begun to exit, so that the driver must not be called any more.
#[inline]
pub fn is_exiting() -> bool {
    crate::cl::is_exiting()
}

/// The level that `SPVLOAD_LOG` asks for.
pub fn log_level() -> Result<Option<log::LevelFilter>> {
    crate::loader::log_level()
}

/// The slices that per-kernel builds would hand to a driver, or why there are none.
pub fn slices(module: &Spirv<'_>) -> Result<Vec<Spirv<'static>>, String> {
    let slicer = Slicer::new(module).map_err(|why| why.to_string())?;
    module.kernel_groups().iter().map(|group| slicer.slice(group).map_err(|why| why.to_string())).collect()
}

/// The module as a driver would get it with every quirk on.
pub fn with_every_quirk(module: &Spirv<'_>) -> Result<Spirv<'static>> {
    crate::loader::with_every_quirk(module)
}

/// A cache entry's bytes.
pub fn encode_entry(key: [u8; 32], label: &str, payload: &[u8]) -> Vec<u8> {
    [&cache::encode_head(&Key(key), label, payload), payload].concat()
}

/// A cache entry's payload, if the entry is whole.
pub fn decode_entry(key: [u8; 32], entry: &[u8]) -> Option<&[u8]> {
    cache::decode(&Key(key), entry).ok()
}
