//! The global declarations by id, and the type of every value.

use rspirv::spirv::{Op, StorageClass};

use crate::spirv::HashMap;
use crate::spirv::ir::Field::{Pointee, Value, Width};
use crate::spirv::ir::{Draft, Inst};

pub struct Types {
    declarations: HashMap<u32, Inst>,
    of_values: HashMap<u32, u32>,
}

impl Types {
    pub fn of(draft: &Draft) -> Self {
        let values = draft.code().filter(|inst| inst.op() != Op::Function);
        Self {
            declarations: draft.globals.iter().filter_map(|inst| Some((inst.id?, inst.clone()))).collect(),
            of_values: values.filter_map(|inst| inst.id.zip(inst.ty)).collect(),
        }
    }

    /// The type, constant or program-scope variable with this id.
    pub fn declaration(&self, id: u32) -> Option<&Inst> {
        self.declarations.get(&id)
    }

    /// Whether `id` is declared by this instruction.
    pub fn is(&self, id: u32, op: Op) -> bool {
        self.declaration(id).is_some_and(|inst| inst.op() == op)
    }

    /// The width of a scalar type that is declared by this instruction.
    pub fn width_of(&self, ty: u32, op: Op) -> Option<u32> {
        self.declaration(ty).filter(|inst| inst.op() == op)?.find(Width)
    }

    /// The low word of a constant.
    pub fn number(&self, id: u32) -> Option<u32> {
        self.declaration(id)
            .filter(|inst| matches!(inst.op(), Op::Constant | Op::ConstantNull))
            .map(|inst| inst.get(Value))
    }

    pub fn type_of(&self, value: u32) -> Option<u32> {
        self.of_values.get(&value).copied()
    }

    pub fn points_into(&self, value: u32, storage: StorageClass) -> bool {
        self.pointer_type_of(value).is_some_and(|ty| ty.is_in(storage))
    }

    pub fn pointee_of(&self, value: u32) -> Option<u32> {
        self.pointer_type_of(value)?.find(Pointee)
    }

    fn pointer_type_of(&self, value: u32) -> Option<&Inst> {
        self.declaration(self.type_of(value)?).filter(|ty| ty.op() == Op::TypePointer)
    }
}
