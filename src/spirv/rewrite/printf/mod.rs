//! Gives `printf` its string literals in constant memory, as OpenCL wants them. HIP compilers put
//! them in global memory and pass generic pointers.

mod choices;
mod origins;

use rspirv::spirv::{Decoration, Op, StorageClass};

use super::draft::Operand::Id;
use super::draft::{Draft, Inst, Operand};
use super::emit::Emitter;
use crate::spirv::{HashMap, HashSet};

/// The extension that allows a format string outside constant memory.
pub(crate) const RELAXED_PRINTF: &str = "SPV_EXT_relaxed_printf_string_address_space";

/// Its number in the instruction set `OpenCL.std`.
pub(super) const PRINTF: u32 = 184;
/// Where the format is among the instruction's operands. The arguments follow.
const FORMAT: usize = 2;
/// Bounds the search for one argument's literals, which may meet cycles and nested choices.
const MOST_STEPS: usize = 32;

/// What a module's code says about its strings.
struct Strings {
    definitions: HashMap<u32, Inst>,
    read_only: HashSet<u32>,
    opencl_sets: HashSet<u32>,
}

impl Strings {
    /// There is none for a module that does not print, or that is not fully understood.
    fn of(draft: &Draft) -> Option<Self> {
        let opencl = draft.sets.iter().filter(|set| set.string(0) == b"OpenCL.std");
        let read_only = draft.annotations.iter().filter(|inst| inst.is_decoration(Decoration::Constant));
        let mut strings = Self {
            definitions: HashMap::default(),
            read_only: read_only.map(|inst| inst.word(0)).collect(),
            opencl_sets: opencl.filter_map(|set| set.id).collect(),
        };
        if draft.unknown_opcode.is_some() || !draft.code().any(|inst| strings.is_printf(inst)) {
            return None;
        }
        strings.definitions = draft.code().filter_map(|inst| Some((inst.id?, inst.clone()))).collect();
        Some(strings)
    }

    fn is_printf(&self, inst: &Inst) -> bool {
        inst.op() == Op::ExtInst && self.opencl_sets.contains(&inst.word(0)) && inst.word(1) == PRINTF
    }

    /// The pointer that `inst` is made from, if it only changes that pointer's type.
    fn cast_from(&self, inst: &Inst) -> Option<u32> {
        let (op, first) = inst.operation();
        let base = match op {
            Op::PtrCastToGeneric | Op::Bitcast | Op::CopyObject => first,
            Op::AccessChain | Op::InBoundsAccessChain | Op::PtrAccessChain | Op::InBoundsPtrAccessChain => {
                first
            }
            // These name the base's type first.
            Op::UntypedAccessChainKHR
            | Op::UntypedInBoundsAccessChainKHR
            | Op::UntypedPtrAccessChainKHR
            | Op::UntypedInBoundsPtrAccessChainKHR => first + 1,
            _ => return None,
        };
        let is_zero = |index: usize| {
            self.definitions.get(&inst.word(index)).is_some_and(|found| {
                matches!(found.op(), Op::Constant | Op::ConstantNull) && found.word(0) | found.word(1) == 0
            })
        };
        (base + 1..inst.operands.len()).all(is_zero).then(|| inst.word(base))
    }

    /// The initialiser of a variable, if it is an array of bytes.
    fn text_of(&self, variable: &Inst) -> Option<&Inst> {
        let text = self.definitions.get(&variable.initialiser()?)?;
        let array = self.definitions.get(&text.ty?).filter(|ty| ty.op() == Op::TypeArray)?;
        let element = self.definitions.get(&array.word(0))?;
        (element.op() == Op::TypeInt && element.word(0) == 8).then_some(text)
    }

    fn bytes_of(&self, text: &Inst) -> Option<Vec<u8>> {
        text.references().skip(1).map(|id| Some(self.definitions.get(&id)?.word(0) as u8)).collect()
    }
}

impl Draft {
    pub(crate) fn has_formats_outside_constant_memory(&self) -> bool {
        self.extensions.iter().any(|name| name == RELAXED_PRINTF.as_bytes())
    }

