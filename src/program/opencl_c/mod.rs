//! OpenCL C as an input. Only the driver can compile it, so all that is done here is to hash
//! everything that the compiler will read, and to find the kernels that it must make.

mod directives;
mod kernels;
mod macros;
mod options;
mod reading;
mod sources;
mod tokens;

use std::ffi::CString;

pub(super) use options::with_folders_under;
pub use reading::{Fingerprint, Reading};

/// Why a program's result cannot be known from its inputs.
pub type Doubt = &'static str;

pub struct OpenClC {
    pub text: Vec<u8>,
    /// Those that were given to `clCompileProgram`, each after its name.
    pub headers: Vec<(Vec<u8>, Vec<u8>)>,
    pub options: Option<CString>,
}
