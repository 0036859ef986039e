//! Rewrites that steer round known driver bugs, chosen by the device met at run time.

use rspirv::spirv::Capability;

use crate::cl::DeviceInfo;
use crate::loader::conventions;
use crate::spirv::Spirv;
use crate::spirv::rewrite::{Draft, RELAXED_PRINTF};
use crate::{Device, Error, ErrorKind, Result};

const NON_UNIFORM: std::ops::RangeInclusive<u32> =
    Capability::GroupNonUniform as u32..=Capability::GroupNonUniformQuad as u32;

const OLD_LONG_COMPOSITES: &str = "SPV_INTEL_long_constant_composite";

pub(super) const SUBGROUP_SIZE: &str = "subgroup-size";

/// A rewrite that some drivers need.
#[derive(Debug)]
pub struct Quirk {
    name: &'static str,
    drivers: &'static str,
    reason: &'static str,
    rewrite: &'static str,
    is_for: fn(&DeviceInfo) -> bool,
    /// Whether it could change the module. One that needs no quirk reaches the driver as it is.
    pub(super) concerns: fn(&Spirv<'_>) -> bool,
    pub(super) apply: fn(&mut Draft, &Spirv<'_>),
}

fn is_mali(device: &DeviceInfo) -> bool {
    device.name.contains("Mali") || device.name.contains("Immortalis")
}

fn is_mangled(kernel: &str) -> bool {
    kernel.starts_with("_Z")
}

fn is_path(kernel: &str) -> bool {
    kernel.contains('/') || matches!(kernel, "" | "." | "..")
}

static QUIRKS: [Quirk; 10] = [
    Quirk {
        name: "kernel-aliases",
        drivers: "Intel",
        reason: "a kernel is renamed, or its arguments are doubled, when an export shares its name",
        rewrite: "drop each OpName and export that equals an entry point's name",
        is_for: |device| device.platform.contains("Intel"),
        concerns: |module| {
            module.nodes().iter().any(|node| module.kernel_index(&module.name_of(node)).is_some())
        },
        apply: |draft, _| draft.drop_kernel_aliases(),
    },
    Quirk {
        name: "link-once",
        drivers: "those without cl_khr_spirv_linkonce_odr",
        reason: "they may refuse the extension that inline functions and templates use",
        rewrite: "make LinkOnceODR definitions internal",
        is_for: |device| !device.has("cl_khr_spirv_linkonce_odr"),
        concerns: |module| module.extensions().iter().any(|name| name == "SPV_KHR_linkonce_odr"),
        apply: |draft, _| draft.drop_link_once(),
    },
    Quirk {
        name: "non-uniform-version",
        drivers: "all",
        reason: "translators emit GroupNonUniform in modules older than the 1.3 that it needs",
        rewrite: "raise the version to 1.3",
        is_for: |_| true,
        concerns: |module| module.version() < (1, 3) && module.has_capability_in(&NON_UNIFORM),
        apply: |draft, _| draft.raise_version(3),
    },
    Quirk {
        name: "metadata-variables",
        drivers: "all",
        reason: "chipStar's notes to the runtime are program-scope variables, which some drivers lack",
        rewrite: "remove them once they have been read",
        is_for: |_| true,
        concerns: |module| conventions::notes(module).next().is_some(),
        apply: |draft, module| draft.drop_variables(conventions::notes(module)),
    },
    Quirk {
        name: "printf-strings",
        drivers: "those without cl_ext_relaxed_printf_address_space",
        reason: "their printf takes strings only from constant memory, and clang's HIP puts them elsewhere",
        rewrite: "pass copies of the literals in constant memory, with %ll and %z as %l",
        is_for: |device| !device.has("cl_ext_relaxed_printf_address_space"),
        concerns: |module| module.extensions().iter().any(|name| name == RELAXED_PRINTF),
        apply: |draft, _| draft.move_printf_strings(),
    },
    Quirk {
        name: "long-composites",
        drivers: "Intel's CPU runtime and PoCL",
        reason: "they exit or crash on the old name of the extension for initialisers of over 65,532 elements",
        rewrite: "call it SPV_INTEL_long_composites",
        is_for: |device| device.platform == "Intel(R) OpenCL" || device.is_pocl(),
        concerns: |module| module.extensions().iter().any(|name| name == OLD_LONG_COMPOSITES),
        apply: |draft, _| draft.rename_extension(OLD_LONG_COMPOSITES, "SPV_INTEL_long_composites"),
    },
    Quirk {
        name: "access-attributes",
        drivers: "Arm Mali",
        reason: "the driver refuses valid modules that have them",
        rewrite: "drop the NoWrite and NoReadWrite parameter attributes",
        is_for: is_mali,
        concerns: |_| true,
        apply: |draft, _| draft.drop_access_attributes(),
    },
    Quirk {
        name: SUBGROUP_SIZE,
        drivers: "Arm Mali",
        reason: "the driver refuses the SubgroupDispatch capability",
        rewrite: "drop it with SubgroupSize, and refuse a kernel whose warp functions then get another size",
        is_for: is_mali,
        concerns: |module| module.declares(Capability::SubgroupDispatch),
        apply: |draft, _| draft.drop_subgroup_dispatch(),
    },
    Quirk {
        name: "plain-kernel-names",
        drivers: "PowerVR",
        reason: "the driver demangles kernel names, so overloads collide and none is found",
        rewrite: "give mangled kernels plain names, and map them back",
        is_for: |device| device.name.contains("PowerVR") || device.vendor.contains("Imagination"),
        concerns: |module| module.kernels().iter().any(|kernel| is_mangled(kernel.name())),
        apply: |draft, _| draft.give_kernels_plain_names(is_mangled),
    },
    Quirk {
        name: "path-kernel-names",
        drivers: "PoCL",
        reason: "a kernel's name becomes a file name, so one with a slash is queued and never runs",
        rewrite: "give such kernels plain names, and map them back",
        is_for: DeviceInfo::is_pocl,
        concerns: |module| module.kernels().iter().any(|kernel| is_path(kernel.name())),
        apply: |draft, _| draft.give_kernels_plain_names(is_path),
    },
];

impl Quirk {
    /// Every quirk, in the order in which they are applied.
    pub fn all() -> &'static [Self] {
        &QUIRKS
    }

    /// The name that switches it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The drivers that it is on for, in words.
    pub fn drivers(&self) -> &'static str {
        self.drivers
    }

