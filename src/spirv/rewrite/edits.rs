//! The small edits that quirks and conventions need. None changes an id, so they also work on
//! modules with unknown instructions.

use rspirv::spirv::{
    Capability, Decoration, ExecutionMode, ExecutionModel, FunctionParameterAttribute, LinkageType, Op,
};
use sha2::{Digest, Sha256};

use super::draft::Operand::{Id, Literal};
use super::draft::{Draft, Inst, string_operands};
use crate::spirv::HashSet;
use crate::text::hex;

/// It depends on nothing but the old name, so equal slices of two modules stay equal.
fn plain_name(name: &[u8]) -> String {
    format!("spvload_{}", hex(&Sha256::digest(name)[..16]))
}

/// The scanner has checked the operands of these entry points only.
pub(super) fn is_kernel(entry: &Inst) -> bool {
    entry.word(0) == ExecutionModel::Kernel as u32
}

impl Draft {
    /// Drops debug names and exports that equal a kernel's name.
    pub(crate) fn drop_kernel_aliases(&mut self) {
        let kernels: HashSet<Vec<u8>> = self.entry_points.iter().map(|entry| entry.string(2)).collect();
        self.names.retain(|inst| inst.op() != Op::Name || !kernels.contains(&inst.string(1)));
        self.drop_linkage(|name, kind| kind != Some(LinkageType::Import) && kernels.contains(name));
    }

    /// Makes `LinkOnceODR` definitions internal, which they can be once linking is over.
    pub(crate) fn drop_link_once(&mut self) {
        self.drop_linkage(|_, kind| kind == Some(LinkageType::LinkOnceODR));
        self.extensions.retain(|name| name != b"SPV_KHR_linkonce_odr");
    }

    pub(super) fn drop_linkage(&mut self, unwanted: impl Fn(&[u8], Option<LinkageType>) -> bool) {
        self.annotations.retain(|inst| !inst.linkage().is_some_and(|(name, kind)| unwanted(&name, kind)));
    }

    pub(crate) fn rename_extension(&mut self, old: &str, new: &str) {
        for name in self.extensions.iter_mut().filter(|name| *name == old.as_bytes()) {
            *name = new.into();
        }
    }

    pub(crate) fn raise_version(&mut self, minor: u8) {
        self.version = self.version.max(u32::from_le_bytes([0, minor, 1, 0]));
    }

    /// Removes those of the given variables that nothing refers to.
    pub(crate) fn drop_variables(&mut self, ids: impl IntoIterator<Item = u32>) {
        let mut ids: HashSet<u32> = ids.into_iter().collect();
        for id in self.code().flat_map(Inst::references) {
            ids.remove(&id);
        }
        self.remove_definitions(&ids);
    }

    pub(crate) fn drop_access_attributes(&mut self) {
        let unwanted = [FunctionParameterAttribute::NoWrite, FunctionParameterAttribute::NoReadWrite];
        self.annotations.retain(|inst| {
            !(inst.is_decoration(Decoration::FuncParamAttr)
                && unwanted.iter().any(|&attribute| attribute as u32 == inst.word(2)))
        });
    }

    pub(crate) fn require_subgroup_size(&mut self, kernels: &[usize], size: u32) {
        self.raise_version(1);
        self.require_capability(Capability::SubgroupDispatch as u32);
        let entries: Vec<&Inst> = self.entry_points.iter().filter(|entry| is_kernel(entry)).collect();
        let mode = Literal(ExecutionMode::SubgroupSize as u32);
        let functions = kernels.iter().filter_map(|&kernel| Some(Id(entries.get(kernel)?.word(1))));
        self.modes
            .extend(functions.map(|function| Inst::new(Op::ExecutionMode, [function, mode, Literal(size)])));
    }

    /// Drops the capability together with the execution modes that need it.
    pub(crate) fn drop_subgroup_dispatch(&mut self) {
        let needing = ExecutionMode::SubgroupSize as u32..=ExecutionMode::SubgroupsPerWorkgroupId as u32;
        self.modes.retain(|mode| !needing.contains(&mode.word(1)));
        self.capabilities.retain(|&capability| capability != Capability::SubgroupDispatch as u32);
    }

    pub(crate) fn give_kernels_plain_names(&mut self, is_trouble: fn(&str) -> bool) {
        let mut functions: HashSet<u32> = HashSet::default();
        for entry in self.entry_points.iter_mut().filter(|entry| is_kernel(entry)) {
            let name = entry.string(2);
            if is_trouble(&String::from_utf8_lossy(&name)) {
                functions.insert(entry.word(1));
                entry.operands.splice(2..3 + name.len() / 4, string_operands(plain_name(&name).as_bytes()));
            }
        }
        // A driver may name a kernel after its function, which keeps the old name.
        self.names.retain(|inst| !functions.contains(&inst.word(0)));
        self.annotations.retain(|inst| !(functions.contains(&inst.word(0)) && inst.linkage().is_some()));
    }
}
