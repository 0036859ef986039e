//! Variables that hold the address of another variable's storage, on a device that has only buffers.
//!
//! A buffer has no lasting address. So a holder keeps a distance from itself, within one buffer.

use rspirv::spirv::Op;

use crate::spirv::rewrite::draft::Operand::Id;
use crate::spirv::rewrite::draft::{Draft, Inst, function_id};
use crate::spirv::rewrite::emit::Emitter;
use crate::spirv::rewrite::{Result, refuse};
use crate::spirv::{HashSet, Spirv};

impl Draft {
    pub(crate) fn make_holders_relative(&mut self, holders: &HashSet<u32>) -> Result<()> {
        let mut functions = std::mem::take(&mut self.functions);
        let mut emitter = Emitter::new(self);
        let integer = emitter.integer(64);
        for function in &mut functions {
            for mut inst in std::mem::take(function) {
                let holder = inst.word(0);
                match (inst.op(), inst.id) {
                    _ if !inst.references().any(|id| holders.contains(&id)) => emitter.code.push(inst),
                    (Op::Load, Some(address)) if inst.ty == Some(integer) => {
                        let distance = emitter.value(Op::Load, integer, &inst.operands);
                        let own = emitter.value(Op::ConvertPtrToU, integer, &[Id(holder)]);
                        emitter.code.push(Inst::value(Op::IAdd, integer, address, [Id(own), Id(distance)]));
                    }
                    (Op::Store, _) if holders.contains(&holder) && inst.operands.len() > 1 => {
                        let own = emitter.value(Op::ConvertPtrToU, integer, &[Id(holder)]);
                        inst.operands[1] = Id(emitter.value(Op::ISub, integer, &[Id(inst.word(1)), Id(own)]));
                        emitter.code.push(inst);
                    }
                    (other, _) => return refuse(format!("a variable's address is kept for {other:?}")),
                }
            }
            *function = emitter.take_code();
        }
        self.functions = functions;
        Ok(())
    }
}

impl Spirv<'_> {
    /// Whether one of these kernels stores an address that it got from a holder.
    pub(crate) fn stores_held_address(&self, kernels: &[usize], holders: &HashSet<u32>) -> bool {
        let Ok(draft) = Draft::new(self) else { return true };
        let reached =
            self.index.uses.shortest_paths(kernels.iter().map(|&kernel| self.kernels()[kernel].node));
        let reached: HashSet<u32> = reached.keys().map(|&node| self.nodes()[node].id).collect();
        let mut addresses: HashSet<u32> = HashSet::default();
        for inst in draft.functions.iter().filter(|code| reached.contains(&function_id(code))).flatten() {
            match inst.op() {
                Op::Store if addresses.contains(&inst.word(1)) => return true,
                Op::Load if holders.contains(&inst.word(0)) => addresses.extend(inst.id),
                Op::Load => {}
                _ if inst.references().any(|id| addresses.contains(&id)) => addresses.extend(inst.id),
                _ => {}
            }
        }
        false
    }
}
