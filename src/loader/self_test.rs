//! One real build and launch, for `spvload doctor`.
#![allow(unsafe_code, missing_docs)]

use opencl3::command_queue::CommandQueue;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR};
use opencl3::types::CL_BLOCKING;

use super::{Device, Launch, Loader};
use crate::error::{Error, ErrorKind, Result};
use crate::program::Source;
use crate::runtime::Arg;

const ITEMS: usize = 8;

/// Builds a small module, stores it in the cache, runs it, and checks its numbers.
pub fn self_test(loader: &Loader, device: &Device) -> Result<()> {
    let module = loader.load(
        Source::bytes(include_bytes!("../../spirv/devlib/self_test.spv").as_slice()).named("the test module"),
    )?;
    module.warm(device)?;
    let refused = |error: opencl3::error_codes::ClError| {
        Error::new(ErrorKind::LaunchFailure, format!("the driver returned {error}"))
    };
    let (context, mut numbers) = (device.context()?, [0u32; ITEMS]);
    let queue = CommandQueue::create_default(&context, 0).map_err(refused)?;
    // SAFETY: the kernel writes one element for each work-item, and the buffer and the array have that many.
    unsafe {
        let buffer =
            Buffer::<u32>::create(&context, CL_MEM_COPY_HOST_PTR, ITEMS, numbers.as_mut_ptr().cast())
                .map_err(refused)?;
        module.kernel("squares")?.launch(&Launch::new(&queue, [ITEMS]), &[Arg::buffer(&buffer)])?;
        queue.enqueue_read_buffer(&buffer, CL_BLOCKING, 0, &mut numbers, &[]).map_err(refused)?;
    }
    let expected: [u32; ITEMS] = std::array::from_fn(|item| (item * item + 1) as u32);
    if numbers != expected {
        return Err(Error::new(
            ErrorKind::LaunchFailure,
            format!("a kernel gave {numbers:?}, and not {expected:?}"),
        ));
    }
    Ok(())
}
