//! chipStar keeps the address of each device variable in another variable, its holder. On a device
//! that has only buffers, an address does not last from one launch to the next. So there a holder
//! keeps the distance from itself to the variable, and both lie in one buffer.

use rspirv::spirv::{Op, StorageClass};

use crate::spirv::HashSet;
use crate::spirv::analysis::types::Types;
use crate::spirv::ir::Field::{Pointer, Value};
use crate::spirv::ir::{Draft, Emitter, Id, Inst, Result, refuse};

impl Draft {
    pub(crate) fn make_holders_relative(&mut self, holders: &HashSet<u32>) -> Result<()> {
        // chipStar 1.2 keeps a pointer in a holder, and later versions an integer.
        let types = Types::of(self);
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
                let holder = inst.get(Pointer);
                let Some(held) = types.pointee_of(holder).filter(|_| holders.contains(&holder)) else {
                    return refuse(format!("a variable's address is kept for {:?}", inst.op()));
                };
                let is_pointer = types.is(held, Op::TypePointer);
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
                        let address = emitter.value(cast, integer, &[Id(inst.get(Value))]);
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
