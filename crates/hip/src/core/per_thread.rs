//! Each thread's own default stream.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::{Device, Result, Role, Runtime, Stream};

thread_local! {
    static STREAMS: RefCell<Owned> = const { RefCell::new(Owned(Vec::new())) };
    static IS_DEFAULT: Cell<bool> = const { Cell::new(false) };
}

/// A thread's default streams, one for each device on which it has used one.
struct Owned(Vec<Arc<Stream>>);

impl Drop for Owned {
    fn drop(&mut self) {
        let devices = Runtime::existing().map_or(&[][..], Runtime::active);
        for stream in self.0.drain(..) {
            match devices.get(stream.device) {
                Some(device) => drop(spvload_ffi::guard(|| device.destroy_stream(&stream))),
                // A forked child has none of the driver's threads, and releasing a queue may wait.
                None => std::mem::forget(stream),
            }
        }
    }
}

/// Runs a call for which the stream 0 means the thread's own.
#[inline]
pub fn with_per_thread_default<T>(call: impl FnOnce() -> T) -> T {
    let before = IS_DEFAULT.replace(true);
    let outcome = call();
    IS_DEFAULT.set(before);
    outcome
}

#[inline]
pub(super) fn is_default() -> bool {
    IS_DEFAULT.get()
}

/// The calling thread's default stream, which is made at its first use. Returns `None` if the
/// thread is ending and its streams have been destroyed.
pub(super) fn stream_on(device: &Device) -> Result<Option<Arc<Stream>>> {
    let find = |owned: &RefCell<Owned>| {
        if let Some(stream) = owned.borrow().0.iter().find(|stream| stream.device == device.ordinal) {
            return Ok(stream.clone());
        }
        device.create_stream(Role::Blocking).inspect(|stream| owned.borrow_mut().0.push(stream.clone()))
    };
    STREAMS.try_with(find).ok().transpose()
}
