//! A loader's settings. What is set here wins over the environment.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use opencl3::types::{cl_mem, cl_sampler};

use super::device::{self, DeviceSettings};
use super::{Loader, Shared, environment};
use crate::cache::Cache;
use crate::cl::{self, Borrowed, PointerKind, PrintfSink};
use crate::error::Result;
use crate::program::worker::{Host, Workers};
use crate::program::{BuildMode, MemoryOwner, Pipeline, QuirkChoice, Settings};
use crate::runtime::{Allocator, TextureResolver};

const CACHE_SIZE: u64 = 1 << 30;
const DEVICE_HEAP_SIZE: usize = 8 << 20;
/// chipStar's `malloc` takes this much for granted.
const SMALLEST_DEVICE_HEAP: usize = 1 << 20;
const WORKER_TIMEOUT: Duration = Duration::from_secs(600);

/// Settings for a [`Loader`]. Each method names the environment variable that it overrides.
#[derive(Default)]
#[must_use]
pub struct LoaderBuilder {
    context: Option<Result<Vec<cl::Context>>>,
    devices: Option<Vec<String>>,
    cache_dir: Option<PathBuf>,
    cache_size: Option<u64>,
    trust_cache: Option<bool>,
    programs_in_memory: Option<usize>,
    mode: Option<BuildMode>,
    /// For when the environment names none either.
    pub(crate) default_mode: Option<BuildMode>,
    options: Option<String>,
    quirks: Option<String>,
    retry_unoptimised: Option<bool>,
    isolate: Option<bool>,
    worker: Option<PathBuf>,
    worker_timeout: Option<Duration>,
    jobs: Option<usize>,
    dump_dir: Option<PathBuf>,
    pointer_kind: PointerKind,
    pub(crate) memory: MemoryOwner,
    allocator: Option<Arc<dyn Allocator>>,
    printf: Option<PrintfSink>,
    textures: Option<Box<TextureResolver>>,
    device_heap_size: Option<usize>,
}

impl LoaderBuilder {
    /// Works on the caller's context and its devices. The loader keeps a reference of its own.
    pub fn context(self, context: &opencl3::context::Context) -> Self {
        self.adopt(context.into())
    }

    /// [`context`](Self::context) for a handle from C.
    ///
    /// # Safety
    /// `context` is a valid context.
    #[allow(unsafe_code)]
    pub unsafe fn raw_context(self, context: opencl3::types::cl_context) -> Self {
        // SAFETY: the caller vouches for the handle, and it is retained before this returns.
        self.adopt(unsafe { Borrowed::new(context) })
    }

    fn adopt(self, context: Borrowed<'_>) -> Self {
        let contexts = device::system_api().and_then(|api| Ok(cl::Context::adopt(api, context)?));
        Self { context: Some(contexts), ..self }
    }

    /// Opens only the devices that [match](crate::Device::matches) a selector, or all if there
    /// is none (`SPVLOAD_DEVICE`). It does not apply to the caller's own context.
    pub fn devices(self, selectors: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { devices: Some(selectors.into_iter().map(Into::into).collect()), ..self }
    }

