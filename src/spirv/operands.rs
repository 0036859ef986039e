//! Tells ids from literals, by the SPIR-V grammar.

use std::ops::Range;
use std::sync::OnceLock;

use rspirv::grammar::{
    INSTRUCTION_TABLE, Instruction as Grammar, LogicalOperand, OPENCL_STD_100_INSTRUCTION_TABLE,
    OperandKind as Kind, OperandQuantifier,
};
use rspirv::spirv::{MemoryAccess, Op};

use super::words::{Instruction, Word, until_nul, word_at};
use super::{HashMap, Spirv};

/// The grammar of an opcode. rspirv's own look-up is a linear search.
pub(super) fn grammar(opcode: u16) -> Option<&'static Grammar<'static>> {
    static TABLE: OnceLock<HashMap<u16, &'static Grammar<'static>>> = OnceLock::new();
    let table = TABLE.get_or_init(|| INSTRUCTION_TABLE.iter().map(|row| (row.opcode as u16, row)).collect());
    table.get(&opcode).copied()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InstructionSet {
    OpenCl,
    /// Debug information and other sets that do not change what a program does.
    NonSemantic,
    Unknown,
}

impl InstructionSet {
    pub fn named(name: &[u8]) -> Self {
        match name {
            b"OpenCL.std" => Self::OpenCl,
            b"OpenCL.DebugInfo.100" | b"DebugInfo" | b"SPIRV.debug" => Self::NonSemantic,
            _ if name.starts_with(b"NonSemantic.") => Self::NonSemantic,
            _ => Self::Unknown,
        }
    }
}

/// What some instructions decide about the operands of others.
#[derive(Default)]
pub(super) struct Context {
    pub sets: HashMap<u32, InstructionSet>,
    /// Integer types of more than 32 bits and their values, each with the words that a literal takes.
    wide_types: HashMap<u32, usize>,
    wide_values: HashMap<u32, usize>,
}

impl Context {
    /// A switch's labels are as wide as its selector, which a later block may define. So the
    /// whole module is read before any switch is.
    pub fn of(module: &Spirv<'_>) -> Self {
        let mut context = Self::default();
        module.instructions().for_each(|instruction| context.observe(&instruction));
        context
    }

    pub fn observe(&mut self, instruction: &Instruction<'_>) {
        match instruction.op() {
            Op::ExtInstImport => {
                self.sets.insert(instruction.word(0), InstructionSet::named(instruction.string(1)));
            }
            Op::TypeInt if instruction.word(1) > 32 => {
                self.wide_types.insert(instruction.word(0), instruction.word(1).div_ceil(32) as usize);
            }
            _ => {
                if let Some(&words) = self.wide_types.get(&instruction.word(0))
                    && let Some([first, ..]) = grammar(instruction.opcode).map(|row| row.operands)
                    && first.kind == Kind::IdResultType
                {
                    self.wide_values.insert(instruction.word(1), words);
                }
            }
        }
    }
}

pub(super) fn is_reference(kind: Kind) -> bool {
    matches!(kind, Kind::IdRef | Kind::IdScope | Kind::IdMemorySemantics)
}

/// Calls `visit` with the kind and the words of each operand, in order, until every word is
/// covered. Returns false if some words could not be understood: those come as literals.
pub(super) fn walk(
    instruction: &Instruction<'_>,
    context: &Context,
    visit: impl FnMut(Kind, Range<usize>),
) -> bool {
    let words = instruction.operands;
    let mut walk = Walk { op: instruction.op(), words, context, next: 0, understood: true, visit };
    match grammar(instruction.opcode) {
        Some(row) => walk.operands(row.operands),
        None => walk.understood = false,
    }
    let understood = walk.understood && walk.next == words.len();
    walk.rest(Kind::LiteralInteger);
    understood
}

struct Walk<'a, F> {
    op: Op,
    words: &'a [Word],
    context: &'a Context,
    next: usize,
    understood: bool,
    visit: F,
}

