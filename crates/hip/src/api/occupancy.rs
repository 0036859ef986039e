//! Occupancy. OpenCL does not tell how many blocks a compute unit runs at once, so this counts
//! those that fit the threads and the shared memory of the largest block.

use spvload::opencl3::device::CL_DEVICE_MAX_COMPUTE_UNITS;
use spvload_ffi::output;

use super::properties::{WARP_SIZE, threads_per_block};
use super::{call, invalid};
use crate::core::{ReadyKernel, Result, Runtime, Status};

/// The largest block that a kernel takes, and how many blocks of a given size fit a unit.
fn limits(
    runtime: &Runtime,
    function: usize,
    dynamic_shared: usize,
) -> Result<(usize, impl Fn(usize) -> usize)> {
    let device = runtime.current()?;
    let found = device.build(ReadyKernel(&runtime.registry.kernel(function)?))?;
    let threads = threads_per_block(device)?;
    let largest = found.max_work_group_size.min(threads);
    let shared = found.local_memory.saturating_add(dynamic_shared as u64);
    let by_memory =
        (found.local_memory + found.max_dynamic_local_memory).checked_div(shared).unwrap_or(u64::MAX);
    let blocks = move |block: usize| {
        if block > largest {
            0
        } else {
            (threads / block.next_multiple_of(WARP_SIZE)).max(1).min(by_memory as usize)
        }
    };
    Ok((largest, blocks))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: *mut i32,
    function: usize,
    block: i32,
    dynamic_shared: usize,
) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let out = unsafe { output(blocks, 0, "the number of blocks") }?;
        if block <= 0 {
            return invalid("the block size must be above 0");
        }
        *out = limits(runtime, function, dynamic_shared)?.1(block as usize) as i32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipOccupancyMaxPotentialBlockSize(
    grid: *mut i32,
    block: *mut i32,
    function: usize,
    dynamic_shared: usize,
    limit: i32,
) -> Status {
    call(|runtime| {
        // SAFETY: HIP's contract holds.
        let (grid, block) =
            unsafe { (output(grid, 0, "the grid size")?, output(block, 0, "the block size")?) };
        let (largest, blocks) = limits(runtime, function, dynamic_shared)?;
        let largest = if limit > 0 { largest.min(limit as usize) } else { largest };
        let sizes = (WARP_SIZE..largest).step_by(WARP_SIZE).chain([largest.max(1)]);
        let Some(best) = sizes.max_by_key(|&size| size * blocks(size)).filter(|&size| blocks(size) > 0)
        else {
            return invalid("the shared memory does not fit any block");
        };
        let units = runtime.current()?.number(CL_DEVICE_MAX_COMPUTE_UNITS)? as usize;
        (*grid, *block) = ((blocks(best) * units) as i32, best as i32);
        Ok(())
    })
}
