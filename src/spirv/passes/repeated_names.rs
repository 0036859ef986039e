//! Renames the second internal function or variable called `f` to `f.` and its id.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "repeated-names",
    reason: "of two internal functions with one debug name, drivers use the first for both",
    rewrite: "give them numbers",
    concerns: |module| module.has_repeated_names(),
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    Ok(work.draft.make_names_unique())
}
