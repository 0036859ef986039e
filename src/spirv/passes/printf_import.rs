//! Turns calls of an imported function `printf` into the extended instruction of that name.

use super::prelude::*;
use crate::spirv::analysis::strings::PRINTF;

pub const PASS: Pass = Pass {
    name: "printf-import",
    reason: "printf is unresolved when it is imported by name",
    rewrite: "use the extended instruction",
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let draft = &mut work.draft;
    let printfs: HashSet<u32> =
        draft.imports().filter(|(_, name)| is_printf(name)).map(|(id, _)| id).collect();
    let is_call = |inst: &Inst| inst.op() == Op::FunctionCall && printfs.contains(&inst.get(Callee));
    let is_other_use = |inst: &Inst| !is_call(inst) && inst.references().any(|id| printfs.contains(&id));
    if printfs.is_empty() || draft.code().any(is_other_use) {
        return Ok(false);
    }
    let known = draft.sets.iter().find(|set| set.text() == b"OpenCL.std").and_then(|set| set.id);
    let set = known.unwrap_or_else(|| {
        let id = draft.fresh_id();
        draft
            .sets
            .push(Inst { id: Some(id), ..Inst::new(Op::ExtInstImport, string_operands(b"OpenCL.std")) });
        id
    });
    for call in draft.code_mut().filter(|inst| is_call(inst)) {
        call.opcode = Op::ExtInst as u16;
        call.operands.splice(..1, [Id(set), Literal(PRINTF)]);
    }
    draft.drop_debug_sets();
    draft.remove_definitions(&printfs);
    draft.move_printf_strings();
    Ok(true)
}

fn is_printf(symbol: &[u8]) -> bool {
    symbol == b"printf" || symbol.starts_with(b"_Z6printfP") || symbol.starts_with(b"_Z18__spirv_ocl_printfP")
}
