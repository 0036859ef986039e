//! The calls that make a program from OpenCL C. Unlike [`Program::build`], they tell no options from empty ones.

use std::ffi::{CStr, CString, c_char};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use super::handle::{self, Owned};
use super::{ClError, ClResult, Context, Program, Raw, check};

fn or_null(options: Option<&CStr>) -> *const c_char {
    options.map_or(null(), CStr::as_ptr)
}

impl Program {
    pub fn from_source(context: &Arc<Context>, text: &[u8]) -> ClResult<Self> {
        const CALL: &str = "clCreateProgramWithSource";
        let api = context.handle.api;
        let create = api.clCreateProgramWithSource.ok_or(ClError::unsupported(CALL))?;
        // A length of 0 would make the driver look for a NUL.
        let text: &[u8] = if text.is_empty() { b"\0" } else { text };
        // SAFETY: there is one string of this length, which the driver copies.
        let handle = unsafe {
            Owned::create(api, CALL, api.clReleaseProgram, |status| {
                create(context.raw(), 1, &text.as_ptr(), &text.len(), status)
            })
        }?;
        Ok(Self { handle, context: context.clone() })
    }

    pub fn build_source(&self, options: Option<&CStr>) -> ClResult<()> {
        // SAFETY: the handles are valid, and without a callback the call blocks.
        let status = unsafe {
            (self.handle.api.clBuildProgram)(
                self.raw(),
                1,
                &self.context.device.raw,
                or_null(options),
                null(),
                null_mut(),
            )
        };
        handle::add_exit_handler();
        check("clBuildProgram", status)
    }

    pub fn compile(&self, options: Option<&CStr>, headers: &[(CString, Self)]) -> ClResult<()> {
        const CALL: &str = "clCompileProgram";
        let compile = self.handle.api.clCompileProgram.ok_or(ClError::unsupported(CALL))?;
        let (names, programs): (Vec<*const c_char>, Vec<Raw>) =
            headers.iter().map(|(name, header)| (name.as_ptr(), header.raw())).unzip();
        let (names, programs) =
            if headers.is_empty() { (null(), null()) } else { (names.as_ptr(), programs.as_ptr()) };
        // SAFETY: as above, and both lists have an element for each header.
        check(CALL, unsafe {
            compile(
                self.raw(),
                1,
                &self.context.device.raw,
                or_null(options),
                headers.len() as u32,
                programs,
                names,
                null(),
                null_mut(),
            )
        })
    }

    /// The error comes with the link's log.
    pub fn link(
        context: &Arc<Context>,
        objects: &[Self],
        options: Option<&CStr>,
    ) -> Result<Self, (ClError, Vec<u8>)> {
        const CALL: &str = "clLinkProgram";
        let (api, objects, mut status) =
            (context.handle.api, objects.iter().map(Self::raw).collect::<Vec<Raw>>(), 0);
        let link = api.clLinkProgram.ok_or((ClError::unsupported(CALL), Vec::new()))?;
        // SAFETY: as above. A link that fails may still give a program, which is ours to release.
        let linked = unsafe {
            let raw = link(
                context.raw(),
                1,
                &context.device.raw,
                or_null(options),
                objects.len() as u32,
                objects.as_ptr(),
                null(),
                null_mut(),
                &mut status,
            );
            (!raw.is_null()).then(|| Self {
                handle: Owned::new(api, raw, api.clReleaseProgram),
                context: context.clone(),
            })
        };
        match linked {
            Some(program) if status == 0 => Ok(program),
            failed => Err((
                ClError { call: CALL, code: status },
                failed.map(|program| program.log()).unwrap_or_default(),
            )),
        }
    }
}
