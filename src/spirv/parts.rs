//! Deals a module's kernels into parts of about equal cost, to be built side by side.
//!
//! Kernels are dealt by the hashes of their names, and a part that is too heavy is halved by one
//! more bit. So the parts depend on the module alone, and an edit moves no kernel but at a split.

use rspirv::spirv::FunctionControl;
use sha2::{Digest, Sha256};

use super::{HashSet, NodeKind, Spirv};

/// In bytes of code, which is the best guess at a build's time that needs no compiler.
const LIGHTEST_PART: usize = 16 << 10;
const WORTH_CUTTING: usize = 4 * LIGHTEST_PART;
/// What a kernel costs by being there.
const OF_A_KERNEL: usize = 512;
/// Parts come to between this many and four times as many, if the kernels allow.
const FEWEST_PARTS: usize = 16;
/// Keeps the time linear where every kernel reaches everything.
const MOST_VISITS: usize = 2048;
/// Drivers do not inline a larger function at every call.
const LARGEST_INLINED: usize = 8 << 10;
/// What it costs to start a worker with its driver, and to begin one more build in it.
const OF_A_WORKER: usize = 16 << 10;
const OF_A_BUILD: usize = 2 << 10;

struct Group {
    kernels: Vec<usize>,
    hash: u64,
    weight: usize,
}

impl Spirv<'_> {
    /// The kernels of each part, the heaviest first. `groups` must each stay together. A module
    /// that is too small to gain has one part.
    pub(crate) fn balanced_parts(&self, groups: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
        let mut groups: Vec<Group> = groups.into_iter().map(|kernels| self.weigh(kernels)).collect();
        groups.sort_by_key(|group| group.hash);
        let weight_of = |groups: &[Group]| groups.iter().map(|group| group.weight).sum::<usize>();
        let total = weight_of(&groups);
        let limit = if total < WORTH_CUTTING {
            total
        } else {
            LIGHTEST_PART.max(1 << (total / FEWEST_PARTS).ilog2())
        };

        let mut parts: Vec<&[Group]> = Vec::new();
        let mut pending: Vec<(&[Group], u64)> = vec![(&groups, 1 << 63)];
        while let Some((part, bit)) = pending.pop() {
            if part.len() > 1 && bit != 0 && weight_of(part) > limit {
                let (low, high) = part.split_at(part.partition_point(|group| group.hash & bit == 0));
                pending.extend([(low, bit >> 1), (high, bit >> 1)]);
            } else if !part.is_empty() {
                parts.push(part);
            }
        }
        parts.sort_by_key(|part| std::cmp::Reverse(weight_of(part)));
        let kernels_of = |part: &[Group]| {
            let mut kernels: Vec<usize> =
                part.iter().flat_map(|group| group.kernels.iter().copied()).collect();
            kernels.sort_unstable();
            kernels
        };
        parts.into_iter().map(kernels_of).collect()
    }

    /// Whether `jobs` workers would build these parts clearly sooner than one would build the module.
    pub(crate) fn gains_from_parts(&self, parts: &[Vec<usize>], jobs: usize) -> bool {
        let costs: Vec<usize> = parts.iter().map(|part| OF_A_BUILD + self.cost_of(part)).collect();
        let longest = costs.iter().copied().fold(costs.iter().sum::<usize>() / jobs, usize::max);
        OF_A_WORKER + longest < self.cost_of(&parts.concat()) / 4 * 3
    }

    /// A function that stays a call is compiled once for each program, however many kernels use it.
    fn cost_of(&self, kernels: &[usize]) -> usize {
        let (mut called, mut total) = (HashSet::<usize>::default(), kernels.len() * OF_A_KERNEL);
        let mut roots: Vec<usize> = kernels.iter().map(|&kernel| self.kernels()[kernel].node).collect();
        while let Some(root) = roots.pop() {
            total += self.bytes_reached(root, |callee| {
                let is_inlined = self.is_inlined(callee);
                if !is_inlined && called.insert(callee) {
                    roots.push(callee);
                }
                is_inlined
            });
        }
        total
    }

    fn is_inlined(&self, node: usize) -> bool {
        const CONTROL: usize = 12;
        let size = self.size_of_function(node);
        let control = self.bytes().get(self.nodes()[node].offset + CONTROL).copied().unwrap_or(0);
        let control = FunctionControl::from_bits_truncate(control.into());
        size == 0
            || control.contains(FunctionControl::INLINE)
            || size <= LARGEST_INLINED && !control.contains(FunctionControl::DONT_INLINE)
    }

    /// It is 0 for any other node.
    fn size_of_function(&self, node: usize) -> usize {
        let nodes = self.nodes();
        let end = nodes.get(node + 1).map_or(self.bytes().len(), |next| next.offset);
        if nodes[node].kind == NodeKind::Function { end.saturating_sub(nodes[node].offset) } else { 0 }
    }

    fn weigh(&self, kernels: Vec<usize>) -> Group {
        let digest = Sha256::digest(self.kernel_symbol(kernels[0]));
        let hash = digest[..8].iter().fold(0, |hash, &byte| hash << 8 | u64::from(byte));
        // Shared functions count for each kernel, since drivers inline most of them.
        let weight_of =
            |&kernel: &usize| OF_A_KERNEL + self.bytes_reached(self.kernels()[kernel].node, |_| true);
        let weight = kernels.iter().map(weight_of).sum();
        Group { kernels, hash, weight }
    }

    /// The code of a function, and of what it reaches through the nodes that `follows` accepts.
    fn bytes_reached(&self, start: usize, mut follows: impl FnMut(usize) -> bool) -> usize {
        let (mut seen, mut pending, mut bytes) = (HashSet::<usize>::default(), vec![start], 0usize);
        while let Some(node) = pending.pop().filter(|_| seen.len() < MOST_VISITS) {
            if seen.insert(node) && (node == start || follows(node)) {
                bytes += self.size_of_function(node);
                pending.extend(self.index.uses.of(node).take(MOST_VISITS));
            }
        }
        bytes
    }
}
