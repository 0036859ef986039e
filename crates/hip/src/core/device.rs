//! A device, and the order between its streams.

use std::collections::HashMap;
use std::sync::atomic::{
    AtomicUsize,
    Ordering::{AcqRel, Acquire},
};
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use spvload::Feature;
use spvload::opencl3::device::{
    CL_DEVICE_GLOBAL_MEM_SIZE, CL_DEVICE_MAX_MEM_ALLOC_SIZE, CL_DEVICE_TYPE, CL_DEVICE_TYPE_CPU,
};
use spvload::unstable::runtime::{Period, Retirement};
use spvload::unstable::{self, cl};

use super::stream::{Progress, Role, Stream};
use super::{Failure, Result, lock};

pub struct Device {
    pub ordinal: usize,
    pub core: spvload::Device,
    /// Kernels can use any host memory, so nothing needs to be mapped or declared.
    pub shares_all_memory: bool,
    pub memory_size: u64,
    pub largest_allocation: u64,
    pub(super) allocated_bytes: AtomicUsize,
    /// Guards the [pinned](super::pinned) memory. Host copies share this lock, and a launch that
    /// unmaps the memory holds it alone.
    pub(super) pinned_turn: RwLock<()>,
    /// How many [pinned](super::pinned) allocations kernels may use, and how many only the host uses.
    pub(super) exposed_allocations: AtomicUsize,
    pub(super) unexposed_allocations: AtomicUsize,
    /// The lowest and highest address of all pinned allocations so far. They rule most pointers out
    /// without a lock.
    pub(super) pinned_span: [AtomicUsize; 2],
    /// A GPU's driver may hold commands back until it is told to start them.
    needs_flushing: bool,
    null: OnceLock<Arc<Stream>>,
    /// The streams that may have work, by address, including destroyed ones. Idle streams are left
    /// out, so they do not slow synchronising down.
    busy: Mutex<HashMap<usize, Arc<Stream>>>,
    /// Advances whenever a command is queued on any blocking stream.
    blocking_commands: Progress,
}

fn address_of(stream: &Stream) -> usize {
    std::ptr::from_ref(stream) as usize
}

impl Device {
    pub(super) fn new(ordinal: usize, core: spvload::Device) -> Self {
        let number = |name: u32| unstable::driver_device(&core).number(name);
        let shares_all_memory = core.has(Feature::SystemSvm);
        let limit = if shares_all_memory { CL_DEVICE_GLOBAL_MEM_SIZE } else { CL_DEVICE_MAX_MEM_ALLOC_SIZE };
        Self {
            ordinal,
            shares_all_memory,
            memory_size: number(CL_DEVICE_GLOBAL_MEM_SIZE).unwrap_or(u64::MAX),
            largest_allocation: number(limit).unwrap_or(u64::MAX),
            allocated_bytes: AtomicUsize::new(0),
            pinned_turn: RwLock::default(),
            exposed_allocations: AtomicUsize::new(0),
            unexposed_allocations: AtomicUsize::new(0),
            pinned_span: [usize::MAX, 0].map(AtomicUsize::new),
            needs_flushing: number(CL_DEVICE_TYPE).unwrap_or(0) & CL_DEVICE_TYPE_CPU == 0,
            null: OnceLock::new(),
            busy: Mutex::default(),
            blocking_commands: Progress::default(),
            core,
        }
    }

    pub(super) fn context(&self) -> Result<&Arc<cl::Context>> {
        Ok(&unstable::open_device(&self.core)?.target.context)
    }

    pub(super) fn memory(&self) -> Result<&Arc<dyn cl::Memory>> {
        Ok(unstable::open_device(&self.core)?.memory())
    }

    pub(super) fn retirement(&self) -> Result<&Retirement> {
        Ok(&unstable::open_device(&self.core)?.retirement)
    }

    /// An answer of `clGetDeviceInfo` that is one integer.
    pub fn number(&self, name: u32) -> Result<u64> {
        Ok(unstable::driver_device(&self.core).number(name)?)
    }

    /// OpenCL cannot say what is free, so this counts only this process's allocations.
    pub fn free_bytes(&self) -> usize {
        (self.memory_size as usize).saturating_sub(self.allocated_bytes.load(Acquire))
    }

    pub fn create_stream(&self, role: Role) -> Result<Arc<Stream>> {
        Ok(Stream::new(cl::Queue::create(self.context()?)?, self.ordinal, role))
    }

    #[inline]
    pub fn null_stream(&self) -> Result<&Stream> {
        if let Some(stream) = self.null.get() {
            return Ok(stream);
        }
        let stream = self.create_stream(Role::Null)?;
        Ok(self.null.get_or_init(|| {
            super::exit::add_queue_exit_handler();
            stream
        }))
    }

    /// Destroys a stream without waiting. The null stream and `hipDeviceSynchronize` still wait for
    /// the work that is left on it.
    pub fn destroy_stream(&self, stream: &Stream) -> Result<()> {
        // Finished streams are released here, so that they do not pile up in a program that never
        // synchronises.
        for other in self.busy_streams() {
            other.notice_progress();
            self.forget_if_idle(&other);
        }
        stream.watch().map(drop)
    }

