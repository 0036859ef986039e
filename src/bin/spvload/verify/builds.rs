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
use spvload::unstable::program::{
    Ocloc, Requirements, SLICES_FOR_WORKERS, gains_from_parts, is_worth_cutting,
};
use spvload::unstable::text::escape;
use spvload::unstable::{pipeline, prepared};
use spvload::{Error, ErrorKind, Loader, Source};

use super::builders::{Builder, Means};
use super::report::{Build, CacheUse, Verdict};
use super::survey::Library;
use crate::args::VerifyArgs;
use crate::worker::Client;

pub struct Pool<'a> {
    pub args: &'a VerifyArgs,
    pub loader: &'a Loader,
    pub builders: &'a [Builder],
    pub libraries: &'a [Library],
    pub jobs: usize,
    /// Ordinary builds share this lock. A module that is built on all cores holds it alone.
    pub cores: RwLock<()>,
}

struct Job<'a> {
    index: usize,
    source: String,
    work: Arc<Work>,
    builder: &'a Builder,
    /// How many cores it gets under `auto`.
    share: usize,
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
        let may_gain = job.builder.may_gain_from_parts()
            && job.work.recorded.as_ref().is_none_or(|build| !build.whole)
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

/// It has a module, a recorded build, or both.
#[derive(Default)]
pub struct Work {
    pub module: Option<Spirv<'static>>,
    /// How a program built it.
    pub recorded: Option<Recorded>,
    pub requirements: Requirements,
}

type Submit<'a> = &'a mut dyn FnMut(usize, String, Work);

impl Pool<'_> {
    /// Runs `find`, which submits numbered modules, and returns its result with all their builds.
    pub fn run<T>(&self, find: impl FnOnce(Submit<'_>) -> T) -> (T, Vec<(usize, Build)>) {
        if self.builders.is_empty() {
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
                for builder in self.builders.iter().filter(|builder| !is_spirv || builder.wants_spirv()) {
                    if threads.len() < jobs {
                        threads.push(scope.spawn(move || self.work(receiver, progress)));
                    }
                    progress.inc_length(1);
                    let job = Job { index, source: source.clone(), work: work.clone(), builder, share: 1 };
                    let ready = if self.loader.build_mode() == BuildMode::Auto {
                        heaviest.add(job, jobs)
                    } else {
                        vec![job]
                    };
                    ready.into_iter().for_each(|job| _ = sender.send(job));
                }
            });
            let share = jobs / heaviest.held.len().max(1);
            heaviest.held.into_iter().for_each(|job| _ = sender.send(Job { share, ..job }));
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
        match self.loader.build_mode() {
            BuildMode::Parallel => is_worth_cutting(module),
            BuildMode::Kernel => module.kernels().len() >= SLICES_FOR_WORKERS,
            _ => false,
        }
    }

    fn ask(
        &self,
        (client, device): (&Client, usize),
        Job { source, work, share, .. }: &Job<'_>,
        progress: Progress<'_>,
    ) -> Result<Result<Build, String>, Death> {
        let (optional_kernels, verbose) = (self.args.optional_kernels, self.args.verbose);
        let jobs = NonZeroUsize::new(*share).filter(|_| self.loader.build_mode() == BuildMode::Auto);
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
            return client.verify(request, jobs, &files, progress);
        }
        let libraries = self.libraries.iter().map(|(name, library)| (name.clone(), library.bytes()));
        let (names, modules): (Vec<String>, Vec<&[u8]>) =
            work.module.iter().map(|module| (source.clone(), module.bytes())).chain(libraries).unzip();
        client.verify(
            worker::Job::Verify { device, names, optional_kernels, verbose },
            jobs,
            &modules,
            progress,
        )
    }

    fn build(&self, job: &Job<'_>, progress: Progress<'_>) -> Build {
        let Builder { index, name, compiler, means, .. } = job.builder;
        let lacking = job.builder.lacks(&job.work.requirements);
        let mut build = match means {
            _ if !lacking.is_empty() => Build::not_loaded(*index, name, lacking),
            Means::Driver(client, device) => self.on_driver((client, device.index), job, progress),
            Means::Ocloc(ocloc, device) => self.with_ocloc(ocloc, device, job),
        };
        let needs_runtime = |module: &Spirv<'_>| {
            module.unresolved().iter().any(|import| job.work.requirements.is_supplied(import.symbol()))
        };
        if build.status == Verdict::Failed
            && self.libraries.is_empty()
            && job.work.module.as_ref().is_some_and(needs_runtime)
        {
            build.status = Verdict::Unchecked;
            build.explanation = vec!["it needs files of SYCL's device library; give the runtime's libsycl-fallback-*.spv with --link".to_owned()];
        }
        Build { index: *index, name: name.clone(), compiler: compiler.clone(), ..build }
    }

    fn with_ocloc(&self, ocloc: &Ocloc, device: &str, job: &Job<'_>) -> Build {
        let (mut build, args) = (Build::new(job.builder.index, &job.builder.name, CacheUse::Off), self.args);
        let compile = || {
            let (Some(module), Some(profile)) = (&job.work.module, job.builder.profile()) else {
                return Err(Error::new(
                    ErrorKind::NotSupported,
                    "it is OpenCL C, which only a device or one of Mesa's compilers checks",
                ));
            };
            let libraries =
                self.libraries.iter().map(|(name, library)| Source::bytes(library.bytes()).named(name));
            let module = self.loader.load(libraries.fold(Source::bytes(module.bytes()), Source::link))?;
            let timeout = Some(args.timeout).filter(|limit| !limit.is_zero());
            ocloc.verify((device, profile), prepared(&module)?, &pipeline(self.loader).settings, timeout)
        };
        match compile() {
            Ok(compiled) => {
                build.log = String::from_utf8_lossy(&compiled.log).into_owned();
                build.leave_out(compiled.left_out, args.optional_kernels, args.verbose);
            }
            Err(error) => {
                let is_ours = matches!(error.kind(), ErrorKind::NotInitialized | ErrorKind::NotSupported);
                build.status = if is_ours { Verdict::Unchecked } else { Verdict::Failed };
                build.error = Some(error.kind().to_string());
                build.add_error(&error, args.verbose);
            }
        }
        build
    }

    fn on_driver(&self, driver: (&Client, usize), job: &Job<'_>, progress: Progress<'_>) -> Build {
        let cache = if self.loader.cache().is_some() { CacheUse::Miss } else { CacheUse::Off };
        let blank = Build::new(job.builder.index, &job.builder.name, cache);
        match self.ask(driver, job, progress) {
            Ok(Ok(build)) => build,
            Ok(Err(why)) => Build {
                status: Verdict::Unchecked,
                error: Some(ErrorKind::NotInitialized.to_string()),
                explanation: vec![escape(&why).into_owned()],
                ..blank
            },
            Err(death) if job.builder.compiler.is_some() && String::from_utf8_lossy(&death.output).contains("export failed") => Build {
                status: Verdict::Unchecked,
                error: Some(ErrorKind::NotSupported.to_string()),
                explanation: vec!["the stand-in for this GPU cannot take a module's constant data; check it on the device".to_owned()],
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
