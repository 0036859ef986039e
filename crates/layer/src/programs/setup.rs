//! The layer's one pipeline, and its reports to `spvload run`.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use spvload::spirv::Spirv;
use spvload::unstable::cache::Provenance;
use spvload::unstable::program::recording::{Recorded, file::Writer};
use spvload::unstable::program::worker::IN_WORKER;
use spvload::unstable::program::{Account, Caching, MemoryOwner, Pipeline, is_worth_cutting};
use spvload::unstable::{self, Outcome, ProgramReport, Report};

use super::host::may_want_binary;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Without one, every call passes through.
pub fn pipeline() -> Option<&'static Arc<Pipeline>> {
    static PIPELINE: OnceLock<Option<Arc<Pipeline>>> = OnceLock::new();
    let start = || {
        if std::env::var_os(IN_WORKER).is_some_and(|value| !value.is_empty()) {
            return None;
        }
        spvload_ffi::logging::start();
        // A program that is kept in memory would keep the host's context alive.
        let builder = unstable::builder(MemoryOwner::Loader).programs_in_memory(0);
        let worker = spvload_ffi::installed_program("spvload").unwrap_or_else(|| "spvload".into());
        let loader =
            builder.worker(worker).build().inspect_err(|error| log::warn!("the layer is off: {error}"));
        Some(unstable::pipeline(&loader.ok()?).clone())
    };
    PIPELINE.get_or_init(start).as_ref()
}

/// A layer that is off does not count as used.
pub fn report_use() {
    if std::env::var_os(unstable::REPORT_FILE).is_some() && pipeline().is_some() {
        Report::default().send();
    }
}

/// Adds a build that began at `start` to the recording of `spvload run`, if it makes one.
pub fn record(start: Instant, build: impl FnOnce() -> Recorded) {
    static WRITER: Mutex<Option<Writer>> = Mutex::new(None);
    let Some(path) = std::env::var_os(unstable::RECORDING_FILE) else { return };
    let build = Recorded { seconds: start.elapsed().as_secs_f64(), ..build() };
    if let Err(cause) = lock(&WRITER).get_or_insert_default().add(path.as_ref(), build) {
        log::warn!(
            "a build is missing from the recording, because {} cannot be written: {cause}",
            path.display()
        );
    }
}

/// For a link that only the driver can make.
pub fn warn_if_recording() {
    if std::env::var_os(unstable::RECORDING_FILE).is_some() {
        log::warn!("a link is left out of the recording, because only the driver can make it");
    }
}

/// [`record`] for SPIR-V.
pub fn record_spirv(start: Instant, modules: &[Arc<Spirv<'static>>], options: &str) {
    record(start, || {
        let whole = modules.iter().any(|module| is_worth_cutting(module)) && may_want_binary();
        Recorded { whole, ..Recorded::of_spirv(modules, options) }
    });
}

/// How a build or a link ended.
pub enum Ending {
    Passed(Account),
    FromBinary,
    Failed(String),
}

/// Reports a build or a link that began at `start`, with what the pipeline has counted since the last.
pub fn report(start: Instant, ending: Ending, kernels: Vec<String>) {
    static REPORTED: Mutex<(u64, u64)> = Mutex::new((0, 0));
    let Some(pipeline) = pipeline() else { return };
    let (outcome, verified, not_cached, error) = match ending {
        Ending::Passed(Account { caching: Caching::Hit, is_verified }) => {
            (Outcome::Hit, is_verified, None, None)
        }
        Ending::Passed(Account { caching: Caching::Stored, is_verified }) => {
            (Outcome::Built, is_verified, None, None)
        }
        Ending::Passed(Account { caching: Caching::NotStored(why), is_verified }) => {
            (Outcome::Built, is_verified, Some(why), None)
        }
        Ending::FromBinary => (Outcome::Binary, false, Some("the program gave a binary of its own"), None),
        Ending::Failed(error) => (Outcome::Failed, false, Some("it failed"), Some(error)),
    };
    let program = ProgramReport {
        process: Provenance::name_of_process(),
        pid: std::process::id(),
        kernels,
        outcome,
        verified,
        seconds: start.elapsed().as_secs_f64(),
        not_cached: not_cached.map(str::to_owned),
        error,
    };
    let (mut reported, counters) = (lock(&REPORTED), pipeline.counters());
    let now = (counters.builds, counters.disk_hits + counters.memory_hits);
    let before = std::mem::replace(&mut *reported, now);
    let skipped_a_store = pipeline.has_skipped_a_store();
    Report { programs: vec![program], builds: now.0 - before.0, hits: now.1 - before.1, skipped_a_store }
        .send();
}
