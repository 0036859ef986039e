//! The one door through which this project's own command, C libraries, tests and fuzzers reach
//! beneath the public API. It changes without notice, and nothing else may use it.

use std::sync::Arc;

use crate::error::{Error, Result};
pub use crate::loader::driver_argument::of_prepared as driver_arguments;
pub use crate::loader::environment::log_level;
pub use crate::loader::report::{Outcome, ProgramReport, RECORDING_FILE, REPORT_FILE, Report};
pub use crate::loader::self_test::self_test;
use crate::loader::{Device, Loader, LoaderBuilder, Module};

pub mod cache {
    pub use crate::cache::{Key, Provenance, decode, encode_head};
}

pub mod cl {
    pub use crate::cl::{
        Api, Borrowed, ClError, ClResult, Context, DeviceInfo, Event, Queue, Raw, is_exiting,
    };
    pub use crate::cl::{Blocking, End, HostAccess, Memory, Residence, Unloadable, unloadable_drivers};
}

pub mod program {
    // The entrance: a question, its parts, and its answer.
    pub use crate::program::{Account, Caching, Purpose, Reading, recording};
    pub use crate::program::{Answer, DriverCall, Input, Objects, OpenClC, Pipeline, Request, Target};
    pub use crate::program::{Answers, KernelAnswers, Programs, Queries, Reply, Verified};
    // What works without a driver.
    pub use crate::program::{
        Finding, Lack, MemoryOwner, Ocloc, Prepared, Profile, Requirements, Shipped, image_length,
        pass_dynamic_shared_memory, specialise,
    };
    pub use crate::program::{rewrite_alone, slices};
    // For the command's own scheduling.
    pub use crate::program::{SLICES_FOR_WORKERS, gains_from_parts, is_worth_cutting, worker};
}

pub mod runtime {
    pub use crate::runtime::{Period, Retirement};
}

pub mod text {
    pub use crate::text::{count, display_name, edited_lines, escape, hex, is_mangling_of};
}

/// A loader's settings, caches and workers.
pub fn pipeline(loader: &Loader) -> &Arc<program::Pipeline> {
    loader.pipeline()
}

/// A device as the driver has it. This makes no context.
pub fn driver_device(device: &Device) -> &crate::cl::Device {
    device.driver()
}

/// A device with its context, which is made if there is none yet.
#[inline]
pub fn open_device(device: &Device) -> Result<&Arc<crate::runtime::OpenDevice>> {
    device.open()
}

/// A builder for one of this project's own programs. They build on all cores unless told otherwise.
pub fn builder(memory: program::MemoryOwner) -> LoaderBuilder {
    let mut builder = Loader::builder();
    (builder.memory, builder.default_mode) = (memory, Some(crate::program::BuildMode::Auto));
    builder
}

/// Whether a scan's error is about device code that was recognised and cannot be read.
pub fn is_unchecked(error: &Error) -> bool {
    error.is_unchecked()
}

/// [`Source::scan`](crate::Source::scan) for what people ship. It also opens packages, looks
/// through the data of ELF files, and compares a HIP file's host kernels with its modules.
pub fn survey(source: crate::program::Source, visit: impl FnMut(String, Result<program::Finding>)) {
    source.survey(visit);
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

/// The kernels that a device's build leaves out, each with the error that its launch gives.
pub fn kernels_left_out(module: &Module, device: &Device) -> Result<Vec<(String, Error)>> {
    Ok(module.programs(device)?.left_out())
}
