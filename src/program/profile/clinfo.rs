//! Turns the output of `clinfo --json` into profiles.

use serde_json::Value;

use super::Profile;
use crate::cl::{DeviceInfo, parse_version};

impl Profile {
    /// One for each device that takes SPIR-V, or for each device if none does.
    pub fn from_clinfo(json: &str) -> Result<Vec<Self>, String> {
        let document: Value = serde_json::from_str(json).map_err(|cause| {
            format!("its JSON cannot be read: {cause}; write it again with clinfo --json")
        })?;
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let mut devices: Vec<DeviceInfo> = Vec::new();
        for (platform, of_platform) in list(&document["platforms"]).iter().zip(list(&document["devices"])) {
            devices.extend(list(&of_platform["online"]).iter().map(|device| describe(platform, device)));
        }
        if devices.is_empty() {
            return Err("it lists no device; run clinfo --json where the device is".to_owned());
        }
        if devices.iter().any(|device| device.spirv.is_some()) {
            devices.retain(|device| device.spirv.is_some());
        }
        let profile = |device: &DeviceInfo| {
            Self::parse(&Self::text_of(device)).map_err(|_| {
                "a device's name or limits are missing from it; run clinfo --json with no other flags"
                    .to_owned()
            })
        };
        devices.iter().map(profile).collect()
    }
}

fn describe(platform: &Value, device: &Value) -> DeviceInfo {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let number = |name: &str| device[name].as_u64().unwrap_or(0);
    let mut info = DeviceInfo::default();
    (info.platform, info.name) = (text(&platform["CL_PLATFORM_NAME"]), text(&device["CL_DEVICE_NAME"]));
    (info.vendor, info.version) = (text(&device["CL_DEVICE_VENDOR"]), text(&device["CL_DEVICE_VERSION"]));
    info.extensions = text(&device["CL_DEVICE_EXTENSIONS"]);
    let languages = text(&device["CL_DEVICE_IL_VERSION"]);
    info.spirv =
        languages.split_whitespace().filter_map(|il| parse_version(il.strip_prefix("SPIR-V_")?)).max();
    info.address_bits = number("CL_DEVICE_ADDRESS_BITS") as u32;
    info.local_memory = number("CL_DEVICE_LOCAL_MEM_SIZE");
    info.argument_bytes = number("CL_DEVICE_MAX_PARAMETER_SIZE") as usize;
    info.generic_pointers =
        info.opencl_version().0 == 2 || device["CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT"] == true;
    info.global_variables = number("CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE") != 0;
    info.subgroups = number("CL_DEVICE_MAX_NUM_SUB_GROUPS") != 0
        || info.has("cl_khr_subgroups")
        || info.has("cl_intel_subgroups");
    let sizes =
        device["CL_DEVICE_SUB_GROUP_SIZES_INTEL"].as_array().into_iter().flatten().filter_map(Value::as_u64);
    info.subgroup_sizes = sizes.filter(|&size| size > 0).map(|size| size as usize).collect();
    info
}
