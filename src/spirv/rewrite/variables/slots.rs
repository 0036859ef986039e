//! Variables that are reached through slots. A generated kernel fills the slots and writes the
//! initial values, so running it again resets the variables.

use rspirv::spirv::{Decoration, ExecutionModel, Op, StorageClass};

use super::mover::Mover;
use super::{HostedVariable, with_users};
use crate::spirv::rewrite::draft::Operand::{Id, Literal};
use crate::spirv::rewrite::draft::{Draft, Function, Inst, string_operands};
use crate::spirv::rewrite::emit::Emitter;
use crate::spirv::rewrite::{Result, refuse};
use crate::spirv::{HashMap, HashSet, Linkage, Node, NodeKind, Spirv};

/// The generated kernel. Its one argument is an array of 64-bit addresses, one a variable.
pub(crate) const BIND_KERNEL: &str = "__spvload_bind_variables";

/// The rewritten module and its variables in the array's order, or `None` where there are none.
/// The memory must be zeroed before the generated kernel runs.
pub(crate) fn host_in_slots(
    module: &Spirv<'_>,
    is_metadata: fn(&str) -> bool,
) -> Result<Option<(Spirv<'static>, Vec<HostedVariable>)>> {
    let reached = module.reached_nodes();
    let is_eligible =
        |node: &Node| node.global && node.linkage != Linkage::Import && !is_metadata(&module.name_of(node));
    let mut seeds: Vec<u32> = Vec::new();
    for (node, &is_reached) in module.nodes().iter().zip(&reached) {
        if is_eligible(node) && (node.linkage == Linkage::Export || node.writable && is_reached) {
            seeds.push(node.id);
        }
    }
    if seeds.is_empty() {
        return Ok(None);
    }
    let mut draft = Draft::new(module)?;
    draft.require_known_instructions()?;
    if module.address_bits() != 64 {
        return refuse("it has 32-bit pointers");
    }

    let moving = with_users(&draft, seeds);
    let mut variables: Vec<(u32, HostedVariable)> = Vec::new();
    for (node, &is_reached) in module.nodes().iter().zip(&reached) {
        if node.kind != NodeKind::Variable || !moving.contains(&node.id) {
            continue;
        }
        match HostedVariable::of(module, node) {
            Some(variable) if is_eligible(node) => variables.push((node.id, variable)),
            _ if is_reached => {
                return refuse(format!("the variable {:?} cannot be moved", module.name_of(node)));
            }
            _ => {}
        }
    }
    rewrite(&mut draft, &moving, &variables)?;
    Ok(Some((draft.finish()?, variables.into_iter().map(|(_, variable)| variable).collect())))
}

fn rewrite(draft: &mut Draft, moving: &HashSet<u32>, variables: &[(u32, HostedVariable)]) -> Result<()> {
    let mut functions = std::mem::take(&mut draft.functions);
    let mut mover = Mover::new(draft, moving);
    let slots = declare_slots(&mut mover.emitter, variables);
    for function in &mut functions {
        mover.rewrite(function, &mut |emitter, variable| load_slot(emitter, &slots, variable))?;
    }
    functions.push(bind_kernel(&mut mover, &slots, variables)?);
    draft.functions = functions;
    draft.annotations.retain(|inst| inst.linkage().is_none() || !slots.contains_key(&inst.word(0)));
    draft.refresh_interfaces();
    Ok(())
}

/// Returns each variable's slot.
fn declare_slots(emitter: &mut Emitter<'_>, variables: &[(u32, HostedVariable)]) -> HashMap<u32, u32> {
    let address = emitter.integer(64);
    emitter.pointer(StorageClass::CrossWorkgroup, address);
    let zero = emitter.constant(64, 0);
    let numbered = variables.iter().enumerate();
    numbered.map(|(index, (variable, _))| (*variable, declare_slot(emitter, address, zero, index))).collect()
}

