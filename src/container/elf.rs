//! Executables, shared libraries and objects. To load one, only its headers and device code are read.

use std::collections::{BTreeMap, HashSet};

use object::elf::{ET_DYN, ET_EXEC, FileHeader32, FileHeader64, SHF_WRITE, SHT_PROGBITS, SHT_RELA};
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache};

use super::host_kernels::{self, Registered};
use super::image::UNREADABLE_FORM;
use super::memory::Memory;
use super::sycl_index::{self, Descriptor};
use super::window::Window;
use super::{
    Problem, Result, Scope, Search, bundle, damaged, embedded, next_aligned_bundle, offload, read_module,
    sycl,
};

/// The largest section table that is read. A damaged header could claim any size.
const LARGEST_TABLE: u64 = 256 << 20;

pub(super) fn search(search: &mut Search<'_>, file: Window<'_>) -> Result<()> {
    let is_64_bit = file.read(4, 1)? == [2];
    let sections = if is_64_bit {
        device_sections::<FileHeader64<Endianness>>(file, search.scope)
    } else {
        device_sections::<FileHeader32<Endianness>>(file, search.scope)
    };
    let Some((sections, registered)) = sections? else {
        return search_without_sections(search, file);
    };
    let (device_code, data): (Vec<&Section>, Vec<&Section>) = sections
        .iter()
        .filter(|section| !section.is_relocations)
        .partition(|section| section.has_device_code_name());
    search.kernels = registered.as_ref().map(|_| HashSet::new());
    let is_shipped = search.scope == Scope::Shipped;
    for found in device_code {
        let (name, offset, size) = (&found.name, found.offset, found.size);
        // An object compiled with -fgpu-rdc has one section a target, named after it.
        let target = name.strip_prefix(bundle::MAGIC).map(String::from_utf8_lossy);
        let outcome = file.part(offset, size).and_then(|section| match target {
            None if name == b".hip_fatbin" => search.bundles(section),
            Some(id) if id.starts_with("host-") => Ok(()),
            Some(id) if bundle::is_hip_spirv_target(&id) => {
                read_module(section).map(|module| search.report_entry(Ok(module)))
            }
            // These take a number too, so that later modules have the same numbers as when they are loaded.
            Some(id) if is_shipped && id.starts_with("sycl-spir") => {
                search.number += 1;
                sycl::search(search, section, found, &sycl_descriptors(file, &sections, found)?)
            }
            None if is_shipped && section.head(4)? == offload::MAGIC => {
                search.number += 1;
                offload::search(search, section, offset)
            }
            _ if is_shipped && embedded::search(search, section, offset)? => {
                search.number += 1;
                Ok(())
            }
            None if search.scope == Scope::Loadable => Err(Problem::Foreign(
                "its device code is in the new offload driver's form; compile with --no-offload-new-driver",
            )),
            None if embedded::mentions_spirv_target(section)? => Err(UNREADABLE_FORM),
            None => Err(Problem::Foreign("its offloaded code is for other devices")),
            Some(id) if id.contains("-spir") && !id.contains("-amd-") => Err(UNREADABLE_FORM),
            Some(id) => Err(Problem::OtherTargets(vec![id.into_owned()])),
        });
        if let Err(problem) = outcome {
            search.report(Err(problem));
        }
    }
    if let (Some(Registered { mut kernels, is_stripped }), Some(present)) =
        (registered, search.kernels.take())
    {
        kernels.retain(|kernel| !present.contains(kernel) && has_string(file, &data, kernel));
        if !kernels.is_empty() {
            search.report_at(search.member.clone(), Err(Problem::LacksKernels(kernels)));
        }
        if is_stripped {
            search.report_at(search.member.clone(), Err(Problem::Stripped));
        }
    }
    for &Section { offset, size, .. } in data {
        embedded::search(search, file.part(offset, size)?, offset)?;
    }
    Ok(())
}

/// Whether `text` is a C string in the file's read-only data. A kernel is registered by its name,
/// so a launch stub whose name is not there registers nothing.
fn has_string(file: Window<'_>, data: &[&Section], text: &str) -> bool {
    let text = [text.as_bytes(), b"\0"].concat();
    let holds = |section: &Section| {
        file.part(section.offset, section.size).and_then(|part| embedded::holds(part, &[&text]))
    };
    data.iter()
        .filter(|section| section.name.starts_with(b".rodata"))
        .any(|section| holds(section) == Ok(true))
}

