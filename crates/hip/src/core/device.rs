//! A device, and the order between its streams.

use std::sync::atomic::{
    AtomicUsize,
    Ordering::{AcqRel, Acquire},
};
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use spvload::Feature;
use spvload::opencl3::device::{CL_DEVICE_GLOBAL_MEM_SIZE, CL_DEVICE_TYPE, CL_DEVICE_TYPE_CPU};
use spvload::unstable::runtime::{OpenDevice, Period, Retirement};
use spvload::unstable::{self, cl};

use super::queue::query_patiently;
use super::stream::{Progress, Role, Stream};
use super::{Failure, Result, lock};

/// The end of a destroyed stream that may still be running, and whether it was blocking.
type Orphan = (Arc<cl::Event>, bool);

pub struct Device {
    pub ordinal: usize,
    pub core: spvload::Device,
    /// Kernels can use any host memory, so nothing needs to be mapped or declared.
    pub shares_all_memory: bool,
    /// Who has the [pinned](super::pinned) memory: the host's readers, or one launch.
    pub(super) pinned_turn: RwLock<()>,
    /// The counts of [pinned](super::pinned) allocations.
    pub(super) exposed_allocations: AtomicUsize,
    pub(super) unexposed_allocations: AtomicUsize,
    /// No pinned allocation was ever outside these addresses.
    pub(super) pinned_span: [AtomicUsize; 2],
    /// A GPU's driver may hold commands back until it is told to start them.
    needs_flushing: bool,
    memory_size: OnceLock<u64>,
    null: OnceLock<Stream>,
    streams: Mutex<Vec<Arc<Stream>>>,
    orphans: Mutex<Vec<Orphan>>,
    /// The commands of all blocking streams.
    blocking_commands: Progress,
}

impl Device {
    pub(super) fn new(ordinal: usize, core: spvload::Device) -> Self {
        let mut device = Self {
            ordinal,
            shares_all_memory: core.has(Feature::SystemSvm),
            core,
            pinned_turn: RwLock::default(),
            exposed_allocations: AtomicUsize::new(0),
            unexposed_allocations: AtomicUsize::new(0),
            pinned_span: [usize::MAX, 0].map(AtomicUsize::new),
            needs_flushing: true,
            memory_size: OnceLock::new(),
            null: OnceLock::new(),
            streams: Mutex::default(),
            orphans: Mutex::default(),
            blocking_commands: Progress::default(),
        };
        device.needs_flushing = device.number(CL_DEVICE_TYPE).unwrap_or(0) & CL_DEVICE_TYPE_CPU == 0;
        device
    }

    pub(super) fn open(&self) -> Result<&OpenDevice> {
        Ok(unstable::open_device(&self.core)?)
    }

    pub(super) fn retirement(&self) -> Result<&Retirement> {
        Ok(&self.open()?.retirement)
    }

    /// An answer of `clGetDeviceInfo` that is one integer.
    pub fn number(&self, name: u32) -> Result<u64> {
        Ok(unstable::driver_device(&self.core).number(name)?)
    }

    pub fn memory_size(&self) -> u64 {
        *self.memory_size.get_or_init(|| self.number(CL_DEVICE_GLOBAL_MEM_SIZE).unwrap_or(u64::MAX))
    }

    fn new_stream(&self, role: Role) -> Result<Stream> {
        Ok(Stream::new(cl::Queue::create(&self.open()?.target.context)?, self.ordinal, role))
    }

    #[inline]
    pub fn null_stream(&self) -> Result<&Stream> {
        match self.null.get() {
            Some(stream) => Ok(stream),
            None => self.new_stream(Role::Null).map(|stream| self.null.get_or_init(|| stream)),
        }
    }

    pub fn create_stream(&self, is_blocking: bool) -> Result<Arc<Stream>> {
        let stream =
            Arc::new(self.new_stream(if is_blocking { Role::Blocking } else { Role::Independent })?);
        lock(&self.streams).push(stream.clone());
        Ok(stream)
    }

    /// Its work goes on, and still counts for the null stream and for synchronising.
    pub fn destroy_stream(&self, stream: &Arc<Stream>) -> Result<()> {
        let end = stream.queue.marker()?;
        let mut orphans = lock(&self.orphans);
        orphans.retain(|(marker, _)| !marker.is_over());
        orphans.push((Arc::new(end), stream.role == Role::Blocking));
        drop(orphans);
        lock(&self.streams).retain(|known| !Arc::ptr_eq(known, stream));
        Ok(())
    }

    pub(super) fn forget_streams(&self) {
        lock(&self.streams).clear();
        lock(&self.orphans).clear();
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

    /// The null stream's work includes the blocking streams'.
    pub fn finish(&self, stream: &Stream) -> Result<()> {
        if stream.role == Role::Null {
            self.order(stream)?;
        }
        stream.finish()
    }

    /// `NotReady` while the stream has work.
    pub fn query(&self, stream: &Stream) -> Result<()> {
        if stream.role == Role::Null {
            let (streams, orphans) = self.others();
            streams
                .iter()
                .filter(|other| other.role == Role::Blocking)
                .try_for_each(|other| other.query())?;
            orphans
                .iter()
                .filter(|(_, was_blocking)| *was_blocking)
                .try_for_each(|(end, _)| query_patiently(end))?;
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
        stream.commands.advance();
        if stream.role == Role::Blocking {
            self.blocking_commands.advance();
        }
        if self.needs_flushing && outcome.is_ok() {
            stream.queue.flush()?;
        }
        outcome
    }

    /// Memory that is freed while the result is held outlasts the commands queued meanwhile.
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
        let (streams, orphans) = self.others();
        for other in streams.iter().filter(|other| other.role == Role::Blocking) {
            let commands = other.commands.read();
            if commands > other.seen_by_null.load(Acquire) {
                stream.queue.wait_for(&other.queue.marker()?)?;
                other.seen_by_null.fetch_max(commands, AcqRel);
            }
        }
        for (end, _) in orphans.iter().filter(|(_, was_blocking)| *was_blocking) {
            stream.queue.wait_for(end)?;
        }
        Ok(())
    }

    /// Copies, so that no lock is held while the driver waits. A stream that is being destroyed
    /// joins the second list before it leaves the first.
    fn others(&self) -> (Vec<Arc<Stream>>, Vec<Orphan>) {
        let streams = lock(&self.streams).clone();
        (streams, lock(&self.orphans).clone())
    }

    pub fn synchronize(&self) -> Result<()> {
        let (streams, orphans) = self.others();
        let streams = self.null.get().into_iter().chain(streams.iter().map(Arc::as_ref));
        // One that fails must not leave the others running.
        streams
            .map(Stream::finish)
            .chain(orphans.iter().map(|(end, _)| Ok(end.wait()?)))
            .fold(Ok(()), Result::and)
    }
}
