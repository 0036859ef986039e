//! Carries out an atomic on 8 or 16 bits as a compare-and-swap loop on the word that holds them.

use super::prelude::*;
use crate::spirv::analysis::types::Types;

pub const PASS: Pass = Pass {
    name: "narrow-atomics",
    reason: "OpenCL has no atomics on 8 or 16 bits",
    rewrite: "swap the whole word that holds them, until its other bytes have not changed meanwhile",
    concerns: |module| {
        module.nodes().iter().any(|node| node.has_atomics)
            && (module.declares(Capability::Int8) || module.declares(Capability::Int16))
    },
    ..Pass::new(run)
};

/// The operands of an atomic instruction.
struct Atomic {
    op: Op,
    bits: u32,
    pointer_type: u32,
    storage: StorageClass,
    scope: u32,
    semantics: u32,
}

fn run(work: &mut Work<'_>) -> Outcome {
    let (types, mut functions) = (work.draft.types(), std::mem::take(&mut work.draft.functions));
    let mut emitter = Emitter::new(&mut work.draft);
    let mut helpers: HashMap<(Op, u32, u32, u32), Function> = HashMap::default();
    for inst in functions.iter_mut().flatten() {
        let Some((atomic, values)) = narrow_atomic(inst, &types) else { continue };
        let key = (atomic.op, atomic.pointer_type, atomic.scope, atomic.semantics);
        let helper = helpers
            .entry(key)
            .or_insert_with(|| define(&mut emitter, &atomic, values.len(), work.original.address_bits()));
        let id = inst.id.unwrap_or_else(|| emitter.draft.fresh_id());
        let call = [function_id(helper), inst.get(Pointer)].into_iter().chain(values).map(Id);
        *inst = Inst::value(Op::FunctionCall, emitter.integer(atomic.bits), id, call);
    }
    let mut helpers: Vec<Function> = helpers.into_values().collect();
    helpers.sort_by_key(|helper| function_id(helper));
    let changed = !helpers.is_empty();
    work.draft.functions = [functions, helpers].concat();
    if changed {
        work.draft.name_called_functions();
    }
    Ok(changed)
}

/// Also gives the values that it takes: none, the operand, or the new value and the expected one.
fn narrow_atomic(inst: &Inst, types: &Types) -> Option<(Atomic, Vec<u32>)> {
    let pointer_type = types.type_of(inst.find(Pointer).filter(|_| inst.is_atomic())?)?;
    let bits = types
        .width_of(types.pointee_of(inst.get(Pointer))?, Op::TypeInt)
        .filter(|bits| matches!(bits, 8 | 16))?;
    let storage = StorageClass::from_u32(types.declaration(pointer_type)?.get(Storage))?;
    let operands: Vec<u32> = inst.operands_from(Pointer).iter().map(|operand| operand.word()).collect();
    let (scope, semantics, values) = match (inst.op(), &operands[..]) {
        (
            Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak,
            [_, scope, semantics, _, values @ ..],
        ) => (*scope, *semantics, values),
        (_, [_, scope, semantics, values @ ..]) => (*scope, *semantics, values),
        _ => return None,
    };
    Some((Atomic { op: inst.op(), bits, pointer_type, storage, scope, semantics }, values.to_vec()))
}

