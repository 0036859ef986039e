//! Every way in which one driver is treated differently from another, each with its reason.

use rspirv::spirv::Capability;

use super::drivers::{
    STRICT, extension_unknown_to_intel, is_intel_cpu, is_mali, is_rusticl, is_strict, takes,
};
use super::{Apply, Effect, Policy, Quirk, SUBGROUP_SIZE, VARIABLE_TABLE};
use crate::cl::DeviceInfo;
use crate::spirv::KernelInfo;
use crate::spirv::conventions::{has_our_warps, kernels_in_step, note_variables};
use crate::spirv::rewrite::{self, RELAXED_PRINTF};

const NON_UNIFORM: std::ops::RangeInclusive<u32> =
    Capability::GroupNonUniform as u32..=Capability::GroupNonUniformQuad as u32;

const UNTYPED_POINTERS: &str = "SPV_KHR_untyped_pointers";
const OLD_LONG_COMPOSITES: &str = "SPV_INTEL_long_constant_composite";

/// For a rewrite that finds out by itself whether there is anything to change.
const fn mend(apply: Apply) -> Effect {
    Effect::Rewrite { concerns: |_| true, apply }
}

/// For a rewrite that counts as applied whenever it concerns the module.
fn always(rewrite: impl FnOnce()) -> rewrite::Result<bool> {
    rewrite();
    Ok(true)
}

fn is_mangled(kernel: &str) -> bool {
    kernel.starts_with("_Z")
}

fn is_path(kernel: &str) -> bool {
    kernel.contains('/') || matches!(kernel, "" | "." | "..")
}

