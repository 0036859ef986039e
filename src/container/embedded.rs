//! Finds device code in the middle of other data, where `.incbin`, `xxd -i` and `include_bytes!` put
//! it. A magic number can occur by chance, so a match counts only if it parses as a module with kernels.

use memchr::memmem;

use super::window::Window;
use super::{Module, NO_DEVICE_CODE, Problem, Result, Search, bundle, compressed};
use crate::spirv::{self, Spirv};

const CHUNK: u64 = 1 << 20;
const SPIRV_MAGIC: &[u8] = &[0x03, 0x02, 0x23, 0x07];

/// The offsets of the `needles`, in the first chunk at or after `from` that has any.
fn next_matches(data: Window<'_>, mut from: u64, needles: &[&[u8]]) -> Result<Vec<u64>> {
    let overlap = needles.iter().map(|needle| needle.len() as u64).max().unwrap_or(0);
    while from < data.length {
        let chunk = data.from(from).head(CHUNK + overlap)?;
        let places = needles.iter().flat_map(|needle| memmem::find_iter(&chunk, needle)).map(|at| at as u64);
        let mut finds: Vec<u64> = places.filter(|&at| at < CHUNK).map(|at| from + at).collect();
        if !finds.is_empty() {
            finds.sort_unstable();
            return Ok(finds);
        }
        from += CHUNK;
    }
    Ok(Vec::new())
}

/// Reports each module by its offset in the file, in which `data` starts at `base`. Returns whether
/// there was any.
pub(super) fn search(search: &mut Search<'_>, data: Window<'_>, base: u64) -> Result<bool> {
    let (mut from, mut has_found) = (0u64, false);
    loop {
        let finds = next_matches(data, from, &[SPIRV_MAGIC, bundle::MAGIC, compressed::MAGIC])?;
        if finds.is_empty() {
            return Ok(has_found);
        }
        for at in finds {
            if at < from {
                continue;
            }
            let (rest, place) = (data.from(at), format!("@{:#x}", base + at));
            let length = if spirv::has_magic(&rest.head(4)?) {
                module(search, rest, &place)
            } else {
                bundle(search, rest, &place)
            };
            has_found |= length.is_some();
            from = at + length.unwrap_or(1).max(1);
        }
    }
}

fn module(search: &mut Search<'_>, rest: Window<'_>, place: &str) -> Option<u64> {
    let length = spirv::measure(|offset, length| rest.read(offset, length as u64).unwrap_or_default())?;
    let bytes = rest.read(0, length).ok()?;
    let has_kernels = Spirv::parse(bytes.as_slice()).is_ok_and(|module| !module.kernels().is_empty());
    has_kernels.then(|| {
        search.report_at(format!("{}{place}", search.member), Ok(bytes));
        length
    })
}

fn bundle(search: &mut Search<'_>, rest: Window<'_>, place: &str) -> Option<u64> {
    let mut found: Vec<(String, Result<Module>)> = Vec::new();
    let mut keep = |number: String, entry: Result<Module>| found.push((number, entry));
    let mut trial = Search::new(&mut keep, search.scope, search.package_budget);
    trial.budget = search.budget;
    let length = trial.bundle(rest).ok()?;
    let budget = trial.budget;
    found.iter().any(|(_, entry)| matches!(entry, Ok(_) | Err(Problem::Unchecked(_)))).then_some(())?;
    search.budget = budget;
    for (number, entry) in found {
        search.report_module(format!("{}{place}{number}", search.member), entry);
    }
    Some(length)
}

/// The sections of a program for Windows or macOS are not read, so it may have more than is found.
pub(super) fn search_other_system(search: &mut Search<'_>, file: Window<'_>) -> Result<()> {
    const SECTIONS: [&[u8]; 5] =
        [b".tgtimg", b".hip_fat", b"__hip_fatbin", b"__CLANG_", b"\x10\xFF\x10\xAD\x01\0\0\0"];
    let has_found = self::search(search, file, 0)?;
    if holds(file, &SECTIONS)? {
        Err(Problem::Unchecked(
            "it is for Windows or macOS, and its offloaded code may not all have been found; check its build for Linux",
        ))
    } else if has_found {
        Ok(())
    } else {
        Err(NO_DEVICE_CODE)
    }
}

pub(super) fn is_bitcode(head: &[u8]) -> bool {
    head.starts_with(b"BC\xC0\xDE") || head.starts_with(b"\xDE\xC0\x17\x0B")
}

/// Whether bitcode, or what wraps it, is for a SPIR-V device or carries code that is.
pub(super) fn mentions_spirv_target(data: Window<'_>) -> Result<bool> {
    holds(data, &[b"spirv64", b"spir64", b"__hip_fatbin", b"__hipRegister"])
}

pub(super) fn holds(data: Window<'_>, any_of: &[&[u8]]) -> Result<bool> {
    Ok(!next_matches(data, 0, any_of)?.is_empty())
}
