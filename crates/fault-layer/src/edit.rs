//! Changes a module on its way to the driver, so that the damage is in the real program, and in
//! any binary made from it.

use rspirv::binary::Assemble;
use rspirv::dr::{Builder, Instruction, Module, Operand};
use rspirv::spirv::{ExecutionModel, FunctionControl, Op};
use spvload::spirv::Spirv;

use crate::faults;

/// The edited words, if any fault concerns this module.
pub fn apply(scan: &Spirv<'_>) -> Option<Vec<u32>> {
    let unresolved = if faults::is_on("mali") { scan.unresolved() } else { Vec::new() };
    if unresolved.is_empty() && !faults::is_on("rename") && !faults::is_on("add") {
        return None;
    }
    let mut builder = Builder::new_from_module(rspirv::dr::load_bytes(scan.bytes()).ok()?);
    for import in &unresolved {
        define(&mut builder, import.symbol());
        import.chains().iter().for_each(|chain| remove_kernel(builder.module_mut(), chain.kernel()));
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

fn has_name(instruction: &Instruction, name: &str) -> bool {
    matches!(instruction.operands.get(2), Some(Operand::LiteralString(found)) if found == name)
}

/// Gives an import an empty definition, so that the real driver has nothing to complain of.
fn define(builder: &mut Builder, symbol: &str) {
    let label = builder.id();
    let module = builder.module_mut();
    let Some(position) = module.annotations.iter().position(|annotation| has_name(annotation, symbol)) else {
        return;
    };
    let id = module.annotations.remove(position).operands[0].id_ref_any();
    if let Some(position) = module.functions.iter().position(|function| function.def_id() == id) {
        let mut function = module.functions.remove(position);
        function.blocks.push(rspirv::dr::Block {
            label: Some(Instruction::new(Op::Label, None, Some(label), Vec::new())),
            instructions: vec![Instruction::new(Op::Unreachable, None, None, Vec::new())],
        });
        module.functions.push(function);
    }
}

fn remove_kernel(module: &mut Module, name: &str) {
    if let Some(position) = module.entry_points.iter().position(|entry| has_name(entry, name)) {
        let function = module.entry_points.remove(position).operands.swap_remove(1);
        module.execution_modes.retain(|mode| mode.operands[0] != function);
    }
}
