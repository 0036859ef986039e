//! One program as the caches know it: what it is made from, and so its keys.

use std::ffi::CStr;

use super::target::Target;
use super::verify::Verified;
use super::{answers, driver_build};
use crate::cache::{Key, KeyBuilder};
use crate::error::Result;
use crate::spirv::Spirv;

pub(super) struct Entry<'a> {
    pub target: &'a Target,
    pub content: Content<'a>,
    pub options: &'a CStr,
    pub label: &'a str,
    /// Whether the driver's [`Answers`](super::Answers) are stored with the binary.
    pub has_answers: bool,
    pub is_from_worker: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    /// The module after every rewrite, so that its hash covers whatever was linked in or changed.
    Spirv { spirv: &'a Spirv<'a>, quirks: &'a [&'static str] },
    /// `fingerprint` is the hash of the text and its headers, and `again` computes it anew.
    OpenClC { fingerprint: Key, again: &'a dyn Fn() -> Option<Key> },
}

impl Entry<'_> {
    pub fn memory_key(&self) -> Key {
        self.key(self.target.memory_key()).finish()
    }

    pub fn disk_key(&self) -> Option<Key> {
        let key = self.key(self.target.disk_key()?);
        Some(if self.has_answers { key.field(answers::FORMAT) } else { key }.finish())
    }

    fn key(&self, start: KeyBuilder) -> KeyBuilder {
        match self.content {
            Content::Spirv { spirv, quirks } => {
                start.field(spirv.sha256()).field(self.options.to_bytes()).field(quirks.join(","))
            }
            Content::OpenClC { fingerprint, .. } => start.field(fingerprint.0).field(self.options.to_bytes()),
        }
    }

    /// Whether the key still says what the compiler would read now. The host may have changed a
    /// header, its working folder or an environment variable since the key was made.
    pub fn is_current(&self) -> bool {
        self.target.has_first_settings()
            && !matches!(self.content, Content::OpenClC { fingerprint, again } if again() != Some(fingerprint))
    }

    fn spirv(&self) -> Option<&Spirv<'_>> {
        match self.content {
            Content::Spirv { spirv, .. } => Some(spirv),
            Content::OpenClC { .. } => None,
        }
    }

    /// Whether the program may have variables that its kernels write.
    pub fn has_state(&self) -> bool {
        self.spirv().is_none_or(Spirv::has_state)
    }

    pub fn program_from(&self, payload: &[u8]) -> Result<Verified> {
        driver_build::from_payload(&self.target.context, payload, self.spirv(), self.options)
    }
}
