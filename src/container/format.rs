//! Recognises a file by its first bytes.

use super::{bundle, compressed, embedded, offload};
use crate::spirv;

pub(super) const ZSTD_MAGIC: &[u8] = b"\x28\xB5\x2F\xFD";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Module,
    Bundle,
    OffloadBinary,
    Elf,
    /// A program or library for Windows or macOS.
    OtherSystem,
    Archive,
    Recording,
    Package(Package),
    Bitcode,
    /// It may hold device code, and is not opened. The text says what it is, and the way out.
    Closed(&'static str),
}

/// The formats that only the `packages` feature can open. They are recognised without it too, so
/// that a package is reported as unchecked and not as a file without device code.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Package {
    Zip,
    Tar,
    Rpm,
    Cpio,
    Gzip,
    Xz,
    Zstd,
    Bzip2,
    Lz4,
}

const SQUASHFS: Format =
    Format::Closed("this is a squashfs image, which is not opened; unpack it with unsquashfs");
const OLD_CPIO: Format =
    Format::Closed("this is a cpio archive in an old format, which is not opened; unpack it");

/// Each magic number with its offset. The first that matches decides.
const MAGICS: &[(usize, &[u8], Format)] = &[
    (0, bundle::MAGIC, Format::Bundle),
    (0, compressed::MAGIC, Format::Bundle),
    (0, offload::MAGIC, Format::OffloadBinary),
    (0, b"\x7fELF", Format::Elf),
    (0, b"!<arch>\n", Format::Archive),
    (0, b"!<thin>\n", Format::Archive),
    (0, b"PK\x03\x04", Format::Package(Package::Zip)),
    (0, b"\x1F\x8B\x08", Format::Package(Package::Gzip)),
    (0, b"\xFD7zXZ\0", Format::Package(Package::Xz)),
    (0, ZSTD_MAGIC, Format::Package(Package::Zstd)),
    // pzstd starts with a frame that decoders skip.
    (0, b"\x50\x2A\x4D\x18", Format::Package(Package::Zstd)),
    // The name and the text of a recording's first member. One is enough, since the other may be damaged.
    (0, b"spvload-recording\0", Format::Recording),
    (512, b"spvload recording ", Format::Recording),
    (257, b"ustar", Format::Package(Package::Tar)),
    (0, b"\x04\x22\x4D\x18", Format::Package(Package::Lz4)),
    (0, b"\xED\xAB\xEE\xDB", Format::Package(Package::Rpm)),
    (0, b"070701", Format::Package(Package::Cpio)),
    (0, b"070702", Format::Package(Package::Cpio)),
    // What follows "BZh" and the level.
    (4, b"1AY&SY", Format::Package(Package::Bzip2)),
    (0, b"MZ", Format::OtherSystem),
    (0, b"\xCF\xFA\xED\xFE", Format::OtherSystem),
    (0, b"\xCE\xFA\xED\xFE", Format::OtherSystem),
    (0, b"\xCA\xFE\xBA\xBE", Format::OtherSystem),
    // An object file for Windows on x86-64.
    (0, b"\x64\x86", Format::OtherSystem),
    (0, b"070707", OLD_CPIO),
    (0, b"07070X", OLD_CPIO),
    (0, b"\xC7\x71", OLD_CPIO),
    (0, b"hsqs", SQUASHFS),
    (0, b"sqsh", SQUASHFS),
    (0, b"7z\xBC\xAF\x27\x1C", Format::Closed("this is a 7z archive, which is not opened; unpack it")),
    (0, b"Rar!\x1A\x07", Format::Closed("this is a RAR archive, which is not opened; unpack it")),
    (0, b"MSCF\0\0\0\0", Format::Closed("this is a Windows cabinet, which is not opened; unpack it")),
    (
        0,
        b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1",
        Format::Closed("this may be a Windows installer, which is not opened; unpack it"),
    ),
    (0, b"xar!", Format::Closed("this is a macOS package, which is not opened; unpack it")),
    (0, b"LZIP\x01", Format::Closed("it is compressed with lzip, which is not read; decompress it")),
    (0, b"\x89LZO\0", Format::Closed("it is compressed with lzop, which is not read; decompress it")),
    (0, b"\x1F\x9D\x90", Format::Closed("it is compressed with compress, which is not read; decompress it")),
    (
        0,
        b"\x02\x21\x4C\x18",
        Format::Closed("it is compressed in lz4's old format, which is not read; decompress it"),
    ),
];

impl Format {
    pub fn of(head: &[u8]) -> Option<Self> {
        let has =
            |offset: usize, magic: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(magic));
        if spirv::has_magic(head) {
            Some(Self::Module)
        } else if embedded::is_bitcode(head) {
            Some(Self::Bitcode)
        } else if has(0, b"\x7fELF") && (has(8, b"AI\x01") || has(8, b"AI\x02")) {
            Some(Self::Closed("this is an AppImage, which is not opened; unpack it with --appimage-extract"))
        } else if has(0, b"\x5D\0\0") && (has(3, b"\x80\0") || has(5, &[0xFF; 8])) {
            Some(Self::Closed("it is compressed with lzma, which is not read; decompress it"))
        } else {
            MAGICS.iter().find(|(offset, magic, _)| has(*offset, magic)).map(|&(.., format)| format)
        }
    }
}
