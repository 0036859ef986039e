//! For a struct that points to itself, a translator may declare the pointer type twice, and then
//! use each for the other. This keeps the first.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "forward-pointers",
    reason: "translators may declare a pointer to a recursive struct twice, and mix the two up",
    rewrite: "merge them",
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let draft = &mut work.draft;
    let forward: HashSet<u32> = draft
        .globals
        .iter()
        .filter(|inst| inst.op() == Op::TypeForwardPointer)
        .map(|inst| inst.get(Target))
        .collect();
    if forward.is_empty() {
        return Ok(false);
    }
    let decorated: HashSet<u32> = draft.annotations.iter().map(|inst| inst.get(Target)).collect();
    let mut first_of: HashMap<Inst, u32> = HashMap::default();
    let mut merged: HashMap<u32, u32> = HashMap::default();
    for inst in draft.globals.iter().filter(|inst| matches!(inst.op(), Op::TypePointer | Op::TypeFunction)) {
        let Some(id) = inst.id.filter(|id| !decorated.contains(id)) else { continue };
        let mut shape = Inst { id: None, ..inst.clone() };
        shape.map_ids(|part| merged.get(&part).copied().unwrap_or(part));
        let first = *first_of.entry(shape).or_insert(id);
        if first != id {
            merged.insert(id, first);
        }
    }
    if !merged.iter().any(|(twin, first)| forward.contains(twin) || forward.contains(first)) {
        return Ok(false);
    }
    draft.drop_debug_sets();
    for inst in draft.globals.iter_mut().filter(|inst| inst.op() == Op::TypeForwardPointer) {
        inst.map_ids(|id| merged.get(&id).copied().unwrap_or(id));
    }
    let mut declared: HashSet<u32> = HashSet::default();
    draft.globals.retain(|inst| inst.op() != Op::TypeForwardPointer || declared.insert(inst.get(Target)));
    draft.remove_definitions(&merged.keys().copied().collect());
    for inst in draft.code_mut() {
        inst.map_ids(|id| merged.get(&id).copied().unwrap_or(id));
    }
    Ok(true)
}
