//! A device in a context, as something to build for.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex, OnceLock};

use super::compiler_settings::{Setting, compiler_settings};
use crate::cache::KeyBuilder;
use crate::cl::{self, DeviceInfo};
use crate::error::Passing;
use crate::sync::lock;
use crate::text::escape;

pub struct Target {
    pub context: Arc<cl::Context>,
    /// The device's number, for the names of dumped files.
    pub index: usize,
    disk_key: OnceLock<Option<DiskKeys>>,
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

/// How the keys of a device's disk entries start.
#[derive(Clone)]
pub(super) struct DiskKeys {
    pub current: KeyBuilder,
    /// Earlier releases also hashed some settings that change no code.
    pub former: KeyBuilder,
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
        type CompilerSettings = (Vec<Setting>, Option<Vec<u8>>);
        static FIRST: Mutex<BTreeMap<String, CompilerSettings>> = Mutex::new(BTreeMap::new());
        // Intel's CPU runtime prefers a settings file in the working folder to its own.
        let file = self.info().platform.contains("Intel").then(|| std::fs::read("cl.cfg").ok());
        let mut now = (compiler_settings(self.info()), file.flatten());
        now.0.retain(|setting| !setting.is_harmless);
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

    /// There are none if the driver cannot be identified.
    pub(super) fn disk_keys(&self) -> Option<DiskKeys> {
        if !self.has_first_settings() {
            log::info!("the cache is not used, because the settings of the driver's compiler have changed");
            return None;
        }
        if let Some(known) = self.disk_key.get() {
            return known.clone();
        }
        let key = match cl::driver_identity(&self.context.device) {
            Ok(identity) => {
                let (start, settings) =
                    (description(self.info()).field(identity), compiler_settings(self.info()));
                let add = |key: KeyBuilder, setting: &Setting| {
                    key.field(setting.name.as_bytes()).field(setting.value.as_bytes())
                };
                Some(DiskKeys {
                    current: settings.iter().filter(|setting| !setting.is_harmless).fold(start.clone(), add),
                    former: settings.iter().fold(start, add),
                })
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
