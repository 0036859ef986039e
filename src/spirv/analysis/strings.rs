//! The calls of `printf` in a module, and the string literals that they may be given.

use rspirv::spirv::{Decoration, Op};

use crate::spirv::ir::Field::{Element, HighWord, Indexes, Initialiser, Kind, Set, Source, Value, Width};
use crate::spirv::ir::{Draft, Inst, Operand};
use crate::spirv::{HashMap, HashSet};

/// The extension that allows a format string outside constant memory.
pub const RELAXED_PRINTF: &str = "SPV_EXT_relaxed_printf_string_address_space";

/// The number of `printf` in the instruction set `OpenCL.std`.
pub const PRINTF: u32 = 184;
/// Where the format is among the instruction's operands. The arguments follow.
pub const FORMAT: usize = 2;
/// The letters that end a conversion in a format.
pub const CONVERSIONS: &[u8] = b"%cdieEfFgGaAosuxXp";
/// Bounds the search for one argument's literals, which may meet cycles and nested choices.
pub const MOST_STEPS: usize = 32;

/// What a module's code says about its strings.
pub struct Strings {
    pub definitions: HashMap<u32, Inst>,
    pub read_only: HashSet<u32>,
    opencl_sets: HashSet<u32>,
}

impl Strings {
    /// There is none for a module that does not print, or that is not fully understood.
    pub fn of(draft: &Draft) -> Option<Self> {
        let opencl = draft.sets.iter().filter(|set| set.text() == b"OpenCL.std");
        let mut strings = Self {
            definitions: HashMap::default(),
            read_only: draft.decorated(Decoration::Constant),
            opencl_sets: opencl.filter_map(|set| set.id).collect(),
        };
        if draft.unknown_opcode.is_some() || !draft.code().any(|inst| strings.is_printf(inst)) {
            return None;
        }
        strings.definitions = draft.code().filter_map(|inst| Some((inst.id?, inst.clone()))).collect();
        Some(strings)
    }

    pub fn is_printf(&self, inst: &Inst) -> bool {
        inst.op() == Op::ExtInst && self.opencl_sets.contains(&inst.get(Set)) && inst.get(Kind) == PRINTF
    }

    /// The pointer that `inst` is made from, if it only changes that pointer's type.
    pub fn cast_from(&self, inst: &Inst) -> Option<u32> {
        let is_zero = |index: &Operand| {
            self.definitions.get(&index.word()).is_some_and(|found| {
                matches!(found.op(), Op::Constant | Op::ConstantNull)
                    && found.get(Value) | found.get(HighWord) == 0
            })
        };
        let is_cast = inst.derives_pointer() || inst.operation() == Op::PtrCastToGeneric;
        (is_cast && inst.operands_from(Indexes).iter().all(is_zero)).then(|| inst.get(Source))
    }

    /// The initialiser of a variable, if it is an array of bytes.
    pub fn text_of(&self, variable: &Inst) -> Option<&Inst> {
        let text = self.definitions.get(&variable.find(Initialiser)?)?;
        let array = self.definitions.get(&text.ty?).filter(|ty| ty.op() == Op::TypeArray)?;
        let element = self.definitions.get(&array.get(Element))?;
        (element.op() == Op::TypeInt && element.get(Width) == 8).then_some(text)
    }

    pub fn bytes_of(&self, text: &Inst) -> Option<Vec<u8>> {
        text.references().skip(1).map(|id| Some(self.definitions.get(&id)?.get(Value) as u8)).collect()
    }

    /// The positions of the operands that are strings under this format: itself, and those that `%s` takes.
    pub fn string_operands(&self, format: &Inst) -> Vec<usize> {
        let text = self.text_of(format).and_then(|text| self.bytes_of(text)).unwrap_or_default();
        let mut bytes = text.into_iter().take_while(|&byte| byte != 0);
        let (mut operands, mut next) = (vec![FORMAT], FORMAT + 1);
        while bytes.any(|byte| byte == b'%') {
            match bytes.find(|byte| CONVERSIONS.contains(byte)) {
                Some(b'%') | None => continue,
                Some(b's') => operands.push(next),
                Some(_) => {}
            }
            next += 1;
        }
        operands
    }
}