/// There are none in a file that is not linked, or not 64-bit and little-endian.
fn sycl_descriptors(
    file: Window<'_>,
    sections: &[Section],
    images: &Section,
) -> Result<BTreeMap<u64, Descriptor>> {
    let kind = file.number(16, 2)?;
    let is_kind = |wanted: object::elf::FileType| kind == u64::from(wanted.0);
    if file.read(4, 2)? != [2, 1] || !is_kind(ET_DYN) && !is_kind(ET_EXEC) {
        return Ok(BTreeMap::new());
    }
    sycl_index::read(
        Memory::read(file, sections, is_kind(ET_DYN))?,
        &(images.address..images.address.saturating_add(images.size)),
    )
}

impl Section {
    /// Whether the section's name says that it holds device code.
    fn has_device_code_name(&self) -> bool {
        self.name == b".hip_fatbin"
            || self.name == b".llvm.offloading"
            || self.name.starts_with(bundle::MAGIC)
    }
}

pub(super) struct Section {
    pub name: Vec<u8>,
    pub offset: u64,
    pub size: u64,
    /// It is 0 unless the file is linked, and the section loaded.
    pub address: u64,
    pub is_writable: bool,
    pub is_relocations: bool,
}

/// The sections to search, and the kernels that the host code registers. Returns `None` if the file
/// has no section table.
fn device_sections<Elf: FileHeader<Endian = Endianness>>(
    file: Window<'_>,
    scope: Scope,
) -> Result<Option<(Vec<Section>, Option<Registered>)>> {
    let broken = |error: object::Error| damaged(format!("the ELF file cannot be read ({error})"));
    let data = ReadCache::new(file.reader());
    let header = Elf::parse(&data).map_err(broken)?;
    let endian = header.endian().map_err(broken)?;
    let count = header.shnum(endian, &data).map_err(broken)? as u64;
    if count.saturating_mul(size_of::<Elf::SectionHeader>() as u64) > LARGEST_TABLE {
        return Err(damaged(format!("the ELF file claims {count} sections")));
    }
    let table = header.sections(endian, &data).map_err(broken)?;
    let wanted = |section: &Elf::SectionHeader| {
        // A section whose name cannot be read is not a known section of device code.
        let name = table.section_name(endian, section).ok()?;
        let (offset, size) = section.file_range(endian)?;
        let (address, is_writable) =
            (section.sh_addr(endian).into(), section.sh_flags(endian).contains(SHF_WRITE));
        let is_relocations = section.sh_type(endian) == SHT_RELA;
        let found = Section { name: name.to_vec(), offset, size, address, is_writable, is_relocations };
        let is_data = section.sh_type(endian) == SHT_PROGBITS && !name.starts_with(b".debug") && size > 0;
        (found.has_device_code_name() || (is_data || is_relocations && size > 0) && scope == Scope::Shipped)
            .then_some(found)
    };
    let mut sections: Vec<Section> = table.iter().filter_map(wanted).collect();
    sections.sort_by_key(|section| section.offset);
    if sections.windows(2).any(|pair| pair[0].offset.saturating_add(pair[0].size) > pair[1].offset) {
        return Err(damaged("the ELF file's sections overlap"));
    }
    let is_hip = scope == Scope::Shipped && sections.iter().any(|section| section.name == b".hip_fatbin");
    let registered = is_hip.then(|| host_kernels::read(&table, endian, &data)).flatten();
    Ok((!table.is_empty()).then_some((sections, registered)))
}

/// Bundles are aligned to pages, so they can be found even when the section table is stripped.
fn search_without_sections(search: &mut Search<'_>, file: Window<'_>) -> Result<()> {
    let mut from: u64 = 0;
    while let Some(start) = next_aligned_bundle(file, from)? {
        from = start
            + search.bundle(file.from(start)).unwrap_or_else(|problem| {
                search.report(Err(problem));
                1
            });
    }
    if from == 0 && search.scope == Scope::Shipped {
        embedded::search(search, file, 0)?;
        if embedded::holds(file, &[b"__sycl_register_lib"])? {
            return Err(Problem::Unchecked(
                "it has no section table, so its compressed SYCL images are not found; check it before that is removed",
            ));
        }
    }
    Ok(())
}
