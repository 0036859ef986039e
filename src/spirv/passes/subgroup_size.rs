//! Drops the `SubgroupDispatch` capability, with the execution modes that need it.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "subgroup-size",
    reason: "the driver refuses the SubgroupDispatch capability",
    rewrite: "drop it with SubgroupSize, and refuse a kernel whose warp functions then get another size",
    concerns: |module| module.declares(Capability::SubgroupDispatch),
    is_noticeable: true,
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let kernels = work.draft.entry_points.iter().map(|entry| entry.get(Callee)).collect();
    work.draft.drop_subgroup_size(&kernels);
    Ok(true)
}
