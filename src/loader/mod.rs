//! The public `Loader` → `Module` → `Kernel`, the `Registry` and the settings. It joins
//! `program`, which gets verified programs, to `runtime`, which runs them.

mod builder;
mod device;
pub(crate) mod driver_argument;
pub(crate) mod environment;
mod kernel;
mod launch;
mod launch_config;
mod module;
mod registry;
pub(crate) mod report;
pub(crate) mod self_test;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use builder::LoaderBuilder;
pub use device::Device;
pub use driver_argument::{DriverArgument, Passing};
pub use kernel::Kernel;
pub use launch_config::Launch;
pub use module::Module;
pub use registry::Registry;

use crate::cache::Cache;
use crate::error::{Error, ErrorKind, Result};
use crate::program::{BuildMode, Counters, Pipeline, Remembered, Source};
use crate::runtime::{OpenDevice, TextureResolver};
use device::DeviceSettings;

/// Loads modules for a set of devices, and holds the caches that they share.
///
/// Its modules keep it alive. When the last handle of either goes, it waits up to 10 s for
/// kernels that are still running, so that it can give all memory back to the allocator.
#[derive(Clone)]
pub struct Loader(Arc<Shared>);

struct Shared {
    pipeline: Arc<Pipeline>,
    device_settings: DeviceSettings,
    textures: Option<Box<TextureResolver>>,
    devices: Remembered<Vec<Device>>,
}

impl Shared {
    #[inline]
    fn devices(&self) -> Result<&[Device]> {
        self.devices.get_or_try(|| device::open_all(&self.device_settings)).map(Vec::as_slice)
    }

    fn open_devices(&self) -> impl Iterator<Item = &Arc<OpenDevice>> {
        self.devices.get().into_iter().flatten().filter_map(Device::if_open)
    }

    /// Frees what unloaded modules have left, where their launches are over.
    fn collect(&self) {
        self.open_devices().for_each(|device| device.retirement.collect());
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.open_devices().for_each(|device| device.retirement.drain());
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
            let advice = device::advice("install a driver that does, such as Intel's CPU runtime or PoCL 7");
            Error::new(
                ErrorKind::NoBinaryForGpu,
                format!("no device takes SPIR-V (found: {}); {advice}", names.join(", ")),
            )
        })
    }

    /// Reads and scans a module now. It is built when it is first used.
    pub fn load(&self, source: impl Into<Source>) -> Result<Module> {
        self.0.collect();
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
        let outcomes: Vec<OnceLock<Result<()>>> = modules.iter().map(|_| OnceLock::new()).collect();
        // One module's failure stops no other.
        let _ = crate::program::share_out(modules.len(), threads, |index, _| {
            outcomes[index].get_or_init(|| modules[index].build(device));
            Ok(())
        });
        outcomes.into_iter().filter_map(OnceLock::into_inner).collect()
    }

    /// Whether modules are built whole or kernel by kernel.
    pub fn build_mode(&self) -> BuildMode {
        self.0.pipeline.settings.mode.unwrap_or_default()
    }

    /// The disk cache, unless it is off.
    pub fn cache(&self) -> Option<&Cache> {
        self.0.pipeline.settings.cache.as_ref()
    }

    pub(crate) fn pipeline(&self) -> &Arc<Pipeline> {
        &self.0.pipeline
    }

    /// What this loader has done so far.
    pub fn counters(&self) -> Counters {
        self.0.pipeline.counters()
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("counters", &self.counters()).finish_non_exhaustive()
    }
}
