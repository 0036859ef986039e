//! The launch entry points. They are `unsafe` because a kernel can write anywhere.
#![allow(unsafe_code)]

mod argument;
mod config;
mod object;
mod pool;
mod ready;

use std::ffi::c_void;

use opencl3::event::Event;
use opencl3::types::cl_event;

pub use argument::Arg;
pub use config::Launch;
pub(super) use pool::{AllObjects, Unfinished};
pub(super) use ready::Ready;

use super::build::Purpose;
use super::module::Instance;
use super::{Device, Kernel};
use crate::cl::{self, Queue, Range};
use crate::spirv::ArgumentKind;
use crate::{Error, ErrorKind, Result};
use argument::{Arguments, Packed, Pointers, Typed};

impl Kernel {
    /// Queues the kernel, after building its module if this is the first use on the queue's device.
    ///
    /// The arguments are checked against the kernel's [layout](Self::arguments). A kernel that can
    /// call `abort` is waited for, so that the call can report it.
    ///
    /// # Safety
    /// What the kernel does with these arguments must be sound, and the memory that they name must
    /// last until it has run.
    #[inline]
    pub unsafe fn launch(&self, launch: &Launch<'_>, arguments: &[Arg<'_>]) -> Result<()> {
        // SAFETY: the caller vouches for the kernel.
        unsafe { self.run(launch, Typed(arguments), None) }
    }

    /// Like [`launch`](Self::launch), and returns the event of the kernel's run.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_with_event(&self, launch: &Launch<'_>, arguments: &[Arg<'_>]) -> Result<Event> {
        let mut event: Option<cl::Event> = None;
        // SAFETY: the caller vouches for the kernel.
        unsafe { self.run(launch, Typed(arguments), Some(&mut event)) }?;
        let event = event.ok_or_else(|| Error::new(ErrorKind::LaunchFailure, "the driver gave no event"))?;
        Ok(Event::new(event.into_raw()))
    }

    /// Launches from HIP's `kernelParams`: a pointer to each argument's value. Local arguments
    /// have no slot, and get [`Launch::shared_memory`]. If `event` is given, the caller releases it.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch). `parameters` is null, or has a pointer for each argument,
    /// which is null or leads to as many bytes as that argument has.
    #[inline]
    pub unsafe fn launch_params(
        &self,
        launch: &Launch<'_>,
        parameters: *const *const c_void,
        event: Option<&mut cl_event>,
    ) -> Result<()> {
        let kind = self.module().0.shared.settings.pointer_kind;
        // SAFETY: the caller vouches for the kernel and for the list.
        unsafe { self.run_for_c(launch, Pointers::new(parameters, kind, launch.shared_memory), event) }
    }

    /// Launches from the buffer in HIP's `extra`: the values laid out as the members of a struct.
    /// It is otherwise like [`launch_params`](Self::launch_params).
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_packed(
        &self,
        launch: &Launch<'_>,
        buffer: &[u8],
        event: Option<&mut cl_event>,
    ) -> Result<()> {
        let kind = self.module().0.shared.settings.pointer_kind;
        // SAFETY: the caller vouches for the kernel.
        unsafe { self.run_for_c(launch, Packed::new(buffer, kind, launch.shared_memory), event) }
    }

    #[inline]
    unsafe fn run_for_c<'a>(
        &self,
        launch: &Launch<'_>,
        arguments: impl Arguments<'a>,
        event: Option<&mut cl_event>,
    ) -> Result<()> {
        let mut made: Option<cl::Event> = None;
        // SAFETY: the callers pass on their own contract.
        unsafe { self.run(launch, arguments, event.is_some().then_some(&mut made)) }?;
        if let Some(event) = event {
            *event = made.map_or(std::ptr::null_mut(), cl::Event::into_raw);
        }
        Ok(())
    }

    #[inline]
    unsafe fn run<'a>(
        &self,
        launch: &Launch<'_>,
        arguments: impl Arguments<'a>,
        event: Option<&mut Option<cl::Event>>,
    ) -> Result<()> {
        let ready = self.ready(self.device_for(launch)?)?;
        // SAFETY: the callers pass on their own contract.
        unsafe { ready.launch(launch, arguments, event) }.map_err(|error| self.blame(error))
    }

    #[inline]
    fn device_for<'a>(&'a self, launch: &Launch<'a>) -> Result<&'a Device> {
        if let Some(device) = launch.device {
            return Ok(device);
        }
        let devices = self.module().0.shared.devices()?;
        if let [only] = devices {
            return Ok(only);
        }
        let id = Queue::device_of(devices[0].driver(), launch.queue)?;
        devices.iter().find(|device| device.id() == id).ok_or_else(|| {
            self.blame(Error::new(ErrorKind::InvalidDevice, "the queue's device is not one of the loader's"))
        })
    }
}

/// The one argument that a helper kernel may have.
pub(super) enum HelperArg<'a> {
    None,
    Buffer(&'a cl::Buffer),
    Address(u64),
}

/// Runs a helper kernel on one work-item, and waits for it.
pub(super) fn run_helper(
    instance: Instance<'_>,
    queue: &Queue,
    kernel: usize,
    argument: HelperArg<'_>,
    reachable: &[u64],
) -> Result<()> {
    let declared = &instance.prepared.spirv.kernels()[kernel];
    let pointers = usize::from(!matches!(argument, HelperArg::None));
    if !declared
        .arguments()
        .iter()
        .map(|argument| argument.kind())
        .eq(std::iter::repeat_n(ArgumentKind::Pointer, pointers))
    {
        return Err(Error::new(
            ErrorKind::InvalidImage,
            format!("the helper kernel {} has the wrong arguments", declared.name()),
        ));
    }
    let (program, position) = instance.program_of(kernel, Purpose::Use)?;
    let (mut object, kind) = (program.kernel(position)?, instance.device.open()?.heap.kind);
    if !reachable.is_empty() {
        object.set_reachable(kind, reachable)?;
    }
    match argument {
        HelperArg::None => {}
        HelperArg::Buffer(buffer) => object.set_handle(0, buffer.borrow())?,
        HelperArg::Address(address) => object.set_pointer(0, kind, address)?,
    }
    // SAFETY: by their convention, helpers touch only their argument and the module's variables.
    // Whoever uses those variables has chosen to run this module's code.
    let event = unsafe { object.enqueue(queue.borrow(), &Range::SINGLE, &[], true) }?;
    // Its argument must outlive it, so a failed wait is tried another way.
    Ok(event.map_or_else(
        || queue.finish(),
        |event| event.wait().or_else(|error| queue.finish().and(Err(error))),
    )?)
}
