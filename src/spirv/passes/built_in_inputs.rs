//! Moves built-in variables, such as the global id, to the `Input` storage class, and lists them on
//! the entry points that reach them.

use super::prelude::*;
use crate::spirv::analysis::cache::Analysed;

pub const PASS: Pass = Pass {
    name: "built-in-inputs",
    reason: "older translators keep built-in variables in constant memory, which kills Rusticl",
    rewrite: "make them Input, and list them on the entry points",
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let draft = &mut work.draft;
    let pointers = misplaced_pointers(draft);
    let is_moved = !pointers.is_empty() && only_loads_from(draft, &pointers);
    if is_moved {
        retype_as_inputs(draft, &pointers);
    }
    let listed = draft.entry_points.clone();
    draft.refresh_interfaces();
    let lists_enough = |(old, new): (&Inst, &Inst)| {
        let known: HashSet<u32> = old.references().collect();
        new.references().all(|id| known.contains(&id))
    };
    if !is_moved && listed.iter().zip(&draft.entry_points).all(lists_enough) {
        draft.entry_points = listed;
        return Ok(false);
    }
    Ok(true)
}

/// The built-in variables that are not inputs, and the pointers that are derived from them.
fn misplaced_pointers(draft: &Draft) -> HashSet<u32> {
    let built_ins = draft.decorated(Decoration::BuiltIn);
    let elsewhere =
        draft.globals.iter().filter(|inst| inst.is_variable() && !inst.is_in(StorageClass::Input));
    let mut pointers: HashSet<u32> =
        elsewhere.filter_map(|inst| inst.id).filter(|id| built_ins.contains(id)).collect();
    for inst in draft.code() {
        if pointers.contains(&inst.get(Source)) && inst.derives_pointer() {
            pointers.extend(inst.id);
        }
    }
    pointers
}

/// A pointer that is stored, passed on or made generic would have to keep its storage class.
fn only_loads_from(draft: &Draft, pointers: &HashSet<u32>) -> bool {
    draft.code().all(|inst| {
        inst.op() == Op::Load
            || inst.id.is_some_and(|id| pointers.contains(&id))
            || !inst.references().any(|id| pointers.contains(&id))
    })
}

fn retype_as_inputs(draft: &mut Analysed, pointers: &HashSet<u32>) {
    let is_retyped = |inst: &Inst| inst.id.is_some_and(|id| pointers.contains(&id));
    let (types, input) = (draft.types(), Literal(StorageClass::Input as u32));
    let old_types: Vec<u32> =
        draft.code().filter(|inst| is_retyped(inst)).filter_map(|inst| inst.ty).collect();
    let mut emitter = Emitter::new(draft);
    let mut new_types: HashMap<u32, u32> = HashMap::default();
    for old in old_types {
        if let Some(mut pointer) = types.declaration(old).cloned() {
            pointer.set(Storage, input);
            new_types.insert(old, emitter.declare(Inst { id: None, ..pointer }));
        }
    }
    for inst in draft.code_mut().filter(|inst| is_retyped(inst)) {
        inst.ty = inst.ty.map(|old| new_types.get(&old).copied().unwrap_or(old));
        inst.set(Storage, input);
    }
    draft.order_globals();
}