    /// Puts a stream in HIP's order: the null stream and the blocking
    /// streams each wait for what the other side has queued so far.
    #[inline]
    fn order(&self, stream: &Stream) -> Result<()> {
        let other_side = match stream.role {
            Role::Null => self.blocking_commands.read(),
            Role::Blocking => self.null.get().map_or(0, |null| null.commands.read()),
            Role::Independent => 0,
        };
        if other_side > stream.waited_until.load(Acquire) {
            self.wait_for_other_side(stream)?;
            stream.waited_until.fetch_max(other_side, AcqRel);
        }
        Ok(())
    }

    /// Waits for a stream. Waiting for the null stream also waits for the blocking streams.
    pub fn finish(&self, stream: &Stream) -> Result<()> {
        if stream.role == Role::Null {
            self.order(stream)?;
        }
        self.finish_alone(stream)
    }

    fn finish_alone(&self, stream: &Stream) -> Result<()> {
        stream.finish().inspect(|()| self.forget_if_idle(stream))
    }

    /// `NotReady` while the stream has work.
    pub fn query(&self, stream: &Stream) -> Result<()> {
        if stream.role == Role::Null {
            self.busy_streams()
                .iter()
                .filter(|other| other.role == Role::Blocking)
                .try_for_each(|other| other.query())?;
        }
        stream.query()
    }

    #[inline]
    pub fn submit<T, E: Into<Failure>>(
        &self,
        stream: &Stream,
        command: impl FnOnce() -> Result<T, E>,
    ) -> Result<T> {
        self.order(stream)?;
        let outcome = command().map_err(Into::into);
        let may_have_been_idle = !stream.commands.has_advanced();
        if may_have_been_idle {
            self.note_as_busy(stream);
        }
        if stream.role == Role::Blocking {
            self.blocking_commands.advance();
        }
        if self.needs_flushing && outcome.is_ok() {
            stream.queue.flush()?;
        }
        // The drain leaves every stream idle, so only this rare path has to ask about it.
        if may_have_been_idle {
            super::exit::finish_if_drained(|| self.finish_alone(stream))?;
        }
        outcome
    }

    /// Lists a stream as busy. Its progress advances under the lock, so a stream that has advanced
    /// is always in the list.
    #[cold]
    fn note_as_busy(&self, stream: &Stream) {
        let mut busy = lock(&self.busy);
        busy.extend(stream.shared().map(|shared| (address_of(stream), shared)));
        stream.commands.advance();
    }

    /// Takes an idle stream off the busy list. Releasing a queue may block, but the caller's
    /// reference keeps that from happening under the lock.
    fn forget_if_idle(&self, stream: &Stream) {
        let mut busy = lock(&self.busy);
        if stream.is_idle() {
            busy.remove(&address_of(stream));
        }
    }

    /// A copy of the busy list, so that no lock is held while the driver waits.
    fn busy_streams(&self) -> Vec<Arc<Stream>> {
        let mut busy = lock(&self.busy);
        // Iterating over a hash table takes time in proportion to its capacity, so a mostly empty
        // one is shrunk.
        if busy.capacity() > 64 + 4 * busy.len() {
            busy.shrink_to_fit();
        }
        busy.values().cloned().collect()
    }

    /// Hold the result while queueing a command. Memory that is freed meanwhile is then kept until
    /// that command has finished.
    pub fn begin_command(&self, stream: &Stream) -> Result<Arc<Period>> {
        Ok(self.retirement()?.begin_command(stream.queue.borrow())?)
    }

    /// Submits a copy or a fill, which may name the variables of a module that is then unloaded.
    pub fn submit_transfer(&self, stream: &Stream, command: impl FnOnce() -> cl::ClResult<()>) -> Result<()> {
        let _period = self.begin_command(stream)?;
        self.submit(stream, command)
    }

    #[cold]
    fn wait_for_other_side(&self, stream: &Stream) -> Result<()> {
        if stream.role == Role::Blocking {
            return Ok(stream.queue.wait_for(&self.null_stream()?.queue.marker()?)?);
        }
        for other in self.busy_streams().iter().filter(|other| other.role == Role::Blocking) {
            let commands = other.commands.read();
            if commands > other.seen_by_null.load(Acquire) {
                stream.queue.wait_for(&other.queue.marker()?)?;
                other.seen_by_null.fetch_max(commands, AcqRel);
            }
        }
        Ok(())
    }

    /// Whether every stream is known to have no work. This does not ask the driver.
    pub(super) fn is_idle(&self) -> bool {
        lock(&self.busy).values().all(|stream| stream.is_idle())
    }

    /// Waits for every stream, even after one has failed, and returns the first failure.
    pub fn synchronize(&self) -> Result<()> {
        self.busy_streams().iter().map(|stream| self.finish_alone(stream)).fold(Ok(()), Result::and)
    }
}
