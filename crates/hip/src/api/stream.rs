//! Streams and events.

use std::sync::Arc;

use spvload_ffi::{null, output};

use super::{call, call_to_free, call_to_wait, invalid};
use crate::core::{Event, Role, Status};

const NON_BLOCKING: u32 = 1;
const BLOCKING_SYNC: u32 = 1;
const DISABLE_TIMING: u32 = 2;
/// These flags allow weaker memory ordering than OpenCL always gives, so they are accepted and ignored.
const RELEASE_SCOPES: u32 = 0xE000_0000;

pub type HostFunction = unsafe extern "C" fn(usize);
pub type StreamCallback = unsafe extern "C" fn(usize, Status, usize);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipStreamCreate(stream: *mut usize) -> Status {
    // SAFETY: HIP's contract holds.
    unsafe { hipStreamCreateWithFlags(stream, 0) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipStreamCreateWithFlags(stream: *mut usize, flags: u32) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(stream, 0, "the stream") }?;
        if flags > NON_BLOCKING {
            return invalid(format_args!("{flags:#x} are no stream flags"));
        }
        let role = if flags == NON_BLOCKING { Role::Independent } else { Role::Blocking };
        *out = runtime.streams.add(runtime.current()?.create_stream(role)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipStreamDestroy(stream: usize) -> Status {
    call_to_free(|runtime| {
        let stream = runtime.streams.remove(stream)?;
        runtime.device(stream.device as i32)?.destroy_stream(&stream)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipStreamSynchronize(stream: usize) -> Status {
    call_to_wait(|runtime| runtime.on_stream(stream, |device, stream| device.finish(stream)))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipStreamQuery(stream: usize) -> Status {
    call(|runtime| runtime.on_stream(stream, |device, stream| device.query(stream)))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipStreamWaitEvent(stream: usize, event: usize, flags: u32) -> Status {
    call(|runtime| match flags {
        0 => runtime
            .on_stream(stream, |device, stream| runtime.events.get(event)?.make_stream_wait(device, stream)),
        _ => invalid("the flags must be 0"),
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipStreamGetFlags(stream: usize, flags: *mut u32) -> Status {
    call(|runtime| {
        let role = runtime.on_stream(stream, |_, stream| Ok(stream.role))?;
        // SAFETY: HIP's contract holds.
        unsafe { output(flags, if role == Role::Independent { NON_BLOCKING } else { 0 }, "the flags") }?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipLaunchHostFunc(
    stream: usize,
    function: Option<HostFunction>,
    data: usize,
) -> Status {
    call(|runtime| {
        let function = function.ok_or_else(|| null("the function"))?;
        let run = move |status: Status| {
            if status == Status::Success {
                // SAFETY: HIP's contract holds.
                unsafe { function(data) }
            }
        };
        runtime.on_stream(stream, |device, stream| device.call_host(stream, run))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipStreamAddCallback(
    handle: usize,
    callback: Option<StreamCallback>,
    data: usize,
    flags: u32,
) -> Status {
    call(|runtime| {
        let callback = callback.ok_or_else(|| null("the callback"))?;
        if flags != 0 {
            return invalid("the flags must be 0");
        }
        // SAFETY: HIP's contract holds.
        let run = move |status: Status| unsafe { callback(handle, status, data) };
        runtime.on_stream(handle, |device, stream| device.call_host(stream, run))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipEventCreate(event: *mut usize) -> Status {
    // SAFETY: HIP's contract holds.
    unsafe { hipEventCreateWithFlags(event, 0) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipEventCreateWithFlags(event: *mut usize, flags: u32) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(event, 0, "the event") }?;
        if flags & !(BLOCKING_SYNC | DISABLE_TIMING | RELEASE_SCOPES) != 0 {
            return invalid(format_args!("the event flags {flags:#x} are not served"));
        }
        *out =
            runtime.events.add(Arc::new(Event::new(runtime.current()?.ordinal, flags & DISABLE_TIMING == 0)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipEventDestroy(event: usize) -> Status {
    call_to_free(|runtime| runtime.events.remove(event).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipEventRecord(event: usize, stream: usize) -> Status {
    call(|runtime| {
        runtime.on_stream(stream, |device, stream| runtime.events.get(event)?.record(device, stream))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipEventSynchronize(event: usize) -> Status {
    call_to_wait(|runtime| runtime.events.get(event)?.synchronize())
}

#[unsafe(no_mangle)]
pub extern "C" fn hipEventQuery(event: usize) -> Status {
    call(|runtime| runtime.events.get(event)?.query())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipEventElapsedTime(milliseconds: *mut f32, start: usize, stop: usize) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(milliseconds, 0.0, "the time") }?;
        let (start, stop) = (runtime.events.get(start)?.time()?, runtime.events.get(stop)?.time()?);
        // One of the two is zero, so the time is negative if `stop` came first.
        let [forwards, backwards] =
            [stop.saturating_duration_since(start), start.saturating_duration_since(stop)];
        *out = (forwards.as_secs_f32() - backwards.as_secs_f32()) * 1000.0;
        Ok(())
    })
}
