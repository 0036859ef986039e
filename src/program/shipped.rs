//! A module as it is found in what people ship, with what its own runtime would do to it.

use std::collections::HashSet;

use rspirv::spirv::Capability;

use super::needs::EXPLICIT_SIMD;
use super::prepared;
use super::quirks;
use super::source::{NamedModule, refused};
use crate::cl::{DeviceInfo, Feature};
use crate::container::Sycl;
use crate::error::{Cause, Diagnosis, Error, Result};
use crate::spirv::Spirv;

/// SYCL's numbers for two of its aspects. The numbers of later ones differ between its releases.
const HALVES: u32 = 5;
const DOUBLES: u32 = 6;
const ATOMICS_64: [u32; 2] = [27, 28];
const OF_DEVICE_LIBRARY: &str = "__devicelib_";

/// What a search of a file turns up.
pub enum Finding {
    Module(Box<Shipped>),
    /// The bytes of a [recording](super::recording).
    Recording(Vec<u8>),
}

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
    features: Vec<Feature>,
    has_explicit_simd: bool,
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
        let features = [
            (Feature::Halves, aspects.contains(&HALVES)),
            (Feature::Doubles, aspects.contains(&DOUBLES)),
            (
                Feature::Atomics64,
                ATOMICS_64.iter().any(|aspect| aspects.contains(aspect))
                    && spirv.declares(Capability::Int64Atomics),
            ),
        ];
        let has_explicit_simd = spirv.has_extension(EXPLICIT_SIMD);
        let requirements = Requirements {
            features: features
                .into_iter()
                .filter_map(|(feature, is_required)| is_required.then_some(feature))
                .collect(),
            has_explicit_simd,
            // Explicit SIMD asks for subgroups of 1, which no device lists.
            subgroup_size: subgroup_size.filter(|_| !has_explicit_simd),
            wants_library_files,
        };
        let named = |bytes: Vec<u8>| {
            Ok(("another of its file's images".to_owned(), Spirv::parse(bytes).map_err(refused)?))
        };
        let libraries = libraries.into_iter().map(named).collect::<Result<_>>()?;
        Ok(Self { spirv, libraries, requirements, entries })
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
        self.features.is_empty() && !self.has_explicit_simd && self.subgroup_size.is_none()
    }

    /// Whether the runtime defines this import, from files of its own.
    pub fn is_supplied(&self, symbol: &str) -> bool {
        self.wants_library_files && symbol.starts_with(OF_DEVICE_LIBRARY)
    }

    /// What keeps the runtime from loading the image on this device.
    pub fn unmet_by(&self, device: &DeviceInfo) -> Vec<String> {
        let lacking = self.features.iter().filter(|&&feature| !device.supports(feature));
        let mut unmet: Vec<String> = lacking.map(Feature::to_string).collect();
        if self.has_explicit_simd && !quirks::is_intel_gpu(device) {
            unmet.push("Intel's explicit SIMD".to_owned());
        }
        if let Some(size) = self.subgroup_size {
            let sizes = &device.subgroup_sizes;
            if !device.subgroups || !sizes.is_empty() && !sizes.contains(&(size as usize)) {
                unmet.push(format!("subgroups of {size}"));
            }
        }
        unmet
    }
}
