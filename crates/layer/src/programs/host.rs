//! Foresees whether the host will ask for a program's binary.
//!
//! A build in parts has no one binary, so to give one takes a whole build as well. The host's
//! libraries show whether it can ask: they import the function that loads a binary, or their code
//! has the number of the query for one.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use object::{Architecture, Object, ObjectSection, ObjectSymbol, ReadCache, SectionKind};
use opencl_sys::{CL_PROGRAM_BINARIES, CL_PROGRAM_BINARY_SIZES};

static HAS_ASKED: AtomicBool = AtomicBool::new(false);

pub fn note_request_for_binary() {
    HAS_ASKED.store(true, Relaxed);
}

pub fn may_want_binary() -> bool {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let code = maps.lines().filter(|line| line.contains(" r-xp "));
    let files: BTreeSet<&str> = code.filter_map(|line| Some(&line[line.find('/')?..])).collect();
    let builders: Vec<bool> = files.into_iter().filter_map(|file| keeps_binaries(Path::new(file))).collect();
    // If no library imports them, the host looks OpenCL's functions up by name, and could use any.
    HAS_ASKED.load(Relaxed) || builders.is_empty() || builders.contains(&true)
}

/// Whether a library may keep binaries, or `None` if it makes no programs.
fn keeps_binaries(library: &Path) -> Option<bool> {
    let data = ReadCache::new(File::open(library).ok()?);
    let file = object::File::parse(&data).ok()?;
    let imported = file.dynamic_symbols().filter(ObjectSymbol::is_undefined);
    let imports: Vec<&str> = imported.filter_map(|symbol| symbol.name().ok()).collect();
    if !imports.contains(&"clCreateProgramWithBinary") {
        let mut code = file.sections().filter(|section| section.kind() == SectionKind::Text);
        let saves_binaries = imports.contains(&"clGetProgramInfo")
            && code
                .any(|section| has_query_for_binary(section.data().unwrap_or_default(), file.architecture()));
        let makes_programs = imports.contains(&"clBuildProgram") || imports.contains(&"clLinkProgram");
        return (saves_binaries || makes_programs).then_some(saves_binaries);
    }
    let (name, setting) = (library.file_name()?.to_string_lossy(), std::env::var_os);
    Some(if name.starts_with("libCHIP") {
        setting("CHIP_MODULE_CACHE_DIR").is_none_or(|folder| !folder.is_empty())
    } else if name.starts_with("libur_adapter_opencl") || name.starts_with("libpi_opencl") {
        setting("SYCL_CACHE_PERSISTENT").is_some_and(|value| value != "0")
    } else {
        // pyopencl caches only what it builds from source.
        !name.starts_with("_cl.")
    })
}

/// Whether machine code puts the number of such a query into a register. Code that cannot be read is taken to do so.
fn has_query_for_binary(code: &[u8], architecture: Architecture) -> bool {
    const X86_MOV: RangeInclusive<u8> = 0xB8..=0xBF;
    /// `movz` without its number, its register and its register's width.
    const ARM_MOV: u32 = 0x5280_0000;
    let is_query = |number: u32| matches!(number, CL_PROGRAM_BINARY_SIZES | CL_PROGRAM_BINARIES);
    match architecture {
        Architecture::X86_64 => code.windows(5).any(|bytes| {
            X86_MOV.contains(&bytes[0])
                && is_query(u32::from_le_bytes([bytes[1], bytes[2], bytes[3], bytes[4]]))
        }),
        Architecture::Aarch64 => {
            let mut words = code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
            words.any(|word| word & 0x7FE0_0000 == ARM_MOV && is_query(word >> 5 & 0xFFFF))
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_queries_for_a_binary_are_told_from_others() {
        // As clang passes CL_PROGRAM_DEVICES, CL_PROGRAM_BINARY_SIZES and CL_PROGRAM_BINARIES.
        let x86 = [0x63, 0x65, 0x66].map(|low| [0x90, 0xBE, low, 0x11, 0, 0]);
        let arm = [0x61, 0xA1, 0xC1].map(|low| [low, 0x2C, 0x82, 0x52]);
        assert_eq!(x86.map(|code| has_query_for_binary(&code, Architecture::X86_64)), [false, true, true]);
        assert_eq!(arm.map(|code| has_query_for_binary(&code, Architecture::Aarch64)), [false, true, true]);
        // A call to a function that happens to lie so many bytes away.
        assert!(!has_query_for_binary(&[0xE8, 0x66, 0x11, 0, 0], Architecture::X86_64));
        assert!(has_query_for_binary(&[], Architecture::Riscv64));
    }
}
