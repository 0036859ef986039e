//! Drops the instructions of debug sets such as `OpenCL.DebugInfo.100`, and line numbers.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "debug-info",
    reason: "they cannot read it, or find it invalid",
    rewrite: "drop the debug instructions, and keep the names",
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    Ok(work.draft.drop_debug_sets())
}
