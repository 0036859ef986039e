//! Keeps names apart. Drivers that are built on LLVM find a function or variable by its debug
//! name, so of two with one name they use the first for both.

use rspirv::spirv::Op;

use super::draft::{Draft, Inst, function_id, string_operands};
use crate::spirv::{HashMap, HashSet};

impl Draft {
    /// Gives a number to each internal function or variable whose name something else has too.
    pub(crate) fn make_names_unique(&mut self) -> bool {
        let variables = self.globals.iter().filter(|inst| inst.is_variable()).filter_map(|inst| inst.id);
        let mut internal: HashSet<u32> =
            variables.chain(self.functions.iter().map(|f| function_id(f))).collect();
        let mut taken: HashSet<Vec<u8>> = HashSet::default();
        for annotation in &self.annotations {
            if let Some((name, _)) = annotation.linkage() {
                internal.remove(&annotation.word(0));
                taken.insert(name);
            }
        }
        // A kernel's name may also be that of its own function, and of the one that this wraps.
        let mut owners: HashMap<Vec<u8>, HashSet<u32>> = HashMap::default();
        let functions: HashMap<u32, &[Inst]> =
            self.functions.iter().map(|f| (function_id(f), f.as_slice())).collect();
        for entry in &self.entry_points {
            internal.remove(&entry.word(1));
            let body = functions.get(&entry.word(1)).copied().unwrap_or_default();
            let calls: Vec<&Inst> = body.iter().filter(|inst| inst.op() == Op::FunctionCall).collect();
            let wrapped = if let [only] = calls[..] { Some(only.word(0)) } else { None };
            owners.entry(entry.string(2)).or_default().extend(wrapped);
        }

        let mut changed = false;
        for inst in self.names.iter_mut().filter(|inst| inst.op() == Op::Name) {
            let (id, mut name) = (inst.word(0), inst.string(1));
            if name.is_empty() || !internal.remove(&id) {
                continue;
            }
            let is_a_kernel_s = |name: &[u8]| owners.get(name).is_some_and(|wrapped| !wrapped.contains(&id));
            while taken.contains(&name) || is_a_kernel_s(&name) {
                name.extend(format!(".{id}").bytes());
                inst.operands.splice(1.., string_operands(&name));
                changed = true;
            }
            taken.insert(name);
        }
        changed
    }

    /// Renames a kernel, and the exported function of the same name that it may wrap.
    pub(crate) fn rename_kernel(&mut self, old: &str, new: &str) {
        let (old, new) = (old.as_bytes(), string_operands(new.as_bytes()));
        let rename = |inst: &mut Inst, at: usize| {
            if inst.operands.len() > at + old.len() / 4 && inst.string(at) == old {
                inst.operands.splice(at..=at + old.len() / 4, new.iter().copied());
            }
        };
        self.entry_points.iter_mut().for_each(|entry| rename(entry, 2));
        self.names.iter_mut().filter(|inst| inst.op() == Op::Name).for_each(|inst| rename(inst, 1));
        self.annotations.iter_mut().filter(|inst| inst.linkage().is_some()).for_each(|inst| rename(inst, 2));
    }
}
