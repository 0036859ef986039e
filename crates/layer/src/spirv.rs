//! Builds and links of SPIR-V: served by the core where it can, and else checked around the driver's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use spvload::opencl3::error_codes::{CL_BUILD_PROGRAM_FAILURE, CL_SUCCESS};
use spvload::spirv::Spirv;
use spvload::unstable::cache::KeyBuilder;
use spvload::unstable::program::{
    Pipeline, Plan, Prepared, Programs, Purpose, Supervision, Target, Verified, refusal_code,
};
use spvload::unstable::text::{display_name, escape};
use spvload::{Error, ErrorKind, Result};

use crate::build::Outcome;
use crate::driver::{self, Call, Handle};
use crate::entry::beneath;
use crate::served::Backing;
use crate::setup::{self, lock};

/// By the hash of a job.
static FAILURES: Mutex<BTreeMap<[u8; 32], Error>> = Mutex::new(BTreeMap::new());

/// Makes the host's own call, and gives the program and the status.
type ByDriver<'a> = &'a dyn Fn() -> (Handle, i32);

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
            (setup::pipeline(), self.prepare(), self.targets())
        else {
            let (program, status) = by_driver();
            return Outcome::Driver(program, status);
        };
        let served = match &targets[..] {
            [target] if may_serve => serve(pipeline, target, &prepared),
            _ => None,
        };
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

    fn targets(&self) -> Option<Vec<Arc<Target>>> {
        self.call.devices.iter().map(|&device| driver::target(self.context, device)).collect()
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
        Ok(Outcome::Driver(program, status))
    }
}

/// Gives `None` where the driver should be given the host's own call.
fn serve(
    pipeline: &Arc<Pipeline>,
    target: &Arc<Target>,
    prepared: &Arc<Prepared>,
) -> Option<Result<Box<Backing>>> {
    let plan = Plan::new(prepared.clone(), target.info(), &pipeline.settings)
        .inspect_err(|error| log::info!("{} is left to the driver: {error}", escape(&prepared.name)))
        .ok()?;
    let is_as_given = plan.is_as_given();
    let module = Programs::new(plan, target.clone(), pipeline.clone());
    let error = match module.build_all(Purpose::Use) {
        Ok(()) => {
            let programs: Vec<Arc<Verified>> = module.in_use().cloned().collect();
            return Some(Ok(Box::new(Backing {
                in_parts: (programs.len() > 1).then_some(module),
                programs,
            })));
        }
        Err(error) => error,
    };
    if !is_the_module_s(&error) {
        log::warn!("{error}; it is left to the driver");
        return None;
    }
    let is_final = match refusal_code(&error) {
        None => true,
        // Unless an import explains it, a rewrite of ours may be what the driver refused.
        Some(CL_BUILD_PROGRAM_FAILURE) => {
            is_as_given
                || pipeline.settings.isolate
                || error.diagnosis().is_some_and(|found| !found.unresolved().is_empty())
        }
        Some(_) => false,
    };
    is_final.then_some(Err(error))
}
