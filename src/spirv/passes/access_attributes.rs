//! Drops the promises that a function does not write through a parameter. They are only hints.

use rspirv::spirv::FunctionParameterAttribute::{NoReadWrite, NoWrite};

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "access-attributes",
    reason: "the driver refuses valid modules that have them",
    rewrite: "drop the NoWrite and NoReadWrite parameter attributes",
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let unwanted = [NoWrite as u32, NoReadWrite as u32];
    work.draft.annotations.retain(|inst| {
        !(inst.is_decoration(Decoration::FuncParamAttr) && unwanted.contains(&inst.get(Value)))
    });
    Ok(true)
}
