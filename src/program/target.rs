//! A device in a context, as something to build for.

use std::sync::{Arc, OnceLock};

use crate::cache::KeyBuilder;
use crate::cl::{self, DeviceInfo};
use crate::error::Passing;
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

impl Target {
    pub fn new(context: cl::Context, index: usize) -> Self {
        Self { context: Arc::new(context), index, disk_key: OnceLock::new() }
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
        if let Some(known) = self.disk_key.get() {
            return known.clone();
        }
        let key = match cl::driver_identity(&self.context.device) {
            Ok(identity) => Some(description(self.info()).field(identity)),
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
