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
    let needing = ExecutionMode::SubgroupSize as u32..=ExecutionMode::SubgroupsPerWorkgroupId as u32;
    work.draft.modes.retain(|mode| !needing.contains(&mode.get(Kind)));
    work.draft.capabilities.retain(|&capability| capability != Capability::SubgroupDispatch as u32);
    Ok(true)
}
