//! Declares the capabilities and extensions that the module uses without saying so.

use rspirv::dr::Operand as Enumerant;

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "declarations",
    reason: "a validator refuses extensions and capabilities that are used without being declared",
    rewrite: "declare them",
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let draft = &mut work.draft;
    let before = (draft.capabilities.len(), draft.extensions.len());
    let mut needed: Vec<Capability> = draft.globals.iter().filter_map(capability_of_type).collect();
    if draft.entry_points.is_empty()
        || draft.annotations.iter().any(|inst| inst.is_decoration(Decoration::LinkageAttributes))
    {
        needed.push(Capability::Linkage);
    }
    for capability in needed {
        if !has_capability_implying(draft, capability) {
            draft.capabilities.push(capability as u32);
        }
    }

    let mut extensions: Vec<&str> = Vec::new();
    for capability in draft.capabilities.iter().filter_map(|&number| Capability::from_u32(number)) {
        let choices = Enumerant::Capability(capability).required_extensions();
        if draft.minor_version() < minor_version_that_has(capability)
            && !choices.iter().any(|name| draft.has_extension(name))
        {
            extensions.extend(choices.last());
        }
    }
    // Validators from before 2025 know this capability only by its first extension.
    if draft.has_extension("SPV_EXT_optnone") {
        extensions.push("SPV_INTEL_optnone");
    }
    if draft.needs_no_wrap_extension() {
        extensions.push("SPV_KHR_no_integer_wrap_decoration");
    }
    if draft.annotations.iter().any(|inst| inst.has_linkage(LinkageType::LinkOnceODR)) {
        extensions.push("SPV_KHR_linkonce_odr");
    }
    for name in extensions {
        if !draft.has_extension(name) {
            draft.extensions.push(name.into());
        }
    }
    Ok(before != (draft.capabilities.len(), draft.extensions.len()))
}

fn has_capability_implying(draft: &Draft, wanted: Capability) -> bool {
    let mut declared = draft.capabilities.iter().filter_map(|&number| Capability::from_u32(number));
    declared.any(|found| {
        found == wanted || Enumerant::Capability(found).required_capabilities().contains(&wanted)
    })
}

fn capability_of_type(declaration: &Inst) -> Option<Capability> {
    match (declaration.op(), declaration.get(Width)) {
        (Op::TypeInt, 8) => Some(Capability::Int8),
        (Op::TypeInt, 16) => Some(Capability::Int16),
        (Op::TypeInt, 64) => Some(Capability::Int64),
        (Op::TypeFloat, 64) => Some(Capability::Float64),
        (Op::TypeVector, _) if declaration.get(Count) > 4 => Some(Capability::Vector16),
        (Op::TypePointer, _) if declaration.is_in(StorageClass::Generic) => Some(Capability::GenericPointer),
        _ => None,
    }
}

/// The version from which an extension's capability needs no extension.
fn minor_version_that_has(capability: Capability) -> u8 {
    let within = |first: Capability, last: Capability| (first..=last).contains(&capability);
    if within(Capability::DenormPreserve, Capability::RoundingModeRTZ) {
        4
    } else if within(Capability::DotProductInputAll, Capability::DotProduct) {
        6
    } else {
        u8::MAX
    }
}
