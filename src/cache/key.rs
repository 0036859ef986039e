//! Cache keys.
#![allow(missing_docs)]

use sha2::{Digest, Sha256};

/// What an entry is stored under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub [u8; 32]);

impl Key {
    pub fn hex(&self) -> String {
        crate::text::hex(self.0)
    }
}

/// Hashes a list of fields with SHA-256. Each field is preceded by its length, so two different
/// lists never give the same input.
#[derive(Clone, Default)]
pub struct KeyBuilder(Sha256);

impl KeyBuilder {
    #[must_use]
    pub fn field(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.update((bytes.as_ref().len() as u64).to_le_bytes());
        self.0.update(bytes);
        self
    }

    pub fn finish(self) -> Key {
        Key(self.0.finalize().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moving_a_byte_between_fields_changes_the_key() {
        let key = |first: &str, second: &str| KeyBuilder::default().field(first).field(second).finish();
        assert_ne!(key("ab", "c"), key("a", "bc"));
        assert_ne!(key("", "a"), key("a", ""));
    }

    #[test]
    fn the_framing_is_pinned() {
        let key = KeyBuilder::default().field("ab").field("c").finish();
        assert_eq!(key.hex(), "43ee655579de01ca739b3f95c1c2d3f46d353b2c0df818064ea594506cdb2617");
    }
}
