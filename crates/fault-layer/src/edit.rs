//! Changes a module on its way to the driver, so that the damage is in the real program, and in
//! any binary made from it.

use rspirv::binary::Assemble;
use rspirv::dr::{Builder, Operand};
use rspirv::spirv::{ExecutionModel, FunctionControl, Op};

use crate::{faults, mali};

/// The names of a module's entry points.
pub fn kernel_names(module: &[u8]) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    let mut rest = module.get(20..).unwrap_or_default();
    while let Some(&[op_low, op_high, count_low, count_high]) = rest.first_chunk() {
        let length = 4 * usize::from(u16::from_le_bytes([count_low, count_high]));
        let Some((instruction, after)) = rest.split_at_checked(length.max(4)) else { break };
        if u16::from_le_bytes([op_low, op_high]) == Op::EntryPoint as u16 {
            let name = instruction.get(12..).unwrap_or_default().split(|&byte| byte == 0).next();
            names.push(String::from_utf8_lossy(name.unwrap_or_default()).into_owned());
        }
        rest = after;
    }
    names
}

/// The edited words, if any fault concerns this module.
pub fn apply(context: usize, module: &[u8]) -> Option<Vec<u32>> {
    if !["mali", "rename", "add"].into_iter().any(faults::is_on) {
        return None;
    }
    let mut builder = Builder::new_from_module(rspirv::dr::load_bytes(module).ok()?);
    if faults::is_on("mali") {
        mali::drop_what_does_not_link(context, &mut builder);
    }
    for entry in &mut builder.module_mut().entry_points {
        if let Operand::LiteralString(name) = &mut entry.operands[2]
            && faults::names("rename", name)
        {
            name.push_str(".1");
        }
    }
    for name in faults::values("add") {
        let void = builder.type_void();
        let signature = builder.type_function(void, []);
        let function = builder.begin_function(void, None, FunctionControl::NONE, signature).ok()?;
        builder.begin_block(None).and_then(|_| builder.ret()).and_then(|()| builder.end_function()).ok()?;
        builder.entry_point(ExecutionModel::Kernel, function, name, []);
    }
    Some(builder.module().assemble())
}
