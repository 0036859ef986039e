//! LLVM's offload binaries, in which OpenMP and clang's new offload driver wrap device code. Each
//! has a header, and entries that give an image's place and its target.

use super::window::Window;
use super::{Problem, Result, Search, damaged, image};

pub(super) const MAGIC: &[u8] = b"\x10\xFF\x10\xAD";
const ENTRY_SIZE: u64 = 40;
const MOST_ENTRIES: u64 = 4096;
const MOST_STRINGS: u64 = 64;
const LONGEST_TARGET: u64 = 256;

/// Reads the offload binaries that follow one another in `run`, which starts at `base` in its file.
pub(super) fn search(search: &mut Search<'_>, run: Window<'_>, base: u64) -> Result<()> {
    let mut next = run.skip_zeros(0)?;
    while let Some(start) = next {
        let rest = run.from(start);
        if rest.head(4)? != MAGIC {
            return image::search_unknown(search, rest, base + start);
        }
        let (version, size) = (rest.number(4, 4)?, rest.number(8, 8)?);
        let binary = rest.part(0, size)?;
        // Version 1 has one entry. Later ones have their count here, and a size for each string.
        let (count, pair_size) = match version {
            1 => (1, 16),
            2 => (binary.number(24, 8)?, 24),
            _ => {
                return Err(Problem::Unchecked(
                    "its offload binary is of a later version than 2; check a form that holds SPIR-V",
                ));
            }
        };
        if count > MOST_ENTRIES {
            return Err(damaged(format!("the offload binary claims {count} entries")));
        }
        let entries = binary.part(binary.number(16, 8)?, count * ENTRY_SIZE)?;
        let mut image_bytes: u64 = 0;
        for entry in (0..count).map(|index| entries.from(index * ENTRY_SIZE)) {
            let (target, offset) = (target_of(binary, entry, pair_size)?, entry.number(24, 8)?);
            let code = binary.part(offset, entry.number(32, 8)?)?;
            image_bytes += code.length;
            if image_bytes > size {
                return Err(damaged("the images of the offload binary overlap"));
            }
            if target.starts_with("spir") && !target.contains("-amd-") {
                image::report(search, code, base + start + offset, None);
            } else {
                search.report_offset(
                    base + start + offset,
                    Err(Problem::OtherTargets(vec![format!("{}-{target}", language_of(entry)?)])),
                );
            }
        }
        next = run.skip_zeros(start + size)?;
    }
    Ok(())
}

fn language_of(entry: Window<'_>) -> Result<&'static str> {
    Ok(match entry.number(2, 2)? {
        1 => "openmp",
        2 => "cuda",
        3 | 4 => "hip",
        _ => "sycl",
    })
}

fn target_of(binary: Window<'_>, entry: Window<'_>, pair_size: u64) -> Result<String> {
    let (pairs, count) = (binary.from(entry.number(8, 8)?), entry.number(16, 8)?);
    for pair in (0..count.min(MOST_STRINGS)).map(|index| pairs.from(index * pair_size)) {
        if binary.from(pair.number(0, 8)?).head(7)? == b"triple\0" {
            let value = binary.from(pair.number(8, 8)?);
            return value.part(0, value.length.min(LONGEST_TARGET))?.text();
        }
    }
    Err(damaged("an entry of the offload binary names no target"))
}
