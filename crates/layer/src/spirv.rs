//! Builds and links of SPIR-V: served by the core where it can, and else checked around the driver's.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::{Arc, Mutex};

use spvload::opencl3::error_codes::{CL_BUILD_PROGRAM_FAILURE, CL_LINK_PROGRAM_FAILURE, CL_SUCCESS};
use spvload::spirv::Spirv;
use spvload::unstable::cache::KeyBuilder;
use spvload::unstable::program::{
    Pipeline, Plan, Prepared, Programs, Purpose, Supervision, Target, Verified, refusal_code,
};
use spvload::unstable::text::{display_name, escape};
use spvload::{Error, ErrorKind, Result};

use crate::build::{ByDriver, Outcome};
use crate::call::Call;
use crate::driver::Handle;
use crate::entry::beneath;
use crate::served::Backing;
use crate::setup::{self, lock};

/// By the hash of a job.
static FAILURES: Mutex<BTreeMap<[u8; 32], Error>> = Mutex::new(BTreeMap::new());

pub struct Job<'a> {
    pub context: Handle,
    pub call: &'a Call,
    /// More than one are linked.
    pub modules: &'a [Arc<Spirv<'static>>],
    /// What one build of them all would be given.
    pub options: &'a str,
}

/// How the core's build of a job ended.
enum Attempt {
    Served(Backing),
    Failed(Error),
    /// The driver has the last word. If it refused our build, that error is here.
    LeftToDriver(Option<Error>),
}

/// Other errors are ours or the moment's, and must not fail the host's build.
fn is_the_module_s(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::SharedObjectInitFailed | ErrorKind::NoBinaryForGpu)
}

impl Job<'_> {
    pub fn run(&self, may_serve: bool, by_driver: ByDriver<'_>) -> Outcome {
        let key = self.hash();
        if let Some(error) = lock(&FAILURES).get(&key) {
            return Outcome::Failed(error.clone());
        }
        let (Some(pipeline), Some(prepared), Some(targets)) =
            (setup::pipeline(), self.prepare(), self.call.targets(self.context))
        else {
            return Outcome::Driver(by_driver());
        };
        let attempt = if may_serve {
            serve(pipeline, &targets, &prepared, self.options)
        } else {
            Attempt::LeftToDriver(None)
        };
        let outcome = match attempt {
            Attempt::Served(backing) => Ok(Outcome::Served(backing)),
            Attempt::Failed(error) => Err(error),
            Attempt::LeftToDriver(refusal) => supervise(pipeline, &targets, &prepared, by_driver, refusal),
        };
        outcome.unwrap_or_else(|error| {
            if lock(&FAILURES).insert(key, error.clone()).is_none() {
                log::error!("{error}");
            }
            Outcome::Failed(error)
        })
    }

    fn hash(&self) -> [u8; 32] {
        let start = KeyBuilder::default().field(self.options);
        let key = self.call.devices.iter().fold(start, |key, device| key.field(device.0.to_le_bytes()));
        self.modules.iter().fold(key, |key, module| key.field(module.sha256())).finish().0
    }

    /// A module has no name of its own here, so it goes by a kernel's.
    fn prepare(&self) -> Option<Arc<Prepared>> {
        let kernels = || self.modules.iter().flat_map(|module| module.kernels());
        let kernel = kernels().find(|kernel| !kernel.name().starts_with("__")).or(kernels().next())?;
        let name = format!("the module of {}", display_name(kernel.name(), false));
        let (first, libraries) = self.modules.split_first()?;
        let prepared = Prepared::plain(name, first.clone(), libraries, self.options.to_owned());
        prepared.inspect_err(|error| log::info!("the link is left to the driver: {error}")).ok().map(Arc::new)
    }
}

/// Fails for a module that is known to kill the driver of one of the call's devices.
pub fn check(spirv: &Spirv<'_>, context: Handle, call: &Call) -> Result<()> {
    let (Some(pipeline), Some(targets)) = (setup::pipeline(), call.targets(context)) else { return Ok(()) };
    targets.iter().try_for_each(|target| Supervision { pipeline, target, spirv, name: "an object" }.before())
}

