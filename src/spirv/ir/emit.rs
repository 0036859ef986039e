//! Writes new declarations and code into a draft.

use rspirv::spirv::{BuiltIn, Capability, Decoration, ExecutionModel, Op, OpenclStd100Op, StorageClass};

use super::draft::Draft;
use super::fields::Field::{Signature, Target, Value};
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
            16 => self.draft.require_capability(Capability::Int16 as u32),
            64 => self.draft.require_capability(Capability::Int64 as u32),
            _ => {}
        }
        self.declare(Inst::new(Op::TypeInt, [Literal(bits), Literal(0)]))
    }

    pub fn vector(&mut self, element: u32, count: u32) -> u32 {
        self.declare(Inst::new(Op::TypeVector, [Id(element), Literal(count)]))
    }

    pub fn array(&mut self, element: u32, count: usize) -> u32 {
        let count = self.constant(32, count as u64);
        self.declare(Inst::new(Op::TypeArray, [Id(element), Id(count)]))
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

    pub fn float(&mut self, value: f32) -> u32 {
        let ty = Some(self.declare(Inst::new(Op::TypeFloat, [Literal(32)])));
        self.declare(Inst { ty, ..Inst::new(Op::Constant, [Literal(value.to_bits())]) })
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

    /// Like [`value`](Self::value), for an instruction whose operands are all ids.
    pub fn compute<const N: usize>(&mut self, op: Op, ty: u32, operands: [u32; N]) -> u32 {
        self.value(op, ty, &operands.map(Id))
    }

    /// Emits an instruction of the set `OpenCL.std`.
    pub fn opencl(&mut self, op: OpenclStd100Op, ty: u32, arguments: &[u32]) -> u32 {
        const SET: &[u8] = b"OpenCL.std";
        let imported = self.draft.sets.iter().find(|set| set.text() == SET).and_then(|set| set.id);
        let set = imported.unwrap_or_else(|| {
            let id = self.draft.fresh_id();
            self.draft.sets.push(Inst { id: Some(id), ..Inst::new(Op::ExtInstImport, string_operands(SET)) });
            id
        });
        let operands: Vec<Operand> =
            [Id(set), Literal(op as u32)].into_iter().chain(arguments.iter().copied().map(Id)).collect();
        self.value(Op::ExtInst, ty, &operands)
    }

    /// Loads a built-in variable of this type, which is declared if the module has none.
    pub fn load_built_in(&mut self, built_in: BuiltIn, ty: u32) -> u32 {
        let pointer = self.pointer(StorageClass::Input, ty);
        let is_this =
            |inst: &&Inst| inst.is_decoration(Decoration::BuiltIn) && inst.get(Value) == built_in as u32;
        let mut existing = self.draft.annotations.iter().filter(is_this).map(|inst| inst.get(Target));
        let usable = existing.find(|&id| {
            self.draft.globals.iter().any(|inst| inst.id == Some(id) && inst.ty == Some(pointer))
        });
        let variable = usable.unwrap_or_else(|| {
            let variable = self.variable(StorageClass::Input, ty, None);
            self.name(variable, &format!("__spirv_BuiltIn{built_in:?}"));
            self.draft.decorate(variable, Decoration::BuiltIn, [Literal(built_in as u32)]);
            self.draft.decorate(variable, Decoration::Constant, []);
            variable
        });
        self.compute(Op::Load, ty, [variable])
    }

    /// Ends the open block with a branch to `label`, and starts that block.
    pub fn go_on_in(&mut self, label: u32) {
        self.statement(Op::Branch, &[Id(label)]);
        self.code.push(Inst::label(label));
    }

    /// Ends the open block with a choice, and starts the block `then`.
    pub fn branch_if(&mut self, condition: u32, then: u32, otherwise: u32) {
        self.statement(Op::BranchConditional, &[Id(condition), Id(then), Id(otherwise)]);
        self.code.push(Inst::label(then));
    }

    pub fn fresh_ids<const N: usize>(&mut self) -> [u32; N] {
        std::array::from_fn(|_| self.draft.fresh_id())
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
