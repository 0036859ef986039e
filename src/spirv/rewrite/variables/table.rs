//! Variables that are reached through a table.
//!
//! The table has a 64-bit entry for each variable: its distance in bytes from the table's own
//! start, wrapping around. So the variables may be allocations of their own, or lie behind the
//! table in one buffer whose address the host cannot know.

use rspirv::spirv::{Op, StorageClass};

use super::initial::{Evaluator, Initial};
use super::mover::Mover;
use super::slots::{begin_bind_kernel, declare_slot, end_bind_kernel};
use super::{HostedVariable, with_users};
use crate::spirv::rewrite::draft::Operand::Id;
use crate::spirv::rewrite::draft::{Draft, Inst};
use crate::spirv::rewrite::edits::is_kernel;
use crate::spirv::rewrite::emit::Emitter;
use crate::spirv::rewrite::{Result, refuse};
use crate::spirv::{HashMap, HashSet, Linkage, Node, NodeKind, Spirv};

pub(crate) struct Table {
    pub variables: Vec<(HostedVariable, Initial)>,
    /// For each kernel, whether it uses the table.
    pub users: Vec<bool>,
    pub route: Route,
}

/// How kernels learn where the table is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Argument,
    /// A generated kernel, which takes the table, keeps its address in a program-scope variable.
    Slot,
}

/// Which variables move.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    /// Whether the host may ask for a variable of this name, so that it moves even if it is unused.
    pub is_exposed: fn(&str) -> bool,
    /// Whether those that are only read move too. Otherwise the device must have global variables.
    pub constants: bool,
    pub route: Route,
}

impl Draft {
    /// `module` is what this draft was made from. It gives `None` where no variable has to move.
    pub(crate) fn host_in_table(&mut self, module: &Spirv<'_>, wanted: Wanted) -> Result<Option<Table>> {
        let is_exposed =
            |node: &Node| node.linkage == Linkage::Export && (wanted.is_exposed)(&module.name_of(node));
        let globals: Vec<&Node> =
            module.nodes().iter().filter(|node| node.global && node.linkage != Linkage::Import).collect();
        if globals.is_empty() {
            return Ok(None);
        }
        let exposed: Vec<u32> = globals.iter().filter(|node| is_exposed(node)).map(|node| node.id).collect();
        let needed = self.reached(exposed);
        let must_move = |node: &&&Node| {
            needed.contains(&node.id) && (node.writable || wanted.constants || is_exposed(node))
        };
        let seeds: Vec<u32> = globals.iter().filter(must_move).map(|node| node.id).collect();
        if seeds.is_empty() {
            return Ok(None);
        }
        self.require_known_instructions()?;
        if module.address_bits() != 64 {
            return refuse("it has 32-bit pointers");
        }
        self.keep_only(&needed);

        // The host writes the initialisers, so it must know every address that they hold.
        let mut moving = with_users(self, seeds);
        let declarations = self.declarations();
        loop {
            let pointed_to = variables_behind(&moving, &declarations);
            if pointed_to.is_empty() {
                break;
            }
            moving.extend(with_users(self, pointed_to));
        }
        let nodes: Vec<&Node> = module
            .nodes()
            .iter()
            .filter(|node| node.kind == NodeKind::Variable && moving.contains(&node.id))
            .collect();
        let positions: HashMap<u32, usize> =
            nodes.iter().enumerate().map(|(position, node)| (node.id, position)).collect();
        let mut evaluator = Evaluator::new(self, module, &declarations, &positions);
        let mut variables: Vec<(HostedVariable, Initial)> = Vec::new();
        for node in nodes {
            let name = module.name_of(node);
            let Some(mut variable) = HostedVariable::of(module, node) else {
                return refuse(format!(
                    "a variable starts with the address of {name:?}, which is not in global memory"
                ));
            };
            let Some(initial) = evaluator.initial_value(node.id, variable.size) else {
                return refuse(format!("the initial value of {name:?} is not understood"));
            };
            variable.is_exposed = is_exposed(node);
            variables.push((variable, initial));
        }

        let users = match wanted.route {
            Route::Argument => self.pass_down(
                &moving,
                |mover| {
                    let entry = mover.emitter.integer(64);
                    mover.emitter.pointer(StorageClass::CrossWorkgroup, entry)
                },
                |emitter, table, variable| Some(look_up(emitter, table, *positions.get(&variable)?)),
            )?,
            Route::Slot => self.keep_table_in_slot(&moving, &positions)?,
        };
        self.remove_definitions(&moving);
        self.keep_only(&self.reached([]));
        self.refresh_interfaces();
        let kernels = self.entry_points.iter().filter(|entry| is_kernel(entry));
        Ok(Some(Table {
            variables,
            users: kernels.map(|entry| users.contains(&entry.word(1))).collect(),
            route: wanted.route,
        }))
    }

    /// Returns the functions that lead to something `moving`.
    fn keep_table_in_slot(
        &mut self,
        moving: &HashSet<u32>,
        positions: &HashMap<u32, usize>,
    ) -> Result<HashSet<u32>> {
        let users = self.functions_leading_to(moving);
        let mut functions = std::mem::take(&mut self.functions);
        let mut mover = Mover::new(self, moving);
        let (address, zero) = (mover.emitter.integer(64), mover.emitter.constant(64, 0));
        let pointer = mover.emitter.pointer(StorageClass::CrossWorkgroup, address);
        let slot = declare_slot(&mut mover.emitter, address, zero, 0);
        for function in &mut functions {
            mover.rewrite(function, &mut |emitter, variable| {
                let (position, start) =
                    (*positions.get(&variable)?, emitter.value(Op::Load, address, &[Id(slot)]));
                let table = emitter.value(Op::ConvertUToPtr, pointer, &[Id(start)]);
                Some(look_up(emitter, table, position))
            })?;
        }
        let (kernel, table) = begin_bind_kernel(&mut mover.emitter);
        let start = mover.emitter.value(Op::ConvertPtrToU, address, &[Id(table)]);
        mover.emitter.statement(Op::Store, &[Id(slot), Id(start)]);
        functions.push(end_bind_kernel(&mut mover.emitter, kernel));
        self.functions = functions;
        Ok(users)
    }
}

/// The variables that are not moving yet, and whose addresses a moving variable starts with.
fn variables_behind(moving: &HashSet<u32>, declarations: &HashMap<u32, Inst>) -> Vec<u32> {
    let mut pending: Vec<u32> = moving.iter().filter_map(|id| declarations.get(id)?.initialiser()).collect();
    let (mut seen, mut found) = (HashSet::<u32>::default(), Vec::<u32>::new());
    while let Some(id) = pending.pop() {
        let Some(inst) = declarations.get(&id).filter(|_| seen.insert(id)) else { continue };
        if inst.is_variable() && !moving.contains(&id) {
            found.push(id);
        }
        pending.extend(inst.references().skip(1));
    }
    found
}

fn look_up(emitter: &mut Emitter<'_>, table: u32, position: usize) -> u32 {
    let (integer, position) = (emitter.integer(64), emitter.constant(64, position as u64));
    let pointer = emitter.pointer(StorageClass::CrossWorkgroup, integer);
    let entry = emitter.value(Op::InBoundsPtrAccessChain, pointer, &[Id(table), Id(position)]);
    let distance = emitter.value(Op::Load, integer, &[Id(entry)]);
    let start = emitter.value(Op::ConvertPtrToU, integer, &[Id(table)]);
    emitter.value(Op::IAdd, integer, &[Id(start), Id(distance)])
}
