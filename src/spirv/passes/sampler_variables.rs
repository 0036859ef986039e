//! Turns a load from a variable that only holds a constant sampler into a copy of that sampler.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "sampler-variables",
    reason: "older translators keep a constant sampler in a variable, which kills Rusticl",
    rewrite: "use the sampler directly",
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let (types, draft) = (work.draft.types(), &mut work.draft);
    let mut held: HashMap<u32, u32> = HashMap::default();
    for variable in draft.globals.iter().filter(|inst| inst.is_in(StorageClass::UniformConstant)) {
        held.extend(
            variable.id.zip(variable.find(Initialiser).filter(|&value| types.is(value, Op::ConstantSampler))),
        );
    }
    // A variable that is used in any other way has to stay.
    for used in draft.code().filter(|inst| inst.op() != Op::Load).flat_map(Inst::references) {
        held.remove(&used);
    }
    if held.is_empty() {
        return Ok(false);
    }
    for load in draft.code_mut().filter(|inst| inst.op() == Op::Load) {
        if let Some(&sampler) = held.get(&load.get(Pointer)) {
            *load = Inst { opcode: Op::CopyObject as u16, operands: vec![Id(sampler)], ..*load };
        }
    }
    draft.drop_debug_sets();
    draft.remove_definitions(&held.into_keys().collect());
    Ok(true)
}
