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
    let is_kept_apart = |function: &Inst| {
        function.get(Control) & FunctionControl::DONT_INLINE.bits() != 0
            && function.id.is_some_and(|id| users.contains(&id))
    };
    let own_code = kernels_and_their_bodies(&work.draft);
    if !work
        .draft
        .functions
        .iter()
        .any(|code| is_kept_apart(&code[0]) && !own_code.contains(&function_id(code)))
    {
        return Ok(false);
    }
    // The driver merges a kernel with its body, and refuses one that it both must and must not inline.
    Ok(work.draft.ask_for_inlining(is_kept_apart))
}

/// A translator may make a kernel a wrapper, which only calls the function that has its code.
fn kernels_and_their_bodies(draft: &Draft) -> HashSet<u32> {
    let mut found: HashSet<u32> = draft.kernels().map(|entry| entry.get(Callee)).collect();
    for function in &draft.functions {
        if let [.., label, call, _return, _end] = &function[..]
            && found.contains(&function_id(function))
            && (label.op(), call.op()) == (Op::Label, Op::FunctionCall)
            && function.len() == parameters(function).count() + 5
        {
            found.insert(call.get(Callee));
        }
    }
    found
}
