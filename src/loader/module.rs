//! A module, and its state on each device.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use opencl3::types::cl_program;

use super::build::{Plan, Purpose};
use super::conventions::{Variable, Variables};
use super::diagnosis::{Cause, Diagnosis};
use super::prepared::Prepared;
use super::remembered::Remembered;
use super::{Device, Kernel, Shared, Source, is_helper_kernel};
use crate::spirv::Spirv;
use crate::sync::lock;
use crate::{Error, ErrorKind, Result};

/// A SPIR-V module. On each device it is unbuilt, ready or failed, whatever it is on the others.
///
/// It is unloaded when its last handle and its last [`Kernel`] are dropped. That is safe while
/// launches are in flight, and does not wait for them.
#[derive(Clone)]
pub struct Module(pub(super) Arc<ModuleState>);

pub(super) struct ModuleState {
    pub shared: Arc<Shared>,
    name: String,
    /// Locked while it is read, so that a host that unloads its image can wait for that to end.
    source: Mutex<Option<Source>>,
    prepared: OnceLock<Result<Prepared>>,
    expected: Mutex<Expected>,
    /// Set if the host expects a kernel that is not there. It holds for every device.
    refused: OnceLock<Error>,
    plans: OnceLock<Box<[Remembered<Plan>]>>,
}

enum Expected {
    Unchecked(Vec<String>),
    CheckAgainst(Arc<Spirv<'static>>),
}

/// A module on one device, with all that a build or launch there needs.
#[derive(Clone, Copy)]
pub(super) struct Instance<'a> {
    pub module: &'a ModuleState,
    pub prepared: &'a Prepared,
    pub device: &'a Device,
    pub plan: &'a Plan,
}

impl Instance<'_> {
    pub fn subject(&self) -> String {
        format!("{} on {}", self.module.name, self.device.name())
    }
}

impl ModuleState {
    #[inline]
    pub fn prepared(&self) -> Result<&Prepared> {
        let prepared = self.prepared.get_or_init(|| self.prepare().map_err(|error| error.about(&self.name)));
        match self.refused.get() {
            None => prepared.as_ref().map_err(Error::clone),
            Some(refusal) => Err(refusal.clone()),
        }
    }

    #[cold]
    fn prepare(&self) -> Result<Prepared> {
        let mut source = lock(&self.source);
        let prepared = Prepared::new(
            source.take().ok_or_else(|| Error::new(ErrorKind::InvalidHandle, "the module was unloaded"))?,
        )?;
        let mut expected = lock(&self.expected);
        if let Expected::Unchecked(names) =
            std::mem::replace(&mut *expected, Expected::CheckAgainst(prepared.spirv.clone()))
        {
            self.check_expected(&prepared.spirv, names);
        }
        Ok(prepared)
    }

    /// Notes a kernel that the host relies on. This neither reads the module nor waits for that.
    pub fn expect(&self, kernel: &str) {
        match &mut *lock(&self.expected) {
            Expected::Unchecked(names) => names.push(kernel.to_owned()),
            Expected::CheckAgainst(spirv) => self.check_expected(spirv, vec![kernel.to_owned()]),
        }
    }

    fn check_expected(&self, spirv: &Spirv<'_>, mut names: Vec<String>) {
        names.retain(|name| spirv.kernel_index(name).is_none());
        if !names.is_empty() {
            let mut diagnosis = Diagnosis::new(Cause::NotInModule, "");
            diagnosis.missing = names;
            let _ = self.refused.set(Error::diagnosed(diagnosis).about(&self.name));
        }
    }

    /// Lets go of a source that was never read. Afterwards nothing points into the host's image.
    pub fn forget_source(&self) {
        lock(&self.source).take();
    }