fn define(emitter: &mut Emitter<'_>, atomic: &Atomic, value_count: usize, address_bits: u32) -> Function {
    let (narrow, word, boolean) = (emitter.integer(atomic.bits), emitter.integer(32), emitter.boolean());
    let (_, parameters) =
        emitter.begin_function(narrow, &[vec![atomic.pointer_type], vec![narrow; value_count]].concat());
    let first = emitter.code.last().and_then(|label| label.id).unwrap_or(0);
    let (pointer, shift) = word_around(emitter, parameters[0], atomic.storage, address_bits);
    let extract = |emitter: &mut Emitter<'_>, whole: u32| {
        let shifted = emitter.compute(Op::ShiftRightLogical, word, [whole, shift]);
        emitter.compute(Op::UConvert, narrow, [shifted])
    };
    let zero = emitter.constant(32, 0);
    let read_semantics = if atomic.op == Op::AtomicLoad { atomic.semantics } else { zero };
    let mut found = emitter.compute(Op::AtomicLoad, word, [pointer, atomic.scope, read_semantics]);

    if atomic.op != Op::AtomicLoad {
        let [again, done, swapped] = emitter.fresh_ids();
        emitter.go_on_in(again);
        found = emitter.compute(Op::Phi, word, [found, first, swapped, again]);
        let old = extract(emitter, found);
        let new = new_value(emitter, atomic, old, &parameters[1..]);
        let flipped = emitter.compute(Op::BitwiseXor, narrow, [old, new]);
        let flipped = emitter.compute(Op::UConvert, word, [flipped]);
        let flipped = emitter.compute(Op::ShiftLeftLogical, word, [flipped, shift]);
        let wanted = emitter.compute(Op::BitwiseXor, word, [found, flipped]);
        let operands = [pointer, atomic.scope, atomic.semantics, zero, wanted, found];
        emitter.code.push(Inst::value(Op::AtomicCompareExchange, word, swapped, operands.map(Id)));
        let has_worked = emitter.compute(Op::IEqual, boolean, [swapped, found]);
        emitter.branch_if(has_worked, done, again);
    }
    let result = extract(emitter, found);
    emitter.statement(Op::ReturnValue, &[Id(result)]);
    emitter.end_function()
}

/// A pointer to the aligned word, and the number of bits in it that come before `pointer`.
fn word_around(
    emitter: &mut Emitter<'_>,
    pointer: u32,
    storage: StorageClass,
    address_bits: u32,
) -> (u32, u32) {
    let (byte, word, size) = (emitter.integer(8), emitter.integer(32), emitter.integer(address_bits));
    let (to_bytes, to_word) = (emitter.pointer(storage, byte), emitter.pointer(storage, word));
    let (address, low_bits) =
        (emitter.compute(Op::ConvertPtrToU, size, [pointer]), emitter.constant(address_bits, 3));
    let offset = emitter.compute(Op::BitwiseAnd, size, [address, low_bits]);
    // The pointer steps back and is not made from an integer, so that the driver still sees what it points into.
    let (bytes, back) =
        (emitter.compute(Op::Bitcast, to_bytes, [pointer]), emitter.compute(Op::SNegate, size, [offset]));
    let start = emitter.compute(Op::PtrAccessChain, to_bytes, [bytes, back]);
    let shift = emitter.compute(Op::ShiftLeftLogical, size, [offset, low_bits]);
    let shift = if size == word { shift } else { emitter.compute(Op::UConvert, word, [shift]) };
    (emitter.compute(Op::Bitcast, to_word, [start]), shift)
}

fn new_value(emitter: &mut Emitter<'_>, atomic: &Atomic, old: u32, values: &[u32]) -> u32 {
    let (narrow, boolean) = (emitter.integer(atomic.bits), emitter.boolean());
    let value = values.first().copied().unwrap_or_else(|| emitter.constant(atomic.bits, 1));
    let mut replace_if = |comparison: Op, left: u32| {
        let replaces = emitter.compute(comparison, boolean, [left, old]);
        emitter.compute(Op::Select, narrow, [replaces, value, old])
    };
    let op = match atomic.op {
        Op::AtomicIAdd | Op::AtomicIIncrement => Op::IAdd,
        Op::AtomicISub | Op::AtomicIDecrement => Op::ISub,
        Op::AtomicAnd => Op::BitwiseAnd,
        Op::AtomicOr => Op::BitwiseOr,
        Op::AtomicXor => Op::BitwiseXor,
        Op::AtomicSMin => return replace_if(Op::SLessThan, value),
        Op::AtomicUMin => return replace_if(Op::ULessThan, value),
        Op::AtomicSMax => return replace_if(Op::SGreaterThan, value),
        Op::AtomicUMax => return replace_if(Op::UGreaterThan, value),
        Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => {
            return replace_if(Op::IEqual, values.last().copied().unwrap_or(value));
        }
        _ => return value,
    };
    emitter.compute(op, narrow, [old, value])
}
