//! A loader's devices. Each gets its context when it is first used.

use std::fmt;
use std::sync::Arc;

use opencl3::types::{cl_context, cl_device_id};

use crate::cl::{self, DeviceInfo, Feature, PointerKind, PrintfSink};
use crate::error::{Error, ErrorKind, Result};
use crate::program::{Quirk, Remembered, Target, suspect_descriptors};
use crate::runtime::{Allocator, OpenDevice};

/// One of a loader's OpenCL devices.
#[derive(Clone)]
pub struct Device(Arc<Inner>);

struct Inner {
    index: usize,
    driver: Arc<cl::Device>,
    open: Remembered<Arc<OpenDevice>>,
    pointer_kind: PointerKind,
    settings: DeviceSettings,
}

#[derive(Clone)]
pub(super) struct DeviceSettings {
    pub selectors: Vec<String>,
    pub pointer_kind: PointerKind,
    /// Whether the host is the HIP library. Each device then gets the best kind of pointer that it has.
    pub is_hip: bool,
    pub allocator: Option<Arc<dyn Allocator>>,
    pub printf: Option<PrintfSink>,
    pub device_heap_size: usize,
}

pub(super) fn system_api() -> Result<&'static cl::Api> {
    cl::Api::of_system().map_err(|why| suspect_descriptors(Error::new(ErrorKind::NoDevice, why)))
}

/// What to do about a missing device: mend the drivers that do not load, or else `otherwise`.
pub(super) fn advice(otherwise: &str) -> String {
    let unloadable: Vec<String> = cl::unloadable_drivers().iter().map(ToString::to_string).collect();
    if unloadable.is_empty() { otherwise.to_owned() } else { unloadable.join("; ") }
}

pub(super) fn open_all(settings: &DeviceSettings) -> Result<Vec<Device>> {
    let all = cl::Device::all(system_api()?)?;
    if all.is_empty() {
        let advice = advice("install a driver that takes SPIR-V, such as Intel's CPU runtime or PoCL 7");
        return Err(suspect_descriptors(Error::new(
            ErrorKind::NoDevice,
            format!("OpenCL has no device; {advice}"),
        )));
    }
    for selector in &settings.selectors {
        if !all.iter().enumerate().any(|(index, device)| matches(selector, index, &device.info)) {
            return Err(no_match(selector, &all));
        }
    }
    let mut chosen: Vec<Device> = Vec::new();
    for (index, device) in all.into_iter().enumerate() {
        let is_selected = settings.selectors.iter().any(|selector| matches(selector, index, &device.info));
        if is_selected || settings.selectors.is_empty() {
            chosen.push(Device::new(chosen.len(), Arc::new(device), settings));
        }
    }
    Ok(chosen)
}

fn no_match(selector: &str, all: &[cl::Device]) -> Error {
    let known: Vec<String> =
        all.iter().enumerate().map(|(index, device)| format!("{index} ({})", device.info.name)).collect();
    let mut message = format!(
        "no device matches {selector:?} (--device, SPVLOAD_DEVICE); choose from {}",
        known.join(", ")
    );
    for unloadable in cl::unloadable_drivers() {
        message.push_str(&format!("; {unloadable}"));
    }
    Error::new(ErrorKind::InvalidDevice, message)
}

pub(super) fn adopt_all(contexts: Vec<cl::Context>, settings: &DeviceSettings) -> Result<Vec<Device>> {
    if contexts.is_empty() {
        return Err(Error::new(ErrorKind::NoDevice, "the context has no device"));
    }
    let mut devices: Vec<Device> = Vec::new();
    for context in contexts {
        let device = Device::new(devices.len(), context.device.clone(), settings);
        device.0.open.get_or_try(|| Ok(device.with_context(context)))?;
        devices.push(device);
    }
    Ok(devices)
}

