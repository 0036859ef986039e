//! A module as one device gets it: with the device library linked, quirks applied, and cut into
//! the parts that are built. Making a plan calls no driver.

use std::sync::Arc;

use super::{Prepared, Settings, device_library, prepared, quirks};
use crate::cl::DeviceInfo;
use crate::error::{Error, ErrorKind, Result};
use crate::spirv::Spirv;
use crate::spirv::rewrite::{RewriteError, Slicer};
use crate::text::escape;

/// How much is built when a kernel is first used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BuildMode {
    /// The whole module. If any kernel fails, all do.
    #[default]
    Module,
    /// Only what the kernel reaches. It fails only with kernels that it shares variables with.
    Kernel,
}

/// Kernels keep their positions through every rewrite.
pub struct Plan {
    /// The module before it was adapted to the device. Its kernels have the names that the host knows.
    pub prepared: Arc<Prepared>,
    adapted: Arc<Spirv<'static>>,
    /// The kernels of each part.
    pub(super) parts: Vec<Vec<usize>>,
    /// For each kernel, its part and its position there.
    pub(super) places: Vec<(usize, usize)>,
    /// Absent where the one part is the whole module.
    slicer: Option<Slicer>,
    pub(super) quirks: Vec<&'static str>,
    pub(super) options: String,
    pub(super) link_log: String,
}

impl Plan {
    pub fn new(prepared: Arc<Prepared>, device: &DeviceInfo, settings: &Settings) -> Result<Self> {
        check_device(&prepared.spirv, device)?;
        let mut link_log = prepared.link_log.clone();
        let mut adapted = prepared.spirv.clone();

        let supplied = device_library::parts_needed(&adapted, device);
        if !supplied.is_empty() {
            adapted = Arc::new(prepared::link(&adapted, &supplied, &mut link_log)?);
        }
        let quirks = settings.quirks.rewrites_for(device, &adapted);
        if !quirks.is_empty() {
            adapted = Arc::new(quirks::apply(&quirks, &adapted)?);
        }

        let slicer = match settings.mode {
            BuildMode::Module => None,
            BuildMode::Kernel => slicer_for(&adapted, &prepared.name),
        };
        let count = adapted.kernels().len();
        let parts = if slicer.is_some() { adapted.kernel_groups() } else { vec![(0..count).collect()] };
        let mut places = vec![(0, 0); count];
        for (part, kernels) in parts.iter().enumerate() {
            for (position, &kernel) in kernels.iter().enumerate() {
                places[kernel] = (part, position);
            }
        }
        Ok(Self {
            adapted,
            parts,
            places,
            slicer,
            quirks: quirks.iter().map(|quirk| quirk.name()).collect(),
            options: options(device, &[&settings.options, &prepared.options]),
            link_log,
            prepared,
        })
    }

    /// Whether kernels lost the subgroup size that they ask for.
    pub fn dropped_subgroup_sizes(&self) -> bool {
        self.quirks.contains(&quirks::SUBGROUP_SIZE)
    }

    pub fn is_sliced(&self) -> bool {
        self.slicer.is_some()
    }

    /// What the driver gets for a part.
    pub(super) fn spirv_of(&self, part: usize) -> Result<Arc<Spirv<'static>>> {
        let Some(slicer) = &self.slicer else { return Ok(self.adapted.clone()) };
        match slicer.slice(&self.parts[part]) {
            Ok(slice) => Ok(Arc::new(slice)),
            Err(why) => Err(Error::new(
                ErrorKind::InvalidImage,
                format!("a kernel cannot be cut out, because {why}; build whole modules"),
            )),
        }
    }
}

fn slicer_for(module: &Spirv<'_>, name: &str) -> Option<Slicer> {
    Slicer::new(module).inspect_err(|why| log::info!("{} is built whole, because {why}", escape(name))).ok()
}

fn check_device(spirv: &Spirv<'_>, device: &DeviceInfo) -> Result<()> {
    let (module_bits, device_bits) = (spirv.address_bits(), device.address_bits);
    let refusal = if device.spirv.is_none() {
        format!("the driver ({}) takes no SPIR-V; use another device, or a newer driver", device.platform)
    } else if module_bits != device_bits {
        format!(
            "this is a {module_bits}-bit module, and the device is {device_bits}-bit; compile for spirv{device_bits}"
        )
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::NoBinaryForGpu, refusal))
}

/// Without the device's language version, Intel cannot find its own built-ins for generic pointers.
fn options(device: &DeviceInfo, extra: &[&str]) -> String {
    let mut options: Vec<&str> = Vec::new();
    if !extra.iter().any(|given| given.contains("-cl-std=")) {
        match device.opencl_version() {
            (3.., _) => options.push("-cl-std=CL3.0"),
            (2, _) => options.push("-cl-std=CL2.0"),
            _ => {}
        }
    }
    options.extend(extra.iter().map(|given| given.trim()).filter(|given| !given.is_empty()));
    options.join(" ")
}

/// The slices that per-kernel builds would hand to a driver that needs no quirk.
pub fn slices(module: &Spirv<'_>) -> Result<Vec<Spirv<'static>>, RewriteError> {
    let slicer = Slicer::new(module)?;
    module.kernel_groups().iter().map(|group| slicer.slice(group)).collect()
}
