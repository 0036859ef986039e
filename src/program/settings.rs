//! The choices that hold for all of a loader's modules.

use std::path::PathBuf;

use super::quirks::QuirkChoice;
use super::worker::Workers;
use crate::cache::Cache;
use crate::cl::DeviceInfo;

/// How much is built when a kernel is first used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BuildMode {
    /// The whole module. If any kernel fails, all do.
    #[default]
    Module,
    /// Only what the kernel reaches. It fails only with kernels that it shares variables with.
    Kernel,
    /// The whole module, in parts that worker processes build side by side. If any kernel fails, all do.
    Parallel,
}

pub struct Settings {
    pub cache: Option<Cache>,
    pub programs_in_memory: usize,
    pub mode: BuildMode,
    pub options: String,
    pub quirks: QuirkChoice,
    pub retry_unoptimised: bool,
    /// Whether every build runs in a worker.
    pub isolate: bool,
    pub workers: Workers,
    /// How many parts are built at once. The default is found when it is needed.
    pub jobs: Option<usize>,
    pub dump_dir: Option<PathBuf>,
    /// Whether the host allocates memory that has addresses, and is not SVM.
    pub has_own_pointers: bool,
}

impl Settings {
    pub(super) fn has_only_buffers(&self, device: &DeviceInfo) -> bool {
        !device.has_svm() && !self.has_own_pointers
    }
}
