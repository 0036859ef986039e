//! Gives `printf` its string literals in constant memory, as OpenCL wants them. HIP compilers put
//! them in global memory and pass generic pointers.

use rspirv::spirv::{Decoration, Op, StorageClass};

use crate::spirv::HashMap;
use crate::spirv::analysis::strings::{FORMAT, MOST_STEPS, RELAXED_PRINTF, Strings};
use crate::spirv::ir::Field::{Condition, IfFalse, IfTrue};
use crate::spirv::ir::{Draft, Emitter, Id, Inst, Operand};

impl Draft {
    /// The extension stays if some format is not a literal.
    pub(crate) fn move_printf_strings(&mut self) {
        if self.unknown_opcode.is_some() {
            return;
        }
        let mut every_format_moved = true;
        if let Some(strings) = Strings::of(self) {
            let mut functions = std::mem::take(&mut self.functions);
            let mut copier = Copier::new(self, &strings);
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
            self.drop_extension(RELAXED_PRINTF);
        }
        self.refresh_interfaces();
    }
}

/// Makes copies of string literals in constant memory.
pub struct Copier<'a> {
    pub strings: &'a Strings,
    pub emitter: Emitter<'a>,
    /// From a literal's variable, and whether it is used as a format, to its copy in constant memory.
    copies: HashMap<(u32, bool), u32>,
}

impl<'a> Copier<'a> {
    pub fn new(draft: &'a mut Draft, strings: &'a Strings) -> Self {
        Self { strings, emitter: Emitter::new(draft), copies: HashMap::default() }
    }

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
        if inst.operation() != Op::Select {
            return None;
        }
        let yes = self.in_constant_memory(inst.get(IfTrue), is_format, steps)?;
        let no = self.in_constant_memory(inst.get(IfFalse), is_format, steps)?;
        let string = self.string_type();
        Some(self.emitter.value(Op::Select, string, &[Id(inst.get(Condition)), Id(yes), Id(no)]))
    }

    fn string_type(&mut self) -> u32 {
        let byte = self.emitter.integer(8);
        self.emitter.pointer(StorageClass::UniformConstant, byte)
    }

    pub fn pointer_to_copy(&mut self, variable: &Inst, is_format: bool) -> Option<u32> {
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
