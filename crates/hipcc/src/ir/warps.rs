//! Makes a warp of each subgroup, in the kernels that use warp functions.
//!
//! Such a kernel asks for subgroups of 32. A warp can span several rows of its block, but on some
//! drivers a subgroup cannot. So the loader launches the block as a single row, and the kernel
//! computes its thread indices from its position in that row.

use std::collections::{HashMap, HashSet};

use super::{Module, symbols};

const WARP_SIZE: u32 = 32;
/// Parts of the names that only `spvload_warp.h` calls.
const WARP_FUNCTIONS: [&str; 2] = ["__spirv_GroupNonUniform", "__spirv_BuiltInSubgroup"];
const REPLACEMENTS: [(&str, &str); 2] = [
    ("@_Z32__spirv_BuiltInLocalInvocationIdi(", "@__spvload_index_in_block("),
    ("@_Z28__spirv_BuiltInWorkgroupSizei(", "@__spvload_block_size("),
];
/// Tells the loader that the program counts on warps of 32, even where it calls no warp function.
const MARKER: &str = "define spir_func void @__spvload_warps_of_32() { ret void }";
const ONE_ROW: &str = include_str!("one_row.ll");

type Graph<'a> = HashMap<&'a str, Vec<&'a str>>;

fn reached<'a>(graph: &Graph<'a>, mut pending: Vec<&'a str>) -> HashSet<&'a str> {
    let mut found: HashSet<&str> = HashSet::new();
    while let Some(symbol) = pending.pop() {
        if found.insert(symbol) {
            pending.extend(graph.get(symbol).into_iter().flatten());
        }
    }
    found
}

fn is_kernel(line: &str) -> bool {
    line.starts_with("define ") && line.contains(" spir_kernel ")
}

impl Module {
    /// Returns whether any code uses warp functions.
    pub fn set_up_warps(&mut self) -> bool {
        let lines = self.lines.clone();
        self.lines.push(MARKER.to_owned());
        let (mut uses, mut users): (Graph<'_>, Graph<'_>) = Default::default();
        // For each line, the function or variable that it is part of.
        let mut owners: Vec<&str> = Vec::new();
        for line in &lines {
            let goes_on = line.starts_with(' ')
                || !["define ", "declare ", "@"].iter().any(|start| line.starts_with(start));
            let owner =
                if goes_on { owners.last().copied() } else { symbols(line).next() }.unwrap_or_default();
            owners.push(owner);
            for used in symbols(line).filter(|_| !line.starts_with(['!', ';'])) {
                uses.entry(owner).or_default().push(used);
                users.entry(used).or_default().push(owner);
            }
        }
        let is_warp_function = |symbol: &&str| WARP_FUNCTIONS.iter().any(|part| symbol.contains(part));
        let with_warps = reached(&users, users.keys().copied().filter(is_warp_function).collect());
        if with_warps.is_empty() {
            return false;
        }
        let kernels =
            lines.iter().zip(&owners).filter(|(line, owner)| is_kernel(line) && with_warps.contains(*owner));
        let in_one_row = reached(&uses, kernels.map(|(_, &owner)| owner).collect());

        for (line, owner) in self.lines.iter_mut().zip(&owners) {
            if is_kernel(line) && with_warps.contains(owner) {
                line.insert_str(line.len() - 1, &format!("!intel_reqd_sub_group_size !{{i32 {WARP_SIZE}}} "));
            } else if line.starts_with(' ') && in_one_row.contains(owner) {
                for (built_in, ours) in REPLACEMENTS {
                    *line = line.replace(built_in, ours);
                }
            }
        }
        let is_repeated =
            |line: &str| line.starts_with("declare ") && symbols(line).any(|name| uses.contains_key(name));
        self.lines.extend(ONE_ROW.lines().filter(|line| !is_repeated(line)).map(str::to_owned));
        true
    }
}
