//! The choices that hold for all of a loader's modules.

use std::path::PathBuf;

use super::quirks::QuirkChoice;
use super::worker::Workers;
use crate::cache::Cache;
use crate::cl::{DEVICE_ADDRESSES, DeviceInfo, arena_count};
use crate::spirv::conventions::Exposure;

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
    /// [`Parallel`](Self::Parallel) for a module that gains by it, and [`Module`](Self::Module) for any other.
    Auto,
}

pub struct Settings {
    pub cache: Option<Cache>,
    pub programs_in_memory: usize,
    /// Without one, modules are built whole, unless the disk cache has the parts that `Auto` makes.
    pub mode: Option<BuildMode>,
    pub options: String,
    pub quirks: QuirkChoice,
    pub retry_unoptimised: bool,
    /// Whether every build runs in a worker.
    pub isolate: bool,
    pub workers: Workers,
    /// How many parts are built at once. The default is found when it is needed.
    pub jobs: Option<usize>,
    pub dump_dir: Option<PathBuf>,
    pub memory: MemoryOwner,
}

/// Who allocates the memory that kernels' pointers lead into.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum MemoryOwner {
    /// The loader, or a host that uses SVM as the loader would.
    #[default]
    Loader,
    /// A host whose memory has addresses of another kind.
    Host,
    /// The HIP library, which has addresses on every device.
    Hip,
    /// `verify`. It takes a module from a HIP compiler to be for the HIP library, so that it builds
    /// the very program that will run.
    Verifier,
}

/// How a module's kernels reach memory on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Addressing {
    Pointers,
    /// There are no pointers, so the module's variables share one buffer.
    Buffers,
    /// Pointers are passed as integers, and this many buffers after them.
    Arenas(usize),
}

impl Settings {
    pub fn jobs(&self) -> usize {
        self.jobs.unwrap_or_else(super::crew::default_jobs)
    }

    pub(super) fn addressing(&self, device: &DeviceInfo, exposure: &Exposure) -> Addressing {
        let is_hip = self.memory == MemoryOwner::Hip
            || self.memory == MemoryOwner::Verifier && matches!(exposure, Exposure::ByMoving);
        if device.has_svm() || self.memory == MemoryOwner::Host || is_hip && device.has(DEVICE_ADDRESSES) {
            Addressing::Pointers
        } else if is_hip {
            Addressing::Arenas(arena_count(device))
        } else {
            Addressing::Buffers
        }
    }
}
