//! Takes the code out of kernels that a device cannot build, so that it can build the others.

use rspirv::spirv::Op;

use crate::spirv::analysis::uses::Uses;
use crate::spirv::ir::Field::{Callee, Target};
use crate::spirv::ir::{Draft, Emitter, Id, Result};
use crate::spirv::{HashSet, Spirv};

/// Each chosen kernel keeps its name and its position, takes no arguments, and does nothing.
pub fn hollow_out(module: &Spirv<'_>, is_chosen: impl Fn(usize) -> bool) -> Result<Spirv<'static>> {
    let mut draft = Draft::new(module)?;
    draft.require_known_instructions()?;
    let mut entry_points = std::mem::take(&mut draft.entry_points);
    let mut emitter = Emitter::new(&mut draft);
    let void = emitter.void();
    for (_, entry) in entry_points
        .iter_mut()
        .filter(|entry| entry.is_kernel())
        .enumerate()
        .filter(|&(index, _)| is_chosen(index))
    {
        entry.set(Callee, Id(emitter.begin_function(void, &[]).0));
        emitter.statement(Op::Return, &[]);
        let function = emitter.end_function();
        emitter.draft.functions.push(function);
    }
    let functions: HashSet<u32> = entry_points.iter().map(|entry| entry.get(Callee)).collect();
    draft.entry_points = entry_points;
    draft.modes.retain(|mode| functions.contains(&mode.get(Target)));
    draft.drop_subgroup_size(&HashSet::default());
    draft.keep_only(&Uses::of(&draft).needed([]));
    draft.refresh_interfaces();
    (draft.capabilities, draft.extensions) = draft.requirements();
    draft.finish()
}
