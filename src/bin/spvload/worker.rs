//! The two ends of what the command asks a worker process to do. The command itself never calls
//! a driver.

use std::collections::HashSet;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use spvload::unstable::cl::{Unloadable, unloadable_drivers};
use spvload::unstable::program::recording::Recorded;
use spvload::unstable::program::worker::{
    self, Death, Flags, Host, Job, Patience, Progress, Reply, Stage, Trouble, Workers,
};
use spvload::unstable::program::{Caching, MemoryOwner, Profile};
use spvload::unstable::{driver_device, kernels_left_out, open_device, pipeline};
use spvload::{BuildMode, Device, Error, ErrorKind, Feature, Loader, LoaderBuilder, Module, Quirk, Source};

use crate::output::{WORKER_LOG, summary_of};
use crate::verify::{Build, CacheUse, Verdict};
use crate::{Fatal, Status};

/// The loader that a worker makes for these flags.
pub fn builder(flags: &Flags) -> LoaderBuilder {
    // Without programs in memory, a hit always means the disk.
    let mut builder = spvload::unstable::builder(MemoryOwner::Verifier).worker(worker::this_program());
    builder = builder.devices([""; 0]).isolate(false).programs_in_memory(0);
    if let Some(jobs) = flags.jobs {
        builder = builder.jobs(jobs);
    }
    if let Some(options) = &flags.options {
        builder = builder.build_options(options);
    }
    if flags.no_cache {
        builder = builder.cache_dir("");
    }
    if flags.per_kernel {
        builder = builder.build_mode(BuildMode::Kernel);
    }
    match &flags.quirks {
        Some(list) => builder.quirks(list),
        None => builder,
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DeviceReport {
    pub index: usize,
    pub name: String,
    pub platform: String,
    pub opencl: String,
    pub driver: String,
    pub takes_spirv: bool,
    pub spirv: Option<String>,
    pub features: Vec<String>,
    /// What `hipMalloc` and the default allocator use.
    pub memory: String,
    pub quirks: Vec<String>,
    /// Which of the request's selectors it matches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub matches: Vec<String>,
}

pub struct Client {
    flags: Flags,
    workers: Workers,
}

impl Client {
    pub fn new(flags: Flags, timeout: Duration) -> Self {
        Self::of_command(worker::this_program(), flags, timeout)
    }

    pub fn of_command(command: PathBuf, flags: Flags, timeout: Duration) -> Self {
        Self { flags, workers: Workers::new(command, Host::Command, timeout) }
    }

    /// Fails unless the command starts, and is a worker of this release.
    pub fn greet(&self) -> Result<(), String> {
        self.workers.start_one().map_err(|cause| cause.to_string())
    }

    /// Its workers get these variables.
    pub fn with_environment(mut self, environment: Vec<(String, OsString)>) -> Self {
        self.workers.environment = environment;
        self
    }

    pub fn devices(&self, selectors: &[String]) -> Result<Vec<DeviceReport>, String> {
        // `--timeout` may be shorter than a driver takes to start.
        let timeout =
            self.workers.timeout.map(|limit| limit.clamp(Duration::from_secs(10), Duration::from_secs(120)));
        let answer = self.ask(Job::Devices { selectors: selectors.to_vec() }, timeout);
        answer.unwrap_or_else(|death| {
            let output = String::from_utf8_lossy(&death.output);
            Err(format!(
                "a driver {} as the devices were listed; choose drivers with OCL_ICD_VENDORS. {}",
                death.how,
                output.trim()
            ))
        })
    }

    pub fn profile(&self, device: usize) -> Result<String, String> {
        let answer = self.ask(Job::Profile { device }, self.workers.timeout);
        answer.unwrap_or_else(|death| Err(format!("the driver {}", death.how)))
    }

    pub fn library(&self) -> Option<String> {
        self.ask(Job::Library, self.workers.timeout).ok()?.ok()?
    }

    /// Gives whether the test module is in the cache afterwards.
    pub fn self_test(&self, device: usize) -> Result<bool, String> {
        self.ask(Job::SelfTest { device }, self.workers.timeout)
            .unwrap_or_else(|death| Err(summary_of(&death.into())))
    }

    pub fn unloadable_drivers(&self) -> Vec<Unloadable> {
        let answer = self.ask(Job::UnloadableDrivers, self.workers.timeout);
        answer.ok().and_then(Result::ok).unwrap_or_default()
    }

    /// The inner error says why the worker could not do it. `jobs` overrides how many cores it may use.
    pub fn verify(
        &self,
        job: Job,
        jobs: Option<NonZeroUsize>,
        modules: &[&[u8]],
        progress: Progress<'_>,
    ) -> Result<Result<Build, String>, Death> {
        let flags = Flags { jobs: jobs.or(self.flags.jobs), ..self.flags.clone() };
        self.send(&(flags, job), modules, self.workers.timeout, progress)
    }

    fn ask<T: DeserializeOwned>(
        &self,
        job: Job,
        timeout: Option<Duration>,
    ) -> Result<Result<T, String>, Death> {
        self.send(&(self.flags.clone(), job), &[], timeout, &|_, _| {})
    }

    fn send<T: DeserializeOwned>(
        &self,
        request: &(Flags, Job),
        modules: &[&[u8]],
        timeout: Option<Duration>,
        progress: Progress<'_>,
    ) -> Result<Result<T, String>, Death> {
        match self.workers.ask(request, modules, Patience { timeout, stop: None }, progress) {
            Ok((outcome, _)) => Ok(outcome),
            Err(Trouble::Unusable(cause)) => Ok(Err(format!("cannot use a worker process: {cause}"))),
            Err(Trouble::Died(death)) => Err(death),
        }
    }
}

pub fn serve(stage: Option<&str>) -> Result<Status, Fatal> {
    let stage = Stage::named(stage);
    if stage == Stage::Watch {
        close_inherited_descriptors();
    }
    let mut server = Server::default();
    let answer = |(flags, job): (Flags, Job), modules: &[Vec<u8>]| {
        take_log();
        let failed = |error: Error| (json!(Err::<(), String>(summary_of(&error))), Vec::new());
        let (outcome, blob) = server.handle(flags, job, modules).unwrap_or_else(failed);
        (Reply { outcome, log: take_log() }, blob)
    };
    match worker::serve(stage, answer) {
        Ok(()) => Ok(Status::Passed),
        Err(cause) => Err(Fatal(Status::BadInput, format!("a worker is started by spvload itself: {cause}"))),
    }
}

/// A host's pipe that stayed open here would never reach its end for the host's reader.
fn close_inherited_descriptors() {
    let Ok(listing) = std::fs::read_dir("/proc/self/fd") else { return };
    let open: Vec<i32> =
        listing.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // Nothing in this process has opened a descriptor yet, apart from the listing, which is closed.
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        let _ = nix::unistd::close(descriptor);
    }
}

/// The records logged since the last call. Later ones are collected too, and not printed.
fn take_log() -> Vec<(usize, String)> {
    WORKER_LOG.lock().ok().and_then(|mut records| records.replace(Vec::new())).unwrap_or_default()
}

/// The worker's side. It keeps its loader for as long as the flags stay the same.
#[derive(Default)]
struct Server {
    loader: Option<(Flags, Loader)>,
    builder: worker::Builder,
}

impl Server {
    fn loader(&mut self, flags: Flags) -> spvload::Result<&Loader> {
        let loader = match self.loader.take() {
            Some((known, loader)) if known == flags => loader,
            _ => builder(&flags).build()?,
        };
        Ok(&self.loader.insert((flags, loader)).1)
    }

    fn handle(&mut self, flags: Flags, job: Job, modules: &[Vec<u8>]) -> spvload::Result<(Value, Vec<u8>)> {
        let answer = match job {
            Job::Build(job) => return Ok(self.builder.answer(&job, &modules.concat())),
            Job::UnloadableDrivers => json!(unloadable_drivers()),
            Job::Library => {
                let _ = self.loader(flags)?.devices();
                json!(opencl_library())
            }
            Job::SelfTest { device } => {
                let loader = self.loader(flags)?;
                let cached = || loader.counters().disk_hits + loader.counters().disk_stores;
                let before = cached();
                spvload::unstable::self_test(loader, device_at(loader, device)?)?;
                json!(cached() > before)
            }
            Job::Profile { device } => {
                json!(Profile::text_of(&driver_device(device_at(self.loader(flags)?, device)?).info))
            }
            Job::Devices { selectors } => self
                .loader(flags)?
                .devices()?
                .iter()
                .map(|device| json!(describe(device, &selectors)))
                .collect(),
            Job::Verify { device, names, optional_kernels, verbose } => {
                let sources = modules
                    .iter()
                    .zip(names)
                    .map(|(bytes, name)| Source::bytes(bytes.as_slice()).named(name));
                let (source, loader) =
                    (sources.reduce(Source::link).unwrap_or_else(|| Source::bytes([])), self.loader(flags)?);
                json!(verify(
                    loader,
                    &loader.register(source),
                    device_at(loader, device)?,
                    optional_kernels,
                    verbose
                ))
            }
            Job::Replay { device, mut build, scratch, verbose } => {
                build.files = build
                    .names()
                    .into_iter()
                    .cloned()
                    .zip(modules.iter().map(|bytes| bytes[..].into()))
                    .collect();
                let loader = self.loader(flags)?;
                json!(replay(loader, &build, device_at(loader, device)?, &scratch, verbose))
            }
        };
        Ok((json!(Ok::<Value, String>(answer)), Vec::new()))
    }
}

/// The OpenCL library that this process has loaded. A driver's may be among its files too, so an ICD loader comes first.
fn opencl_library() -> Option<String> {
    let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
    let files = || maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let named = |start: &&str| {
        files().find(|file| file.rsplit('/').next().is_some_and(|name| name.starts_with(start)))
    };
    ["libOpenCL", "libmali", "libGLES_mali", "libPVROCL"].iter().find_map(named).map(str::to_owned)
}

fn device_at(loader: &Loader, index: usize) -> spvload::Result<&Device> {
    loader.devices()?.get(index).ok_or_else(|| Error::new(ErrorKind::NoDevice, "the device has gone away"))
}

fn memory_of(device: &Device) -> &'static str {
    if device.has(Feature::SystemSvm) {
        "system SVM"
    } else if device.has(Feature::FineGrainedSvm) {
        "fine-grained SVM"
    } else if device.has(Feature::Svm) {
        "coarse-grained SVM"
    } else if driver_device(device).info.has("cl_ext_buffer_device_address") {
        "buffers with device addresses"
    } else {
        "plain buffers"
    }
}

