//! Makes each warp one subgroup, in kernels whose threads may share memory without a barrier.

use super::prelude::*;
use crate::spirv::conventions::kernels_in_step;

pub const PASS: Pass = Pass {
    name: "warps-in-step",
    reason: "it runs fewer than 32 threads in step, and HIP programs leave out barriers within a warp",
    rewrite: "ask for subgroups of 32 in the kernels from spvload-hipcc that have shared memory",
    concerns: |module| !kernels_in_step(module).is_empty(),
    is_noticeable: true,
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    work.draft.require_subgroup_size(&kernels_in_step(work.original), 32);
    Ok(true)
}
