//! Drops the capabilities that no instruction needs, with the extensions that only they need.

use rspirv::dr::Operand as Enumerant;

use super::prelude::*;
use crate::spirv::analysis::requirements::extensions_of;
use crate::spirv::operands;

pub const PASS: Pass = Pass {
    name: "unused-capabilities",
    reason: "a capability that the device lacks is refused, even if nothing uses it",
    rewrite: "drop those that nothing uses",
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let draft = &mut work.draft;
    let (mut capabilities, mut extensions) = draft.requirements();
    let unused: Vec<u32> = unused_rare_capabilities(draft);
    capabilities.retain(|number| !unused.contains(number));
    if draft.capabilities.iter().all(|number| capabilities.contains(number)) {
        return Ok(false);
    }
    let (wanted, unwanted) = (extensions_of(&capabilities), extensions_of(&unused));
    extensions.retain(|name| {
        let name = String::from_utf8_lossy(name);
        wanted.contains(&*name) || !unwanted.contains(&*name)
    });
    (draft.capabilities, draft.extensions) = (capabilities, extensions);
    Ok(true)
}

/// Further capabilities that only particular instructions or decorations need. Slices keep these,
/// but a strict driver must not see one that it lacks.
const RARELY_USED: &[Capability] = &[
    Capability::Pipes,
    Capability::NamedBarrier,
    Capability::FunctionPointersINTEL,
    Capability::IndirectReferencesINTEL,
    Capability::SubgroupImageBlockIOINTEL,
    Capability::SubgroupImageMediaBlockIOINTEL,
    Capability::VariableLengthArrayINTEL,
    Capability::SplitBarrierINTEL,
    Capability::AsmINTEL,
];

fn unused_rare_capabilities(draft: &Draft) -> Vec<u32> {
    let mut used: HashSet<Capability> = HashSet::default();
    let opcodes: HashSet<u16> = draft.code().map(|inst| inst.opcode).collect();
    for row in opcodes.into_iter().filter_map(operands::grammar) {
        used.extend(row.capabilities);
    }
    for inst in draft.annotations.iter().filter(|inst| inst.op() == Op::Decorate) {
        if let Some(decoration) = Decoration::from_u32(inst.get(Kind)) {
            used.extend(Enumerant::Decoration(decoration).required_capabilities());
        }
    }
    if draft
        .globals
        .iter()
        .any(|inst| inst.op() == Op::TypePointer && inst.is_in(StorageClass::CodeSectionINTEL))
    {
        used.insert(Capability::FunctionPointersINTEL);
    }
    let mut unused: Vec<u32> =
        RARELY_USED.iter().filter(|rare| !used.contains(rare)).map(|&rare| rare as u32).collect();
    if !draft
        .globals
        .iter()
        .any(|inst| inst.op() == Op::TypeInt && !matches!(inst.get(Width), 8 | 16 | 32 | 64))
    {
        unused.push(Capability::ArbitraryPrecisionIntegersINTEL as u32);
    }
    unused.retain(|number| draft.capabilities.contains(number));
    unused
}
