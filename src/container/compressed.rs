//! Compressed offload bundles. They are read as streams, and only the SPIR-V payloads are kept.

use std::io::{self, BufRead, BufReader, Read};

use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use super::bundle::{self, Directory, read_number};
use super::window::{Reader, Window};
use super::{
    MAX_DECOMPRESSED, MAX_MODULE_SIZE, MODULE_TOO_LARGE, OVER_BUDGET, Problem, Result, Search, damaged,
};

pub(super) const MAGIC: &[u8] = b"CCOB";
/// Clang turns on zstd's long-distance matching, whose window is 128 MiB.
const LARGEST_WINDOW: u64 = 1 << 27;

struct Header {
    is_zstd: bool,
    /// The compressed bundle's length, with this header. Version 1 does not give it.
    length: Option<u64>,
    decompressed: u64,
}

impl Header {
    fn read(stream: &mut Reader<'_>) -> Result<Self> {
        read_number(stream, MAGIC.len())?;
        let (version, method) = (read_number(stream, 2)?, read_number(stream, 2)?);
        let (length, decompressed) = match version {
            1 => (None, read_number(stream, 4)?),
            2 => (Some(read_number(stream, 4)?), read_number(stream, 4)?),
            3 => (Some(read_number(stream, 8)?), read_number(stream, 8)?),
            _ => {
                return Err(damaged(format!(
                    "the compressed bundle has version {version}, and only 1 to 3 are known"
                )));
            }
        };
        let _hash = read_number(stream, 8)?;
        if method > 1 {
            return Err(damaged(format!(
                "the bundle's compression method {method} is neither zlib nor zstd"
            )));
        }
        if length.is_some_and(|length| length <= stream.position) {
            return Err(damaged("the compressed bundle is shorter than its header"));
        }
        Ok(Self { is_zstd: method == 1, length, decompressed })
    }

    fn decoder<'a>(&self, stream: impl BufRead + 'a) -> Result<Box<dyn Read + 'a>> {
        if !self.is_zstd {
            return Ok(Box::new(flate2::bufread::ZlibDecoder::new(stream)));
        }
        let mut frames = FrameDecoder::new();
        frames.set_max_window_size(LARGEST_WINDOW.max(self.decompressed.min(MAX_MODULE_SIZE)));
        match StreamingDecoder::new_with_decoder(stream, frames) {
            Ok(decoder) => Ok(Box::new(decoder)),
            Err(error) => Err(corrupt(io::Error::other(error.to_string()))),
        }
    }
}

fn corrupt(error: io::Error) -> Problem {
    damaged(format!("the bundle cannot be decompressed ({error})"))
}

/// Copies exactly `length` bytes. The sink grows only as bytes really come.
fn copy(stream: &mut dyn Read, length: u64, sink: &mut impl io::Write) -> Result<()> {
    match io::copy(&mut stream.take(length), sink).map_err(corrupt)? {
        copied if copied == length => Ok(()),
        _ => Err(damaged("the bundle decompresses to less than its header says")),
    }
}

/// Reads to the stream's end, which is also where its checksum is tested.
fn finish(stream: &mut dyn Read, left: u64) -> Result<()> {
    copy(stream, left, &mut io::sink())?;
    match stream.read(&mut [0]).map_err(corrupt)? {
        0 => Ok(()),
        _ => Err(damaged("the bundle decompresses to more than its header says")),
    }
}

/// The bundle's length, found without reading a byte past it.
pub(super) fn length(rest: Window<'_>) -> Result<u64> {
    let mut reader = rest.reader();
    let header = Header::read(&mut reader)?;
    match header.length {
        Some(length) if length > MAX_DECOMPRESSED => Err(OVER_BUDGET),
        Some(length) => Ok(length),
        None => {
            // Version 1 gives no length, so the end is found by reading. A larger buffer would read
            // past it, where the host's memory may end.
            let mut stream = BufReader::with_capacity(1, reader);
            if header.is_zstd { skip_zstd(&mut stream, &header) } else { skip_zlib(&mut stream, &header) }?;
            Ok(stream.get_ref().position)
        }
    }
}

