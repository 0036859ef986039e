//! Lets kernels use raw addresses on a device that has only buffers.
//!
//! `k(global int *out)` becomes `k(ulong out, global uchar *arena0, global uchar *arena1, ...)`.
//! The arenas are the buffers that all device memory is cut from. They are arguments only so that
//! the driver keeps them in place, and orders the kernel with the copies to and from them.

use super::prelude::*;
use crate::spirv::edit::arguments::retype;

pub const PASS: Pass = Pass {
    name: "arena-arguments",
    reason: "a kernel can be given a buffer there and no pointer, and HIP programs pass pointers",
    rewrite: "for the HIP library, take pointers as integers, and the buffers behind them as hidden arguments",
    is_noticeable: true,
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    if work.facts.arenas == 0 {
        return Ok(false);
    }
    let (draft, facts) = (&mut work.draft, work.facts);
    draft.require_known_instructions()?;
    let (types, calls) = (draft.types(), draft.calls());
    let kernels: HashMap<u32, usize> =
        draft.kernels().enumerate().map(|(index, entry)| (entry.get(Callee), index)).collect();
    if work.original.address_bits() != 64 || kernels.keys().any(|kernel| calls.called.contains(kernel)) {
        return refuse("it has 32-bit pointers, or a kernel that is also called as a function");
    }
    let is_global = |ty: u32| types.declaration(ty).is_some_and(|ty| ty.is_in(StorageClass::CrossWorkgroup));
    let mut converted: HashSet<u32> = HashSet::default();
    let mut functions = std::mem::take(&mut draft.functions);
    let mut emitter = Emitter::new(draft);
    for function in &mut functions {
        let Some(&kernel) = kernels.get(&function_id(function)) else { continue };
        for (position, parameter) in parameters(function).enumerate() {
            let is_pointer =
                parameter.ty.is_some_and(is_global) && !facts.buffer_arguments.contains(&(kernel, position));
            converted.extend(parameter.id.filter(|_| is_pointer));
        }
        retype(
            &mut emitter,
            function,
            &|parameter| parameter.id.is_some_and(|id| converted.contains(&id)),
            &|emitter, pointer, number| {
                (emitter.integer(64), emitter.value(Op::ConvertUToPtr, pointer, &[Id(number)]))
            },
        );
        add_arenas(&mut emitter, function, facts.arenas);
    }
    draft.functions = functions;
    // Such as NoAlias and Alignment, which only a pointer may have.
    draft.annotations.retain(|inst| !converted.contains(&inst.get(Target)));
    Ok(true)
}

/// A driver ignores an argument that the kernel does not use. So the kernel writes to each arena, in
/// a branch that is never taken and costs one comparison.
fn add_arenas(emitter: &mut Emitter<'_>, function: &mut Function, count: usize) {
    let Some(start) = start_of_code(function) else { return };
    let (byte, address, boolean) = (emitter.integer(8), emitter.integer(64), emitter.boolean());
    let pointer = emitter.pointer(StorageClass::CrossWorkgroup, byte);
    let arenas: Vec<u32> = (0..count).map(|_| emitter.value(Op::FunctionParameter, pointer, &[])).collect();
    let added = emitter.take_code();

    let (impossible, zero) = (emitter.constant(64, u64::MAX), emitter.constant(8, 0));
    let first = emitter.value(Op::ConvertPtrToU, address, &[Id(arenas[0])]);
    let never = emitter.value(Op::IEqual, boolean, &[Id(first), Id(impossible)]);
    let (touch, rest) = (emitter.draft.fresh_id(), emitter.draft.fresh_id());
    emitter.statement(Op::BranchConditional, &[Id(never), Id(touch), Id(rest)]);
    emitter.code.push(Inst::label(touch));
    arenas.iter().for_each(|&arena| emitter.statement(Op::Store, &[Id(arena), Id(zero)]));
    emitter.statement(Op::Branch, &[Id(rest)]);
    emitter.code.push(Inst::label(rest));

    // The code that was in the first block is now in `rest`, which phis must name in its place.
    let label = 1 + parameters(function).count();
    let old = function[label].id;
    for phi in function.iter_mut().filter(|inst| inst.op() == Op::Phi) {
        phi.map_ids(|id| if Some(id) == old { rest } else { id });
    }
    function.splice(start..start, emitter.take_code());
    function.splice(label..label, added);
    emitter.update_signature(function);
}
