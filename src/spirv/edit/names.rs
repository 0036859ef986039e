//! Renames kernels, functions and variables.

use std::collections::BTreeSet;

use rspirv::spirv::Op;
use sha2::{Digest, Sha256};

use crate::spirv::analysis::calls::Calls;
use crate::spirv::ir::Field::{Callee, Target};
use crate::spirv::ir::{Draft, Emitter, function_id};
use crate::spirv::{HashMap, HashSet};
use crate::text::hex;

impl Draft {
    /// Names each function that has no name and is called. Drivers crash on one that they do not inline.
    pub fn name_called_functions(&mut self) {
        let named: HashSet<u32> = self.names.iter().map(|name| name.get(Target)).collect();
        let calls = self.code().filter(|inst| inst.op() == Op::FunctionCall).map(|call| call.get(Callee));
        let unnamed: BTreeSet<u32> = calls.filter(|id| !named.contains(id)).collect();
        for id in unnamed {
            Emitter::new(self).name(id, &format!("__spvload_function_{id}"));
        }
    }

    /// Gives a number to each internal function or variable whose name something else has too.
    /// Drivers that are built on LLVM find them by name, and would use the first for both.
    pub(crate) fn make_names_unique(&mut self) -> bool {
        let variables = self.globals.iter().filter(|inst| inst.is_variable()).filter_map(|inst| inst.id);
        let mut internal: HashSet<u32> =
            variables.chain(self.functions.iter().map(|f| function_id(f))).collect();
        let mut taken: HashSet<Vec<u8>> = HashSet::default();
        for annotation in &self.annotations {
            if let Some((name, _)) = annotation.linkage() {
                internal.remove(&annotation.get(Target));
                taken.insert(name);
            }
        }
        // A kernel's name may also be that of its own function, and of the one that this wraps.
        let mut owners: HashMap<Vec<u8>, HashSet<u32>> = HashMap::default();
        let calls = Calls::of(self);
        for entry in &self.entry_points {
            internal.remove(&entry.get(Callee));
            let wrapped = calls.callees.get(&entry.get(Callee)).filter(|callees| callees.len() == 1);
            owners.entry(entry.text()).or_default().extend(wrapped.into_iter().flatten());
        }

        let mut changed = false;
        for inst in self.names.iter_mut().filter(|inst| inst.op() == Op::Name) {
            let (id, mut name) = (inst.get(Target), inst.text());
            if name.is_empty() || !internal.remove(&id) {
                continue;
            }
            let belongs_to_kernel =
                |name: &[u8]| owners.get(name).is_some_and(|wrapped| !wrapped.contains(&id));
            while taken.contains(&name) || belongs_to_kernel(&name) {
                name.extend(format!(".{id}").bytes());
                inst.set_text(&name);
                changed = true;
            }
            taken.insert(name);
        }
        changed
    }

    /// Renames a kernel, and the exported function of the same name that it may wrap.
    pub(crate) fn rename_kernel(&mut self, old: &str, new: &str) {
        let debug_names = self.names.iter_mut().filter(|inst| inst.op() == Op::Name);
        let exports = self.annotations.iter_mut().filter(|inst| inst.linkage().is_some());
        for inst in self.entry_points.iter_mut().chain(debug_names).chain(exports) {
            if inst.text() == old.as_bytes() {
                inst.set_text(new.as_bytes());
            }
        }
    }

    /// A new name depends on nothing but the old one, so equal slices of two modules stay equal.
    pub fn give_kernels_plain_names(&mut self, is_trouble: fn(&str) -> bool) {
        let mut functions: HashSet<u32> = HashSet::default();
        for entry in self.entry_points.iter_mut().filter(|entry| entry.is_kernel()) {
            let name = entry.text();
            if is_trouble(&String::from_utf8_lossy(&name)) {
                functions.insert(entry.get(Callee));
                entry.set_text(format!("spvload_{}", hex(&Sha256::digest(name)[..16])).as_bytes());
            }
        }
        // A driver may name a kernel after its function, which keeps the old name.
        self.names.retain(|inst| !functions.contains(&inst.get(Target)));
        self.annotations.retain(|inst| !(functions.contains(&inst.get(Target)) && inst.linkage().is_some()));
    }
}
