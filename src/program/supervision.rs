//! The checks around a build that an unchanged program makes by itself.

use std::sync::Arc;

use opencl3::error_codes::{CL_BUILD_PROGRAM_FAILURE, CL_LINK_PROGRAM_FAILURE};

use super::pipeline::Pipeline;
use super::request::DriverCall;
use super::signature::Signature;
use super::target::Target;
use super::verify::verify;
use super::{explain, plan};
use crate::cl;
use crate::error::{Error, ErrorKind, Result};
use crate::spirv::Spirv;
use crate::text::display_name;

/// Other errors are ours or the moment's, and must not fail the program's build.
pub(super) fn is_caused_by_module(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::SharedObjectInitFailed | ErrorKind::NoBinaryForGpu)
}

/// Such a program's modules have no names, so they go by a kernel's. Without kernels there is none.
pub(super) fn name_of(modules: &[Arc<Spirv<'static>>]) -> Option<String> {
    let kernels = || modules.iter().flat_map(|module| module.kernels());
    let kernel = kernels().find(|kernel| !kernel.name().starts_with("__")).or(kernels().next())?;
    Some(format!("the module of {}", display_name(kernel.name(), false)))
}

impl Pipeline {
    /// Fails if one of the modules, as it is, is known to crash the driver of one of the targets.
    pub fn check_as_given(
        &self,
        modules: &[Arc<Spirv<'static>>],
        name: &str,
        targets: &[Arc<Target>],
    ) -> Result<()> {
        check_each(modules, name, targets, |module, target| {
            plan::check_address_bits(module, target.info())?;
            self.settings.quirks.check(module, target.info())
        })
    }

    /// Makes the call unless it would crash, and fails if its program lacks a kernel of one of the
    /// modules. Returns whether the driver itself reported a failed build.
    pub(super) fn supervise(
        &self,
        modules: &[Arc<Spirv<'static>>],
        name: &str,
        targets: &[Arc<Target>],
        call: &mut dyn DriverCall,
    ) -> Result<bool> {
        self.check_as_given(modules, name, targets)?;
        let program = match call.result() {
            Ok(program) => program,
            Err(code) => return Ok(matches!(code, CL_BUILD_PROGRAM_FAILURE | CL_LINK_PROGRAM_FAILURE)),
        };
        check_each(modules, name, targets, |module, target| {
            verify(cl::Program::retain(&target.context, program)?, &Signature::of(module)).map(drop)
        })?;
        Ok(false)
    }
}

/// Gives the first error that a module is to blame for, with its likely cause.
fn check_each(
    modules: &[Arc<Spirv<'static>>],
    name: &str,
    targets: &[Arc<Target>],
    check: impl Fn(&Spirv<'_>, &Target) -> Result<()>,
) -> Result<()> {
    for (module, target) in
        modules.iter().flat_map(|module| targets.iter().map(move |target| (module, target)))
    {
        let Some(error) = check(module, target).err().filter(is_caused_by_module) else { continue };
        let kernels: Vec<&str> = module.kernels().iter().map(|kernel| kernel.name()).collect();
        let exports: Vec<String> = modules.iter().flat_map(|module| module.exports()).collect();
        let explained = error.amend(|diagnosis| {
            explain::blame(diagnosis, module, module, &kernels, target.info());
            diagnosis.unresolved.retain(|import| !exports.iter().any(|export| export == import.symbol()));
        });
        return Err(explained.about(format_args!("{name} on {}", target.info().name)));
    }
    Ok(())
}