impl<F: FnMut(Kind, Range<usize>)> Walk<'_, F> {
    fn left(&self) -> usize {
        self.words.len() - self.next
    }

    fn take(&mut self, kind: Kind, count: usize) {
        let end = self.next + count.min(self.left());
        if end > self.next {
            (self.visit)(kind, self.next..end);
        }
        self.next = end;
    }

    fn rest(&mut self, kind: Kind) {
        while self.left() > 0 {
            self.take(kind, 1);
        }
    }

    fn operands(&mut self, operands: &[LogicalOperand]) {
        for operand in operands {
            while self.left() > 0 {
                self.operand(operand.kind);
                if operand.quantifier != OperandQuantifier::ZeroOrMore {
                    break;
                }
            }
        }
    }

    fn operand(&mut self, kind: Kind) {
        let value = word_at(self.words, self.next);
        let (first_kind, count) = match kind {
            Kind::LiteralString => (kind, until_nul(self.words[self.next..].as_flattened()).len() / 4 + 1),
            Kind::LiteralContextDependentNumber => (kind, self.left()),
            Kind::PairLiteralIntegerIdRef => {
                let selector = word_at(self.words, 0);
                (Kind::LiteralInteger, self.context.wide_values.get(&selector).copied().unwrap_or(1))
            }
            Kind::PairIdRefLiteralInteger | Kind::PairIdRefIdRef => (Kind::IdRef, 1),
            _ => (kind, 1),
        };
        self.take(first_kind, count);
        match kind {
            Kind::PairLiteralIntegerIdRef | Kind::PairIdRefIdRef => self.take(Kind::IdRef, 1),
            Kind::PairIdRefLiteralInteger => self.take(Kind::LiteralInteger, 1),
            Kind::ImageOperands => self.rest(Kind::IdRef),
            Kind::LoopControl => self.rest(Kind::LiteralInteger),
            Kind::MemoryAccess => self.memory_access(value),
            Kind::Decoration | Kind::ExecutionMode => {
                let ids = matches!(self.op, Op::DecorateId | Op::ExecutionModeId);
                self.rest(if ids { Kind::IdRef } else { Kind::LiteralInteger });
            }
            // Their bits bring further operands, which no OpenCL compiler emits.
            Kind::TensorAddressingOperands | Kind::TensorOperands => self.give_up(),
            Kind::LiteralSpecConstantOpInteger => self.inner_operation(value),
            Kind::LiteralExtInstInteger => self.extended(value),
            _ => {}
        }
    }

    fn memory_access(&mut self, bits: u32) {
        let access = MemoryAccess::from_bits_truncate(bits);
        self.understood &= access.bits() == bits;
        self.take(Kind::LiteralInteger, access.contains(MemoryAccess::ALIGNED).into());
        let with_id = MemoryAccess::MAKE_POINTER_AVAILABLE
            | MemoryAccess::MAKE_POINTER_VISIBLE
            | MemoryAccess::ALIAS_SCOPE_INTEL_MASK
            | MemoryAccess::NO_ALIAS_INTEL_MASK;
        for _ in (access & with_id).iter() {
            self.take(Kind::IdRef, 1);
        }
    }

    fn inner_operation(&mut self, opcode: u32) {
        let row = u16::try_from(opcode).ok().and_then(grammar);
        match row.filter(|row| row.opcode != Op::SpecConstantOp).map(|row| row.operands) {
            Some([ty, _, operands @ ..]) if ty.kind == Kind::IdResultType => self.operands(operands),
            _ => self.give_up(),
        }
    }

    fn extended(&mut self, number: u32) {
        match self.context.sets.get(&word_at(self.words, 2)) {
            Some(InstructionSet::OpenCl) => match OPENCL_STD_100_INSTRUCTION_TABLE.lookup_opcode(number) {
                Some(row) => self.operands(row.operands),
                None => self.give_up(),
            },
            // Debug information refers to code and never the other way, so its ids are not followed.
            Some(InstructionSet::NonSemantic) => self.rest(Kind::LiteralInteger),
            _ => self.give_up(),
        }
    }

    fn give_up(&mut self) {
        self.understood = false;
        self.rest(Kind::LiteralInteger);
    }
}

#[cfg(test)]
mod tests {
    use rspirv::dr::Operand;
    use rspirv::spirv::{Decoration, ExecutionMode, ImageOperands, LoopControl};

    use super::*;

    /// For each word, whether the walk takes it for an id.
    fn ids(op: Op, words: &[u32]) -> Vec<bool> {
        let operands: Vec<Word> = words.iter().map(|word| word.to_le_bytes()).collect();
        let mut ids: Vec<bool> = Vec::new();
        let instruction = Instruction { opcode: op as u16, offset: 0, operands: &operands };
        assert!(walk(&instruction, &Context::default(), |kind, words| ids
            .extend(words.map(|_| is_reference(kind)))));
        ids
    }

    /// Puts an enumerant's own operands after `head`, and compares the walk with the grammar.
    fn check(op: Op, head: &[u32], enumerant: &Operand) {
        let expected: Vec<bool> =
            enumerant.additional_operands().iter().map(|more| is_reference(more.kind)).collect();
        let found = ids(op, &[head, &vec![0; expected.len()]].concat());
        assert_eq!(found[head.len()..], expected, "{enumerant:?}");
    }

    fn takes_ids(enumerant: &Operand) -> bool {
        enumerant.additional_operands().iter().any(|more| is_reference(more.kind))
    }

    #[test]
    fn the_operands_that_enumerants_bring_are_as_the_grammar_says() {
        for bit in MemoryAccess::all().iter() {
            check(Op::Store, &[1, 2, bit.bits()], &Operand::MemoryAccess(bit));
        }
        for bit in ImageOperands::all().iter() {
            check(Op::ImageWrite, &[1, 2, 3, bit.bits()], &Operand::ImageOperands(bit));
        }
        for bit in LoopControl::all().iter() {
            check(Op::LoopMerge, &[1, 2, bit.bits()], &Operand::LoopControl(bit));
        }
        for number in 0..10_000 {
            if let Some(decoration) = Decoration::from_u32(number).map(Operand::Decoration) {
                check(
                    if takes_ids(&decoration) { Op::DecorateId } else { Op::Decorate },
                    &[1, number],
                    &decoration,
                );
            }
            if let Some(mode) = ExecutionMode::from_u32(number).map(Operand::ExecutionMode) {
                check(
                    if takes_ids(&mode) { Op::ExecutionModeId } else { Op::ExecutionMode },
                    &[1, number],
                    &mode,
                );
            }
        }
    }
}
