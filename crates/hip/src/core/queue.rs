//! What HIP needs of a queue beyond the driver's own commands.

use std::sync::OnceLock;
use std::time::Duration;

use spvload::PointerKind;
use spvload::opencl3::error_codes::error_text;
use spvload::unstable::cl;

use super::{Failure, Result, Status};

/// `NotReady` until the marker has completed.
pub fn query(marker: &cl::Event) -> Result<()> {
    match marker.status()? {
        0 => Ok(()),
        1.. => Err(Failure::new(Status::NotReady, "the work is not done yet")),
        error => Err(Failure::new(
            Status::LaunchFailure,
            format_args!("a command failed with {}", error_text(error)),
        )),
    }
}

/// Like [`query`], but gives the driver a moment to reach a marker on an idle queue.
pub fn query_patiently(marker: &cl::Event) -> Result<()> {
    for _ in 0..20 {
        if marker.is_over() {
            break;
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    query(marker)
}

/// Fills a range by copying a block into it and then doubling the filled part. A fill command is
/// not used, because PoCL crashes when it fills memory that it did not allocate.
///
/// # Safety
/// The range can be written until the fill is over.
pub unsafe fn fill_by_copying(
    queue: &cl::Queue,
    context: &cl::Context,
    to: usize,
    byte: u8,
    size: usize,
) -> cl::ClResult<()> {
    static SEEDS: [OnceLock<Vec<u8>>; 256] = [const { OnceLock::new() }; 256];
    let seed = SEEDS[usize::from(byte)].get_or_init(|| vec![byte; 1 << 16]);
    let (mut from, mut done): (usize, usize) = (seed.as_ptr() as usize, 0);
    while done < size {
        let step = done.max(seed.len()).min(size - done);
        // SAFETY: the source is the seed or what is filled so far, and the queue keeps its order.
        unsafe {
            queue.copy(
                context,
                PointerKind::Svm,
                (to + done) as *mut u8,
                from as *const u8,
                step,
                cl::Blocking::No,
            )
        }?;
        (from, done) = (to, done + step);
    }
    Ok(())
}
