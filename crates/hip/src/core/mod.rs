//! The runtime's state and logic.

mod build;
mod device;
mod event;
mod exit;
mod handles;
mod heap;
mod host_calls;
mod managed;
mod per_thread;
mod pinned;
mod queue;
mod registered;
pub mod rtc;
mod sharing;
mod status;
mod stream;
mod transfer;
mod visible;

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use spvload::unstable::program::MemoryOwner;
use spvload::{Error, ErrorKind, Loader, Registry};

pub use build::{KernelCode, ModuleCode, ReadyKernel, ReadyVariable};
pub use device::Device;
pub use event::Event;
pub use exit::check_drain;
pub use handles::Handles;
pub use heap::{Heap, Kind};
pub use per_thread::with_per_thread_default;
pub use registered::Range;
pub use sharing::{IpcHandle, PAGE};
pub use status::{Failure, Result, Status};
pub use stream::{Role, Stream};

/// The release of HIP whose numbers and meanings these are. `hip_version.h` has it too.
pub const HIP_VERSION: (i32, i32) = (6, 2);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

pub fn write<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    pub static CURRENT_DEVICE: Cell<usize> = const { Cell::new(0) };
}

/// The process's HIP state, which is never dropped. Making it calls no driver, so a program may
/// register its modules and then fork.
pub struct Runtime {
    pub loader: Loader,
    pub registry: Registry,
    pub heap: Arc<Heap>,
    pub managed: managed::Managed,
    pub registered: registered::Registered,
    pub sharing: sharing::Sharing,
    pub streams: Handles<Stream>,
    pub events: Handles<Event>,
    devices: OnceLock<Vec<Device>>,
    /// The id of the process that opened the devices. A forked child has none of the driver's
    /// threads, so it must not wait for them.
    opened_by: OnceLock<u32>,
}

static RUNTIME: OnceLock<spvload::Result<Runtime>> = OnceLock::new();

impl Runtime {
    #[inline]
    pub fn get() -> Result<&'static Self> {
        if spvload::unstable::cl::is_exiting() {
            return Err(exit::too_late());
        }
        Ok(RUNTIME.get_or_init(Self::new).as_ref().map_err(Error::clone)?)
    }

    /// The runtime, if it has been made. Unlike [`get`](Self::get), this also works at exit.
    pub fn existing() -> Option<&'static Self> {
        RUNTIME.get()?.as_ref().ok()
    }

    #[cold]
    fn new() -> spvload::Result<Self> {
        spvload_ffi::logging::start();
        exit::drain_at_exit();
        let heap = Arc::new(Heap::default());
        let loader = spvload::unstable::builder(MemoryOwner::Hip)
            .worker(spvload_ffi::installed_program("spvload").unwrap_or_else(|| "spvload".into()))
            .allocator(heap.clone())
            .printf(print)
            .build()
            .inspect_err(|error| log::error!("{error}"))?;
        let (managed, registered, sharing, streams, events) = Default::default();
        Ok(Self {
            loader,
            registry: Registry::new(),
            heap,
            managed,
            registered,
            sharing,
            streams,
            events,
            devices: OnceLock::new(),
            opened_by: OnceLock::new(),
        })
    }

    /// The devices. Those that take SPIR-V come first, so that device 0 is one that works.
    #[inline]
    pub fn devices(&self) -> Result<&[Device]> {
        match self.devices.get() {
            Some(devices) => Ok(devices),
            None => self.open(),
        }
    }

    #[cold]
    fn open(&self) -> Result<&[Device]> {
        let no_device = |error: Error| match error.kind() {
            ErrorKind::InvalidDevice => Error::new(ErrorKind::NoDevice, error.explanation(false).concat()),
            _ => error,
        };
        let mut all = self.loader.devices().map_err(no_device)?.to_vec();
        all.sort_by_key(|device| !device.takes_spirv());
        let all = visible::only_visible(all)?;
        self.opened_by.get_or_init(std::process::id);
        Ok(self.devices.get_or_init(|| {
            all.into_iter().enumerate().map(|(ordinal, core)| Device::new(ordinal, core)).collect()
        }))
    }

    #[inline]
    pub fn device(&self, ordinal: i32) -> Result<&Device> {
        let devices = self.devices()?;
        usize::try_from(ordinal)
            .ok()
            .and_then(|ordinal| devices.get(ordinal))
            .ok_or_else(|| Failure::new(Status::InvalidDevice, format!("there is no device {ordinal}")))
    }

    #[inline]
    pub fn current(&self) -> Result<&Device> {
        self.device(CURRENT_DEVICE.get() as i32)
    }

    /// Calls `work` with a stream and its device.
    #[inline]
    pub fn on_stream<T>(&self, handle: usize, work: impl FnOnce(&Device, &Stream) -> Result<T>) -> Result<T> {
        const PER_THREAD: usize = 2;
        if handle <= PER_THREAD {
            let device = self.current()?;
            if (handle == PER_THREAD || handle == 0 && per_thread::is_default())
                && let Some(stream) = per_thread::stream_on(device)?
            {
                return work(device, &stream);
            }
            return work(device, device.null_stream()?);
        }
        let devices = self.devices()?;
        let stream = self.streams.get(handle)?;
        work(&devices[stream.device], &stream)
    }

    fn opened_in_this_process(&self) -> bool {
        self.opened_by.get() == Some(&std::process::id())
    }

    /// The devices that can be waited for. There are none at exit, or in a forked child.
    fn active(&self) -> &[Device] {
        let can_wait = !spvload::unstable::cl::is_exiting() && self.opened_in_this_process();
        match self.devices.get() {
            Some(devices) if can_wait => devices,
            _ => &[],
        }
    }

    pub fn synchronize_all(&self) -> Result<()> {
        self.active().iter().try_for_each(Device::synchronize)
    }

    /// Unloads a module without waiting for its launches. Waiting could deadlock under `dlclose`,
    /// because a driver may need the dynamic linker to load a kernel.
    pub fn unload(&self, module: usize) -> Result<()> {
        self.managed.forget(&self.registry.module(module)?);
        Ok(self.registry.unload(module)?)
    }

    pub fn reset(&self, device: &Device) -> Result<()> {
        device.synchronize()?;
        self.streams.remove_where(|stream| stream.device == device.ordinal);
        self.events.remove_where(|event| event.device == device.ordinal);
        self.registered.forget(device.ordinal);
        let owned = self.heap.on(device, |found| found.kind != Kind::Internal);
        owned.iter().try_for_each(|found| self.release(found.start))?;
        self.managed.reset(device);
        Ok(self.registry.reset_variables(&device.core)?)
    }

    /// Frees an allocation once no kernel can be using it. A forked child cannot wait for kernels,
    /// so it frees nothing.
    pub fn release(&self, address: usize) -> Result<()> {
        let device = self.device(self.heap.user_allocation_at(address)?.device as i32)?;
        if self.active().is_empty() {
            return Ok(());
        }
        self.synchronize_all()?;
        self.sharing.stop_exporting(address);
        self.heap.release(device, address)
    }
}

fn print(text: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the slice has this length. C's own stream keeps the text in order with the host's.
    unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout) };
}
