//! Computes with floats where a kernel computes with doubles that never reach memory, as in `x * 0.5`.

use super::prelude::*;
use crate::spirv::analysis::cache::Analysed;

pub const PASS: Pass = Pass {
    name: "demote-doubles",
    reason: "a literal such as 0.5 makes a kernel need doubles, which its device may lack",
    rewrite: "compute with floats instead, in functions that keep no double in memory",
    concerns: |module| module.declares(Capability::Float64),
    is_lossy: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let (types, draft) = (work.draft.types(), &mut work.draft);
    let Some(double) = draft
        .globals
        .iter()
        .find(|inst| inst.op() == Op::TypeFloat && inst.get(Width) == 64)
        .and_then(|inst| inst.id)
    else {
        return Ok(false);
    };
    let chosen = functions_to_demote(draft, double);
    if chosen.is_empty() {
        return Ok(false);
    }
    let mut functions = std::mem::take(&mut draft.functions);
    let mut emitter = Emitter::new(draft);
    let float = emitter.declare(Inst::new(Op::TypeFloat, [Literal(32)]));
    for function in functions.iter_mut().filter(|code| chosen.contains(&function_id(code))) {
        for inst in function.iter_mut() {
            let is_float = |ty: Option<u32>| ty == Some(double) || ty == Some(float);
            if inst.op() == Op::FConvert && is_float(inst.ty) && is_float(types.type_of(inst.get(Source))) {
                inst.opcode = Op::CopyObject as u16;
            }
            inst.map_ids(|id| match types.declaration(id) {
                _ if id == double => float,
                Some(constant) if constant.ty == Some(double) => emitter.float(f64::from_bits(
                    u64::from(constant.get(Value)) | u64::from(constant.get(HighWord)) << 32,
                ) as f32),
                _ => id,
            });
        }
        emitter.update_signature(function);
    }
    draft.functions = functions;
    let needed = draft.uses().needed([]);
    draft.keep_only(&needed);
    Ok(true)
}

/// The functions that use doubles, and only as plain numbers which they share with no function that stays.
fn functions_to_demote(draft: &Analysed, double: u32) -> HashSet<u32> {
    let (types, uses) = (draft.types(), draft.uses());
    let is_plain = |id: u32| {
        id == double
            || types.declaration(id).is_some_and(|inst| {
                inst.ty == Some(double) && matches!(inst.op(), Op::Constant | Op::ConstantNull | Op::Undef)
            })
    };
    let made_of_doubles = uses.with_dependent_globals([double]);
    let is_double = |id: u32| id == double || types.type_of(id) == Some(double);
    let must_stay = |inst: &Inst| match inst.op() {
        Op::Function => false,
        Op::Bitcast | Op::Load | Op::Store | Op::FunctionPointerCallINTEL
            if inst.references().any(is_double) =>
        {
            true
        }
        _ => inst.references().any(|id| {
            let ty = types.type_of(id).filter(|_| types.declaration(id).is_none()).unwrap_or(id);
            made_of_doubles.contains(&ty) && !is_plain(ty)
        }),
    };
    let kernels: HashSet<u32> = draft.kernels().map(|entry| entry.get(Callee)).collect();
    let mut chosen: HashSet<u32> = HashSet::default();
    let mut passing: Vec<(u32, u32)> = Vec::new();
    for code in &draft.functions {
        let id = function_id(code);
        // The host passes a kernel's double in 8 bytes.
        let takes_one = kernels.contains(&id) && parameters(code).any(|inst| inst.ty == Some(double));
        if has_body(code)
            && !takes_one
            && !code.iter().any(must_stay)
            && code.iter().flat_map(Inst::references).any(is_double)
        {
            chosen.insert(id);
        }
        let calls =
            code.iter().filter(|inst| inst.op() == Op::FunctionCall && inst.references().any(is_double));
        passing.extend(calls.map(|call| (id, call.get(Callee))));
    }
    while let Some((caller, callee)) =
        passing.iter().find(|(caller, callee)| chosen.contains(caller) != chosen.contains(callee))
    {
        chosen.retain(|id| id != caller && id != callee);
    }
    chosen
}
