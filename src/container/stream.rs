//! Lets compressed data be read at any offset, in little memory. Recent blocks are kept. Reading
//! further back than those decompresses again from the start.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, BufReader, Read};
use std::num::NonZeroUsize;

use flate2::Crc;
use lru::LruCache;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::window::{Input, Window};
use super::{Problem, Result, damaged};

const BLOCK: u64 = 1 << 20;
const KEPT_BLOCKS: NonZeroUsize = NonZeroUsize::new(32).unwrap();
/// The largest window that zstd's and xz's own tools use by default, at any level.
const LARGEST_WINDOW: u64 = 128 << 20;
const OVER_BUDGET: &str = "the package needs more than 64 GiB of decompression; unpack it";

#[derive(Clone, Copy)]
pub(super) enum Codec {
    Stored,
    Deflate,
    Gzip,
    Xz,
    Zstd,
    Bzip2,
    Lz4,
}

pub(super) struct Stream<'a> {
    source: Window<'a>,
    codec: Codec,
    /// How much more may be decompressed for the outermost file.
    budget: &'a Cell<u64>,
    length: u64,
    pub checksum: u32,
    state: RefCell<State<'a>>,
}

struct State<'a> {
    decoder: Box<dyn Read + 'a>,
    next_block: u64,
    blocks: LruCache<u64, Vec<u8>>,
}

impl<'a> Stream<'a> {
    /// Decompresses all the data once, to find its length and any damage.
    pub fn open(source: Window<'a>, codec: Codec, budget: &'a Cell<u64>) -> Result<Self> {
        let state =
            State { decoder: decoder(source, codec), next_block: 0, blocks: LruCache::sparse(KEPT_BLOCKS) };
        let mut stream = Self { source, codec, budget, length: 0, checksum: 0, state: RefCell::new(state) };
        let mut checksum = Crc::new();
        loop {
            let block = stream.state.get_mut().advance(budget).map_err(|error| match budget.get() {
                0 => Problem::OverLimit(OVER_BUDGET),
                _ => damaged(format!("it cannot be decompressed ({error})")),
            })?;
            checksum.update(block);
            stream.length += block.len() as u64;
            if (block.len() as u64) < BLOCK {
                stream.checksum = checksum.sum();
                return Ok(stream);
            }
        }
    }
}

impl State<'_> {
    fn advance(&mut self, budget: &Cell<u64>) -> io::Result<&[u8]> {
        let mut block: Vec<u8> = Vec::new();
        self.decoder.by_ref().take(BLOCK).read_to_end(&mut block)?;
        budget.set(budget.get().saturating_sub(block.len() as u64));
        if budget.get() == 0 {
            return Err(io::Error::other(OVER_BUDGET));
        }
        self.next_block += 1;
        Ok(self.blocks.get_or_insert(self.next_block - 1, || block))
    }
}

impl Input for Stream<'_> {
    fn length(&self) -> u64 {
        self.length
    }

    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        let state = &mut *self.state.borrow_mut();
        while !buffer.is_empty() {
            let number = offset / BLOCK;
            while !state.blocks.contains(&number) {
                if state.next_block > number {
                    (state.decoder, state.next_block) = (decoder(self.source, self.codec), 0);
                }
                state.advance(self.budget)?;
            }
            let rest = state.blocks.get(&number).and_then(|block| block.get((offset % BLOCK) as usize..));
            match rest.unwrap_or_default().read(buffer)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => (offset, buffer) = (offset + count as u64, &mut buffer[count..]),
            }
        }
        Ok(())
    }
}

fn decoder<'a>(source: Window<'a>, codec: Codec) -> Box<dyn Read + 'a> {
    let reader = BufReader::with_capacity(source.length.min(1 << 16) as usize + 1, source.reader());
    match codec {
        Codec::Stored => Box::new(reader),
        Codec::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(reader)),
        Codec::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
        Codec::Xz => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(reader, true, (2 * LARGEST_WINDOW / 1024) as u32))
        }
        Codec::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(reader)),
        Codec::Lz4 => Box::new(Lz4Frames(lz4_flex::frame::FrameDecoder::new(reader))),
        Codec::Zstd => Box::new(ZstdFrames { reader, frame: FrameDecoder::new(), is_in_frame: false }),
    }
}

/// The decoder reports the end of its input at the end of each frame, even if another follows.
struct Lz4Frames<R: Read>(lz4_flex::frame::FrameDecoder<R>);

impl<R: BufRead> Read for Lz4Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(buffer)?;
            if count > 0 || buffer.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(count);
            }
        }
    }
}

/// A zstd file may have several frames, and the decoder reads only one.
struct ZstdFrames<R> {
    reader: R,
    frame: FrameDecoder,
    is_in_frame: bool,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let broken = |error: FrameDecoderError| io::Error::other(error.to_string());
        loop {
            if !self.is_in_frame {
                if self.reader.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                self.frame.set_max_window_size(LARGEST_WINDOW);
                match self.frame.reset(&mut self.reader) {
                    Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                        length,
                        ..
                    })) => {
                        io::copy(&mut self.reader.by_ref().take(length.into()), &mut io::sink())?;
                    }
                    other => self.is_in_frame = other.map_err(broken).map(|()| true)?,
                }
            } else if self.frame.can_collect() > 0 {
                return self.frame.read(buffer);
            } else if !self.frame.is_finished() {
                self.frame
                    .decode_blocks(&mut self.reader, BlockDecodingStrategy::UptoBlocks(1))
                    .map_err(broken)?;
            } else if self
                .frame
                .get_checksum_from_data()
                .is_some_and(|sum| Some(sum) != self.frame.get_calculated_checksum())
            {
                return Err(io::Error::other("its checksum is wrong"));
            } else {
                self.is_in_frame = false;
            }
        }
    }
}
