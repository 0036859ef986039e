//! Restores what moving code breaks: declarations come before their uses, and entry points list
//! the variables that they reach.

use rspirv::spirv::{Op, StorageClass};

use crate::spirv::analysis::uses::Uses;
use crate::spirv::ir::Field::{Callee, Target};
use crate::spirv::ir::{Draft, Id, Inst};
use crate::spirv::{HashMap, HashSet};

impl Draft {
    /// Sorts the global section so that each declaration follows its parts, and otherwise keeps
    /// its order. Only pointers can close a cycle, and those are declared forward.
    pub fn order_globals(&mut self) {
        let is_forward = |inst: &Inst| inst.op() == Op::TypeForwardPointer;
        let (forward, globals): (Vec<Inst>, Vec<Inst>) =
            std::mem::take(&mut self.globals).into_iter().partition(is_forward);
        let declared_forward: HashSet<u32> = forward.iter().map(|inst| inst.get(Target)).collect();
        let position: HashMap<u32, usize> =
            globals.iter().enumerate().filter_map(|(at, inst)| Some((inst.id?, at))).collect();
        let (types, values): (Vec<usize>, Vec<usize>) =
            (0..globals.len()).partition(|&at| globals[at].is_type());

        let mut ordered: Vec<usize> = Vec::with_capacity(globals.len());
        let mut entered = vec![false; globals.len()];
        for root in types.into_iter().chain(values) {
            let mut stack: Vec<(usize, bool)> = vec![(root, false)];
            while let Some((at, parts_done)) = stack.pop() {
                if parts_done {
                    ordered.push(at);
                } else if !std::mem::replace(&mut entered[at], true) {
                    stack.push((at, true));
                    let start = stack.len();
                    // Only an aggregate may name a pointer that is still to be declared.
                    let may_wait = matches!(globals[at].op(), Op::TypeStruct | Op::TypeArray);
                    let parts =
                        globals[at].references().filter(|id| !(may_wait && declared_forward.contains(id)));
                    stack.extend(parts.filter_map(|id| position.get(&id)).map(|&part| (part, false)));
                    stack[start..].reverse();
                }
            }
        }
        let mut globals: Vec<Option<Inst>> = globals.into_iter().map(Some).collect();
        self.globals = forward;
        self.globals.extend(ordered.into_iter().filter_map(|at| globals[at].take()));
    }

    /// Uses other types in the place of some, and merges the function types that this makes equal.
    pub fn replace_types(&mut self, mut replaced: HashMap<u32, u32>) {
        self.code_mut()
            .filter(|inst| !inst.id.is_some_and(|id| replaced.contains_key(&id)))
            .for_each(|inst| inst.map_ids(|id| *replaced.get(&id).unwrap_or(&id)));
        let mut signatures: HashMap<Vec<u32>, u32> = HashMap::default();
        for signature in self.globals.iter().filter(|inst| inst.op() == Op::TypeFunction) {
            let Some(id) = signature.id else { continue };
            let first = *signatures.entry(signature.references().collect()).or_insert(id);
            replaced.extend((first != id).then_some((id, first)));
        }
        self.remove_definitions(&replaced.keys().copied().collect());
        self.code_mut().for_each(|inst| inst.map_ids(|id| *replaced.get(&id).unwrap_or(&id)));
        self.order_globals();
    }

    /// Lists the input variables of each entry point, and from SPIR-V 1.4 on all its variables.
    pub fn refresh_interfaces(&mut self) {
        let lists_all = self.minor_version() >= 4;
        let is_listed = |inst: &&Inst| inst.is_variable() && (lists_all || inst.is_in(StorageClass::Input));
        let listed: HashSet<u32> = self.globals.iter().filter(is_listed).filter_map(|inst| inst.id).collect();
        let uses = Uses::of(self);
        // Walking only where a variable can be found spares each kernel the code that they all share.
        let leading = uses.leading_to(listed.iter().copied());
        for entry in &mut self.entry_points {
            let reached = uses.reached([entry.get(Callee)], |id| leading.contains(&id));
            entry.operands.truncate(entry.text_range().end);
            entry.operands.extend(reached.into_iter().filter(|id| listed.contains(id)).map(Id));
        }
    }
}
