//! One instruction, and a function as a list of them.

use rspirv::spirv::{Decoration, ExecutionModel, LinkageType, Op, StorageClass};

use super::error::{Result, refuse};
use super::fields::Field::{self, *};
use super::fields::{fields_of, is_atomic};
use crate::spirv::words::until_nul;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Id(u32),
    Literal(u32),
}

use Operand::{Id, Literal};

impl Operand {
    pub fn word(self) -> u32 {
        let (Id(word) | Literal(word)) = self;
        word
    }
}

/// An instruction in which ids are told apart from literals.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inst {
    pub opcode: u16,
    pub ty: Option<u32>,
    pub id: Option<u32>,
    pub operands: Vec<Operand>,
}

impl Inst {
    pub fn new(op: Op, operands: impl IntoIterator<Item = Operand>) -> Self {
        Self { opcode: op as u16, ty: None, id: None, operands: operands.into_iter().collect() }
    }

    pub fn value(op: Op, ty: u32, id: u32, operands: impl IntoIterator<Item = Operand>) -> Self {
        Self { ty: Some(ty), id: Some(id), ..Self::new(op, operands) }
    }

    pub fn label(id: u32) -> Self {
        Self { id: Some(id), ..Self::new(Op::Label, []) }
    }

    pub fn op(&self) -> Op {
        Op::from_u32(self.opcode.into()).unwrap_or(Op::Nop)
    }

    /// Like [`op`](Self::op), but for `OpSpecConstantOp` it is the operation that computes the constant.
    pub fn operation(&self) -> Op {
        match self.op() {
            Op::SpecConstantOp => Op::from_u32(self.word(0)).unwrap_or(Op::Nop),
            op => op,
        }
    }

    /// Where an operand is, or would be if it is optional. Fields are those of the [`operation`](Self::operation).
    pub fn position(&self, field: Field) -> Option<usize> {
        let position = fields_of(self.operation()).iter().position(|&known| known == field)?;
        Some(position + usize::from(self.op() == Op::SpecConstantOp))
    }

    /// An operand and all that follow it.
    pub fn operands_from(&self, field: Field) -> &[Operand] {
        self.position(field).and_then(|at| self.operands.get(at..)).unwrap_or_default()
    }

    pub fn find(&self, field: Field) -> Option<u32> {
        self.operands_from(field).first().map(|operand| operand.word())
    }

    /// An operand, or 0 if the instruction has none of that name. No id is 0.
    pub fn get(&self, field: Field) -> u32 {
        self.find(field).unwrap_or(0)
    }

    /// Replaces an operand, if the instruction has it.
    pub fn set(&mut self, field: Field, operand: Operand) {
        if let Some(old) = self.position(field).and_then(|at| self.operands.get_mut(at)) {
            *old = operand;
        }
    }

    /// An operand of a list, such as a member of a struct, or 0 past the end.
    pub fn word(&self, index: usize) -> u32 {
        self.operands.get(index).map_or(0, |operand| operand.word())
    }

    /// The instruction's string: a name, an extension, or the name in a linkage decoration.
    pub fn text(&self) -> Vec<u8> {
        let words = self.operands_from(self.text_field()).iter();
        let mut bytes: Vec<u8> = words.flat_map(|operand| operand.word().to_le_bytes()).collect();
        bytes.truncate(until_nul(&bytes).len());
        bytes
    }

    pub fn set_text(&mut self, text: &[u8]) {
        self.operands.splice(self.text_range(), string_operands(text));
    }

    /// Where the words of the string are.
    pub fn text_range(&self) -> std::ops::Range<usize> {
        let start = self.operands.len() - self.operands_from(self.text_field()).len();
        start..self.operands.len().min(start + self.text().len() / 4 + 1)
    }

    fn text_field(&self) -> Field {
        if self.op() == Op::Decorate { Value } else { Text }
    }

    /// The ids that it uses, its type first.
    pub fn references(&self) -> impl Iterator<Item = u32> {
        self.ty.into_iter().chain(self.operands.iter().filter_map(|operand| match operand {
            Id(id) => Some(*id),
            Literal(_) => None,
        }))
    }

    /// Changes every id that it uses or defines.
    pub fn map_ids(&mut self, mut map: impl FnMut(u32) -> u32) {
        self.ty = self.ty.map(&mut map);
        self.id = self.id.map(&mut map);
        for operand in &mut self.operands {
            if let Id(id) = operand {
                *id = map(*id);
            }
        }
    }

    /// Among global declarations, types are those without a type of their own.
    pub fn is_type(&self) -> bool {
        self.ty.is_none() && self.id.is_some()
    }

    pub fn is_variable(&self) -> bool {
        matches!(self.op(), Op::Variable | Op::UntypedVariableKHR)
    }

