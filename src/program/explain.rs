//! Finds the likely cause of a failure: in the imports, and in what the device lacks.

use std::collections::HashSet;

use rspirv::spirv::Capability;

use super::is_supplied;
use crate::cl::{DeviceInfo, Feature};
use crate::error::{Cause, Diagnosis};
use crate::spirv::Spirv;
use crate::spirv::conventions::is_helper_kernel;

/// Adds what the scan knows to what the driver said. `whole` still has all its names, `built` is
/// what the driver saw, and `kernels` are those that were in it.
pub(super) fn blame(
    diagnosis: &mut Diagnosis,
    whole: &Spirv<'_>,
    built: &Spirv<'_>,
    kernels: &[&str],
    device: &DeviceInfo,
) {
    let nothing_was_built = diagnosis.cause != Cause::KernelsDropped;
    let suspects: HashSet<&str> = if nothing_was_built {
        kernels.iter().copied().collect()
    } else {
        diagnosis.missing.iter().map(String::as_str).collect()
    };
    let mut unresolved = whole.unresolved();
    unresolved.iter_mut().for_each(|import| import.retain_kernels(|kernel| suspects.contains(kernel)));
    unresolved.retain(|import| !import.chains().is_empty() && !is_supplied(import.symbol()));
    if nothing_was_built {
        let blamed: HashSet<&str> =
            unresolved.iter().flat_map(|import| import.chains()).map(|chain| chain.kernel()).collect();
        let missing = kernels.iter().filter(|kernel| {
            if blamed.is_empty() { !is_helper_kernel(kernel) } else { blamed.contains(*kernel) }
        });
        diagnosis.missing = missing.map(|&kernel| kernel.to_owned()).collect();
    }
    let missing_helpers = diagnosis.missing.iter().filter(|kernel| is_helper_kernel(kernel)).count();
    diagnosis.declared = kernels.iter().filter(|kernel| !is_helper_kernel(kernel)).count() + missing_helpers;
    diagnosis.is_slice = kernels.len() < whole.kernels().len();
    diagnosis.unresolved = unresolved;
    if diagnosis.cause != Cause::Refused {
        diagnosis.lacking = lacking(built, device);
    }
}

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

fn lacking(module: &Spirv<'_>, device: &DeviceInfo) -> Vec<String> {
    let mut needs: Vec<String> = Vec::new();
    let mut lacks = |what: String, why: String| needs.push(format!("{what} ({why}), which the device lacks"));
    // The translator declares only Float16Buffer even for code that computes with halves.
    let computes_halves = |feature: Feature| feature == Feature::Halves && module.computes_with_halves();
    for &(capability, feature, name) in FEATURES {
        if !device.supports(feature) && (module.declares(capability) || computes_halves(feature)) {
            lacks(feature.to_string(), name.to_owned());
        }
    }
    for &(capability, extension) in EXTENSIONS {
        if module.declares(capability) && !device.has(extension) {
            let what = if extension.contains("subgroup") {
                "an extension to subgroups"
            } else {
                "floating-point atomics"
            };
            lacks(what.to_owned(), format!("{extension}, for {capability:?}"));
        }
    }
    if module.declares(Capability::Groups)
        && module.nodes().iter().any(|node| node.uses_subgroups)
        && !device.supports(Feature::Subgroups)
    {
        lacks(Feature::Subgroups.to_string(), "cl_khr_subgroups".to_owned());
    }
    if let Some(known) = &device.spirv_extensions {
        let unlisted = module
            .extensions()
            .iter()
            .filter(|name| !known.contains(name) && !HINTS.contains(&name.as_str()));
        needs.extend(unlisted.map(|name| format!("the extension {name}, which the device does not list")));
    }
    if let Some((major, minor)) = device.spirv.filter(|&newest| newest < module.version()) {
        let (needed_major, needed_minor) = module.version();
        needs.push(format!(
            "SPIR-V {needed_major}.{needed_minor}, and the device advertises only {major}.{minor}"
        ));
    }
    needs.dedup();
    needs
}
