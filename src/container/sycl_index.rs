//! The descriptors that SYCL's offload wrapper writes for its runtime. Each gives an image's place,
//! the names of its kernels, and its sets of properties.

use std::collections::BTreeMap;

use super::Result;
use super::memory::Memory;
use super::window::little_endian;

const KIND_SYCL: u8 = 4;
const SET_SIZE: usize = 24;
const PROPERTY_SIZE: usize = 32;

const REQUIREMENTS: &str = "SYCL/device requirements";
const IMPORTS: &str = "SYCL/imported symbols";
const EXPORTS: &str = "SYCL/exported symbols";
const OF_DEVICE_LIBRARY: &str = "SYCL/devicelib metadata";
const WANTED_LIBRARIES: &str = "SYCL/devicelib req mask";

#[derive(Default)]
pub(super) struct Descriptor {
    pub size: u64,
    /// The kernels, and the functions for other images, that the runtime will look for.
    pub entries: Vec<String>,
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    /// What a device must have, by SYCL's numbers for its aspects.
    pub aspects: Vec<u32>,
    pub subgroup_size: Option<u32>,
    /// It is the form of SYCL's device library that only some devices can run.
    pub is_native_library: bool,
    /// The runtime links in files of its own device library, as older ones do.
    pub wants_library_files: bool,
}

/// The descriptors of the images in a range of addresses, by each image's address.
pub(super) fn read(
    mut memory: Memory<'_>,
    images: &std::ops::Range<u64>,
) -> Result<BTreeMap<u64, Descriptor>> {
    // A descriptor is known by the address of its pointer to the image. Pointers to the image's end, and
    // to the start and end of its entries and of its sets, follow that one.
    let mut found: Vec<u64> = Vec::new();
    for (start, table) in &memory.tables {
        for address in (start.next_multiple_of(8)..start.saturating_add(table.len() as u64)).step_by(8) {
            // Version 3 dropped two pointers.
            let image = match table[(address - start) as usize..] {
                [1 | 2, 0, KIND_SYCL, ..] => address + 48,
                [3, 0, KIND_SYCL, ..] => address + 32,
                _ => continue,
            };
            let (from, to) = (memory.pointer(image), memory.pointer(image + 8));
            found.extend((images.contains(&from) && from < to).then_some(image));
        }
    }
    let sets = found.iter().flat_map(|image| memory.array(image + 32, SET_SIZE));
    memory.fetch_texts(sets.map(|set| memory.pointer(set)).collect())?;
    let names = found.iter().flat_map(|&image| {
        let named =
            [REQUIREMENTS, IMPORTS, EXPORTS].into_iter().flat_map(|set| properties(&memory, image, set));
        entry_names(&memory, image)
            .chain(named.map(|property| memory.pointer(property)))
            .collect::<Vec<u64>>()
    });
    memory.fetch_texts(names.collect())?;
    found.sort_by_key(|&image| memory.pointer(image));
    found.into_iter().map(|image| Ok((memory.pointer(image), describe(&memory, image)?))).collect()
}

/// The addresses of the properties in one of an image's sets.
fn properties(memory: &Memory<'_>, image: u64, set_name: &str) -> Vec<u64> {
    let sets = memory.array(image + 32, SET_SIZE).filter(|&set| memory.text(memory.pointer(set)) == set_name);
    sets.flat_map(|set| memory.array(set + 8, PROPERTY_SIZE)).collect()
}

fn entry_names(memory: &Memory<'_>, image: u64) -> impl Iterator<Item = u64> {
    // Since LLVM 20 an entry has its version, 1, where it used to have its name.
    let first = memory.pointer(image + 16);
    let (size, name_at) =
        if memory.pointer(first.saturating_add(8)) & 0xFF00_FFFF == 1 { (56, 24) } else { (32, 8) };
    memory.array(image + 16, size).map(move |entry| memory.pointer(entry + name_at))
}

fn describe(memory: &Memory<'_>, image: u64) -> Result<Descriptor> {
    let name_of = |property: u64| memory.text(memory.pointer(property));
    let names = |set: &str| {
        properties(memory, image, set).into_iter().map(|property| name_of(property).to_owned()).collect()
    };
    // This field has a number's value, or the length of a list of bytes.
    let value_of = |property: u64| memory.number(property + 24, 8);
    let has_value =
        |set: &str| properties(memory, image, set).into_iter().any(|property| value_of(property) != 0);
    let mut descriptor = Descriptor {
        size: memory.pointer(image + 8) - memory.pointer(image),
        entries: entry_names(memory, image).map(|name| memory.text(name).to_owned()).collect(),
        imports: names(IMPORTS),
        exports: names(EXPORTS),
        is_native_library: has_value(OF_DEVICE_LIBRARY),
        wants_library_files: has_value(WANTED_LIBRARIES),
        ..Descriptor::default()
    };
    for property in properties(memory, image, REQUIREMENTS) {
        // A list starts with its length in bits.
        let list = || -> Result<Vec<u32>> {
            let bytes = memory
                .at(memory.pointer(property + 8))
                .from(8)
                .head(value_of(property).saturating_sub(8).min(1024))?;
            Ok(bytes.as_chunks::<4>().0.iter().map(|word| little_endian(word) as u32).collect())
        };
        let is_list = memory.pointer(property + 8) != 0;
        match name_of(property) {
            "aspects" => descriptor.aspects = list()?,
            "reqd_sub_group_size" if is_list => descriptor.subgroup_size = list()?.first().copied(),
            "reqd_sub_group_size" => descriptor.subgroup_size = Some(value_of(property) as u32),
            _ => {}
        }
    }
    memory.check_limit().map(|()| descriptor)
}
