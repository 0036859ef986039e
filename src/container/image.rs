//! One image of device code that is for a SPIR-V target, in whatever form its compiler left it.

use std::io::{BufReader, Read};

use ruzstd::decoding::StreamingDecoder;

use super::format::ZSTD_MAGIC;
use super::sycl::Sycl;
use super::window::Window;
use super::{
    BITCODE, MAX_MODULE_SIZE, MODULE_TOO_LARGE, Module, OVER_BUDGET, Problem, Result, Search, damaged,
    embedded, read_module,
};
use crate::spirv;

pub(super) const UNREADABLE_FORM: Problem = Problem::Unchecked(
    "its offloaded code for SPIR-V devices is bitcode, compressed or compiled ahead; check a form that holds SPIR-V",
);

/// The image's bytes, decompressed if need be, and how much of `code` they took.
pub(super) fn unpack(code: Window<'_>, budget: &mut u64) -> Result<(Vec<u8>, u64)> {
    if code.head(4)? != ZSTD_MAGIC {
        return Ok((read_module(code)?, code.length));
    }
    let broken =
        |error: &dyn std::fmt::Display| damaged(format!("its image cannot be decompressed ({error})"));
    let (mut stream, mut bytes) = (BufReader::new(code.reader()), Vec::<u8>::new());
    let decoder = StreamingDecoder::new(&mut stream).map_err(|error| broken(&error))?;
    let outcome = decoder.take(MAX_MODULE_SIZE.min(*budget) + 1).read_to_end(&mut bytes);
    *budget = budget.saturating_sub(bytes.len() as u64);
    outcome.map_err(|error| broken(&error))?;
    if *budget == 0 {
        return Err(OVER_BUDGET);
    }
    if bytes.len() as u64 > MAX_MODULE_SIZE {
        return Err(MODULE_TOO_LARGE);
    }
    Ok((bytes, stream.get_ref().position - stream.buffer().len() as u64))
}

/// Reports the image at this offset in its file, and returns its length there unless it is damaged.
pub(super) fn report(
    search: &mut Search<'_>,
    code: Window<'_>,
    offset: u64,
    sycl: Option<Sycl>,
) -> Option<u64> {
    let (bytes, length) = match unpack(code, &mut search.budget) {
        Ok(unpacked) => unpacked,
        Err(problem) => {
            search.report_offset(offset, Err(problem));
            return None;
        }
    };
    if spirv::has_magic(&bytes) {
        search.report_offset(offset, Ok(Module { bytes, sycl }));
    } else if embedded::is_bitcode(&bytes) {
        search.report_offset(offset, Err(BITCODE));
    } else if embedded::search(search, Window::whole(&bytes.as_slice()), offset) != Ok(true) {
        // OpenMP wraps SPIR-V in an ELF file, and code that is compiled ahead may keep it.
        search.report_offset(offset, Err(UNREADABLE_FORM));
    }
    Some(length)
}

/// For offloaded code whose structure is not known. Plain modules are found by content.
pub(super) fn search_unknown(search: &mut Search<'_>, rest: Window<'_>, offset: u64) -> Result<()> {
    if embedded::search(search, rest, offset)? && !embedded::holds(rest, &[ZSTD_MAGIC])? {
        return Ok(());
    }
    Err(UNREADABLE_FORM)
}
