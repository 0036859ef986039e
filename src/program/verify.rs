//! The check that the whole crate exists for.

use std::ffi::{CStr, CString};
use std::sync::Mutex;

use super::driver_build::refused;
use crate::cl::{self, ClResult};
use crate::error::{Cause, Diagnosis, Error, Result};
use crate::spirv::Spirv;
use crate::sync::lock;

/// A program in which every kernel of its SPIR-V exists, with the declared number of arguments.
/// Only [`verify`] makes one, and the caches take nothing else.
pub struct Verified {
    /// The objects that the check made, each kept for its kernel's first launch.
    spare: Mutex<Vec<Option<cl::Kernel>>>,
    names: Vec<CString>,
    program: cl::Program,
}

/// In a diagnosis, kernels have the names that the driver knows them by.
pub(super) fn verify(program: cl::Program, spirv: &Spirv<'_>) -> Result<Verified> {
    let mut diagnosis = Diagnosis::new(Cause::KernelsDropped, "");
    let mut spare: Vec<Option<cl::Kernel>> = Vec::new();
    let mut names: Vec<CString> = Vec::new();
    for (index, declared) in spirv.kernels().iter().enumerate() {
        let name = CString::new(spirv.kernel_symbol(index)).unwrap_or_default();
        let expected = declared.arguments().len();
        match create_and_count_arguments(&program, &name) {
            Ok((kernel, found)) if found == expected => spare.push(Some(kernel)),
            Ok((_, found)) => {
                diagnosis.missing.push(declared.name().to_owned());
                diagnosis.miscounted.push((declared.name().to_owned(), expected, found));
            }
            Err(error) if error.is_out_of_memory() => return Err(refused(error, program.log())),
            Err(_) => diagnosis.missing.push(declared.name().to_owned()),
        }
        names.push(name);
    }
    if diagnosis.missing.is_empty() {
        return Ok(Verified { spare: Mutex::new(spare), names, program });
    }
    diagnosis.unexpected = program.kernel_names().unwrap_or_default();
    diagnosis.unexpected.retain(|name| spirv.kernel_index(name).is_none());
    Err(Error::diagnosed(diagnosis.with_log(program.log())))
}

fn create_and_count_arguments(program: &cl::Program, name: &CStr) -> ClResult<(cl::Kernel, usize)> {
    let kernel = program.kernel(name)?;
    let count = kernel.argument_count()?;
    Ok((kernel, count as usize))
}

impl Verified {
    /// An object that nobody else has, for the kernel at this position in the SPIR-V.
    pub fn kernel(&self, position: usize) -> ClResult<cl::Kernel> {
        let spare = lock(&self.spare)[position].take();
        match spare {
            Some(kernel) => Ok(kernel),
            None => self.program.kernel(&self.names[position]),
        }
    }

    pub fn program(&self) -> &cl::Program {
        &self.program
    }
}
