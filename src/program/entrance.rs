//! Answers a [`Request`]. Whether a build is ours or the driver's, whether the driver's is checked,
//! and which failures are remembered, is decided here and nowhere else.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use opencl3::error_codes::CL_BUILD_PROGRAM_FAILURE;

use super::driver_build::{for_all_devices, refused};
use super::entry::{Content, Entry};
use super::opencl_c::fingerprint_of_link;
use super::pipeline::{Pipeline, Purpose};
use super::plan::Plan;
use super::prepared::Prepared;
use super::programs::Programs;
use super::request::{Answer, DriverCall, Input, Objects, Request};
use super::supervision::{is_caused_by_module, name_of};
use super::target::Target;
use super::verify::{self, Verified};
use crate::cache::{Key, KeyBuilder};
use crate::cl::{self, ClError};
use crate::error::{Error, Result};
use crate::sync::lock;

/// Why our own build of a program's SPIR-V is not its answer.
enum Unserved {
    /// The module is at fault, so the program's build fails too.
    Failed(Error),
    /// The driver rejected our rewritten module, and may yet take the original.
    Rejected(Error),
    /// The reason is ours or the moment's, and must not fail the program's build.
    Declined,
}

impl Pipeline {
    pub fn ask(self: &Arc<Self>, Request { input, targets }: Request<'_, '_>) -> Result<Answer> {
        match input {
            Input::Module(prepared) => {
                let plan = Plan::new(prepared.clone(), targets[0].info(), &self.settings)?;
                Ok(Answer::Module(Box::new(Programs::new(plan, targets[0].clone(), self.clone()))))
            }
            Input::Spirv(objects, call) => self.answer_spirv(objects, targets, call),
            Input::OpenClC(source, call) => {
                // All the targets have one platform, and so one fingerprint.
                let options = source.options.as_deref().unwrap_or_default();
                Ok(self.answer_opencl_c(&|| source.fingerprint(&targets[0]), options, targets, call))
            }
            Input::CompiledOpenClC(objects, options, call) => {
                Ok(self.answer_opencl_c(&|| Some(fingerprint_of_link(objects, options)), c"", targets, call))
            }
        }
    }

    fn answer_spirv(
        self: &Arc<Self>,
        objects: Objects<'_>,
        targets: &[Arc<Target>],
        call: &mut dyn DriverCall,
    ) -> Result<Answer> {
        let report = |error: &Error| log::error!("{error}");
        let (Some(name), Some((first, libraries))) =
            (name_of(objects.modules), objects.modules.split_first())
        else {
            return Ok(Answer::LeftToDriver);
        };
        // Only failures of our own builds are remembered. The driver's own build of the same
        // bytes had no passes, so its failure says nothing about a later build that has them.
        let key = objects.options.map(|options| key_of(objects, options, targets));
        if let Some(error) = key.and_then(|key| lock(&self.failures).get(&key).cloned()) {
            return Err(error);
        }
        let prepare = |options: &str| {
            let prepared = Prepared::unchanged(name.clone(), first.clone(), libraries, options.to_owned());
            prepared.inspect_err(|error| log::info!("the link is left to the driver: {error}")).ok()
        };
        let served = objects
            .options
            .and_then(prepare)
            .map(|prepared| self.serve(&Arc::new(prepared), objects.kept, targets));
        let error = match served.unwrap_or(Err(Unserved::Declined)) {
            Ok(answer) => return Ok(answer),
            Err(Unserved::Failed(error)) => error,
            Err(unserved) => {
                let has_failed = self.supervise(objects.modules, &name, targets, call).inspect_err(report)?;
                match unserved {
                    Unserved::Rejected(error) if has_failed => error,
                    _ => return Ok(Answer::LeftToDriver),
                }
            }
        };
        report(&error);
        lock(&self.failures).extend(key.map(|key| (key, error.clone())));
        Err(error)
    }

