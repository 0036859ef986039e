//! Gives `printf` its string literals in constant memory, as OpenCL wants them. HIP compilers put
//! them in global memory and pass generic pointers.

use rspirv::spirv::{Decoration, Op, StorageClass};

use super::draft::Operand::{Id, Literal};
use super::draft::{Declared, Draft, Inst, Operand};
use crate::spirv::{HashMap, HashSet};

/// The extension that allows a format string outside constant memory.
pub(crate) const RELAXED_PRINTF: &str = "SPV_EXT_relaxed_printf_string_address_space";

const PRINTF: u32 = 184;
const CONSTANT: Operand = Literal(StorageClass::UniformConstant as u32);
/// Bounds the search for one argument's literals, which may meet cycles and nested choices.
const MOST_STEPS: usize = 32;

struct Strings {
    definitions: HashMap<u32, Inst>,
    read_only: HashSet<u32>,
    /// From a literal's variable, and whether it is used as a format, to its copy in constant memory.
    copies: HashMap<(u32, bool), u32>,
    declared: Declared,
}

impl Draft {
    /// The extension stays if some format is not a literal.
    pub(crate) fn move_printf_strings(&mut self) {
        if self.unknown_opcode.is_some() {
            return;
        }
        let code = self.globals.iter().chain(self.functions.iter().flatten());
        let read_only = self.annotations.iter().filter(|inst| inst.is_decoration(Decoration::Constant));
        let mut strings = Strings {
            definitions: code.filter_map(|inst| Some((inst.id?, inst.clone()))).collect(),
            read_only: read_only.map(|inst| inst.word(0)).collect(),
            copies: HashMap::default(),
            declared: Declared::of(self),
        };
        let opencl: HashSet<u32> =
            self.sets.iter().filter(|set| set.string(0) == b"OpenCL.std").filter_map(|set| set.id).collect();
        let mut every_format_moved = true;
        let mut functions = std::mem::take(&mut self.functions);
        for function in &mut functions {
            for mut inst in std::mem::take(function) {
                if inst.op() == Op::ExtInst && opencl.contains(&inst.word(0)) && inst.word(1) == PRINTF {
                    for index in 2..inst.operands.len() {
                        match strings.in_constant_memory(
                            self,
                            (inst.word(index), index == 2),
                            function,
                            &mut { MOST_STEPS },
                        ) {
                            Some(pointer) => inst.operands[index] = Id(pointer),
                            None => every_format_moved &= index > 2,
                        }
                    }
                }
                function.push(inst);
            }
        }
        self.functions = functions;
        if every_format_moved {
            self.extensions.retain(|name| name != RELAXED_PRINTF.as_bytes());
        }
        self.refresh_interfaces();
    }
}

impl Strings {
    /// If `value` points to a literal or chooses between some, emits the same for their copies.
    fn in_constant_memory(
        &mut self,
        draft: &mut Draft,
        (value, is_format): (u32, bool),
        code: &mut Vec<Inst>,
        steps: &mut usize,
    ) -> Option<u32> {
        *steps = steps.checked_sub(1)?;
        let inst = self.definitions.get(&value)?.clone();
        let (op, first) = match inst.op() {
            Op::SpecConstantOp => (Op::from_u32(inst.word(0))?, 1),
            op => (op, 0),
        };
        let is_zero = |index: usize| {
            self.definitions.get(&inst.word(index)).is_some_and(|found| {
                matches!(found.op(), Op::Constant | Op::ConstantNull) && found.word(0) | found.word(1) == 0
            })
        };
        let (op, operands) = match op {
            Op::PtrCastToGeneric | Op::Bitcast | Op::InBoundsPtrAccessChain | Op::PtrAccessChain
                if (first + 1..inst.operands.len()).all(is_zero) =>
            {
                return self.in_constant_memory(draft, (inst.word(first), is_format), code, steps);
            }
            Op::Select => {
                let yes = self.in_constant_memory(draft, (inst.word(first + 1), is_format), code, steps)?;
                let no = self.in_constant_memory(draft, (inst.word(first + 2), is_format), code, steps)?;
                (Op::Select, vec![Id(inst.word(first)), Id(yes), Id(no)])
            }
            Op::Variable if self.read_only.contains(&value) => {
                (Op::Bitcast, vec![Id(self.copy(draft, &inst, is_format)?)])
            }
            _ => return None,
        };
        let byte = self.declared.get(draft, Inst::new(Op::TypeInt, [Literal(8), Literal(0)]));
        let pointer = self.declared.get(draft, Inst::new(Op::TypePointer, [CONSTANT, Id(byte)]));
        let result = draft.fresh_id();
        code.push(Inst::value(op, pointer, result, operands));
        Some(result)
    }

    fn copy(&mut self, draft: &mut Draft, variable: &Inst, is_format: bool) -> Option<u32> {
        if let Some(&copy) = self.copies.get(&(variable.id?, is_format)) {
            return Some(copy);
        }
        let mut text = variable.references().nth(1)?;
        let literal = self.definitions.get(&text)?;
        let array = literal.ty?;
        let byte = self.definitions.get(&array).filter(|ty| ty.op() == Op::TypeArray)?.word(0);
        self.definitions.get(&byte).filter(|ty| ty.op() == Op::TypeInt && ty.word(0) == 8)?;
        if is_format && literal.op() == Op::ConstantComposite {
            let bytes = literal.references().skip(1).map(|id| Some(self.definitions.get(&id)?.word(0) as u8));
            let format = with_opencl_lengths(&bytes.collect::<Option<Vec<u8>>>()?);
            let constant =
                |value: u8| Inst { ty: Some(byte), ..Inst::new(Op::Constant, [Literal(value.into())]) };
            let parts: Vec<Operand> =
                format.into_iter().map(|value| Id(self.declared.get(draft, constant(value)))).collect();
            text =
                self.declared.get(draft, Inst { ty: Some(array), ..Inst::new(Op::ConstantComposite, parts) });
        }
        let pointer = self.declared.get(draft, Inst::new(Op::TypePointer, [CONSTANT, Id(array)]));
        let copy = draft.fresh_id();
        draft.globals.push(Inst::value(Op::Variable, pointer, copy, [CONSTANT, Id(text)]));
        draft.annotations.push(Inst::new(Op::Decorate, [Id(copy), Literal(Decoration::Constant as u32)]));
        self.copies.insert((variable.id?, is_format), copy);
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