/// An index, or part of the name of the device or its platform, in any case.
fn matches(selector: &str, index: usize, info: &DeviceInfo) -> bool {
    let selector = selector.trim().to_lowercase();
    let short_name = if info.is_pocl() { "pocl" } else { "" };
    match selector.parse::<usize>() {
        // A larger number is a model's, as in "Arc 770".
        Ok(number) if selector.len() < 3 => number == index,
        _ => [&info.name, &info.platform, short_name]
            .iter()
            .any(|name| name.to_lowercase().contains(&selector)),
    }
}

impl Device {
    fn new(index: usize, driver: Arc<cl::Device>, settings: &DeviceSettings) -> Self {
        let info = &driver.info;
        let pointer_kind = if !settings.is_hip {
            settings.pointer_kind
        } else if info.has_svm() {
            if !info.supports(Feature::SystemSvm) && driver.has_usm() {
                PointerKind::Usm
            } else {
                PointerKind::Svm
            }
        } else if info.has(cl::DEVICE_ADDRESSES) {
            PointerKind::DeviceAddress
        } else {
            PointerKind::Probed
        };
        Self(Arc::new(Inner {
            index,
            driver,
            open: Remembered::default(),
            pointer_kind,
            settings: settings.clone(),
        }))
    }

    #[inline]
    pub(crate) fn pointer_kind(&self) -> PointerKind {
        self.0.pointer_kind
    }

    fn with_context(&self, context: cl::Context) -> Arc<OpenDevice> {
        let settings = &self.0.settings;
        let allocator = settings.allocator.clone().map(|allocator| (allocator, self.pointer_kind()));
        Arc::new(OpenDevice::new(
            Target::new(context, self.index()),
            allocator,
            settings.is_hip,
            settings.device_heap_size,
        ))
    }

    #[inline]
    pub(crate) fn open(&self) -> Result<&Arc<OpenDevice>> {
        self.0.open.get_or_try(|| {
            let context = cl::Context::create(self.0.driver.clone(), self.0.settings.printf)?;
            Ok(self.with_context(context))
        })
    }

    pub(super) fn if_open(&self) -> Option<&Arc<OpenDevice>> {
        self.0.open.get()
    }

    #[inline]
    pub(crate) fn driver(&self) -> &cl::Device {
        &self.0.driver
    }

    #[inline]
    pub(super) fn info(&self) -> &DeviceInfo {
        &self.0.driver.info
    }

    /// The position in [`Loader::devices`](crate::Loader::devices).
    #[inline]
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// The device's name.
    pub fn name(&self) -> &str {
        &self.info().name
    }

    /// The platform's name.
    pub fn platform(&self) -> &str {
        &self.info().platform
    }

    /// The OpenCL version, as major and minor.
    pub fn opencl_version(&self) -> (u8, u8) {
        self.info().opencl_version()
    }

    /// The driver's version string.
    pub fn driver_version(&self) -> &str {
        &self.info().driver_version
    }

    /// The newest SPIR-V version that the device advertises. Drivers often build newer ones.
    pub fn spirv_version(&self) -> Option<(u8, u8)> {
        self.info().spirv
    }

    /// Whether modules can be built for it at all.
    pub fn takes_spirv(&self) -> bool {
        self.info().spirv.is_some()
    }

    /// Whether the device has a feature.
    pub fn has(&self, feature: Feature) -> bool {
        self.info().supports(feature)
    }

    /// Whether `selector` is this device's index (up to two digits), or part of its name or its
    /// platform's, in any case.
    pub fn matches(&self, selector: &str) -> bool {
        matches(selector, self.index(), self.info())
    }

    /// The OpenCL device.
    #[inline]
    pub fn id(&self) -> cl_device_id {
        self.0.driver.raw()
    }

    /// The context that this device's programs are in, for making queues and buffers.
    pub fn context(&self) -> Result<opencl3::context::Context> {
        Ok(self.open()?.target.context.to_opencl3()?)
    }

    /// The same context as a handle, which is valid while this device is.
    pub fn raw_context(&self) -> Result<cl_context> {
        Ok(self.open()?.target.context.raw())
    }
}

impl Quirk {
    /// Whether it is on for a device unless it is switched off.
    pub fn is_default_for(&self, device: &Device) -> bool {
        self.is_for(device.info())
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("index", &self.index())
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}
