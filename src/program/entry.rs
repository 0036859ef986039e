//! One program as the caches know it: what it is made from, and so its keys.

use std::ffi::{CStr, CString};

use super::opencl_c::Fingerprint;
use super::signature::Signature;
use super::target::Target;
use super::verify::{Verified, check_declared};
use super::{answers, driver_build, plan};
use crate::cache::{Key, KeyBuilder, Provenance};
use crate::error::Result;

pub(super) struct Entry<'a> {
    pub target: &'a Target,
    pub content: Content<'a>,
    pub options: &'a CStr,
    pub label: &'a str,
    pub reader: Reader,
    pub is_from_worker: bool,
}

/// Who it is stored for. The layer needs the driver's [`Answers`](super::Answers) beside the binary.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reader {
    Loader,
    Layer,
    /// It has a loader's key, and the answers too.
    Either,
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    /// The module after every rewrite, so that its hash covers whatever was linked in or changed.
    Spirv { spirv: &'a Signature, quirks: &'a [String] },
    /// `is_unchanged` reads the headers again, and compares them with the fingerprint.
    OpenClC { fingerprint: Fingerprint, kernels: &'a [CString], is_unchanged: &'a dyn Fn() -> bool },
}

impl Entry<'_> {
    pub fn memory_key(&self) -> Key {
        self.key(self.target.memory_key()).finish()
    }

    pub fn has_answers(&self) -> bool {
        self.reader != Reader::Loader
    }

    /// The key that it is stored under, and others under which an earlier release or `verify` may have stored it.
    pub fn disk_keys(&self) -> Option<(Key, Vec<Key>)> {
        let (starts, is_for_layer) = (self.target.disk_keys()?, self.reader == Reader::Layer);
        let finish = |key: KeyBuilder| if is_for_layer { key.field(answers::FORMAT) } else { key }.finish();
        let (current, mut others) = (finish(self.key(starts.current.clone())), Vec::<Key>::new());
        match self.content {
            Content::Spirv { .. } => {
                others.extend(Some(finish(self.key(starts.former))).filter(|&former| former != current));
                // A loader adds the device's language version, which changes no code that is made from SPIR-V.
                let options =
                    CString::new(plan::options(self.target.info(), &[&self.options.to_string_lossy()]));
                // But PoCL describes a kernel's arguments only after a build with no options at all.
                let would_show = self.target.info().is_pocl() && self.options.is_empty();
                let as_loader = options.ok().filter(|_| is_for_layer && !would_show);
                others.extend(
                    as_loader
                        .map(|options| Entry { options: &options, ..*self }.key(starts.current).finish()),
                );
            }
            Content::OpenClC { fingerprint, .. } => {
                others.extend(
                    fingerprint
                        .former
                        .map(|hash| finish(starts.former.field(hash.0).field(self.options.to_bytes()))),
                );
            }
        }
        Some((current, others))
    }

    /// Whether a payload has all that its reader needs.
    pub fn can_use(&self, payload: &[u8]) -> bool {
        self.reader != Reader::Layer || payload.starts_with(answers::FORMAT)
    }

    /// What `spvload cache list` shows of it.
    pub fn provenance(&self, program: &Verified) -> Provenance {
        Provenance::new(self.label, &self.target.info().name, program.kernel_names())
    }

    fn key(&self, start: KeyBuilder) -> KeyBuilder {
        match self.content {
            Content::Spirv { spirv, quirks } => {
                start.field(spirv.sha256).field(self.options.to_bytes()).field(quirks.join(","))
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

    fn spirv(&self) -> Option<&Signature> {
        match self.content {
            Content::Spirv { spirv, .. } => Some(spirv),
            Content::OpenClC { .. } => None,
        }
    }

    /// Whether the program may have variables that its kernels write.
    pub fn has_state(&self) -> bool {
        self.spirv().is_none_or(|spirv| spirv.has_state)
    }

    pub fn program_from(&self, payload: &[u8]) -> Result<Verified> {
        let program = driver_build::from_payload(
            &self.target.context,
            payload,
            self.spirv(),
            self.options,
            self.has_answers(),
        )?;
        match self.content {
            Content::OpenClC { kernels, .. } => check_declared(program, kernels),
            Content::Spirv { .. } => Ok(program),
        }
    }
}
