//! The check that the whole crate exists for.

use std::ffi::CString;
use std::sync::Mutex;

use crate::Error;
use crate::cl::{self, ClError, ClResult};
use crate::loader::{Cause, Diagnosis};
use crate::spirv::Spirv;
use crate::sync::lock;

/// A program in which every kernel of its SPIR-V exists, with the declared number of arguments.
/// Only [`verify`] makes one, and the caches take nothing else.
pub(crate) struct Verified {
    /// The objects that the check made, each kept for its kernel's first launch.
    spare: Mutex<Vec<Option<cl::Kernel>>>,
    names: Vec<CString>,
    program: cl::Program,
}

/// Why there is no verified program.
#[derive(Clone)]
pub(super) enum Failure {
    /// The module is at fault. Kernels have the names that the driver knows them by.
    Module(Box<Diagnosis>),
    /// Something else is, such as a lack of memory.
    Other(Error),
}

impl Failure {
    pub fn refused(error: ClError, log: Vec<u8>) -> Self {
        if error.is_out_of_memory() {
            return Self::Other(error.into());
        }
        Self::Module(Box::new(Diagnosis { log, ..Diagnosis::new(Cause::Rejected, error.to_string()) }))
    }
}

pub(super) fn verify(program: cl::Program, spirv: &Spirv<'_>) -> Result<Verified, Failure> {
    let mut diagnosis = Diagnosis::new(Cause::KernelsDropped, "");
    let (mut spare, mut names): (Vec<Option<cl::Kernel>>, Vec<CString>) = Default::default();
    for (index, declared) in spirv.kernels().iter().enumerate() {
        let name = CString::new(spirv.kernel_symbol(index)).unwrap_or_default();
        let expected = declared.arguments().len();
        match program.kernel(&name).and_then(|kernel| Ok((kernel.argument_count()? as usize, kernel))) {
            Ok((found, kernel)) if found == expected => spare.push(Some(kernel)),
            Ok((found, _)) => {
                diagnosis.missing.push(declared.name().to_owned());
                diagnosis.miscounted.push((declared.name().to_owned(), expected, found));
            }
            Err(error) if error.is_out_of_memory() => return Err(Failure::Other(error.into())),
            Err(_) => diagnosis.missing.push(declared.name().to_owned()),
        }
        names.push(name);
    }
    if diagnosis.missing.is_empty() {
        return Ok(Verified { spare: Mutex::new(spare), names, program });
    }
    diagnosis.unexpected = program.kernel_names().unwrap_or_default();
    diagnosis.unexpected.retain(|name| spirv.kernel_index(name).is_none());
    diagnosis.log = program.log();
    Err(Failure::Module(Box::new(diagnosis)))
}

impl Verified {
    /// An object that nobody else has, for the kernel at this position in the SPIR-V.
    pub fn kernel(&self, position: usize) -> ClResult<cl::Kernel> {
        let spare = lock(&self.spare)[position].take();
        spare.map_or_else(|| self.program.kernel(&self.names[position]), Ok)
    }

    pub fn program(&self) -> &cl::Program {
        &self.program
    }
}
