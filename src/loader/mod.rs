//! `Loader` → `Module` → `Kernel`: build, verify, remember, launch.

mod build;
mod builder;
mod conventions;
mod device;
mod diagnosis;
mod environment;
mod explain;
mod kernel;
mod launch;
mod module;
mod prepared;
mod registry;
mod remembered;
mod retire;
mod source;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) use build::with_every_quirk;
pub use build::{Counters, Quirk, is_supplied, serve_isolated_build};
pub use builder::{BuildMode, LoaderBuilder};
pub use conventions::{Variable, is_helper_kernel};
pub use device::{Device, Feature};
pub use diagnosis::{Cause, Diagnosis};
pub(crate) use environment::log_level;
pub use kernel::{Attributes, Kernel};
pub use launch::{Arg, Launch};
pub use module::Module;
pub use registry::Registry;
pub use source::{Source, image_length};

use crate::{Cache, Error, ErrorKind, Result};
use builder::Settings;
use remembered::Remembered;

/// Loads modules for a set of devices, and holds the caches that they share.
#[derive(Clone)]
pub struct Loader(Arc<Shared>);

struct Shared {
    settings: Settings,
    /// First, so that it waits for kernels in flight before any program is released.
    retired: retire::Retired,
    programs: build::Programs,
    devices: Remembered<Vec<Device>>,
}

impl Shared {
    #[inline]
    fn devices(&self) -> Result<&[Device]> {
        self.devices.get_or_try(|| device::open_all(&self.settings)).map(Vec::as_slice)
    }
}

impl Loader {
    /// A loader with the environment's settings. It opens the devices itself, when first needed.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts a loader with settings that override the environment's.
    pub fn builder() -> LoaderBuilder {
        LoaderBuilder::default()
    }

    /// The devices, also those that take no SPIR-V. There is at least one.
    pub fn devices(&self) -> Result<&[Device]> {
        self.0.devices()
    }

    /// The first device that takes SPIR-V.
    pub fn default_device(&self) -> Result<&Device> {
        let devices = self.devices()?;
        devices.iter().find(|device| device.takes_spirv()).ok_or_else(|| {
            let names: Vec<&str> = devices.iter().map(Device::name).collect();
            let advice = "install a driver that does, such as Intel's CPU runtime or PoCL 7";
            Error::new(
                ErrorKind::NoBinaryForGpu,
                format!("no device takes SPIR-V (found: {}); {advice}", names.join(", ")),
            )
        })
    }

    /// Reads and scans a module now. It is built when it is first used.
    pub fn load(&self, source: impl Into<Source>) -> Result<Module> {
        let module = self.register(source);
        module.spirv()?;
        Ok(module)
    }

    /// [`load`](Self::load) from a file.
    pub fn load_file(&self, path: impl AsRef<Path>) -> Result<Module> {
        self.load(Source::file(path))
    }

    /// Loads every module of an executable, library or archive. A damaged one does not hide the rest.
    pub fn load_all(&self, source: impl Into<Source>) -> Vec<Result<Module>> {
        source.into().split().into_iter().map(|part| self.load(part?)).collect()
    }

    /// Takes a module without reading it, calling the driver or starting a thread. Whatever is
    /// wrong with it shows at its first use.
    pub fn register(&self, source: impl Into<Source>) -> Module {
        Module::new(self.0.clone(), source.into())
    }

    /// Builds modules for a device on up to `threads` threads, and returns their results in order.
    /// With 0, there is one thread for each core.
    pub fn build_all(&self, modules: &[Module], device: &Device, threads: usize) -> Vec<Result<()>> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = if threads == 0 { cores() } else { threads };
        let next = AtomicUsize::new(0);
        let work = || {
            while let Some(module) = modules.get(next.fetch_add(1, Ordering::Relaxed)) {
                let _ = module.build(device);
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..threads.min(modules.len()) {
                // Compilers recurse deeply. If no thread can be had, this one does the work.
                let _ = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, work);
            }
            work();
        });
        // Each outcome is remembered by now.
        modules.iter().map(|module| module.build(device)).collect()
    }

    /// Whether modules are built whole or kernel by kernel.
    pub fn build_mode(&self) -> BuildMode {
        self.0.settings.mode
    }

    /// The disk cache, unless it is off.
    pub fn cache(&self) -> Option<&Cache> {
        self.0.settings.cache.as_ref()
    }

    /// What this loader has done so far.
    pub fn counters(&self) -> Counters {
        self.0.programs.counters()
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("counters", &self.counters()).finish_non_exhaustive()
    }
}