    #[inline]
    pub fn on<'a>(&'a self, device: &'a Device) -> Result<Instance<'a>> {
        let (prepared, devices) = (self.prepared()?, self.shared.devices()?);
        if devices.get(device.index()) != Some(device) {
            return Err(Error::new(ErrorKind::InvalidDevice, "the device belongs to another loader"));
        }
        let plans = self.plans.get_or_init(|| devices.iter().map(|_| Remembered::default()).collect());
        let plan = plans[device.index()].get_or_try(|| {
            Plan::new(prepared, device, &self.shared.settings, &self.name)
                .map_err(|error| error.about(format_args!("{} on {}", self.name, device.name())))
        })?;
        Ok(Instance { module: self, prepared, device, plan })
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Drop for ModuleState {
    fn drop(&mut self) {
        if let Some((plans, devices)) = self.plans.take().zip(self.shared.devices.get()) {
            self.shared.retired.add(plans, devices);
        }
    }
}

impl Module {
    pub(super) fn new(shared: Arc<Shared>, mut source: Source) -> Self {
        Self(Arc::new(ModuleState {
            shared,
            name: source.name.clone(),
            expected: Mutex::new(Expected::Unchecked(std::mem::take(&mut source.expected))),
            source: Mutex::new(Some(source)),
            prepared: OnceLock::new(),
            refused: OnceLock::new(),
            plans: OnceLock::new(),
        }))
    }

    /// The name in errors and logs.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The scan of the module with its libraries linked in.
    pub fn spirv(&self) -> Result<&Spirv<'static>> {
        Ok(&self.0.prepared()?.spirv)
    }

    /// Looks up a kernel by its exact name. This builds nothing.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let kernel = Kernel::new(self.clone(), name);
        kernel.index()?;
        Ok(kernel)
    }

    /// The kernels, without the [helpers](crate::is_helper_kernel) that a compiler added.
    pub fn kernels(&self) -> Result<Vec<Kernel>> {
        let names = self.spirv()?.kernels().iter().map(|kernel| kernel.name());
        Ok(names.filter(|name| !is_helper_kernel(name)).map(|name| Kernel::new(self.clone(), name)).collect())
    }

    /// Builds and verifies every kernel now, rather than at first use. No kernel runs.
    pub fn build(&self, device: &Device) -> Result<()> {
        self.0.on(device)?.build_all(Purpose::Use)
    }

    /// Like [`build`](Self::build), but fills the disk cache even where that is slow, as on PoCL.
    pub fn warm(&self, device: &Device) -> Result<()> {
        self.0.on(device)?.build_all(Purpose::WarmUp)
    }

    /// The link log, and the driver's log of what has been built so far. A failed build's log is
    /// in its [`Diagnosis`].
    pub fn log(&self, device: &Device) -> Result<Vec<u8>> {
        Ok(self.0.on(device)?.log())
    }

    /// A device variable, by its exact name. This builds the module, and allocates and
    /// initialises its variables if that has not happened yet.
    pub fn variable(&self, name: &str, device: &Device) -> Result<Variable> {
        let instance = self.0.on(device)?;
        Variables::find(instance, name).map_err(|error| error.about(instance.subject()))
    }

    /// Gives the variables their initial values again, at the same addresses. The caller sees to
    /// it that none of the module's kernels is running.
    pub fn reset_variables(&self, device: &Device) -> Result<()> {
        let used = self.0.plans.get().and_then(|plans| plans.get(device.index())?.get());
        if used.is_none() {
            return Ok(());
        }
        let instance = self.0.on(device)?;
        Variables::reset(instance).map_err(|error| error.about(instance.subject()))
    }

    /// The verified program with its variables set up, for a host that launches by itself. It is
    /// valid while the module is. Per-kernel builds have no one program, and are `NotSupported`.
    pub fn cl_program(&self, device: &Device) -> Result<cl_program> {
        let instance = self.0.on(device)?;
        let program = instance.whole_program()?;
        Variables::of(instance).map_err(|error| error.about(instance.subject()))?;
        Ok(program.raw())
    }
}

impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Module {}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("name", &self.name()).finish_non_exhaustive()
    }
}
