//! The instructions at which work-items depend on each other.

use std::rc::Rc;

use rspirv::spirv::{BuiltIn, Op, Scope};

use super::cache::Analysed;
use super::types::Types;
use crate::spirv::HashMap;
use crate::spirv::ir::Field::{Callee, ExecutionScope};
use crate::spirv::ir::Inst;

/// Parts of the names of imported functions whose results depend on the subgroup size.
const WARP_FUNCTIONS: &[&str] = &["sub_group", "Subgroup", "GroupNonUniform", "__chip_ballot"];
const BARRIERS: &[&str] = &["_Z7barrierj", "_Z18work_group_barrierj"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meeting {
    /// All of the work-group waits.
    Barrier,
    /// Any other instruction that the whole work-group must reach, such as a reduction.
    Group,
    /// It involves the subgroup, or asks about it.
    Warp,
}

pub struct Meetings {
    types: Rc<Types>,
    imports: HashMap<u32, Meeting>,
    pub subgroup_variables: HashMap<u32, BuiltIn>,
}

impl Meetings {
    pub fn of(draft: &Analysed) -> Self {
        let classify = |(id, name): (u32, Vec<u8>)| match &*String::from_utf8_lossy(&name) {
            name if BARRIERS.contains(&name) => Some((id, Meeting::Barrier)),
            name if is_warp_import(name) => Some((id, Meeting::Warp)),
            name => name.contains("work_group_").then_some((id, Meeting::Group)),
        };
        Self {
            types: draft.types(),
            imports: draft.imports().filter_map(classify).collect(),
            subgroup_variables: draft
                .built_ins()
                .filter(|&(_, built_in)| is_subgroup_variable(built_in))
                .collect(),
        }
    }

    pub fn at(&self, inst: &Inst) -> Option<Meeting> {
        if is_subgroup_only(inst.opcode)
            || inst.references().any(|id| self.subgroup_variables.contains_key(&id))
        {
            return Some(Meeting::Warp);
        }
        if inst.op() == Op::FunctionCall {
            return self.imports.get(&inst.get(Callee)).copied();
        }
        Some(match self.types.number(inst.find(ExecutionScope)?).and_then(Scope::from_u32) {
            Some(Scope::Subgroup) => Meeting::Warp,
            _ if inst.op() == Op::ControlBarrier => Meeting::Barrier,
            _ => Meeting::Group,
        })
    }
}

pub fn is_warp_import(name: &str) -> bool {
    WARP_FUNCTIONS.iter().any(|part| name.contains(part))
}

/// Whether the instruction is about the subgroup, whatever its operands are.
pub fn is_subgroup_only(opcode: u16) -> bool {
    let within = |first: Op, last: Op| (first as u16..=last as u16).contains(&opcode);
    within(Op::GroupNonUniformElect, Op::GroupNonUniformQuadSwap)
        || within(Op::SubgroupBallotKHR, Op::SubgroupReadInvocationKHR)
        || within(Op::SubgroupShuffleINTEL, Op::SubgroupImageBlockWriteINTEL)
}

pub fn is_subgroup_variable(variable: BuiltIn) -> bool {
    let within = |first: BuiltIn, last: BuiltIn| (first..=last).contains(&variable);
    within(BuiltIn::SubgroupSize, BuiltIn::SubgroupLocalInvocationId)
        || within(BuiltIn::SubgroupEqMask, BuiltIn::SubgroupLtMask)
}