    /// Whether it is the last instruction of a block.
    pub fn ends_block(&self) -> bool {
        matches!(
            self.op(),
            Op::Branch
                | Op::BranchConditional
                | Op::Switch
                | Op::Return
                | Op::ReturnValue
                | Op::Unreachable
                | Op::Kill
        )
    }

    /// A phi's values, each with the block that it comes from.
    pub fn incoming(&self) -> impl Iterator<Item = (u32, u32)> {
        self.operands.as_chunks().0.iter().map(|[value, parent]| (value.word(), parent.word()))
    }

    pub fn is_atomic(&self) -> bool {
        is_atomic(self.op())
    }

    pub fn is_kernel(&self) -> bool {
        self.op() == Op::EntryPoint && self.get(Kind) == ExecutionModel::Kernel as u32
    }

    /// Whether this is a variable or a pointer type in that storage class.
    pub fn is_in(&self, storage: StorageClass) -> bool {
        self.find(Storage) == Some(storage as u32)
    }

    /// Whether the result points into the same object as the `Source`, in the same storage class.
    pub fn derives_pointer(&self) -> bool {
        self.position(Indexes).is_some() || matches!(self.operation(), Op::Bitcast | Op::CopyObject)
    }

    pub fn is_decoration(&self, decoration: Decoration) -> bool {
        self.op() == Op::Decorate && self.get(Kind) == decoration as u32
    }

    /// The name and kind, if this is a linkage decoration.
    pub fn linkage(&self) -> Option<(Vec<u8>, Option<LinkageType>)> {
        let kind = || LinkageType::from_u32(self.word(self.text_range().end));
        self.is_decoration(Decoration::LinkageAttributes).then(|| (self.text(), kind()))
    }

    pub fn has_linkage(&self, kind: LinkageType) -> bool {
        self.linkage().is_some_and(|(_, found)| found == Some(kind))
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        let count = 1 + self.ty.iter().len() + self.id.iter().len() + self.operands.len();
        let Ok(count) = u16::try_from(count) else {
            return self.write_in_parts(out);
        };
        let first = u32::from(count) << 16 | u32::from(self.opcode);
        let operands = (0..self.operands.len()).map(|index| self.word(index));
        for word in [first].into_iter().chain(self.ty).chain(self.id).chain(operands) {
            out.extend(word.to_le_bytes());
        }
        Ok(())
    }

    /// A declaration this long was read in parts, so the module already has the capability for that.
    fn write_in_parts(&self, out: &mut Vec<u8>) -> Result<()> {
        let Some(continued) = continuation(self.op()) else {
            return refuse("an instruction would be longer than SPIR-V allows");
        };
        let most = usize::from(u16::MAX) - 1;
        let (head, rest) = self.operands.split_at(most - self.ty.iter().len() - self.id.iter().len());
        Self { operands: head.to_vec(), ..*self }.write(out)?;
        rest.chunks(most).try_for_each(|part| Self::new(continued, part.iter().copied()).write(out))
    }
}

/// The instruction that carries on a declaration which is too long for one.
pub(super) fn continuation(op: Op) -> Option<Op> {
    match op {
        Op::TypeStruct => Some(Op::TypeStructContinuedINTEL),
        Op::ConstantComposite => Some(Op::ConstantCompositeContinuedINTEL),
        Op::SpecConstantComposite => Some(Op::SpecConstantCompositeContinuedINTEL),
        _ => None,
    }
}

pub fn string_operands(text: &[u8]) -> Vec<Operand> {
    let mut bytes = text.to_vec();
    bytes.resize((text.len() / 4 + 1) * 4, 0);
    bytes.as_chunks().0.iter().map(|word| Literal(u32::from_le_bytes(*word))).collect()
}

/// From `OpFunction` to `OpFunctionEnd`.
pub type Function = Vec<Inst>;

pub fn function_id(function: &[Inst]) -> u32 {
    function.first().and_then(|header| header.id).unwrap_or(0)
}

pub fn has_body(function: &[Inst]) -> bool {
    function.iter().any(|inst| inst.op() == Op::Label)
}

pub fn parameters(function: &[Inst]) -> impl Iterator<Item = &Inst> {
    let header = function.iter().take_while(|inst| inst.op() != Op::Label);
    header.filter(|inst| inst.op() == Op::FunctionParameter)
}

/// Where code can go at the start of a function: after its variables, which must come first.
/// A function without a body has no such place.
pub fn start_of_code(function: &[Inst]) -> Option<usize> {
    let label = function.iter().position(|inst| inst.op() == Op::Label)?;
    let is_preamble =
        |inst: &&Inst| inst.is_variable() || matches!(inst.op(), Op::Line | Op::NoLine | Op::ExtInst);
    let preamble = function[label + 1..].iter().take_while(is_preamble).count();
    let last_variable = function[..=label + preamble].iter().rposition(Inst::is_variable);
    Some(last_variable.unwrap_or(label) + 1)
}
