//! Every way in which one driver is treated differently from another, each with its reason.

use rspirv::spirv::Capability;

use super::{Effect, Policy, Quirk, SUBGROUP_SIZE};
use crate::cl::DeviceInfo;
use crate::spirv::conventions::note_variables;
use crate::spirv::rewrite::RELAXED_PRINTF;

const NON_UNIFORM: std::ops::RangeInclusive<u32> =
    Capability::GroupNonUniform as u32..=Capability::GroupNonUniformQuad as u32;

const OLD_LONG_COMPOSITES: &str = "SPV_INTEL_long_constant_composite";

fn is_mali(device: &DeviceInfo) -> bool {
    device.name.contains("Mali") || device.name.contains("Immortalis")
}

fn is_mangled(kernel: &str) -> bool {
    kernel.starts_with("_Z")
}

fn is_path(kernel: &str) -> bool {
    kernel.contains('/') || matches!(kernel, "" | "." | "..")
}

pub(super) static QUIRKS: &[Quirk] = &[
    Quirk {
        name: "kernel-aliases",
        drivers: "Intel",
        reason: "a kernel is renamed, or its arguments are doubled, when an export shares its name",
        rewrite: "drop each OpName and export that equals an entry point's name",
        is_for: |device| device.platform.contains("Intel"),
        effect: Effect::Rewrite {
            concerns: |module| {
                module.nodes().iter().any(|node| module.kernel_index(&module.name_of(node)).is_some())
            },
            apply: |draft, _| draft.drop_kernel_aliases(),
        },
    },
    Quirk {
        name: "link-once",
        drivers: "those without cl_khr_spirv_linkonce_odr",
        reason: "they may refuse the extension that inline functions and templates use",
        rewrite: "make LinkOnceODR definitions internal",
        is_for: |device| !device.has("cl_khr_spirv_linkonce_odr"),
        effect: Effect::Rewrite {
            concerns: |module| module.extensions().iter().any(|name| name == "SPV_KHR_linkonce_odr"),
            apply: |draft, _| draft.drop_link_once(),
        },
    },
    Quirk {
        name: "non-uniform-version",
        drivers: "all",
        reason: "translators emit GroupNonUniform in modules older than the 1.3 that it needs",
        rewrite: "raise the version to 1.3",
        is_for: |_| true,
        effect: Effect::Rewrite {
            concerns: |module| module.version() < (1, 3) && module.has_capability_in(&NON_UNIFORM),
            apply: |draft, _| draft.raise_version(3),
        },
    },
    Quirk {
        name: "metadata-variables",
        drivers: "all",
        reason: "chipStar's notes to the runtime are program-scope variables, which some drivers lack",
        rewrite: "remove them once they have been read",
        is_for: |_| true,
        effect: Effect::Rewrite {
            concerns: |module| note_variables(module).next().is_some(),
            apply: |draft, module| draft.drop_variables(note_variables(module).map(|node| node.id)),
        },
    },
    Quirk {
        name: "printf-strings",
        drivers: "those without cl_ext_relaxed_printf_address_space",
        reason: "their printf takes strings only from constant memory, and clang's HIP puts them elsewhere",
        rewrite: "pass copies of the literals in constant memory, with %ll and %z as %l",
        is_for: |device| !device.has("cl_ext_relaxed_printf_address_space"),
        effect: Effect::Rewrite {
            concerns: |module| module.extensions().iter().any(|name| name == RELAXED_PRINTF),
            apply: |draft, _| draft.move_printf_strings(),
        },
    },
    Quirk {
        name: "long-composites",
        drivers: "Intel's CPU runtime and PoCL",
        reason: "they exit or crash on the old name of the extension for initialisers of over 65,532 elements",
        rewrite: "call it SPV_INTEL_long_composites",
        is_for: |device| device.platform == "Intel(R) OpenCL" || device.is_pocl(),
        effect: Effect::Rewrite {
            concerns: |module| module.extensions().iter().any(|name| name == OLD_LONG_COMPOSITES),
            apply: |draft, _| draft.rename_extension(OLD_LONG_COMPOSITES, "SPV_INTEL_long_composites"),
        },
    },
    Quirk {
        name: "access-attributes",
        drivers: "Arm Mali",
        reason: "the driver refuses valid modules that have them",
        rewrite: "drop the NoWrite and NoReadWrite parameter attributes",
        is_for: is_mali,
        effect: Effect::Rewrite { concerns: |_| true, apply: |draft, _| draft.drop_access_attributes() },
    },
    Quirk {
        name: SUBGROUP_SIZE,
        drivers: "Arm Mali",
        reason: "the driver refuses the SubgroupDispatch capability",
        rewrite: "drop it with SubgroupSize, and refuse a kernel whose warp functions then get another size",
        is_for: is_mali,
        effect: Effect::Rewrite {
            concerns: |module| module.declares(Capability::SubgroupDispatch),
            apply: |draft, _| draft.drop_subgroup_dispatch(),
        },
    },
    Quirk {
        name: "plain-kernel-names",
        drivers: "PowerVR",
        reason: "the driver demangles kernel names, so overloads collide and none is found",
        rewrite: "give mangled kernels plain names, and map them back",
        is_for: |device| device.name.contains("PowerVR") || device.vendor.contains("Imagination"),
        effect: Effect::Rewrite {
            concerns: |module| module.kernels().iter().any(|kernel| is_mangled(kernel.name())),
            apply: |draft, _| draft.give_kernels_plain_names(is_mangled),
        },
    },
    Quirk {
        name: "path-kernel-names",
        drivers: "PoCL",
        reason: "a kernel's name becomes a file name, so one with a slash is queued and never runs",
        rewrite: "give such kernels plain names, and map them back",
        is_for: DeviceInfo::is_pocl,
        effect: Effect::Rewrite {
            concerns: |module| module.kernels().iter().any(|kernel| is_path(kernel.name())),
            apply: |draft, _| draft.give_kernels_plain_names(is_path),
        },
    },
    Quirk {
        name: "slow-binaries",
        drivers: "PoCL",
        reason: "it compiles every kernel to hand over a binary, which can cost 140 times the build",
        rewrite: "nothing in the module: only verify and warm-ups fill the cache",
        is_for: DeviceInfo::is_pocl,
        effect: Effect::Policy(Policy::StoreOnlyToWarm),
    },
    Quirk {
        name: "binary-spoils-variables",
        drivers: "PoCL",
        reason: "a program whose binary is fetched before its first launch never initialises its variables",
        rewrite: "nothing in the module: a program made from that binary is used instead",
        is_for: DeviceInfo::is_pocl,
        effect: Effect::Policy(Policy::ReloadAfterFetch),
    },
];
