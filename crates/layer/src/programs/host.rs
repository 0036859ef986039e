//! Foresees whether the host will ask for a program's binary.
//!
//! A build in parts has no one binary, so to give one takes a whole build as well. A host that
//! keeps binaries also loads them, and the imports of its libraries show whether it can.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use object::{Object, ObjectSymbol, ReadCache};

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
    let may_want = HAS_ASKED.load(Relaxed) || builders.is_empty() || builders.contains(&true);
    if may_want {
        log::info!(
            "a module is built whole, because the program may ask for its binary; SPVLOAD_BUILD=parallel overrides that"
        );
    }
    may_want
}

/// Whether a library may keep binaries, or `None` if it makes no programs.
fn keeps_binaries(library: &Path) -> Option<bool> {
    let data = ReadCache::new(File::open(library).ok()?);
    let file = object::File::parse(&data).ok()?;
    let imported = file.dynamic_symbols().filter(ObjectSymbol::is_undefined);
    let imports: Vec<&str> = imported.filter_map(|symbol| symbol.name().ok()).collect();
    if !imports.contains(&"clCreateProgramWithBinary") {
        return (imports.contains(&"clBuildProgram") || imports.contains(&"clLinkProgram")).then_some(false);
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
