//! The launch entry points. They are `unsafe` because a kernel can write anywhere.
#![allow(unsafe_code)]

use std::ffi::c_void;

use opencl3::event::Event;
use opencl3::types::cl_event;

use super::{Device, Kernel, Launch};
use crate::cl::{self, Queue};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{Arg, Arguments, HipStyle, Packed, Pointers, Typed};

impl Kernel {
    /// Queues the kernel, after building its module if this is the first use on the queue's device.
    ///
    /// The arguments are checked against the kernel's [layout](Self::arguments). A kernel that can
    /// call `abort` is waited for, so that the call can report it, unless the launch is
    /// [without waiting](Launch::without_waiting).
    ///
    /// # Safety
    /// What the kernel does with these arguments must be sound, and the memory that they name must
    /// last until it has run.
    #[inline]
    pub unsafe fn launch(&self, launch: &Launch<'_>, arguments: &[Arg<'_>]) -> Result<()> {
        // SAFETY: the caller vouches for the kernel.
        unsafe { self.run(launch, |_| Typed(arguments), false) }.map(drop)
    }

    /// Like [`launch`](Self::launch), and returns the event of the kernel's run.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_with_event(&self, launch: &Launch<'_>, arguments: &[Arg<'_>]) -> Result<Event> {
        // SAFETY: the caller vouches for the kernel.
        let event = unsafe { self.run(launch, |_| Typed(arguments), true) }?;
        let event = event.ok_or_else(|| Error::new(ErrorKind::LaunchFailure, "the driver gave no event"))?;
        Ok(Event::new(event.into_raw()))
    }

    /// Launches from HIP's `kernelParams`: a pointer to each argument's value. Local arguments
    /// have no slot, and get [`Launch::shared_memory`]. An image and its sampler have one slot,
    /// for a [texture object](crate::LoaderBuilder::textures). If `event` is given, the caller releases it.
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
        // SAFETY: the caller vouches for the kernel and for the list.
        unsafe {
            self.run_for_c(launch, |device| Pointers::new(parameters, self.hip_style(launch, device)), event)
        }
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
        // SAFETY: the caller vouches for the kernel.
        unsafe { self.run_for_c(launch, |device| Packed::new(buffer, self.hip_style(launch, device)), event) }
    }

    #[inline]
    fn hip_style(&self, launch: &Launch<'_>, device: &Device) -> HipStyle<'_> {
        HipStyle::new(device.pointer_kind(), launch.shared_memory, self.module().0.shared.textures.as_deref())
    }

    #[inline]
    unsafe fn run_for_c<'a, A: Arguments<'a>>(
        &self,
        launch: &Launch<'_>,
        arguments: impl FnOnce(&Device) -> A,
        event: Option<&mut cl_event>,
    ) -> Result<()> {
        // SAFETY: the callers pass on their own contract.
        let made = unsafe { self.run(launch, arguments, event.is_some()) }?;
        if let Some(event) = event {
            *event = made.map_or(std::ptr::null_mut(), cl::Event::into_raw);
        }
        Ok(())
    }

    #[inline]
    unsafe fn run<'a, A: Arguments<'a>>(
        &self,
        launch: &Launch<'_>,
        arguments: impl FnOnce(&Device) -> A,
        wants_event: bool,
    ) -> Result<Option<cl::Event>> {
        let device = self.device_for(launch)?;
        let (instance, ready) = self.ready(device)?;
        // SAFETY: the callers pass on their own contract.
        unsafe { ready.launch(instance, &launch.dispatch, arguments(device), wants_event) }
            .map_err(|error| self.name_error(error))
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
        let id = Queue::device_of(devices[0].driver(), launch.dispatch.queue)?;
        devices.iter().find(|device| device.id() == id).ok_or_else(|| {
            self.name_error(Error::new(
                ErrorKind::InvalidDevice,
                "the queue's device is not one of the loader's",
            ))
        })
    }
}
