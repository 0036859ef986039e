//! Variables that hold the address of another variable's storage, on a device that has only buffers.
//!
//! A buffer has no lasting address. So a holder keeps a distance from itself, within one buffer.

use rspirv::spirv::{Op, StorageClass};

use crate::spirv::rewrite::draft::Operand::Id;
use crate::spirv::rewrite::draft::{Draft, Inst, function_id};
use crate::spirv::rewrite::emit::Emitter;
use crate::spirv::rewrite::{Result, refuse};
use crate::spirv::{HashSet, Spirv};

impl Draft {
    pub(crate) fn make_holders_relative(&mut self, holders: &HashSet<u32>) -> Result<()> {
        // chipStar 1.2 keeps a pointer in a holder, and later versions an integer.
        let declarations = self.declarations();
        let held_type = |holder: u32| Some(declarations.get(&declarations.get(&holder)?.ty?)?.word(1));
        let mut functions = std::mem::take(&mut self.functions);
        let mut emitter = Emitter::new(self);
        let integer = emitter.integer(64);
        let as_integer = emitter.pointer(StorageClass::CrossWorkgroup, integer);
        for function in &mut functions {
            for inst in std::mem::take(function) {
                if !inst.references().any(|id| holders.contains(&id)) {
                    emitter.code.push(inst);
                    continue;
                }
                let holder = inst.word(0);
                let Some(held) = held_type(holder).filter(|_| holders.contains(&holder)) else {
                    return refuse(format!("a variable's address is kept for {:?}", inst.op()));
                };
                let is_pointer = declarations.get(&held).is_some_and(|ty| ty.op() == Op::TypePointer);
                let own = emitter.value(Op::ConvertPtrToU, integer, &[Id(holder)]);
                let cell = emitter.value(Op::ConvertUToPtr, as_integer, &[Id(own)]);
                match (inst.op(), inst.id) {
                    (Op::Load, Some(result)) if is_pointer || held == integer => {
                        let distance = emitter.value(Op::Load, integer, &[Id(cell)]);
                        let address = emitter.value(Op::IAdd, integer, &[Id(own), Id(distance)]);
                        let cast = if is_pointer { Op::ConvertUToPtr } else { Op::CopyObject };
                        emitter.code.push(Inst::value(cast, held, result, [Id(address)]));
                    }
                    (Op::Store, _) if is_pointer || held == integer => {
                        let cast = if is_pointer { Op::ConvertPtrToU } else { Op::CopyObject };
                        let address = emitter.value(cast, integer, &[Id(inst.word(1))]);
                        let distance = emitter.value(Op::ISub, integer, &[Id(address), Id(own)]);
                        emitter.statement(Op::Store, &[Id(cell), Id(distance)]);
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