fn describe(device: &Device, selectors: &[String]) -> DeviceReport {
    let version = |(major, minor): (u8, u8)| format!("{major}.{minor}");
    DeviceReport {
        index: device.index(),
        name: device.name().to_owned(),
        platform: device.platform().to_owned(),
        opencl: version(device.opencl_version()),
        driver: device.driver_version().to_owned(),
        takes_spirv: device.takes_spirv(),
        spirv: device.spirv_version().map(version),
        features: Feature::ALL
            .iter()
            .filter(|&&feature| device.has(feature))
            .map(Feature::to_string)
            .collect(),
        memory: memory_of(device).to_owned(),
        quirks: Quirk::all()
            .iter()
            .filter(|quirk| quirk.is_default_for(device))
            .map(|quirk| quirk.name().to_owned())
            .collect(),
        matches: selectors.iter().filter(|selector| device.matches(selector)).cloned().collect(),
    }
}

fn verify(loader: &Loader, module: &Module, device: &Device, optional_kernels: bool, verbose: bool) -> Build {
    let before = loader.counters();
    let mut outcome = module.warm(device);
    // A second attempt tells a driver that ran short once from a module that never fits.
    if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory) {
        outcome = module.warm(device);
    }
    let after = loader.counters();
    let cache = match loader.cache() {
        None => CacheUse::Off,
        Some(_) if after.builds == before.builds && after.disk_hits > before.disk_hits => CacheUse::Hit,
        Some(_) => CacheUse::Miss,
    };
    let mut build = Build::new(device.index(), device.name(), cache);
    let Err(first) = outcome else {
        let passed = (after.builds - before.builds).saturating_sub(after.failures - before.failures);
        build.stored = cache != CacheUse::Off && after.disk_stores - before.disk_stores >= passed;
        build.log = String::from_utf8_lossy(&module.log(device).unwrap_or_default()).into_owned();
        build.leave_out(kernels_left_out(module, device).unwrap_or_default(), optional_kernels, verbose);
        return build;
    };
    let is_failure = first.kind() == ErrorKind::SharedObjectInitFailed;
    let is_module_at_fault = is_failure || device.takes_spirv() && first.kind() as i32 >= 200;
    build.status = if is_module_at_fault { Verdict::Failed } else { Verdict::Unchecked };
    build.error = Some(first.kind().to_string());

    // Per-kernel builds fail slice by slice, and each failure is remembered by now.
    let kernels = module.spirv().ok().filter(|_| is_failure).map_or(&[][..], |spirv| spirv.kernels());
    let others: Vec<Error> = kernels
        .iter()
        .filter_map(|kernel| module.kernel(kernel.name()).and_then(|found| found.build(device)).err())
        .collect();
    let mut seen: HashSet<*const spvload::Diagnosis> = HashSet::new();
    for error in [&first]
        .into_iter()
        .chain(&others)
        .filter(|error| error.diagnosis().is_none_or(|found| seen.insert(found)))
    {
        build.add_error(error, verbose);
    }
    build
}

