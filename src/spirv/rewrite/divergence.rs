//! Finds subgroup functions that some work-items may skip, or may repeat more often than others.

use rspirv::spirv::Op;

use super::draft::{Draft, Function, function_id};
use super::order::is_branch;
use crate::spirv::{HashMap, HashSet, Spirv};

impl Spirv<'_> {
    /// For each kernel, whether it reaches one inside a branch or a loop, whatever the condition.
    pub(crate) fn kernels_with_branching_subgroups(&self) -> Vec<bool> {
        let Ok(draft) = Draft::new(self) else { return self.kernels_reaching(|node| node.uses_subgroups) };
        let is_exchange = |op: Op| (Op::GroupNonUniformElect..=Op::GroupNonUniformQuadSwap).contains(&op);
        let own = draft.functions.iter().filter(|code| code.iter().any(|inst| is_exchange(inst.op())));
        let own: HashSet<u32> = own.map(|code| function_id(code)).collect();
        let leading = draft.functions_leading_to(&own);
        let mut branching: HashSet<u32> = HashSet::default();
        for function in &draft.functions {
            let (once, mut block) = (blocks_run_once(function), 0);
            for inst in function {
                let is_call = inst.op() == Op::FunctionCall
                    && (own.contains(&inst.word(0)) || leading.contains(&inst.word(0)));
                if inst.op() == Op::Label {
                    block = inst.id.unwrap_or(0);
                } else if (is_call || is_exchange(inst.op())) && !once.contains(&block) {
                    branching.insert(function_id(function));
                }
            }
        }
        self.kernels_reaching(|node| branching.contains(&node.id))
    }
}

/// The blocks that no branch jumps over, forwards or backwards, in the order in which they are written.
fn blocks_run_once(function: &Function) -> HashSet<u32> {
    let labels: Vec<u32> =
        function.iter().filter(|inst| inst.op() == Op::Label).filter_map(|inst| inst.id).collect();
    let positions: HashMap<u32, usize> = labels.iter().enumerate().map(|(at, &label)| (label, at)).collect();
    // At each block, how many jumps begin to pass over it, less those that end before it.
    let mut changes: Vec<i64> = vec![0; labels.len() + 1];
    let mut at: usize = 0;
    for inst in function.iter().take_while(|_| !labels.is_empty()) {
        let targets: Vec<usize> = match inst.op() {
            Op::Label => {
                at = inst.id.and_then(|id| positions.get(&id).copied()).unwrap_or(at);
                continue;
            }
            Op::Return | Op::ReturnValue => vec![labels.len()],
            _ if is_branch(inst) => inst.references().filter_map(|id| positions.get(&id).copied()).collect(),
            _ => continue,
        };
        for target in targets {
            let (first, end) = if target > at { (at + 1, target) } else { (target, at + 1) };
            changes[first] += 1;
            changes[end] -= 1;
        }
    }
    let mut jumps: i64 = 0;
    let passed_by_none = labels.into_iter().zip(changes).filter(|(_, change)| {
        jumps += change;
        jumps == 0
    });
    passed_by_none.map(|(label, _)| label).collect()
}
