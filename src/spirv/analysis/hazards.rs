//! Finds what is known to kill some drivers. Each check gives the cause, in words.

use rspirv::spirv::{Capability, Decoration, Op, StorageClass};

use super::cache::Analysed;
use super::origins::has_computed_printf_string;
use crate::spirv::ir::Field::{Callee, Initialiser, Kind};
use crate::spirv::ir::{Draft, Inst, function_id};
use crate::spirv::{Linkage, NodeKind, Spirv};
use crate::text::display_name;

impl Spirv<'_> {
    /// A variable or a `printf` that Mesa cannot translate.
    pub(crate) fn construct_beyond_mesa(&self) -> Option<String> {
        if let Some(node) = self.nodes().iter().find(|node| node.global && node.linkage != Linkage::Import) {
            return Some(format!(
                "it has a program-scope variable, {:?}",
                display_name(&self.name_of(node), false)
            ));
        }
        let draft = Analysed::new(Draft::new(self).ok()?);
        let (types, built_ins) = (draft.types(), draft.decorated(Decoration::BuiltIn));
        let constants = || {
            draft
                .globals
                .iter()
                .filter(|inst| inst.is_variable() && inst.is_in(StorageClass::UniformConstant))
        };
        let is_foreign = |set: &Inst| set.text() != b"OpenCL.std" && !set.text().starts_with(b"NonSemantic.");
        let cause = if constants().filter_map(|inst| inst.id).any(|id| built_ins.contains(&id)) {
            "it keeps a built-in variable in constant memory"
        } else if constants().any(|inst| types.is(inst.get(Initialiser), Op::ConstantSampler)) {
            "it keeps a sampler in a variable"
        } else if draft.sets.iter().any(is_foreign) {
            "it imports an instruction set other than OpenCL.std"
        } else if self.declares(Capability::FunctionPointersINTEL) {
            "it needs the capability FunctionPointersINTEL"
        } else if self.declares(Capability::GenericPointer) {
            "it has generic pointers that could not be replaced"
        } else if has_computed_printf_string(&draft) {
            "it gives printf a string that is not a literal"
        } else {
            return None;
        };
        Some(cause.to_owned())
    }

    /// For each kernel, whether it reaches a maths function on doubles that is more than one machine instruction.
    pub(crate) fn kernels_with_double_maths(&self) -> Vec<bool> {
        use rspirv::spirv::OpenclStd100Op::*;
        let simple = [ceil, copysign, fabs, floor, fma, fmax, fmin, mad, rint, round, rsqrt, sqrt, trunc]
            .map(|op| op as u32);
        let draft = Some(self)
            .filter(|module| module.declares(Capability::Float64))
            .and_then(|module| Draft::new(module).ok());
        let Some(draft) = draft.map(Analysed::new) else { return Vec::new() };
        let types = draft.types();
        let doubles = draft
            .globals
            .iter()
            .filter_map(|ty| ty.id)
            .filter(|&ty| types.width_of(ty, Op::TypeFloat) == Some(64));
        let doubles = draft.uses().with_dependent_globals(doubles);
        let is_maths = |inst: &Inst| {
            let is_of_doubles = inst.op() == Op::ExtInst && inst.ty.is_some_and(|ty| doubles.contains(&ty));
            is_of_doubles && inst.get(Kind) <= trunc as u32 && !simple.contains(&inst.get(Kind))
        };
        let users = draft.functions.iter().filter(|code| code.iter().any(is_maths));
        let users = draft.uses().leading_to(users.map(|code| function_id(code)));
        draft.kernels().map(|entry| users.contains(&entry.get(Callee))).collect()
    }

    /// A function that a kernel reaches, and that leads to itself.
    pub(crate) fn recursion(&self) -> Option<String> {
        let nodes = self.nodes();
        let callees =
            |node: usize| self.index.uses.of(node).filter(|&used| nodes[used].kind == NodeKind::Function);
        // A depth-first walk. A function is open until all that it calls has been left.
        let (mut is_met, mut is_open) = (vec![false; nodes.len()], vec![false; nodes.len()]);
        let mut stack: Vec<(usize, bool)> =
            self.kernels().iter().map(|kernel| (kernel.node, false)).collect();
        while let Some((node, is_leaving)) = stack.pop() {
            if is_leaving {
                is_open[node] = false;
            } else if is_open[node] {
                return Some(format!(
                    "it is recursive, in {}",
                    display_name(&self.name_of(&nodes[node]), false)
                ));
            } else if !std::mem::replace(&mut is_met[node], true) {
                is_open[node] = true;
                stack.push((node, true));
                stack.extend(callees(node).map(|callee| (callee, false)));
            }
        }
        None
    }
}
