//! What HIP needs of a queue beyond the driver's own commands.

use std::time::Duration;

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
