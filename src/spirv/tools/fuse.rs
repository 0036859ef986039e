//! Makes one kernel of many tiny ones. A driver's build time grows with the number of kernels,
//! however small they are.

use rspirv::spirv::{Op, StorageClass};

use crate::spirv::HashMap;
use crate::spirv::conventions::FUSED_POINTERS;
use crate::spirv::ir::Field::Callee;
use crate::spirv::ir::{Draft, Emitter, Id, Inst, Literal, Operand, Result, function_id, parameters, refuse};

impl Draft {
    /// Each kernel gets as many of the fused one's pointers as it has arguments.
    pub(super) fn fuse_kernels(&mut self) -> Result<()> {
        let kernels = self.kernels_with_pointer_types()?;
        self.entry_points.clear();
        self.modes.clear();

        let mut emitter = Emitter::new(self);
        let (byte, number) = (emitter.integer(8), emitter.integer(32));
        let pointer = emitter.pointer(StorageClass::CrossWorkgroup, byte);
        let void = emitter.void();
        let (fused, mut pointers) =
            emitter.begin_function(void, &[&[pointer; FUSED_POINTERS][..], &[number]].concat());
        let chosen = pointers.remove(FUSED_POINTERS);

        let end = emitter.draft.fresh_id();
        let cases: Vec<u32> = kernels.iter().map(|_| emitter.draft.fresh_id()).collect();
        let targets = cases.iter().enumerate().flat_map(|(at, &case)| [Literal(at as u32), Id(case)]);
        emitter.code.push(Inst::new(Op::Switch, [Id(chosen), Id(end)].into_iter().chain(targets)));
        for ((kernel, types), case) in kernels.into_iter().zip(cases) {
            emitter.code.push(Inst::label(case));
            let mut call: Vec<Operand> = vec![Id(kernel)];
            for (ty, &given) in types.into_iter().zip(&pointers) {
                call.push(Id(if ty == pointer {
                    given
                } else {
                    emitter.value(Op::Bitcast, ty, &[Id(given)])
                }));
            }
            emitter.value(Op::FunctionCall, void, &call);
            emitter.statement(Op::Branch, &[Id(end)]);
        }
        emitter.code.push(Inst::label(end));
        emitter.end_kernel(fused, "__spvload_fused");
        self.refresh_interfaces();
        Ok(())
    }

    fn kernels_with_pointer_types(&self) -> Result<Vec<(u32, Vec<u32>)>> {
        let is_global =
            |inst: &&Inst| inst.op() == Op::TypePointer && inst.is_in(StorageClass::CrossWorkgroup);
        let global_pointers: Vec<u32> =
            self.globals.iter().filter(is_global).filter_map(|inst| inst.id).collect();
        let functions: HashMap<u32, &[Inst]> =
            self.functions.iter().map(|function| (function_id(function), &function[..])).collect();
        let mut kernels: Vec<(u32, Vec<u32>)> = Vec::new();
        for kernel in self.entry_points.iter().map(|entry| entry.get(Callee)) {
            let code = functions.get(&kernel).copied().unwrap_or_default();
            let types: Vec<u32> = parameters(code).filter_map(|inst| inst.ty).collect();
            if types.len() > FUSED_POINTERS || !types.iter().all(|ty| global_pointers.contains(ty)) {
                return refuse("a kernel takes more than a few global pointers");
            }
            kernels.push((kernel, types));
        }
        Ok(kernels)
    }
}
