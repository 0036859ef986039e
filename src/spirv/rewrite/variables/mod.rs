//! Moves program-scope variables into memory that the host allocates.
//!
//! OpenCL gives a host no way to reach such a variable, and some devices have none at all. After
//! this rewrite, code finds each variable's address in one of two ways:
//!
//! - In a *slot*, which is a program-scope variable that a generated kernel fills. Kernels keep
//!   their arguments, so a host may launch from the program by itself.
//! - In a *table*, which kernels take as a hidden last argument. The module is left with no
//!   variables, so that its kernels can part, and the host writes the initial values. For many or
//!   large variables, which slots are slow for, one slot may hold the table's address instead.

mod dynamic_shared;
mod holders;
mod initial;
mod mover;
mod passing;
mod slots;
mod table;

pub(crate) use dynamic_shared::pass_dynamic_shared_memory;
pub(crate) use initial::Initial;
pub(crate) use slots::{BIND_KERNEL, host_in_slots};
pub(crate) use table::{Route, Table, Wanted};

use super::draft::Draft;
use super::{Result, refuse};
use crate::spirv::{HashMap, HashSet, Linkage, Node, Spirv};
use mover::Mover;

#[derive(Clone)]
pub(crate) struct HostedVariable {
    pub name: String,
    /// Whether the host may ask for it by that name.
    pub is_exposed: bool,
    pub size: usize,
    pub alignment: usize,
}

impl HostedVariable {
    fn of(module: &Spirv<'_>, node: &Node) -> Option<Self> {
        let layout = node.layout.filter(|_| node.global && node.linkage != Linkage::Import)?;
        let (name, is_exposed) = (module.name_of(node).into_owned(), node.linkage == Linkage::Export);
        Some(Self { name, is_exposed, size: layout.size, alignment: layout.alignment })
    }
}

/// Computes the given constants, and all that is made from them, in each function that uses them.
pub(super) fn expand_constants(draft: &mut Draft, constants: Vec<u32>) -> Result<()> {
    let expanded = with_users(draft, constants);
    if draft.globals.iter().any(|inst| inst.is_variable() && inst.id.is_some_and(|id| expanded.contains(&id)))
    {
        return refuse("a variable starts with a generic pointer");
    }
    let mut functions = std::mem::take(&mut draft.functions);
    let mut mover = Mover::new(draft, &expanded);
    for function in &mut functions {
        mover.rewrite(function, &mut |_, _| None)?;
    }
    draft.functions = functions;
    draft.remove_definitions(&expanded);
    Ok(())
}

/// The given globals, and all globals that refer to them, however indirectly. A variable whose
/// initialiser holds a moved one's address must move too, since that address is not known yet.
fn with_users(draft: &Draft, mut pending: Vec<u32>) -> HashSet<u32> {
    let mut users: HashMap<u32, Vec<u32>> = HashMap::default();
    for inst in draft.globals.iter().filter(|inst| !inst.is_type()) {
        inst.references().skip(1).for_each(|part| users.entry(part).or_default().extend(inst.id));
    }
    let mut found: HashSet<u32> = HashSet::default();
    while let Some(id) = pending.pop() {
        if found.insert(id) {
            pending.extend(users.get(&id).into_iter().flatten());
        }
    }
    found
}
