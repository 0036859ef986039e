//! Hints only allow a compiler more, or tell it what it might do. So code means the same without them.

use super::prelude::*;
use crate::spirv::analysis::requirements::is_no_wrap;

pub const PASS: Pass = Pass {
    name: "hints",
    reason: "an extension that the device lacks is refused, even if it only allows optimisations",
    rewrite: "drop the fast-maths, aliasing, loop, no-wrap, assume and no-optimise hints that it lacks",
    ..Pass::new(run)
};

struct Hint {
    extension: &'static str,
    capability: Option<Capability>,
    remove: fn(&mut Draft),
}

const HINTS: &[Hint] = &[
    Hint {
        extension: "SPV_INTEL_fp_fast_math_mode",
        capability: Some(Capability::FPFastMathModeINTEL),
        remove: drop_fast_maths,
    },
    Hint {
        extension: "SPV_INTEL_optnone",
        capability: Some(Capability::OptNoneINTEL),
        remove: drop_no_optimisation,
    },
    Hint {
        extension: "SPV_EXT_optnone",
        capability: Some(Capability::OptNoneINTEL),
        remove: drop_no_optimisation,
    },
    Hint {
        extension: "SPV_INTEL_memory_access_aliasing",
        capability: Some(Capability::MemoryAccessAliasingINTEL),
        remove: drop_aliasing,
    },
    Hint {
        extension: "SPV_INTEL_unstructured_loop_controls",
        capability: Some(Capability::UnstructuredLoopControlsINTEL),
        remove: drop_loop_controls,
    },
    Hint {
        extension: "SPV_KHR_expect_assume",
        capability: Some(Capability::ExpectAssumeKHR),
        remove: drop_assumptions,
    },
    Hint { extension: "SPV_KHR_no_integer_wrap_decoration", capability: None, remove: drop_no_wrap },
];

fn run(work: &mut Work<'_>) -> Outcome {
    let (draft, mut changed) = (&mut work.draft, false);
    for hint in HINTS.iter().filter(|hint| !work.facts.extensions.iter().any(|taken| taken == hint.extension))
    {
        let capability = hint.capability.map(|capability| capability as u32);
        let is_used = capability
            .map_or_else(|| draft.needs_no_wrap_extension(), |number| draft.capabilities.contains(&number));
        if is_used || draft.has_extension(hint.extension) {
            (hint.remove)(draft);
            draft.drop_extension(hint.extension);
            draft.capabilities.retain(|&number| Some(number) != capability);
            changed = true;
        }
    }
    Ok(changed)
}

fn drop_no_wrap(draft: &mut Draft) {
    draft.annotations.retain(|inst| !is_no_wrap(inst));
}

fn clear_bits(inst: &mut Inst, field: Field, bits: u32) {
    inst.set(field, Literal(inst.get(field) & !bits));
}

fn drop_fast_maths(draft: &mut Draft) {
    let extended = FPFastMathMode::ALLOW_CONTRACT | FPFastMathMode::ALLOW_REASSOC;
    draft.annotations.retain_mut(|inst| {
        if !inst.is_decoration(Decoration::FPFastMathMode) {
            return true;
        }
        clear_bits(inst, Value, extended.bits());
        inst.get(Value) != 0
    });
}

fn drop_no_optimisation(draft: &mut Draft) {
    for function in &mut draft.functions {
        clear_bits(&mut function[0], Control, FunctionControl::OPT_NONE_EXT.bits());
    }
}

fn drop_loop_controls(draft: &mut Draft) {
    for function in &mut draft.functions {
        function.retain(|inst| inst.op() != Op::LoopControlINTEL);
    }
}

fn drop_assumptions(draft: &mut Draft) {
    for function in &mut draft.functions {
        function.retain(|inst| inst.op() != Op::AssumeTrueKHR);
        for expectation in function.iter_mut().filter(|inst| inst.op() == Op::ExpectKHR) {
            expectation.opcode = Op::CopyObject as u16;
            expectation.operands.truncate(1);
        }
    }
}

fn drop_aliasing(draft: &mut Draft) {
    let scopes = std::mem::take(&mut draft.alias_scopes).into_iter().filter_map(|inst| inst.id).collect();
    draft.remove_annotations(&scopes);
    let decorations = [Decoration::AliasScopeINTEL as u32, Decoration::NoAliasINTEL as u32];
    draft.annotations.retain(|inst| {
        !(matches!(inst.op(), Op::Decorate | Op::DecorateId) && decorations.contains(&inst.get(Kind)))
    });
    draft.functions.iter_mut().flatten().for_each(|inst| inst.drop_alias_scopes(&scopes));
}
