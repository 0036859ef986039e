//! Hints only allow a compiler more, or tell it what it might do. So code means the same without them.

use rspirv::spirv::{Capability, Decoration, FPFastMathMode, FunctionControl, MemoryAccess, Op};

use crate::spirv::HashSet;
use crate::spirv::rewrite::draft::Operand::{Id, Literal};
use crate::spirv::rewrite::draft::{Draft, Inst};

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

impl Draft {
    /// Drops the hints of each extension that the device does not take.
    pub(crate) fn drop_hints(&mut self, takes: impl Fn(&str) -> bool) -> bool {
        if self.unknown_opcode.is_some() {
            return false;
        }
        let mut changed = false;
        for hint in HINTS.iter().filter(|hint| !takes(hint.extension)) {
            let capability = hint.capability.map(|capability| capability as u32);
            let is_present = match capability {
                Some(number) => self.has_extension(hint.extension) || self.capabilities.contains(&number),
                None => self.has_extension(hint.extension) || self.needs_no_wrap_extension(),
            };
            if is_present {
                (hint.remove)(self);
                self.extensions.retain(|name| name != hint.extension.as_bytes());
                self.capabilities.retain(|&number| Some(number) != capability);
                changed = true;
            }
        }
        changed
    }

    /// Kernels need no structured control flow, so merge instructions only carry unrolling hints.
    pub(crate) fn drop_merge_instructions(&mut self) -> bool {
        let is_merge = |inst: &Inst| matches!(inst.op(), Op::LoopMerge | Op::SelectionMerge);
        let has_any = self.code().any(is_merge);
        self.functions.iter_mut().for_each(|function| function.retain(|inst| !is_merge(inst)));
        has_any
    }

    /// Asks for every function that is called to be inlined.
    pub(crate) fn inline_functions(&mut self) -> bool {
        let called: HashSet<u32> =
            self.code().filter(|inst| inst.op() == Op::FunctionCall).map(|call| call.word(0)).collect();
        let mut changed = false;
        for header in self.functions.iter_mut().map(|function| &mut function[0]) {
            if header.id.is_some_and(|id| called.contains(&id))
                && let Some(Literal(control)) = header.operands.first_mut()
            {
                let forbidding = FunctionControl::DONT_INLINE | FunctionControl::OPT_NONE_EXT;
                let inlined = *control & !forbidding.bits() | FunctionControl::INLINE.bits();
                changed |= std::mem::replace(control, inlined) != inlined;
            }
        }
        changed
    }

    /// From SPIR-V 1.4 on, these decorations need no extension.
    pub(super) fn needs_no_wrap_extension(&self) -> bool {
        self.minor_version() < 4 && self.annotations.iter().any(is_no_wrap)
    }
}

fn is_no_wrap(inst: &Inst) -> bool {
    inst.is_decoration(Decoration::NoSignedWrap) || inst.is_decoration(Decoration::NoUnsignedWrap)
}

fn drop_no_wrap(draft: &mut Draft) {
    draft.annotations.retain(|inst| !is_no_wrap(inst));
}

fn clear_bits(inst: &mut Inst, operand: usize, bits: u32) {
    if let Some(Literal(word)) = inst.operands.get_mut(operand) {
        *word &= !bits;
    }
}

fn drop_fast_maths(draft: &mut Draft) {
    let extended = FPFastMathMode::ALLOW_CONTRACT | FPFastMathMode::ALLOW_REASSOC;
    draft.annotations.retain_mut(|inst| {
        if !inst.is_decoration(Decoration::FPFastMathMode) {
            return true;
        }
        clear_bits(inst, 2, extended.bits());
        inst.word(2) != 0
    });
}

fn drop_no_optimisation(draft: &mut Draft) {
    for function in &mut draft.functions {
        clear_bits(&mut function[0], 0, FunctionControl::OPT_NONE_EXT.bits());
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
        !(matches!(inst.op(), Op::Decorate | Op::DecorateId) && decorations.contains(&inst.word(1)))
    });
    let aliasing = MemoryAccess::ALIAS_SCOPE_INTEL_MASK | MemoryAccess::NO_ALIAS_INTEL_MASK;
    for inst in draft.functions.iter_mut().flatten() {
        let mut mask_at = match inst.op() {
            Op::Load => 1,
            Op::Store | Op::CopyMemory => 2,
            Op::CopyMemorySized => 3,
            _ => continue,
        };
        inst.operands.retain(|operand| !matches!(operand, Id(id) if scopes.contains(id)));
        // A copy may have one mask for each end.
        while mask_at < inst.operands.len() {
            clear_bits(inst, mask_at, aliasing.bits());
            let with_operand = MemoryAccess::ALIGNED
                | MemoryAccess::MAKE_POINTER_AVAILABLE
                | MemoryAccess::MAKE_POINTER_VISIBLE;
            mask_at += 1 + (inst.word(mask_at) & with_operand.bits()).count_ones() as usize;
        }
    }
}
