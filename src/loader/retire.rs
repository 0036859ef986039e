//! Keeps an unloaded module's programs and memory until its launches are over.
//!
//! OpenCL allows releasing a program with kernels in flight, but some drivers crash on it, and
//! nothing protects memory that a kernel reaches by address.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Device;
use super::build::Plan;
use super::launch::Unfinished;
use super::remembered::Remembered;
use crate::cl::{self, Block, Event};
use crate::sync::lock;

/// How long a loader that is dropped waits for kernels, before it leaks what they use.
const PATIENCE: Duration = Duration::from_secs(10);

struct Remains {
    /// Each completes after the last launch on one queue that can name the module's code or memory.
    markers: Vec<Arc<Event>>,
    /// The launches of modules that were unloaded earlier may have declared its memory too.
    has_memory: bool,
    plans: Box<[Remembered<Plan>]>,
}

#[derive(Default)]
pub(super) struct Retired(Mutex<Vec<Remains>>);

impl Retired {
    pub fn add(&self, plans: Box<[Remembered<Plan>]>, devices: &[Device]) {
        if cl::is_exiting() {
            return;
        }
        let (mut unfinished, mut has_memory) = (Unfinished::default(), false);
        for (plan, device) in
            plans.iter().zip(devices).filter_map(|(plan, device)| Some((plan.get()?, device)))
        {
            let mut blocks = plan.variables.get().into_iter().flat_map(|all| all.blocks()).peekable();
            let mut has_blocks = blocks.peek().is_some();
            blocks.for_each(Block::withdraw);
            for ready in plan.ready.iter().filter_map(Remembered::get) {
                has_blocks |= ready.retire(&mut unfinished);
            }
            if has_blocks && let Ok(open) = device.open() {
                open.objects.note_unfinished(&mut unfinished);
                has_memory = true;
            }
        }
        let Unfinished { mut queues, mut markers } = unfinished;
        queues.sort_by_key(|queue| queue.borrow().raw());
        queues.dedup_by_key(|queue| queue.borrow().raw());
        for queue in queues {
            match queue.marker() {
                Ok(marker) => markers.push(Arc::new(marker)),
                Err(_) => _ = queue.finish(),
            }
        }
        lock(&self.0).push(Remains { markers, has_memory, plans });
        self.release_finished();
    }

    /// Returns whether nothing is left. The lock is not held while the driver is called.
    fn release_finished(&self) -> bool {
        let mut waiting = std::mem::take(&mut *lock(&self.0));
        let mut any_is_running = false;
        waiting.retain_mut(|remains| {
            remains.markers.retain(|marker| !marker.is_over());
            any_is_running |= !remains.markers.is_empty();
            !remains.markers.is_empty() || remains.has_memory && any_is_running
        });
        let mut list = lock(&self.0);
        list.splice(..0, waiting);
        list.is_empty()
    }
}

impl Drop for Retired {
    fn drop(&mut self) {
        let deadline = Instant::now() + PATIENCE;
        while !cl::is_exiting() && !self.release_finished() {
            if Instant::now() > deadline {
                log::warn!(
                    "kernels are still running as their loader is dropped, so their programs are leaked"
                );
                lock(&self.0).drain(..).for_each(|remains| std::mem::forget(remains.plans));
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}
