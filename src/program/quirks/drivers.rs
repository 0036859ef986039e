//! Tells drivers apart, and says what they take.

use crate::cl::DeviceInfo;
use crate::spirv::Spirv;

pub(super) fn is_mali(device: &DeviceInfo) -> bool {
    device.name.contains("Mali") || device.name.contains("Immortalis")
}

pub(in crate::program) fn is_rusticl(device: &DeviceInfo) -> bool {
    device.platform == "rusticl"
}

pub(super) fn is_intel_cpu(device: &DeviceInfo) -> bool {
    device.platform == "Intel(R) OpenCL"
}

/// Intel's drivers and PoCL turn SPIR-V back into LLVM's form, and forgive what that takes.
/// Any other driver is assumed to want what the specification says.
pub(in crate::program) fn is_strict(device: &DeviceInfo) -> bool {
    is_mali(device) || !(device.platform.contains("Intel") || device.is_pocl())
}

pub(super) const STRICT: &str = "all but Intel's and PoCL";

pub(super) fn takes(device: &DeviceInfo, extension: &str) -> bool {
    match extension {
        "SPV_KHR_expect_assume" if device.has("cl_khr_expect_assume") => true,
        "SPV_KHR_no_integer_wrap_decoration" if device.has("cl_khr_spirv_no_integer_wrap_decoration") => true,
        _ => device.spirv_extensions.iter().flatten().any(|listed| listed == extension),
    }
}

/// The runtime takes many more extensions than it lists, so only a name outside the families that
/// its translator knows is certain to end it.
pub(super) fn extension_unknown_to_intel(module: &Spirv<'_>, device: &DeviceInfo) -> Option<String> {
    let is_known = |name: &str| {
        takes(device, name)
            || ["SPV_INTEL_", "SPV_KHR_", "SPV_EXT_"].iter().any(|family| name.starts_with(family))
    };
    let unknown = module.extensions().iter().find(|name| !is_known(name))?;
    Some(format!("it declares the extension {unknown}"))
}
