//! Gives specialisation constants their values, so that a module's bytes say all about it.

use std::collections::BTreeMap;

use rspirv::spirv::{Decoration, Op};

use crate::spirv::ir::Field::{Target, Value};
use crate::spirv::ir::{Draft, Literal, Result, refuse};
use crate::spirv::{HashMap, Spirv};

/// `values` has each constant's bytes, by its `SpecId`.
pub fn specialise(module: &Spirv<'_>, values: &BTreeMap<u32, Vec<u8>>) -> Result<Spirv<'static>> {
    let mut draft = Draft::new(module)?;
    let numbered = draft.annotations.iter().filter(|inst| inst.is_decoration(Decoration::SpecId));
    let by_id: HashMap<u32, &Vec<u8>> =
        numbered.filter_map(|inst| Some((inst.get(Target), values.get(&inst.get(Value))?))).collect();
    for inst in &mut draft.globals {
        let Some(&bytes) = inst.id.and_then(|id| by_id.get(&id)) else { continue };
        match inst.op() {
            Op::SpecConstantTrue | Op::SpecConstantFalse => {
                let is_true = bytes.iter().any(|&byte| byte != 0);
                inst.opcode = if is_true { Op::SpecConstantTrue } else { Op::SpecConstantFalse } as u16;
            }
            Op::SpecConstant if bytes.len().div_ceil(4) == inst.operands.len() => {
                let word = |part: &[u8]| part.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
                inst.operands = bytes.chunks(4).map(|part| Literal(word(part))).collect();
            }
            _ => return refuse("a specialisation constant has another size than its value"),
        }
    }
    draft.finish()
}
