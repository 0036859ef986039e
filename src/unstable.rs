//! The one door through which this project's own command, C libraries, tests and fuzzers reach
//! beneath the public API. It changes without notice, and nothing else may use it.
//!
//! Each module here is the interface of the folder of that name. The functions lead from a public
//! handle to what is behind it.

use std::sync::Arc;

use crate::error::{Error, Result};
pub use crate::loader::environment::log_level;
pub use crate::loader::report::{REPORT_FILE, Report};
use crate::loader::{Device, Loader, LoaderBuilder, Module};

pub mod cache {
    pub use crate::cache::*;
}

pub mod cl {
    pub use crate::cl::*;
}

pub mod program {
    pub use crate::program::*;
}

pub mod runtime {
    pub use crate::runtime::*;
}

pub mod text {
    pub use crate::text::*;
}

/// A loader's settings, caches and workers.
pub fn pipeline(loader: &Loader) -> &Arc<program::Pipeline> {
    loader.pipeline()
}

/// A device as the driver has it. This makes no context.
pub fn driver_device(device: &Device) -> &cl::Device {
    device.driver()
}

/// A device with its context, which is made if there is none yet.
#[inline]
pub fn open_device(device: &Device) -> Result<&Arc<runtime::OpenDevice>> {
    device.open()
}

/// Has each device that lacks system SVM use USM, if it has that.
pub fn preferring_usm(mut builder: LoaderBuilder) -> LoaderBuilder {
    builder.prefers_usm = true;
    builder
}

/// The kind of pointer that a device's launches pass.
pub fn pointer_kind(device: &Device) -> cl::PointerKind {
    device.pointer_kind()
}

/// Whether a scan's error is about device code that was recognised and cannot be read.
pub fn is_unchecked(error: &Error) -> bool {
    error.is_unchecked()
}

/// [`Source::scan`](crate::Source::scan) for what people ship. It also opens packages, looks
/// through the data of ELF files, and compares a HIP file's host kernels with its modules.
pub fn survey(source: program::Source, visit: impl FnMut(String, Result<crate::spirv::Spirv<'static>>)) {
    source.survey(visit);
}

/// Whether bytes start as SPIR-V does, in either byte order.
pub fn has_spirv_magic(bytes: &[u8]) -> bool {
    crate::spirv::has_magic(bytes)
}

/// [`Spirv::unresolved`](crate::spirv::Spirv::unresolved), for the symbols that are `wanted`.
pub fn unresolved_where(
    module: &crate::spirv::Spirv<'_>,
    wanted: impl Fn(&str) -> bool,
) -> Vec<crate::spirv::Import> {
    module.unresolved_where(wanted)
}

/// A module after the steps that need no device.
pub fn prepared(module: &Module) -> Result<&Arc<program::Prepared>> {
    module.prepared()
}

/// [`Kernel::driver_arguments`](crate::Kernel::driver_arguments) on a device that needs no table of variables.
pub fn driver_arguments(prepared: &program::Prepared, kernel: usize) -> Vec<crate::loader::DriverArgument> {
    crate::loader::driver_argument::of_kernel(
        &prepared.spirv.kernels()[kernel],
        prepared.conventions.parameters(&prepared.spirv, kernel),
    )
}
