//! Which declarations and functions refer to which. All reachability in a draft is computed here.

use std::slice;

use rspirv::spirv::Op;

use crate::spirv::ir::Field::Callee;
use crate::spirv::ir::{Draft, Inst, function_id};
use crate::spirv::{HashMap, HashSet};

pub struct Uses {
    /// For each definition, the other definitions that it refers to, in the order of first use.
    used: HashMap<u32, Vec<u32>>,
    /// Each definition that is used, paired with a user, and sorted.
    users: Vec<(u32, u32)>,
    functions: HashSet<u32>,
    /// What must stay even if no code refers to it.
    roots: Vec<u32>,
}

impl Uses {
    pub fn of(draft: &Draft) -> Self {
        let declarations = draft.globals.iter().chain(&draft.alias_scopes).map(slice::from_ref);
        let definitions = declarations.chain(draft.functions.iter().map(Vec::as_slice));
        let mut last_user: HashMap<u32, u32> =
            definitions.clone().map(|code| (function_id(code), 0)).collect();
        let (mut used, mut users) = (HashMap::<u32, Vec<u32>>::default(), Vec::<(u32, u32)>::new());
        for code in definitions.filter(|code| code[0].id.is_some()) {
            let user = function_id(code);
            let is_new =
                |id: &u32| last_user.get_mut(id).is_some_and(|last| std::mem::replace(last, user) != user);
            let parts: Vec<u32> = code.iter().flat_map(Inst::references).filter(is_new).collect();
            users.extend(parts.iter().map(|&part| (part, user)));
            used.insert(user, parts);
        }
        users.sort_unstable();

        let mut roots: Vec<u32> = draft.entry_points.iter().map(|entry| entry.get(Callee)).collect();
        roots.extend(draft.modes.iter().flat_map(Inst::references));
        roots.extend(draft.annotations.iter().flat_map(|inst| inst.references().skip(1)));
        // A host may set a specialisation constant whether or not it is used.
        let is_specialisable = |inst: &&Inst| {
            matches!(inst.op(), Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse)
        };
        roots.extend(draft.globals.iter().filter(is_specialisable).filter_map(|inst| inst.id));
        Self { used, users, functions: draft.functions.iter().map(|code| function_id(code)).collect(), roots }
    }

    /// What the entry points need, with `others` and what those need.
    pub fn needed(&self, others: impl IntoIterator<Item = u32>) -> HashSet<u32> {
        self.reached(self.roots.iter().copied().chain(others), |_| true).into_iter().collect()
    }

    /// The starts and all that they lead to, depth first. The walk enters only ids that are `allowed`.
    pub fn reached(&self, starts: impl IntoIterator<Item = u32>, allowed: impl Fn(u32) -> bool) -> Vec<u32> {
        walk(starts, |id| {
            self.used.get(&id).into_iter().flatten().rev().copied().filter(|&part| allowed(part))
        })
    }

    /// The targets, and all that leads to one of them.
    pub fn leading_to(&self, targets: impl IntoIterator<Item = u32>) -> HashSet<u32> {
        walk(targets, |id| self.users_of(id)).into_iter().collect()
    }

    /// The given globals, and the constants and variables whose values are made from them.
    pub fn with_dependent_globals(&self, globals: impl IntoIterator<Item = u32>) -> HashSet<u32> {
        walk(globals, |id| self.users_of(id).filter(|&user| !self.is_function(user))).into_iter().collect()
    }

    pub fn is_function(&self, id: u32) -> bool {
        self.functions.contains(&id)
    }

    fn users_of(&self, id: u32) -> impl Iterator<Item = u32> {
        let from_id = &self.users[self.users.partition_point(|&(used, _)| used < id)..];
        from_id.iter().take_while(move |&&(used, _)| used == id).map(|&(_, user)| user)
    }
}

fn walk<I: Iterator<Item = u32>>(starts: impl IntoIterator<Item = u32>, next: impl Fn(u32) -> I) -> Vec<u32> {
    let (mut pending, mut seen) = (Vec::from_iter(starts), HashSet::<u32>::default());
    let mut order: Vec<u32> = Vec::new();
    while let Some(id) = pending.pop() {
        if seen.insert(id) {
            order.push(id);
            pending.extend(next(id));
        }
    }
    order
}
