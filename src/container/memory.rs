//! A linked ELF file's data as a program sees it: by address, with its pointers relocated.
//!
//! The file may be inside a compressed package, where each step back decompresses it again. So
//! tables are read whole, and what they point to is fetched in the order of the file.

use std::cell::Cell;
use std::collections::HashMap;

use super::elf::Section;
use super::window::{Window, little_endian};
use super::{Problem, Result, damaged};

const LARGEST_TABLE: u64 = 256 << 20;
/// No program is loaded this high, and below it no sum of an address and a size overflows.
const HIGHEST_ADDRESS: u64 = 1 << 62;
/// In bytes of names and elements that are handed out. Damaged tables could give the same ones without end.
const MOST_WORK: usize = 512 << 20;
const RELOCATION_SIZE: usize = 24;

pub(super) struct Memory<'a> {
    file: Window<'a>,
    sections: &'a [Section],
    /// The sections that may hold pointers, each with its address.
    pub tables: Vec<(u64, Vec<u8>)>,
    /// Where the dynamic linker writes a pointer into the file itself, and that pointer. It is sorted.
    relocations: Vec<(u64, u64)>,
    texts: HashMap<u64, String>,
    work: Cell<usize>,
}

impl<'a> Memory<'a> {
    /// For a 64-bit, little-endian file.
    pub fn read(file: Window<'a>, sections: &'a [Section], is_position_independent: bool) -> Result<Self> {
        let mut tables: Vec<(u64, Vec<u8>)> = Vec::new();
        let mut relocations: Vec<(u64, u64)> = Vec::new();
        for section in sections.iter().filter(|section| section.address != 0) {
            if section.address > HIGHEST_ADDRESS {
                return Err(damaged("a section of the ELF file has an impossible address"));
            }
            let may_have_pointers =
                section.is_writable || !is_position_independent && section.name.starts_with(b".rodata");
            if !may_have_pointers && !section.is_relocations {
                continue;
            }
            if section.size > LARGEST_TABLE {
                return Err(Problem::Unchecked(
                    "one of its tables is over 256 MiB, so its SYCL images are not read; split it",
                ));
            }
            let bytes = file.read(section.offset, section.size)?;
            if may_have_pointers {
                tables.push((section.address, bytes));
                continue;
            }
            for relocation in bytes.as_chunks::<RELOCATION_SIZE>().0 {
                let [place, kind, addend] = [0, 8, 16].map(|at| little_endian(&relocation[at..at + 8]));
                let has_symbol = kind >> 32 != 0;
                relocations.extend((!has_symbol).then_some((place, addend)));
            }
        }
        relocations.sort_unstable();
        Ok(Self { file, sections, tables, relocations, texts: HashMap::new(), work: Cell::new(0) })
    }

    /// Counts some work, and says whether it is still within the limit.
    fn may_do(&self, bytes: usize) -> bool {
        self.work.set(self.work.get().saturating_add(bytes));
        self.work.get() <= MOST_WORK
    }

    /// Past the limit, arrays and texts are empty. This then fails.
    pub fn check_limit(&self) -> Result<()> {
        if self.may_do(0) {
            Ok(())
        } else {
            Err(Problem::OverLimit("its tables of SYCL images give over 512 MiB of names; split it"))
        }
    }

    /// A number in one of the tables, or 0 outside them.
    pub fn number(&self, address: u64, size: usize) -> u64 {
        let bytes = self
            .tables
            .iter()
            .find_map(|(start, table)| table.get(address.checked_sub(*start)? as usize..)?.get(..size));
        bytes.map_or(0, little_endian)
    }

    pub fn pointer(&self, address: u64) -> u64 {
        match self.relocations.binary_search_by_key(&address, |&(place, _)| place) {
            Ok(index) => self.relocations[index].1,
            Err(_) => self.number(address, 8),
        }
    }

    /// The elements of an array whose start and end are the two pointers at `address`.
    pub fn array(&self, address: u64, element_size: usize) -> impl Iterator<Item = u64> + use<> {
        let (start, end) = (self.pointer(address), self.pointer(address + 8));
        let is_in_a_table =
            |(from, table): &(u64, Vec<u8>)| *from <= start && end <= from.saturating_add(table.len() as u64);
        (start..if self.tables.iter().any(is_in_a_table) && self.may_do(end.saturating_sub(start) as usize) {
            end
        } else {
            start
        })
            .step_by(element_size)
    }

    /// The file from this address to the end of its section.
    pub fn at(&self, address: u64) -> Window<'a> {
        let holds =
            |section: &&Section| section.address != 0 && address.wrapping_sub(section.address) < section.size;
        let found = self.sections.iter().find(holds);
        let part = found.and_then(|section| {
            Some(self.file.part(section.offset, section.size).ok()?.from(address - section.address))
        });
        part.unwrap_or(self.file.from(u64::MAX))
    }

    /// Reads the C strings at these addresses, for [`text`](Self::text).
    pub fn fetch_texts(&mut self, mut addresses: Vec<u64>) -> Result<()> {
        addresses.sort_unstable();
        addresses.dedup();
        for address in addresses {
            let text = self.at(address).text()?;
            self.may_do(text.len());
            self.check_limit()?;
            self.texts.insert(address, text);
        }
        Ok(())
    }

    pub fn text(&self, address: u64) -> &str {
        self.texts.get(&address).filter(|text| self.may_do(text.len())).map_or("", String::as_str)
    }
}
