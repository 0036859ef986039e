//! The two ends of what the command asks a worker process to do. The command itself never calls
//! a driver.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use spvload::worker::{Death, Message, Worker};
use spvload::{BuildMode, Device, Error, Feature, Loader, LoaderBuilder, Module, Quirk, Source};

use crate::output::{WORKER_LOG, summary_of};
use crate::verify::{Build, CacheUse, Verdict};
use crate::{Fatal, Status};

/// The flags that change how a worker's loader is made.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub no_cache: bool,
    pub per_kernel: bool,
    pub quirks: Option<String>,
}

impl Settings {
    pub fn builder(&self) -> LoaderBuilder {
        // Without programs in memory, a hit always means the disk.
        let mut builder = Loader::builder().devices([""; 0]).isolate(false).programs_in_memory(0);
        if self.no_cache {
            builder = builder.cache_dir("");
        }
        if self.per_kernel {
            builder = builder.build_mode(BuildMode::Kernel);
        }
        match &self.quirks {
            Some(list) => builder.quirks(list),
            None => builder,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Devices {
        selectors: Vec<String>,
    },
    /// The module and then its libraries follow as bytes.
    Verify {
        device: usize,
        names: Vec<String>,
        verbose: bool,
    },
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
    pub quirks: Vec<String>,
    /// Which of the request's selectors it matches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub matches: Vec<String>,
}

/// A worker that is started when it is needed, and again after it has died.
pub struct Client {
    settings: Settings,
    timeout: Option<Duration>,
    worker: Option<Worker>,
}

pub enum Trouble {
    /// No worker could be started, or it could not open the devices.
    Unable(String),
    Died(Death),
}

impl Client {
    pub fn new(settings: Settings, timeout: Duration) -> Self {
        Self { settings, timeout: Some(timeout).filter(|limit| !limit.is_zero()), worker: None }
    }

    /// Listing devices has a time limit of its own, since `--timeout` may be shorter than a driver's start.
    pub fn devices(&mut self, selectors: &[String]) -> Result<Vec<DeviceReport>, String> {
        let limit = self.timeout.map(|limit| limit.clamp(Duration::from_secs(10), Duration::from_secs(120)));
        self.exchange(&Request::Devices { selectors: selectors.to_vec() }, &[], limit).map_err(|trouble| {
            match trouble {
                Trouble::Unable(why) => why,
                Trouble::Died(death) => {
                    let output = String::from_utf8_lossy(&death.output);
                    format!(
                        "a driver {} as the devices were listed; choose drivers with OCL_ICD_VENDORS. {}",
                        death.how,
                        output.trim()
                    )
                }
            }
        })
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &Request, modules: &[&[u8]]) -> Result<T, Trouble> {
        self.exchange(request, modules, self.timeout)
    }

    fn exchange<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        modules: &[&[u8]],
        timeout: Option<Duration>,
    ) -> Result<T, Trouble> {
        let idle = self.worker.take().and_then(|mut worker| worker.is_alive().then_some(worker));
        let mut worker = idle
            .map_or_else(start, Ok)
            .map_err(|cause| Trouble::Unable(format!("cannot start a worker process: {cause}")))?;
        let head = serde_json::to_vec(&(&self.settings, request)).unwrap_or_default();
        let answer = worker
            .call(&[&[b"command", head.as_slice()], modules].concat(), timeout)
            .map_err(Trouble::Died)?;
        self.worker = Some(worker);
        let (outcome, records): (Result<T, String>, Vec<(usize, String)>) =
            serde_json::from_slice(&answer.concat())
                .map_err(|cause| Trouble::Unable(format!("the worker's answer makes no sense: {cause}")))?;
        records.into_iter().for_each(|(level, text)| relay(level, text));
        outcome.map_err(Trouble::Unable)
    }
}

fn start() -> io::Result<Worker> {
    // The file may have been replaced or removed since this process started.
    Worker::start(
        &std::env::current_exe()
            .ok()
            .filter(|path| path.exists())
            .unwrap_or_else(|| PathBuf::from("/proc/self/exe")),
    )
}

/// Every worker meets the same trouble with the cache, and once is enough to hear of it.
fn relay(level: usize, text: String) {
    static SEEN: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    if SEEN.lock().is_ok_and(|mut seen| seen.insert(text.clone())) {
        log::log!(log::Level::iter().nth(level.saturating_sub(1)).unwrap_or(log::Level::Trace), "{text}");
    }
}

pub fn serve() -> Result<Status, Fatal> {
    let mut loader: Option<(Settings, Loader)> = None;
    let mut loader_for = move |settings: Settings| -> spvload::Result<Loader> {
        let known = loader.take().filter(|(theirs, _)| *theirs == settings);
        let current =
            known.map_or_else(|| Ok::<_, Error>((settings.clone(), settings.builder().build()?)), Ok)?;
        Ok(loader.insert(current).1.clone())
    };
    let answer = |message: Message| {
        let take_log =
            || WORKER_LOG.lock().ok().and_then(|mut records| records.replace(Vec::new())).unwrap_or_default();
        take_log();
        match message.as_slice() {
            [kind, device, options, spirv] if kind == b"build" => {
                match loader_for(Settings { no_cache: true, ..Settings::default() }) {
                    Ok(loader) => spvload::internal::serve_isolated_build(&loader, device, options, spirv),
                    Err(error) => vec![b"unable".to_vec(), summary_of(&error).into()],
                }
            }
            [_, head, modules @ ..] => {
                let outcome = serde_json::from_slice(head).map_err(|cause| cause.to_string()).and_then(
                    |(settings, request)| {
                        loader_for(settings)
                            .and_then(|loader| handle(&loader, request, modules))
                            .map_err(|error| summary_of(&error))
                    },
                );
                vec![serde_json::to_vec(&(outcome, take_log())).unwrap_or_default()]
            }
            _ => Vec::new(),
        }
    };
    spvload::worker::serve(answer)
        .map(|()| Status::Passed)
        .map_err(|cause| Fatal(Status::BadInput, format!("a worker is started by spvload itself: {cause}")))
}

fn handle(loader: &Loader, request: Request, modules: &[Vec<u8>]) -> spvload::Result<serde_json::Value> {
    let devices = loader.devices()?;
    Ok(match request {
        Request::Devices { selectors } => {
            serde_json::json!(devices.iter().map(|device| describe(device, &selectors)).collect::<Vec<_>>())
        }
        Request::Verify { device, names, verbose } => {
            let sources =
                modules.iter().zip(names).map(|(bytes, name)| Source::bytes(bytes.as_slice()).named(name));
            let (Some(source), Some(device)) = (sources.reduce(Source::link), devices.get(device)) else {
                return Err(Error::new(spvload::ErrorKind::NoDevice, "the device has gone away"));
            };
            serde_json::json!(verify(loader, &loader.register(source), device, verbose))
        }
    })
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
        quirks: Quirk::all()
            .iter()
            .filter(|quirk| quirk.is_default_for(device))
            .map(|quirk| quirk.name().to_owned())
            .collect(),
        matches: selectors.iter().filter(|selector| device.matches(selector)).cloned().collect(),
    }
}

