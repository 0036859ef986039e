//! Command queues and events.

use std::ptr::{null, null_mut};

use opencl3::command_queue::CL_QUEUE_DEVICE;
use opencl3::event::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS};

use super::handle::{self, Owned};
use super::{Borrowed, ClResult, Context, Device, Raw, check};

pub(crate) struct Queue(pub(super) Owned);

impl Queue {
    /// A new in-order queue.
    pub fn create(context: &Context) -> ClResult<Self> {
        let api = context.handle.api;
        // SAFETY: the context and its device are valid.
        let handle = unsafe {
            Owned::create(api, "clCreateCommandQueue", api.clReleaseCommandQueue, |status| {
                (api.clCreateCommandQueue)(context.raw(), context.device.raw, 0, status)
            })
        };
        handle.map(Self)
    }

    pub fn retain(context: &Context, queue: Borrowed<'_>) -> ClResult<Self> {
        let api = context.handle.api;
        // SAFETY: the queue is valid, and the new reference is ours.
        unsafe {
            check("clRetainCommandQueue", (api.clRetainCommandQueue)(queue.raw()))?;
            Ok(Self(Owned::new(api, queue.raw(), api.clReleaseCommandQueue)))
        }
    }

    /// The id of a queue's device. `any` is only the way to the library.
    #[inline]
    pub fn device_of(any: &Device, queue: Borrowed<'_>) -> ClResult<Raw> {
        // SAFETY: the queue is valid, and `value` passes a buffer of the stated size.
        handle::value("clGetCommandQueueInfo", |size, out, needed| unsafe {
            (any.api.clGetCommandQueueInfo)(queue.raw(), CL_QUEUE_DEVICE, size, out, needed)
        })
    }

    #[inline]
    pub fn borrow(&self) -> Borrowed<'_> {
        // SAFETY: our reference keeps the queue alive.
        unsafe { Borrowed::new(self.0.raw) }
    }

    pub fn finish(&self) -> ClResult<()> {
        // SAFETY: the queue is valid.
        check("clFinish", unsafe { (self.0.api.clFinish)(self.0.raw) })
    }

    /// An event that completes once all that is queued now has, even on an out-of-order queue.
    pub fn marker(&self) -> ClResult<Event> {
        let api = self.0.api;
        let mut event: Raw = null_mut();
        // SAFETY: the queue is valid, and the event's reference is ours.
        unsafe {
            check(
                "clEnqueueMarkerWithWaitList",
                (api.clEnqueueMarkerWithWaitList)(self.0.raw, 0, null(), &mut event),
            )?;
            let event = Event(Owned::new(api, event, api.clReleaseEvent));
            check("clFlush", (api.clFlush)(self.0.raw))?;
            Ok(event)
        }
    }
}

pub(crate) struct Event(pub(super) Owned);

impl Event {
    pub fn into_raw(self) -> Raw {
        self.0.into_raw()
    }

    pub fn share(&self) -> ClResult<Self> {
        let api = self.0.api;
        // SAFETY: the event is valid, and the new reference is ours.
        unsafe {
            check("clRetainEvent", (api.clRetainEvent)(self.0.raw))?;
            Ok(Self(Owned::new(api, self.0.raw, api.clReleaseEvent)))
        }
    }

    /// Whether the command is known to be over, well or badly.
    pub fn is_over(&self) -> bool {
        // SAFETY: the event is valid, and `value` passes a buffer of the stated size.
        let status = handle::value::<i32>("clGetEventInfo", |size, out, needed| unsafe {
            (self.0.api.clGetEventInfo)(self.0.raw, CL_EVENT_COMMAND_EXECUTION_STATUS, size, out, needed)
        });
        status.is_ok_and(|status| status <= CL_COMPLETE)
    }

    pub fn wait(&self) -> ClResult<()> {
        // SAFETY: the list is one valid event.
        check("clWaitForEvents", unsafe { (self.0.api.clWaitForEvents)(1, &self.0.raw) })
    }
}
