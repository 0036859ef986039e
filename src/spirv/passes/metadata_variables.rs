//! Removes the variables through which chipStar's compiler describes kernels to its runtime.

use super::prelude::*;
use crate::spirv::conventions::note_variables;

pub const PASS: Pass = Pass {
    name: "metadata-variables",
    reason: "chipStar's notes to the runtime are program-scope variables, which some drivers lack",
    rewrite: "remove them once they have been read",
    concerns: |module| note_variables(module).next().is_some(),
    is_noticeable: true,
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    work.draft.drop_variables(note_variables(work.original).map(|node| node.id));
    Ok(true)
}
