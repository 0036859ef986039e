//! Renames kernels such as `a/b` to `spvload_` and a hash.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "path-kernel-names",
    reason: "a kernel's name becomes a file name, so one with a slash is queued and never runs",
    rewrite: "give such kernels plain names, and map them back",
    concerns: |module| module.kernels().iter().any(|kernel| is_path(kernel.name())),
    is_noticeable: true,
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    work.draft.give_kernels_plain_names(is_path);
    Ok(true)
}

fn is_path(kernel: &str) -> bool {
    kernel.contains('/') || matches!(kernel, "" | "." | "..")
}
