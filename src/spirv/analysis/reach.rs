//! Finds the kernels that reach memory only through their pointer arguments.

use rspirv::spirv::Op;

use super::cache::Analysed;
use crate::spirv::ir::Field::{Callee, Source};
use crate::spirv::ir::{Draft, Inst, function_id};
use crate::spirv::{HashSet, Spirv};

impl Spirv<'_> {
    /// A kernel is left out if it may get a pointer from memory, from a struct, from an integer or from an import.
    pub(crate) fn kernels_kept_to_arguments(&self) -> HashSet<usize> {
        let Some(draft) = Draft::new(self).ok().filter(|draft| draft.unknown_opcode.is_none()) else {
            return HashSet::default();
        };
        let draft = Analysed::new(draft);
        let (types, uses) = (draft.types(), draft.uses());
        let is_pointer = |ty: u32| types.is(ty, Op::TypePointer) || types.is(ty, Op::TypeUntypedPointerKHR);
        let with_pointers = uses
            .with_dependent_globals(draft.globals.iter().filter_map(|ty| ty.id).filter(|&ty| is_pointer(ty)));
        // Clang turns each pointer argument into an integer and back.
        let addresses: HashSet<u32> =
            draft.code().filter(|inst| inst.op() == Op::ConvertPtrToU).filter_map(|inst| inst.id).collect();
        let finds_pointer = |inst: &Inst| {
            let Some(ty) = inst.ty.filter(|ty| with_pointers.contains(ty)) else { return false };
            match inst.operation() {
                Op::ConvertUToPtr => !addresses.contains(&inst.get(Source)),
                Op::Bitcast => !types.type_of(inst.get(Source)).is_some_and(is_pointer),
                Op::FunctionParameter => !is_pointer(ty),
                Op::Function | Op::FunctionCall | Op::Variable | Op::Phi | Op::Select => false,
                Op::PtrCastToGeneric | Op::GenericCastToPtr | Op::GenericCastToPtrExplicit => false,
                _ => !inst.derives_pointer(),
            }
        };
        let functions = draft
            .functions
            .iter()
            .filter(|code| code.iter().any(finds_pointer))
            .map(|code| function_id(code));
        let constants = draft
            .globals
            .iter()
            .filter(|inst| inst.operation() == Op::ConvertUToPtr)
            .filter_map(|inst| inst.id);
        let imports = draft.imports().map(|(id, _)| id).filter(|&id| uses.is_function(id));
        let wandering = uses.leading_to(functions.chain(constants).chain(imports));
        let kernels =
            draft.kernels().enumerate().filter(|(_, entry)| !wandering.contains(&entry.get(Callee)));
        kernels.map(|(index, _)| index).collect()
    }
}
