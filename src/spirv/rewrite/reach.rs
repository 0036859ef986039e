//! What a draft's kernels reach, and removing the rest.

use rspirv::spirv::{LinkageType, Op, StorageClass};

use super::draft::{Draft, Inst, Operand, function_id};
use crate::spirv::{HashMap, HashSet};

/// The ids in `wanted`, and all that lead to one. Each of `uses` is a user, and what it uses.
pub(super) fn leading_to(wanted: &HashSet<u32>, uses: impl Iterator<Item = (u32, u32)>) -> HashSet<u32> {
    let mut users: HashMap<u32, Vec<u32>> = HashMap::default();
    for (user, used) in uses {
        users.entry(used).or_default().push(user);
    }
    let (mut leading, mut pending) = (wanted.clone(), Vec::from_iter(wanted.iter().copied()));
    while let Some(id) = pending.pop() {
        pending.extend(users.get(&id).into_iter().flatten().filter(|&&user| leading.insert(user)));
    }
    leading
}

impl Draft {
    /// The declarations and functions that the entry points, or `roots`, lead to.
    pub(super) fn reached(&self, roots: impl IntoIterator<Item = u32>) -> HashSet<u32> {
        let mut definitions: HashMap<u32, &[Inst]> = HashMap::default();
        definitions
            .extend(self.globals.iter().filter_map(|inst| Some((inst.id?, std::slice::from_ref(inst)))));
        definitions
            .extend(self.functions.iter().map(|function| (function_id(function), function.as_slice())));

        let mut pending: Vec<u32> = roots.into_iter().collect();
        pending.extend(self.entry_points.iter().map(|entry| entry.word(1)));
        pending.extend(self.modes.iter().flat_map(Inst::references));
        pending.extend(self.annotations.iter().flat_map(|inst| inst.references().skip(1)));
        // A host may set these, whether or not they are used.
        let is_specialisable = |inst: &&Inst| {
            matches!(inst.op(), Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse)
        };
        pending.extend(self.globals.iter().filter(is_specialisable).filter_map(|inst| inst.id));

        let mut reached: HashSet<u32> = HashSet::default();
        while let Some(id) = pending.pop() {
            if let Some(definition) = definitions.get(&id)
                && reached.insert(id)
            {
                pending.extend(definition.iter().flat_map(Inst::references));
            }
        }
        reached
    }

    /// Removes all that no kernel reaches, if that includes a global variable or an import.
    pub(crate) fn drop_unreached(&mut self) -> bool {
        if self.unknown_opcode.is_some() {
            return false;
        }
        let reached = self.reached([]);
        if self.global_variables().chain(self.imports()).all(|id| reached.contains(&id)) {
            return false;
        }
        self.keep_only(&reached);
        true
    }

    /// Removes the global variables that are assigned and never used otherwise, with those stores.
    pub(crate) fn drop_unread_variables(&mut self) -> bool {
        if self.unknown_opcode.is_some() {
            return false;
        }
        let (mut stored, mut used): (HashSet<u32>, HashSet<u32>) = Default::default();
        for inst in self.code() {
            let mut references = inst.references();
            if inst.op() == Op::Store {
                stored.extend(references.next());
            }
            used.extend(references);
        }
        // Without a definition the module is broken, and must still be found so.
        used.extend(self.imports());
        let unread: HashSet<u32> =
            self.global_variables().filter(|id| stored.contains(id) && !used.contains(id)).collect();
        if unread.is_empty() {
            return false;
        }
        for function in &mut self.functions {
            function.retain(|inst| inst.op() != Op::Store || !unread.contains(&inst.word(0)));
        }
        self.drop_debug_sets();
        self.remove_definitions(&unread);
        true
    }

    fn global_variables(&self) -> impl Iterator<Item = u32> {
        let is_global = |inst: &&Inst| inst.is_variable() && inst.is_in(StorageClass::CrossWorkgroup);
        self.globals.iter().filter(is_global).filter_map(|inst| inst.id)
    }

    fn imports(&self) -> impl Iterator<Item = u32> {
        let is_import =
            |inst: &&Inst| inst.linkage().is_some_and(|(_, kind)| kind == Some(LinkageType::Import));
        self.annotations.iter().filter(is_import).map(|inst| inst.word(0))
    }

    pub(super) fn keep_only(&mut self, kept: &HashSet<u32>) {
        // Debug information may name anything, and its operands are not known.
        self.drop_debug_sets();
        let defined = self
            .globals
            .iter()
            .filter_map(|inst| inst.id)
            .chain(self.functions.iter().map(|f| function_id(f)));
        let unwanted: HashSet<u32> = defined.filter(|id| !kept.contains(id)).collect();
        self.remove_definitions(&unwanted);
    }

    /// Removes definitions, with all that is said about them and about what is inside them.
    pub(super) fn remove_definitions(&mut self, ids: &HashSet<u32>) {
        self.remove_annotations(ids);
        self.functions.retain(|function| !ids.contains(&function_id(function)));
        self.sets.retain(|set| !set.id.is_some_and(|id| ids.contains(&id)));
        self.globals.retain(|inst| match inst.id {
            Some(id) => !ids.contains(&id),
            None => inst.op() != Op::TypeForwardPointer || !ids.contains(&inst.word(0)),
        });
        for entry in &mut self.entry_points {
            // The function comes before the name, and the variables after it.
            let mut position = 0..;
            entry.operands.retain(|operand| {
                position.next() == Some(1) || !matches!(operand, Operand::Id(id) if ids.contains(id))
            });
        }
    }

    /// Removes the names and decorations of these ids, and of what is inside those that are functions.
    pub(super) fn remove_annotations(&mut self, ids: &HashSet<u32>) {
        let functions = self.functions.iter().filter(|function| ids.contains(&function_id(function)));
        let inside: HashSet<u32> = functions.flatten().filter_map(|inst| inst.id).collect();
        let is_kept = |inst: &Inst| !ids.contains(&inst.word(0)) && !inside.contains(&inst.word(0));
        self.names.retain(is_kept);
        self.annotations.retain(is_kept);
    }
}
