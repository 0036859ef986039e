//! Runs builds side by side.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::sync::lock;

/// What a worker may need for one part.
const MEMORY_PER_JOB: u64 = 1 << 30;

/// The cores that the process may use, bounded by free memory.
pub fn default_jobs() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let number_in = |path: &str, label: &str| -> Option<u64> {
        std::fs::read_to_string(path).ok()?.split_once(label)?.1.split_whitespace().next()?.parse().ok()
    };
    let of_machine = number_in("/proc/meminfo", "MemAvailable:").map(|kib| kib << 10);
    let of_container = number_in("/sys/fs/cgroup/memory.max", "");
    let free = of_machine.into_iter().chain(of_container).min().unwrap_or(u64::MAX);
    (free / MEMORY_PER_JOB).clamp(1, cores as u64) as usize
}

/// Calls `work` for each number below `count`, in order, on up to `jobs` threads. None is begun
/// after a failure, and `work` is given a flag that tells of one.
pub(crate) fn share_out(
    count: usize,
    jobs: usize,
    work: impl Fn(usize, &AtomicBool) -> Result<()> + Sync,
) -> Result<()> {
    let (next, failure) = (AtomicUsize::new(0), Mutex::<Option<Error>>::new(None));
    let has_failed = AtomicBool::new(false);
    let take_turns = || {
        while let Some(number) = Some(next.fetch_add(1, Relaxed)).filter(|&number| number < count) {
            if let Err(error) = work(number, &has_failed) {
                next.store(count, Relaxed);
                lock(&failure).get_or_insert(error);
                has_failed.store(true, Relaxed);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..jobs.min(count) {
            // A driver's loader may need as much stack as on a host's own thread. Without the
            // thread, the others do its share.
            let _ = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, take_turns);
        }
        take_turns();
    });
    lock(&failure).take().map_or(Ok(()), Err)
}
