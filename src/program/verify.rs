//! The check that the whole crate exists for.

use std::collections::HashSet;
use std::ffi::{CStr, CString};
use std::sync::{Mutex, OnceLock};

use opencl3::error_codes::CL_INVALID_KERNEL_NAME;

use super::Answers;
use super::driver_build::refused;
use super::signature::Signature;
use crate::cl::{self, ClResult};
use crate::error::{Cause, Diagnosis, Error, Result};
use crate::sync::lock;

/// A program in which every expected kernel exists, with the expected number of arguments.
/// Only this file makes one, and the caches take nothing else.
pub struct Verified {
    /// The objects that the check made, each kept for its kernel's first launch.
    spare: Mutex<Vec<Option<cl::Kernel>>>,
    names: Vec<CString>,
    /// What its original said, if this program is made from a binary that came with answers.
    pub answers: Option<Answers>,
    pub(super) caching: OnceLock<Caching>,
    program: cl::Program,
}

/// What the disk cache did for a program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    Hit,
    Stored,
    /// The reason.
    NotStored(&'static str),
}

/// Expects the kernels that the program's SPIR-V declares.
pub(super) fn verify(program: cl::Program, spirv: &Signature) -> Result<Verified> {
    check(program, spirv.kernels.iter().cloned())
}

/// Expects the kernels that the original had. For OpenCL C, nothing better is known.
pub(super) fn verify_as_original(program: cl::Program, original: &Answers) -> Result<Verified> {
    check(program, original.kernels.iter().map(|kernel| (kernel.name.clone(), kernel.arguments.len())))
}

/// An original build of OpenCL C, which is what later ones are compared with.
pub(super) fn original(program: cl::Program, declared: &[CString]) -> Result<Verified> {
    check_declared(check(program, std::iter::empty())?, declared)
}

/// Fails if a kernel that OpenCL C declares is certainly missing. The driver's own macros may have
/// added to its name, as PoCL's do to the name of a built-in function.
pub(super) fn check_declared(verified: Verified, declared: &[CString]) -> Result<Verified> {
    let is_absent = |name: &&CString| {
        !verified.names.contains(name)
            && verified.program.kernel(name).is_err_and(|error| error.code == CL_INVALID_KERNEL_NAME)
    };
    let mut missing: Vec<String> =
        declared.iter().filter(is_absent).map(|name| name.to_string_lossy().into_owned()).collect();
    if !missing.is_empty() {
        let found = verified.program.kernels()?.into_iter().filter_map(|kernel| kernel.symbol().ok());
        let others: Vec<CString> = found.filter(|name| !declared.contains(name)).collect();
        missing.retain(|name| !others.iter().any(|other| other.to_string_lossy().contains(name)));
    }
    if missing.is_empty() {
        return Ok(verified);
    }
    let diagnosis =
        Diagnosis { missing, declared: declared.len(), ..Diagnosis::new(Cause::KernelsDropped, "") };
    Err(Error::diagnosed(diagnosis.with_log(verified.program.log())))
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
        return Ok(Verified {
            spare: Mutex::new(spare),
            names,
            answers: None,
            caching: OnceLock::new(),
            program,
        });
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

    pub fn caching(&self) -> Caching {
        self.caching
            .get()
            .copied()
            .unwrap_or(Caching::NotStored("the cache cannot be written, or is too small"))
    }

    /// For people to read.
    pub fn kernel_names(&self) -> Vec<String> {
        let names = self.names.iter().map(|name| name.to_string_lossy().into_owned());
        if self.names.is_empty() { self.program.kernel_names() } else { names.collect() }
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
