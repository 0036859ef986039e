//! A loader's settings. What is set here wins over the environment.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::build::{Isolation, Programs, QuirkChoice};
use super::{Loader, Shared, device, environment};
use crate::cl::{self, Borrowed, PrintfSink};
use crate::{Allocator, Cache, Error, PointerKind, Result};

/// How much is built when a kernel is first used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BuildMode {
    /// The whole module. If any kernel fails, all do.
    #[default]
    Module,
    /// Only what the kernel reaches. It fails only with kernels that it shares variables with.
    Kernel,
}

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
    options: Option<String>,
    quirks: Option<String>,
    retry_unoptimised: Option<bool>,
    isolate: Option<bool>,
    worker: Option<PathBuf>,
    worker_timeout: Option<Duration>,
    dump_dir: Option<PathBuf>,
    pointer_kind: PointerKind,
    allocator: Option<Arc<dyn Allocator>>,
    printf: Option<PrintfSink>,
}

pub(super) struct Settings {
    pub devices: Vec<String>,
    pub cache: Option<Cache>,
    pub mode: BuildMode,
    pub options: String,
    pub quirks: QuirkChoice,
    pub retry_unoptimised: bool,
    pub isolation: Option<Isolation>,
    pub dump_dir: Option<PathBuf>,
    pub pointer_kind: PointerKind,
    pub allocator: Option<Arc<dyn Allocator>>,
    pub printf: Option<PrintfSink>,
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
        Self { context: Some(cl::Context::adopt(context).map_err(Error::from)), ..self }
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

    /// Whether a module is built whole or kernel by kernel (`SPVLOAD_BUILD`).
    pub fn build_mode(self, mode: BuildMode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Extra options for the driver (`SPVLOAD_BUILD_OPTIONS`).
    pub fn build_options(self, options: impl Into<String>) -> Self {
        Self { options: Some(options.into()), ..self }
    }

    /// Switches [quirks](crate::Quirk) with a list such as `all,-subgroup-size`, read left to
    /// right. `none` switches all off (`SPVLOAD_QUIRKS`).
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

    /// Receives kernels' `printf` output on devices with `cl_arm_printf`, which otherwise drop
    /// it. It applies to contexts that the loader creates.
    pub fn printf(self, sink: fn(&[u8])) -> Self {
        Self { printf: Some(sink), ..self }
    }

    /// Makes the loader. This calls no driver and touches no file.
    pub fn build(self) -> Result<Loader> {
        fn or_else<T>(given: Option<T>, read: impl FnOnce() -> Result<Option<T>>) -> Result<Option<T>> {
            given.map_or_else(read, |value| Ok(Some(value)))
        }
        let flag = |given: Option<bool>, name: &str| {
            or_else(given, || environment::flag(name)).map(Option::unwrap_or_default)
        };
        let text = |given: Option<String>, name: &str| or_else(given, || environment::text(name));
        // A host may change its working folder later.
        let folder = |path: Option<PathBuf>| path.and_then(|path| std::path::absolute(path).ok());

        let limit = or_else(self.cache_size, || environment::size("SPVLOAD_CACHE_SIZE"))?.unwrap_or(1 << 30);
        let trust = flag(self.trust_cache, "SPVLOAD_CACHE_TRUST")?;
        let cache_dir = self
            .cache_dir
            .or_else(|| environment::path("SPVLOAD_CACHE_DIR"))
            .or_else(environment::default_cache_folder);
        let quirks_origin = if self.quirks.is_some() { "the list of quirks" } else { "SPVLOAD_QUIRKS" };
        let selected = || Ok(environment::text("SPVLOAD_DEVICE")?.map(|selector| vec![selector]));
        let settings = Settings {
            devices: or_else(self.devices, selected)?.unwrap_or_default(),
            cache: folder(cache_dir).map(|folder| Cache::new(folder, limit, trust)),
            mode: or_else(self.mode, environment::build_mode)?.unwrap_or_default(),
            options: text(self.options, "SPVLOAD_BUILD_OPTIONS")?.unwrap_or_default(),
            quirks: QuirkChoice::parse(
                &text(self.quirks, "SPVLOAD_QUIRKS")?.unwrap_or_default(),
                quirks_origin,
            )?,
            retry_unoptimised: flag(self.retry_unoptimised, "SPVLOAD_RETRY_UNOPTIMISED")?,
            isolation: flag(self.isolate, "SPVLOAD_ISOLATE")?
                .then(|| Isolation::new(self.worker, self.worker_timeout)),
            dump_dir: folder(self.dump_dir.or_else(|| environment::path("SPVLOAD_DUMP_DIR"))),
            pointer_kind: self.pointer_kind,
            allocator: self.allocator,
            printf: self.printf,
        };
        let usual = if settings.mode == BuildMode::Kernel { 1024 } else { 64 };
        let programs = Programs::new(self.programs_in_memory.unwrap_or(usual));
        let shared = Shared { settings, retired: Default::default(), programs, devices: Default::default() };
        if let Some(contexts) = self.context {
            shared.devices.get_or_try(|| device::adopt_all(contexts?, &shared.settings))?;
        }
        Ok(Loader(Arc::new(shared)))
    }
}

impl std::fmt::Debug for LoaderBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LoaderBuilder").finish_non_exhaustive()
    }
}