pub(super) fn declare_slot(emitter: &mut Emitter<'_>, address: u32, zero: u32, index: usize) -> u32 {
    let slot = emitter.variable(StorageClass::CrossWorkgroup, address, Some(zero));
    emitter.draft.decorate(slot, Decoration::Alignment, [Literal(8)]);
    let name = string_operands(format!("__spvload_slot_{index}").as_bytes());
    emitter.draft.names.push(Inst::new(Op::Name, [Id(slot)].into_iter().chain(name)));
    slot
}

/// Returns the kernel, and its one parameter.
pub(super) fn begin_bind_kernel(emitter: &mut Emitter<'_>) -> (u32, u32) {
    let address = emitter.integer(64);
    let array = emitter.pointer(StorageClass::CrossWorkgroup, address);
    let void = emitter.declare(Inst::new(Op::TypeVoid, []));
    let signature = emitter.signature([void, array]);
    let kernel = emitter.value(Op::Function, void, &[Literal(0), Id(signature)]);
    let addresses = emitter.value(Op::FunctionParameter, array, &[]);
    emitter.first_block();
    (kernel, addresses)
}

pub(super) fn end_bind_kernel(emitter: &mut Emitter<'_>, kernel: u32) -> Function {
    emitter.statement(Op::Return, &[]);
    emitter.statement(Op::FunctionEnd, &[]);
    let head = [Literal(ExecutionModel::Kernel as u32), Id(kernel)];
    let name = string_operands(BIND_KERNEL.as_bytes());
    emitter.draft.entry_points.push(Inst::new(Op::EntryPoint, head.into_iter().chain(name)));
    emitter.take_code()
}

fn load_slot(emitter: &mut Emitter<'_>, slots: &HashMap<u32, u32>, variable: u32) -> Option<u32> {
    let (slot, address) = (*slots.get(&variable)?, emitter.integer(64));
    Some(emitter.value(Op::Load, address, &[Id(slot)]))
}

fn bind_kernel(
    mover: &mut Mover<'_>,
    slots: &HashMap<u32, u32>,
    variables: &[(u32, HostedVariable)],
) -> Result<Function> {
    let emitter = &mut mover.emitter;
    let ((kernel, addresses), address) = (begin_bind_kernel(emitter), emitter.integer(64));
    let array = emitter.pointer(StorageClass::CrossWorkgroup, address);
    for (index, (variable, _)) in variables.iter().enumerate() {
        let index = emitter.constant(64, index as u64);
        let cell = emitter.value(Op::InBoundsPtrAccessChain, array, &[Id(addresses), Id(index)]);
        let value = emitter.value(Op::Load, address, &[Id(cell)]);
        emitter.statement(Op::Store, &[Id(slots[variable]), Id(value)]);
    }

    let blank = emitter.draft.globals.iter().filter(|inst| matches!(inst.op(), Op::ConstantNull | Op::Undef));
    let blank: HashSet<u32> = blank.filter_map(|inst| inst.id).collect();
    mover.values.clear();
    for (variable, layout) in variables {
        let initialiser = mover.moving.get(variable).and_then(Inst::initialiser);
        let Some(initialiser) = initialiser.filter(|id| !blank.contains(id)) else { continue };
        for id in [*variable, initialiser] {
            mover.compute(id, &mut |emitter, variable| load_slot(emitter, slots, variable))?;
        }
        let Some(&storage) = mover.values.get(variable) else { continue };
        if let Some(&value) = mover.values.get(&initialiser) {
            mover.emitter.statement(Op::Store, &[Id(storage), Id(value)]);
        } else {
            // The old variable is never written again, so it keeps the initial bytes.
            let size = mover.emitter.constant(64, layout.size as u64);
            mover.emitter.statement(Op::CopyMemorySized, &[Id(storage), Id(*variable), Id(size)]);
        }
    }
    Ok(end_bind_kernel(&mut mover.emitter, kernel))
}
