//! Replaces a variable that points into constant memory, and is never written, with that pointer.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "string-variables",
    reason: "a variable that points to a string cannot be kept in the host's memory, which does not know the address",
    rewrite: "if it is never written, use the string directly",
    concerns: |module| module.nodes().iter().any(|node| node.global),
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    // The host may write a variable that it can ask for.
    if work.facts.exposes_variables {
        return Ok(false);
    }
    let types = work.draft.types();
    Ok(work.draft.use_initial_values(|variable| {
        variable.is_in(StorageClass::CrossWorkgroup)
            && types.points_into(variable.get(Initialiser), StorageClass::UniformConstant)
    }))
}
