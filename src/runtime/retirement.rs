//! The one place that frees things later. To *retire* something is to hand it over to be dropped
//! once every command that was queued before is over.
//!
//! OpenCL allows releasing a program with kernels in flight, but some drivers crash on it. And
//! nothing protects memory that a kernel reaches by address, which any launch may have declared.
//!
//! Commands get no events, since those would slow every launch. Instead time is cut into periods,
//! and a period notes which queues its commands went to. Retiring something ends the period. When
//! the last thread that was queueing a command in it is done, each of those queues gets a marker.
//! What was retired is dropped once the markers of that period and of all earlier ones are over.
//! Nothing here waits, except [`Retirement::drain`].

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;

use crate::cl::{self, Borrowed, ClResult, Event, Queue};
use crate::sync::lock;

/// How long [`Retirement::drain`] waits for kernels, before it leaks what they use.
const PATIENCE: Duration = Duration::from_secs(10);
/// Fewer queues than this are not worth searching for ones that the host has released.
const MANY_QUEUES: usize = 16;

/// What has been retired on one device.
pub struct Retirement {
    context: Arc<cl::Context>,
    state: Mutex<State>,
    /// Whether anything waits, so that a launch need not take the lock to find out.
    any_waits: AtomicBool,
}

#[derive(Default)]
struct State {
    current: Arc<Period>,
    /// The current period's queues, by handle. They are retained, so that they can take markers.
    queues: HashMap<usize, Arc<Queue>, RandomState>,
    /// Oldest first.
    waiting: VecDeque<(Arc<End>, Box<dyn Send>)>,
}

/// A thread holds this from before it looks at what memory is live until its command is queued.
#[derive(Default)]
pub struct Period {
    end: OnceLock<Arc<End>>,
}

/// The end of a period.
struct End {
    queues: Vec<(Arc<Queue>, OnceLock<Event>)>,
    /// Set once no thread is queueing a command of the period any more.
    is_closed: AtomicBool,
    /// How many of the markers, from the first on, are known to be over.
    passed: AtomicUsize,
}

impl Drop for Period {
    fn drop(&mut self) {
        if let Some(end) = self.end.get() {
            for index in 0..end.queues.len() {
                end.marker(index);
            }
            end.is_closed.store(true, Ordering::Release);
        }
    }
}

impl End {
    /// If the driver refuses a marker, the next call asks again.
    fn marker(&self, index: usize) -> Option<&Event> {
        let (queue, marker) = &self.queues[index];
        if marker.get().is_none() && !cl::is_exiting() {
            let _ = marker.set(queue.marker().ok()?);
        }
        marker.get()
    }

    fn is_over(&self) -> bool {
        if !self.is_closed.load(Ordering::Acquire) {
            return false;
        }
        for index in self.passed.load(Ordering::Relaxed)..self.queues.len() {
            if !self.marker(index).is_some_and(Event::is_over) {
                return false;
            }
            self.passed.fetch_max(index + 1, Ordering::Relaxed);
        }
        true
    }
}

impl Retirement {
    pub(super) fn new(context: Arc<cl::Context>) -> Self {
        Self { context, state: Mutex::default(), any_waits: AtomicBool::new(false) }
    }

    /// Call this before queueing a command, and keep the result until it is queued. Whatever is
    /// retired from now on then outlasts that command.
    #[inline]
    pub fn begin_command(&self, queue: Borrowed<'_>) -> ClResult<Arc<Period>> {
        self.collect();
        let state = lock(&self.state);
        if state.queues.contains_key(&(queue.raw() as usize)) {
            return Ok(state.current.clone());
        }
        drop(state);
        self.begin_on_new_queue(queue)
    }

    #[cold]
    fn begin_on_new_queue(&self, queue: Borrowed<'_>) -> ClResult<Arc<Period>> {
        self.let_go_of_abandoned_queues();
        let retained = Arc::new(Queue::retain(&self.context, queue)?);
        let mut state = lock(&self.state);
        state.queues.entry(queue.raw() as usize).or_insert_with(|| retained.clone());
        Ok(state.current.clone())
    }

    /// A host that makes queue after queue and never unloads would have us keep them all. Looking
    /// only when their number has doubled keeps the cost for each queue flat.
    fn let_go_of_abandoned_queues(&self) {
        let state = lock(&self.state);
        if state.queues.len() < MANY_QUEUES || !state.queues.len().is_power_of_two() {
            return;
        }
        let queues: Vec<Arc<Queue>> = state.queues.values().cloned().collect();
        drop(state);
        let abandoned = queues.iter().filter(|queue| queue.is_abandoned()).count();
        if abandoned >= queues.len() / 2 {
            self.retire(());
        }
    }

    /// Drops `remains` once every command that has begun is over. That may be before this returns.
    pub fn retire(&self, remains: impl Send + 'static) {
        let mut state = lock(&self.state);
        let queues = std::mem::take(&mut state.queues).into_values().map(|queue| (queue, OnceLock::new()));
        let end = Arc::new(End { queues: queues.collect(), is_closed: false.into(), passed: 0.into() });
        let ended = std::mem::take(&mut state.current);
        ended.end.get_or_init(|| end.clone());
        state.waiting.push_back((end, Box::new(remains)));
        self.any_waits.store(true, Ordering::Release);
        drop(state);
        drop(ended);
        self.collect();
    }

    /// Drops what need not wait any longer.
    #[inline]
    pub fn collect(&self) {
        if self.any_waits.load(Ordering::Acquire) {
            self.collect_waiting();
        }
    }

    /// The lock is not held while the driver is asked, or while anything is dropped.
    #[cold]
    fn collect_waiting(&self) {
        while !cl::is_exiting() {
            let Some(oldest) = lock(&self.state).waiting.front().map(|(end, _)| end.clone()) else { return };
            if !oldest.is_over() {
                return;
            }
            let mut state = lock(&self.state);
            // Another thread may have taken it meanwhile.
            if state.waiting.front().is_some_and(|(end, _)| Arc::ptr_eq(end, &oldest)) {
                let remains = state.waiting.pop_front();
                self.any_waits.store(!state.waiting.is_empty(), Ordering::Release);
                drop(state);
                drop(remains);
            }
        }
    }

    /// Waits until all that was retired has been dropped. A loader does this as it goes, because
    /// the host's allocator may not be called afterwards.
    pub(crate) fn drain(&self) {
        let deadline = Instant::now() + PATIENCE;
        self.collect();
        while self.any_waits.load(Ordering::Acquire) && !cl::is_exiting() {
            if Instant::now() > deadline {
                log::warn!(
                    "kernels are still running as their loader is dropped, so their programs are leaked"
                );
                break;
            }
            std::thread::sleep(Duration::from_micros(200));
            self.collect();
        }
        lock(&self.state).waiting.drain(..).for_each(std::mem::forget);
    }
}
