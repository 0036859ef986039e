//! The physical layout: byte order, the header, and the walk from instruction to instruction.

use std::borrow::Cow;

use rspirv::spirv::{MAGIC_NUMBER, Op};

use super::MAX_MODULE_SIZE;
use super::refusal::{ScanError, foreign_format, malformed};

pub(super) const HEADER_BYTES: usize = 20;

/// A word as bytes, so that input need not be aligned.
pub(super) type Word = [u8; 4];

pub(crate) fn has_magic(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC_NUMBER.to_le_bytes()) || bytes.starts_with(&MAGIC_NUMBER.to_be_bytes())
}

pub(super) fn to_little_endian(mut bytes: Cow<'_, [u8]>) -> Result<Cow<'_, [u8]>, ScanError> {
    if !has_magic(&bytes) {
        return Err(ScanError::NotOpenCl(foreign_format(&bytes)));
    }
    if bytes.len() as u64 > MAX_MODULE_SIZE {
        return Err(ScanError::TooLarge);
    }
    if bytes.len() < HEADER_BYTES {
        return Err(malformed(bytes.len(), "the module is cut short inside its header"));
    }
    if bytes.starts_with(&MAGIC_NUMBER.to_be_bytes()) {
        bytes.to_mut().as_chunks_mut::<4>().0.iter_mut().for_each(|word| word.reverse());
    }
    Ok(bytes)
}

/// The word at `index`, or 0 past the end.
#[inline]
pub(super) fn word_at(words: &[Word], index: usize) -> u32 {
    words.get(index).map_or(0, |word| u32::from_le_bytes(*word))
}

/// The bytes before the first NUL.
pub(super) fn until_nul(bytes: &[u8]) -> &[u8] {
    std::ffi::CStr::from_bytes_until_nul(bytes).map_or(bytes, std::ffi::CStr::to_bytes)
}

#[derive(Clone, Copy)]
pub(super) struct Instruction<'a> {
    pub opcode: u16,
    /// In bytes from the module's start.
    pub offset: usize,
    pub operands: &'a [Word],
}

impl<'a> Instruction<'a> {
    /// The operation, with `Nop` standing for any that the grammar does not know.
    #[inline]
    pub fn op(&self) -> Op {
        Op::from_u32(self.opcode.into()).unwrap_or(Op::Nop)
    }

    #[inline]
    pub fn word(&self, index: usize) -> u32 {
        word_at(self.operands, index)
    }

    pub fn words_from(&self, index: usize) -> impl Iterator<Item = u32> + use<'a> {
        self.operands.iter().skip(index).map(|word| u32::from_le_bytes(*word))
    }

    pub fn string(&self, index: usize) -> &'a [u8] {
        until_nul(self.operands.get(index..).unwrap_or_default().as_flattened())
    }

    /// Like [`string`](Self::string), but a driver would read past the end of one without a NUL.
    pub fn terminated_string(&self, index: usize) -> Result<&'a [u8], ScanError> {
        let text = self.string(index);
        if index + text.len() / 4 >= self.operands.len() {
            return Err(malformed(self.offset, "a name has no terminator"));
        }
        Ok(text)
    }

    /// The place of an operand in the module, in bytes.
    pub fn offset_of(&self, index: usize) -> usize {
        self.offset + 4 + 4 * index
    }
}

/// Steps through a little-endian module, and stops at its end or at zero padding.
pub(super) struct Instructions<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Instructions<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::at(bytes, HEADER_BYTES)
    }

    pub fn at(bytes: &'a [u8], offset: usize) -> Self {
        Self { bytes, offset }
    }

    /// The end of the last instruction read.
    pub fn offset(&self) -> usize {
        self.offset
    }

    #[cold]
    fn stop(&self, rest: &[u8]) -> Option<ScanError> {
        if rest.iter().all(|&byte| byte == 0) {
            return None;
        }
        let cause = match rest {
            [_, _, 0, 0, ..] => "an instruction has a word count of zero",
            _ => "the module is cut short inside an instruction",
        };
        Some(malformed(self.offset, cause))
    }
}

impl<'a> Iterator for Instructions<'a> {
    type Item = Result<Instruction<'a>, ScanError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.bytes.get(self.offset..)?;
        let (words, _) = rest.as_chunks::<4>();
        let first = word_at(words, 0);
        let count = (first >> 16) as usize;
        let Some(operands) = words.get(1..count) else {
            return self.stop(rest).map(Err);
        };
        let instruction = Instruction { opcode: first as u16, offset: self.offset, operands };
        self.offset += count * 4;
        Some(Ok(instruction))
    }
}
