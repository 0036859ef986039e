//! Answers a [`Request`]. Whether a build is ours or the driver's, whether the driver's is checked,
//! and which failures are remembered, is decided here and nowhere else.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use opencl3::error_codes::CL_BUILD_PROGRAM_FAILURE;

use super::choice::Use;
use super::compiler_settings::added_options;
use super::driver_build::{for_all_devices, refused};
use super::entry::{Content, Entry, Reader};
use super::opencl_c::{OpenClC, Reading};
use super::pipeline::{Pipeline, Purpose};
use super::prepared::Prepared;
use super::programs::Programs;
use super::quirks::Policy;
use super::request::{Account, Answer, DriverCall, Input, Objects, Request};
use super::supervision::{is_caused_by_module, name_of};
use super::target::Target;
use super::verify::{self, Caching, Verified};
use crate::cache::{Key, KeyBuilder};
use crate::cl::{self, ClError};
use crate::error::{Cause, Error, Result};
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
    pub fn ask(self: &Arc<Self>, Request { input, targets, purpose }: Request<'_, '_>) -> Result<Answer> {
        match input {
            Input::Module(prepared) => {
                Ok(Answer::Module(Box::new(self.programs(prepared, &targets[0], Use::Kernels)?)))
            }
            Input::Spirv(objects, call) => self.answer_spirv(objects, targets, purpose, call),
            Input::OpenClC(reading, source, call) => {
                self.answer_opencl_c(reading, source, targets, purpose, call)
            }
        }
    }

    /// Finds out what a compile of OpenCL C would read. That is the same for all devices of a platform.
    pub fn read(&self, source: &OpenClC, target: &Target) -> Reading {
        Reading::of(
            source,
            &added_options(target.info()),
            self.settings.quirks.follows(Policy::SaltOptions, target.info()),
        )
    }

    fn answer_spirv(
        self: &Arc<Self>,
        objects: Objects<'_>,
        targets: &[Arc<Target>],
        purpose: Purpose,
        call: &mut dyn DriverCall,
    ) -> Result<Answer> {
        let report = |error: &Error| log::error!("{error}");
        let (Some(name), Some((first, libraries))) =
            (name_of(objects.modules), objects.modules.split_first())
        else {
            return Ok(Answer::LeftToDriver(Account {
                caching: Caching::NotStored("it has no kernels"),
                is_verified: true,
            }));
        };
        // Only failures of our own builds are remembered. The driver's own build of the same
        // bytes had no passes, so its failure says nothing about a later build that has them.
        let key = objects
            .options
            .map(|options| key_of(options, objects.modules.iter().map(|module| module.sha256()), targets));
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
            .map(|prepared| self.serve(&Arc::new(prepared), objects, targets, purpose));
        let error = match served.unwrap_or(Err(Unserved::Declined)) {
            Ok(answer) => return Ok(answer),
            Err(Unserved::Failed(error)) => error,
            Err(unserved) => {
                let has_failed = self.supervise(objects.modules, &name, targets, call).inspect_err(report)?;
                match unserved {
                    Unserved::Rejected(error) if has_failed => error,
                    _ => {
                        let caching =
                            Caching::NotStored("only the driver could build or link it as it was asked");
                        return Ok(Answer::LeftToDriver(Account { caching, is_verified: true }));
                    }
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
        Objects { kept, may_want_binary, .. }: Objects<'_>,
        targets: &[Arc<Target>],
        purpose: Purpose,
    ) -> Result<Answer, Unserved> {
        let is_for_one_device = targets.len() + kept.len() == 1;
        let usage = if is_for_one_device { Use::MaybeBinary(may_want_binary) } else { Use::OneProgram };
        let (mut builds, mut is_as_given): (Vec<Arc<Verified>>, bool) = (Vec::new(), true);
        for target in targets {
            let module = self
                .programs(prepared, target, usage)
                .inspect_err(|error| log::info!("it is left to the driver: {error}"))
                .or(Err(Unserved::Declined))?;
            module.build_all(purpose).map_err(|error| self.judge(&module, error))?;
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
        reading: &Reading,
        source: Option<&OpenClC>,
        targets: &[Arc<Target>],
        purpose: Purpose,
        call: &mut dyn DriverCall,
    ) -> Result<Answer> {
        let key =
            reading.fingerprint.ok().map(|fingerprint| key_of("OpenCL C", [fingerprint.current.0], targets));
        if let Some(error) = key.and_then(|key| lock(&self.failures).get(&key).cloned()) {
            return Err(error);
        }
        if let Err(why) = reading.fingerprint {
            log::info!("an OpenCL C program is not cached, because {why}");
        }
        let options = source.and_then(|source| source.options.as_deref()).unwrap_or_default();
        let is_unchanged = || source.is_none_or(|source| self.read(source, &targets[0]) == *reading);
        let builds = targets
            .iter()
            .map(|target| self.build_opencl_c(reading, &is_unchanged, options, target, purpose, call));
        let builds = match builds.collect::<Result<Vec<Arc<Verified>>>>() {
            Ok(builds) => builds,
            Err(error) if error.diagnosis().is_some_and(|found| found.cause == Cause::KernelsDropped) => {
                log::error!("{error}");
                lock(&self.failures).extend(key.map(|key| (key, error.clone())));
                return Err(error);
            }
            Err(_) => return Ok(Answer::unchecked("the driver did not build it")),
        };
        let caching = reading.fingerprint.map_or_else(Caching::NotStored, |_| Caching::of_all(builds.iter()));
        // A program without answers is the one that the driver has just built.
        let loaded = Some(builds).filter(|builds| builds.iter().all(|build| build.answers.is_some()));
        let account = Account { caching, is_verified: reading.kernels.is_some() };
        Ok(loaded.and_then(|builds| combine(builds, options)).unwrap_or(Answer::LeftToDriver(account)))
    }

    fn build_opencl_c(
        &self,
        reading: &Reading,
        is_unchanged: &dyn Fn() -> bool,
        options: &CStr,
        target: &Target,
        purpose: Purpose,
        call: &mut dyn DriverCall,
    ) -> Result<Arc<Verified>> {
        let (label, kernels) =
            (format!("OpenCL C on {}", target.info().name), reading.kernels.as_deref().unwrap_or_default());
        // One call builds for every device, but the pipeline may need a second build for one.
        let mut is_repeat = false;
        let mut build = || {
            if std::mem::replace(&mut is_repeat, true) {
                call.forget();
            }
            let program = call
                .result()
                .map_err(|code| refused(ClError { call: "the program's own call", code }, Vec::new()))?;
            verify::original(cl::Program::retain(&target.context, program)?, kernels)
                .map_err(|error| error.about(&label))
        };
        let Ok(fingerprint) = reading.fingerprint else { return build().map(Arc::new) };
        let content = Content::OpenClC { fingerprint, kernels, is_unchanged };
        let entry =
            Entry { target, content, options, label: &label, reader: Reader::Layer, is_from_worker: false };
        self.obtain(&entry, purpose, &mut || self.count(&entry, &mut build))
    }
}

/// What a failure is remembered by.
fn key_of(options: &str, inputs: impl IntoIterator<Item = impl AsRef<[u8]>>, targets: &[Arc<Target>]) -> Key {
    let devices = targets.iter().map(|target| target.context.device.raw() as usize);
    let key =
        devices.fold(KeyBuilder::default().field(options), |key, device| key.field(device.to_le_bytes()));
    inputs.into_iter().fold(key, KeyBuilder::field).finish()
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
