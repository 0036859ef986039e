//! Pitched (2D) memory. OpenCL copies rectangles only between buffers, so these calls go row by row.

use spvload_ffi::output;

use super::memory::{copy, hipMalloc};
use super::{call, invalid};
use crate::core::{Failure, Result, Runtime, Status};

pub(super) const PITCH_ALIGNMENT: usize = 128;

#[derive(Clone, Copy)]
struct Rows {
    start: usize,
    pitch: usize,
}

/// Checks that all the rows fit their allocations, and then calls `each` with the addresses and the
/// size of every contiguous run of bytes.
fn for_rows<const N: usize>(
    runtime: &Runtime,
    ends: [Rows; N],
    (width, height): (usize, usize),
    mut each: impl FnMut([usize; N], usize) -> Result<()>,
) -> Result<()> {
    if ends.iter().any(|end| end.pitch < width) {
        return Err(Failure::new(Status::InvalidPitchValue, "a row is wider than its pitch"));
    }
    if width == 0 || height == 0 {
        return Ok(());
    }
    for end in ends {
        let span = end.pitch.checked_mul(height - 1).and_then(|bytes| bytes.checked_add(width));
        let Some(span) = span.filter(|&span| end.start.checked_add(span).is_some()) else {
            return invalid("the rows are too large to count");
        };
        runtime.locate(end.start, span)?;
    }
    if ends.iter().all(|end| end.pitch == width) {
        return each(ends.map(|end| end.start), width * height);
    }
    (0..height).try_for_each(|row| each(ends.map(|end| end.start + row * end.pitch), width))
}

fn finish(runtime: &Runtime) -> Result<()> {
    runtime.on_stream(0, |device, stream| device.finish(stream))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMallocPitch(
    pointer: *mut usize,
    pitch: *mut usize,
    width: usize,
    height: usize,
) -> Status {
    let padded = width.checked_next_multiple_of(PITCH_ALIGNMENT).unwrap_or(usize::MAX);
    // SAFETY: HIP's contract holds.
    unsafe {
        call(|_| Ok(output(pitch, padded, "the pitch").map(drop)?))
            .and(|| hipMalloc(pointer, padded.saturating_mul(height)))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpy2DAsync(
    to: usize,
    to_pitch: usize,
    from: usize,
    from_pitch: usize,
    width: usize,
    height: usize,
    direction: i32,
    stream: usize,
) -> Status {
    let ends = [Rows { start: to, pitch: to_pitch }, Rows { start: from, pitch: from_pitch }];
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        for_rows(runtime, ends, (width, height), |[to, from], size| unsafe {
            copy(runtime, to, from, size, direction, stream, false)
        })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpy2D(
    to: usize,
    to_pitch: usize,
    from: usize,
    from_pitch: usize,
    width: usize,
    height: usize,
    direction: i32,
) -> Status {
    // SAFETY: HIP's contract holds.
    unsafe { hipMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, direction, 0) }
        .and(|| call(finish))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemset2DAsync(
    start: usize,
    pitch: usize,
    value: i32,
    width: usize,
    height: usize,
    stream: usize,
) -> Status {
    call(|runtime| {
        runtime.on_stream(stream, |device, stream| {
            let set =
                |[to]: [usize; 1], size: usize| runtime.set(device, stream, to, value as u8, size, false);
            for_rows(runtime, [Rows { start, pitch }], (width, height), set)
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemset2D(start: usize, pitch: usize, value: i32, width: usize, height: usize) -> Status {
    hipMemset2DAsync(start, pitch, value, width, height, 0).and(|| call(finish))
}
