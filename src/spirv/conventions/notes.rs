//! chipStar's notes to the runtime: constant variables that say how kernels take their arguments.

use std::collections::HashMap;

use crate::spirv::ir::{Result, refuse};
use crate::spirv::{ArgumentKind, KernelInfo, Node, NodeKind, Spirv};

const SPILLED_ARGUMENTS: &str = "__chip_spilled_args_";
const HIDDEN_ARGUMENTS: &str = "__chip_gvararg_";
pub(super) const NO_INDIRECT_ACCESS: &str = "__chip_module_has_no_IGBAs";

pub(super) fn is_note(name: &str) -> bool {
    name.starts_with(SPILLED_ARGUMENTS) || name.starts_with(HIDDEN_ARGUMENTS) || name == NO_INDIRECT_ACCESS
}

/// The variables that are only notes.
pub(crate) fn note_variables<'a>(module: &'a Spirv<'_>) -> impl Iterator<Item = &'a Node> {
    module.nodes().iter().filter(|node| node.kind == NodeKind::Variable && is_note(&module.name_of(node)))
}

#[derive(Clone, Default)]
pub(super) struct Notes {
    /// By kernel: the positions and sizes of spilled arguments.
    pub spilled: HashMap<usize, Vec<(usize, usize)>>,
    /// By kernel: the variables whose addresses it takes as its last arguments.
    pub hidden: HashMap<usize, Vec<String>>,
    /// The compiler has proved that no kernel follows a pointer that is stored in memory.
    pub no_indirect_access: bool,
}

impl Notes {
    pub fn read(module: &Spirv<'_>) -> Result<Self> {
        let mut notes = Self::default();
        for variable in note_variables(module) {
            let (name, values) = (module.name_of(variable), module.initial_integers(variable));
            let kernel_after = |prefix: &str| module.kernel_index(name.strip_prefix(prefix)?);
            let misfit = || refuse(format!("{name} does not fit its kernel's arguments"));
            if let Some(kernel) = kernel_after(SPILLED_ARGUMENTS) {
                let Some(spilled) = read_spilled(&module.kernels()[kernel], &values) else { return misfit() };
                notes.spilled.insert(kernel, spilled);
            } else if let Some(kernel) = kernel_after(HIDDEN_ARGUMENTS) {
                let Some(hidden) = read_hidden(&module.kernels()[kernel], &values) else { return misfit() };
                notes.hidden.insert(kernel, hidden);
            } else if name == NO_INDIRECT_ACCESS {
                notes.no_indirect_access = values.first().is_some_and(|&value| value != 0);
            }
        }
        Ok(notes)
    }
}

/// Each entry has an argument's position in its low 16 bits, and the size in the next 16.
fn read_spilled(kernel: &KernelInfo, entries: &[u64]) -> Option<Vec<(usize, usize)>> {
    let mut spilled: Vec<(usize, usize)> = Vec::new();
    for &entry in entries {
        let (position, noted_size) = (usize::from(entry as u16), (entry >> 16) as u16);
        let argument = kernel.arguments().get(position)?;
        // A size of 64 KiB or more has wrapped around. The pointer's type still has all of it.
        let size = match argument.pointee {
            Some(layout) if layout.size as u16 == noted_size => layout.size,
            _ => noted_size.into(),
        };
        if size == 0 || argument.kind() != ArgumentKind::Pointer {
            return None;
        }
        spilled.push((position, size));
    }
    if spilled.is_empty() { None } else { Some(spilled) }
}

/// The values are the bytes of names, with a NUL after each.
fn read_hidden(kernel: &KernelInfo, values: &[u64]) -> Option<Vec<String>> {
    let bytes: Vec<u8> = values.iter().map(|&byte| byte as u8).collect();
    let names = bytes.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    let names: Vec<String> = names.map(|name| String::from_utf8_lossy(name).into_owned()).collect();
    let first = kernel.arguments().len().checked_sub(names.len())?;
    let are_pointers =
        kernel.arguments()[first..].iter().all(|argument| argument.kind() == ArgumentKind::Pointer);
    are_pointers.then_some(names)
}
