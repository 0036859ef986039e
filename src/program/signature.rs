//! All that the caches and the check need to know of the SPIR-V that a program is built from.

use std::ffi::CString;

use serde::{Deserialize, Serialize};

use crate::spirv::Spirv;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Signature {
    pub sha256: [u8; 32],
    /// Whether its kernels write variables.
    pub has_state: bool,
    /// Each kernel's name and number of arguments.
    pub kernels: Vec<(CString, usize)>,
}

impl Signature {
    pub fn of(spirv: &Spirv<'_>) -> Self {
        let kernels = spirv.kernels().iter().enumerate().map(|(index, kernel)| {
            (CString::new(spirv.kernel_symbol(index)).unwrap_or_default(), kernel.arguments().len())
        });
        Self { sha256: *spirv.sha256(), has_state: spirv.has_state(), kernels: kernels.collect() }
    }
}
