//! Devices, and what they say about themselves.

use std::ffi::{CStr, c_void};

use opencl3::device::*;
use opencl3::error_codes::{
    CL_DEVICE_NOT_FOUND, CL_INVALID_OPERATION, CL_INVALID_VALUE, CL_PLATFORM_NOT_FOUND_KHR,
};

use super::api::{Api, as_function};
use super::handle::{self, Plain, Query};
use super::info::{DeviceInfo, parse_version};
use super::{ClError, ClResult, Raw};

const CL_PLATFORM_VERSION: u32 = 0x0901;
const CL_PLATFORM_NAME: u32 = 0x0902;
const CL_PLATFORM_EXTENSIONS: u32 = 0x0904;
const SPIRV_EXTENSIONS: u32 = 0x12BA;
/// This query is from an Intel extension, but other drivers answer it too.
const SUBGROUP_SIZES_INTEL: u32 = 0x4108;
const SINGLE_FP_ATOMIC_CAPABILITIES: u32 = 0x4231;
const DOUBLE_FP_ATOMIC_CAPABILITIES: u32 = 0x4232;
const GLOBAL_AND_LOCAL_ATOMIC_ADD: u64 = 1 << 1 | 1 << 17;

pub struct Device {
    pub(super) api: &'static Api,
    pub(super) raw: Raw,
    pub(super) platform: Raw,
    pub info: DeviceInfo,
}

// SAFETY: platform and device ids are immutable, and calls on them are thread-safe.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

impl Device {
    /// The devices of every platform. A broken platform does not hide the others.
    pub fn all(api: &'static Api) -> ClResult<Vec<Self>> {
        // SAFETY: `handles` passes a buffer of the stated length.
        let platforms = handle::handles("clGetPlatformIDs", |n, ids, count| unsafe {
            (api.clGetPlatformIDs)(n, ids, count)
        });
        let platforms = match platforms {
            Err(error) if error.code == CL_PLATFORM_NOT_FOUND_KHR => Vec::new(),
            other => other?,
        };
        let (mut devices, mut broken): (Vec<Self>, Option<ClError>) = Default::default();
        for platform in platforms {
            // SAFETY: the platform came from the driver, and the buffer is as above.
            let ids = handle::handles("clGetDeviceIDs", |n, ids, count| unsafe {
                (api.clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, n, ids, count)
            });
            let found = ids.and_then(|ids| {
                // SAFETY: the ids came from the driver.
                ids.into_iter().map(|id| unsafe { Self::new(api, id) }).collect::<ClResult<Vec<Self>>>()
            });
            match found {
                Ok(found) => devices.extend(found),
                Err(error) if error.is_out_of_memory() => return Err(error),
                Err(error) if error.code == CL_DEVICE_NOT_FOUND => {}
                Err(error) => broken = Some(error),
            }
        }
        handle::add_exit_handler();
        match broken {
            Some(error) if devices.is_empty() => return Err(error),
            Some(error) => log::warn!("skipping an OpenCL platform: {error}"),
            None => {}
        }
        Ok(devices)
    }

    /// # Safety
    /// `raw` is a device id that outlives the result.
    pub(super) unsafe fn new(api: &'static Api, raw: Raw) -> ClResult<Self> {
        let mut device = Self { api, raw, platform: std::ptr::null_mut(), info: DeviceInfo::default() };
        device.platform = device.value(CL_DEVICE_PLATFORM)?;
        device.info = device.describe()?;
        Ok(device)
    }

    pub fn raw(&self) -> Raw {
        self.raw
    }

    /// An answer of `clGetDeviceInfo` that is one integer of up to 64 bits.
    pub fn number(&self, name: u32) -> ClResult<u64> {
        self.value(name)
    }

    fn query(&self, name: u32) -> impl Query {
        // SAFETY: the device is valid, and the query helpers pass a buffer of the stated size.
        move |size, out, needed| unsafe { (self.api.clGetDeviceInfo)(self.raw, name, size, out, needed) }
    }

    fn value<T: Plain>(&self, name: u32) -> ClResult<T> {
        handle::value("clGetDeviceInfo", self.query(name))
    }

    fn text(&self, name: u32) -> ClResult<String> {
        handle::text("clGetDeviceInfo", self.query(name))
    }

    fn platform_text(&self, name: u32) -> ClResult<String> {
        // SAFETY: as in `query`.
        handle::text("clGetPlatformInfo", |size, out, needed| unsafe {
            (self.api.clGetPlatformInfo)(self.platform, name, size, out, needed)
        })
    }

