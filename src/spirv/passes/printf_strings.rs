//! Moves `printf`'s string literals from global memory, where HIP compilers put them, to constant memory.

use super::prelude::*;
use crate::spirv::analysis::strings::RELAXED_PRINTF;

pub const PASS: Pass = Pass {
    name: "printf-strings",
    reason: "their printf takes strings only from constant memory, and clang's HIP puts them elsewhere",
    rewrite: "pass copies of the literals in constant memory, with %ll and %z as %l",
    concerns: |module| module.has_extension(RELAXED_PRINTF),
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    work.draft.move_printf_strings();
    Ok(true)
}
