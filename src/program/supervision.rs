//! The checks around a build that the host makes by itself, on a program of its own.

use super::verify::verify;
use super::{Pipeline, Target, explain, plan};
use crate::cl;
use crate::error::{Error, Result};
use crate::spirv::Spirv;

pub struct Supervision<'a> {
    pub pipeline: &'a Pipeline,
    pub target: &'a Target,
    pub spirv: &'a Spirv<'a>,
    pub name: &'a str,
}

impl Supervision<'_> {
    /// Fails for a module that is known to kill the driver.
    pub fn before(&self) -> Result<()> {
        let (spirv, device) = (self.spirv, self.target.info());
        let outcome = plan::check_address_bits(spirv, device)
            .and_then(|()| self.pipeline.settings.quirks.check(spirv, device));
        outcome.map_err(|error| self.explain(error))
    }

    /// Fails unless the built program has every kernel.
    pub fn after(&self, program: cl::Borrowed<'_>) -> Result<()> {
        let program = cl::Program::retain(&self.target.context, program)?;
        verify(program, self.spirv).map(drop).map_err(|error| self.explain(error))
    }

    fn explain(&self, error: Error) -> Error {
        let (spirv, device) = (self.spirv, self.target.info());
        let kernels: Vec<&str> = spirv.kernels().iter().map(|kernel| kernel.name()).collect();
        error
            .amend(|diagnosis| explain::blame(diagnosis, spirv, spirv, &kernels, device))
            .about(format_args!("{} on {}", self.name, device.name))
    }
}

/// The status of the call that the driver refused, if that is what the error is about.
pub fn refusal_code(error: &Error) -> Option<i32> {
    error.diagnosis().map(|diagnosis| diagnosis.code).filter(|&code| code != 0)
}
