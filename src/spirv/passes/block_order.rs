//! Puts each block after those that dominate it, and variables first, as SPIR-V demands.

use std::collections::BTreeSet;

use super::prelude::*;
use crate::spirv::analysis::flow::blocks_of;

pub const PASS: Pass = Pass {
    name: "block-order",
    reason: "translators may put a block before one that dominates it, or a variable among the code",
    rewrite: "put them in order",
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let mut changed = false;
    for function in &mut work.draft.functions {
        changed |= sort_blocks(function) | hoist_variables(function);
    }
    Ok(changed)
}

fn hoist_variables(function: &mut Function) -> bool {
    let Some(start) = start_of_code(function) else { return false };
    let is_stray = |inst: &mut Inst| inst.is_variable() && inst.find(Initialiser).is_none();
    let strays: Vec<Inst> = function.extract_if(start.., is_stray).collect();
    let is_moved = !strays.is_empty();
    function.splice(start..start, strays);
    is_moved
}

/// A block that follows one of its predecessors also follows its dominators. So each block moves
/// no further down than just after the first block that branches to it.
fn sort_blocks(function: &mut Function) -> bool {
    let blocks = blocks_of(function);
    let Some(first) = blocks.first() else { return false };
    let mut order: Vec<usize> = Vec::new();
    let mut is_met = vec![false; blocks.len()];
    let mut ready = BTreeSet::from([0]);
    is_met[0] = true;
    while let Some(index) = ready.pop_first() {
        order.push(index);
        ready.extend(
            blocks[index].successors.iter().filter(|&&next| !std::mem::replace(&mut is_met[next], true)),
        );
    }
    order.extend((0..blocks.len()).filter(|&index| !is_met[index]));
    if order.is_sorted() {
        return false;
    }
    let body: Vec<Inst> =
        order.into_iter().flat_map(|index| function[blocks[index].code.clone()].to_vec()).collect();
    function.splice(first.code.start..function.len() - 1, body);
    true
}
