//! Finds the end of a module whose length nobody gave.

use rspirv::grammar::OperandKind;
use rspirv::spirv::Op;

use super::words::{HEADER_BYTES, Instruction, word_at};
use super::{HashSet, MAX_MODULE_SIZE, operands};

/// SPIR-V does not state its length. But a module cannot end before all that it has named is
/// defined, and nothing that follows that point can matter. `read` takes an offset and a length.
pub(crate) fn measure(read: impl Fn(u64, usize) -> Vec<u8>) -> Option<u64> {
    let swapped = read(0, 1) == [0x07];
    let words = |offset: u64, count: usize| {
        let mut words = read(offset, count * 4).as_chunks::<4>().0.to_vec();
        words.iter_mut().filter(|_| swapped).for_each(|word| word.reverse());
        words
    };
    let (mut awaited, mut defined): (HashSet<u32>, HashSet<u32>) = Default::default();
    let mut offset = HEADER_BYTES as u64;
    let mut has_kernel = false;
    while offset < MAX_MODULE_SIZE {
        let first = word_at(&words(offset, 1), 0);
        let count = (first >> 16).checked_sub(1)? as usize;
        let instruction =
            Instruction { opcode: first as u16, offset: 0, operands: &words(offset + 4, count) };
        offset += 4 + 4 * count as u64;
        let named = match instruction.op() {
            Op::Capability | Op::Extension | Op::ExtInstImport | Op::MemoryModel => None,
            Op::EntryPoint => Some(instruction.word(1)),
            // Without an entry point, nothing promises that another instruction follows.
            _ if !has_kernel => return None,
            Op::Name | Op::Decorate => Some(instruction.word(0)),
            Op::FunctionCall => Some(instruction.word(2)),
            Op::ConstantFunctionPointerINTEL => Some(instruction.word(2)),
            Op::FunctionEnd if awaited.is_empty() => return Some(offset),
            _ => None,
        };
        has_kernel |= named.is_some();
        awaited.extend(named.filter(|id| !defined.contains(id)));
        let results = match operands::grammar(instruction.opcode) {
            Some(row) => row
                .operands
                .iter()
                .position(|o| o.kind == OperandKind::IdResult)
                .map_or(0..0, |at| at..at + 1),
            None => 0..2,
        };
        for id in results.map(|at| instruction.word(at)) {
            defined.insert(id);
            awaited.remove(&id);
        }
    }
    None
}
