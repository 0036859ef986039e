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
    let (calls, forbidding) =
        (work.draft.calls(), FunctionControl::DONT_INLINE | FunctionControl::OPT_NONE_EXT);
    let mut changed = false;
    for function in
        work.draft.functions.iter_mut().filter(|function| calls.called.contains(&function_id(function)))
    {
        let control = function[0].get(Control);
        function[0].set(Control, Literal(control & !forbidding.bits() | FunctionControl::INLINE.bits()));
        changed |= function[0].get(Control) != control;
    }
    Ok(changed)
}
