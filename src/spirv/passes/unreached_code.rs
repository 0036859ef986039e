//! Removes all that no kernel reaches, if that includes a global variable or an import.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "unreached-code",
    reason: "they check variables and imports that no kernel reaches, such as llvm.compiler.used",
    rewrite: "drop all that no kernel reaches",
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let (needed, draft) = (work.draft.uses().needed([]), &mut work.draft);
    if draft.global_variables().chain(draft.imports().map(|(id, _)| id)).all(|id| needed.contains(&id)) {
        return Ok(false);
    }
    draft.keep_only(&needed);
    Ok(true)
}
