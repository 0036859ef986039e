//! One program to get.

use std::ffi::CStr;
use std::sync::atomic::AtomicBool;

use super::{Target, Verified, driver_build};
use crate::cache::{Key, KeyBuilder};
use crate::cl;
use crate::error::Result;
use crate::spirv::Spirv;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub target: &'a Target,
    pub input: Input<'a>,
    pub options: &'a CStr,
    pub label: &'a str,
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Spirv {
        /// After every rewrite, so its hash covers whatever was linked in or changed.
        spirv: &'a Spirv<'a>,
        quirks: &'a [&'static str],
        builder: Builder<'a>,
    },
    /// What only the driver understands, such as OpenCL C.
    Opaque {
        /// A hash of all that `build` depends on, apart from the target and the options.
        fingerprint: Key,
        build: &'a dyn Fn() -> Result<cl::Program>,
    },
}

/// Who builds a module, if it has to be built.
#[derive(Clone, Copy)]
pub enum Builder<'a> {
    Here,
    /// It is ended once `stop` is set.
    Worker {
        stop: &'a AtomicBool,
    },
}

impl Request<'_> {
    pub(super) fn key(&self, start: KeyBuilder) -> KeyBuilder {
        match self.input {
            Input::Spirv { spirv, quirks, .. } => {
                start.field(spirv.sha256()).field(self.options.to_bytes()).field(quirks.join(","))
            }
            Input::Opaque { fingerprint, .. } => start.field(fingerprint.0).field(self.options.to_bytes()),
        }
    }

    fn spirv(&self) -> Option<&Spirv<'_>> {
        match self.input {
            Input::Spirv { spirv, .. } => Some(spirv),
            Input::Opaque { .. } => None,
        }
    }

    /// Whether the program may have variables that its kernels write.
    pub(super) fn has_state(&self) -> bool {
        self.spirv().is_none_or(Spirv::has_state)
    }

    pub(super) fn program_from(&self, payload: &[u8]) -> Result<Verified> {
        driver_build::from_payload(&self.target.context, payload, self.spirv(), self.options)
    }
}
