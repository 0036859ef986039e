//! HIP's `extern __shared__` arrays, which the translator leaves as imports. OpenCL sizes local
//! memory at launch only through an argument, so each kernel that reaches one gets a last argument
//! at which they all start.

use rspirv::spirv::{Op, StorageClass};

use super::mover::Mover;
use super::with_users;
use crate::spirv::rewrite::draft::Operand::{Id, Literal};
use crate::spirv::rewrite::draft::{Draft, Inst};
use crate::spirv::rewrite::{Result, refuse};
use crate::spirv::{HashSet, Linkage, Spirv};

pub(crate) fn pass_dynamic_shared_memory(module: &Spirv<'_>) -> Result<Spirv<'static>> {
    let imported = module.nodes().iter().filter(|node| node.local && node.linkage == Linkage::Import);
    let arrays: HashSet<u32> = imported.map(|node| node.id).collect();
    let mut draft = Draft::new(module)?;
    draft.require_known_instructions()?;
    let moving = with_users(&draft, arrays.iter().copied().collect());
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
