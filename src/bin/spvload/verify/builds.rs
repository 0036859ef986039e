//! Hands builds to a pool of worker processes, while modules are still being found.

use std::num::NonZeroUsize;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use spvload::BuildMode;
use spvload::spirv::Spirv;
use spvload::unstable::program::recording::Recorded;
use spvload::unstable::program::worker::{self, Death, Progress};
use spvload::unstable::program::{SLICES_FOR_WORKERS, gains_from_parts, is_worth_cutting};
use spvload::unstable::text::escape;
use spvload::{Error, ErrorKind};

use super::report::{Build, CacheUse, Verdict};
use super::survey::Library;
use crate::args::VerifyArgs;
use crate::worker::{Client, DeviceReport};

pub struct Pool<'a> {
    pub args: &'a VerifyArgs,
    pub client: &'a Client,
    pub devices: &'a [DeviceReport],
    pub libraries: &'a [Library],
    pub has_cache: bool,
    pub mode: BuildMode,
    pub jobs: usize,
    /// Ordinary builds share this lock. A module that is built on all cores holds it alone.
    pub cores: RwLock<()>,
}

struct Job<'a> {
    index: usize,
    source: String,
    work: Arc<Work>,
    device: &'a DeviceReport,
    /// Under `auto`, it may be built in parts only if this is set.
    is_most_of_the_work: bool,
}

/// Holds back the builds that would keep one core busy after the others have finished. Those gain by
/// being built in parts. The rest are built faster side by side, each on one core.
#[derive(Default)]
struct Heaviest<'a> {
    held: Vec<Job<'a>>,
    bytes_found: usize,
}

impl Job<'_> {
    fn bytes(&self) -> usize {
        self.work.module.as_ref().map_or(0, |module| module.bytes().len())
    }
}

impl<'a> Heaviest<'a> {
    /// Takes a job, and gives those that are to be built now.
    fn add(&mut self, job: Job<'a>, jobs: usize) -> Vec<Job<'a>> {
        self.bytes_found += job.bytes();
        let is_light = |job: &mut Job<'_>| job.bytes() * jobs <= self.bytes_found;
        let may_gain = !job.device.quirks.iter().any(|name| name == "late-compiler")
            && job.work.module.as_ref().is_some_and(|module| gains_from_parts(module, jobs));
        let mut ready: Vec<Job<'a>> = Vec::new();
        if may_gain {
            self.held.push(job)
        } else {
            ready.push(job)
        }
        ready.extend(self.held.extract_if(.., is_light));
        ready
    }
}

/// It has at least one of the two.
pub struct Work {
    pub module: Option<Spirv<'static>>,
    /// How a program built it.
    pub recorded: Option<Recorded>,
}

type Submit<'a> = &'a mut dyn FnMut(usize, String, Work);

impl Pool<'_> {
    /// Runs `find`, which submits numbered modules, and returns its result with all their builds.
    pub fn run<T>(&self, find: impl FnOnce(Submit<'_>) -> T) -> (T, Vec<(usize, Build)>) {
        if self.devices.is_empty() {
            return (find(&mut |_, _, _| {}), Vec::new());
        }
        let jobs = self.jobs;
        // The bar is drawn only on a terminal.
        let progress = ProgressBar::new(0);
        if let Ok(style) = ProgressStyle::with_template("{elapsed:>4} [{bar:24}] {pos}/{len} {wide_msg}") {
            progress.set_style(style.progress_chars("=> "));
        }
        progress.enable_steady_tick(Duration::from_millis(200));
        // A short queue keeps few modules in memory.
        let (sender, receiver) = mpsc::sync_channel::<Job<'_>>(jobs.min(64));
        let (receiver, progress) = (&Mutex::new(receiver), &progress);
        let outcome = std::thread::scope(|scope| {
            let (mut threads, mut heaviest) = (Vec::new(), Heaviest::default());
            let found = find(&mut |index, source, work| {
                let (is_spirv, work) = (work.module.is_some(), Arc::new(work));
                for device in self
                    .devices
                    .iter()
                    .filter(|device| !is_spirv || device.takes_spirv || !device.matches.is_empty())
                {
                    if threads.len() < jobs {
                        threads.push(scope.spawn(move || self.work(receiver, progress)));
                    }
                    progress.inc_length(1);
                    let job = Job {
                        index,
                        source: source.clone(),
                        work: work.clone(),
                        device,
                        is_most_of_the_work: false,
                    };
                    let ready =
                        if self.mode == BuildMode::Auto { heaviest.add(job, jobs) } else { vec![job] };
                    ready.into_iter().for_each(|job| _ = sender.send(job));
                }
            });
            heaviest
                .held
                .into_iter()
                .for_each(|job| _ = sender.send(Job { is_most_of_the_work: true, ..job }));
            drop(sender);
            let join = |thread: std::thread::ScopedJoinHandle<'_, _>| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            (found, threads.into_iter().flat_map(join).collect())
        });
        progress.finish_and_clear();
        outcome
    }

    fn work(&self, jobs: &Mutex<Receiver<Job<'_>>>, progress: &ProgressBar) -> Vec<(usize, Build)> {
        let next = || jobs.lock().ok()?.recv().ok();
        let run = |job: Job<'_>| {
            let _turn = if job.work.module.as_ref().is_some_and(|module| self.takes_all_cores(module)) {
                (self.cores.write().ok(), None)
            } else {
                (None, self.cores.read().ok())
            };
            let source = escape(&job.source);
            progress.set_message(source.to_string());
            let started = Instant::now();
            let mut build = self.build(&job, &|done, count| {
                progress.set_message(format!("{source}: part {done} of {count}"))
            });
            build.seconds = started.elapsed().as_millis() as f64 / 1000.0;
            progress.inc(1);
            (job.index, build)
        };
        std::iter::from_fn(next).map(run).collect()
    }