fn replay(loader: &Loader, recorded: &Recorded, device: &Device, scratch: &Path, verbose: bool) -> Build {
    let home = std::env::current_dir();
    let outcome =
        open_device(device).and_then(|open| pipeline(loader).replay(recorded, &open.target, scratch));
    let _ = home.and_then(std::env::set_current_dir);
    // The layer prints a failure at once. Here it goes into the report instead.
    let _ = WORKER_LOG.lock().map(|mut records| {
        records
            .iter_mut()
            .for_each(|records| records.retain(|&(level, _)| level != log::Level::Error as usize))
    });
    let mut build = Build::new(
        device.index(),
        device.name(),
        if loader.cache().is_some() { CacheUse::Miss } else { CacheUse::Off },
    );
    match outcome {
        Ok(replayed) => {
            build.kernels = replayed.kernels;
            build.stored = !matches!(replayed.caching, Caching::NotStored(_));
            build.cache = if replayed.caching == Caching::Hit { CacheUse::Hit } else { build.cache };
        }
        Err(error) => {
            let is_failure = error.kind() == ErrorKind::SharedObjectInitFailed;
            build.status = if is_failure { Verdict::Failed } else { Verdict::Unchecked };
            build.error = Some(error.kind().to_string());
            build.add_error(&error, verbose);
            // The usual advice is for SPIR-V.
            if is_failure && !recorded.units().is_empty() {
                build.explanation.retain(|line| !line.starts_with("help: "));
                build
                    .explanation
                    .push("help: check the source and its options; --verbose shows the whole log".to_owned());
            }
        }
    }
    build
}
