//! Both ends of a build in a worker. The host then loads the binary, and verifies it again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::wire::{BuildJob, Flags, Job};
use super::{Patience, Trouble, Workers, unavailable};
use crate::cl;
use crate::error::{Cause, Diagnosis, Error, ErrorKind, Passing, Result};
use crate::program::driver_build::{self, refused};
use crate::program::entry::Entry;
use crate::program::settings::{BuildMode, Settings};
use crate::program::signature::Signature;
use crate::program::target::description;
use crate::spirv::Spirv;

/// The payload follows a success, and the driver's log a failure.
#[derive(Serialize, Deserialize)]
enum Outcome {
    Built,
    /// What the driver's side of a [`Diagnosis`] holds.
    Failed {
        /// The refused call and its status, or nothing if the driver reported success.
        refusal: Option<(String, i32)>,
        missing: Vec<String>,
        unexpected: Vec<String>,
        miscounted: Vec<(String, usize, usize)>,
        passing: Option<Passing>,
    },
    NoMemory(String),
    Unable(String),
}

impl Workers {
    /// The payload of a program that a worker has built and verified.
    pub(in crate::program) fn build(
        &self,
        entry: &Entry<'_>,
        spirv: &Spirv<'_>,
        settings: &Settings,
        stop: &AtomicBool,
    ) -> Result<Vec<u8>> {
        let job = BuildJob {
            device: description(entry.target.info()).finish().0,
            options: entry.options.to_owned(),
            with_answers: entry.has_answers(),
            tries_binary: settings.isolate || settings.mode == Some(BuildMode::Auto),
        };
        let (request, patience) =
            ((Flags::default(), Job::Build(job)), Patience { timeout: self.timeout, stop: Some(stop) });
        let (outcome, blobs) = match self.ask(&request, &[spirv.bytes()], patience, &|_, _| {}) {
            Ok(answer) => answer,
            Err(Trouble::Died(death)) => return Err(death.into()),
            Err(Trouble::Unusable(_)) if stop.load(Relaxed) => {
                return Err(unavailable("its build was given up, since another part failed"));
            }
            Err(Trouble::Unusable(cause)) => {
                let or_else = if settings.isolate { ", or turn SPVLOAD_ISOLATE off" } else { "" };
                let advice = format!("install the spvload command of this release on PATH{or_else}");
                let command = self.command.display();
                return Err(unavailable(format_args!(
                    "the worker {command} cannot be used: {cause}; {advice}"
                )));
            }
        };
        let blob = blobs.into_iter().next().unwrap_or_default();
        match outcome {
            Outcome::Built => Ok(blob),
            Outcome::Failed { refusal, missing, unexpected, miscounted, passing } => {
                let cause = if refusal.is_some() { Cause::Rejected } else { Cause::KernelsDropped };
                let (detail, code) = refusal.unwrap_or_default();
                let error = Error::diagnosed(Diagnosis {
                    code,
                    missing,
                    unexpected,
                    miscounted,
                    log: blob,
                    ..Diagnosis::new(cause, detail)
                });
                Err(passing.into_iter().fold(error, Error::due_to))
            }
            Outcome::NoMemory(why) => Err(Error::new(ErrorKind::OutOfMemory, why)),
            Outcome::Unable(why) => Err(unavailable(format_args!("the worker could not build: {why}"))),
        }
    }
}

/// The worker's side. It keeps a context for each device that it has built for.
#[derive(Default)]
pub struct Builder {
    contexts: Vec<Arc<cl::Context>>,
}

impl Builder {
    pub fn answer(&mut self, job: &BuildJob, spirv: &[u8]) -> (Value, Vec<u8>) {
        let error = match self.payload(job, spirv) {
            Ok(payload) => return (json!(Outcome::Built), payload),
            Err(error) => error,
        };
        let why = error.explanation(true).concat();
        match error.diagnosis().cloned() {
            Some(Diagnosis { cause, detail, code, missing, unexpected, miscounted, log, .. }) => {
                let refusal = (cause == Cause::Rejected).then_some((detail, code));
                (
                    json!(Outcome::Failed {
                        refusal,
                        missing,
                        unexpected,
                        miscounted,
                        passing: error.passing()
                    }),
                    log,
                )
            }
            None if error.kind() == ErrorKind::OutOfMemory => (json!(Outcome::NoMemory(why)), Vec::new()),
            None => (json!(Outcome::Unable(why)), Vec::new()),
        }
    }

    fn payload(&mut self, job: &BuildJob, spirv: &[u8]) -> Result<Vec<u8>> {
        let context = self.context_for(&job.device)?;
        let spirv = Spirv::parse(spirv).map_err(unavailable)?;
        let program = driver_build::from_spirv(&context, &spirv, &job.options)?;
        let payload = program.payload(job.with_answers).map_err(|error| refused(error, Vec::new()))?;
        if job.tries_binary {
            driver_build::from_payload(
                &context,
                &payload,
                Some(&Signature::of(&spirv)),
                &job.options,
                job.with_answers,
            )?;
        }
        Ok(payload)
    }

    fn context_for(&mut self, wanted: &[u8; 32]) -> Result<Arc<cl::Context>> {
        let is_wanted = |device: &cl::Device| description(&device.info).finish().0 == *wanted;
        if let Some(known) = self.contexts.iter().find(|context| is_wanted(&context.device)) {
            return Ok(known.clone());
        }
        let devices = cl::Device::all(cl::Api::of_system().map_err(unavailable)?)?;
        let Some(device) = devices.into_iter().find(is_wanted) else {
            return Err(unavailable("it does not see the host's device"));
        };
        let context = Arc::new(cl::Context::create(Arc::new(device), None)?);
        self.contexts.push(context.clone());
        Ok(context)
    }
}
