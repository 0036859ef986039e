//! Packages: zip, tar and RPM files, and compressed files. A `.deb` is an archive of such files, and a
//! `.conda` is a zip file of them.

use std::io::BufReader;

use zip::CompressionMethod;

use super::stream::{Codec, Stream};
use super::window::Window;
use super::{Package, Problem, Result, Search, damaged, rpm};

const TAR_BLOCK: u64 = 512;
/// The tar reader holds a long name or an extended header in memory, so their size is limited.
const LONGEST_TAR_NAME: u64 = 1 << 20;

pub(super) fn search(search: &mut Search<'_>, file: Window<'_>, kind: Package, depth: usize) -> Result<()> {
    match kind {
        Package::Zip => search_zip(search, file, depth),
        Package::Tar => search_tar(search, file, depth),
        Package::Rpm => search.file(rpm::payload(file)?, depth).map_err(|problem| match problem {
            Problem::Foreign(_) => {
                Problem::Unchecked("its payload is in a form that is not read; unpack it with rpm2archive")
            }
            other => other,
        }),
        Package::Cpio => rpm::search_cpio(search, file, depth),
        Package::Bzip2 => search_compressed(search, file, Codec::Bzip2, depth),
        Package::Lz4 => search_compressed(search, file, Codec::Lz4, depth),
        Package::Gzip => search_compressed(search, file, Codec::Gzip, depth),
        Package::Xz => search_compressed(search, file, Codec::Xz, depth),
        Package::Zstd => search_compressed(search, file, Codec::Zstd, depth),
    }
}

fn search_compressed(search: &mut Search<'_>, file: Window<'_>, codec: Codec, depth: usize) -> Result<()> {
    search.file(Window::whole(&Stream::open(file, codec, search.package_budget)?), depth)
}

fn search_zip(search: &mut Search<'_>, file: Window<'_>, depth: usize) -> Result<()> {
    let broken = |error: zip::result::ZipError| damaged(format!("the zip file cannot be read ({error})"));
    let mut archive = zip::ZipArchive::new(BufReader::new(file.reader())).map_err(broken)?;
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(broken)?;
        #[allow(deprecated, reason = "without the crate's own decoders, only the number tells them apart")]
        let codec = match entry.compression() {
            CompressionMethod::Stored => Some(Codec::Stored),
            CompressionMethod::Unsupported(8) => Some(Codec::Deflate),
            CompressionMethod::Unsupported(12) => Some(Codec::Bzip2),
            CompressionMethod::Unsupported(93) => Some(Codec::Zstd),
            CompressionMethod::Unsupported(95) => Some(Codec::Xz),
            _ => None,
        };
        search.member(&format!("!{}", String::from_utf8_lossy(entry.name_raw())), |search| {
            if entry.encrypted() {
                return Err(Problem::Unchecked("it is encrypted; unpack it with its password"));
            }
            let codec =
                codec.ok_or(Problem::Unchecked("its compression method is not supported; unpack it"))?;
            let body = file.part(entry.data_start().unwrap_or(u64::MAX), entry.compressed_size())?;
            let stream = Stream::open(body, codec, search.package_budget)?;
            if stream.checksum != entry.crc32() {
                return Err(damaged("its checksum is wrong"));
            }
            search.file(Window::whole(&stream), depth)
        });
    }
    Ok(())
}

fn search_tar(search: &mut Search<'_>, file: Window<'_>, depth: usize) -> Result<()> {
    let broken = |error: std::io::Error| damaged(format!("the tar file cannot be read ({error})"));
    let mut archive = tar::Archive::new(file.reader());
    let mut end: u64 = 0;
    check_next_header(file)?;
    for entry in archive.entries_with_seek().map_err(broken)? {
        let entry = entry.map_err(broken)?;
        let (kind, start, size) = (entry.header().entry_type(), entry.raw_file_position(), entry.size());
        let path = entry.path_bytes();
        let name = String::from_utf8_lossy(path.strip_prefix(b"./").unwrap_or(&path)).into_owned();
        if kind.is_gnu_sparse() {
            search.member(&format!("!{name}"), |_| {
                Err(Problem::Unchecked("it is stored as a sparse file; unpack it"))
            });
            continue;
        }
        let body = file.part(start, size)?;
        if kind.is_file() || kind.is_contiguous() {
            search.member(&format!("!{name}"), |search| search.file(body, depth));
        }
        end = (start + size).next_multiple_of(TAR_BLOCK);
        check_next_header(file.from(end))?;
    }
    // Only the blank block at its end tells a whole file from one that was cut between members.
    file.part(end, TAR_BLOCK).map(drop)
}

fn check_next_header(rest: Window<'_>) -> Result<()> {
    let block = rest.read(0, TAR_BLOCK)?;
    let header = tar::Header::from_byte_slice(&block);
    let kind = header.entry_type();
    let is_name = kind.is_gnu_longname() || kind.is_gnu_longlink() || kind.is_pax_local_extensions();
    if is_name && header.size().is_ok_and(|size| size > LONGEST_TAR_NAME) {
        return Err(damaged("a name in the tar file is over 1 MiB long"));
    }
    Ok(())
}