    /// What goes wrong without it.
    pub fn reason(&self) -> &'static str {
        self.reason
    }

    /// What it changes.
    pub fn rewrite(&self) -> &'static str {
        self.rewrite
    }

    /// Whether it is on for a device unless it is switched off.
    pub fn is_default_for(&self, device: &Device) -> bool {
        (self.is_for)(device.info())
    }
}

/// For each quirk, whether the user has forced it on or off.
pub(crate) struct QuirkChoice([Option<bool>; QUIRKS.len()]);

impl QuirkChoice {
    pub fn parse(list: &str, origin: &str) -> Result<Self> {
        let mut forced = [None; QUIRKS.len()];
        for item in list.split([',', ' ']).filter(|item| !item.is_empty()).map(str::to_ascii_lowercase) {
            let (on, name) = (!item.starts_with('-'), item.trim_start_matches(['-', '+']));
            match (name, QUIRKS.iter().position(|quirk| quirk.name == name)) {
                ("all", _) => forced.fill(Some(on)),
                ("none", _) => forced.fill(Some(false)),
                (_, Some(index)) => forced[index] = Some(on),
                (_, None) => {
                    let known: Vec<&str> = QUIRKS.iter().map(Quirk::name).collect();
                    let message = format!(
                        "{origin} names {name:?}, which is no quirk; choose from all, none, {}",
                        known.join(", ")
                    );
                    return Err(Error::new(ErrorKind::InvalidValue, message));
                }
            }
        }
        Ok(Self(forced))
    }

    pub fn for_device(&self, device: &DeviceInfo) -> impl Iterator<Item = &'static Quirk> {
        let chosen = QUIRKS
            .iter()
            .zip(self.0)
            .filter(|(quirk, forced)| forced.unwrap_or_else(|| (quirk.is_for)(device)));
        chosen.map(|(quirk, _)| quirk)
    }
}
