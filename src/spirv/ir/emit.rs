//! Writes new declarations and code into a draft.

use rspirv::spirv::{Capability, ExecutionModel, Op, StorageClass};

use super::draft::Draft;
use super::fields::Field::Signature;
use super::inst::Operand::{self, Id, Literal};
use super::inst::{Function, Inst, parameters, string_operands};
use crate::spirv::HashMap;

pub struct Emitter<'a> {
    pub draft: &'a mut Draft,
    /// The draft's types and constants without their ids, so that none is declared twice.
    declared: HashMap<Inst, u32>,
    /// The instructions emitted since it was last taken.
    pub code: Vec<Inst>,
}

impl<'a> Emitter<'a> {
    pub fn new(draft: &'a mut Draft) -> Self {
        let reusable = draft.globals.iter().filter(|inst| inst.is_type() || inst.op() == Op::Constant);
        let declared =
            reusable.filter_map(|inst| Some((Inst { id: None, ..inst.clone() }, inst.id?))).collect();
        Self { draft, declared, code: Vec::new() }
    }

    /// The id of a declaration, which is added if it is new.
    pub fn declare(&mut self, inst: Inst) -> u32 {
        *self.declared.entry(inst).or_insert_with_key(|inst| {
            let id = self.draft.fresh_id();
            self.draft.globals.push(Inst { id: Some(id), ..inst.clone() });
            id
        })
    }

    pub fn boolean(&mut self) -> u32 {
        self.declare(Inst::new(Op::TypeBool, []))
    }

    pub fn integer(&mut self, bits: u32) -> u32 {
        match bits {
            8 => self.draft.require_capability(Capability::Int8 as u32),
            64 => self.draft.require_capability(Capability::Int64 as u32),
            _ => {}
        }
        self.declare(Inst::new(Op::TypeInt, [Literal(bits), Literal(0)]))
    }

    pub fn pointer(&mut self, storage: StorageClass, pointee: u32) -> u32 {
        self.declare(Inst::new(Op::TypePointer, [Literal(storage as u32), Id(pointee)]))
    }

    /// `types` has the return type first.
    pub fn signature(&mut self, types: impl IntoIterator<Item = u32>) -> u32 {
        self.declare(Inst::new(Op::TypeFunction, types.into_iter().map(Id)))
    }

    pub fn constant(&mut self, bits: u32, value: u64) -> u32 {
        let ty = Some(self.integer(bits));
        let words = [Literal(value as u32), Literal((value >> 32) as u32)];
        self.declare(Inst {
            ty,
            ..Inst::new(Op::Constant, words.into_iter().take(bits.div_ceil(32) as usize))
        })
    }

    pub fn variable(&mut self, storage: StorageClass, pointee: u32, initialiser: Option<u32>) -> u32 {
        let (pointer, id) = (self.pointer(storage, pointee), self.draft.fresh_id());
        let operands = [Literal(storage as u32)].into_iter().chain(initialiser.map(Id));
        self.draft.globals.push(Inst::value(Op::Variable, pointer, id, operands));
        id
    }

    /// Emits an instruction that has a result, and returns its id.
    pub fn value(&mut self, op: Op, ty: u32, operands: &[Operand]) -> u32 {
        let id = self.draft.fresh_id();
        self.code.push(Inst::value(op, ty, id, operands.iter().copied()));
        id
    }

    pub fn statement(&mut self, op: Op, operands: &[Operand]) {
        self.code.push(Inst::new(op, operands.iter().copied()));
    }

    pub fn void(&mut self) -> u32 {
        self.declare(Inst::new(Op::TypeVoid, []))
    }

    pub fn name(&mut self, id: u32, name: &str) {
        self.draft
            .names
            .push(Inst::new(Op::Name, [Id(id)].into_iter().chain(string_operands(name.as_bytes()))));
    }

    /// Starts a function with its first block, and returns its id and those of its parameters.
    pub fn begin_function(&mut self, result: u32, types: &[u32]) -> (u32, Vec<u32>) {
        let signature = self.signature([result].into_iter().chain(types.iter().copied()));
        let function = self.value(Op::Function, result, &[Literal(0), Id(signature)]);
        let parameters = types.iter().map(|&ty| self.value(Op::FunctionParameter, ty, &[])).collect();
        self.first_block();
        (function, parameters)
    }

    pub fn end_function(&mut self) -> Function {
        self.statement(Op::FunctionEnd, &[]);
        self.take_code()
    }

    /// Returns from the open function, and adds it to the module as a kernel.
    pub fn end_kernel(&mut self, id: u32, name: &str) {
        self.statement(Op::Return, &[]);
        let (function, head) = (self.end_function(), [Literal(ExecutionModel::Kernel as u32), Id(id)]);
        self.draft.functions.push(function);
        let name = string_operands(name.as_bytes());
        self.draft.entry_points.push(Inst::new(Op::EntryPoint, head.into_iter().chain(name)));
    }

    /// Gives a function the type that fits its parameters, after those have changed.
    pub fn update_signature(&mut self, function: &mut Function) {
        let types: Vec<u32> =
            function.iter().take(1).chain(parameters(function)).filter_map(|inst| inst.ty).collect();
        function[0].set(Signature, Id(self.signature(types)));
    }

    /// Starts a block that nothing branches to: a function's first.
    pub fn first_block(&mut self) {
        let label = self.draft.fresh_id();
        self.code.push(Inst::label(label));
    }

    pub fn take_code(&mut self) -> Vec<Inst> {
        std::mem::take(&mut self.code)
    }
}
