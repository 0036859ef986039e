//! Makes one kernel of many tiny ones. A driver spends most of its time on such kernels by their number.

use rspirv::spirv::{ExecutionModel, Op, StorageClass};

use super::draft::Operand::{Id, Literal};
use super::draft::{Draft, Inst, Operand, function_id, string_operands};
use super::emit::Emitter;
use super::{Result, refuse};
use crate::spirv::HashMap;

/// How many pointers the fused kernel takes. After them comes the number of the kernel to run.
pub(crate) const FUSED_POINTERS: usize = 2;

impl Draft {
    /// Each kernel gets as many of the fused one's pointers as it has arguments.
    pub(super) fn fuse_kernels(&mut self) -> Result<()> {
        let kernels = self.kernels_with_pointer_types()?;
        self.entry_points.clear();
        self.modes.clear();

        let mut emitter = Emitter::new(self);
        let (byte, number) = (emitter.integer(8), emitter.integer(32));
        let pointer = emitter.pointer(StorageClass::CrossWorkgroup, byte);
        let void = emitter.declare(Inst::new(Op::TypeVoid, []));
        let signature =
            emitter.signature([void].into_iter().chain([pointer; FUSED_POINTERS]).chain([number]));
        let fused = emitter.value(Op::Function, void, &[Literal(0), Id(signature)]);
        let pointers = [pointer; FUSED_POINTERS].map(|ty| emitter.value(Op::FunctionParameter, ty, &[]));
        let chosen = emitter.value(Op::FunctionParameter, number, &[]);
        emitter.first_block();

        let end = emitter.draft.fresh_id();
        let cases: Vec<u32> = kernels.iter().map(|_| emitter.draft.fresh_id()).collect();
        let targets = cases.iter().enumerate().flat_map(|(at, &case)| [Literal(at as u32), Id(case)]);
        emitter.code.push(Inst::new(Op::Switch, [Id(chosen), Id(end)].into_iter().chain(targets)));
        for ((kernel, types), case) in kernels.into_iter().zip(cases) {
            emitter.code.push(Inst::label(case));
            let mut call: Vec<Operand> = vec![Id(kernel)];
            for (ty, given) in types.into_iter().zip(pointers) {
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
        emitter.statement(Op::Return, &[]);
        emitter.statement(Op::FunctionEnd, &[]);

        let function = emitter.take_code();
        self.functions.push(function);
        let head = [Literal(ExecutionModel::Kernel as u32), Id(fused)];
        self.entry_points
            .push(Inst::new(Op::EntryPoint, head.into_iter().chain(string_operands(b"__spvload_fused"))));
        self.refresh_interfaces();
        Ok(())
    }

    fn kernels_with_pointer_types(&self) -> Result<Vec<(u32, Vec<u32>)>> {
        let declarations = self.declarations();
        let is_global_pointer = |ty: &u32| {
            declarations
                .get(ty)
                .is_some_and(|ty| ty.op() == Op::TypePointer && ty.is_in(StorageClass::CrossWorkgroup))
        };
        let functions: HashMap<u32, &[Inst]> =
            self.functions.iter().map(|function| (function_id(function), &function[..])).collect();
        let mut kernels: Vec<(u32, Vec<u32>)> = Vec::new();
        for kernel in self.entry_points.iter().map(|entry| entry.word(1)) {
            let code = functions.get(&kernel).copied().unwrap_or_default().iter();
            let types: Vec<u32> =
                code.filter(|inst| inst.op() == Op::FunctionParameter).filter_map(|inst| inst.ty).collect();
            if types.len() > FUSED_POINTERS || !types.iter().all(is_global_pointer) {
                return refuse("a kernel takes more than a few global pointers");
            }
            kernels.push((kernel, types));
        }
        Ok(kernels)
    }
}
