//! Asks for a subgroup size.

use rspirv::spirv::{Capability, ExecutionMode, Op};

use crate::spirv::ir::Field::Callee;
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
}
