//! Identifies the code of a driver, which can change while its version string does not.
//!
//! The identity covers the driver's own library, the libraries that it links to, and the
//! compilers and settings files that it is known to open later. It leaves out paths, times, and
//! whatever the host program loaded, so that it is the same in every program and on identical nodes.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read};
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::read::elf::{Dyn, FileHeader, SectionHeader};
use object::{Endianness, ReadCache, ReadRef};
use opencl_sys::cl_icd::cl_icd_dispatch;
use sha2::{Digest, Sha256};

use super::Device;

#[cfg(target_pointer_width = "64")]
type Elf = object::elf::FileHeader64<Endianness>;
#[cfg(target_pointer_width = "32")]
type Elf = object::elf::FileHeader32<Endianness>;

/// Libraries that are left out of the identity, because they generate no code and a host program
/// may bring its own copy.
const GENERAL: &[&str] = &[
    "ld-",
    "libc.",
    "libc-",
    "libm.",
    "libm-",
    "libdl",
    "librt",
    "libpthread",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "libatomic",
    "libz.",
    "libzstd",
    "liblzma",
    "libxml2",
    "libicu",
    "libiconv",
    "libtinfo",
    "libedit",
    "libffi",
    "libbsd",
    "libmd.",
    "libtbb",
    "libhwloc",
    "libudev",
    "libnuma",
    "libturbojpeg",
    "libOpenCL.",
    "libexpat",
    "libelf",
    "libX",
    "libxcb",
    "libwayland",
    "libimf",
    "libsvml",
    "libirng",
    "libintlc",
];

/// Files that a driver opens on demand, so that they may not be loaded yet. Each row has the start
/// of the driver's file name, a folder relative to the driver, and the starts of the files' names.
const OPENED_LATER: &[(&str, &str, &[&str])] = &[
    ("libigdrcl", "..", &["libigc.so", "libigdfcl.so", "libopencl-clang"]),
    ("libigdrcl", "/usr/local/lib", &["libigc.so", "libigdfcl.so", "libopencl-clang"]),
    ("libintelocl", ".", &["clbltfnshared.rtl", "cllibrary.rtl"]),
    ("libpocl", "pocl", &["libpocl-devices-"]),
    ("libMesaOpenCL", "gallium-pipe", &["pipe_"]),
    ("libPVROCL", ".", &["libufwriter", "libusc"]),
];

/// Compilers that a driver opens by name, so that the dynamic linker chooses which copy it gets. Each
/// row has the start of the driver's file name, and the names that its releases ask for.
const OPENED_BY_NAME: &[(&str, &[&str])] = &[
    ("libigdrcl", &["libigc.so.1", "libigc.so.2", "libigdfcl.so.1", "libigdfcl.so.2"]),
    ("libamdocl", &["libamd_comgr.so.2", "libamd_comgr.so.3"]),
];

/// The default lines of Intel's `cl.cfg`, as prefixes without blanks. They do not change the
/// driver's output, so they are left out of the identity.
const INTEL_DEFAULTS: &[&str] = &[
    "CL_CONFIG_CPU_STREAMING_ALWAYS=False",
    "CL_CONFIG_CPU_TARGET_ARCH=auto",
    "CL_CONFIG_DUMP_BIN=False",
    "CL_CONFIG_DUMP_DISASSEMBLY=False",
    "CL_CONFIG_TBB_",
    "CL_CONFIG_USE_FAST_RELAXED_MATH=False",
    "CL_CONFIG_USE_ITT_API=False",
    "CL_CONFIG_USE_TRAPPING=False",
    "CL_CONFIG_USE_VECTORIZER=True",
    "CL_CONFIG_USE_VTUNE=False",
];

/// Only samples of each file are hashed, because hashing a whole compiler would cost more than most
/// builds. A rebuild shifts the file's content, which changes the samples.
const SAMPLES: u64 = 16;
const SAMPLE_SIZE: u64 = 1024;

pub(crate) fn driver_identity(device: &Device) -> io::Result<[u8; 32]> {
    // The file reports no size, and small reads of it are slow.
    let mut maps: Vec<u8> = Vec::with_capacity(64 << 10);
    File::open("/proc/self/maps")?.read_to_end(&mut maps)?;
    let mappings: Vec<Mapping<'_>> = maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect();
    let holding = |address: usize| mappings.iter().find(|mapping| mapping.range.contains(&address));
    let root = code_addresses(device)
        .into_iter()
        .find_map(holding)
        .ok_or_else(|| io::Error::other("its library was not found"))?;

    let mut loaded: Vec<&Path> = mappings.iter().map(|mapping| mapping.path).collect();
    loaded.dedup_by_key(|path| path.as_os_str());

    let mut files: Vec<&Path> = vec![root.path];
    let mut hash = Sha256::new();
    let mut next: usize = 0;
    // A library that was replaced after it was loaded is listed as "name (deleted)". Opening that
    // fails, so the new file's identity is never given to the old code.
    while let Some(&path) = files.get(next) {
        next += 1;
        for needed in fingerprint(&File::open(path)?, &mut hash)? {
            let stem = format!("{}.so", needed.split(".so").next().unwrap_or_default());
            let found = loaded.iter().copied().find(|path| name_starts_with(path, &[&stem]));
            files.extend(found.filter(|path| !name_starts_with(path, GENERAL) && !files.contains(path)));
        }
    }
    let mut later = opened_later(root.path);
    for path in opened_by_name(root.path) {
        later.extend(Some(path).filter(|path| {
            !later.iter().any(|known| known.canonicalize().is_ok_and(|known| known == *path))
        }));
    }
    for path in later {
        fingerprint(&File::open(path)?, &mut hash)?;
    }
    if name_starts_with(root.path, &["libintelocl"]) {
        hash.update(intel_settings(root.path).concat());
    }
    Ok(hash.finalize().into())
}

