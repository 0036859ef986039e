//! The control-flow graph of one function.

use std::ops::Range;

use petgraph::graphmap::DiGraphMap;
use rspirv::spirv::Op;

use crate::spirv::ir::Inst;
use crate::spirv::{HashMap, HashSet};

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

/// Blocks by their positions, with an edge for each branch.
pub type Graph = DiGraphMap<usize, ()>;

pub fn graph_of(blocks: &[Block]) -> Graph {
    let mut graph = Graph::new();
    for (index, block) in blocks.iter().enumerate() {
        graph.add_node(index);
        graph.extend(block.successors.iter().map(|&next| (index, next)));
    }
    graph
}

/// The blocks that the starts lead to without entering one that is `closed`, and the starts that are not.
pub fn reached(
    graph: &Graph,
    starts: impl IntoIterator<Item = usize>,
    is_closed: impl Fn(usize) -> bool,
) -> HashSet<usize> {
    let (mut pending, mut seen) = (Vec::from_iter(starts), HashSet::<usize>::default());
    while let Some(block) = pending.pop() {
        if !is_closed(block) && seen.insert(block) {
            pending.extend(graph.neighbors(block));
        }
    }
    seen
}
