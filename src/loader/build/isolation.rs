//! Builds in a worker process. The host then loads the binary and verifies it again.

use std::ffi::CString;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use super::programs::{Request, build, build_spirv};
use super::verify::{Failure, Verified};
use crate::cl;
use crate::loader::{Cause, Diagnosis};
use crate::spirv::Spirv;
use crate::sync::lock;
use crate::worker::{Message, Worker};
use crate::{Error, ErrorKind, Loader};

pub(crate) struct Isolation {
    command: PathBuf,
    timeout: Option<Duration>,
    idle: Mutex<Vec<(u32, Worker)>>,
}

impl Isolation {
    pub fn new(command: Option<PathBuf>, timeout: Option<Duration>) -> Self {
        let timeout = Some(timeout.unwrap_or(Duration::from_secs(600))).filter(|limit| !limit.is_zero());
        Self { command: command.unwrap_or_else(|| "spvload".into()), timeout, idle: Mutex::default() }
    }

    fn worker(&self) -> Result<Worker, Failure> {
        let idle = lock(&self.idle).pop();
        match idle {
            // After a fork, the worker is the parent's.
            Some((owner, worker)) if owner != std::process::id() => std::mem::forget(worker),
            Some((_, mut worker)) => match worker.is_alive() {
                true => return Ok(worker),
                false => log::debug!("an idle worker has gone, so another is started"),
            },
            None => {}
        }
        Worker::start(&self.command).map_err(|error| {
            let advice = "install the spvload command of this release on PATH, or turn SPVLOAD_ISOLATE off";
            unavailable(format!("the worker {} cannot be used: {error}; {advice}", self.command.display()))
        })
    }

    pub(super) fn build(&self, request: &Request<'_>) -> Result<Verified, Failure> {
        let mut worker = self.worker()?;
        let device = request.device.description().finish();
        let answer = worker
            .call(&[b"build", &device.0, request.options.as_bytes(), request.spirv.bytes()], self.timeout);
        let answer = answer.map_err(|death| {
            Failure::Module(Box::new(Diagnosis {
                log: death.output,
                ..Diagnosis::new(Cause::DriverDied, death.how)
            }))
        })?;
        lock(&self.idle).push((std::process::id(), worker));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match answer.iter().map(Vec::as_slice).collect::<Vec<&[u8]>>()[..] {
            [b"binary", binary] => request.program_from(binary),
            [b"rejected", detail, log] => Err(Failure::Module(Box::new(Diagnosis {
                log: log.to_vec(),
                ..Diagnosis::new(Cause::Rejected, text(detail))
            }))),
            [b"dropped", log, ref facts @ ..] => {
                let mut diagnosis =
                    Diagnosis { log: log.to_vec(), ..Diagnosis::new(Cause::KernelsDropped, "") };
                for [fact, name] in facts.as_chunks().0.iter().map(|pair| pair.map(text)) {
                    match fact.split_once(' ').map(|(declared, found)| (declared.parse(), found.parse())) {
                        Some((Ok(declared), Ok(found))) => diagnosis.miscounted.push((name, declared, found)),
                        _ if fact == "missing" => diagnosis.missing.push(name),
                        _ => diagnosis.unexpected.push(name),
                    }
                }
                Err(Failure::Module(Box::new(diagnosis)))
            }
            [b"no memory", why] => Err(Failure::Other(Error::new(ErrorKind::OutOfMemory, text(why)))),
            [_, why] => Err(unavailable(format!("the worker could not build: {}", text(why)))),
            _ => Err(unavailable("the worker's answer makes no sense".to_owned())),
        }
    }
}

fn unavailable(why: String) -> Failure {
    Failure::Other(Error::new(ErrorKind::NotInitialized, why))
}

/// The worker's side of an isolated build. `loader` has every device.
pub fn serve_isolated_build(loader: &Loader, device: &[u8], options: &[u8], spirv: &[u8]) -> Message {
    let diagnosis = match build_binary(loader, device, options, spirv) {
        Ok(binary) => return vec![b"binary".to_vec(), binary],
        Err(Failure::Other(error)) => {
            let kind = if error.kind() == ErrorKind::OutOfMemory { "no memory" } else { "unable" };
            return vec![kind.into(), error.explanation(true).concat().into()];
        }
        Err(Failure::Module(diagnosis)) => *diagnosis,
    };
    if diagnosis.cause == Cause::Rejected {
        return vec![b"rejected".to_vec(), diagnosis.detail.into(), diagnosis.log];
    }
    let missing = diagnosis.missing.into_iter().map(|name| ["missing".to_owned(), name]);
    let unexpected = diagnosis.unexpected.into_iter().map(|name| ["unexpected".to_owned(), name]);
    let miscounted =
        diagnosis.miscounted.into_iter().map(|(name, declared, found)| [format!("{declared} {found}"), name]);
    let facts = missing.chain(unexpected).chain(miscounted).flatten().map(String::into_bytes);
    [b"dropped".to_vec(), diagnosis.log].into_iter().chain(facts).collect()
}

fn build_binary(loader: &Loader, device: &[u8], options: &[u8], spirv: &[u8]) -> Result<Vec<u8>, Failure> {
    let devices = loader.devices().map_err(Failure::Other)?;
    let device = devices.iter().find(|known| known.description().finish().0 == device);
    let device = device.ok_or_else(|| unavailable("it does not see the host's device".to_owned()))?;
    let context = &device.open().map_err(Failure::Other)?.context;
    let spirv = Spirv::parse(spirv).map_err(|error| unavailable(error.to_string()))?;
    let options = CString::new(options).unwrap_or_default();
    let refused = |error: cl::ClError| Failure::refused(error, Vec::new());
    let binary = build_spirv(context, &spirv, &options)?.program().binary().map_err(refused)?;
    // A driver that crashes on its own binary should do so here.
    build(cl::Program::from_binary(context, &binary).map_err(refused)?, &options)?;
    Ok(binary)
}
