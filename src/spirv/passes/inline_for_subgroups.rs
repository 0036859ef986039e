//! Lets the driver inline the functions of HIP kernels that ask for a subgroup size.

use super::prelude::*;
use crate::spirv::conventions::is_from_a_hip_compiler;

pub const PASS: Pass = Pass {
    name: "inline-for-subgroups",
    reason: "with a required subgroup size, it crashes on a call that only some work-items make, or computes it wrongly",
    rewrite: "in such HIP kernels, have optimised functions inlined even if they are marked not to be",
    concerns: is_from_a_hip_compiler,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let sizes = work.draft.modes.iter().filter(|mode| mode.get(Kind) == ExecutionMode::SubgroupSize as u32);
    let reached: HashSet<u32> =
        work.draft.uses().reached(sizes.map(|mode| mode.get(Target)), |_| true).into_iter().collect();
    Ok(work.draft.ask_for_inlining(|function| {
        let control = FunctionControl::from_bits_truncate(function.get(Control));
        let is_kept_apart = control.contains(FunctionControl::DONT_INLINE)
            && !control.contains(FunctionControl::OPT_NONE_EXT);
        is_kept_apart && function.id.is_some_and(|id| reached.contains(&id))
    }))
}
