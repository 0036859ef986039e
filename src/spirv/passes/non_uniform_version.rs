//! Gives a module with non-uniform subgroup operations the version that introduced them.

use rspirv::spirv::Capability::{GroupNonUniform, GroupNonUniformQuad};

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "non-uniform-version",
    reason: "translators emit GroupNonUniform in modules older than the 1.3 that it needs",
    rewrite: "raise the version to 1.3",
    concerns: |module| {
        module.version() < (1, 3)
            && module.has_capability_in(&(GroupNonUniform as u32..=GroupNonUniformQuad as u32))
    },
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    work.draft.set_minor_version(3);
    Ok(true)
}