/// The lines that are not defaults, in the settings file that Intel's CPU runtime reads.
fn intel_settings(driver: &Path) -> Vec<String> {
    let file = std::fs::read("cl.cfg").or_else(|_| std::fs::read(driver.with_file_name("cl.cfg")));
    let text = String::from_utf8_lossy(&file.unwrap_or_default()).replace([' ', '\t'], "");
    let matters = |line: &&str| {
        !line.is_empty()
            && !line.starts_with('#')
            && !INTEL_DEFAULTS.iter().any(|start| line.starts_with(start))
    };
    text.lines().filter(matters).map(|line| format!("{line}\n")).collect()
}

/// Addresses that are likely to be in the driver's own library, best first.
fn code_addresses(device: &Device) -> Vec<usize> {
    const BUILD_PROGRAM: usize = offset_of!(cl_icd_dispatch, clBuildProgram) / size_of::<usize>();
    let mut addresses: Vec<usize> = Vec::new();
    if device.info.is_icd {
        // SAFETY: cl_khr_icd has every object start with a pointer to its driver's dispatch
        // table, in which OpenCL 1.0 already has this entry.
        unsafe {
            let table = *device.platform.cast::<*const usize>();
            if !table.is_null() {
                addresses.extend([*table.add(BUILD_PROGRAM), table as usize]);
            }
        }
    } else {
        addresses.push(device.api.clBuildProgram as usize);
    }
    addresses
}

struct Mapping<'a> {
    range: std::ops::Range<usize>,
    path: &'a Path,
}

impl<'a> Mapping<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let (start, end) = str::from_utf8(fields).ok()?.split(' ').next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        Some(Self { range, path: Path::new(std::ffi::OsStr::from_bytes(path)) })
    }
}

fn name_starts_with(path: &Path, prefixes: &[&str]) -> bool {
    path.file_name()
        .is_some_and(|name| prefixes.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes())))
}

fn opened_later(driver: &Path) -> Vec<PathBuf> {
    let mut found: Vec<PathBuf> = Vec::new();
    for (_, folder, names) in OPENED_LATER.iter().filter(|(prefix, ..)| name_starts_with(driver, &[prefix])) {
        let entries =
            std::fs::read_dir(driver.with_file_name("").join(folder)).into_iter().flatten().flatten();
        let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        found.extend(files.map(|entry| entry.path()).filter(|path| name_starts_with(path, names)));
    }
    found.sort();
    found
}

/// Each name's first file in the dynamic linker's order, with links followed. What is loaded already
/// is not asked, since that depends on whether the driver has compiled anything yet.
fn opened_by_name(driver: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> =
        std::env::split_paths(&std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default()).collect();
    folders.extend([driver.with_file_name(""), driver.with_file_name("..")]);
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    folders.extend(
        ["/usr/local/lib", "/usr/local/lib64", &multiarch, "/usr/lib64", "/usr/lib"].map(PathBuf::from),
    );
    let rows = OPENED_BY_NAME.iter().filter(|(start, _)| name_starts_with(driver, &[start]));
    let find = |name: &&str| folders.iter().find_map(|folder| folder.join(name).canonicalize().ok());
    rows.flat_map(|(_, names)| names.iter().filter_map(find)).collect()
}

/// Adds a file's size, build id and samples to `hash`, and returns the libraries that it needs.
fn fingerprint(file: &File, hash: &mut Sha256) -> io::Result<Vec<String>> {
    let size = file.metadata()?.len();
    hash.update(size.to_le_bytes());
    let mut sample = vec![0; SAMPLE_SIZE.min(size) as usize];
    let last = size - sample.len() as u64;
    for step in 0..=SAMPLES {
        file.read_exact_at(&mut sample, last * step / SAMPLES)?;
        hash.update(&sample);
    }
    Ok(read_elf(file, hash).unwrap_or_default())
}

fn read_elf(file: &File, hash: &mut Sha256) -> object::Result<Vec<String>> {
    let data = ReadCache::new(file);
    let header = Elf::parse(&data)?;
    let endian = header.endian()?;
    let sections = header.sections(endian, &data)?;
    for section in sections.iter() {
        hash.update(object::bytes_of(section));
        if let Some(mut notes) = section.notes(endian, &data)? {
            while let Some(note) = notes.next()? {
                hash.update(note.desc());
            }
        }
    }
    let Some((entries, link)) = sections.dynamic(endian, &data)? else { return Ok(Vec::new()) };
    // LLVM's string table has megabytes, so only blocks of it are read. The needed names mostly share one.
    const BLOCK: u64 = 1024;
    let (start, size) = sections.section(link)?.file_range(endian).unwrap_or_default();
    let name_at = |offset: u64| {
        let block = offset - offset % BLOCK;
        let bytes =
            data.read_bytes_at(start.checked_add(block)?, size.checked_sub(block)?.min(2 * BLOCK)).ok()?;
        Some(CStr::from_bytes_until_nul(bytes.get((offset - block) as usize..)?).ok()?.to_bytes())
    };
    let needed = entries.iter().filter(|entry| entry.d_tag(endian) == object::elf::DT_NEEDED);
    let names = needed.filter_map(|entry| name_at(entry.val(endian)));
    Ok(names.map(|name| String::from_utf8_lossy(name).into_owned()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compiler_is_found_through_a_link() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join("elsewhere"), "").unwrap();
        std::os::unix::fs::symlink("elsewhere", root.path().join("libamd_comgr.so.3")).unwrap();
        assert!(
            opened_by_name(&root.path().join("libamdocl64.so"))
                .iter()
                .any(|path| path.ends_with("elsewhere"))
        );
    }
}
