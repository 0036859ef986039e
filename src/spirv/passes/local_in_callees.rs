//! Lets the driver inline each function that leads to a variable in local memory.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "local-in-callees",
    reason: "a function that is not inlined sees other memory than its kernel, where it names a local variable",
    rewrite: "have such functions inlined",
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let is_local = |inst: &&Inst| inst.is_variable() && inst.is_in(StorageClass::Workgroup);
    let users =
        work.draft.uses().leading_to(work.draft.globals.iter().filter(is_local).filter_map(|inst| inst.id));
    let calls = work.draft.calls();
    Ok(work.draft.ask_for_inlining(|function| {
        let id = function.id.unwrap_or(0);
        function.get(Control) & FunctionControl::DONT_INLINE.bits() != 0
            && users.contains(&id)
            && calls.called.contains(&id)
    }))
}
