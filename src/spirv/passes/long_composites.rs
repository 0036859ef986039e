//! Gives an extension the name that it has had since it was published.

use super::prelude::*;

const OLD_NAME: &str = "SPV_INTEL_long_constant_composite";

pub const PASS: Pass = Pass {
    name: "long-composites",
    reason: "they exit or crash on the old name of the extension for initialisers of over 65,532 elements",
    rewrite: "call it SPV_INTEL_long_composites",
    concerns: |module| module.has_extension(OLD_NAME),
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    for name in work.draft.extensions.iter_mut().filter(|name| *name == OLD_NAME.as_bytes()) {
        *name = "SPV_INTEL_long_composites".into();
    }
    Ok(true)
}
