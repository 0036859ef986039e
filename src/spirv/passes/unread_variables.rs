//! Removes the global variables that are assigned and never used otherwise, with those stores.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "unread-variables",
    reason: "chipStar resets a variable in every module that nothing reads, and the layer cannot pass a table",
    rewrite: "drop the variables that are only assigned, with those stores",
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    // Not even when forced on: where there are such variables, a host may read them.
    if work.facts.has_global_variables {
        return Ok(false);
    }
    let draft = &mut work.draft;
    let (mut stored, mut used): (HashSet<u32>, HashSet<u32>) = Default::default();
    for inst in draft.code() {
        let mut references = inst.references();
        if inst.op() == Op::Store {
            stored.extend(references.next());
        }
        used.extend(references);
    }
    // A module that stores to an undefined variable is broken, and the build must still say so.
    used.extend(draft.imports().map(|(id, _)| id));
    let unread: HashSet<u32> =
        draft.global_variables().filter(|id| stored.contains(id) && !used.contains(id)).collect();
    if unread.is_empty() {
        return Ok(false);
    }
    for function in &mut draft.functions {
        function.retain(|inst| inst.op() != Op::Store || !unread.contains(&inst.get(Pointer)));
    }
    draft.drop_debug_sets();
    draft.remove_definitions(&unread);
    Ok(true)
}
