//! The control-flow graph of one function.

use std::ops::Range;

use rspirv::spirv::Op;

use crate::spirv::HashMap;
use crate::spirv::ir::Inst;

pub struct Block {
    /// Its instructions' positions in the function, from the label on.
    pub code: Range<usize>,
    /// The blocks that it may branch to, by their positions in the list.
    pub successors: Vec<usize>,
}

/// The function's blocks, in the order in which they are written.
pub fn blocks_of(function: &[Inst]) -> Vec<Block> {
    let starts: Vec<usize> = (0..function.len()).filter(|&at| function[at].op() == Op::Label).collect();
    let by_label: HashMap<u32, usize> =
        starts.iter().enumerate().filter_map(|(index, &at)| Some((function[at].id?, index))).collect();
    let ends = starts.iter().copied().skip(1).chain([function.len() - 1]);
    let block = |(&start, end): (&usize, usize)| {
        let is_branch = |inst: &&Inst| matches!(inst.op(), Op::Branch | Op::BranchConditional | Op::Switch);
        let labels = function[start..end].iter().filter(is_branch).flat_map(Inst::references);
        Block {
            code: start..end,
            successors: labels.filter_map(|label| by_label.get(&label).copied()).collect(),
        }
    };
    starts.iter().zip(ends).map(block).collect()
}