    fn serve(
        self: &Arc<Self>,
        prepared: &Arc<Prepared>,
        kept: &[Arc<Verified>],
        targets: &[Arc<Target>],
    ) -> Result<Answer, Unserved> {
        let is_for_one_device = targets.len() + kept.len() == 1;
        let (mut builds, mut is_as_given): (Vec<Arc<Verified>>, bool) = (Vec::new(), true);
        for target in targets {
            // Parts cannot be combined across devices.
            let make_plan = if is_for_one_device { Plan::new } else { Plan::whole };
            let plan = make_plan(prepared.clone(), target.info(), &self.settings)
                .inspect_err(|error| log::info!("it is left to the driver: {error}"))
                .or(Err(Unserved::Declined))?;
            let module = Programs::new(plan, target.clone(), self.clone());
            module.build_all(Purpose::Use).map_err(|error| self.judge(&module, error))?;
            module.check_all_sound().map_err(Unserved::Failed)?;
            if is_for_one_device {
                return Ok(Answer::Module(Box::new(module)));
            }
            is_as_given &= module.plan.is_as_given();
            builds.extend(module.in_use().cloned());
        }
        builds.extend_from_slice(kept);
        // Combining builds needs their binaries, which is not worth much time if no pass applied.
        if is_as_given && builds.iter().any(|build| self.is_slow_to_fetch(build)) {
            return Err(Unserved::Declined);
        }
        CString::new(prepared.options.as_str())
            .ok()
            .and_then(|options| combine(builds, &options))
            .ok_or(Unserved::Declined)
    }

    /// Decides whether a failure of our build is the program's too.
    fn judge(&self, module: &Programs, error: Error) -> Unserved {
        if !is_caused_by_module(&error) {
            log::warn!("{error}; it is left to the driver");
            return Unserved::Declined;
        }
        // Unless an import explains it, one of our passes may be what the driver rejected.
        let is_final = || {
            module.plan.is_as_given()
                || module.is_fatal_as_given()
                || self.settings.isolate
                || error.diagnosis().is_some_and(|found| !found.unresolved().is_empty())
        };
        match error.diagnosis().map_or(0, |diagnosis| diagnosis.code) {
            0 => Unserved::Failed(error),
            CL_BUILD_PROGRAM_FAILURE if is_final() => Unserved::Failed(error),
            CL_BUILD_PROGRAM_FAILURE => Unserved::Rejected(error),
            // Such as bad options, for which the program must get the driver's own code.
            _ => Unserved::Declined,
        }
    }

    /// On a miss the driver makes the program's own call, so that errors and logs are the driver's.
    fn answer_opencl_c(
        &self,
        again: &dyn Fn() -> Option<Key>,
        options: &CStr,
        targets: &[Arc<Target>],
        call: &mut dyn DriverCall,
    ) -> Answer {
        let Some(fingerprint) = again() else { return Answer::LeftToDriver };
        let mut obtain = |target: &Arc<Target>| {
            let (label, content) =
                (format!("OpenCL C on {}", target.info().name), Content::OpenClC { fingerprint, again });
            let entry =
                Entry { target, content, options, label: &label, has_answers: true, is_from_worker: false };
            // One call builds for every device, but the pipeline may need a second build for one.
            let mut is_repeat = false;
            let mut build = || {
                if std::mem::replace(&mut is_repeat, true) {
                    call.forget();
                }
                let program = call
                    .result()
                    .map_err(|code| refused(ClError { call: "the program's own call", code }, Vec::new()))?;
                verify::original(cl::Program::retain(&target.context, program)?)
            };
            self.obtain(&entry, Purpose::Use, &mut || self.count(&entry, &mut build)).ok()
        };
        let builds: Option<Vec<Arc<Verified>>> = targets.iter().map(&mut obtain).collect();
        // A program without answers is the one that the driver has just built.
        let loaded = builds.filter(|builds| builds.iter().all(|build| build.answers.is_some()));
        loaded.and_then(|builds| combine(builds, options)).unwrap_or(Answer::LeftToDriver)
    }
}

fn key_of(objects: Objects<'_>, options: &str, targets: &[Arc<Target>]) -> Key {
    let devices = targets.iter().map(|target| target.context.device.raw() as usize);
    let key =
        devices.fold(KeyBuilder::default().field(options), |key, device| key.field(device.to_le_bytes()));
    objects.modules.iter().fold(key, |key, module| key.field(module.sha256())).finish()
}

/// A kernel must work on every device, so it comes from one program made of all their builds.
fn combine(builds: Vec<Arc<Verified>>, options: &CStr) -> Option<Answer> {
    let program = match &builds[..] {
        [only] => only.clone(),
        _ => Arc::new(
            for_all_devices(&builds, options)
                .inspect_err(|error| log::info!("the devices' builds cannot be combined: {error}"))
                .ok()?,
        ),
    };
    Some(Answer::Combined { program, builds })
}
