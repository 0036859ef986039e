//! The environment variables and settings files that change what a driver's compiler makes.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crate::cl::DeviceInfo;

/// Variables are given by how their names start, with spaces between.
struct Driver {
    is: fn(&DeviceInfo) -> bool,
    shaping: &'static str,
    /// The exceptions among those.
    harmless: &'static str,
    files: &'static [&'static str],
}

/// But for Intel's CPU runtime, whose `cl.cfg` documents its settings, these are from the drivers' sources.
const DRIVERS: &[Driver] = &[
    Driver {
        is: DeviceInfo::is_pocl,
        shaping: "POCL_EXTRA_BUILD_FLAGS POCL_ARGS_ POCL_BINARY_SPECIALIZE_WG POCL_BITCODE_FINALIZER POCL_BUILDING \
            POCL_CPU_JIT POCL_CUDA_GPU_ARCH POCL_CUDA_TOOLKIT_PATH POCL_DEBUG_LLVM_OPTS POCL_FORCE_PARALLEL_OUTER_LOOP \
            POCL_FULL_REPLICATION_THRESHOLD POCL_IGNORE_CL_STD POCL_KERNELLIB_NAME POCL_LLVM_ALWAYS_INLINE \
            POCL_LLVM_CPU_NAME POCL_LLVM_MOVE_NONKERNELS POCL_MAX_WORK_GROUP_SIZE POCL_PATH_ POCL_PREGION_ \
            POCL_VECTORIZER_FORCE_ POCL_VECTORIZER_PREFER_ POCL_WILOOPS_ POCL_WORK_GROUP_METHOD",
        harmless: "",
        files: &[],
    },
    Driver {
        is: |device| device.platform.contains("Intel"),
        shaping: "IGC_ CL_CONFIG_ NEOReadDebugKeys InjectApiBuildOptions InjectInternalBuildOptions \
            OPENCL_PROGRAM_COMPILE_OPTIONS DISABLE_INFER_AS",
        harmless: "CL_CONFIG_CPU_TBB_NUM_WORKERS CL_CONFIG_TBB_ CL_CONFIG_USE_TRAPPING CL_CONFIG_ENABLE_PARALLEL_COPY \
            CL_CONFIG_CPU_FORCE_GLOBAL_MEM_SIZE CL_CONFIG_CPU_FORCE_MAX_MEM_ALLOC_SIZE CL_CONFIG_LOG_FILE",
        files: &[],
    },
    Driver {
        is: is_intel_gpu,
        shaping: "NEO_ OverrideDefaultFP64Settings ONEAPI_PVC_SEND_WAR_WA",
        harmless: "NEO_CACHE_ NEO_LOCAL_MEMORY_ALLOCATION_MODE",
        files: &["igdrcl.config", "neo.config", "/tmp/IntelIGC/debugFlags/Options.txt"],
    },
    Driver {
        is: |device| device.platform.contains("AMD"),
        shaping: "AMD_OCL_BUILD_OPTIONS AMD_OCL_LINK_OPTIONS AMD_OCL_SC_LIB AMD_OCL_SUBST_OBJFILE \
            AMD_GPU_FORCE_SINGLE_FP_DENORM AMD_COMGR_DRIVER_OPTIONS_APPEND AMD_COMGR_USE_EMBEDDED_LIBCXX CL_KHR_FP64 \
            GPU_ENABLE_ GPU_MAX_WORKGROUP_SIZE HSA_COMPILER_LIBRARY HSA_OVERRIDE_GFX_VERSION HSA_XNACK LLVM_PATH \
            OCL_STUB_PROGRAMS",
        harmless: "",
        files: &[],
    },
    Driver {
        is: |device| device.platform == "clvk",
        shaping: "CLVK_",
        harmless: "CLVK_LOG CLVK_CACHE_DIR CLVK_COMPILER_TEMP_DIR CLVK_KEEP_ CLVK_PERFETTO_ CLVK_VALIDATION_LAYERS \
            CLVK_QUEUE_ CLVK_MAX_CMD_ CLVK_MAX_FIRST_CMD_ CLVK_DYNAMIC_BATCHES CLVK_BUILD_IN_SEPARATE_THREAD",
        // It does not expand the tilde.
        files: &[
            "/etc/clvk.conf",
            "/usr/local/etc/clvk.conf",
            "~/.config/clvk.conf",
            "clvk.conf",
            "$CLVK_CONFIG_FILE",
        ],
    },
    Driver {
        is: |device| device.platform.contains("Clover"),
        shaping: "CLOVER_EXTRA_",
        harmless: "",
        files: &[],
    },
    Driver {
        is: |device| device.platform == "rusticl",
        shaping: "RUSTICL_FEATURES RUSTICL_DEBUG",
        harmless: "",
        files: &[],
    },
];

fn is_intel_gpu(device: &DeviceInfo) -> bool {
    device.platform.contains("Intel") && device.platform.contains("Graphics")
}

#[derive(Clone, PartialEq)]
pub(super) struct Setting {
    /// A variable's name, or a file's.
    pub name: OsString,
    pub value: OsString,
    /// It changes no code, but earlier releases had it in their keys.
    pub is_harmless: bool,
}

/// The variables that are set, in the order of their names, and then the files that exist.
pub(super) fn compiler_settings(device: &DeviceInfo) -> Vec<Setting> {
    let drivers = || DRIVERS.iter().filter(|driver| (driver.is)(device));
    let shaping: Vec<&str> = drivers().flat_map(|driver| driver.shaping.split_ascii_whitespace()).collect();
    let harmless: Vec<&str> = drivers().flat_map(|driver| driver.harmless.split_ascii_whitespace()).collect();
    let is_in = |starts: &[&str], name: &OsString| {
        starts.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()))
    };
    // That variable makes the driver read hundreds of others, whose names are in mixed case.
    let has_debug_keys = is_intel_gpu(device) && std::env::var_os("NEOReadDebugKeys").is_some();
    let is_debug_key = |name: &OsString| {
        name.as_bytes().first().is_some_and(u8::is_ascii_uppercase)
            && name.as_bytes().iter().any(u8::is_ascii_lowercase)
    };
    let mut settings: Vec<Setting> = Vec::new();
    for (name, value) in std::env::vars_os() {
        if is_in(&shaping, &name) || has_debug_keys && is_debug_key(&name) {
            settings.push(Setting { is_harmless: is_in(&harmless, &name), name, value });
        }
    }
    settings.sort_by(|one, other| one.name.cmp(&other.name));
    for &file in drivers().flat_map(|driver| driver.files) {
        let path = file.strip_prefix('$').map_or(Some(file.into()), std::env::var_os);
        if let Some(content) = path.and_then(|path| std::fs::read(path).ok()) {
            settings.push(Setting {
                name: file.into(),
                value: OsString::from_vec(content),
                is_harmless: false,
            });
        }
    }
    settings
}

/// What the driver adds to every build's options, each part after a space.
pub(super) fn added_options(device: &DeviceInfo) -> Vec<u8> {
    let holds_options = |setting: &Setting| {
        let name = setting.name.to_string_lossy().to_uppercase();
        (name.contains("FLAGS") || name.contains("OPTIONS")) && !name.contains('/')
    };
    let settings = compiler_settings(device).into_iter().filter(holds_options);
    settings.flat_map(|setting| [b" ", setting.value.as_bytes()].concat()).collect()
}