    /// The extension stays if some format is not a literal.
    pub(crate) fn move_printf_strings(&mut self) {
        if self.unknown_opcode.is_some() {
            return;
        }
        let mut every_format_moved = true;
        if let Some(strings) = Strings::of(self) {
            let mut functions = std::mem::take(&mut self.functions);
            let mut copier =
                Copier { strings: &strings, emitter: Emitter::new(self), copies: HashMap::default() };
            for function in &mut functions {
                for mut inst in std::mem::take(function) {
                    if strings.is_printf(&inst) {
                        every_format_moved &= copier.move_operands(&mut inst);
                        function.extend(copier.emitter.take_code());
                    }
                    function.push(inst);
                }
            }
            self.functions = functions;
        }
        if every_format_moved {
            self.extensions.retain(|name| name != RELAXED_PRINTF.as_bytes());
        }
        self.refresh_interfaces();
    }
}

struct Copier<'a> {
    strings: &'a Strings,
    emitter: Emitter<'a>,
    /// From a literal's variable, and whether it is used as a format, to its copy in constant memory.
    copies: HashMap<(u32, bool), u32>,
}

impl Copier<'_> {
    /// Returns whether the format is now in constant memory.
    fn move_operands(&mut self, printf: &mut Inst) -> bool {
        let mut is_format_moved = true;
        for index in FORMAT..printf.operands.len() {
            match self.in_constant_memory(printf.word(index), index == FORMAT, &mut { MOST_STEPS }) {
                Some(pointer) => printf.operands[index] = Id(pointer),
                None if index == FORMAT => is_format_moved = false,
                None => {}
            }
        }
        is_format_moved
    }

    /// If `value` points to a literal or chooses between some, emits the same for their copies.
    fn in_constant_memory(&mut self, value: u32, is_format: bool, steps: &mut usize) -> Option<u32> {
        *steps = steps.checked_sub(1)?;
        let inst = self.strings.definitions.get(&value)?;
        if let Some(source) = self.strings.cast_from(inst) {
            return self.in_constant_memory(source, is_format, steps);
        }
        if inst.is_variable() && self.strings.read_only.contains(&value) {
            return self.pointer_to_copy(inst, is_format);
        }
        let (Op::Select, first) = inst.operation() else { return None };
        let yes = self.in_constant_memory(inst.word(first + 1), is_format, steps)?;
        let no = self.in_constant_memory(inst.word(first + 2), is_format, steps)?;
        let string = self.string_type();
        Some(self.emitter.value(Op::Select, string, &[Id(inst.word(first)), Id(yes), Id(no)]))
    }

    fn string_type(&mut self) -> u32 {
        let byte = self.emitter.integer(8);
        self.emitter.pointer(StorageClass::UniformConstant, byte)
    }

    fn pointer_to_copy(&mut self, variable: &Inst, is_format: bool) -> Option<u32> {
        let copy = match self.copies.get(&(variable.id?, is_format)) {
            Some(&copy) => copy,
            None => self.copy(variable, is_format)?,
        };
        self.copies.insert((variable.id?, is_format), copy);
        let string = self.string_type();
        Some(self.emitter.value(Op::Bitcast, string, &[Id(copy)]))
    }

    fn copy(&mut self, variable: &Inst, is_format: bool) -> Option<u32> {
        let literal = self.strings.text_of(variable)?;
        let mut text = literal.id?;
        if is_format && literal.op() == Op::ConstantComposite {
            let format = with_opencl_lengths(&self.strings.bytes_of(literal)?);
            let parts: Vec<Operand> =
                format.into_iter().map(|byte| Id(self.emitter.constant(8, byte.into()))).collect();
            text = self.emitter.declare(Inst { ty: literal.ty, ..Inst::new(Op::ConstantComposite, parts) });
        }
        let copy = self.emitter.variable(StorageClass::UniformConstant, literal.ty?, Some(text));
        self.emitter.draft.decorate(copy, Decoration::Constant, []);
        Some(copy)
    }
}

/// OpenCL's only length for 64 bits is `l`. The result is padded to the same size.
fn with_opencl_lengths(format: &[u8]) -> Vec<u8> {
    let mut result: Vec<u8> = Vec::with_capacity(format.len());
    let mut in_conversion = false;
    for &byte in format {
        let is_long = in_conversion && b"ljzt".contains(&byte);
        if !is_long || result.last() != Some(&b'l') {
            result.push(if is_long { b'l' } else { byte });
        }
        in_conversion =
            if in_conversion { is_long || b"-+ #.*0123456789hv".contains(&byte) } else { byte == b'%' };
    }
    result.resize(format.len(), 0);
    result
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_lengths_of_conversions_change() {
        assert_eq!(super::with_opencl_lengths(b"all %5lld %%zll %zu %hd\0"), b"all %5ld %%zll %lu %hd\0\0");
    }
}
