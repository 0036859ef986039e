//! A host's build, compile or link, kept so that the driver can be given it now or later.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use spvload::opencl3::error_codes::CL_SUCCESS;
use spvload::unstable::cl;
use spvload::unstable::program::{DriverCall, Target};

use super::beneath;
use super::facts::{api, as_listed};
use super::values::{Handle, Notify, list, string};

/// The devices and the options of a build, a compile or a link. Its methods make that call, and
/// wait for it.
#[derive(Clone)]
pub struct Call {
    pub devices: Vec<Handle>,
    pub options: Option<CString>,
    /// The options that the driver gets instead, if the layer has added to them. The host must never see these.
    pub salted: Option<CString>,
}

impl Call {
    /// There is none for arguments that the driver must refuse. `program` is one that the call takes.
    ///
    /// # Safety
    /// The pointers are the host's, for a call of this kind.
    pub unsafe fn new(
        program: Handle,
        possible: Vec<Handle>,
        (count, devices): (u32, *const Handle),
        options: *const c_char,
        (notify, user): (Notify, *mut c_void),
    ) -> Option<Self> {
        // SAFETY: the caller vouches for both.
        let (given, options) = unsafe { (list(count, devices)?, string(options)) };
        let mut named: Vec<Handle> = Vec::new();
        for device in given.iter().map(|&device| as_listed(program, device)) {
            if !named.contains(&device) {
                named.push(device);
            }
        }
        let is_valid =
            named.iter().all(|device| possible.contains(device)) && (notify.is_some() || user.is_null());
        is_valid.then_some(Self {
            devices: if named.is_empty() { possible } else { named },
            options,
            salted: None,
        })
    }

    pub fn position(&self, device: Handle) -> Option<usize> {
        self.devices.iter().position(|&own| own == device)
    }

    pub fn options(&self) -> &CStr {
        self.options.as_deref().unwrap_or_default()
    }

    /// The same call for these devices too.
    pub fn also_for(&self, devices: &[Handle]) -> Self {
        let others = devices.iter().filter(|device| !self.devices.contains(device));
        Self { devices: self.devices.iter().chain(others).copied().collect(), ..self.clone() }
    }

    /// One for each device. There is at least one.
    pub fn targets(&self, context: Handle) -> Option<Vec<Arc<Target>>> {
        let target = |device: &Handle| {
            let view = cl::Context::view(api()?, context.borrowed(), device.borrowed()).ok()?;
            Some(Arc::new(Target::new(view, 0)))
        };
        self.devices.iter().map(target).collect::<Option<Vec<_>>>().filter(|targets| !targets.is_empty())
    }

    fn arguments(&self) -> (u32, *const Handle, *const c_char) {
        (
            self.devices.len() as u32,
            self.devices.as_ptr(),
            self.salted.as_deref().or(self.options.as_deref()).map_or(null(), CStr::as_ptr),
        )
    }

    pub fn build(&self, program: Handle) -> i32 {
        let (count, devices, options) = self.arguments();
        // SAFETY: the list and the string are ours.
        unsafe { beneath::clBuildProgram(program, count, devices, options, None, null_mut()) }
    }

    pub fn compile(&self, program: Handle, headers: &[(CString, Handle)]) -> i32 {
        let (count, devices, options) = self.arguments();
        let (names, programs): (Vec<*const c_char>, Vec<Handle>) =
            headers.iter().map(|(name, header)| (name.as_ptr(), *header)).unzip();
        let (names, programs) =
            if headers.is_empty() { (null(), null()) } else { (names.as_ptr(), programs.as_ptr()) };
        // SAFETY: the lists and the strings are ours.
        unsafe {
            beneath::clCompileProgram(
                program,
                count,
                devices,
                options,
                headers.len() as u32,
                programs,
                names,
                None,
                null_mut(),
            )
        }
    }

    /// A link that fails may still give a program, for its log.
    pub fn link(&self, context: Handle, inputs: &[Handle]) -> (Handle, i32) {
        let ((count, devices, options), mut status) = (self.arguments(), CL_SUCCESS);
        // SAFETY: the lists and the string are ours.
        let program = unsafe {
            beneath::clLinkProgram(
                context,
                count,
                devices,
                options,
                inputs.len() as u32,
                inputs.as_ptr(),
                None,
                null_mut(),
                &mut status,
            )
        };
        (program, status)
    }
}

/// The host's own build or link, which is made only if it turns out to be needed.
pub struct OwnCall<'a> {
    make: &'a dyn Fn() -> (Handle, i32),
    /// Whether each call makes a new program, as a link does.
    makes_program: bool,
    made: Option<(Handle, i32)>,
}

impl<'a> OwnCall<'a> {
    pub fn build(make: &'a dyn Fn() -> (Handle, i32)) -> Self {
        Self { make, makes_program: false, made: None }
    }

    pub fn link(make: &'a dyn Fn() -> (Handle, i32)) -> Self {
        Self { make, makes_program: true, made: None }
    }

    /// The program and the status, for the host.
    pub fn finish(mut self) -> (Handle, i32) {
        self.made.take().unwrap_or_else(self.make)
    }
}

impl DriverCall for OwnCall<'_> {
    fn result(&mut self) -> Result<cl::Borrowed<'_>, i32> {
        let (program, status) = &*self.made.get_or_insert_with(self.make);
        if *status == CL_SUCCESS { Ok(program.borrowed()) } else { Err(*status) }
    }

    fn forget(&mut self) {
        if let Some((program, _)) =
            self.made.take().filter(|made| self.makes_program && made.0 != Handle::NULL)
        {
            // SAFETY: the link gave this reference, and the host has not seen it.
            unsafe { beneath::clReleaseProgram(program) };
        }
    }
}

impl Drop for OwnCall<'_> {
    fn drop(&mut self) {
        self.forget();
    }
}
