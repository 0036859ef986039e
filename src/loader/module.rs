//! A module, and its state on each device.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use opencl3::types::cl_program;

use super::{Device, Kernel, Shared};
use crate::error::{Cause, Diagnosis, Error, ErrorKind, Result};
use crate::program::{Answer, Input, Prepared, Programs, Purpose, Remembered, Request, Source};
use crate::runtime::{Instance, Variable};
use crate::spirv::Spirv;
use crate::spirv::conventions::is_helper_kernel;
use crate::sync::lock;

/// A SPIR-V module. On each device it is unbuilt, ready or failed, whatever it is on the others.
///
/// It is unloaded when its last handle and its last [`Kernel`] are dropped. That is safe while
/// launches are in flight, and does not wait for them.
#[derive(Clone)]
pub struct Module(pub(super) Arc<ModuleState>);

pub(super) struct ModuleState {
    /// By device.
    instances: OnceLock<Box<[Remembered<Instance>]>>,
    pub shared: Arc<Shared>,
    name: String,
    /// Locked while the host's image is copied, so that unloading can tell when that is over.
    source: Mutex<Option<Source>>,
    prepared: Remembered<Arc<Prepared>>,
    expected: Mutex<Expected>,
    /// Set if the host expects a kernel that is not there. It holds for every device.
    refused: OnceLock<Error>,
    /// The positions of the kernels that are not helpers.
    listed: OnceLock<Box<[usize]>>,
}

/// The kernels that the host relies on.
enum Expected {
    /// The module has not been read yet.
    Unchecked(Vec<String>),
    CheckAgainst(Arc<Spirv<'static>>),
}

impl ModuleState {
    #[inline]
    pub fn prepared(&self) -> Result<&Arc<Prepared>> {
        let prepared = self.prepared.get_or_try(|| self.prepare().map_err(|error| error.about(&self.name)));
        match self.refused.get() {
            None => prepared,
            Some(refusal) => Err(refusal.clone()),
        }
    }

    #[cold]
    fn prepare(&self) -> Result<Arc<Prepared>> {
        let mut source = self.take_source()?;
        let prepared = match Prepared::new(&mut source) {
            Ok(prepared) => prepared,
            Err(error) => {
                // The failure may pass, and then the next use needs the source again.
                *lock(&self.source) = Some(source);
                return Err(error);
            }
        };
        let mut expected = lock(&self.expected);
        let earlier = std::mem::replace(&mut *expected, Expected::CheckAgainst(prepared.spirv.clone()));
        if let Expected::Unchecked(names) = earlier {
            self.check_expected(&prepared.spirv, names);
        }
        Ok(Arc::new(prepared))
    }

    /// The source, which then no longer points into the host's memory.
    fn take_source(&self) -> Result<Source> {
        let mut held = lock(&self.source);
        if let Some(source) = &mut *held {
            source.copy_from_host()?;
        }
        held.take().ok_or_else(|| Error::new(ErrorKind::InvalidHandle, "the module was unloaded"))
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
        let source = lock(&self.source).take();
        drop(source);
    }

    #[inline]
    pub fn on(&self, device: &Device) -> Result<&Instance> {
        let (prepared, devices) = (self.prepared()?, self.shared.devices()?);
        if devices.get(device.index()) != Some(device) {
            return Err(Error::new(ErrorKind::InvalidDevice, "the device belongs to another loader"));
        }
        let instances =
            self.instances.get_or_init(|| devices.iter().map(|_| Remembered::default()).collect());
        instances[device.index()].get_or_try(|| {
            let named = |error: Error| error.about(format_args!("{} on {}", self.name, device.name()));
            self.instantiate(prepared, device).map_err(named)
        })
    }

