//! What every pass is written in: SPIR-V's enumerations, the editable module, and the pass's own types.

pub(super) use rspirv::spirv::*;

pub(super) use super::pass::{Outcome, Pass, Work};
pub(super) use crate::spirv::ir::Field::*;
pub(super) use crate::spirv::ir::*;
pub(super) use crate::spirv::{HashMap, HashSet};
