//! Events. Their times are the host's, taken when the driver reports completion: profiling
//! queues would slow every launch.

use std::ffi::c_void;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use spvload::unstable::cl;

use super::queue::query;
use super::{Device, Failure, Result, Status, Stream, lock};

pub struct Event {
    pub device: usize,
    is_timed: bool,
    latest: Mutex<Option<Arc<Recording>>>,
}

struct Recording {
    marker: cl::Event,
    device: usize,
    completed: Arc<OnceLock<Instant>>,
}

unsafe extern "C" fn note_time(_: *mut c_void, _: i32, completed: *mut c_void) {
    // SAFETY: `record` gave up this reference for this one call.
    let _ = unsafe { Arc::from_raw(completed.cast::<OnceLock<Instant>>()) }.set(Instant::now());
}

impl Event {
    pub fn new(device: usize, is_timed: bool) -> Self {
        Self { device, is_timed, latest: Mutex::default() }
    }

    pub fn record(&self, device: &Device, stream: &Stream) -> Result<()> {
        let marker = device.submit(stream, || stream.queue.marker())?;
        let completed: Arc<OnceLock<Instant>> = Arc::default();
        if self.is_timed {
            let data = Arc::into_raw(completed.clone());
            // SAFETY: the reference goes to the callback, or comes back if there will be none.
            unsafe {
                marker
                    .when_complete(note_time, data.cast_mut().cast())
                    .inspect_err(|_| drop(Arc::from_raw(data)))
            }?;
        }
        *lock(&self.latest) = Some(Arc::new(Recording { marker, device: device.ordinal, completed }));
        Ok(())
    }

    /// An event that was never recorded counts as complete.
    fn with_latest(&self, act: impl FnOnce(&Recording) -> Result<()>) -> Result<()> {
        let latest = lock(&self.latest).clone();
        latest.map_or(Ok(()), |recording| act(&recording))
    }

    pub fn synchronize(&self) -> Result<()> {
        self.with_latest(|recording| Ok(recording.marker.wait()?))
    }

    pub fn query(&self) -> Result<()> {
        self.with_latest(|recording| query(&recording.marker))
    }

    /// Makes a stream wait for this event. OpenCL cannot wait across contexts, and each device has
    /// its own, so the host waits for another device's event.
    pub fn make_stream_wait(&self, device: &Device, stream: &Stream) -> Result<()> {
        self.with_latest(|recording| {
            if recording.device == device.ordinal {
                device.submit(stream, || stream.queue.wait_for(&recording.marker))
            } else {
                Ok(recording.marker.wait()?)
            }
        })
    }

    pub fn time(&self) -> Result<Instant> {
        let recording = lock(&self.latest).clone().filter(|_| self.is_timed);
        let recording = recording.ok_or_else(|| {
            Failure::new(Status::InvalidHandle, "the event has no time: it is untimed, or was never recorded")
        })?;
        query(&recording.marker)?;
        Ok(*recording.completed.wait())
    }
}
