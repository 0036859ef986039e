//! The bytes of an entry: a header, a label for people, and the driver's binary.

use sha2::{Digest, Sha256};
use twox_hash::XxHash3_128;

use super::Key;

const MAGIC: &[u8; 8] = b"SPVLOAD\0";
pub(super) const VERSION: u32 = 2;
/// Those that can be read, the newest first. They differ only in their checksum.
pub(super) const VERSIONS: [u32; 2] = [VERSION, 1];
pub(super) const HEADER_SIZE: usize = 96;
pub(super) const LONGEST_LABEL: usize = 1024;

/// Why an entry cannot be used.
#[derive(Debug, PartialEq, Eq)]
pub enum Unusable {
    /// Another release wrote it, and may still want it.
    OtherVersion,
    /// The bytes differ from those that were written.
    Damaged,
}

pub(super) struct Header {
    version: u32,
    key: Key,
    label_size: usize,
    payload_size: u64,
    checksum: [u8; 32],
}

impl Header {
    pub fn parse(mut bytes: &[u8]) -> Result<Self, Unusable> {
        fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Unusable> {
            let (field, rest) = bytes.split_first_chunk().ok_or(Unusable::Damaged)?;
            *bytes = rest;
            Ok(*field)
        }
        let magic: [u8; 8] = take(&mut bytes)?;
        let version = u32::from_le_bytes(take(&mut bytes)?);
        // The version is followed by its complement, so a flipped bit is seen as damage and not as
        // another version.
        if &magic != MAGIC || u32::from_le_bytes(take(&mut bytes)?) != !version {
            return Err(Unusable::Damaged);
        }
        if !VERSIONS.contains(&version) {
            return Err(Unusable::OtherVersion);
        }
        let key = Key(take(&mut bytes)?);
        let label_size = u64::from_le_bytes(take(&mut bytes)?);
        let payload_size = u64::from_le_bytes(take(&mut bytes)?);
        if label_size > LONGEST_LABEL as u64 {
            return Err(Unusable::Damaged);
        }
        Ok(Self { version, key, label_size: label_size as usize, payload_size, checksum: take(&mut bytes)? })
    }

    /// Whether this is the header of an entry for `key` in a file of this size.
    pub fn fits(&self, key: &Key, file_size: u64) -> bool {
        self.key == *key && self.payload_size.checked_add(self.payload_offset() as u64) == Some(file_size)
    }

    pub fn payload_offset(&self) -> usize {
        HEADER_SIZE + self.label_size
    }

    pub fn label<'a>(&self, entry: &'a [u8]) -> &'a [u8] {
        entry.get(HEADER_SIZE..self.payload_offset()).unwrap_or_default()
    }
}

/// It finds damage, not forgery: whoever can write an entry can write its checksum too.
fn checksum(version: u32, label: &[u8], payload: &[u8]) -> [u8; 32] {
    if version == 1 {
        return Sha256::new().chain_update(label).chain_update(payload).finalize().into();
    }
    let mut both = [0; 32];
    both[..16].copy_from_slice(&XxHash3_128::oneshot(label).to_le_bytes());
    both[16..].copy_from_slice(&XxHash3_128::oneshot(payload).to_le_bytes());
    both
}

/// The header and the label, which come before the payload.
pub fn encode_head(key: &Key, label: &str, payload: &[u8]) -> Vec<u8> {
    let label = &label.as_bytes()[..label.len().min(LONGEST_LABEL)];
    let sizes = [label.len(), payload.len()].map(|size| (size as u64).to_le_bytes());
    [
        MAGIC,
        &VERSION.to_le_bytes()[..],
        &(!VERSION).to_le_bytes(),
        &key.0,
        sizes.as_flattened(),
        &checksum(VERSION, label, payload),
        label,
    ]
    .concat()
}

/// The payload, if every byte of the entry is as it was written for `key`.
pub fn decode<'a>(key: &Key, entry: &'a [u8]) -> Result<&'a [u8], Unusable> {
    let header = Header::parse(entry)?;
    if !header.fits(key, entry.len() as u64) {
        return Err(Unusable::Damaged);
    }
    let payload = &entry[header.payload_offset()..];
    let is_whole = checksum(header.version, header.label(entry), payload) == header.checksum;
    if is_whole { Ok(payload) } else { Err(Unusable::Damaged) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Key = Key([0xAB; 32]);

    fn entry() -> Vec<u8> {
        [encode_head(&KEY, "a.spv", b"code"), b"code".to_vec()].concat()
    }

    #[test]
    fn an_entry_of_version_1_is_read() {
        let golden = concat!(
            "5350564c4f414400",
            "01000000",
            "feffffff",
            "abababababababababababababababababababababababababababababababab",
            "0500000000000000",
            "0400000000000000",
            "1ffeedb1aca86e015be299f77d4325704066ebe41521c39014bfc82edf8434b9",
            "612e737076",
            "636f6465",
        );
        let mut entry = hex::decode(golden).unwrap();
        assert_eq!(decode(&KEY, &entry), Ok(&b"code"[..]));
        entry[HEADER_SIZE] ^= 1;
        assert_eq!(decode(&KEY, &entry), Err(Unusable::Damaged));
    }

    #[test]
    fn the_format_is_pinned() {
        let golden = concat!(
            "5350564c4f414400",
            "02000000",
            "fdffffff",
            "abababababababababababababababababababababababababababababababab",
            "0500000000000000",
            "0400000000000000",
            "1f88606e3660661a2fc3bdb1f1ffc04e",
            "1ecacf233a94584889af83b18a164541",
            "612e737076",
            "636f6465",
        );
        assert_eq!(crate::text::hex(entry()), golden);
        assert_eq!(decode(&KEY, &entry()), Ok(&b"code"[..]));
    }

    #[test]
    fn every_flipped_bit_and_every_other_length_is_damage() {
        let good = entry();
        for bit in 0..good.len() * 8 {
            let mut bad = good.clone();
            bad[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(decode(&KEY, &bad), Err(Unusable::Damaged), "bit {bit}");
        }
        for length in 0..good.len() {
            assert_eq!(decode(&KEY, &good[..length]), Err(Unusable::Damaged));
        }
        assert_eq!(decode(&KEY, &[&good[..], &[0]].concat()), Err(Unusable::Damaged));
        assert_eq!(decode(&Key([0; 32]), &good), Err(Unusable::Damaged));
    }
}