    fn describe(&self) -> ClResult<DeviceInfo> {
        let languages = optional(self.text(CL_DEVICE_IL_VERSION))?;
        let versions = languages.split_ascii_whitespace().filter_map(|il| il.strip_prefix("SPIR-V_"));
        let shape: Vec<usize> = handle::list("clGetDeviceInfo", self.query(CL_DEVICE_MAX_WORK_ITEM_SIZES))?;
        let mut info = DeviceInfo {
            platform: self.platform_text(CL_PLATFORM_NAME)?,
            platform_version: self.platform_text(CL_PLATFORM_VERSION)?,
            is_icd: self.platform_text(CL_PLATFORM_EXTENSIONS)?.contains("cl_khr_icd"),
            name: self.text(CL_DEVICE_NAME)?,
            vendor: self.text(CL_DEVICE_VENDOR)?,
            version: self.text(CL_DEVICE_VERSION)?,
            driver_version: self.text(CL_DRIVER_VERSION)?,
            extensions: self.text(CL_DEVICE_EXTENSIONS)?,
            spirv: versions.filter_map(parse_version).max(),
            address_bits: self.value(CL_DEVICE_ADDRESS_BITS)?,
            max_group_shape: [0, 1, 2].map(|axis| shape.get(axis).copied().unwrap_or(1)),
            max_group_size: self.value(CL_DEVICE_MAX_WORK_GROUP_SIZE)?,
            global_memory: self.value(CL_DEVICE_GLOBAL_MEM_SIZE)?,
            largest_buffer: self.value(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
            local_memory: self.value(CL_DEVICE_LOCAL_MEM_SIZE)?,
            argument_bytes: self.value(CL_DEVICE_MAX_PARAMETER_SIZE)?,
            // Panfrost, which has no subgroups, lists the size 0.
            subgroup_sizes: optional(handle::list("clGetDeviceInfo", self.query(SUBGROUP_SIZES_INTEL)))?
                .into_iter()
                .filter(|&size| size > 0)
                .collect(),
            ..DeviceInfo::default()
        };
        let (major, _) = info.opencl_version();
        if major >= 2 {
            info.svm = optional(self.value(CL_DEVICE_SVM_CAPABILITIES))?;
            info.generic_pointers =
                major == 2 || optional(self.value::<u32>(CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT))? != 0;
            info.global_variables = optional(self.value::<usize>(CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE))? != 0;
            info.subgroups = optional(self.value::<u32>(CL_DEVICE_MAX_NUM_SUB_GROUPS))? != 0;
        }
        info.subgroups |= info.has("cl_khr_subgroups") || info.has("cl_intel_subgroups");
        if info.has("cl_ext_float_atomics") {
            for (slot, name) in
                [SINGLE_FP_ATOMIC_CAPABILITIES, DOUBLE_FP_ATOMIC_CAPABILITIES].into_iter().enumerate()
            {
                let abilities: u64 = optional(self.value(name))?;
                info.atomic_add[slot] =
                    abilities & GLOBAL_AND_LOCAL_ATOMIC_ADD == GLOBAL_AND_LOCAL_ATOMIC_ADD;
            }
        }
        if info.has("cl_khr_spirv_queries") {
            let names: Vec<Raw> = optional(handle::list("clGetDeviceInfo", self.query(SPIRV_EXTENSIONS)))?;
            // SAFETY: the extension defines this answer as an array of C strings.
            let read = |&name: &Raw| unsafe { CStr::from_ptr(name.cast()) }.to_string_lossy().into_owned();
            info.spirv_extensions = Some(names.iter().filter(|name| !name.is_null()).map(read).collect());
        }
        Ok(info)
    }

    /// An extension's function, if the device has the extension.
    ///
    /// # Safety
    /// `F` is that function's pointer type.
    pub(super) unsafe fn extension<F: Copy>(&self, extension: &str, function: &CStr) -> Option<F> {
        if !self.info.has(extension) {
            return None;
        }
        // SAFETY: the platform is valid, and the name ends in NUL.
        let address: *mut c_void =
            unsafe { (self.api.clGetExtensionFunctionAddressForPlatform)(self.platform, function.as_ptr()) };
        // SAFETY: the caller vouches for the type.
        unsafe { as_function(address) }
    }
}

/// Gives the default value if the driver does not know the query, as an older one may not.
fn optional<T: Default>(answer: ClResult<T>) -> ClResult<T> {
    match answer {
        Err(error) if matches!(error.code, CL_INVALID_VALUE | CL_INVALID_OPERATION) => Ok(T::default()),
        other => other,
    }
}
