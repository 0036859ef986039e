//! Kernels need no structured control flow, so their merge instructions only carry unrolling hints.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "loop-merges",
    reason: "translators misplace the instruction that carries an unrolling hint",
    rewrite: "drop the merge instructions, which kernels do not need",
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let is_merge = |inst: &Inst| matches!(inst.op(), Op::LoopMerge | Op::SelectionMerge);
    let has_any = work.draft.code().any(is_merge);
    work.draft.functions.iter_mut().for_each(|function| function.retain(|inst| !is_merge(inst)));
    Ok(has_any)
}
