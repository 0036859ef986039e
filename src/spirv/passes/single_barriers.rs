//! Keeps LLVM's call-site splitting from copying a barrier into both arms of a branch.
//!
//! In `if (id == 0) {…} barrier(); f(id);` that optimisation gives each arm its own call of `f`, and
//! its own copy of what precedes the call, if that is short. The work-items then wait at different
//! barriers. So each such call gets a *spacer* before it: a call of an empty function, which makes
//! the code too long to copy, and which is inlined away afterwards.

use super::prelude::*;
use crate::spirv::analysis::meetings::Meetings;
use crate::spirv::{Linkage, Node, Spirv};

pub const PASS: Pass = Pass {
    name: "single-barriers",
    reason: "its optimiser copies a barrier that a call follows into both arms of a branch, and results are wrong",
    rewrite: "call an empty function between the two, which stops the copying and is then inlined",
    concerns: may_have_meetings,
    ..Pass::new(run)
};

/// LLVM copies code that costs less than 5, and a call costs 1 more than it has arguments.
const SPACER_ARGUMENTS: usize = 4;
const EQUALITY_TESTS: [Op; 7] = [
    Op::IEqual,
    Op::INotEqual,
    Op::LogicalEqual,
    Op::LogicalNotEqual,
    Op::PtrEqual,
    Op::PtrNotEqual,
    Op::Switch,
];

fn may_have_meetings(module: &Spirv<'_>) -> bool {
    let is_about_groups =
        |name: &str| ["barrier", "ballot", "group", "Group"].iter().any(|part| name.contains(part));
    let is_meeting = |node: &Node| {
        node.has_barrier || node.linkage == Linkage::Import && is_about_groups(&module.name_of(node))
    };
    module.nodes().iter().any(is_meeting) || module.capabilities().iter().any(|name| is_about_groups(name))
}

fn run(work: &mut Work<'_>) -> Outcome {
    let calls = calls_at_risk(work);
    if calls.is_empty() {
        return Ok(false);
    }
    let mut functions = std::mem::take(&mut work.draft.functions);
    let mut emitter = Emitter::new(&mut work.draft);
    let (void, integer, zero) = (emitter.void(), emitter.integer(32), emitter.constant(32, 0));
    let (spacer, _) = emitter.begin_function(void, &[integer; SPACER_ARGUMENTS]);
    emitter.statement(Op::Return, &[]);
    let mut definition = emitter.end_function();
    definition[0].set(Control, Literal(FunctionControl::INLINE.bits()));

    let operands: Vec<Operand> = [Id(spacer)].into_iter().chain([Id(zero); SPACER_ARGUMENTS]).collect();
    for function in &mut functions {
        for inst in std::mem::take(function) {
            if inst.id.is_some_and(|id| calls.contains(&id)) {
                emitter.value(Op::FunctionCall, void, &operands);
            }
            emitter.code.push(inst);
        }
        *function = emitter.take_code();
    }
    functions.push(definition);
    work.draft.functions = functions;
    Ok(true)
}

/// The calls that come after both a test for equality and an instruction at which work-items meet.
/// How far after does not count, because the optimiser may remove what lies between.
fn calls_at_risk(work: &Work<'_>) -> HashSet<u32> {
    let (draft, meetings) = (&work.draft, Meetings::of(&work.draft));
    let defined: HashSet<u32> =
        draft.functions.iter().filter(|code| has_body(code)).map(|code| function_id(code)).collect();
    let meeting = draft.functions.iter().filter(|code| code.iter().any(|inst| meetings.at(inst).is_some()));
    let leading_to_meeting = draft.uses().leading_to(meeting.map(|code| function_id(code)));

    let mut calls: HashSet<u32> = HashSet::default();
    for function in &draft.functions {
        let (mut has_compared, mut has_met) = (false, false);
        for inst in function {
            if inst.op() == Op::FunctionCall && defined.contains(&inst.get(Callee)) {
                if has_compared && has_met && inst.find(Arguments).is_some() {
                    calls.extend(inst.id);
                }
                has_met |= leading_to_meeting.contains(&inst.get(Callee));
            }
            has_met |= meetings.at(inst).is_some();
            has_compared |= EQUALITY_TESTS.contains(&inst.op());
        }
    }
    calls
}