    #[cold]
    fn instantiate(&self, prepared: &Arc<Prepared>, device: &Device) -> Result<Instance> {
        self.shared.collect();
        let open = device.open()?;
        let request = Request {
            input: Input::Module(prepared),
            targets: std::slice::from_ref(&open.target),
            purpose: Purpose::Use,
        };
        match self.shared.pipeline.ask(request)? {
            Answer::Module(programs) => Ok(Instance::new(*programs, open.clone())),
            _ => Err(Error::new(ErrorKind::NotSupported, "only the driver itself can build it")),
        }
    }
}

impl Drop for ModuleState {
    fn drop(&mut self) {
        drop(self.instances.take());
        self.shared.collect();
    }
}

impl Module {
    pub(super) fn new(shared: Arc<Shared>, mut source: Source) -> Self {
        Self(Arc::new(ModuleState {
            shared,
            name: source.name.clone(),
            expected: Mutex::new(Expected::Unchecked(std::mem::take(&mut source.expected))),
            source: Mutex::new(Some(source)),
            prepared: Remembered::default(),
            refused: OnceLock::new(),
            listed: OnceLock::new(),
            instances: OnceLock::new(),
        }))
    }

    pub(crate) fn prepared(&self) -> Result<&Arc<Prepared>> {
        self.0.prepared()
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

    /// One of [`kernels`](Self::kernels), in constant time. Past the last, it is `NotFound`.
    pub fn kernel_at(&self, index: usize) -> Result<Kernel> {
        let all = self.spirv()?.kernels();
        let listed = self
            .0
            .listed
            .get_or_init(|| (0..all.len()).filter(|&at| !is_helper_kernel(all[at].name())).collect());
        match listed.get(index) {
            Some(&at) => Ok(Kernel::new(self.clone(), all[at].name())),
            None => {
                Err(Error::new(ErrorKind::NotFound, format!("it has no kernel {index}")).about(self.name()))
            }
        }
    }

    /// Builds and verifies every kernel now, rather than at first use. No kernel runs.
    pub fn build(&self, device: &Device) -> Result<()> {
        self.0.on(device)?.programs.build_all(Purpose::Use)
    }

    /// Like [`build`](Self::build), but fills the disk cache even where that is slow, as on PoCL.
    pub fn warm(&self, device: &Device) -> Result<()> {
        self.0.on(device)?.programs.build_all(Purpose::WarmUp)
    }

    pub(crate) fn programs(&self, device: &Device) -> Result<&Programs> {
        Ok(&self.0.on(device)?.programs)
    }

    /// The link log, and the driver's log of what has been built so far. A failed build's log is
    /// in its [`Diagnosis`].
    pub fn log(&self, device: &Device) -> Result<Vec<u8>> {
        Ok(self.0.on(device)?.programs.log())
    }

    /// A device variable, by its exact name. This builds the module, and allocates and
    /// initialises its variables if that has not happened yet, which runs its helper kernels.
    pub fn variable(&self, name: &str, device: &Device) -> Result<Variable> {
        let instance = self.0.on(device)?;
        instance.variable(name).map_err(|error| error.about(&instance.programs.label))
    }

    /// Gives the variables their initial values again, at the same addresses. The caller sees to
    /// it that none of the module's kernels is running.
    pub fn reset_variables(&self, device: &Device) -> Result<()> {
        self.if_used(device, Instance::reset_variables)
    }

    /// Gives `LaunchFailure`, once, if a kernel has called `abort` in a launch
    /// [without waiting](crate::Launch::without_waiting), or in one of the host's own. It waits
    /// for no launch, so call it after synchronising.
    pub fn check_abort(&self, device: &Device) -> Result<()> {
        self.if_used(device, Instance::check_abort)
    }

    fn if_used(&self, device: &Device, work: fn(&Instance) -> Result<()>) -> Result<()> {
        let used = self.0.instances.get().and_then(|instances| instances.get(device.index())?.get());
        if used.is_none() {
            return Ok(());
        }
        let instance = self.0.on(device)?;
        work(instance).map_err(|error| error.about(&instance.programs.label))
    }

    /// The verified program with its variables set up, for a host that launches by itself. It is
    /// valid while the module is. Per-kernel builds have no one program, and are `NotSupported`.
    /// After a parallel build, this builds the module whole.
    pub fn cl_program(&self, device: &Device) -> Result<cl_program> {
        let instance = self.0.on(device)?;
        instance.whole_program().map_err(|error| error.about(&instance.programs.label))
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
