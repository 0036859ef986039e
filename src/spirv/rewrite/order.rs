//! Restores what moving code breaks: declarations and blocks come before their uses, and entry
//! points list the variables that they reach.

use std::collections::BTreeSet;

use rspirv::spirv::{Op, StorageClass};

use super::draft::{Draft, Inst, Operand, function_id};
use super::reach::leading_to;
use crate::spirv::{HashMap, HashSet};

const VERSION_1_4: u32 = 0x0001_0400;

impl Draft {
    /// Sorts the global section so that each declaration follows its parts, and otherwise keeps
    /// its order. Only pointers can close a cycle, and those are declared forward.
    pub(super) fn order_globals(&mut self) {
        let is_forward = |inst: &Inst| inst.op() == Op::TypeForwardPointer;
        let (forward, globals): (Vec<Inst>, Vec<Inst>) =
            std::mem::take(&mut self.globals).into_iter().partition(is_forward);
        let declared_forward: HashSet<u32> = forward.iter().map(|inst| inst.word(0)).collect();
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

    /// Lists the input variables of each entry point, and from SPIR-V 1.4 on all its variables.
    pub(super) fn refresh_interfaces(&mut self) {
        let mut uses: HashMap<u32, Vec<u32>> = HashMap::default();
        let mut listed: HashSet<u32> = HashSet::default();
        for inst in self.globals.iter().filter(|inst| !inst.is_type()) {
            let is_variable = inst.is_variable();
            if is_variable && (self.version >= VERSION_1_4 || inst.word(0) == StorageClass::Input as u32) {
                listed.extend(inst.id);
            }
            if is_variable || inst.references().count() > 1 {
                uses.extend(inst.id.map(|id| (id, inst.references().collect())));
            }
        }
        uses.extend(self.functions.iter().map(|function| (function_id(function), Vec::new())));
        for function in &self.functions {
            let mut seen: HashSet<u32> = HashSet::default();
            let used = function.iter().flat_map(Inst::references);
            let used = used.filter(|id| uses.contains_key(id) && seen.insert(*id)).collect();
            uses.insert(function_id(function), used);
        }
        drop_uses_that_miss(&mut uses, &listed);
        for entry in &mut self.entry_points {
            let mut seen: HashSet<u32> = HashSet::default();
            let mut pending = vec![entry.word(1)];
            entry.operands.truncate(3 + entry.string(2).len() / 4);
            while let Some(id) = pending.pop() {
                if seen.insert(id) {
                    entry.operands.extend(listed.contains(&id).then_some(Operand::Id(id)));
                    pending.extend(uses.get(&id).into_iter().flatten().rev());
                }
            }
        }
    }
}

/// Without this, each kernel would walk through all the code that it shares with the others.
fn drop_uses_that_miss(uses: &mut HashMap<u32, Vec<u32>>, wanted: &HashSet<u32>) {
    let pairs = uses.iter().flat_map(|(&user, used)| used.iter().map(move |&id| (user, id)));
    let leading = leading_to(wanted, pairs);
    uses.values_mut().for_each(|used| used.retain(|id| leading.contains(id)));
}

impl Draft {
    /// Puts each block after those that dominate it, as SPIR-V demands and translators do not ensure.
    pub(crate) fn order_blocks(&mut self) -> bool {
        let mut changed = false;
        if self.unknown_opcode.is_none() {
            for function in self.functions.iter_mut().filter(|function| is_out_of_order(function)) {
                changed |= sort_blocks(function);
            }
        }
        changed
    }
}

fn is_branch(inst: &Inst) -> bool {
    matches!(inst.op(), Op::Branch | Op::BranchConditional | Op::Switch)
}

/// Where every block follows one that branches to it, it also follows its dominators.
fn is_out_of_order(function: &[Inst]) -> bool {
    let mut targets: HashSet<u32> = HashSet::default();
    let mut is_first = true;
    for inst in function {
        if is_branch(inst) {
            targets.extend(inst.references());
        } else if inst.op() == Op::Label
            && !std::mem::take(&mut is_first)
            && !inst.id.is_some_and(|id| targets.contains(&id))
        {
            return true;
        }
    }
    false
}

/// Moves each block no further down than just after the first block that branches to it.
fn sort_blocks(function: &mut Vec<Inst>) -> bool {
    let starts: Vec<usize> = (0..function.len()).filter(|&at| function[at].op() == Op::Label).collect();
    let block = |index: usize| starts[index]..starts.get(index + 1).copied().unwrap_or(function.len() - 1);
    let index_of: HashMap<u32, usize> =
        starts.iter().enumerate().filter_map(|(index, &at)| Some((function[at].id?, index))).collect();

    let mut order: Vec<usize> = Vec::new();
    let mut is_met = vec![false; starts.len()];
    let mut ready = BTreeSet::from([0]);
    is_met[0] = true;
    while let Some(index) = ready.pop_first() {
        order.push(index);
        let branches = function[block(index)].iter().filter(|inst| is_branch(inst));
        for &next in branches.flat_map(Inst::references).filter_map(|label| index_of.get(&label)) {
            if !std::mem::replace(&mut is_met[next], true) {
                ready.insert(next);
            }
        }
    }
    order.extend((0..starts.len()).filter(|&index| !is_met[index]));
    if order.is_sorted() {
        return false;
    }
    let body: Vec<Inst> = order.into_iter().flat_map(|index| function[block(index)].to_vec()).collect();
    function.splice(starts[0]..function.len() - 1, body);
    true
}
