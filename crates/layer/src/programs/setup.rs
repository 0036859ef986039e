//! The layer's one pipeline, and its reports to `spvload run`.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use spvload::Loader;
use spvload::unstable::program::Pipeline;
use spvload::unstable::program::worker::IN_WORKER;
use spvload::unstable::{self, Report};

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Without one, every call passes through.
pub fn pipeline() -> Option<&'static Arc<Pipeline>> {
    static PIPELINE: OnceLock<Option<Arc<Pipeline>>> = OnceLock::new();
    let start = || {
        if std::env::var_os(IN_WORKER).is_some() {
            return None;
        }
        spvload_ffi::logging::start();
        // A program that is kept in memory would keep the host's context alive.
        let builder = Loader::builder().programs_in_memory(0);
        let worker = spvload_ffi::installed_program("spvload").unwrap_or_else(|| "spvload".into());
        let loader =
            builder.worker(worker).build().inspect_err(|error| log::warn!("the layer is off: {error}"));
        Some(unstable::pipeline(&loader.ok()?).clone())
    };
    PIPELINE.get_or_init(start).as_ref()
}

pub fn report_use() {
    Report::default().send();
}

/// Reports a build or a link that began at `start`, with what the pipeline has counted since the last.
pub fn report(start: Instant, mut report: Report) {
    static REPORTED: Mutex<(u64, u64)> = Mutex::new((0, 0));
    let mut reported = lock(&REPORTED);
    let counters = pipeline().map(|pipeline| pipeline.counters()).unwrap_or_default();
    let (builds, hits) = (counters.builds, counters.disk_hits + counters.memory_hits);
    report.builds += builds - reported.0;
    report.hits += hits - reported.1;
    report.seconds = start.elapsed().as_secs_f64();
    *reported = (builds, hits);
    report.skipped_a_store = pipeline().is_some_and(|pipeline| pipeline.has_skipped_a_store());
    report.send();
}
