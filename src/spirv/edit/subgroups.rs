//! Asks for a subgroup size, or stops asking.

use rspirv::spirv::{Capability, ExecutionMode, Op};

use crate::spirv::HashSet;
use crate::spirv::ir::Field::{Callee, Kind, Target};
use crate::spirv::ir::{Draft, Id, Inst, Literal};

impl Draft {
    /// `kernels` are positions in the module's list of kernels.
    pub fn require_subgroup_size(&mut self, kernels: &[usize], size: u32) {
        self.set_minor_version(self.minor_version().max(1));
        self.require_capability(Capability::SubgroupDispatch as u32);
        let functions: Vec<u32> = self.kernels().map(|entry| entry.get(Callee)).collect();
        for &function in kernels.iter().filter_map(|&kernel| functions.get(kernel)) {
            let mode = [Id(function), Literal(ExecutionMode::SubgroupSize as u32), Literal(size)];
            self.modes.push(Inst::new(Op::ExecutionMode, mode));
        }
    }

    /// The capability goes too, if nothing needs it any more. `functions` are the kernels' ids.
    pub fn drop_subgroup_size(&mut self, functions: &HashSet<u32>) {
        let needing = ExecutionMode::SubgroupSize as u32..=ExecutionMode::SubgroupsPerWorkgroupId as u32;
        self.modes
            .retain(|mode| !needing.contains(&mode.get(Kind)) || !functions.contains(&mode.get(Target)));
        if !self.modes.iter().any(|mode| needing.contains(&mode.get(Kind))) {
            self.capabilities.retain(|&capability| capability != Capability::SubgroupDispatch as u32);
        }
    }
}
