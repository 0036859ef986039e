//! Command queues and events.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use opencl3::command_queue::{CL_QUEUE_DEVICE, CL_QUEUE_REFERENCE_COUNT};
use opencl3::event::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS};

use super::api::EventCallback;
use super::handle::{self, Owned};
use super::{Borrowed, ClError, ClResult, Context, Device, Raw, check};

pub struct Queue(pub(super) Owned);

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

    /// The id of a queue's device. `any` can be any device of the same OpenCL library.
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

    /// Whether the driver says that this is the last reference to the queue. The answer may be stale.
    pub fn is_abandoned(&self) -> bool {
        // SAFETY: the queue is valid, and `value` passes a buffer of the stated size.
        let references = handle::value::<u32>("clGetCommandQueueInfo", |size, out, needed| unsafe {
            (self.0.api.clGetCommandQueueInfo)(self.0.raw, CL_QUEUE_REFERENCE_COUNT, size, out, needed)
        });
        references == Ok(1)
    }

    pub fn flush(&self) -> ClResult<()> {
        // SAFETY: the queue is valid.
        check("clFlush", unsafe { (self.0.api.clFlush)(self.0.raw) })
    }

    /// Flushes a queue of the caller's.
    pub fn flush_borrowed(context: &Context, queue: Borrowed<'_>) -> ClResult<()> {
        // SAFETY: the queue is valid.
        check("clFlush", unsafe { (context.handle.api.clFlush)(queue.raw()) })
    }

    /// Holds back later commands until `event`, which must be from this queue's context.
    pub fn wait_for(&self, event: &Event) -> ClResult<()> {
        // SAFETY: both handles are valid.
        check("clEnqueueBarrierWithWaitList", unsafe {
            (self.0.api.clEnqueueBarrierWithWaitList)(self.0.raw, 1, &event.0.raw, null_mut())
        })
    }

    /// Holds back later commands until the earlier ones have ended on the device, without blocking the
    /// caller. It goes through the host, since a driver may take a queue's own events for granted.
    pub fn drain_before_next(&self, context: &Context) -> ClResult<()> {
        unsafe extern "C" fn open(_: Raw, _: i32, gate: *mut c_void) {
            // SAFETY: this is the reference that was given away below.
            let _ = unsafe { Arc::from_raw(gate.cast::<Event>()) }.complete();
        }
        let (earlier, gate) = (self.marker()?, Arc::new(Event::create_user_event(context)?));
        let data = Arc::into_raw(gate.clone());
        // SAFETY: the reference goes to the callback, or comes back if there will be none.
        unsafe {
            earlier.when_complete(open, data.cast_mut().cast()).inspect_err(|_| drop(Arc::from_raw(data)))
        }?;
        self.wait_for(&gate)
    }

    pub fn finish(&self) -> ClResult<()> {
        // SAFETY: the queue is valid.
        check("clFinish", unsafe { (self.0.api.clFinish)(self.0.raw) })
    }

    /// An event that completes once all that is queued now has, even on an out-of-order queue.
    /// It is flushed, so it completes without anyone waiting for it.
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
            self.flush()?;
            Ok(event)
        }
    }
}

pub struct Event(pub(super) Owned);

impl Event {
    /// A user event, which stays pending until the host [completes](Self::complete) it.
    pub fn create_user_event(context: &Context) -> ClResult<Self> {
        const CALL: &str = "clCreateUserEvent";
        let api = context.handle.api;
        let create = api.clCreateUserEvent.ok_or(ClError::unsupported(CALL))?;
        // SAFETY: the context is valid.
        unsafe { Owned::create(api, CALL, api.clReleaseEvent, |status| create(context.raw(), status)) }
            .map(Self)
    }

    pub fn complete(&self) -> ClResult<()> {
        const CALL: &str = "clSetUserEventStatus";
        let set = self.0.api.clSetUserEventStatus.ok_or(ClError::unsupported(CALL))?;
        // SAFETY: the event is valid.
        check(CALL, unsafe { set(self.0.raw, CL_COMPLETE) })
    }

    pub fn raw(&self) -> Raw {
        self.0.raw
    }

    pub fn into_raw(self) -> Raw {
        self.0.into_raw()
    }

    /// `CL_COMPLETE`, a positive number while the command is under way, or its error.
    pub fn status(&self) -> ClResult<i32> {
        // SAFETY: the event is valid, and `value` passes a buffer of the stated size.
        handle::value("clGetEventInfo", |size, out, needed| unsafe {
            (self.0.api.clGetEventInfo)(self.0.raw, CL_EVENT_COMMAND_EXECUTION_STATUS, size, out, needed)
        })
    }

    /// Whether the command is known to have ended, in success or in failure.
    pub fn is_over(&self) -> bool {
        self.status().is_ok_and(|status| status <= CL_COMPLETE)
    }

    /// # Safety
    /// If this succeeds, `callback` may be called once with `data`, on any thread.
    pub unsafe fn when_complete(&self, callback: EventCallback, data: *mut c_void) -> ClResult<()> {
        // SAFETY: the event is valid, and the caller vouches for the rest.
        check("clSetEventCallback", unsafe {
            (self.0.api.clSetEventCallback)(self.0.raw, CL_COMPLETE, callback, data)
        })
    }

    pub fn wait(&self) -> ClResult<()> {
        // SAFETY: the list is one valid event.
        check("clWaitForEvents", unsafe { (self.0.api.clWaitForEvents)(1, &self.0.raw) })
    }
}
