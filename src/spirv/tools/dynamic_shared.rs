//! HIP's `extern __shared__` arrays, which the translator leaves as imports. OpenCL sizes local
//! memory at launch only through an argument, so each kernel that reaches one gets a last argument
//! at which they all start.

use rspirv::spirv::{Op, StorageClass};

use crate::spirv::analysis::uses::Uses;
use crate::spirv::edit::mover::Mover;
use crate::spirv::ir::{Draft, Id, Inst, Literal, Result, refuse};
use crate::spirv::{HashSet, Linkage, Spirv};

pub fn pass_dynamic_shared_memory(module: &Spirv<'_>) -> Result<Spirv<'static>> {
    let imported = module.nodes().iter().filter(|node| node.local && node.linkage == Linkage::Import);
    let arrays: HashSet<u32> = imported.map(|node| node.id).collect();
    let mut draft = Draft::new(module)?;
    draft.require_known_instructions()?;
    let moving = Uses::of(&draft).with_dependent_globals(arrays.iter().copied());
    let mut variables = draft.globals.iter().filter(|inst| inst.is_variable()).filter_map(|inst| inst.id);
    if variables.any(|id| moving.contains(&id) && !arrays.contains(&id)) {
        return refuse("a variable starts with its address");
    }
    let parameter_type = |mover: &mut Mover<'_>| {
        mover.cast = Op::Bitcast;
        // The type gives the memory its alignment, which HIP programs expect to be 16.
        let word = mover.emitter.integer(32);
        let unit = mover.emitter.declare(Inst::new(Op::TypeVector, [Id(word), Literal(4)]));
        mover.emitter.pointer(StorageClass::Workgroup, unit)
    };
    draft.pass_down(&moving, parameter_type, |_, start, id| arrays.contains(&id).then_some(start))?;
    draft.remove_definitions(&moving);
    draft.finish()
}
