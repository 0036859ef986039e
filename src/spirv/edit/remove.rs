//! Removes definitions, and what is said about them.

use rspirv::spirv::{LinkageType, MemoryAccess, Op};

use crate::spirv::ir::Field::{Access, Initialiser, Pointer, Source, Target};
use crate::spirv::ir::{Draft, Id, Inst, Literal, function_id};
use crate::spirv::{HashMap, HashSet};

impl Draft {
    /// Removes those of the given variables that nothing refers to.
    pub fn drop_variables(&mut self, ids: impl IntoIterator<Item = u32>) {
        let mut ids: HashSet<u32> = ids.into_iter().collect();
        for id in self.code().flat_map(Inst::references) {
            ids.remove(&id);
        }
        self.remove_definitions(&ids);
    }

    /// Replaces those of the chosen variables that are only loaded with their initial values. Returns whether there were any.
    pub fn use_initial_values(&mut self, is_chosen: impl Fn(&Inst) -> bool) -> bool {
        let chosen = self.globals.iter().filter(|inst| inst.is_variable() && is_chosen(inst));
        let mut held: HashMap<u32, u32> =
            chosen.filter_map(|variable| variable.id.zip(variable.find(Initialiser))).collect();
        for used in self.code().filter(|inst| inst.op() != Op::Load).flat_map(Inst::references) {
            held.remove(&used);
        }
        if held.is_empty() {
            return false;
        }
        let computed = self.globals.iter().filter(|inst| inst.op() == Op::SpecConstantOp);
        let computed: HashMap<u32, Inst> =
            computed.filter_map(|inst| Some((inst.id?, inst.clone()))).collect();
        for load in self.code_mut().filter(|inst| inst.op() == Op::Load) {
            let Some(value) = held.get(&load.get(Pointer)) else { continue };
            // Mesa cannot follow a pointer that is computed as a constant, so the code computes it.
            *load = match computed.get(value) {
                Some(constant) => Inst {
                    opcode: constant.operation() as u16,
                    operands: constant.operands[1..].to_vec(),
                    ..*load
                },
                None => Inst { opcode: Op::CopyObject as u16, operands: vec![Id(*value)], ..*load },
            };
        }
        self.drop_debug_sets();
        self.remove_definitions(&held.into_keys().collect());
        true
    }

    /// Replaces each copy of a value with that value. The translator makes a copy through a new
    /// variable in the middle of its function, which Intel's CPU runtime can miscompile.
    pub fn remove_copies(&mut self) {
        let copies = self.code().filter(|inst| inst.op() == Op::CopyObject);
        let sources: HashMap<u32, u32> =
            copies.filter_map(|copy| Some((copy.id?, copy.get(Source)))).collect();
        let original = |id: u32| {
            std::iter::successors(Some(id), |id| sources.get(id).copied()).take(sources.len() + 1).last()
        };
        self.functions.iter_mut().for_each(|code| code.retain(|inst| inst.op() != Op::CopyObject));
        self.code_mut().for_each(|inst| inst.map_ids(|id| original(id).unwrap_or(id)));
        self.remove_annotations(&sources.into_keys().collect());
    }

    /// Makes the definitions internal whose linkage name and kind are `unwanted`.
    pub fn drop_linkage(&mut self, unwanted: impl Fn(&[u8], Option<LinkageType>) -> bool) {
        self.annotations.retain(|inst| !inst.linkage().is_some_and(|(name, kind)| unwanted(&name, kind)));
    }

    pub fn keep_only(&mut self, kept: &HashSet<u32>) {
        // Debug information may name anything, and its operands are not known.
        self.drop_debug_sets();
        let defined = self
            .globals
            .iter()
            .filter_map(|inst| inst.id)
            .chain(self.functions.iter().map(|f| function_id(f)));
        let unwanted: HashSet<u32> = defined.filter(|id| !kept.contains(id)).collect();
        self.remove_definitions(&unwanted);
    }

    /// Removes definitions, with all that is said about them and about what is inside them.
    pub fn remove_definitions(&mut self, ids: &HashSet<u32>) {
        self.remove_annotations(ids);
        self.functions.retain(|function| !ids.contains(&function_id(function)));
        self.sets.retain(|set| !set.id.is_some_and(|id| ids.contains(&id)));
        // A forward declaration has no id of its own.
        self.globals.retain(|inst| !inst.id.or(inst.find(Target)).is_some_and(|id| ids.contains(&id)));
        for entry in &mut self.entry_points {
            let interface = entry.operands.split_off(entry.text_range().end);
            entry.operands.extend(interface.into_iter().filter(|variable| !ids.contains(&variable.word())));
        }
    }

    /// Removes the names and decorations of these ids, and of what is inside those that are functions.
    pub fn remove_annotations(&mut self, ids: &HashSet<u32>) {
        let functions = self.functions.iter().filter(|function| ids.contains(&function_id(function)));
        let inside: HashSet<u32> = functions.flatten().filter_map(|inst| inst.id).collect();
        let is_kept = |inst: &Inst| !ids.contains(&inst.get(Target)) && !inside.contains(&inst.get(Target));
        self.names.retain(is_kept);
        self.annotations.retain(is_kept);
    }
}

impl Inst {
    /// Removes these alias scopes from a memory access.
    pub fn drop_alias_scopes(&mut self, scopes: &HashSet<u32>) {
        let Some(mut mask_at) = self.position(Access) else { return };
        self.operands.retain(|operand| !matches!(operand, Id(id) if scopes.contains(id)));
        // A copy may have one mask for each end.
        while let Some(Literal(mask)) = self.operands.get_mut(mask_at) {
            *mask &= !(MemoryAccess::ALIAS_SCOPE_INTEL_MASK | MemoryAccess::NO_ALIAS_INTEL_MASK).bits();
            let with_operand = MemoryAccess::ALIGNED
                | MemoryAccess::MAKE_POINTER_AVAILABLE
                | MemoryAccess::MAKE_POINTER_VISIBLE;
            mask_at += 1 + (*mask & with_operand.bits()).count_ones() as usize;
        }
    }
}
