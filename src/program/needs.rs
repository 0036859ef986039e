//! What a module needs of a device. Diagnoses and profiles both judge by this.

use std::collections::HashMap;
use std::fmt;

use rspirv::spirv::Capability;

use super::outline::Unsupported;
use super::quirks::is_intel_gpu;
use crate::cl::{DeviceInfo, Feature};
use crate::spirv::Spirv;
use crate::spirv::analysis::usage::Usage;

const FEATURES: &[(Capability, Feature, &str)] = &[
    (Capability::Float64, Feature::Doubles, "cl_khr_fp64"),
    (Capability::Float16, Feature::Halves, "cl_khr_fp16"),
    (Capability::Int64Atomics, Feature::Atomics64, "cl_khr_int64_base_atomics"),
    (Capability::SubgroupDispatch, Feature::Subgroups, "cl_khr_subgroups"),
    (Capability::GroupNonUniform, Feature::Subgroups, "cl_khr_subgroups"),
    (Capability::GenericPointer, Feature::GenericPointers, "__opencl_c_generic_address_space"),
];

const EXTENSIONS: &[(Capability, &str)] = &[
    (Capability::GroupNonUniformVote, "cl_khr_subgroup_non_uniform_vote"),
    (Capability::GroupNonUniformBallot, "cl_khr_subgroup_ballot"),
    (Capability::GroupNonUniformArithmetic, "cl_khr_subgroup_non_uniform_arithmetic"),
    (Capability::GroupNonUniformShuffle, "cl_khr_subgroup_shuffle"),
    (Capability::GroupNonUniformShuffleRelative, "cl_khr_subgroup_shuffle_relative"),
    (Capability::GroupNonUniformClustered, "cl_khr_subgroup_clustered_reduce"),
    (Capability::SubgroupShuffleINTEL, "cl_intel_subgroups"),
    (Capability::SubgroupBufferBlockIOINTEL, "cl_intel_subgroups"),
    (Capability::AtomicFloat32AddEXT, "cl_ext_float_atomics"),
    (Capability::AtomicFloat64AddEXT, "cl_ext_float_atomics"),
    (Capability::AtomicFloat32MinMaxEXT, "cl_ext_float_atomics"),
    (Capability::AtomicFloat64MinMaxEXT, "cl_ext_float_atomics"),
];

/// Compilers add these to most modules, and drivers take them without listing them.
const HINTS: &[&str] = &[
    "SPV_KHR_no_integer_wrap_decoration",
    "SPV_KHR_expect_assume",
    "SPV_INTEL_optnone",
    "SPV_INTEL_memory_access_aliasing",
];

/// Only Intel's GPUs have it. Its kernels ask for subgroups of 1.
pub(super) const EXPLICIT_SIMD: &str = "SPV_INTEL_vector_compute";

#[derive(PartialEq)]
pub(super) enum Need {
    /// With its name in OpenCL.
    Feature(Feature, &'static str),
    Extension(&'static str, Capability),
    SpirvExtension(String),
    Version(u8, u8),
}

impl Need {
    pub fn is_met_by(&self, device: &DeviceInfo) -> bool {
        match self {
            Self::Feature(feature, _) => device.supports(*feature),
            Self::Extension(extension, _) => device.has(extension),
            Self::SpirvExtension(name) if name == EXPLICIT_SIMD => is_intel_gpu(device),
            Self::SpirvExtension(name) => {
                device.spirv_extensions.as_ref().is_none_or(|known| known.contains(name))
            }
            Self::Version(major, minor) => device.spirv.is_none_or(|newest| newest >= (*major, *minor)),
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Feature(feature, name) => write!(f, "{feature} ({name})"),
            Self::Extension(extension, capability) => {
                let what = if extension.contains("subgroup") {
                    "an extension to subgroups"
                } else {
                    "floating-point atomics"
                };
                write!(f, "{what} ({extension}, for {capability:?})")
            }
            Self::SpirvExtension(name) => write!(f, "the extension {name}"),
            Self::Version(major, minor) => write!(f, "SPIR-V {major}.{minor}"),
        }
    }
}

pub(super) fn of_module(module: &Spirv<'_>, device: &DeviceInfo) -> Vec<Need> {
    of_code(module, device, &module.usage(), module.nodes().iter().any(|node| node.uses_subgroups))
}

pub(super) fn of_kernels(module: &Spirv<'_>, device: &DeviceInfo) -> Vec<Vec<Need>> {
    let kernels =
        module.usage_by_kernel().into_iter().zip(module.kernels_reaching(|node| node.uses_subgroups));
    kernels.map(|(usage, uses_subgroups)| of_code(module, device, &usage, uses_subgroups)).collect()
}

/// The kernels that use a feature which the device does not have, each with those features.
pub(super) fn unsupported_kernels(module: &Spirv<'_>, device: &DeviceInfo) -> HashMap<usize, Unsupported> {
    let uses_subgroups = module.kernels_reaching(|node| node.uses_subgroups);
    let is_lacking = |need: &Need, kernel: usize| match need {
        Need::Feature(Feature::Subgroups, _) => uses_subgroups[kernel] && !need.is_met_by(device),
        Need::Feature(Feature::Doubles | Feature::Halves | Feature::Atomics64, _) => !need.is_met_by(device),
        _ => false,
    };
    // Looking at each kernel's own code takes time, so the module's declarations come first.
    let may_lack = |&(capability, feature, _): &(Capability, Feature, &str)| {
        feature != Feature::GenericPointers && !device.supports(feature) && module.declares(capability)
    };
    if !FEATURES.iter().any(may_lack) && !uses_subgroups.contains(&true) && device.supports(Feature::Halves) {
        return HashMap::new();
    }
    let lacking = |(kernel, mut needs): (usize, Vec<Need>)| {
        needs.retain(|need| is_lacking(need, kernel));
        let has_doubles = needs.iter().any(|need| matches!(need, Need::Feature(Feature::Doubles, _)));
        let needs: Vec<String> = needs.iter().map(Need::to_string).collect();
        (!needs.is_empty()).then_some((kernel, Unsupported { needs, has_doubles }))
    };
    of_kernels(module, device).into_iter().enumerate().filter_map(lacking).collect()
}

fn of_code(module: &Spirv<'_>, device: &DeviceInfo, usage: &Usage, uses_subgroups: bool) -> Vec<Need> {
    let declares = |capability: Capability| usage.capabilities.contains(&(capability as u32));
    let mut needs: Vec<Need> = Vec::new();
    for &(capability, feature, name) in FEATURES {
        let is_needed = match capability {
            // The translator declares only Float16Buffer even for code that computes with halves.
            Capability::Float16 => declares(capability) || usage.computes_with_halves,
            // Its compiler takes a pointer to doubles, as long as none is loaded.
            Capability::Float64 if is_intel_gpu(device) => usage.has_double_values,
            Capability::Int64Atomics => usage.has_64_bit_atomics,
            Capability::GroupNonUniform => uses_subgroups,
            _ => declares(capability),
        };
        needs.extend(Some(Need::Feature(feature, name)).filter(|need| is_needed && !needs.contains(need)));
    }
    let extensions = EXTENSIONS.iter().filter(|(capability, _)| declares(*capability));
    needs.extend(extensions.map(|&(capability, extension)| Need::Extension(extension, capability)));
    let unhinted = usage.extensions.iter().filter(|name| !HINTS.contains(&name.as_str()));
    needs.extend(unhinted.cloned().map(Need::SpirvExtension));
    needs.push(Need::Version(module.version().0, module.version().1));
    needs
}
