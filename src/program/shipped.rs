//! A module as it is found in what people ship, with what its own runtime would do to it.

use std::collections::HashSet;

use super::prepared;
use super::quirks;
use super::source::{NamedModule, refused};
use crate::cl::{DeviceInfo, Feature};
use crate::container::Sycl;
use crate::error::{Cause, Diagnosis, Error, Result};
use crate::spirv::Spirv;

/// SYCL's numbers for the aspects that a device of ours can be asked about.
const ASPECTS: &[(u32, Feature)] = &[(5, Feature::Halves), (6, Feature::Doubles), (27, Feature::Atomics64)];
const ESIMD: u32 = 49;
const OF_DEVICE_LIBRARY: &str = "__devicelib_";

pub struct Shipped {
    pub spirv: Spirv<'static>,
    /// The other images of its file that SYCL's runtime links into it.
    pub libraries: Vec<NamedModule>,
    pub requirements: Requirements,
    /// The kernels that its host code will ask for.
    entries: Vec<String>,
}

/// What SYCL's runtime checks before it loads an image. Other modules have none.
#[derive(Clone, Default)]
pub struct Requirements {
    aspects: Vec<u32>,
    subgroup_size: Option<u32>,
    wants_library_files: bool,
}

impl From<Spirv<'static>> for Shipped {
    fn from(spirv: Spirv<'static>) -> Self {
        Self { spirv, libraries: Vec::new(), requirements: Requirements::default(), entries: Vec::new() }
    }
}

impl Shipped {
    pub(super) fn new(spirv: Spirv<'static>, sycl: Option<Sycl>) -> Result<Self> {
        let Some(Sycl { entries, aspects, subgroup_size, wants_library_files, libraries }) = sycl else {
            return Ok(spirv.into());
        };
        let named = |bytes: Vec<u8>| {
            Ok(("another of its file's images".to_owned(), Spirv::parse(bytes).map_err(refused)?))
        };
        let libraries = libraries.into_iter().map(named).collect::<Result<_>>()?;
        Ok(Self {
            spirv,
            libraries,
            requirements: Requirements { aspects, subgroup_size, wants_library_files },
            entries,
        })
    }

    /// The module as its runtime hands it to a driver. Fails if it lacks a kernel that the host code asks for.
    pub fn linked(self) -> Result<Spirv<'static>> {
        let Self { spirv, libraries, mut entries, .. } = self;
        entries.retain(|name| spirv.kernel_index(name).is_none());
        if !entries.is_empty() {
            let exports: HashSet<String> = spirv.exports().into_iter().collect();
            entries.retain(|name| !exports.contains(name));
        }
        if !entries.is_empty() {
            return Err(Error::diagnosed(Diagnosis {
                missing: entries,
                ..Diagnosis::new(Cause::NotInModule, "")
            }));
        }
        if libraries.is_empty() { Ok(spirv) } else { prepared::link(&spirv, &libraries, &mut String::new()) }
    }
}

impl Requirements {
    pub fn is_empty(&self) -> bool {
        self.aspects.is_empty() && self.subgroup_size.is_none()
    }

    /// Whether the runtime defines this import, from files of its own.
    pub fn is_supplied(&self, symbol: &str) -> bool {
        self.wants_library_files && symbol.starts_with(OF_DEVICE_LIBRARY)
    }

    /// What keeps the runtime from loading the image on this device.
    pub fn unmet_by(&self, device: &DeviceInfo) -> Vec<String> {
        let lacking = ASPECTS
            .iter()
            .filter(|(aspect, feature)| self.aspects.contains(aspect) && !device.supports(*feature));
        let mut unmet: Vec<String> = lacking.map(|(_, feature)| feature.to_string()).collect();
        // ESIMD asks for subgroups of 1, which no device lists.
        let is_esimd = self.aspects.contains(&ESIMD) || self.subgroup_size == Some(1);
        if is_esimd && !quirks::is_intel_gpu(device) {
            unmet.push("Intel's explicit SIMD".to_owned());
        }
        if let Some(size) = self.subgroup_size.filter(|_| !is_esimd) {
            let sizes = &device.subgroup_sizes;
            if !device.subgroups || !sizes.is_empty() && !sizes.contains(&(size as usize)) {
                unmet.push(format!("subgroups of {size}"));
            }
        }
        unmet
    }
}
