//! The kernels that a HIP program's host code registers, read without running it.
//!
//! Clang gives each one a launch stub, whose symbol has the kernel's name in it. That holds on any
//! processor and at any optimisation level, until the symbols are stripped.

use object::elf::{SHT_DYNSYM, SHT_SYMTAB};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use object::{Endianness, ReadRef};

const STUB: &str = "__device_stub__";

pub(super) struct Registered {
    pub kernels: Vec<String>,
    /// If the file is stripped, `kernels` has only those that it exports, and it may register more.
    pub is_stripped: bool,
}

pub(super) fn read<'data, Elf: FileHeader<Endian = Endianness>, Data: ReadRef<'data>>(
    sections: &SectionTable<'data, Elf, Data>,
    endian: Endianness,
    data: Data,
) -> Option<Registered> {
    let names = |kind| -> Option<Vec<(&[u8], bool)>> {
        let table = sections.symbols(endian, data, kind).ok()?;
        let text = sections.section(table.string_section()).ok();
        let text = text.and_then(|text| text.data(endian, data).ok()).unwrap_or_default();
        let name =
            |symbol: &Elf::Sym| text.get(symbol.st_name(endian) as usize..)?.split(|&byte| byte == 0).next();
        Some(table.iter().filter_map(|symbol| Some((name(symbol)?, !symbol.is_undefined(endian)))).collect())
    };
    let (all, dynamic) = (names(SHT_SYMTAB)?, names(SHT_DYNSYM)?);
    let is_stripped = all.is_empty();
    if is_stripped && !dynamic.iter().any(|&(name, _)| name == b"__hipRegisterFunction") {
        return None;
    }
    let defined = if is_stripped { dynamic } else { all }.into_iter().filter(|&(_, is_defined)| is_defined);
    let kernels = defined.filter_map(|(name, _)| kernel_of(str::from_utf8(name).ok()?)).collect();
    Some(Registered { kernels, is_stripped })
}

/// `_Z20__device_stub__scalePf` is the stub of `_Z5scalePf`.
fn kernel_of(symbol: &str) -> Option<String> {
    let (before, after) = symbol.split_once(STUB).filter(|_| !symbol.contains('.'))?;
    if before.is_empty() {
        return Some(after.to_owned());
    }
    // A namespace's name may end in digits too, so the shortest length that fits is taken.
    (1..=4).find_map(|digits| {
        let (scope, length) = before.split_at_checked(before.len().checked_sub(digits)?)?;
        let length = length.parse::<usize>().ok()?.checked_sub(STUB.len())?;
        (1..=after.len()).contains(&length).then(|| format!("{scope}{length}{after}"))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_stub_names_its_kernel() {
        for (stub, kernel) in [
            ("__device_stub__plain", "plain"),
            ("_Z20__device_stub__scalePf", "_Z5scalePf"),
            ("_ZN2v216__device_stub__kIiEEvPT_", "_ZN2v21kIiEEvPT_"),
        ] {
            assert_eq!(super::kernel_of(stub).unwrap(), kernel);
        }
    }
}
