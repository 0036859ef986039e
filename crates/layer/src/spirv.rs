//! Builds and links of SPIR-V: served by the core where it can, and else checked around the driver's.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::{Arc, Mutex};

use spvload::opencl3::error_codes::{CL_BUILD_PROGRAM_FAILURE, CL_SUCCESS};
use spvload::spirv::Spirv;
use spvload::unstable::cache::KeyBuilder;
use spvload::unstable::program::{
    Pipeline, Plan, Prepared, Programs, Purpose, Supervision, Target, Verified, refusal_code,
};
use spvload::unstable::text::{display_name, escape};
use spvload::{Error, ErrorKind, Result};

use crate::build::{ByDriver, Outcome};
use crate::driver::{Call, Handle};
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

/// Other errors are ours or the moment's, and must not fail the host's build.
fn is_the_module_s(error: &Error) -> bool {
    error.kind() == ErrorKind::SharedObjectInitFailed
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
        let served = if may_serve { serve(pipeline, &targets, &prepared, self.options) } else { None };
        let outcome = match served {
            Some(served) => served.map(Outcome::Served),
            None => self.supervise(pipeline, &targets, &prepared, by_driver),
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

    fn supervise(
        &self,
        pipeline: &Pipeline,
        targets: &[Arc<Target>],
        prepared: &Prepared,
        by_driver: ByDriver<'_>,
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
        if status == CL_SUCCESS
            && let Some(error) = on_each_device(&|supervision| supervision.after(program.borrowed()))
        {
            if crate::programs::find(program).is_none() {
                // SAFETY: this is a link's result, which the host has not seen.
                unsafe { beneath::clReleaseProgram(program) };
            }
            return Err(error);
        }
        Ok(Outcome::Driver((program, status)))
    }
}

/// Gives `None` where the driver should be given the host's own call.
fn serve(
    pipeline: &Arc<Pipeline>,
    targets: &[Arc<Target>],
    prepared: &Arc<Prepared>,
    options: &str,
) -> Option<Result<Backing>> {
    // Parts cannot be combined across devices.
    let plan = if targets.len() == 1 { Plan::new } else { Plan::whole };
    let (mut builds, mut is_as_given): (Vec<Arc<Verified>>, bool) = (Vec::new(), true);
    for target in targets {
        let plan = plan(prepared.clone(), target.info(), &pipeline.settings)
            .inspect_err(|error| log::info!("{} is left to the driver: {error}", escape(&prepared.name)))
            .ok()?;
        is_as_given &= plan.is_as_given();
        let module = Programs::new(plan, target.clone(), pipeline.clone());
        if let Err(error) = module.build_all(Purpose::Use) {
            return is_final(pipeline, &error, &module).then_some(Err(error));
        }
        if let Err(error) = module.check_all_sound() {
            return Some(Err(error));
        }
        let programs: Vec<Arc<Verified>> = module.in_use().cloned().collect();
        if programs.len() > 1 {
            return Some(Ok(Backing::Parts(programs, Box::new(module))));
        }
        builds.extend(programs);
    }
    if is_as_given && builds.len() > 1 && builds.iter().any(|build| pipeline.is_slow_to_fetch(build)) {
        return None;
    }
    Backing::of_builds(builds, &CString::new(options).ok()?).map(Ok)
}

/// Whether a failure of our build is the host's too. If not, the driver has the last word.
fn is_final(pipeline: &Pipeline, error: &Error, module: &Programs) -> bool {
    if !is_the_module_s(error) {
        log::warn!("{error}; it is left to the driver");
        return false;
    }
    match refusal_code(error) {
        None => true,
        // Unless an import explains it, a rewrite of ours may be what the driver refused.
        Some(CL_BUILD_PROGRAM_FAILURE) => {
            module.plan.is_as_given()
                || module.is_fatal_as_given()
                || pipeline.settings.isolate
                || error.diagnosis().is_some_and(|found| !found.unresolved().is_empty())
        }
        Some(_) => false,
    }
}
