//! Every way in which one driver is treated differently from another. Passes run in this order.

use rspirv::spirv::Capability;

use super::drivers::*;
use super::quirk::{Effect, Policy, Quirk};
use crate::cl::{DEVICE_ADDRESSES, Feature};
use crate::spirv::KernelInfo;
use crate::spirv::conventions::has_our_warps;
use crate::spirv::passes::*;

const UNTYPED_POINTERS: &str = "SPV_KHR_untyped_pointers";
const REFUSED: &str = "nothing: the module is refused before its build";

pub(super) static QUIRKS: &[Quirk] = &[
    Quirk::pass(kernel_aliases::PASS, INTEL),
    Quirk::pass(
        link_once::PASS,
        Drivers("those without cl_khr_spirv_linkonce_odr", |device| !device.has("cl_khr_spirv_linkonce_odr")),
    ),
    Quirk::pass(non_uniform_version::PASS, ALL),
    Quirk::pass(metadata_variables::PASS, ALL),
    Quirk::pass(
        printf_strings::PASS,
        Drivers("those without cl_ext_relaxed_printf_address_space", |device| {
            !device.has("cl_ext_relaxed_printf_address_space")
        }),
    ),
    Quirk::pass(
        long_composites::PASS,
        Drivers("Intel's CPU runtime and PoCL", |device| is_intel_cpu(device) || device.is_pocl()),
    ),
    Quirk::pass(
        warps_in_step::PASS,
        Drivers("Intel", |device| device.platform.contains("Intel") && device.subgroup_sizes.contains(&32)),
    ),
    Quirk::pass(access_attributes::PASS, MALI),
    Quirk::pass(subgroup_size::PASS, MALI),
    Quirk::pass(
        plain_kernel_names::PASS,
        Drivers("PowerVR", |device| device.name.contains("PowerVR") || device.vendor.contains("Imagination")),
    ),
    Quirk::pass(path_kernel_names::PASS, POCL),
    Quirk::pass(repeated_names::PASS, ALL),
    Quirk::pass(debug_info::PASS, STRICT),
    Quirk::pass(block_order::PASS, STRICT),
    Quirk::pass(repeated_parents::PASS, STRICT),
    Quirk::pass(loop_merges::PASS, STRICT),
    Quirk::pass(forward_pointers::PASS, STRICT),
    Quirk::pass(repeated_decorations::PASS, STRICT),
    Quirk::pass(built_in_inputs::PASS, STRICT),
    Quirk::pass(sampler_variables::PASS, STRICT),
    Quirk::pass(string_variables::PASS, WITHOUT_VARIABLES),
    Quirk::pass(work_item_imports::PASS, STRICT),
    Quirk::pass(printf_import::PASS, STRICT),
    Quirk::pass(
        printf_floats::PASS,
        Drivers("strict ones without doubles", |device| {
            is_strict(device) && !device.supports(Feature::Doubles)
        }),
    ),
    Quirk::pass(
        printf_choices::PASS,
        Drivers("all but Intel's", |device| is_strict(device) || device.is_pocl()),
    ),
    Quirk::pass(printf_letters::PASS, RUSTICL),
    Quirk::pass(integer_widths::PASS, ALL),
    Quirk::pass(narrow_atomics::PASS, ALL),
    Quirk::pass(bool_arguments::PASS, STRICT),
    Quirk::pass(packed_arguments::PASS, RUSTICL),
    Quirk::pass(variable_table::PASS, WITHOUT_VARIABLES),
    Quirk::pass(unread_variables::PASS, WITHOUT_VARIABLES),
    Quirk::pass(demote_doubles::PASS, Drivers("none, unless it is named", |_| false)),
    Quirk::pass(unreached_code::PASS, STRICT),
    Quirk::pass(
        generic_pointers::PASS,
        Drivers("those without the generic address space", |device| !device.generic_pointers),
    ),
    Quirk::pass(inline_for_subgroups::PASS, INTEL_CPU),
    Quirk::pass(
        local_warps::PASS,
        Drivers(
            "those without sound subgroups of 32, and Intel's CPU runtime where it needs that",
            |device| !has_sound_warps(device) || is_intel_cpu(device),
        ),
    ),
    Quirk::pass(early_returns::PASS, ALL),
    Quirk::pass(single_barriers::PASS, INTEL_CPU),
    Quirk::pass(
        arena_arguments::PASS,
        Drivers("those with neither SVM nor buffer addresses", |device| {
            !device.has_svm() && !device.has(DEVICE_ADDRESSES)
        }),
    ),
    Quirk::pass(integer_swaps::PASS, ZINK),
    Quirk::pass(local_in_callees::PASS, POCL),
    Quirk::pass(inline_functions::PASS, RUSTICL),
    Quirk::pass(hints::PASS, STRICT),
    Quirk::pass(unused_capabilities::PASS, STRICT),
    Quirk::pass(version::PASS, STRICT),
    Quirk::pass(declarations::PASS, STRICT),
    Quirk {
        name: "mesa-capabilities",
        drivers: Drivers("Rusticl, unless it has cl_khr_spirv_queries", |device| {
            is_rusticl(device) && device.spirv_extensions.is_none()
        }),
        reason: "it aborts the process on a capability that it has no code for",
        rewrite: REFUSED,
        effect: Effect::RefuseModule(capability_unknown_to_mesa),
    },
    Quirk {
        name: "mesa-constructs",
        drivers: RUSTICL,
        reason: "it aborts the process on what the quirks above could not mend, and on recursion",
        rewrite: REFUSED,
        effect: Effect::RefuseModule(|module, _| {
            module.construct_beyond_mesa().or_else(|| module.recursion())
        }),
    },
    Quirk {
        name: "mesa-doubles",
        drivers: Drivers("Mesa for Mali and Adreno", crashes_on_doubles),
        reason: "its compiler crashes on doubles",
        rewrite: REFUSED,
        effect: Effect::RefuseModule(|module, _| {
            module.declares(Capability::Float64).then(|| "it uses doubles, which the device lacks".to_owned())
        }),
    },
    Quirk {
        name: "unsupported-kernels",
        drivers: Drivers(
            "all but Intel's CPU runtime, PoCL, and Mesa for other GPUs than Mali",
            lacks_what_it_says,
        ),
        reason: "one kernel that needs doubles, halves, 64-bit atomics or subgroups would fail its whole module",
        rewrite: "nothing in the others: a kernel that needs what the device lacks is left out, and refused at launch",
        effect: Effect::Policy(Policy::LeaveOutUnsupported),
    },
    Quirk {
        name: "unknown-extensions",
        drivers: INTEL_CPU,
        reason: "it exits on an extension that its translator does not know",
        rewrite: REFUSED,
        effect: Effect::RefuseModule(extension_unknown_to_intel),
    },
    Quirk {
        name: "untyped-pointers",
        drivers: Drivers("PoCL, unless it lists the extension", |device| {
            device.is_pocl() && !extensions_of(device).iter().any(|name| name == UNTYPED_POINTERS)
        }),
        reason: "it crashes on them",
        rewrite: REFUSED,
        effect: Effect::RefuseModule(|module, _| {
            module.has_extension(UNTYPED_POINTERS).then(|| format!("it uses {UNTYPED_POINTERS}"))
        }),
    },
    Quirk {
        name: "untyped-structs",
        drivers: ALL,
        reason: "with untyped pointers a struct argument has no size, and drivers take it for a pointer",
        rewrite: "nothing: the kernels that have such an argument are refused at launch",
        effect: Effect::RefuseKernels {
            concerned: |module| {
                let takes_one =
                    |kernel: &KernelInfo| kernel.arguments().iter().any(|argument| argument.is_unsized_value);
                module.kernels().iter().map(takes_one).collect()
            },
            because: "it takes a struct by value whose size the module does not give; translate it without SPV_KHR_untyped_pointers",
        },
    },
    Quirk {
        name: "function-pointers",
        drivers: POCL,
        reason: "a call through a function pointer builds, runs and gives 0",
        rewrite: "nothing: the kernels that make such a call are refused at launch",
        effect: Effect::RefuseKernels {
            concerned: |module| module.kernels_reaching(|node| node.calls_pointer),
            because: "it calls through a function pointer, which this driver computes wrongly; call the functions directly",
        },
    },
    Quirk {
        name: "zink-double-maths",
        drivers: Drivers("Zink on the CPU, unless it has doubles", |device| {
            is_zink(device) && device.name.contains("llvmpipe") && !device.supports(Feature::Doubles)
        }),
        reason: "it computes with doubles without saying so, and crashes at the launch of a kernel that takes their logarithm or the like",
        rewrite: "nothing: such kernels are refused at launch",
        effect: Effect::RefuseKernels {
            concerned: |module| module.kernels_with_double_maths(),
            because: "it calls a maths function on doubles, which the device lacks; use float",
        },
    },
    Quirk {
        name: "unsound-warps",
        drivers: POCL,
        reason: "its subgroup functions compute wrongly in a branch, in a partial subgroup, and beside a barrier",
        rewrite: "nothing: the kernels from spvload-hipcc whose warp functions local-warps did not replace are refused at launch",
        effect: Effect::RefuseKernels {
            // Other compilers' kernels were written and tried for the drivers that they run on.
            concerned: |module| {
                if has_our_warps(module) {
                    module.kernels_reaching(|node| node.uses_subgroups)
                } else {
                    Vec::new()
                }
            },
            because: "it calls a warp function, which this driver may compute wrongly; use another driver",
        },
    },
    Quirk {
        name: "ignored-subgroup-size",
        drivers: RUSTICL,
        reason: "it runs a kernel at its own subgroup size, whatever the kernel asks for",
        rewrite: "nothing: a kernel whose warp functions would get another size is refused at launch",
        effect: Effect::Policy(Policy::CheckSubgroupSize),
    },
    Quirk {
        name: "empty-local-memory",
        drivers: INTEL_CPU,
        reason: "local memory is on its stack, so a kernel that uses some and is given none crashes the process",
        rewrite: "nothing in the module: a local argument of no bytes gets half of what is left",
        effect: Effect::Policy(Policy::FillEmptyLocal),
    },
    Quirk {
        name: "stale-headers",
        drivers: Drivers("all but Intel's CPU runtime and PoCL", |device| {
            !is_intel_cpu(device) && !device.is_pocl()
        }),
        reason: "its own cache may answer a build of OpenCL C with a binary that was made from older headers",
        rewrite: "nothing in the source: the options get a macro whose name is a hash of the headers",
        effect: Effect::Policy(Policy::SaltOptions),
    },
    Quirk {
        name: "late-compiler",
        drivers: POCL,
        reason: "it compiles each kernel at its first launch, so a build in parts only costs more",
        rewrite: "nothing in the module: parallel builds are made whole",
        effect: Effect::Policy(Policy::BuildWhole),
    },
    Quirk {
        name: "uncompiled-binaries",
        drivers: RUSTICL,
        reason: "its binaries hold SPIR-V, so the host would compile again what a worker has built",
        rewrite: "nothing in the module: the parts of a parallel build are built on the host's threads",
        effect: Effect::Policy(Policy::BuildOnThreads),
    },
    Quirk {
        name: "slow-binaries",
        drivers: POCL,
        reason: "it compiles every kernel to hand over a binary, which can cost 140 times the build",
        rewrite: "nothing in the module: only verify and warm-ups fill the cache",
        effect: Effect::Policy(Policy::StoreOnlyToWarm),
    },
    Quirk {
        name: "binary-spoils-variables",
        drivers: POCL,
        reason: "a program whose binary is fetched before its first launch never initialises its variables",
        rewrite: "nothing in the module: a program made from that binary is used instead",
        effect: Effect::Policy(Policy::ReloadAfterFetch),
    },
];
