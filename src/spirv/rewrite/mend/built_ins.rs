//! Older translators put built-in variables in constant or global memory, and do not list them.

use rspirv::spirv::{Decoration, Op, StorageClass};

use crate::spirv::rewrite::draft::Operand::Literal;
use crate::spirv::rewrite::draft::{Draft, Inst};
use crate::spirv::rewrite::emit::Emitter;
use crate::spirv::{HashMap, HashSet};

impl Draft {
    pub(in crate::spirv::rewrite) fn misplaced_built_ins(&self) -> HashSet<u32> {
        let decorated = self.annotations.iter().filter(|inst| inst.is_decoration(Decoration::BuiltIn));
        let built_ins: HashSet<u32> = decorated.map(|inst| inst.word(0)).collect();
        let elsewhere =
            self.globals.iter().filter(|inst| inst.is_variable() && !inst.is_in(StorageClass::Input));
        elsewhere.filter_map(|inst| inst.id).filter(|id| built_ins.contains(id)).collect()
    }

    /// Makes built-in variables `Input`, and lists them on the entry points that reach them.
    pub(crate) fn make_built_ins_inputs(&mut self) -> bool {
        if self.unknown_opcode.is_some() {
            return false;
        }
        let pointers = self.with_derived_pointers(self.misplaced_built_ins());
        let is_moved = !pointers.is_empty() && self.only_loads_from(&pointers);
        if is_moved {
            self.retype_as_inputs(&pointers);
        }
        let listed = self.entry_points.clone();
        self.refresh_interfaces();
        let lists_enough = |(old, new): (&Inst, &Inst)| {
            let known: HashSet<u32> = old.references().collect();
            new.references().all(|id| known.contains(&id))
        };
        if !is_moved && listed.iter().zip(&self.entry_points).all(lists_enough) {
            self.entry_points = listed;
            return false;
        }
        true
    }

    fn with_derived_pointers(&self, mut pointers: HashSet<u32>) -> HashSet<u32> {
        for inst in self.code() {
            let (op, first) = inst.operation();
            let derives = matches!(
                op,
                Op::Bitcast
                    | Op::AccessChain
                    | Op::InBoundsAccessChain
                    | Op::PtrAccessChain
                    | Op::InBoundsPtrAccessChain
            );
            if derives && pointers.contains(&inst.word(first)) {
                pointers.extend(inst.id);
            }
        }
        pointers
    }

    /// A pointer that is stored, passed on or made generic would have to keep its storage class.
    fn only_loads_from(&self, pointers: &HashSet<u32>) -> bool {
        self.code().all(|inst| {
            inst.op() == Op::Load
                || inst.id.is_some_and(|id| pointers.contains(&id))
                || !inst.references().any(|id| pointers.contains(&id))
        })
    }

    fn retype_as_inputs(&mut self, pointers: &HashSet<u32>) {
        let is_retyped = |inst: &Inst| inst.id.is_some_and(|id| pointers.contains(&id));
        let declarations = self.declarations();
        let old_types: Vec<u32> =
            self.code().filter(|inst| is_retyped(inst)).filter_map(|inst| inst.ty).collect();
        let mut emitter = Emitter::new(self);
        let mut new_types: HashMap<u32, u32> = HashMap::default();
        for old in old_types {
            if let Some(mut pointer) = declarations.get(&old).cloned()
                && matches!(pointer.op(), Op::TypePointer | Op::TypeUntypedPointerKHR)
            {
                pointer
                    .operands
                    .splice(..pointer.operands.len().min(1), [Literal(StorageClass::Input as u32)]);
                new_types.insert(old, emitter.declare(Inst { id: None, ..pointer }));
            }
        }
        for inst in
            self.globals.iter_mut().chain(self.functions.iter_mut().flatten()).filter(|inst| is_retyped(inst))
        {
            inst.ty = inst.ty.map(|old| new_types.get(&old).copied().unwrap_or(old));
            if inst.is_variable() && !inst.operands.is_empty() {
                inst.operands[0] = Literal(StorageClass::Input as u32);
            }
        }
        self.order_globals();
    }
}
