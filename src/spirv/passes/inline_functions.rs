//! Marks every function that is called as `Inline`.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "inline-functions",
    reason: "on the CPU it crashes at the launch of a kernel that calls a function without a name",
    rewrite: "have every function inlined",
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let calls = work.draft.calls();
    Ok(work.draft.ask_for_inlining(|function| function.id.is_some_and(|id| calls.called.contains(&id))))
}
