//! What each kernel's own code uses, found in one pass over the module.

use rspirv::spirv::{Capability, Op};

use super::requirements::{
    ATOMICS_64, COMPUTES_WITH_HALVES, DOUBLE_VALUES, Marks, marks_of, may_need_64_bit_atomics,
};
use super::uses::Uses;
use crate::spirv::ir::Field::{Callee, Element, Target, Value, Width};
use crate::spirv::ir::{Draft, Inst, function_id};
use crate::spirv::{HashMap, HashSet, Spirv, capability_name};

#[derive(Clone, Default)]
pub(crate) struct Usage {
    pub capabilities: Vec<u32>,
    pub extensions: Vec<String>,
    pub computes_with_halves: bool,
    pub has_double_values: bool,
    pub has_64_bit_atomics: bool,
}

impl Spirv<'_> {
    /// For each kernel, the capabilities that its own code needs. Where that cannot be told, it
    /// is all that the module declares.
    pub fn kernel_capabilities(&self) -> Vec<Vec<String>> {
        let names = |usage: Usage| usage.capabilities.into_iter().map(capability_name).collect();
        self.usage_by_kernel().into_iter().map(names).collect()
    }

    /// All that the module declares.
    pub(crate) fn usage(&self) -> Usage {
        let marks =
            Draft::new(self).map_or(0, |draft| draft.own_marks().values().fold(0, |all, own| all | own));
        Usage {
            capabilities: self.index.capabilities.clone(),
            extensions: self.extensions().to_vec(),
            computes_with_halves: marks & COMPUTES_WITH_HALVES != 0,
            has_double_values: marks & DOUBLE_VALUES != 0,
            has_64_bit_atomics: self.declares(Capability::Int64Atomics),
        }
    }

    /// In a module with an unknown instruction, each kernel is taken to use all that the module does.
    pub(crate) fn usage_by_kernel(&self) -> Vec<Usage> {
        let draft = Draft::new(self).ok().filter(|draft| draft.unknown_opcode.is_none());
        let Some(draft) = draft else { return vec![self.usage(); self.kernels().len()] };
        let marks = draft.reached_marks();
        let mut known: HashMap<Marks, Usage> = HashMap::default();
        let of_kernel = |entry: &Inst| {
            let marks = marks.get(&entry.get(Callee)).copied().unwrap_or(0);
            known.entry(marks).or_insert_with(|| draft.usage_for(marks)).clone()
        };
        draft.kernels().map(of_kernel).collect()
    }
}

impl Draft {
    fn usage_for(&self, marks: Marks) -> Usage {
        let (capabilities, extensions) = self.requirements_for(marks);
        Usage {
            capabilities,
            extensions: extensions.iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect(),
            computes_with_halves: marks & COMPUTES_WITH_HALVES != 0,
            has_double_values: marks & DOUBLE_VALUES != 0,
            has_64_bit_atomics: marks & ATOMICS_64 != 0,
        }
    }

    /// Each instruction and annotation, with the id of the declaration or function that it is part of.
    fn by_owner(&self) -> Vec<(u32, &Inst)> {
        let mut owned: Vec<(u32, &Inst)> = Vec::new();
        owned.extend(self.globals.iter().chain(&self.alias_scopes).filter_map(|inst| Some((inst.id?, inst))));
        owned
            .extend(self.functions.iter().flat_map(|code| code.iter().map(|inst| (function_id(code), inst))));
        let owners: HashMap<u32, u32> =
            owned.iter().filter_map(|&(owner, inst)| Some((inst.id?, owner))).collect();
        owned
            .extend(self.annotations.iter().filter_map(|inst| Some((*owners.get(&inst.get(Target))?, inst))));
        owned
    }

    fn own_marks(&self) -> HashMap<u32, Marks> {
        let [mut halves, mut doubles, mut wide]: [HashSet<u32>; 3] = Default::default();
        let mut marks: HashMap<u32, Marks> = HashMap::default();
        for (owner, inst) in self.by_owner() {
            let has_type_in = |types: &HashSet<u32>| inst.ty.is_some_and(|ty| types.contains(&ty));
            let mut own = marks_of(inst);
            match inst.op() {
                Op::TypeFloat if inst.get(Width) == 16 => halves.extend(inst.id),
                Op::TypeVector if halves.contains(&inst.get(Element)) => halves.extend(inst.id),
                Op::TypeFloat if inst.get(Width) == 64 => doubles.extend(inst.id),
                Op::TypeVector if doubles.contains(&inst.get(Element)) => doubles.extend(inst.id),
                _ if has_type_in(&doubles) => own |= DOUBLE_VALUES,
                Op::TypeInt if inst.get(Width) == 64 => wide.extend(inst.id),
                Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FConvert | Op::ExtInst
                    if has_type_in(&halves) =>
                {
                    own |= COMPUTES_WITH_HALVES
                }
                Op::AtomicStore if wide.contains(&inst.get(Value)) => own |= ATOMICS_64,
                _ if may_need_64_bit_atomics(inst) && has_type_in(&wide) => own |= ATOMICS_64,
                // Values count as well as types, since a store has only its value to tell by.
                _ if has_type_in(&wide) => wide.extend(inst.id),
                _ => {}
            }
            *marks.entry(owner).or_default() |= own;
        }
        marks
    }

    /// Each definition's marks, with those of all that it leads to.
    fn reached_marks(&self) -> HashMap<u32, Marks> {
        let (own, uses) = (self.own_marks(), Uses::of(self));
        let mut marks: HashMap<u32, Marks> = HashMap::default();
        for mark in (0..Marks::BITS).map(|bit| 1 << bit) {
            let marked = own.iter().filter(|&(_, own)| own & mark != 0).map(|(&id, _)| id);
            for id in uses.leading_to(marked) {
                *marks.entry(id).or_default() |= mark;
            }
        }
        marks
    }
}
