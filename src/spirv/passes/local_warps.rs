//! Computes shuffles, votes and ballots through local memory, in HIP kernels that ask for warps of 32.

use super::prelude::*;
use crate::spirv::analysis::divergence::Divergence;
use crate::spirv::analysis::meetings::Meetings;
use crate::spirv::conventions::kernels_with_warps_of_32;
use crate::spirv::edit::inline::{Flat, Inliner};
use crate::spirv::edit::rounds::{Warps, run_in_rounds};

pub const PASS: Pass = Pass {
    name: "local-warps",
    reason: "HIP's warp functions need subgroups of 32 that work in any branch",
    rewrite: "compute them through local memory",
    concerns: |module| !kernels_with_warps_of_32(module).is_empty(),
    is_noticeable: true,
    ..Pass::new(run)
};

/// HIP allows no larger block.
const MOST_THREADS: usize = 1024;

fn run(work: &mut Work<'_>) -> Outcome {
    let functions: Vec<u32> = work.draft.kernels().map(|entry| entry.get(Callee)).collect();
    let marked = work
        .draft
        .functions
        .iter()
        .filter(|code| code[0].get(Control) & FunctionControl::OPT_NONE_EXT.bits() != 0);
    let unoptimised = work.draft.uses().leading_to(marked.map(|code| function_id(code)));
    let meetings = Meetings::of(&work.draft);
    let inliner = Inliner::new(&work.draft, |inst| meetings.at(inst).is_some());
    let (mut kernels, mut flats) = (Vec::<usize>::new(), Vec::<Flat>::new());
    let divergence = Divergence::of(&work.draft, &meetings);
    for kernel in kernels_with_warps_of_32(work.original) {
        let may_stay_native = work.facts.has_simple_warps && !unoptimised.contains(&functions[kernel]);
        match inliner.flatten(functions[kernel], flats.last().map_or(work.draft.bound, |flat| flat.bound)) {
            Ok(flat) if may_stay_native && !divergence.has_warp_function_in_divergent_loop(&flat.code) => {}
            Err(_) if may_stay_native => {}
            Ok(flat) => {
                kernels.push(kernel);
                flats.push(flat);
            }
            Err(why) => _ = work.local_warps.insert(kernel, Err(why)),
        }
    }
    if flats.is_empty() {
        return Ok(false);
    }
    let (inlined, threads) =
        (inliner.inlined, work.facts.largest_group.unwrap_or(MOST_THREADS).min(MOST_THREADS));
    let outcomes = run_in_rounds(&mut work.draft, flats, &inlined, Warps::InLocalMemory(threads))?;
    work.local_warps.extend(kernels.into_iter().zip(outcomes));

    let rebuilt = work.local_warps.iter().filter(|(_, outcome)| outcome.is_ok());
    work.draft.drop_subgroup_size(&rebuilt.map(|(&kernel, _)| functions[kernel]).collect());
    work.draft.drop_variables(meetings.subgroup_variables.into_keys());
    Ok(true)
}
