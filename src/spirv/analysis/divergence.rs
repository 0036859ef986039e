//! Finds out whether some work-items of a group can reach a barrier or a warp function while others do not.
//!
//! A value is *divergent* if it may differ between work-items. A branch on such a value has a
//! *region*: the blocks that run before its two sides have met again. The answer errs towards yes.

use petgraph::algo::{dominators, kosaraju_scc};
use petgraph::visit::Reversed;
use rspirv::spirv::{BuiltIn, Op, StorageClass};

use super::cache::Analysed;
use super::flow::{Block, Graph, blocks_of, graph_of, reached};
use super::meetings::{Meeting, Meetings};
use crate::spirv::ir::Field::{Condition, Pointer, Source};
use crate::spirv::ir::{Inst, function_id};
use crate::spirv::{HashMap, HashSet};

const UNIFORM_VARIABLES: &[BuiltIn] = &[
    BuiltIn::WorkgroupId,
    BuiltIn::WorkgroupSize,
    BuiltIn::EnqueuedWorkgroupSize,
    BuiltIn::NumWorkgroups,
    BuiltIn::GlobalSize,
    BuiltIn::GlobalOffset,
    BuiltIn::WorkDim,
];
const UNIFORM_IMPORTS: &[&str] =
    &["get_group_id", "get_local_size", "get_num_groups", "get_global_size", "BuiltIn"];

pub struct Divergence<'a> {
    meetings: &'a Meetings,
    /// The variables and functions that give each work-item a result of its own.
    sources: HashSet<u32>,
    private_pointers: HashSet<u32>,
}

impl<'a> Divergence<'a> {
    pub fn of(draft: &Analysed, meetings: &'a Meetings) -> Self {
        let variables = draft.built_ins().filter(|(_, built_in)| !UNIFORM_VARIABLES.contains(built_in));
        let is_uniform =
            |name: &[u8]| UNIFORM_IMPORTS.iter().any(|part| String::from_utf8_lossy(name).contains(part));
        let imports = draft.imports().filter(|(id, name)| draft.uses().is_function(*id) && !is_uniform(name));
        let functions =
            draft.functions.iter().filter(|code| code.iter().any(|inst| varies_by_itself(meetings, inst)));
        let seeds = variables
            .map(|(id, _)| id)
            .chain(imports.map(|(id, _)| id))
            .chain(functions.map(|code| function_id(code)));
        let private = draft.globals.iter().filter(|inst| inst.is_in(StorageClass::Function));
        Self {
            meetings,
            sources: draft.uses().leading_to(seeds),
            private_pointers: private.filter_map(|inst| inst.id).collect(),
        }
    }

    /// Here and below, `kernel` has all such instructions in its own code.
    pub fn has_divergent_barrier(&self, kernel: &[Inst]) -> bool {
        let blocks = blocks_of(kernel);
        let flow = Flow::of(kernel, &blocks);
        self.divergent_blocks(&flow).into_iter().any(|block| self.has(&flow, block, Meeting::Barrier))
    }

    pub fn has_warp_function_in_divergent_loop(&self, kernel: &[Inst]) -> bool {
        let blocks = blocks_of(kernel);
        let flow = Flow::of(kernel, &blocks);
        flow.on_cycles(&self.divergent_blocks(&flow))
            .into_iter()
            .any(|block| self.has(&flow, block, Meeting::Warp))
    }

    /// Whether a branch may skip a barrier, even for all work-items at once. The test before a loop
    /// does not count for the barriers in that loop.
    pub fn has_conditional_barrier(&self, kernel: &[Inst]) -> bool {
        let blocks = blocks_of(kernel);
        let flow = Flow::of(kernel, &blocks);
        (0..blocks.len()).filter(|&block| blocks[block].successors.len() > 1).any(|branch| {
            let (mut region, _) = flow.region_of(branch);
            let is_loop = region.contains(&branch);
            let looping = flow.on_cycles(&region);
            region.retain(|block| !is_loop && !looping.contains(block));
            region.into_iter().any(|block| self.has(&flow, block, Meeting::Barrier))
        })
    }

    fn has(&self, flow: &Flow<'_>, block: usize, kind: Meeting) -> bool {
        let code = flow.blocks.get(block).map_or(&[][..], |block| &flow.kernel[block.code.clone()]);
        code.iter().any(|inst| self.meetings.at(inst) == Some(kind))
    }

