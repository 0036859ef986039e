//! Keeps one of each set of equal decorations.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "repeated-decorations",
    reason: "a validator refuses them",
    rewrite: "drop the repeats",
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let (count, mut seen) = (work.draft.annotations.len(), HashSet::<Inst>::default());
    work.draft.annotations.retain(|inst| seen.insert(inst.clone()));
    Ok(work.draft.annotations.len() < count)
}
