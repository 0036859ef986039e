//! One program as the caches know it: what it is made from, and so its keys.

use std::ffi::{CStr, CString};

use super::opencl_c::Fingerprint;
use super::target::Target;
use super::verify::{Verified, check_declared};
use super::{answers, driver_build};
use crate::cache::{Key, KeyBuilder, Provenance};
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
    /// `is_unchanged` reads the headers again, and compares them with the fingerprint.
    OpenClC { fingerprint: Fingerprint, kernels: &'a [CString], is_unchanged: &'a dyn Fn() -> bool },
}

impl Entry<'_> {
    pub fn memory_key(&self) -> Key {
        self.key(self.target.memory_key()).finish()
    }

    /// The key that it is stored under, and another if earlier releases stored it under that.
    pub fn disk_keys(&self) -> Option<(Key, Option<Key>)> {
        let starts = self.target.disk_keys()?;
        let finish =
            |key: KeyBuilder| if self.has_answers { key.field(answers::FORMAT) } else { key }.finish();
        let former = match self.content {
            Content::Spirv { .. } => Some(self.key(starts.former)),
            Content::OpenClC { fingerprint, .. } => {
                fingerprint.former.map(|hash| starts.former.field(hash.0).field(self.options.to_bytes()))
            }
        };
        let current = finish(self.key(starts.current));
        Some((current, former.map(finish).filter(|&former| former != current)))
    }

    /// What `spvload cache list` shows of it.
    pub fn provenance(&self, program: &Verified) -> Provenance {
        Provenance::new(self.label, &self.target.info().name, program.kernel_names())
    }

    fn key(&self, start: KeyBuilder) -> KeyBuilder {
        match self.content {
            Content::Spirv { spirv, quirks } => {
                start.field(spirv.sha256()).field(self.options.to_bytes()).field(quirks.join(","))
            }
            Content::OpenClC { fingerprint, .. } => start.field(fingerprint.current.0),
        }
    }

    /// Whether the key still says what the compiler would read now. The host may have changed a
    /// header, its working folder or an environment variable since the key was made.
    pub fn is_current(&self) -> bool {
        self.target.has_first_settings()
            && !matches!(self.content, Content::OpenClC { is_unchanged, .. } if !is_unchanged())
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
        let program = driver_build::from_payload(&self.target.context, payload, self.spirv(), self.options)?;
        match self.content {
            Content::OpenClC { kernels, .. } => check_declared(program, kernels),
            Content::Spirv { .. } => Ok(program),
        }
    }
}
