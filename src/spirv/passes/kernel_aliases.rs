//! Leaves a kernel's name to its entry point alone.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "kernel-aliases",
    reason: "a kernel is renamed, or its arguments are doubled, when an export shares its name",
    rewrite: "drop each OpName and export that equals an entry point's name",
    concerns: |module| module.nodes().iter().any(|node| module.kernel_index(&module.name_of(node)).is_some()),
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let kernels: HashSet<Vec<u8>> = work.draft.entry_points.iter().map(Inst::text).collect();
    work.draft.names.retain(|name| !kernels.contains(&name.text()));
    work.draft.drop_linkage(|name, kind| kind != Some(LinkageType::Import) && kernels.contains(name));
    Ok(true)
}
