//! SYCL's images. They lie one after another in a section, each plain or compressed.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::elf::Section;
use super::format::ZSTD_MAGIC;
use super::sycl_index::Descriptor;
use super::window::Window;
use super::{MAX_MODULE_SIZE, MAX_UNPACKED, Problem, Result, Search, damaged, image};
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
    /// How much more may be unpacked. An image is unpacked again for each that links to it.
    budget: u64,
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
        Ok(Self { by_symbol, images, budget: MAX_UNPACKED })
    }

    /// An image that is damaged is left out here. It fails under its own name.
    fn needed_by(&mut self, start: u64, descriptor: &Descriptor) -> Result<Vec<Vec<u8>>> {
        let (mut taken, mut libraries): (HashSet<u64>, Vec<Vec<u8>>) = ([start].into(), Vec::new());
        let mut wanted: Vec<&String> = descriptor.imports.iter().collect();
        let budget_before = self.budget;
        while let Some(symbol) = wanted.pop() {
            let Some(exporter) =
                self.by_symbol.get(symbol.as_str()).filter(|&&exporter| taken.insert(exporter))
            else {
                continue;
            };
            let (library, bytes) = &self.images[exporter];
            wanted.extend(&library.imports);
            self.budget = self.budget.saturating_sub(bytes.len() as u64);
            libraries.extend(
                image::unpack(Window::whole(&bytes.as_slice()), &mut self.budget).map(|(bytes, _)| bytes),
            );
            if self.budget == 0 || budget_before - self.budget > MOST_LIBRARY_BYTES {
                return Err(Problem::OverLimit(
                    "the SYCL images that it links to are too large; split the file",
                ));
            }
        }
        Ok(libraries)
    }
}

/// `descriptors` is empty for a file that is not linked yet. Its images are then found by content.
pub(super) fn search(
    search: &mut Search<'_>,
    code: Window<'_>,
    section: &Section,
    descriptors: &BTreeMap<u64, Descriptor>,
) -> Result<()> {
    let mut exporters = Exporters::read(code, section.address, descriptors)?;
    let starts: Vec<u64> =
        descriptors.keys().map(|address| address - section.address).chain([code.length]).collect();
    search_undescribed(search, code.part(0, starts[0])?, section.offset)?;
    for ((&address, descriptor), bounds) in descriptors.iter().zip(starts.windows(2)) {
        // An image ends where the next one starts, at the latest.
        let (room, offset) = (code.part(bounds[0], bounds[1] - bounds[0])?, section.offset + bounds[0]);
        let image = room.part(0, descriptor.size.min(room.length))?;
        let libraries = match image.skip_zeros(0)? {
            None => Err(damaged("its image is blank")),
            Some(_) => exporters.needed_by(address, descriptor),
        };
        let sycl = libraries.map(|libraries| Sycl {
            entries: descriptor.entries.clone(),
            aspects: descriptor.aspects.clone(),
            subgroup_size: descriptor.subgroup_size,
            wants_library_files: descriptor.wants_library_files,
            libraries,
        });
        match sycl {
            Err(problem) => search.report_offset(offset, Err(problem)),
            Ok(sycl) => {
                if let Some(length) = image::report(search, image, offset, Some(sycl)) {
                    search_undescribed(search, room.from(length), offset + length)?;
                }
            }
        }
    }
    Ok(())
}

/// `code` is at this offset in its file. In a linked file it is mostly only padding.
fn search_undescribed(search: &mut Search<'_>, code: Window<'_>, offset: u64) -> Result<()> {
    let mut next = code.skip_zeros(0)?;
    while let Some(start) = next {
        let rest = code.from(start);
        if rest.head(4)? != ZSTD_MAGIC && !is_one_empty_module(rest) {
            let outcome = image::search_unknown(search, rest, offset + start);
            outcome.unwrap_or_else(|problem| search.report_offset(offset + start, Err(problem)));
            break;
        }
        let Some(length) = image::report(search, rest, offset + start, None) else { break };
        next = code.skip_zeros(start + length)?;
    }
    Ok(())
}

/// The compiler leaves an empty module for a source file without kernels. A search by content would not find it.
fn is_one_empty_module(code: Window<'_>) -> bool {
    const LARGEST: u64 = 1024;
    code.length <= LARGEST
        && code
            .head(LARGEST)
            .is_ok_and(|bytes| Spirv::parse(bytes).is_ok_and(|module| module.kernels().is_empty()))
}
