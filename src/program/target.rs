//! A device in a context, as something to build for.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex, OnceLock};

use crate::cache::KeyBuilder;
use crate::cl::{self, DeviceInfo};
use crate::error::Passing;
use crate::sync::lock;
use crate::text::escape;

pub struct Target {
    pub context: Arc<cl::Context>,
    /// The device's number, for the names of dumped files.
    pub index: usize,
    disk_key: OnceLock<Option<KeyBuilder>>,
}

/// What two devices must have in common to run one binary, as far as they will say.
pub(super) fn description(info: &DeviceInfo) -> KeyBuilder {
    KeyBuilder::default()
        .field(&info.platform)
        .field(&info.platform_version)
        .field(&info.vendor)
        .field(&info.name)
        .field(&info.version)
        .field(&info.driver_version)
        .field(&info.extensions)
        .field(info.address_bits.to_le_bytes())
}

/// By a word in the platform's name: how the names of variables start that change its compiler's output.
const COMPILER_VARIABLES: &[(&str, &[&str])] = &[
    (
        "Portable Computing Language",
        &[
            "POCL_EXTRA_BUILD_FLAGS",
            "POCL_ARGS_",
            "POCL_BINARY_SPECIALIZE_WG",
            "POCL_BITCODE_FINALIZER",
            "POCL_FORCE_PARALLEL_OUTER_LOOP",
            "POCL_FULL_REPLICATION_THRESHOLD",
            "POCL_IGNORE_CL_STD",
            "POCL_KERNELLIB_NAME",
            "POCL_LLVM_ALWAYS_INLINE",
            "POCL_LLVM_CPU_NAME",
            "POCL_LLVM_MOVE_NONKERNELS",
            "POCL_PREGION_",
            "POCL_VECTORIZER_FORCE_",
            "POCL_VECTORIZER_PREFER_",
            "POCL_WILOOPS_",
            "POCL_WORK_GROUP_METHOD",
        ],
    ),
    (
        "Intel",
        &[
            "IGC_",
            "CL_CONFIG_",
            "NEOReadDebugKeys",
            "InjectApiBuildOptions",
            "InjectInternalBuildOptions",
            "OPENCL_PROGRAM_COMPILE_OPTIONS",
            "DISABLE_INFER_AS",
        ],
    ),
    ("AMD", &["AMD_OCL_BUILD_OPTIONS", "AMD_OCL_LINK_OPTIONS"]),
    ("Clover", &["CLOVER_EXTRA_"]),
    ("rusticl", &["RUSTICL_FEATURES"]),
];

/// Those of the device's compiler variables that are set, in the order of their names.
pub(super) fn compiler_variables(info: &DeviceInfo) -> Vec<(OsString, OsString)> {
    let own = COMPILER_VARIABLES.iter().filter(|(word, _)| info.platform.contains(word));
    let starts: Vec<&str> = own.flat_map(|(_, starts)| starts.iter().copied()).collect();
    let matters = |name: &OsString| starts.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()));
    let mut set: Vec<(OsString, OsString)> = std::env::vars_os().filter(|(name, _)| matters(name)).collect();
    set.sort();
    set
}

impl Target {
    pub fn new(context: cl::Context, index: usize) -> Self {
        let target = Self { context: Arc::new(context), index, disk_key: OnceLock::new() };
        // The first call notes the settings, as soon after the driver's start as possible.
        target.has_first_settings();
        target
    }

    /// Whether the compiler's settings are still those that this process first saw for the platform.
    /// A driver may read them once or at every build, so after a change no key can be trusted.
    pub(super) fn has_first_settings(&self) -> bool {
        type CompilerSettings = (Vec<(OsString, OsString)>, Option<Vec<u8>>);
        static FIRST: Mutex<BTreeMap<String, CompilerSettings>> = Mutex::new(BTreeMap::new());
        // Intel's CPU runtime prefers a settings file in the working folder to its own.
        let file = self.info().platform.contains("Intel").then(|| std::fs::read("cl.cfg").ok());
        let now = (compiler_variables(self.info()), file.flatten());
        *lock(&FIRST).entry(self.info().platform.clone()).or_insert_with(|| now.clone()) == now
    }

    #[inline]
    pub fn info(&self) -> &DeviceInfo {
        &self.context.device.info
    }

    /// The start of every key in the memory cache, which serves only this context and device.
    pub(super) fn memory_key(&self) -> KeyBuilder {
        let handles =
            [self.context.raw(), self.context.device.raw()].map(|handle| (handle as usize).to_le_bytes());
        KeyBuilder::default().field(handles.as_flattened())
    }

    /// The start of every key in the disk cache, if the driver can be identified.
    pub(super) fn disk_key(&self) -> Option<KeyBuilder> {
        if !self.has_first_settings() {
            log::info!("the cache is not used, because the settings of the driver's compiler have changed");
            return None;
        }
        if let Some(known) = self.disk_key.get() {
            return known.clone();
        }
        let key = match cl::driver_identity(&self.context.device) {
            Ok(identity) => {
                let start = description(self.info()).field(identity);
                let variables = compiler_variables(self.info()).into_iter();
                Some(
                    variables
                        .fold(start, |key, (name, value)| key.field(name.as_bytes()).field(value.as_bytes())),
                )
            }
            Err(error) if Passing::of(&error).is_some() => return None,
            Err(error) => {
                let device = escape(&self.info().name);
                log::warn!("the cache is not used for {device}: its driver cannot be identified ({error})");
                None
            }
        };
        self.disk_key.get_or_init(|| key).clone()
    }
}