    fn takes_all_cores(&self, module: &Spirv<'_>) -> bool {
        match self.mode {
            BuildMode::Parallel => is_worth_cutting(module),
            BuildMode::Kernel => module.kernels().len() >= SLICES_FOR_WORKERS,
            _ => false,
        }
    }

    fn ask(
        &self,
        Job { source, work, device, is_most_of_the_work, .. }: &Job<'_>,
        progress: Progress<'_>,
    ) -> Result<Result<Build, String>, Death> {
        let (device, verbose) = (device.index, self.args.verbose);
        let jobs = (self.mode == BuildMode::Auto && !is_most_of_the_work).then_some(NonZeroUsize::MIN);
        if let Some(build) = &work.recorded {
            let scratch = match tempfile::tempdir() {
                Ok(scratch) => scratch,
                Err(cause) => {
                    return Ok(Err(format!("no temporary folder can be made: {cause}; check TMPDIR")));
                }
            };
            let files: Vec<&[u8]> = build.names().into_iter().map(|name| build.file(name)).collect();
            let request = worker::Job::Replay {
                device,
                build: build.clone(),
                scratch: scratch.path().to_owned(),
                verbose,
            };
            return self.client.verify(request, jobs, &files, progress);
        }
        let libraries = self.libraries.iter().map(|(name, library)| (name.clone(), library.bytes()));
        let (names, modules): (Vec<String>, Vec<&[u8]>) =
            work.module.iter().map(|module| (source.clone(), module.bytes())).chain(libraries).unzip();
        self.client.verify(worker::Job::Verify { device, names, verbose }, jobs, &modules, progress)
    }

    fn build(&self, job: &Job<'_>, progress: Progress<'_>) -> Build {
        let cache = if self.has_cache { CacheUse::Miss } else { CacheUse::Off };
        let blank = Build::new(job.device.index, &job.device.name, cache);
        match self.ask(job, progress) {
            Ok(Ok(build)) => build,
            Ok(Err(why)) => Build {
                status: Verdict::Unchecked,
                error: Some(ErrorKind::NotInitialized.to_string()),
                explanation: vec![escape(&why).into_owned()],
                ..blank
            },
            Err(death) => {
                let help = if death.how.starts_with("timed out") {
                    "raise --timeout if it is only slow"
                } else if death.is_from_outside {
                    "run it again, with fewer --jobs if memory ran out"
                } else {
                    "check the module with spirv-val, and report it to the driver's makers"
                };
                let log = String::from_utf8_lossy(&death.output).into_owned();
                let mut explanation = Error::from(death).explanation(self.args.verbose);
                explanation.pop();
                explanation.push(format!("help: {help}"));
                Build {
                    status: Verdict::Failed,
                    error: Some(ErrorKind::SharedObjectInitFailed.to_string()),
                    missing: job
                        .work
                        .module
                        .iter()
                        .flat_map(Spirv::kernels)
                        .map(|kernel| kernel.name().to_owned())
                        .collect(),
                    explanation,
                    log,
                    ..blank
                }
            }
        }
    }
}
