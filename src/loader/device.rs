//! A loader's devices. Each gets its context when it is first used.

use std::fmt;
use std::sync::{Arc, OnceLock};

use opencl3::device::{CL_DEVICE_SVM_FINE_GRAIN_BUFFER, CL_DEVICE_SVM_FINE_GRAIN_SYSTEM};
use opencl3::types::{cl_context, cl_device_id};

use super::builder::Settings;
use super::launch::AllObjects;
use super::remembered::Remembered;
use crate::cache::KeyBuilder;
use crate::cl::{self, DeviceInfo, Heap, PrintfSink};
use crate::{Allocator, Error, ErrorKind, PointerKind, Result};

/// One of a loader's OpenCL devices.
#[derive(Clone)]
pub struct Device(Arc<Inner>);

struct Inner {
    index: usize,
    driver: Arc<cl::Device>,
    open: Remembered<Open>,
    allocator: Option<(Arc<dyn Allocator>, PointerKind)>,
    printf: Option<PrintfSink>,
    disk_key: OnceLock<Option<KeyBuilder>>,
}

pub(super) struct Open {
    pub context: Arc<cl::Context>,
    pub heap: Arc<Heap>,
    pub objects: Arc<AllObjects>,
}

/// Something that a device may or may not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// 64-bit floating point.
    Doubles,
    /// Arithmetic on 16-bit floating point.
    Halves,
    /// Atomic operations on 64-bit integers.
    Atomics64,
    /// Subgroup functions.
    Subgroups,
    /// The generic address space, which HIP code uses throughout.
    GenericPointers,
    /// Coarse-grained shared virtual memory.
    Svm,
    /// SVM that the host may touch without mapping it.
    FineGrainedSvm,
    /// Kernels may use any host memory.
    SystemSvm,
}

impl Feature {
    /// Every feature.
    pub const ALL: &[Self] = &[
        Self::Doubles,
        Self::Halves,
        Self::Atomics64,
        Self::Subgroups,
        Self::GenericPointers,
        Self::Svm,
        Self::FineGrainedSvm,
        Self::SystemSvm,
    ];
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Doubles => "doubles",
            Self::Halves => "halves",
            Self::Atomics64 => "64-bit atomics",
            Self::Subgroups => "subgroups",
            Self::GenericPointers => "generic pointers",
            Self::Svm => "SVM",
            Self::FineGrainedSvm => "fine-grained SVM",
            Self::SystemSvm => "system SVM",
        })
    }
}

pub(super) fn open_all(settings: &Settings) -> Result<Vec<Device>> {
    let all: Vec<Arc<cl::Device>> = cl::Device::all()?.into_iter().map(Arc::new).collect();
    if all.is_empty() {
        let advice = "install a driver that takes SPIR-V, such as Intel's CPU runtime or PoCL 7";
        return Err(Error::new(ErrorKind::NoDevice, format!("OpenCL has no device; {advice}")));
    }
    let numbered = || all.iter().enumerate();
    if let Some(unmatched) =
        settings.devices.iter().find(|s| !numbered().any(|(index, d)| matches(s, index, &d.info)))
    {
        let known: Vec<String> =
            numbered().map(|(index, device)| format!("{index} ({})", device.info.name)).collect();
        let message = format!(
            "no device matches {unmatched:?} (--device, SPVLOAD_DEVICE); choose from {}",
            known.join(", ")
        );
        return Err(Error::new(ErrorKind::InvalidDevice, message));
    }
    let chosen = numbered().filter(|(index, device)| {
        settings.devices.is_empty()
            || settings.devices.iter().any(|selector| matches(selector, *index, &device.info))
    });
    Ok(chosen.enumerate().map(|(index, (_, driver))| Device::new(index, driver.clone(), settings)).collect())
}

pub(super) fn adopt_all(contexts: Vec<cl::Context>, settings: &Settings) -> Result<Vec<Device>> {
    if contexts.is_empty() {
        return Err(Error::new(ErrorKind::NoDevice, "the context has no device"));
    }
    let adopt = |(index, context): (usize, cl::Context)| {
        let device = Device::new(index, context.device.clone(), settings);
        device.0.open.get_or_try(|| Ok(device.with_context(context)))?;
        Ok(device)
    };
    contexts.into_iter().enumerate().map(adopt).collect()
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
    fn new(index: usize, driver: Arc<cl::Device>, settings: &Settings) -> Self {
        let allocator = settings.allocator.clone().map(|allocator| (allocator, settings.pointer_kind));
        Self(Arc::new(Inner {
            index,
            driver,
            open: Remembered::default(),
            allocator,
            printf: settings.printf,
            disk_key: OnceLock::new(),
        }))
    }

    fn with_context(&self, context: cl::Context) -> Open {
        let context = Arc::new(context);
        Open {
            heap: Arc::new(Heap::new(context.clone(), self.0.allocator.clone())),
            context,
            objects: Arc::default(),
        }
    }

    pub(super) fn open(&self) -> Result<&Open> {
        self.0
            .open
            .get_or_try(|| Ok(self.with_context(cl::Context::create(self.0.driver.clone(), self.0.printf)?)))
    }

    #[inline]
    pub(super) fn driver(&self) -> &cl::Device {
        &self.0.driver
    }

    #[inline]
    pub(super) fn info(&self) -> &DeviceInfo {
        &self.0.driver.info
    }

    /// What two devices must have in common to run one binary, as far as they will say.
    pub(super) fn description(&self) -> KeyBuilder {
        let info = self.info();
        let fields = [
            &info.platform,
            &info.platform_version,
            &info.vendor,
            &info.name,
            &info.version,
            &info.driver_version,
            &info.extensions,
        ];
        fields
            .into_iter()
            .fold(KeyBuilder::default(), KeyBuilder::field)
            .field(info.address_bits.to_le_bytes())
    }

    /// The start of every disk key for this device, if its driver can be identified.
    pub(super) fn disk_key(&self) -> Option<KeyBuilder> {
        let identify = || match cl::driver_identity(self.driver()) {
            Ok(identity) => Some(self.description().field(identity)),
            Err(error) => {
                log::warn!(
                    "the cache is not used for {}: its driver cannot be identified ({error})",
                    crate::text::escape(self.name())
                );
                None
            }
        };
        self.0.disk_key.get_or_init(identify).clone()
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
        let info = self.info();
        match feature {
            Feature::Doubles => info.has("cl_khr_fp64"),
            Feature::Halves => info.has("cl_khr_fp16"),
            Feature::Atomics64 => info.has("cl_khr_int64_base_atomics"),
            Feature::Subgroups => info.subgroups,
            Feature::GenericPointers => info.generic_pointers,
            Feature::Svm => info.has_svm(),
            Feature::FineGrainedSvm => info.svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER != 0,
            Feature::SystemSvm => info.svm & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0,
        }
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
        Ok(self.open()?.context.to_opencl3()?)
    }

    /// The same context as a handle, which is valid while this device is.
    pub fn raw_context(&self) -> Result<cl_context> {
        Ok(self.open()?.context.raw())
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
