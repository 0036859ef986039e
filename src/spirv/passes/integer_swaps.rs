//! Makes the new value of each compare-and-swap the result of an integer operation.
//!
//! Mesa's own form has no casts, so Zink gives a value the type of what computed it. The operation
//! here adds the lowest bit of the address, which is 0, and which no optimiser knows to be.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "integer-swaps",
    reason: "it gives Vulkan invalid code for a compare-and-swap of a float's bits, on which NVIDIA's driver crashes",
    rewrite: "pass the new value through an integer operation that leaves it as it is",
    concerns: |module| module.nodes().iter().any(|node| node.has_atomics),
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let types = work.draft.types();
    let width_of = |inst: &Inst| {
        let is_swap = matches!(inst.op(), Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak);
        types.width_of(inst.ty.filter(|_| is_swap)?, Op::TypeInt).filter(|&bits| bits >= 32)
    };
    if !work.draft.code().any(|inst| width_of(inst).is_some()) {
        return Ok(false);
    }
    let mut functions = std::mem::take(&mut work.draft.functions);
    let mut emitter = Emitter::new(&mut work.draft);
    for function in &mut functions {
        for mut inst in std::mem::take(function) {
            if let Some(bits) = width_of(&inst) {
                let (integer, one) = (emitter.integer(bits), emitter.constant(bits, 1));
                let address = emitter.compute(Op::ConvertPtrToU, integer, [inst.get(Pointer)]);
                let zero = emitter.compute(Op::BitwiseAnd, integer, [address, one]);
                let value = emitter.compute(Op::IAdd, integer, [inst.get(Value), zero]);
                inst.set(Value, Id(value));
            }
            emitter.code.push(inst);
        }
        *function = emitter.take_code();
    }
    work.draft.functions = functions;
    Ok(true)
}
