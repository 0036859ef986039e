//! RPM packages, and the cpio archives inside them.

use super::window::Window;
use super::{Result, Search, damaged};

const LEAD_SIZE: u64 = 96;
const CPIO_HEADER_SIZE: u64 = 110;

/// What follows the package's two headers. It is a cpio archive, mostly compressed.
pub(super) fn payload(file: Window<'_>) -> Result<Window<'_>> {
    let end_of_header = |start: u64| -> Result<u64> {
        let head = file.read(start, 16)?;
        if !head.starts_with(b"\x8E\xAD\xE8") {
            return Err(damaged("a header of the RPM package is missing"));
        }
        let [count, size] =
            [8, 12].map(|at| head[at..at + 4].iter().fold(0, |number, &byte| number << 8 | u64::from(byte)));
        Ok(start + 16 + 16 * count + size)
    };
    let end = end_of_header(end_of_header(LEAD_SIZE)?.next_multiple_of(8))?;
    file.part(end, 1).map(|_| file.from(end))
}

/// Each member has a header of hexadecimal numbers, its name and its content, padded to 4 bytes.
pub(super) fn search_cpio(search: &mut Search<'_>, file: Window<'_>, depth: usize) -> Result<()> {
    const KIND: u64 = 0o170000;
    const REGULAR_FILE: u64 = 0o100000;
    let mut start: u64 = 0;
    loop {
        let header = file.read(start, CPIO_HEADER_SIZE)?;
        let field = |index: usize| {
            let digits =
                str::from_utf8(&header[6 + 8 * index..][..8]).ok().filter(|_| header.starts_with(b"07070"));
            digits
                .and_then(|digits| u64::from_str_radix(digits, 16).ok())
                .ok_or_else(|| damaged("a header of the cpio archive cannot be read"))
        };
        let (mode, size, name_size) = (field(1)?, field(6)?, field(11)?);
        let name = file.part(start + CPIO_HEADER_SIZE, name_size)?.text()?;
        if name == "TRAILER!!!" {
            // Another archive may follow, as in an initramfs.
            let next = file.skip_zeros(start + CPIO_HEADER_SIZE + name_size)?;
            next.into_iter().for_each(|next| search.member("", |search| search.file(file.from(next), depth)));
            return Ok(());
        }
        let content = (start + CPIO_HEADER_SIZE + name_size).next_multiple_of(4);
        let body = file.part(content, size)?;
        // Of several hard links, only one has the content.
        if mode & KIND == REGULAR_FILE && (size > 0 || field(4)? < 2) {
            search.member(&format!("!{}", name.strip_prefix("./").unwrap_or(&name)), |search| {
                search.file(body, depth)
            });
        }
        start = (content + size).next_multiple_of(4);
    }
}