/// Steps over blocks by their headers, which decompresses nothing.
fn skip_zstd(stream: &mut BufReader<Reader<'_>>, header: &Header) -> Result<()> {
    const REPEATED: u64 = 1;
    const RESERVED: u64 = 3;
    if read_number(stream, 4)? != 0xFD2F_B528 {
        return Err(damaged("the compressed bundle does not start as zstd does"));
    }
    let flags = read_number(stream, 1)? as usize;
    let is_one_segment = flags >> 5 & 1;
    let size_bytes = [is_one_segment, 2, 4, 8][flags >> 6];
    let mut end =
        stream.get_ref().position + (1 - is_one_segment + [0, 1, 2, 4][flags & 3] + size_bytes) as u64;
    let most = end + header.decompressed + header.decompressed / 64 + 4096;
    loop {
        stream.get_mut().position = end;
        let block = read_number(stream, 3)?;
        let (is_last, kind, size) = (block & 1 == 1, block >> 1 & 3, block >> 3);
        end += 3 + if kind == REPEATED { 1 } else { size };
        if kind == RESERVED || size > 128 << 10 || size == 0 && !is_last || end > most {
            return Err(damaged("the compressed bundle has no end where its header says"));
        }
        if is_last {
            let checksum_bytes = 4 * (flags as u64 >> 2 & 1);
            stream.get_mut().position = end + checksum_bytes;
            return Ok(());
        }
    }
}

fn skip_zlib(stream: &mut dyn Read, header: &Header) -> Result<()> {
    let inflater = ByteByByte { stream, inflater: flate2::Decompress::new(true), has_ended: false };
    let mut inflated = BufReader::with_capacity(1 << 16, inflater);
    let directory = Directory::read(&mut inflated, header.decompressed)?;
    // The decompressed size in the header is the only bound on this work, so it must agree with the
    // size of the bundle inside.
    if header.decompressed > directory.length.saturating_add(16 * bundle::ALIGNMENT) {
        return Err(damaged("the bundle is smaller than its compressed header says"));
    }
    finish(&mut inflated, header.decompressed.saturating_sub(directory.size))
}

/// Inflates without reading past the stream's end.
struct ByteByByte<'a> {
    stream: &'a mut dyn Read,
    inflater: flate2::Decompress,
    has_ended: bool,
}

impl Read for ByteByByte<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let before = self.inflater.total_out();
        let mut input: &[u8] = &[];
        let mut byte = [0];
        while !self.has_ended {
            let status = self.inflater.decompress(input, buffer, flate2::FlushDecompress::None)?;
            self.has_ended = status == flate2::Status::StreamEnd;
            if self.has_ended || self.inflater.total_out() > before {
                break;
            }
            // A stream of empty blocks would never end. Real data expands, so far more input than
            // output means damage.
            if self.inflater.total_in() > 2 * before + 4096 {
                return Err(io::Error::other("it has no end"));
            }
            self.stream.read_exact(&mut byte)?;
            input = &byte;
        }
        Ok((self.inflater.total_out() - before) as usize)
    }
}

/// Reports the modules of the bundle that `rest` starts with, and returns the bundle's length.
pub(super) fn search(search: &mut Search<'_>, rest: Window<'_>) -> Result<u64> {
    let mut reader = rest.reader();
    let header = Header::read(&mut reader)?;
    let body = rest.part(0, header.length.unwrap_or(rest.length))?.from(reader.position);
    let mut stream = BufReader::new(body.reader());
    let outcome = unpack(&header, &mut stream, &mut search.budget);
    let used = reader.position + stream.get_ref().position - stream.buffer().len() as u64;
    match (outcome, header.length) {
        (Ok(found), _) => found.into_iter().for_each(|module| search.report_entry(module)),
        (Err(problem), Some(_)) => search.report(Err(problem)),
        (Err(problem), None) => return Err(problem),
    }
    Ok(header.length.unwrap_or(used))
}

fn unpack(header: &Header, stream: impl BufRead, budget: &mut u64) -> Result<Vec<Result<Vec<u8>>>> {
    *budget = budget.checked_sub(header.decompressed).ok_or(OVER_BUDGET)?;
    let mut decoder = header.decoder(stream)?;
    let directory = Directory::read(&mut decoder, header.decompressed)?;
    if directory.spirv_payloads.iter().any(|&(_, size)| size > MAX_MODULE_SIZE) {
        return Err(MODULE_TOO_LARGE);
    }
    let mut found: Vec<Result<Vec<u8>>> = directory.no_spirv_problem().map(Err).into_iter().collect();
    if directory.spirv_payloads.is_empty() && header.length.is_some() {
        return Ok(found);
    }
    let mut position = directory.size;
    for &(offset, size) in &directory.spirv_payloads {
        let mut module: Vec<u8> = Vec::new();
        copy(&mut decoder, offset - position, &mut io::sink())?;
        copy(&mut decoder, size.min(4), &mut module)?;
        // If the payload is not SPIR-V, only enough is kept to tell the user what it is.
        let kept = if crate::spirv::has_magic(&module) { size } else { size.min(4096) };
        copy(&mut decoder, kept - module.len() as u64, &mut module)?;
        position = offset + kept;
        found.push(Ok(module));
    }
    finish(&mut decoder, header.decompressed.saturating_sub(position))?;
    Ok(found)
}
