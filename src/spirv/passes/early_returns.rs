//! Lets some threads of a HIP kernel return while others go on to a barrier. On a GPU, a thread that
//! has returned no longer counts. In OpenCL the result is undefined, and drivers compute wrongly.

use super::prelude::*;
use crate::spirv::analysis::divergence::Divergence;
use crate::spirv::analysis::meetings::{Meeting, Meetings};
use crate::spirv::conventions::is_from_a_hip_compiler;
use crate::spirv::edit::inline::{Flat, Inliner};
use crate::spirv::edit::rounds::{Warps, run_in_rounds};
use crate::spirv::{Linkage, Node};

pub const PASS: Pass = Pass {
    name: "early-returns",
    reason: "a barrier that some work-items never reach gives wrong results, and HIP allows one",
    rewrite: "in a HIP kernel that may have such a barrier, keep the threads that have returned waiting with the others",
    concerns: |module| {
        let is_barrier = |node: &Node| {
            node.has_barrier || node.linkage == Linkage::Import && module.name_of(node).contains("barrier")
        };
        module.nodes().iter().any(is_barrier) && is_from_a_hip_compiler(module)
    },
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let meetings = Meetings::of(&work.draft);
    let inliner = Inliner::new(&work.draft, |inst| {
        matches!(meetings.at(inst), Some(Meeting::Barrier | Meeting::Group))
    });
    let divergence = Divergence::of(&work.draft, &meetings);
    let needs_rounds = |code: &[Inst]| {
        divergence.has_divergent_barrier(code)
            || work.facts.fails_conditional_barriers && divergence.has_conditional_barrier(code)
    };
    let (mut names, mut flats) = (Vec::<Vec<u8>>::new(), Vec::<Flat>::new());
    for (kernel, entry) in work.draft.kernels().enumerate() {
        if matches!(work.local_warps.get(&kernel), Some(Ok(())))
            || !inliner.inlined.contains(&entry.get(Callee))
        {
            continue;
        }
        match inliner.flatten(entry.get(Callee), flats.last().map_or(work.draft.bound, |flat| flat.bound)) {
            Ok(flat) if needs_rounds(&flat.code) => {
                names.push(entry.text());
                flats.push(flat);
            }
            Ok(_) => {}
            Err(why) => warn(&entry.text(), &why),
        }
    }
    if flats.is_empty() {
        return Ok(false);
    }
    let inlined = inliner.inlined;
    let outcomes = run_in_rounds(&mut work.draft, flats, &inlined, Warps::Native)?;
    for (name, outcome) in names.iter().zip(outcomes) {
        outcome.unwrap_or_else(|why| warn(name, &why));
    }
    Ok(true)
}

/// The kernel is not refused, since its threads may well all reach each barrier.
fn warn(kernel: &[u8], why: &RewriteError) {
    let kernel = crate::text::display_name(&String::from_utf8_lossy(kernel), false);
    log::warn!("{kernel} will compute wrongly if a thread returns before a barrier, because {why}");
}
