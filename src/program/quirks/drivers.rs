//! Tells drivers apart, and says what they take.

use crate::cl::{DeviceInfo, Feature};
use crate::spirv::Spirv;
use crate::spirv::passes::pass::Facts;

/// Some drivers: their description for `spvload quirks`, and the test for them.
#[derive(Debug)]
pub(super) struct Drivers(pub &'static str, pub fn(&DeviceInfo) -> bool);

pub(super) const ALL: Drivers = Drivers("all", |_| true);
pub(super) const STRICT: Drivers = Drivers("all but Intel's and PoCL", is_strict);
pub(super) const INTEL: Drivers = Drivers("Intel", |device| device.platform.contains("Intel"));
pub(super) const INTEL_CPU: Drivers = Drivers("Intel's CPU runtime", is_intel_cpu);
pub(super) const MALI: Drivers = Drivers("Arm's driver for Mali", is_arm);
pub(super) const POCL: Drivers = Drivers("PoCL", DeviceInfo::is_pocl);
pub(super) const RUSTICL: Drivers = Drivers("Rusticl", is_rusticl);
pub(super) const ZINK: Drivers = Drivers("Zink", is_zink);
pub(super) const WITHOUT_VARIABLES: Drivers =
    Drivers("those without program-scope variables", |device| !device.global_variables);

fn is_mali(device: &DeviceInfo) -> bool {
    device.name.contains("Mali") || device.name.contains("Immortalis")
}

fn is_arm(device: &DeviceInfo) -> bool {
    is_mali(device) && !is_rusticl(device)
}

/// Mesa's driver for Mali, used directly or through Vulkan.
fn is_panfrost(device: &DeviceInfo) -> bool {
    is_mali(device) && is_rusticl(device)
}

pub(super) fn crashes_on_doubles(device: &DeviceInfo) -> bool {
    let is_freedreno = is_rusticl(device) && device.vendor == "Qualcomm";
    (is_panfrost(device) || is_freedreno) && !device.supports(Feature::Doubles)
}

/// Whether a feature that the device does not report is really missing. Intel's CPU runtime,
/// PoCL and Mesa's other back ends build and run much that they do not report.
pub(super) fn lacks_what_it_says(device: &DeviceInfo) -> bool {
    is_panfrost(device) || is_intel_gpu(device) || is_strict(device) && !is_rusticl(device)
}

/// Whether HIP's warp functions can be left to the driver's subgroups.
pub(super) fn has_sound_warps(device: &DeviceInfo) -> bool {
    if device.platform.contains("Intel") {
        return device.subgroup_sizes.contains(&32);
    }
    !device.is_pocl()
        && device.subgroup_sizes == [32]
        && device.has("cl_khr_subgroup_ballot")
        && device.has("cl_khr_subgroup_shuffle")
}

pub(in crate::program) fn is_rusticl(device: &DeviceInfo) -> bool {
    device.platform == "rusticl"
}

/// Mesa on top of a Vulkan driver.
pub(super) fn is_zink(device: &DeviceInfo) -> bool {
    is_rusticl(device) && device.name.starts_with("zink")
}

pub(super) fn is_intel_cpu(device: &DeviceInfo) -> bool {
    device.platform == "Intel(R) OpenCL"
}

pub(in crate::program) fn is_intel_gpu(device: &DeviceInfo) -> bool {
    device.platform.contains("Intel") && device.platform.contains("Graphics")
}

/// Intel's drivers and PoCL turn SPIR-V back into LLVM's form, and forgive what that takes.
/// Any other driver is assumed to want what the specification says.
pub(in crate::program) fn is_strict(device: &DeviceInfo) -> bool {
    is_mali(device) || !(device.platform.contains("Intel") || device.is_pocl())
}

/// The SPIR-V extensions that a device says it takes.
pub(super) fn extensions_of(device: &DeviceInfo) -> Vec<String> {
    let mut names = device.spirv_extensions.clone().unwrap_or_default();
    for (opencl, spirv) in [
        ("cl_khr_expect_assume", "SPV_KHR_expect_assume"),
        ("cl_khr_spirv_no_integer_wrap_decoration", "SPV_KHR_no_integer_wrap_decoration"),
    ] {
        names.extend(device.has(opencl).then(|| spirv.to_owned()));
    }
    names
}

/// What passes are told about a device.
pub(in crate::program) fn facts_of(device: &DeviceInfo) -> Facts {
    Facts {
        newest_version: device.spirv.map_or(0, |(_, minor)| minor),
        extensions: extensions_of(device),
        has_global_variables: device.global_variables,
        largest_group: Some(device.max_group_size).filter(|&size| size > 0),
        takes_any_width: !is_strict(device),
        fails_conditional_barriers: device.is_pocl(),
        has_simple_warps: is_intel_cpu(device) && has_sound_warps(device),
        prints_chosen_strings: device.is_pocl(),
        loses_converted_pointers: is_intel_cpu(device),
        ..Facts::default()
    }
}

/// Intel's CPU runtime takes many more extensions than it lists. The file has those that it was
/// seen to take, when it was given a module that declares each.
pub(super) fn extension_unknown_to_intel(module: &Spirv<'_>, device: &DeviceInfo) -> Option<String> {
    let (listed, tried) = (extensions_of(device), include_str!("intel_extensions.txt"));
    let is_known = |name: &&String| listed.contains(name) || tried.lines().any(|line| line == *name);
    let unknown = module.extensions().iter().find(|name| !is_known(name))?;
    Some(format!("it declares the extension {unknown}"))
}

/// The file has the capabilities for kernels that Mesa 25.0's compiler has code for.
pub(super) fn capability_unknown_to_mesa(module: &Spirv<'_>, _: &DeviceInfo) -> Option<String> {
    let is_known = |name: &String| include_str!("mesa_capabilities.txt").lines().any(|line| line == name);
    Some(format!(
        "it needs the capability {}",
        module.capabilities().into_iter().find(|name| !is_known(name))?
    ))
}
