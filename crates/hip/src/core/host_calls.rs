//! Host functions in a stream's order. They may block, so they run on a thread of the stream's
//! own and not in a callback of the driver's.

use std::sync::mpsc::{Sender, channel};

use spvload::unstable::cl::Event;

use super::{Device, Failure, Result, Status, Stream, lock};

type Job = Box<dyn FnOnce() + Send>;

/// The thread ends when this is dropped and it has no more to do.
pub(super) struct HostThread(Sender<Job>);

impl HostThread {
    fn start() -> Result<Self> {
        let (sender, jobs) = channel::<Job>();
        let thread = std::thread::Builder::new().name("hip-host-calls".to_owned());
        // The functions are the program's, which expects the stack that C's threads get.
        let started = thread.stack_size(8 << 20).spawn(move || jobs.into_iter().for_each(|job| job()));
        started
            .map(|_| Self(sender))
            .map_err(|cause| Failure::from_system("a thread cannot be started", cause))
    }
}

impl Device {
    /// Queues a host function. Its argument says whether the earlier work succeeded, and later work
    /// waits for it to return.
    pub fn call_host(&self, stream: &Stream, function: impl FnOnce(Status) + Send + 'static) -> Result<()> {
        // The lock keeps the thread's order the same as the queue's.
        let mut thread = lock(&stream.host_thread);
        let thread = match &mut *thread {
            Some(running) => running,
            absent => absent.insert(HostThread::start()?),
        };
        self.submit(stream, || {
            let (before, returned) = (stream.queue.marker()?, Event::create_user_event(self.context()?)?);
            stream.queue.wait_for(&returned).or_else(|error| returned.complete().and(Err(error)))?;
            let job = move || {
                function(if before.wait().is_ok() { Status::Success } else { Status::LaunchFailure });
                if let Err(error) = returned.complete() {
                    log::error!("a stream cannot go on after its host function: {error}");
                }
            };
            thread
                .0
                .send(Box::new(job))
                .map_err(|_| Failure::new(Status::Unknown, "the stream's thread has ended"))
        })
    }
}
