//! Which functions and variables each kernel reaches. Every walk is a loop, never a recursion.

use std::borrow::Cow;
use std::collections::VecDeque;

use rspirv::spirv::Op;

use super::Spirv;
use super::types::Layout;
use super::words::{Instructions, until_nul};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeKind {
    Function,
    Variable,
    /// A constant that may hold the address of a function or variable.
    Constant,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Linkage {
    #[default]
    Internal,
    Export,
    Import,
}

/// A function, a program-scope variable, or a constant that leads to one.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub id: u32,
    pub kind: NodeKind,
    pub linkage: Linkage,
    /// Where it is declared, in bytes.
    pub(super) offset: usize,
    /// Where its name is, in bytes, or 0.
    pub(super) name_offset: usize,
    /// A variable that the driver fills, such as the global id.
    pub built_in: bool,
    /// A variable in global memory, constant or not.
    pub global: bool,
    /// A program-scope variable that a kernel can write.
    pub writable: bool,
    /// A variable in work-group memory.
    pub local: bool,
    /// Its result depends on the subgroup size.
    pub uses_subgroups: bool,
    /// A function that has a barrier.
    pub has_barrier: bool,
    /// A function that has an `OpUnreachable`, which is all that is left of a trap.
    pub may_trap: bool,
    pub has_atomics: bool,
    /// A function that makes a call through a function pointer.
    pub calls_pointer: bool,
    pub layout: Option<Layout>,
}

/// Edges in one direction, sorted by their start.
#[derive(Default)]
pub(super) struct Edges {
    starts: Vec<u32>,
    targets: Vec<u32>,
}

impl Edges {
    pub fn new(node_count: usize, mut pairs: Vec<(u32, u32)>) -> Self {
        pairs.sort_unstable();
        pairs.dedup();
        let mut starts: Vec<u32> = vec![0; node_count + 1];
        for &(from, _) in &pairs {
            starts[from as usize + 1] += 1;
        }
        for node in 0..node_count {
            starts[node + 1] += starts[node];
        }
        Self { starts, targets: pairs.into_iter().map(|(_, to)| to).collect() }
    }

    pub fn of(&self, node: usize) -> impl Iterator<Item = usize> {
        let range = self.starts[node] as usize..self.starts[node + 1] as usize;
        self.targets[range].iter().map(|&target| target as usize)
    }

    /// Marks every node that the seeds lead to, and the seeds.
    fn spread(&self, seeds: impl Iterator<Item = usize>) -> Vec<bool> {
        let mut marked = vec![false; self.starts.len() - 1];
        let mut pending: Vec<usize> = seeds.collect();
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut marked[node], true) {
                pending.extend(self.of(node).filter(|&next| !marked[next]));
            }
        }
        marked
    }

    /// For each node that the starts lead to, the node it was first found from. A start has itself.
    pub fn shortest_paths(&self, starts: impl IntoIterator<Item = usize>) -> super::HashMap<usize, usize> {
        let mut pending: VecDeque<usize> = starts.into_iter().collect();
        let mut found_from: super::HashMap<usize, usize> =
            pending.iter().map(|&start| (start, start)).collect();
        while let Some(node) = pending.pop_front() {
            for next in self.of(node) {
                found_from.entry(next).or_insert_with(|| {
                    pending.push_back(next);
                    node
                });
            }
        }
        found_from
    }
}

