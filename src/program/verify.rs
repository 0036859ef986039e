//! The check that the whole crate exists for.

use std::collections::HashSet;
use std::ffi::{CStr, CString};
use std::sync::Mutex;

use super::Answers;
use super::driver_build::refused;
use crate::cl::{self, ClResult};
use crate::error::{Cause, Diagnosis, Error, Result};
use crate::spirv::Spirv;
use crate::sync::lock;

/// A program in which every expected kernel exists, with the expected number of arguments.
/// Only this file makes one, and the caches take nothing else.
pub struct Verified {
    /// The objects that the check made, each kept for its kernel's first launch.
    spare: Mutex<Vec<Option<cl::Kernel>>>,
    names: Vec<CString>,
    /// What its original said, if this program is made from a binary that came with answers.
    pub answers: Option<Answers>,
    program: cl::Program,
}

/// Expects the kernels that `spirv` declares.
pub(super) fn verify(program: cl::Program, spirv: &Spirv<'_>) -> Result<Verified> {
    let expected = spirv.kernels().iter().enumerate().map(|(index, kernel)| {
        (CString::new(spirv.kernel_symbol(index)).unwrap_or_default(), kernel.arguments().len())
    });
    check(program, expected)
}

/// Expects the kernels that the original had. For OpenCL C, nothing better is known.
pub(super) fn verify_as_original(program: cl::Program, original: &Answers) -> Result<Verified> {
    check(program, original.kernels.iter().map(|kernel| (kernel.name.clone(), kernel.arguments.len())))
}

/// An original build of OpenCL C, which is what later ones are compared with.
pub(super) fn original(program: cl::Program) -> Result<Verified> {
    check(program, std::iter::empty())
}

/// In a diagnosis, kernels have the names that the driver knows them by.
fn check(program: cl::Program, expected: impl Iterator<Item = (CString, usize)>) -> Result<Verified> {
    let mut diagnosis = Diagnosis::new(Cause::KernelsDropped, "");
    let mut spare: Vec<Option<cl::Kernel>> = Vec::new();
    let mut names: Vec<CString> = Vec::new();
    let text = |name: &CString| name.to_string_lossy().into_owned();
    for (name, expected) in expected {
        match create_and_count_arguments(&program, &name) {
            Ok((kernel, found)) if found == expected => spare.push(Some(kernel)),
            Ok((_, found)) => {
                diagnosis.missing.push(text(&name));
                diagnosis.miscounted.push((text(&name), expected, found));
            }
            Err(error) if error.is_out_of_memory() => return Err(refused(error, program.log())),
            Err(_) => diagnosis.missing.push(text(&name)),
        }
        names.push(name);
    }
    if diagnosis.missing.is_empty() {
        return Ok(Verified { spare: Mutex::new(spare), names, answers: None, program });
    }
    let known: HashSet<CString> = names.into_iter().collect();
    let found = program.kernels().unwrap_or_default().into_iter().filter_map(|kernel| kernel.symbol().ok());
    diagnosis.unexpected = found.filter(|name| !known.contains(name)).map(|name| text(&name)).collect();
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

    /// A new object for one of its kernels, if it has any.
    pub fn any_new_kernel(&self) -> Option<cl::Kernel> {
        self.program.kernel(self.names.first()?).ok()
    }

    pub fn program(&self) -> &cl::Program {
        &self.program
    }

    /// What it can be made again from: its binary, after its answers if those are wanted.
    pub(super) fn payload(&self, with_answers: bool) -> ClResult<Vec<u8>> {
        let binary = self.program.binary()?;
        match &self.answers {
            _ if !with_answers => Ok(binary),
            Some(answers) => answers.pack(&binary),
            None => Answers::of(&self.program)?.pack(&binary),
        }
    }
}