/// Has the driver make the host's own call. `refusal` explains it if that fails as our build did.
fn supervise(
    pipeline: &Pipeline,
    targets: &[Arc<Target>],
    prepared: &Prepared,
    by_driver: ByDriver<'_>,
    refusal: Option<Error>,
) -> Result<Outcome> {
    let on_each_device = |check: &dyn Fn(Supervision<'_>) -> Result<()>| {
        let (spirv, name) = (&*prepared.spirv, prepared.name.as_str());
        let outcomes = targets.iter().map(|target| check(Supervision { pipeline, target, spirv, name }));
        outcomes.filter_map(Result::err).find(is_the_module_s)
    };
    if let Some(error) = on_each_device(&|supervision| supervision.before()) {
        return Err(error);
    }
    let (program, status) = by_driver();
    let failure = match status {
        CL_SUCCESS => on_each_device(&|supervision| supervision.after(program.borrowed())),
        CL_BUILD_PROGRAM_FAILURE | CL_LINK_PROGRAM_FAILURE => refusal,
        _ => None,
    };
    let Some(error) = failure else { return Ok(Outcome::Driver((program, status))) };
    if program != Handle::NULL && crate::programs::find(program).is_none() {
        // SAFETY: this is a link's result, which the host has not seen.
        unsafe { beneath::clReleaseProgram(program) };
    }
    Err(error)
}

fn serve(
    pipeline: &Arc<Pipeline>,
    targets: &[Arc<Target>],
    prepared: &Arc<Prepared>,
    options: &str,
) -> Attempt {
    // Parts cannot be combined across devices.
    let plan = if targets.len() == 1 { Plan::new } else { Plan::whole };
    let (mut builds, mut is_as_given): (Vec<Arc<Verified>>, bool) = (Vec::new(), true);
    for target in targets {
        let module = match plan(prepared.clone(), target.info(), &pipeline.settings) {
            Ok(plan) => Programs::new(plan, target.clone(), pipeline.clone()),
            Err(error) => {
                log::info!("{} is not served: {error}", escape(&prepared.name));
                return Attempt::LeftToDriver(None);
            }
        };
        is_as_given &= module.plan.is_as_given();
        if let Err(error) = module.build_all(Purpose::Use) {
            return judge(pipeline, &module, error);
        }
        if let Err(error) = module.check_all_sound() {
            return Attempt::Failed(error);
        }
        let programs: Vec<Arc<Verified>> = module.in_use().cloned().collect();
        if programs.len() > 1 {
            return Attempt::Served(Backing::Parts(programs, Box::new(module)));
        }
        builds.extend(programs);
    }
    if is_as_given && builds.len() > 1 && builds.iter().any(|build| pipeline.is_slow_to_fetch(build)) {
        return Attempt::LeftToDriver(None);
    }
    let backing = CString::new(options).ok().and_then(|options| Backing::of_builds(builds, &options));
    backing.map_or(Attempt::LeftToDriver(None), Attempt::Served)
}

/// Decides whether a failure of our build is the host's too.
fn judge(pipeline: &Pipeline, module: &Programs, error: Error) -> Attempt {
    if !is_the_module_s(&error) {
        log::warn!("{error}; it is left to the driver");
        return Attempt::LeftToDriver(None);
    }
    // Unless an import explains it, a rewrite of ours may be what the driver refused.
    let is_final = || {
        module.plan.is_as_given()
            || module.is_fatal_as_given()
            || pipeline.settings.isolate
            || error.diagnosis().is_some_and(|found| !found.unresolved().is_empty())
    };
    match refusal_code(&error) {
        None => Attempt::Failed(error),
        Some(CL_BUILD_PROGRAM_FAILURE) if is_final() => Attempt::Failed(error),
        Some(CL_BUILD_PROGRAM_FAILURE) => Attempt::LeftToDriver(Some(error)),
        Some(_) => Attempt::LeftToDriver(None),
    }
}