fn verify(loader: &Loader, module: &Module, device: &Device, verbose: bool) -> Build {
    let before = loader.counters();
    let outcome = module.warm(device);
    let after = loader.counters();
    let cache = match loader.cache() {
        None => CacheUse::Off,
        Some(_) if after.builds == before.builds && after.disk_hits > before.disk_hits => CacheUse::Hit,
        Some(_) => CacheUse::Miss,
    };
    let mut build = Build::new(device.index(), device.name(), cache);
    let Err(first) = outcome else {
        build.log = String::from_utf8_lossy(&module.log(device).unwrap_or_default()).into_owned();
        return build;
    };
    let is_module_at_fault =
        first.diagnosis().is_some() || device.takes_spirv() && first.kind() as i32 >= 200;
    build.status = if is_module_at_fault { Verdict::Failed } else { Verdict::Unchecked };
    build.error = Some(first.kind().to_string());

    // Per-kernel builds fail slice by slice, and each failure is remembered by now.
    let kernels =
        module.spirv().ok().filter(|_| first.diagnosis().is_some()).map_or(&[][..], |spirv| spirv.kernels());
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
        build.explanation.extend(error.explanation(verbose));
        if let Some(diagnosis) = error.diagnosis() {
            build.missing.extend_from_slice(diagnosis.missing());
            build.log.push_str(&String::from_utf8_lossy(diagnosis.log()));
        }
    }
    build
}