/// These change a kernel's name, arguments or subgroup size, or take variables away.
pub(super) const NOTICEABLE: &[&str] = &[
    "metadata-variables",
    "warps-in-step",
    SUBGROUP_SIZE,
    "plain-kernel-names",
    "path-kernel-names",
    "bool-arguments",
    VARIABLE_TABLE,
];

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
            apply: |it| always(|| it.draft.drop_kernel_aliases()),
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
            apply: |it| always(|| it.draft.drop_link_once()),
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
            apply: |it| always(|| it.draft.raise_version(3)),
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
            apply: |it| always(|| it.draft.drop_variables(note_variables(it.module).map(|node| node.id))),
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
            apply: |it| always(|| it.draft.move_printf_strings()),
        },
    },
    Quirk {
        name: "long-composites",
        drivers: "Intel's CPU runtime and PoCL",
        reason: "they exit or crash on the old name of the extension for initialisers of over 65,532 elements",
        rewrite: "call it SPV_INTEL_long_composites",
        is_for: |device| is_intel_cpu(device) || device.is_pocl(),
        effect: Effect::Rewrite {
            concerns: |module| module.extensions().iter().any(|name| name == OLD_LONG_COMPOSITES),
            apply: |it| {
                always(|| it.draft.rename_extension(OLD_LONG_COMPOSITES, "SPV_INTEL_long_composites"))
            },
        },
    },
    Quirk {
        name: "warps-in-step",
        drivers: "Intel",
        reason: "it runs fewer than 32 threads in step, and HIP programs leave out barriers within a warp",
        rewrite: "ask for subgroups of 32 in the kernels from spvload-hipcc that have shared memory",
        is_for: |device| device.platform.contains("Intel") && device.subgroup_sizes.contains(&32),
        effect: Effect::Rewrite {
            concerns: |module| !kernels_in_step(module).is_empty(),
            apply: |it| always(|| it.draft.require_subgroup_size(&kernels_in_step(it.module), 32)),
        },
    },
    Quirk {
        name: "access-attributes",
        drivers: "Arm Mali",
        reason: "the driver refuses valid modules that have them",
        rewrite: "drop the NoWrite and NoReadWrite parameter attributes",
        is_for: is_mali,
        effect: Effect::Rewrite {
            concerns: |_| true,
            apply: |it| always(|| it.draft.drop_access_attributes()),
        },
    },
    Quirk {
        name: SUBGROUP_SIZE,
        drivers: "Arm Mali",
        reason: "the driver refuses the SubgroupDispatch capability",
        rewrite: "drop it with SubgroupSize, and refuse a kernel whose warp functions then get another size",
        is_for: is_mali,
        effect: Effect::Rewrite {
            concerns: |module| module.declares(Capability::SubgroupDispatch),
            apply: |it| always(|| it.draft.drop_subgroup_dispatch()),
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
            apply: |it| always(|| it.draft.give_kernels_plain_names(is_mangled)),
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
            apply: |it| always(|| it.draft.give_kernels_plain_names(is_path)),
        },
    },
    Quirk {
        name: "repeated-names",
        drivers: "all",
        reason: "of two internal functions with one debug name, drivers use the first for both",
        rewrite: "give them numbers",
        is_for: |_| true,
        effect: Effect::Rewrite {
            concerns: |module| module.has_repeated_names(),
            apply: |it| Ok(it.draft.make_names_unique()),
        },
    },
    Quirk {
        name: "debug-info",
        drivers: STRICT,
        reason: "they cannot read it, or find it invalid",
        rewrite: "drop the debug instructions, and keep the names",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.drop_debug_sets())),
    },
    Quirk {
        name: "block-order",
        drivers: STRICT,
        reason: "translators may put a block before one that dominates it",
        rewrite: "put the blocks in order",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.order_blocks())),
    },
    Quirk {
        name: "loop-merges",
        drivers: STRICT,
        reason: "translators misplace the instruction that carries an unrolling hint",
        rewrite: "drop the merge instructions, which kernels do not need",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.drop_merge_instructions())),
    },
    Quirk {
        name: "forward-pointers",
        drivers: STRICT,
        reason: "translators may declare a pointer to a recursive struct twice, and mix the two up",
        rewrite: "merge them",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.merge_forward_pointers())),
    },
    Quirk {
        name: "repeated-decorations",
        drivers: STRICT,
        reason: "a validator refuses them",
        rewrite: "drop the repeats",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.drop_repeated_decorations())),
    },
    Quirk {
        name: "built-in-inputs",
        drivers: STRICT,
        reason: "older translators keep built-in variables in constant memory, which kills Rusticl",
        rewrite: "make them Input, and list them on the entry points",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.make_built_ins_inputs())),
    },
    Quirk {
        name: "sampler-variables",
        drivers: STRICT,
        reason: "older translators keep a constant sampler in a variable, which kills Rusticl",
        rewrite: "use the sampler directly",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.inline_sampler_variables())),
    },
    Quirk {
        name: "work-item-imports",
        drivers: STRICT,
        reason: "get_local_id, barrier and their kin are unresolved when they are imported by name",
        rewrite: "define them with the built-in variables and instructions",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.define_work_item_functions(it.module.address_bits()))),
    },
    Quirk {
        name: "printf-import",
        drivers: STRICT,
        reason: "printf is unresolved when it is imported by name",
        rewrite: "use the extended instruction",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.use_printf_instruction())),
    },
    Quirk {
        name: "printf-choices",
        drivers: "all but Intel's",
        reason: "it reads printf's strings as it compiles, and dies on one that is chosen at run time",
        rewrite: "print in one branch for each literal that the string may be",
        is_for: |device| is_strict(device) || device.is_pocl(),
        effect: mend(|it| {
            // PoCL's only trouble is with a format that printf-strings could not move.
            let is_needed = !it.device.is_pocl() || it.draft.has_formats_outside_constant_memory();
            Ok(is_needed && it.draft.spell_out_printf_strings(it.module.address_bits()))
        }),
    },
    Quirk {
        name: "bool-arguments",
        drivers: STRICT,
        reason: "OpenCL forbids them, and Rusticl gives them another size",
        rewrite: "widen them to a byte",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.widen_bool_arguments())),
    },
    Quirk {
        name: "packed-arguments",
        drivers: "Rusticl",
        reason: "it reads a misaligned member of a struct argument from the wrong place",
        rewrite: "pass such a struct as an array of bytes",
        is_for: is_rusticl,
        effect: mend(|it| Ok(it.draft.unpack_struct_arguments(it.module))),
    },
    Quirk {
        name: VARIABLE_TABLE,
        drivers: "those without program-scope variables",
        reason: "such a variable kills the driver, or does not keep its value",
        rewrite: "keep the variables in the host's memory, and pass kernels their addresses as a hidden argument",
        is_for: |device| !device.global_variables,
        effect: mend(|it| it.host_variables_in_table()),
    },
    Quirk {
        name: "unread-variables",
        drivers: "those without program-scope variables",
        reason: "chipStar resets a variable in every module that nothing reads, and the layer cannot pass a table",
        rewrite: "drop the variables that are only assigned, with those stores",
        is_for: |device| !device.global_variables,
        // Not even when forced on: where there are such variables, a host may read them.
        effect: mend(|it| Ok(!it.device.global_variables && it.draft.drop_unread_variables())),
    },
    Quirk {
        name: "unreached-code",
        drivers: STRICT,
        reason: "they check variables and imports that no kernel reaches, such as llvm.compiler.used",
        rewrite: "drop all that no kernel reaches",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.drop_unreached())),
    },
    Quirk {
        name: "generic-pointers",
        drivers: "those without the generic address space",
        reason: "Rusticl builds such code, and crashes in a kernel whose pointers it could not trace",
        rewrite: "make them global pointers, with a mark on those that lead into local or private memory",
        is_for: |device| !device.generic_pointers,
        // Not even when forced on: that runtime loses stores through the lowered pointers.
        effect: mend(|it| {
            Ok(!is_intel_cpu(it.device) && it.draft.lower_generic_pointers(it.module.address_bits())?)
        }),
    },
    Quirk {
        name: "inline-functions",
        drivers: "Rusticl",
        reason: "on the CPU it crashes at the launch of a kernel that calls a function without a name",
        rewrite: "have every function inlined",
        is_for: is_rusticl,
        effect: mend(|it| Ok(it.draft.inline_functions())),
    },
    Quirk {
        name: "hints",
        drivers: STRICT,
        reason: "an extension that the device lacks is refused, even if it only allows optimisations",
        rewrite: "drop the fast-maths, aliasing, loop, no-wrap, assume and no-optimise hints that it lacks",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.drop_hints(|extension| takes(it.device, extension)))),
    },
    Quirk {
        name: "unused-capabilities",
        drivers: STRICT,
        reason: "a capability that the device lacks is refused, even if nothing uses it",
        rewrite: "drop those that nothing uses",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.drop_unused_capabilities())),
    },
    Quirk {
        name: "version",
        drivers: STRICT,
        reason: "a version above the advertised one is refused",
        rewrite: "lower it, as far as the module allows",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.lower_version(it.device.spirv.map_or(0, |(_, minor)| minor)))),
    },
    Quirk {
        name: "declarations",
        drivers: STRICT,
        reason: "a validator refuses extensions and capabilities that are used without being declared",
        rewrite: "declare them",
        is_for: is_strict,
        effect: mend(|it| Ok(it.draft.declare_requirements())),
    },
    Quirk {
        name: "mesa-capabilities",
        drivers: "Rusticl, unless it has cl_khr_spirv_queries",
        reason: "it aborts the process on a capability that it has no code for",
        rewrite: "nothing: the module is refused before its build",
        is_for: |device| is_rusticl(device) && device.spirv_extensions.is_none(),
        effect: Effect::RefuseModule(|module, _| module.capability_beyond_mesa()),
    },
    Quirk {
        name: "mesa-constructs",
        drivers: "Rusticl",
        reason: "it aborts the process on what the quirks above could not mend, and on recursion",
        rewrite: "nothing: the module is refused before its build",
        is_for: is_rusticl,
        effect: Effect::RefuseModule(|module, _| {
            module.construct_beyond_mesa().or_else(|| module.recursion())
        }),
    },
    Quirk {
        name: "unknown-extensions",
        drivers: "Intel's CPU runtime",
        reason: "it exits on an extension that its translator does not know",
        rewrite: "nothing: the module is refused before its build",
        is_for: is_intel_cpu,
        effect: Effect::RefuseModule(extension_unknown_to_intel),
    },
    Quirk {
        name: "untyped-pointers",
        drivers: "PoCL, unless it lists the extension",
        reason: "it crashes on them",
        rewrite: "nothing: the module is refused before its build",
        is_for: |device| device.is_pocl() && !takes(device, UNTYPED_POINTERS),
        effect: Effect::RefuseModule(|module, _| {
            let has_them = module.extensions().iter().any(|name| name == UNTYPED_POINTERS);
            has_them.then(|| format!("it uses {UNTYPED_POINTERS}"))
        }),
    },
    Quirk {
        name: "untyped-structs",
        drivers: "all",
        reason: "with untyped pointers a struct argument has no size, and drivers take it for a pointer",
        rewrite: "nothing: the kernels that have such an argument are refused at launch",
        is_for: |_| true,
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
        drivers: "PoCL",
        reason: "a call through a function pointer builds, runs and gives 0",
        rewrite: "nothing: the kernels that make such a call are refused at launch",
        is_for: DeviceInfo::is_pocl,
        effect: Effect::RefuseKernels {
            concerned: |module| module.kernels_reaching(|node| node.calls_pointer),
            because: "it calls through a function pointer, which this driver computes wrongly; call the functions directly",
        },
    },
    Quirk {
        name: "unsound-warps",
        drivers: "PoCL",
        reason: "its subgroup functions compute wrongly in a branch, in a partial subgroup, and beside a barrier",
        rewrite: "nothing: the kernels from spvload-hipcc that call a warp function are refused at launch",
        is_for: DeviceInfo::is_pocl,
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
        drivers: "Rusticl",
        reason: "it runs a kernel at its own subgroup size, whatever the kernel asks for",
        rewrite: "nothing: a kernel whose warp functions would get another size is refused at launch",
        is_for: is_rusticl,
        effect: Effect::Policy(Policy::CheckSubgroupSize),
    },
    Quirk {
        name: "empty-local-memory",
        drivers: "Intel's CPU runtime",
        reason: "local memory is on its stack, so a kernel that uses some and is given none crashes the process",
        rewrite: "nothing in the module: a local argument of no bytes gets half of what is left",
        is_for: is_intel_cpu,
        effect: Effect::Policy(Policy::FillEmptyLocal),
    },
    Quirk {
        name: "late-compiler",
        drivers: "PoCL",
        reason: "it compiles each kernel at its first launch, so a build in parts only costs more",
        rewrite: "nothing in the module: parallel builds are made whole",
        is_for: DeviceInfo::is_pocl,
        effect: Effect::Policy(Policy::BuildWhole),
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
