//! Clang's offload bundle: a directory of targets, and a payload for each.

use std::io::Read;

use super::window::Window;
use super::{Problem, Result, Search, damaged, read_module};

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
/// Where bundles start within a section.
pub(super) const ALIGNMENT: u64 = 4096;
const MOST_ENTRIES: u64 = 4096;
const LONGEST_ID: u64 = 4096;

/// Whether a bundle's target is HIP on SPIR-V. AMD's `spirv64-amd-amdhsa` is not, because only
/// AMD's runtime reads that dialect.
pub(super) fn is_hip_spirv_target(id: &str) -> bool {
    ["hip-spirv64", "hipv4-spirv64", "hip-spir64"].iter().any(|prefix| id.starts_with(prefix))
        && !id.contains("-amd-amdhsa")
}

pub(super) struct Directory {
    /// The offset and size of each SPIR-V payload, in the order of their offsets.
    pub spirv_payloads: Vec<(u64, u64)>,
    others: Vec<String>,
    /// The directory's own size.
    pub size: u64,
    /// The whole bundle's size.
    pub length: u64,
}

impl Directory {
    /// `available` is how many bytes the bundle can have at most.
    pub fn read(stream: &mut dyn Read, available: u64) -> Result<Self> {
        if read_bytes(stream, MAGIC.len())? != MAGIC {
            return Err(damaged("the bytes where an offload bundle should start are something else"));
        }
        let count = read_number(stream, 8)?;
        if count > MOST_ENTRIES {
            return Err(damaged(format!(
                "the bundle claims {count} entries, and the limit is {MOST_ENTRIES}"
            )));
        }
        let mut directory = Self { spirv_payloads: Vec::new(), others: Vec::new(), size: 32, length: 0 };
        for _ in 0..count {
            let (offset, size) = (read_number(stream, 8)?, read_number(stream, 8)?);
            let id_length = read_number(stream, 8)?;
            if id_length > LONGEST_ID {
                return Err(damaged(format!("a target's name claims to be {id_length} bytes long")));
            }
            let id = String::from_utf8_lossy(&read_bytes(stream, id_length as usize)?).into_owned();
            directory.size += 24 + id_length;
            // An empty entry, such as the host's, may point at padding that was never written.
            let end = if size == 0 { 0 } else { offset.saturating_add(size) };
            if end > available {
                return Err(damaged(format!(
                    "the bundle is cut short: the code for {id} ends at byte {end} of {available}"
                )));
            }
            directory.length = directory.length.max(end);
            if !is_hip_spirv_target(&id) {
                directory.others.extend((!id.starts_with("host-")).then_some(id));
            } else if size == 0 {
                return Err(damaged(format!("the code for {id} is empty")));
            } else {
                directory.spirv_payloads.push((offset, size));
            }
        }
        directory.length = directory.length.max(directory.size);
        directory.spirv_payloads.sort_unstable();
        let mut free_from = directory.size;
        for &(offset, size) in &directory.spirv_payloads {
            if offset < std::mem::replace(&mut free_from, offset + size) {
                return Err(damaged("the bundle's entries overlap"));
            }
        }
        Ok(directory)
    }

    /// The problem to report if no entry is for SPIR-V.
    pub fn no_spirv_problem(&self) -> Option<Problem> {
        let others = if self.others.is_empty() { vec!["the host".to_owned()] } else { self.others.clone() };
        self.spirv_payloads.is_empty().then_some(Problem::OtherTargets(others))
    }
}

/// Reports the modules of the bundle that `rest` starts with, and returns the bundle's length.
pub(super) fn search(search: &mut Search<'_>, rest: Window<'_>) -> Result<u64> {
    let directory = Directory::read(&mut rest.reader(), rest.length)?;
    for &(offset, size) in &directory.spirv_payloads {
        search.report_entry(rest.part(offset, size).and_then(read_module));
    }
    if let Some(problem) = directory.no_spirv_problem() {
        search.report(Err(problem));
    }
    Ok(directory.length)
}

fn read_bytes(stream: &mut dyn Read, length: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    stream
        .read_exact(&mut bytes)
        .map_err(|error| damaged(format!("the bundle's header cannot be read ({error})")))?;
    Ok(bytes)
}

/// A little-endian number of up to 8 bytes.
pub(super) fn read_number(stream: &mut dyn Read, size: usize) -> Result<u64> {
    Ok(read_bytes(stream, size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}
