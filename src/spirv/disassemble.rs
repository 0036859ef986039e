//! A module as text. It prints what it does not know as numbers, so it works on any module
//! that the scanner takes.

use std::fmt::Write;

use rspirv::grammar::{OPENCL_STD_100_INSTRUCTION_TABLE, OperandKind as Kind};
use rspirv::spirv::{self as enums, Decoration, Op};

use super::operands::{self, Context, InstructionSet};
use super::words::Instruction;
use super::{HashMap, Spirv};

pub(super) fn disassemble(module: &Spirv<'_>) -> String {
    let (major, minor) = module.version();
    let mut text = format!("; SPIR-V {major}.{minor}\n");
    let context = Context::of(module);
    let mut float_widths: HashMap<u32, u32> = HashMap::default();
    for instruction in module.instructions() {
        if instruction.op() == Op::TypeFloat {
            float_widths.insert(instruction.word(0), instruction.word(1));
        }
        let mut result = String::new();
        let mut parts = vec![match operands::grammar(instruction.opcode) {
            Some(row) => format!("Op{}", row.opname),
            None => format!("OpUnknown({})", instruction.opcode),
        }];
        operands::walk(&instruction, &context, |kind, words| match kind {
            Kind::IdResult => result = format!("%{} =", instruction.word(words.start)),
            Kind::LiteralContextDependentNumber => {
                parts.push(number(&instruction, float_widths.get(&instruction.word(0))));
            }
            _ => parts.extend(words.take(1).map(|at| operand(&instruction, &context, kind, at))),
        });
        if let Some(parameters) = decoration_parameters(&instruction) {
            parts.truncate(3);
            parts.push(parameters);
        }
        let _ = writeln!(text, "{result:>10} {}", parts.join(" "));
    }
    text
}

fn number(constant: &Instruction<'_>, float_width: Option<&u32>) -> String {
    let bits = u64::from(constant.word(2)) | u64::from(constant.word(3)) << 32;
    match float_width {
        Some(32) => format!("{:?}", f32::from_bits(bits as u32)),
        Some(64) => format!("{:?}", f64::from_bits(bits)),
        Some(_) => format!("{bits:#x}"),
        None => bits.to_string(),
    }
}

fn operand(instruction: &Instruction<'_>, context: &Context, kind: Kind, at: usize) -> String {
    let value = instruction.word(at);
    let name = match kind {
        _ if kind == Kind::IdResultType || operands::is_reference(kind) => Some(format!("%{value}")),
        Kind::LiteralString => Some(quoted(instruction.string(at))),
        Kind::LiteralSpecConstantOpInteger => Op::from_u32(value).map(|op| format!("{op:?}")),
        Kind::LiteralExtInstInteger
            if context.sets.get(&instruction.word(2)) == Some(&InstructionSet::OpenCl) =>
        {
            OPENCL_STD_100_INSTRUCTION_TABLE.lookup_opcode(value).map(|row| row.opname.to_owned())
        }
        Kind::FunctionControl | Kind::MemoryAccess | Kind::SelectionControl | Kind::LoopControl
            if value == 0 =>
        {
            Some("None".to_owned())
        }
        Kind::MemoryAccess if value == enums::MemoryAccess::ALIGNED.bits() => Some("Aligned".to_owned()),
        _ => enumerant(kind, value),
    };
    name.unwrap_or_else(|| value.to_string())
}

fn enumerant(kind: Kind, value: u32) -> Option<String> {
    macro_rules! named {
        ($($name:ident)*) => {
            match kind {
                $(Kind::$name => enums::$name::from_u32(value).map(|known| format!("{known:?}")),)*
                _ => None,
            }
        };
    }
    named!(
        AccessQualifier AddressingModel BuiltIn Capability Decoration Dim ExecutionMode
        ExecutionModel FPRoundingMode FunctionParameterAttribute GroupOperation ImageFormat
        LinkageType MemoryModel SamplerAddressingMode SamplerFilterMode SourceLanguage StorageClass
    )
}

/// The decorations whose parameters read better as names than as numbers.
fn decoration_parameters(instruction: &Instruction<'_>) -> Option<String> {
    if instruction.op() != Op::Decorate {
        return None;
    }
    let last = instruction.words_from(0).last()?;
    match Decoration::from_u32(instruction.word(1))? {
        Decoration::BuiltIn => enumerant(Kind::BuiltIn, last),
        Decoration::FuncParamAttr => enumerant(Kind::FunctionParameterAttribute, last),
        Decoration::LinkageAttributes => {
            Some(format!("{} {}", quoted(instruction.string(2)), enumerant(Kind::LinkageType, last)?))
        }
        _ => None,
    }
}

fn quoted(text: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(text))
}