impl Spirv<'_> {
    pub(crate) fn nodes(&self) -> &[Node] {
        &self.index.nodes
    }

    /// The linkage name, or else the debug name. It is empty where there is neither.
    pub(crate) fn name_of(&self, node: &Node) -> Cow<'_, str> {
        String::from_utf8_lossy(self.string_at(node.name_offset))
    }

    /// The exact bytes of a kernel's name.
    pub(crate) fn kernel_symbol(&self, kernel: usize) -> &[u8] {
        self.string_at(self.index.kernels[kernel].name_offset)
    }

    fn string_at(&self, offset: usize) -> &[u8] {
        if offset == 0 { b"" } else { until_nul(&self.bytes[offset..]) }
    }

    /// The named functions and variables that a function or kernel of this name uses directly.
    pub fn uses(&self, name: &str) -> Vec<String> {
        let index = &self.index;
        let function = index.nodes.iter().position(|node| self.name_of(node) == name);
        let start = function.or_else(|| Some(index.kernels[self.kernel_index(name)?].node));
        let used = start.into_iter().flat_map(|node| index.uses.of(node));
        let names = used.map(|node| self.name_of(&index.nodes[node]).into_owned());
        names.filter(|name| !name.is_empty()).collect()
    }

    fn nodes_reaching(&self, wanted: impl Fn(&Node) -> bool) -> Vec<bool> {
        let nodes = self.nodes();
        self.index.users.spread((0..nodes.len()).filter(|&node| wanted(&nodes[node])))
    }

    /// For each kernel, whether it reaches a node that is `wanted`.
    pub(crate) fn kernels_reaching(&self, wanted: impl Fn(&Node) -> bool) -> Vec<bool> {
        let marked = self.nodes_reaching(wanted);
        self.kernels().iter().map(|kernel| marked[kernel.node]).collect()
    }

    /// For each kernel, the bytes of its local variables, if they are more than `limit`.
    pub(crate) fn local_memory_above(&self, limit: u64) -> Vec<Option<u64>> {
        let size = |node: &Node| node.layout.filter(|_| node.local).map_or(0, |layout| layout.size as u64);
        let sum = |nodes: &mut dyn Iterator<Item = &Node>| nodes.map(size).fold(0, u64::saturating_add);
        let all_fit = sum(&mut self.nodes().iter()) <= limit;
        let of_kernel = |(kernel, has_any): (&super::KernelInfo, bool)| {
            let reached = (has_any && !all_fit).then(|| self.index.uses.shortest_paths([kernel.node]))?;
            Some(sum(&mut reached.keys().map(|&node| &self.nodes()[node]))).filter(|&bytes| bytes > limit)
        };
        self.kernels().iter().zip(self.kernels_reaching(|node| node.local)).map(of_kernel).collect()
    }

    /// Whether two functions or variables have one name.
    pub(crate) fn has_repeated_names(&self) -> bool {
        let mut seen: super::HashSet<&[u8]> = Default::default();
        let entries: super::HashSet<usize> = self.kernels().iter().map(|kernel| kernel.node).collect();
        // An entry point may bear the name of the function that it wraps.
        let others = self.nodes().iter().enumerate().filter(|(index, _)| !entries.contains(index));
        others
            .map(|(_, node)| self.string_at(node.name_offset))
            .any(|name| !name.is_empty() && !seen.insert(name))
    }

    /// Whether two programs made from this module could differ by what was run on them.
    pub(crate) fn has_state(&self) -> bool {
        self.kernels_reaching(|node| node.writable).contains(&true)
    }

    /// The kernels in groups, such that no two groups reach the same writable variable.
    pub(crate) fn kernel_groups(&self) -> Vec<Vec<usize>> {
        let reached = self.index.uses.spread(self.kernels().iter().map(|kernel| kernel.node));
        let stateful = self.nodes_reaching(|node| node.writable);
        let mut group_of: Vec<Option<usize>> = vec![None; self.nodes().len()];
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (index, kernel) in self.kernels().iter().enumerate() {
            let group = group_of[kernel.node].unwrap_or(groups.len());
            groups.resize_with(groups.len().max(group + 1), Vec::new);
            groups[group].push(index);
            let mut pending = vec![kernel.node];
            while let Some(node) = pending.pop() {
                if stateful[node] && reached[node] && group_of[node].replace(group).is_none() {
                    pending.extend(self.index.uses.of(node).chain(self.index.users.of(node)));
                }
            }
        }
        groups
    }

    /// A variable's initialiser as integers: one for a scalar, one an element for an array.
    /// A null initialiser gives none.
    pub(crate) fn initial_integers(&self, variable: &Node) -> Vec<u64> {
        let at = |node: &Node| Instructions::at(&self.bytes, node.offset).next()?.ok();
        let constants = &self.index.types.constants;
        let Some(declaration) = at(variable) else { return Vec::new() };
        let initialiser = declaration.word(if declaration.op() == Op::UntypedVariableKHR { 4 } else { 3 });
        let composite = self.index.node_of.get(initialiser).and_then(|n| at(&self.nodes()[n]));
        match composite.filter(|found| found.op() == Op::ConstantComposite) {
            Some(array) => array.words_from(2).map(|id| constants.get(&id).copied().unwrap_or(0)).collect(),
            None => constants.get(&initialiser).copied().into_iter().collect(),
        }
    }
}
