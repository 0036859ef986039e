//! Finds what is known to kill some drivers. Each check gives the cause, in words.

use rspirv::spirv::{Capability, Decoration, Op, StorageClass};

use super::cache::Analysed;
use super::origins::has_computed_printf_string;
use crate::spirv::ir::Field::Initialiser;
use crate::spirv::ir::{Draft, Inst};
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
        } else if self.declares(Capability::GenericPointer) {
            "it has generic pointers that could not be replaced"
        } else if has_computed_printf_string(&draft) {
            "it gives printf a string that is not a literal"
        } else {
            return None;
        };
        Some(cause.to_owned())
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
