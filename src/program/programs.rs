//! A module's programs on one device: one for each part of its plan, built at its first use.

use std::ffi::CString;
use std::sync::Arc;

use super::{Input, Pipeline, Plan, Purpose, Remembered, Request, Target, Verified, dump, explain};
use crate::error::{Cause, Diagnosis, Error, ErrorKind, Result};
use crate::spirv::Spirv;
use crate::text::escape;

const UNOPTIMISED: &str = "-cl-opt-disable";

pub struct Programs {
    parts: Box<[Remembered<Built>]>,
    pub plan: Plan,
    /// The module and the device, for errors and logs.
    pub label: String,
    target: Arc<Target>,
    pipeline: Arc<Pipeline>,
}

struct Built {
    program: Arc<Verified>,
    options: CString,
}

impl Programs {
    pub fn new(plan: Plan, target: Arc<Target>, pipeline: Arc<Pipeline>) -> Self {
        let parts = plan.parts.iter().map(|_| Remembered::default()).collect();
        let label = format!("{} on {}", plan.prepared.name, target.info().name);
        Self { parts, plan, label, target, pipeline }
    }

    /// The program that has a kernel, and the kernel's position in it.
    pub fn of_kernel(&self, kernel: usize) -> Result<(&Arc<Verified>, usize)> {
        let (part, position) = self.plan.places[kernel];
        Ok((self.part(part, Purpose::Use)?, position))
    }

    /// Builds every part, even after one has failed, and returns the first failure.
    pub fn build_all(&self, purpose: Purpose) -> Result<()> {
        let mut outcome = Ok(());
        for part in 0..self.parts.len() {
            outcome = outcome.and(self.part(part, purpose).map(drop));
        }
        outcome
    }

    /// The one program that has every kernel.
    pub fn whole(&self) -> Result<&Arc<Verified>> {
        if self.plan.is_sliced() {
            let message =
                "per-kernel builds have no one program; make a kernel object, or build whole modules";
            return Err(Error::new(ErrorKind::NotSupported, message).about(&self.label));
        }
        self.part(0, Purpose::Use)
    }

    /// The link log, and the driver's log of each part that has been built.
    pub fn log(&self) -> Vec<u8> {
        let mut log = self.plan.link_log.clone().into_bytes();
        for built in self.parts.iter().filter_map(Remembered::get) {
            log.extend(built.program.program().log());
        }
        log
    }

    fn part(&self, part: usize, purpose: Purpose) -> Result<&Arc<Verified>> {
        let mut is_new = false;
        let built = self.parts[part].get_or_try(|| {
            is_new = true;
            self.build(part, purpose).map_err(|error| error.about(&self.label))
        })?;
        // It may have been built earlier without being stored.
        if purpose == Purpose::WarmUp && !is_new {
            let spirv = self.plan.spirv_of(part)?;
            self.pipeline.warm(&self.request(&spirv, &built.options), &built.program);
        }
        Ok(&built.program)
    }

    fn request<'a>(&'a self, spirv: &'a Spirv<'a>, options: &'a CString) -> Request<'a> {
        let input = Input::Spirv { spirv, quirks: &self.plan.quirks };
        Request { target: &self.target, input, options, label: &self.label }
    }

    fn build(&self, part: usize, purpose: Purpose) -> Result<Built> {
        let spirv = self.plan.spirv_of(part)?;
        let attempt = |options: &str| -> Result<Built> {
            let Ok(options) = CString::new(options) else {
                return Err(Error::new(ErrorKind::InvalidValue, "the build options hold a NUL"));
            };
            match self.pipeline.obtain(&self.request(&spirv, &options), purpose) {
                Ok(program) => Ok(Built { program, options }),
                Err(error) => Err(error.amend(|diagnosis| self.explain(diagnosis, part, &spirv))),
            }
        };
        let error = match attempt(&self.plan.options) {
            Ok(built) => return Ok(built),
            Err(error) => error.about(&self.label),
        };
        if self.should_retry_unoptimised(&error) {
            log::warn!(
                "{}: the driver dropped kernels, so it is built again with {UNOPTIMISED}, and will run slower",
                escape(&self.label)
            );
            if let Ok(built) = attempt(&format!("{} {UNOPTIMISED}", self.plan.options)) {
                return Ok(built);
            }
        }
        if let Some(folder) = &self.pipeline.settings.dump_dir {
            dump::save(folder, &spirv, self.target.index, &error);
        }
        Err(error)
    }

    fn should_retry_unoptimised(&self, error: &Error) -> bool {
        let Some(diagnosis) = error.diagnosis() else { return false };
        let is_unexplained = diagnosis.cause == Cause::KernelsDropped && diagnosis.unresolved.is_empty();
        is_unexplained && self.pipeline.settings.retry_unoptimised && !self.plan.options.contains(UNOPTIMISED)
    }

    /// Puts the driver's findings about `built` in the host's terms, and adds the likely cause.
    fn explain(&self, diagnosis: &mut Diagnosis, part: usize, built: &Spirv<'_>) {
        let whole = &self.plan.module;
        let kernels: Vec<&str> =
            self.plan.parts[part].iter().map(|&kernel| whole.kernels()[kernel].name()).collect();
        // A quirk may have renamed them for the driver.
        let miscounted = diagnosis.miscounted.iter_mut().map(|(name, ..)| name);
        for name in diagnosis.missing.iter_mut().chain(miscounted) {
            if let Some(position) = built.kernel_index(name) {
                kernels[position].clone_into(name);
            }
        }
        diagnosis.log.splice(..0, self.plan.link_log.bytes());
        explain::blame(diagnosis, whole, built, &kernels, self.target.info());
    }
}