    fn divergent_blocks(&self, flow: &Flow<'_>) -> HashSet<usize> {
        let (kernel, blocks, objects) = (flow.kernel, flow.blocks, self.private_objects(flow.kernel));
        let (mut divergent, mut in_region) = (HashSet::<u32>::default(), HashSet::<usize>::default());
        let mut seen_branches: HashSet<usize> = HashSet::default();
        loop {
            let before = (divergent.len(), seen_branches.len());
            for (index, block) in blocks.iter().enumerate() {
                for inst in &kernel[block.code.clone()] {
                    let is_in_region = in_region.contains(&index);
                    let is_divergent = is_in_region
                        || varies_by_itself(self.meetings, inst)
                        || inst.references().any(|id| divergent.contains(&id) || self.sources.contains(&id));
                    divergent.extend(inst.id.filter(|_| is_divergent && inst.op() != Op::Label));
                    // A private object counts as divergent by its address, and so does all that is read from it.
                    divergent.extend(spoiled_objects(inst, is_divergent, &objects));
                    let is_choice =
                        inst.ends_block() && inst.find(Condition).is_some_and(|id| divergent.contains(&id));
                    if is_choice && !is_in_region && seen_branches.insert(index) {
                        let (region, phis) = flow.region_of(index);
                        in_region.extend(region);
                        divergent.extend(phis);
                    }
                }
            }
            if before == (divergent.len(), seen_branches.len()) {
                return in_region;
            }
        }
    }

    /// For each pointer into a private variable or a struct argument, that object.
    fn private_objects(&self, kernel: &[Inst]) -> HashMap<u32, u32> {
        let mut objects: HashMap<u32, u32> = HashMap::default();
        for inst in kernel {
            let is_private = inst.ty.is_some_and(|ty| self.private_pointers.contains(&ty));
            if is_private && (inst.is_variable() || inst.op() == Op::FunctionParameter) {
                objects.extend(inst.id.zip(inst.id));
            } else if keeps_object(inst) {
                objects.extend(inst.id.zip(objects.get(&inst.get(Source)).copied()));
            }
        }
        objects
    }
}

fn varies_by_itself(meetings: &Meetings, inst: &Inst) -> bool {
    inst.id.is_some()
        && (inst.is_atomic()
            || inst.op() == Op::ReadClockKHR
            || meetings.at(inst).is_some_and(|kind| kind != Meeting::Barrier))
}

fn keeps_object(inst: &Inst) -> bool {
    inst.derives_pointer() || matches!(inst.op(), Op::PtrCastToGeneric | Op::GenericCastToPtr)
}

/// The private objects to which an instruction writes something divergent, or whose addresses it lets out of sight.
fn spoiled_objects(inst: &Inst, is_divergent: bool, objects: &HashMap<u32, u32>) -> Vec<u32> {
    let is_harmless = |pointer: u32| match inst.op() {
        Op::Load | Op::LifetimeStart | Op::LifetimeStop => true,
        Op::Store => !is_divergent && pointer == inst.get(Pointer),
        Op::CopyMemory | Op::CopyMemorySized => !is_divergent || pointer != inst.get(Pointer),
        _ => keeps_object(inst) && inst.id.is_some_and(|id| objects.contains_key(&id)),
    };
    inst.references().filter_map(|id| objects.get(&id).copied().filter(|_| !is_harmless(id))).collect()
}

struct Flow<'a> {
    kernel: &'a [Inst],
    blocks: &'a [Block],
    graph: Graph,
    post_dominators: dominators::Dominators<usize>,
}

impl<'a> Flow<'a> {
    fn of(kernel: &'a [Inst], blocks: &'a [Block]) -> Self {
        let (mut graph, exit) = (graph_of(blocks), blocks.len());
        graph.add_node(exit);
        let returning = (0..exit).filter(|&block| kernel[blocks[block].code.end - 1].op() == Op::Return);
        graph.extend(returning.map(|block| (block, exit)));
        Self { kernel, blocks, post_dominators: dominators::simple_fast(Reversed(&graph), exit), graph }
    }

    /// Those of the blocks that lie on a cycle of such blocks.
    fn on_cycles(&self, blocks: &HashSet<usize>) -> HashSet<usize> {
        let edges = blocks.iter().flat_map(|&from| self.graph.neighbors(from).map(move |to| (from, to)));
        let inner = Graph::from_edges(edges.filter(|(_, to)| blocks.contains(to)));
        let is_cycle = |group: &Vec<usize>| group.len() > 1 || inner.contains_edge(group[0], group[0]);
        kosaraju_scc(&inner).into_iter().filter(is_cycle).flatten().collect()
    }

    /// The region of a block's branch, and the phis after it that tell which way a work-item came.
    fn region_of(&self, branch: usize) -> (HashSet<usize>, Vec<u32>) {
        let join = self.post_dominators.immediate_dominator(branch);
        let region = reached(&self.graph, self.graph.neighbors(branch), |block| Some(block) == join);
        let label = |block: &usize| self.kernel[self.blocks.get(*block)?.code.start].id;
        let ways: HashSet<u32> = region.iter().chain([&branch]).filter_map(label).collect();
        let tells_the_way = |phi: &&Inst| {
            let values = phi.incoming().filter(|(_, parent)| ways.contains(parent));
            values.map(|(value, _)| value).collect::<HashSet<u32>>().len() > 1
        };
        let code = join
            .and_then(|join| self.blocks.get(join))
            .map_or(&[][..], |join| &self.kernel[join.code.clone()]);
        let phis = code.iter().filter(|inst| inst.op() == Op::Phi).filter(tells_the_way);
        (region, phis.filter_map(|phi| phi.id).collect())
    }
}
