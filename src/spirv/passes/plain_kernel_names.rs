//! Renames kernels such as `_Z5scalePf` to `spvload_` and a hash.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "plain-kernel-names",
    reason: "the driver demangles kernel names, so overloads collide and none is found",
    rewrite: "give mangled kernels plain names, and map them back",
    concerns: |module| module.kernels().iter().any(|kernel| is_mangled(kernel.name())),
    is_noticeable: true,
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    work.draft.give_kernels_plain_names(is_mangled);
    Ok(true)
}

fn is_mangled(kernel: &str) -> bool {
    kernel.starts_with("_Z")
}
