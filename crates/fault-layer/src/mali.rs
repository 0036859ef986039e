//! Imitates what Arm's Mali driver is reported to do with an unresolved import: the build succeeds,
//! but lacks the kernels that reach the import.
//!
//! The loader's diagnosis is tested against this, so none of its code is used here. The real driver
//! says which imports it cannot resolve, and a separate search finds the kernels that reach them.

use std::collections::HashSet;

use rspirv::binary::Assemble;
use rspirv::dr::{Block, Builder, Instruction, Module, Operand};
use rspirv::spirv::{LinkageType, Op};

use crate::dispatch::{ask, driver, is_ok};

const CONTEXT_DEVICES: usize = 0x1081;
const BUILD_LOG: usize = 0x1183;

pub fn drop_what_does_not_link(context: usize, builder: &mut Builder) {
    // A driver may name only the first import that it misses.
    while let Some(log) = failure_log(context, builder.module_ref()) {
        let missed = imports_named_in(&log, builder.module_ref());
        if missed.is_empty() {
            return;
        }
        let module = builder.module_mut();
        let tainted = with_users(module, missed.clone());
        let is_spared = |function: &Operand| !function.id_ref_any().is_some_and(|id| tainted.contains(&id));
        module.entry_points.retain(|entry| is_spared(&entry.operands[1]));
        module.execution_modes.retain(|mode| is_spared(&mode.operands[0]));
        missed.into_iter().for_each(|import| define(builder, import));
    }
}

/// The real driver's log, if it does not build the module.
fn failure_log(context: usize, module: &Module) -> Option<String> {
    let words = module.assemble();
    let program = driver::clCreateProgramWithIL([context, words.as_ptr() as usize, words.len() * 4, 0]);
    let mut devices = [0usize; 8];
    driver::clGetContextInfo([
        context,
        CONTEXT_DEVICES,
        size_of_val(&devices),
        devices.as_mut_ptr() as usize,
        0,
    ]);
    let options = c"-cl-std=CL3.0".as_ptr() as usize;
    let is_built = is_ok(driver::clBuildProgram([program, 1, devices.as_ptr() as usize, options, 0, 0]));
    let log = ask(|size, out, needed| {
        driver::clGetProgramBuildInfo([program, devices[0], BUILD_LOG, size, out, needed])
    });
    driver::clReleaseProgram([program]);
    (!is_built).then_some(log)
}

/// The id and the name, if this decoration makes an import.
fn import(annotation: &Instruction) -> Option<(u32, &str)> {
    match &annotation.operands[..] {
        [Operand::IdRef(id), _, Operand::LiteralString(name), Operand::LinkageType(LinkageType::Import)] => {
            Some((*id, name))
        }
        _ => None,
    }
}

fn imports_named_in(log: &str, module: &Module) -> HashSet<u32> {
    let words: HashSet<&str> = log.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let imports = module.annotations.iter().filter_map(import);
    imports.filter(|(_, name)| words.contains(name)).map(|(id, _)| id).collect()
}

/// The given ids, and all functions and globals that lead to them.
fn with_users(module: &Module, mut tainted: HashSet<u32>) -> HashSet<u32> {
    loop {
        let uses_one = |instruction: &Instruction| {
            instruction.operands.iter().filter_map(Operand::id_ref_any).any(|id| tainted.contains(&id))
        };
        let globals = module.types_global_values.iter().filter(|global| uses_one(global));
        let functions = module.functions.iter().filter(|function| function.all_inst_iter().any(uses_one));
        let users =
            globals.filter_map(|global| global.result_id).chain(functions.filter_map(|found| found.def_id()));
        let new: Vec<u32> = users.filter(|id| !tainted.contains(id)).collect();
        if new.is_empty() {
            return tainted;
        }
        tainted.extend(new);
    }
}

/// Gives an import an empty definition, so that the real driver has nothing to complain of.
fn define(builder: &mut Builder, id: u32) {
    let label = builder.id();
    let module = builder.module_mut();
    module.annotations.retain(|annotation| import(annotation).is_none_or(|(imported, _)| imported != id));
    if let Some(position) = module.functions.iter().position(|function| function.def_id() == Some(id)) {
        let mut function = module.functions.remove(position);
        function.blocks.push(Block {
            label: Some(Instruction::new(Op::Label, None, Some(label), Vec::new())),
            instructions: vec![Instruction::new(Op::Unreachable, None, None, Vec::new())],
        });
        module.functions.push(function);
    }
}
