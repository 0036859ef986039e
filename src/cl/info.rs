//! A device's identity and abilities, as one plain value. Quirks and refusals decide from it alone.

use std::fmt;

use opencl3::device::{
    CL_DEVICE_SVM_COARSE_GRAIN_BUFFER, CL_DEVICE_SVM_FINE_GRAIN_BUFFER, CL_DEVICE_SVM_FINE_GRAIN_SYSTEM,
};

#[derive(Clone, Debug, Default, Hash)]
pub struct DeviceInfo {
    pub platform: String,
    pub platform_version: String,
    pub name: String,
    pub vendor: String,
    pub version: String,
    pub driver_version: String,
    pub extensions: String,
    /// The newest SPIR-V version that the device advertises, if it takes any.
    pub spirv: Option<(u8, u8)>,
    /// The SPIR-V extensions that the device takes, or `None` if it cannot list them.
    pub spirv_extensions: Option<Vec<String>>,
    pub address_bits: u32,
    pub svm: u64,
    pub generic_pointers: bool,
    /// Whether programs may have variables in global memory.
    pub global_variables: bool,
    pub subgroups: bool,
    /// Whether the device has atomic addition, for floats and for doubles.
    pub atomic_add: [bool; 2],
    pub max_group_shape: [usize; 3],
    pub max_group_size: usize,
    pub local_memory: u64,
    pub global_memory: u64,
    pub largest_buffer: u64,
    /// The limit on the total size of a kernel's arguments.
    pub argument_bytes: usize,
    /// The subgroup sizes that the device supports. The list is empty if the driver does not give it.
    pub subgroup_sizes: Vec<usize>,
    pub(super) is_icd: bool,
}

impl DeviceInfo {
    pub fn has(&self, extension: &str) -> bool {
        self.extensions.split_ascii_whitespace().any(|name| name == extension)
    }

    pub fn opencl_version(&self) -> (u8, u8) {
        self.version.split_ascii_whitespace().nth(1).and_then(parse_version).unwrap_or((1, 0))
    }

    pub fn has_svm(&self) -> bool {
        self.svm & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER != 0
    }

    pub fn supports(&self, feature: Feature) -> bool {
        match feature {
            Feature::Doubles => self.has("cl_khr_fp64"),
            Feature::Halves => self.has("cl_khr_fp16"),
            Feature::Atomics64 => self.has("cl_khr_int64_base_atomics"),
            Feature::Subgroups => self.subgroups,
            Feature::GenericPointers => self.generic_pointers,
            Feature::Svm => self.has_svm(),
            Feature::FineGrainedSvm => self.svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER != 0,
            Feature::SystemSvm => self.svm & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0,
        }
    }

    pub fn is_pocl(&self) -> bool {
        // A variable can change the platform's name, but not its version.
        self.platform == "Portable Computing Language" || self.platform_version.contains(" PoCL ")
    }
}

pub(crate) fn parse_version(text: &str) -> Option<(u8, u8)> {
    let (major, minor) = text.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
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
