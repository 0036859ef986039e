//! Bounded views of an input that is read piece by piece, so a large file is never held whole.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use super::{Problem, Result, damaged};

/// Bytes that can be read at any offset.
pub(crate) trait Input {
    fn length(&self) -> u64;
    /// Fills `buffer`. The range is within [`length`](Self::length).
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
}

impl Input for &[u8] {
    fn length(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.get(offset as usize..).unwrap_or_default().read_exact(buffer)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Window<'a> {
    input: &'a dyn Input,
    start: u64,
    pub length: u64,
}

impl<'a> Window<'a> {
    pub fn whole(input: &'a dyn Input) -> Self {
        Self { input, start: 0, length: input.length() }
    }

    pub fn part(self, offset: u64, length: u64) -> Result<Self> {
        match offset.checked_add(length) {
            Some(end) if end <= self.length => Ok(Self { start: self.start + offset, length, ..self }),
            _ => Err(damaged(format!(
                "the file is cut short: {length} bytes are expected at offset {}",
                self.start.saturating_add(offset)
            ))),
        }
    }

    pub fn from(self, offset: u64) -> Self {
        let offset = offset.min(self.length);
        Self { start: self.start + offset, length: self.length - offset, ..self }
    }

    pub fn read(self, offset: u64, length: u64) -> Result<Vec<u8>> {
        let part = self.part(offset, length)?;
        let mut bytes: Vec<u8> = Vec::new();
        bytes.try_reserve_exact(length as usize).map_err(|_| Problem::NoMemory)?;
        bytes.resize(length as usize, 0);
        self.input.read_at(part.start, &mut bytes).map_err(|error| Problem::Unreadable(error.to_string()))?;
        Ok(bytes)
    }

    /// The first bytes, or all if there are fewer.
    pub fn head(self, length: u64) -> Result<Vec<u8>> {
        self.read(0, length.min(self.length))
    }

    /// A little-endian number of up to 8 bytes.
    pub fn number(self, offset: u64, size: u64) -> Result<u64> {
        Ok(little_endian(&self.read(offset, size)?))
    }

    /// The C string that it starts with.
    pub fn text(self) -> Result<String> {
        const LONGEST: u64 = 1 << 20;
        let mut bytes: Vec<u8> = Vec::new();
        let mut reader = BufReader::with_capacity(256, self.reader().take(LONGEST));
        reader.read_until(0, &mut bytes).map_err(|error| Problem::Unreadable(error.to_string()))?;
        Ok(String::from_utf8_lossy(bytes.strip_suffix(b"\0").unwrap_or(&bytes)).into_owned())
    }

    /// The offset of the next byte that is not zero.
    pub fn skip_zeros(self, mut offset: u64) -> Result<Option<u64>> {
        while offset < self.length {
            let chunk = self.from(offset).head(8192)?;
            match chunk.iter().position(|&byte| byte != 0) {
                Some(at) => return Ok(Some(offset + at as u64)),
                None => offset += chunk.len() as u64,
            }
        }
        Ok(None)
    }

    /// A stream that reads exactly what it is asked for.
    pub fn reader(self) -> Reader<'a> {
        Reader { window: self, position: 0 }
    }
}

pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub(super) struct Reader<'a> {
    window: Window<'a>,
    pub position: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let rest = self.window.from(self.position);
        let count = rest.length.min(buffer.len() as u64) as usize;
        rest.input.read_at(rest.start, &mut buffer[..count])?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.window.length.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
