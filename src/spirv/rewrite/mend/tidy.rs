//! Small slips of older translators, which a validator or a strict driver does not forgive.

use rspirv::spirv::{Op, StorageClass};

use crate::spirv::rewrite::draft::Operand::Id;
use crate::spirv::rewrite::draft::{Draft, Inst};
use crate::spirv::{HashMap, HashSet};

impl Draft {
    pub(crate) fn drop_repeated_decorations(&mut self) -> bool {
        let (count, mut seen) = (self.annotations.len(), HashSet::<Inst>::default());
        self.annotations.retain(|inst| seen.insert(inst.clone()));
        self.annotations.len() < count
    }

    /// For a struct that points to itself, a translator may declare the pointer type twice, and
    /// then use each for the other.
    pub(crate) fn merge_forward_pointers(&mut self) -> bool {
        let forward: HashSet<u32> = self
            .globals
            .iter()
            .filter(|inst| inst.op() == Op::TypeForwardPointer)
            .map(|inst| inst.word(0))
            .collect();
        if forward.is_empty() || self.unknown_opcode.is_some() {
            return false;
        }
        let decorated: HashSet<u32> = self.annotations.iter().map(|inst| inst.word(0)).collect();
        let mut first_of: HashMap<Inst, u32> = HashMap::default();
        let mut merged: HashMap<u32, u32> = HashMap::default();
        for inst in self.globals.iter().filter(|inst| matches!(inst.op(), Op::TypePointer | Op::TypeFunction))
        {
            let Some(id) = inst.id.filter(|id| !decorated.contains(id)) else { continue };
            let mut shape = Inst { id: None, ..inst.clone() };
            shape.map_ids(|part| merged.get(&part).copied().unwrap_or(part));
            let first = *first_of.entry(shape).or_insert(id);
            if first != id {
                merged.insert(id, first);
            }
        }
        if !merged.iter().any(|(twin, first)| forward.contains(twin) || forward.contains(first)) {
            return false;
        }
        self.drop_debug_sets();
        for inst in self.globals.iter_mut().filter(|inst| inst.op() == Op::TypeForwardPointer) {
            inst.map_ids(|id| merged.get(&id).copied().unwrap_or(id));
        }
        let mut declared: HashSet<u32> = HashSet::default();
        self.globals.retain(|inst| inst.op() != Op::TypeForwardPointer || declared.insert(inst.word(0)));
        self.remove_definitions(&merged.keys().copied().collect());
        for inst in self.globals.iter_mut().chain(self.functions.iter_mut().flatten()) {
            inst.map_ids(|id| merged.get(&id).copied().unwrap_or(id));
        }
        true
    }

    /// Uses a constant sampler directly, where it is loaded from a variable that only holds it.
    pub(crate) fn inline_sampler_variables(&mut self) -> bool {
        let samplers: HashSet<u32> = self
            .globals
            .iter()
            .filter(|inst| inst.op() == Op::ConstantSampler)
            .filter_map(|inst| inst.id)
            .collect();
        let mut held: HashMap<u32, u32> = HashMap::default();
        for variable in self.globals.iter().filter(|inst| inst.is_in(StorageClass::UniformConstant)) {
            held.extend(variable.id.zip(variable.initialiser().filter(|value| samplers.contains(value))));
        }
        for used in self.code().filter(|inst| inst.op() != Op::Load).flat_map(Inst::references) {
            held.remove(&used);
        }
        if held.is_empty() || self.unknown_opcode.is_some() {
            return false;
        }
        for load in self.functions.iter_mut().flatten().filter(|inst| inst.op() == Op::Load) {
            if let Some(&sampler) = held.get(&load.word(0)) {
                *load = Inst { opcode: Op::CopyObject as u16, operands: vec![Id(sampler)], ..*load };
            }
        }
        self.drop_debug_sets();
        self.remove_definitions(&held.into_keys().collect());
        true
    }
}
