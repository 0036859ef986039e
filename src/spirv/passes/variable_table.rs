//! Moves program-scope variables into memory that the host allocates. OpenCL gives a host no way to
//! reach such a variable, and some devices have none at all.
//!
//! Afterwards, code that used `&counter` computes `table + table[position of counter]`.

use super::prelude::*;
use crate::spirv::analysis::initial::Evaluator;
use crate::spirv::conventions::{BIND_KERNEL, is_metadata};
use crate::spirv::edit::mover::Mover;
use crate::spirv::variables::{HostedVariable, Route, Table};
use crate::spirv::{Linkage, Node, NodeKind};

pub const PASS: Pass = Pass {
    name: "variable-table",
    reason: "such a variable kills the driver, or does not keep its value",
    rewrite: "keep the variables in the host's memory, and pass kernels their addresses as a hidden argument",
    concerns: |module| module.nodes().iter().any(|node| node.global),
    is_noticeable: true,
    tolerates_unknown: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let needed = work.draft.uses().needed(exposed_variables(work));
    // A device that has program-scope variables can keep those that are only read.
    let must_move = |node: &&Node| {
        needed.contains(&node.id)
            && (node.writable || !work.facts.has_global_variables || is_exposed(work, node))
    };
    let seeds: Vec<u32> = defined_variables(work).filter(must_move).map(|node| node.id).collect();
    if seeds.is_empty() {
        return Ok(false);
    }
    // Such a device also runs the module as it is, if the variables cannot be moved.
    let untouched = work.facts.has_global_variables.then(|| work.draft.clone());
    let table = move_variables(work, seeds);
    match (&table, untouched) {
        (Ok(_), _) => {}
        (Err(_), Some(untouched)) => *work.draft = untouched,
        (Err(why), None) => return Err(why.clone()),
    }
    Ok(work.table.insert(table).is_ok())
}

fn defined_variables<'a>(work: &Work<'a>) -> impl Iterator<Item = &'a Node> + use<'a> {
    work.original.nodes().iter().filter(|node| node.global && node.linkage != Linkage::Import)
}

/// Whether the host may ask for a variable, so that it must stay even if no kernel uses it.
fn is_exposed(work: &Work<'_>, node: &Node) -> bool {
    work.facts.exposes_variables
        && node.linkage == Linkage::Export
        && !is_metadata(&work.original.name_of(node))
}

fn exposed_variables(work: &Work<'_>) -> Vec<u32> {
    defined_variables(work).filter(|node| is_exposed(work, node)).map(|node| node.id).collect()
}

fn move_variables(work: &mut Work<'_>, seeds: Vec<u32>) -> Result<Table> {
    let (module, route) = (work.original, work.facts.route);
    work.draft.require_known_instructions()?;
    if module.address_bits() != 64 {
        return refuse("it has 32-bit pointers");
    }
    let needed = work.draft.uses().needed(exposed_variables(work));
    work.draft.keep_only(&needed);

    let moving = all_that_moves(work, seeds);
    let nodes =
        || module.nodes().iter().filter(|node| node.kind == NodeKind::Variable && moving.contains(&node.id));
    let positions: HashMap<u32, usize> =
        nodes().enumerate().map(|(position, node)| (node.id, position)).collect();
    let (types, users) = (work.draft.types(), work.draft.uses().leading_to(moving.iter().copied()));
    let mut evaluator = Evaluator::new(&work.draft, module, &types, &positions);
    let (mut variables, mut left_to_device) = (Vec::<HostedVariable>::new(), Vec::<u32>::new());
    for node in nodes() {
        let name = module.name_of(node).into_owned();
        let Some(layout) = node.layout.filter(|_| node.global && node.linkage != Linkage::Import) else {
            return refuse(format!(
                "{name:?} starts with the address of a variable, and is not in global memory"
            ));
        };
        // The host cannot know some values, such as a function's address. The bind kernel can.
        let initial = evaluator.initial_value(node.id, layout.size);
        match route {
            _ if initial.is_some() => {}
            Route::Slot => left_to_device.push(node.id),
            Route::Argument => {
                return refuse(format!(
                    "the initial value of {name:?} is not understood, or points to what is not in global memory"
                ));
            }
        }
        let (is_exposed, initial) = (is_exposed(work, node), initial.unwrap_or_default());
        variables.push(HostedVariable {
            name,
            is_exposed,
            size: layout.size,
            alignment: layout.alignment,
            initial,
        });
    }

    let draft = &mut work.draft;
    match route {
        Route::Argument => draft.pass_down(
            &moving,
            |mover| table_type(&mut mover.emitter),
            |emitter, table, variable| Some(look_up(emitter, table, *positions.get(&variable)?)),
        )?,
        Route::Slot => keep_table_in_slot(draft, &moving, &positions, &left_to_device)?,
    }
    draft.remove_definitions(&moving);
    let needed = draft.uses().needed([]);
    draft.keep_only(&needed);
    draft.refresh_interfaces();
    let users = draft.kernels().map(|entry| users.contains(&entry.get(Callee))).collect();
    Ok(Table { variables, users, route })
}

