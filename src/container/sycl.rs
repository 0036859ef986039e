//! SYCL's images. They lie one after another in a section, each plain or compressed.

use std::collections::{BTreeMap, HashMap};

use super::elf::Section;
use super::format::ZSTD_MAGIC;
use super::sycl_index::Descriptor;
use super::window::Window;
use super::{MAX_MODULE_SIZE, Problem, Result, Search, image};
use crate::spirv::Spirv;

/// The images that export functions are held while the others are read.
const MOST_LIBRARY_BYTES: u64 = 1 << 30;

/// What SYCL's runtime knows of an image, and links into it.
pub(crate) struct Sycl {
    pub entries: Vec<String>,
    pub aspects: Vec<u32>,
    pub subgroup_size: Option<u32>,
    pub wants_library_files: bool,
    /// The images that define its imports, and theirs.
    pub libraries: Vec<Vec<u8>>,
}

/// The images that define symbols for others.
struct Exporters<'a> {
    by_symbol: HashMap<&'a str, u64>,
    /// By address, each as it is in the file.
    images: HashMap<u64, (&'a Descriptor, Vec<u8>)>,
}

impl<'a> Exporters<'a> {
    fn read(code: Window<'_>, address: u64, descriptors: &'a BTreeMap<u64, Descriptor>) -> Result<Self> {
        let (mut by_symbol, mut images, mut held) = (HashMap::<&str, u64>::new(), HashMap::new(), 0u64);
        // The runtime takes one that suits the device. The least demanding suits the most devices.
        let demands = |descriptor: &Descriptor| (descriptor.is_native_library, descriptor.aspects.len());
        for (&start, descriptor) in
            descriptors.iter().filter(|(_, descriptor)| !descriptor.exports.is_empty())
        {
            let bytes = code.from(start - address).head(descriptor.size.min(MAX_MODULE_SIZE))?;
            held += bytes.len() as u64;
            if held > MOST_LIBRARY_BYTES {
                return Err(Problem::OverLimit(
                    "its SYCL images that export functions are over 1 GiB in all; split it",
                ));
            }
            images.insert(start, (descriptor, bytes));
            for symbol in &descriptor.exports {
                let chosen = by_symbol.entry(symbol).or_insert(start);
                if demands(descriptor) < demands(&descriptors[chosen]) {
                    *chosen = start;
                }
            }
        }
        Ok(Self { by_symbol, images })
    }

    /// An image that is damaged is left out here. It fails under its own name.
    fn needed_by(&self, start: u64, descriptor: &Descriptor, budget: &mut u64) -> Vec<Vec<u8>> {
        let (mut taken, mut libraries): (Vec<u64>, Vec<Vec<u8>>) = (vec![start], Vec::new());
        let mut wanted: Vec<&String> = descriptor.imports.iter().collect();
        while let Some(symbol) = wanted.pop() {
            let Some(exporter) =
                self.by_symbol.get(symbol.as_str()).filter(|exporter| !taken.contains(exporter))
            else {
                continue;
            };
            let (library, bytes) = &self.images[exporter];
            taken.push(*exporter);
            wanted.extend(&library.imports);
            libraries.extend(image::unpack(Window::whole(&bytes.as_slice()), budget).map(|(bytes, _)| bytes));
        }
        libraries
    }
}

/// `descriptors` is empty for a file that is not linked yet. Its images are then found by content.
pub(super) fn search(
    search: &mut Search<'_>,
    code: Window<'_>,
    section: &Section,
    descriptors: &BTreeMap<u64, Descriptor>,
) -> Result<()> {
    let exporters = Exporters::read(code, section.address, descriptors)?;
    let mut next = code.skip_zeros(0)?;
    while let Some(start) = next {
        let (rest, offset, address) =
            (code.from(start), section.offset + start, section.address.wrapping_add(start));
        let following =
            descriptors.range(address.saturating_add(1)..).next().map(|(following, _)| following - address);
        // An image ends where the next one starts, at the latest.
        let room = rest.part(0, following.unwrap_or(rest.length))?;
        let length = match descriptors.get(&address) {
            Some(descriptor) => {
                let sycl = Sycl {
                    entries: descriptor.entries.clone(),
                    aspects: descriptor.aspects.clone(),
                    subgroup_size: descriptor.subgroup_size,
                    wants_library_files: descriptor.wants_library_files,
                    libraries: exporters.needed_by(address, descriptor, &mut search.budget),
                };
                image::report(search, room.part(0, descriptor.size.min(room.length))?, offset, Some(sycl))
            }
            None if room.head(4)? == ZSTD_MAGIC || is_one_empty_module(room) => {
                image::report(search, room, offset, None)
            }
            None => {
                if let Err(problem) = image::search_unknown(search, room, offset) {
                    search.report_offset(offset, Err(problem));
                }
                None
            }
        };
        next = code.skip_zeros(start + length.unwrap_or(room.length))?;
    }
    Ok(())
}

/// The compiler leaves one for a file without kernels. A search by content would not find it.
fn is_one_empty_module(code: Window<'_>) -> bool {
    const LARGEST: u64 = 1024;
    code.length <= LARGEST
        && code
            .head(LARGEST)
            .is_ok_and(|bytes| Spirv::parse(bytes).is_ok_and(|module| module.kernels().is_empty()))
}