    /// The cache folder. An empty path turns the disk cache off (`SPVLOAD_CACHE_DIR`).
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }

    /// The disk cache's limit in bytes. The default is 1 GiB (`SPVLOAD_CACHE_SIZE`).
    pub fn cache_size(self, bytes: u64) -> Self {
        Self { cache_size: Some(bytes), ..self }
    }

    /// Uses the cache folder even if other users can write to it (`SPVLOAD_CACHE_TRUST`).
    pub fn trust_cache(self, trust: bool) -> Self {
        Self { trust_cache: Some(trust), ..self }
    }

    /// How many verified programs are kept for later loads of the same bytes. The default is 64,
    /// or 1,024 for per-kernel builds. A loaded module keeps its own programs whatever this is.
    pub fn programs_in_memory(self, count: usize) -> Self {
        Self { programs_in_memory: Some(count), ..self }
    }

    /// Whether a module is built whole, in parts or kernel by kernel (`SPVLOAD_BUILD`).
    pub fn build_mode(self, mode: BuildMode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// How many workers build a module's parts at once (`SPVLOAD_JOBS`). The default is the cores
    /// that the process may use, bounded by free memory.
    pub fn jobs(self, jobs: std::num::NonZeroUsize) -> Self {
        Self { jobs: Some(jobs.get()), ..self }
    }

    /// Extra options for the driver (`SPVLOAD_BUILD_OPTIONS`).
    pub fn build_options(self, options: impl Into<String>) -> Self {
        Self { options: Some(options.into()), ..self }
    }

    /// Switches [quirks](crate::Quirk) with a list such as `all,-subgroup-size`, read left to
    /// right. `none` switches all rewrites off (`SPVLOAD_QUIRKS`).
    pub fn quirks(self, list: impl Into<String>) -> Self {
        Self { quirks: Some(list.into()), ..self }
    }

    /// Builds once more with `-cl-opt-disable` if the driver drops kernels and no import
    /// explains it (`SPVLOAD_RETRY_UNOPTIMISED`).
    pub fn retry_unoptimised(self, retry: bool) -> Self {
        Self { retry_unoptimised: Some(retry), ..self }
    }

    /// Builds in a child process, so that a driver that crashes or exits only fails the module
    /// (`SPVLOAD_ISOLATE`).
    pub fn isolate(self, isolate: bool) -> Self {
        Self { isolate: Some(isolate), ..self }
    }

    /// The `spvload` command that isolated builds run in. The default is the one on `PATH`.
    pub fn worker(self, command: impl Into<PathBuf>) -> Self {
        Self { worker: Some(command.into()), ..self }
    }

    /// How long an isolated build may take. The default is 10 minutes, and zero is no limit.
    pub fn worker_timeout(self, timeout: Duration) -> Self {
        Self { worker_timeout: Some(timeout), ..self }
    }

    /// Where to save a failed module's SPIR-V, log and diagnosis (`SPVLOAD_DUMP_DIR`).
    pub fn dump_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { dump_dir: Some(folder.into()), ..self }
    }

    /// What the allocator's addresses are, and the pointers in HIP-style argument lists.
    pub fn pointer_kind(self, pointer_kind: PointerKind) -> Self {
        Self { pointer_kind, ..self }
    }

    /// The host's allocator. The default uses SVM, and knows only the loader's own allocations.
    pub fn allocator(self, allocator: Arc<dyn Allocator>) -> Self {
        Self { allocator: Some(allocator), ..self }
    }

    /// Gives the image and the sampler of a texture object in a HIP-style argument list, or `None`
    /// for one that the host does not know. They must be valid during the launch call.
    pub fn textures(
        self,
        resolve: impl Fn(u64) -> Option<(cl_mem, cl_sampler)> + Send + Sync + 'static,
    ) -> Self {
        Self { textures: Some(Box::new(resolve)), ..self }
    }

    /// The bytes that a module gets for `malloc` in device code, on each device where a kernel
    /// uses that. The default is 8 MiB, and the least is 1 MiB.
    pub fn device_heap_size(self, bytes: usize) -> Self {
        Self { device_heap_size: Some(bytes), ..self }
    }

    /// Receives kernels' `printf` output on devices with `cl_arm_printf`, which otherwise drop
    /// it. It applies to contexts that the loader creates.
    pub fn printf(self, sink: fn(&[u8])) -> Self {
        Self { printf: Some(sink), ..self }
    }

    /// Makes the loader. This calls no driver and touches no file.
    pub fn build(self) -> Result<Loader> {
        let mode = given_or(self.mode, environment::build_mode)?.or(self.default_mode);
        let quirks_origin = if self.quirks.is_some() { "the list of quirks" } else { "SPVLOAD_QUIRKS" };
        let worker = self.worker.unwrap_or_else(|| "spvload".into());
        let settings = Settings {
            cache: cache(self.cache_dir, self.cache_size, self.trust_cache)?,
            programs_in_memory: self
                .programs_in_memory
                .unwrap_or(if mode.unwrap_or_default() != BuildMode::Module { 1024 } else { 64 }),
            mode,
            options: text(self.options, "SPVLOAD_BUILD_OPTIONS")?,
            quirks: QuirkChoice::parse(&text(self.quirks, "SPVLOAD_QUIRKS")?, quirks_origin)?,
            retry_unoptimised: flag(self.retry_unoptimised, "SPVLOAD_RETRY_UNOPTIMISED")?,
            isolate: flag(self.isolate, "SPVLOAD_ISOLATE")?,
            workers: Workers::new(worker, Host::Library, self.worker_timeout.unwrap_or(WORKER_TIMEOUT)),
            dump_dir: self.dump_dir.or_else(|| environment::path("SPVLOAD_DUMP_DIR")).and_then(absolute),
            jobs: given_or(self.jobs, environment::jobs)?,
            memory: if self.allocator.is_some() && self.pointer_kind != PointerKind::Svm {
                MemoryOwner::Host
            } else {
                self.memory
            },
        };
        let selectors = match self.devices {
            Some(selectors) => selectors,
            None => environment::text("SPVLOAD_DEVICE")?.into_iter().collect(),
        };
        let device_settings = DeviceSettings {
            selectors,
            pointer_kind: self.pointer_kind,
            is_hip: self.memory == MemoryOwner::Hip,
            allocator: self.allocator,
            printf: self.printf,
            device_heap_size: self.device_heap_size.unwrap_or(DEVICE_HEAP_SIZE).max(SMALLEST_DEVICE_HEAP),
        };
        let shared = Shared {
            pipeline: Arc::new(Pipeline::new(settings)),
            device_settings,
            textures: self.textures,
            devices: Default::default(),
        };
        if let Some(contexts) = self.context {
            shared.devices.get_or_try(|| device::adopt_all(contexts?, &shared.device_settings))?;
        }
        Ok(Loader(Arc::new(shared)))
    }
}

/// The environment is read only if no value was given, so a bad variable that is overridden does no harm.
fn given_or<T>(given: Option<T>, read: impl FnOnce() -> Result<Option<T>>) -> Result<Option<T>> {
    if given.is_some() { Ok(given) } else { read() }
}

fn flag(given: Option<bool>, variable: &str) -> Result<bool> {
    Ok(given_or(given, || environment::flag(variable))?.unwrap_or(false))
}

fn text(given: Option<String>, variable: &str) -> Result<String> {
    Ok(given_or(given, || environment::text(variable))?.unwrap_or_default())
}

/// The host may change its working folder later. An empty path gives `None`.
fn absolute(path: PathBuf) -> Option<PathBuf> {
    std::path::absolute(path).ok()
}

fn cache(folder: Option<PathBuf>, limit: Option<u64>, trust: Option<bool>) -> Result<Option<Cache>> {
    let limit = given_or(limit, || environment::size("SPVLOAD_CACHE_SIZE"))?.unwrap_or(CACHE_SIZE);
    let trust = flag(trust, "SPVLOAD_CACHE_TRUST")?;
    let folder =
        folder.or_else(|| environment::path("SPVLOAD_CACHE_DIR")).or_else(environment::default_cache_folder);
    Ok(folder.and_then(absolute).map(|folder| Cache::new(folder, limit, trust)))
}

impl std::fmt::Debug for LoaderBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LoaderBuilder").finish_non_exhaustive()
    }
}