/// The host writes the initial values, so it must know every address that they hold. So a
/// variable moves if it starts with a moving one's address, or if a moving one starts with its.
fn all_that_moves(work: &Work<'_>, seeds: Vec<u32>) -> HashSet<u32> {
    let (uses, movable) =
        (work.draft.uses(), defined_variables(work).map(|node| node.id).collect::<HashSet<u32>>());
    let mut moving = uses.with_dependent_globals(seeds);
    loop {
        let variables = moving.iter().copied().filter(|id| movable.contains(id));
        let mut pointed_to = uses.reached(variables, |id| !uses.is_function(id));
        pointed_to.retain(|id| movable.contains(id) && !moving.contains(id));
        if pointed_to.is_empty() {
            return moving;
        }
        moving.extend(uses.with_dependent_globals(pointed_to));
    }
}

/// Adds the bind kernel, which takes the table. It also initialises the variables `left_to_device`.
fn keep_table_in_slot(
    draft: &mut Draft,
    moving: &HashSet<u32>,
    positions: &HashMap<u32, usize>,
    left_to_device: &[u32],
) -> Result<()> {
    let mut functions = std::mem::take(&mut draft.functions);
    let mut mover = Mover::new(draft, moving);
    let emitter = &mut mover.emitter;
    let (address, zero, pointer) = (emitter.integer(64), emitter.constant(64, 0), table_type(emitter));
    let slot = emitter.variable(StorageClass::CrossWorkgroup, address, Some(zero));
    emitter.draft.decorate(slot, Decoration::Alignment, [Literal(8)]);
    emitter.name(slot, "__spvload_slot_0");
    let mut find = |emitter: &mut Emitter<'_>, variable: u32| {
        let (position, start) = (*positions.get(&variable)?, emitter.value(Op::Load, address, &[Id(slot)]));
        let table = emitter.value(Op::ConvertUToPtr, pointer, &[Id(start)]);
        Some(look_up(emitter, table, position))
    };
    for function in &mut functions {
        mover.rewrite(function, &mut find)?;
    }
    mover.emitter.draft.functions = functions;

    let void = mover.emitter.void();
    let (kernel, table) = mover.emitter.begin_function(void, &[pointer]);
    let start = mover.emitter.value(Op::ConvertPtrToU, address, &[Id(table[0])]);
    mover.emitter.statement(Op::Store, &[Id(slot), Id(start)]);
    mover.values.clear();
    for &variable in left_to_device {
        let initialiser = mover.moving.get(&variable).map_or(0, |declaration| declaration.get(Initialiser));
        let operands = [Id(mover.compute(variable, &mut find)?), Id(mover.compute(initialiser, &mut find)?)];
        mover.emitter.statement(Op::Store, &operands);
    }
    mover.emitter.end_kernel(kernel, BIND_KERNEL);
    Ok(())
}

fn table_type(emitter: &mut Emitter<'_>) -> u32 {
    let entry = emitter.integer(64);
    emitter.pointer(StorageClass::CrossWorkgroup, entry)
}

fn look_up(emitter: &mut Emitter<'_>, table: u32, position: usize) -> u32 {
    let (integer, position, pointer) =
        (emitter.integer(64), emitter.constant(64, position as u64), table_type(emitter));
    let entry = emitter.value(Op::InBoundsPtrAccessChain, pointer, &[Id(table), Id(position)]);
    let distance = emitter.value(Op::Load, integer, &[Id(entry)]);
    let start = emitter.value(Op::ConvertPtrToU, integer, &[Id(table)]);
    emitter.value(Op::IAdd, integer, &[Id(start), Id(distance)])
}
