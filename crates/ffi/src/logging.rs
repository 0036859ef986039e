//! Sends the core's log to standard error, or to the host.

use std::io::Write;
use std::sync::{Once, PoisonError, RwLock};

use log::{Level, LevelFilter};

/// Takes a record's level and text.
pub type Sink = Box<dyn Fn(Level, &str) + Send + Sync>;

static SINK: RwLock<Option<Sink>> = RwLock::new(None);

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        match &*SINK.read().unwrap_or_else(PoisonError::into_inner) {
            Some(sink) => sink(record.level(), &record.args().to_string()),
            // One write, so that the lines of several threads do not mix.
            None => _ = std::io::stderr().write_all(format!("spvload: {}\n", record.args()).as_bytes()),
        }
    }

    fn flush(&self) {}
}

/// Starts logging at the level that `SPVLOAD_LOG` gives. The default is to log warnings and errors.
pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let _ = log::set_logger(&Logger);
        use_level_from_environment();
    });
}

fn use_level_from_environment() {
    let level = spvload::unstable::log_level();
    log::set_max_level(level.as_ref().ok().copied().flatten().unwrap_or(LevelFilter::Warn));
    if let Err(error) = level {
        log::warn!("{error}");
    }
}

/// Replaces the sink, or goes back to standard error. The old one is not called after this returns.
pub fn redirect(to: Option<(Sink, LevelFilter)>) {
    start();
    let (sink, level) = to.unzip();
    *SINK.write().unwrap_or_else(PoisonError::into_inner) = sink;
    level.map_or_else(use_level_from_environment, log::set_max_level);
}
