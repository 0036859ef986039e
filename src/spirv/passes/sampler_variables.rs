//! Turns a load from a variable that only holds a constant sampler into a copy of that sampler.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "sampler-variables",
    reason: "older translators keep a constant sampler in a variable, which kills Rusticl",
    rewrite: "use the sampler directly",
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let types = work.draft.types();
    Ok(work.draft.use_initial_values(|variable| {
        variable.is_in(StorageClass::UniformConstant)
            && types.is(variable.get(Initialiser), Op::ConstantSampler)
    }))
}
