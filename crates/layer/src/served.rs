//! What stands behind a front whose build was served.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, OnceLock};

use spvload::opencl3::program::CL_PROGRAM_REFERENCE_COUNT;
use spvload::unstable::program::{Answer, KernelAnswers, Verified};

use crate::driver::{Call, Handle};

pub struct Served {
    pub call: Call,
    pub verified: Arc<Verified>,
    /// Whether the driver counts a kernel among its program's references.
    pub kernels_count: bool,
    /// Where each kernel is among the answers.
    positions: HashMap<CString, usize>,
    /// The host asks for its size and its bytes apart, and they must agree.
    binary: OnceLock<Answer>,
}

impl Served {
    pub fn new(call: Call, verified: Arc<Verified>) -> Self {
        let references = || verified.program().ask(CL_PROGRAM_REFERENCE_COUNT);
        let (before, kernel) = (references(), verified.any_new_kernel());
        let kernels_count = references() != before;
        drop(kernel);
        let kernels = verified.answers.iter().flat_map(|answers| &answers.kernels);
        let positions = kernels.enumerate().map(|(at, kernel)| (kernel.name.clone(), at)).collect();
        Self { call, verified, kernels_count, positions, binary: OnceLock::new() }
    }

    pub fn program(&self) -> Handle {
        Handle::of(self.verified.program().raw())
    }

    /// An answer of `clGetProgramInfo`.
    pub fn ask(&self, name: u32) -> Answer {
        self.recorded(name).unwrap_or_else(|| self.verified.program().ask(name).map_err(|error| error.code))
    }

    /// An answer of `clGetProgramBuildInfo`.
    pub fn ask_build(&self, name: u32) -> Answer {
        self.recorded(name)
            .unwrap_or_else(|| self.verified.program().ask_build(name).map_err(|error| error.code))
    }

    /// There is none where the program is the original, and can speak for itself.
    fn recorded(&self, name: u32) -> Option<Answer> {
        self.verified.answers.as_ref()?.program.get(&name).cloned()
    }

    pub fn kernel_answers(&self, name: &CStr) -> Option<&KernelAnswers> {
        self.verified.answers.as_ref()?.kernels.get(*self.positions.get(name)?)
    }

    pub fn binary(&self) -> &Answer {
        self.binary.get_or_init(|| self.verified.program().binary().map_err(|error| error.code))
    }
}
