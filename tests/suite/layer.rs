//! The drop-in layer, under a host that knows nothing of it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::support::compile::assembly;
use crate::support::install::{c_program, scratch};
use crate::support::{
    Ran, Run, SPVLOAD, Sandbox, built, bytes, drivers_but_rusticl, files_in, first_driver, root,
};

static HOST: LazyLock<PathBuf> = LazyLock::new(|| {
    let host = scratch("layer").join("plain_opencl");
    let source = root().join("tests/programs/plain_opencl.c");
    Command::new("cc")
        .args(["-Wall", "-Werror", "-o"])
        .args([&host, &source])
        .args(["-lOpenCL", "-pthread"])
        .exits(0);
    host
});

/// Copies in each fixture of `spirv/fixtures/layer`, as OpenCL C and as SPIR-V.
pub fn with_sources(sandbox: Sandbox) -> Sandbox {
    for file in files_in(&root().join("spirv/fixtures/layer")) {
        sandbox.write(file.file_name().unwrap(), std::fs::read(&file).unwrap());
    }
    sandbox
}

/// `line` is a shell command, in which `host` is the program, and `run` is `spvload run --summary`.
pub fn shell(sandbox: &Sandbox, line: &str) -> Command {
    let line = line.replace("host ", "\"$HOST\" ").replace("run ", "\"$SPVLOAD\" run --summary ");
    let mut command = sandbox.command("sh");
    command.args(["-c", &line]).env("HOST", &*HOST).env("SPVLOAD", SPVLOAD).env("KERNEL", "k");
    command
}

pub fn ran(sandbox: &Sandbox, line: &str) -> Ran {
    shell(sandbox, line).exits(0)
}

/// Checks that the host prints the same without the layer, under it with an empty cache, and under
/// it again with the cache filled. Returns the last run.
#[track_caller]
pub fn same_as_without_layer(sandbox: &Sandbox, environment: &str, arguments: &str) -> Ran {
    let plain = ran(sandbox, &format!("{environment} host {arguments}")).stdout;
    let [_, warm] = ["cold", "warm"].map(|which| {
        let layered = ran(sandbox, &format!("{environment} run --fill -- host {arguments}"));
        let differences: Vec<_> = plain.lines().zip(layered.stdout.lines()).filter(|(a, b)| a != b).collect();
        assert!(plain == layered.stdout, "{arguments}, {which} on {}: {differences:?}", sandbox.driver);
        layered
    });
    warm
}

const ARGUMENT_INFO: &str = "OPTIONS='-cl-kernel-arg-info -cl-std=CL3.0'";

#[test]
fn queries_after_a_build_or_a_link_are_answered_as_without_the_layer() {
    for sandbox in Sandbox::each().map(with_sources) {
        for kind in ["cl", "spv"] {
            for (environment, arguments) in [
                (ARGUMENT_INFO, format!("build kernels.{kind}")),
                ("", format!("build kernels.{kind}")),
                (ARGUMENT_INFO, format!("linked user.{kind} helper.{kind}")),
            ] {
                same_as_without_layer(&sandbox, environment, &arguments)
                    .says("result 40")
                    .says("0 builds, 1 cache hit,");
            }
        }
    }
}

#[test]
fn rebuilds_threads_and_specialisation_constants_behave_as_without_the_layer() {
    let constant = assembly(
        "",
        "OpEntryPoint Kernel %k \"k\" OpDecorate %value SpecId 7
        %int = OpTypeInt 32 0\n%void = OpTypeVoid\n%pointer = OpTypePointer CrossWorkgroup %int
        %type = OpTypeFunction %void %pointer\n%value = OpSpecConstant %int 40
        %k = OpFunction %void None %type\n%out = OpFunctionParameter %pointer
        %start = OpLabel OpStore %out %value OpReturn OpFunctionEnd",
    );
    for sandbox in Sandbox::each().map(with_sources) {
        for kind in ["cl", "spv"] {
            same_as_without_layer(&sandbox, "", &format!("rebuild kernels.{kind}"))
                .says("with a kernel attached -59");
            same_as_without_layer(&sandbox, "", &format!("threads kernels.{kind}")).says(" 0 builds");
        }
        sandbox.write("constant.spv", &constant);
        same_as_without_layer(&sandbox, "", "specialised constant.spv")
            .says("result 40\nresult 1\nresult 2\n")
            .says("3 cache hits");
        if sandbox.driver != "rusticl" {
            same_as_without_layer(&sandbox, "", "library constant.spv").says("result 1\n");
        }
        sandbox.write("wrong.cl", "kernel void k() { oops; }");
        same_as_without_layer(&sandbox, "", "build wrong.cl").says("status -11").says("1 failure");
    }
}

#[test]
fn two_programs_of_one_source_have_their_own_variables() {
    for driver in drivers_but_rusticl("program-scope variables") {
        let sandbox = Sandbox::new(&driver).with_files();
        for file in ["state.cl", "state.spv"] {
            same_as_without_layer(
                &sandbox,
                "KERNEL=count OPTIONS=-cl-std=CL3.0",
                &format!("two_programs {file}"),
            )
            .says("result 101\nresult 101\nresult 102\nresult 102\n")
            .says("2 cache hits");
        }
    }
}

#[test]
fn on_intel_extension_functions_work_on_a_program_from_the_cache() {
    let sandbox = Sandbox::new("intel").with_files();
    same_as_without_layer(&sandbox, "KHR=1", "variable_address state.spv")
        .says("status 0, size 4")
        .says("1 cache hit");
}

#[test]
#[ignore = "needs PoCL"]
fn a_program_for_several_devices_is_verified_and_cached_and_works_on_each() {
    let (sandbox, two) = (with_sources(Sandbox::new("pocl")), "POCL_DEVICES='cpu cpu'");
    for file in ["kernels.cl", "kernels.spv"] {
        ran(&sandbox, &format!("{two} run -- host several_devices {file}"))
            .says("result 40\nresult 40\ndone");
        same_as_without_layer(&sandbox, two, &format!("several_devices {file}"))
            .says("result 40\nresult 40\ndone")
            .says("0 builds, 2 cache hits");
        ran(&sandbox, &format!("{two} run -- host build {file}")).says("binary: 40").says("1 cache hit");
    }
    for trouble in ["SPVFAULT=drop=alpha", "SPVLOAD_ISOLATE=1 SPVFAULT=crash=k OPTIONS=-w"] {
        ran(&sandbox, &format!("{two} {trouble} run -- host several_devices kernels.spv"))
            .says("status -11\nresult -45\nresult -45\ndone");
    }
}

#[test]
fn sub_devices_and_calls_in_a_forbidden_order_behave_as_without_the_layer() {
    for sandbox in Sandbox::each().map(with_sources) {
        for file in ["kernels.cl", "kernels.spv"] {
            same_as_without_layer(&sandbox, "", &format!("out_of_turn {file}")).says("result 40");
            if sandbox.driver != "rusticl" {
                same_as_without_layer(&sandbox, "", &format!("sub_devices {file}"))
                    .says("result 40")
                    .says("1 cache hit");
            }
        }
    }
}

#[test]
#[ignore = "needs PoCL"]
fn a_link_that_the_driver_refuses_either_way_is_explained_and_remembered() {
    // PoCL has no half-precision functions.
    let sandbox = with_sources(Sandbox::new("pocl")).with_files();
    let failed = ran(&sandbox, "run -- host linked_twice halves.spv helper.spv");
    assert_eq!(failed.stderr.matches("the driver rejected the module").count(), 1, "{failed:?}");
    failed.says("status -17").says("1 build, 0 cache hits, 1 other, 2 failures");
}

#[test]
fn a_lost_kernel_fails_the_build_or_the_link_and_is_remembered() {
    for sandbox in Sandbox::each().map(with_sources).map(Sandbox::with_files) {
        let fault = sandbox.faults("mali");
        let twice =
            ran(&sandbox, &format!("LOG=1 KERNEL=k_ok SPVFAULT={fault} run -- host twice broken.spv"));
        assert_eq!(
            twice.stdout.matches("status -11\nlog: spvload: the module of k_ok on").count(),
            2,
            "{twice:?}"
        );
        assert_eq!(twice.stdout.matches("state -2, kernels -45\nresult -45\n").count(), 2);
        assert_eq!(twice.stderr.matches("k_bad → advance(float) → damp(float)").count(), 1);
        twice.says("left out 1 of 3 kernels").says("1 build, 0 cache hits").says("2 failures");

        ran(&sandbox, "SPVFAULT=drop=second run -- host linked user.spv helper.spv")
            .says("status -17\nstate -2, kernels -45\nresult -45")
            .says("second is missing");
        assert!(sandbox.entries().is_empty());
    }
}

#[test]
fn on_intel_what_would_kill_the_driver_is_a_failure() {
    let sandbox = with_sources(Sandbox::new("intel")).with_files();
    ran(&sandbox, "SPVLOAD_ISOLATE=1 SPVFAULT=crash=k run -- host build kernels.spv")
        .says("status -11")
        .says("SIGSEGV");
    same_as_without_layer(&sandbox, &format!("SPVLOAD_ISOLATE=1 {ARGUMENT_INFO}"), "build kernels.spv")
        .says("1 cache hit");
    let cut = bytes("basic")[..400].to_vec();
    let swapped = cut.chunks(4).flat_map(|word| word.iter().rev().copied()).collect();
    for module in [cut, swapped] {
        sandbox.write("cut.spv", module);
        ran(&sandbox, "run -- host build cut.spv").says("not created: -30").says("malformed SPIR-V");
    }
    for name in ["SPV_KHR_relaxed_extended_instruction", "SPV_EXT_unheard_of", "SPV_INTEL_unheard_of"] {
        sandbox.write(
            "strange.spv",
            storing(&format!("OpExtension \"{name}\""), "", "%value = OpCopyObject %int %three"),
        );
        ran(&sandbox, "run -- host build strange.spv").says("status -11").says(name);
    }
    let strange = "OpExtension \"SPV_ACME_unknown\"";
    sandbox.write("strange.spv", storing(strange, "", "%value = OpCopyObject %int %three"));
    for line in ["OPTIONS=-DX run -- host linked strange.spv", "run -- host library strange.spv"] {
        ran(&sandbox, line).says("status -17").says("SPV_ACME_unknown");
    }
    ran(&sandbox, "run -- host build shader.spv").says("not created: -30").says("Vulkan");
    ran(&sandbox, "run -- host build basic32.spv").says("status -11").says("a 32-bit module");
}

#[test]
#[ignore = "needs Rusticl"]
fn on_rusticl_what_would_kill_the_driver_is_a_failure() {
    let strict = Sandbox::new("rusticl").with_files();
    ran(&strict, "run -- host build state.spv").says("status -11").says("quirk mesa-");
}

/// Intel's runtime exits on this module as it is, and builds it after the pass `long-composites`.
fn needing_a_pass() -> Vec<u8> {
    storing("OpExtension \"SPV_INTEL_long_constant_composite\"", "", "%value = OpCopyObject %int %three")
}

#[test]
fn on_intel_a_program_that_is_built_for_one_sub_device_after_another_keeps_its_passes() {
    let sandbox = Sandbox::new("intel");
    sandbox.write("old.spv", needing_a_pass());
    for environment in ["", "SECOND=-cl-mad-enable", "SPVLOAD_ISOLATE=1 OPTIONS=-w"] {
        ran(&sandbox, &format!("{environment} run -- host one_by_one old.spv"))
            .says("status 0\nstatus 0\nresult 3\nresult 3\n");
    }
}

#[test]
fn on_intel_the_failure_of_a_build_without_passes_is_not_held_against_one_with_them() {
    let sandbox = with_sources(Sandbox::new("intel"));
    sandbox.write("old.spv", needing_a_pass());
    // Objects that were compiled with different options cannot be built as one.
    ran(&sandbox, "run -- host unserved_then_served old.spv helper.spv")
        .says("first -11\nlink -17, result -45\nlink 0, result 3\n");
    ran(&sandbox, "run -- host unserved_then_served old.spv helper.spv")
        .says("SPV_INTEL_long_constant_composite");
}

#[test]
fn on_intel_a_link_that_only_the_driver_can_make_is_still_verified() {
    let sandbox = Sandbox::new("intel");
    let function = |kind: &str, result: &str, body: &str| {
        format!("OpDecorate %f LinkageAttributes \"f\" {kind} %int = OpTypeInt 32 0 %long = OpTypeInt 64 0
            %gives = OpTypeFunction {result} %three = OpConstant {result} 3 TYPES %f = OpFunction {result} None %gives {body} OpFunctionEnd")
    };
    let kernel = "%k = OpFunction %void None %type %out = OpFunctionParameter %pointer %start = OpLabel OpStore %out %three OpReturn OpFunctionEnd";
    let types = "%void = OpTypeVoid %pointer = OpTypePointer CrossWorkgroup %int %type = OpTypeFunction %void %pointer";
    let user = format!(
        "OpEntryPoint Kernel %k \"k\" {} {kernel}",
        function("Import", "%int", "").replace("TYPES", types)
    );
    sandbox.write("user.spv", assembly("", &user));
    sandbox.write(
        "other.spv",
        assembly("", &function("Export", "%long", "%l = OpLabel OpReturnValue %three").replace("TYPES", "")),
    );
    let link = "SPVLOAD_LOG=info run -- host linked user.spv other.spv";
    ran(&sandbox, link)
        .says("declared with one type and defined with another")
        .says("result 3\n")
        .says("0 failures");
    ran(&sandbox, &format!("SPVFAULT=drop=k {link}"))
        .says("status -17")
        .says("k is missing")
        .says("1 failure");
}

#[test]
fn on_intel_nothing_is_stored_after_the_program_changes_the_settings_of_the_compiler() {
    for change in ["SETTING=CL_CONFIG_USE_FAST_RELAXED_MATH=True", "FOLDER=elsewhere"] {
        let sandbox = with_sources(Sandbox::new("intel")).with_files();
        sandbox.write("elsewhere/cl.cfg", "CL_CONFIG_USE_FAST_RELAXED_MATH = True\n");
        sandbox.write("elsewhere/basic.spv", bytes("basic"));
        ran(&sandbox, &format!("{change} run -- host changing kernels.spv basic.spv")).says("2 builds");
        assert_eq!(sandbox.entries().len(), 1, "{change}");
    }
}

/// A module whose kernel asks for subgroups of 64, and stores the `%value` that `body` computes.
fn storing(extensions: &str, declarations: &str, body: &str) -> Vec<u8> {
    let mut module = assembly(
        &format!("OpCapability SubgroupDispatch OpCapability Groups {extensions}"),
        &format!(
            "OpEntryPoint Kernel %k \"k\" OpExecutionMode %k SubgroupSize 64
            %int = OpTypeInt 32 0 %void = OpTypeVoid %pointer = OpTypePointer CrossWorkgroup %int
            %type = OpTypeFunction %void %pointer %three = OpConstant %int 3 {declarations}
            %k = OpFunction %void None %type %out = OpFunctionParameter %pointer %start = OpLabel
            {body} OpStore %out %value OpReturn OpFunctionEnd"
        ),
    );
    // SubgroupDispatch needs SPIR-V 1.1.
    module[5] = 1;
    module
}

#[test]
#[ignore = "needs Rusticl"]
fn a_strict_driver_takes_a_variable_that_nothing_reads_and_no_wrong_result_follows() {
    let sandbox = Sandbox::new("rusticl");
    let build = |module: Vec<u8>| {
        sandbox.write("module.spv", module);
        ran(&sandbox, "run -- host build module.spv")
    };
    // Each of chipStar's modules has a variable that is written and never read.
    let assigning = |value: &str| {
        let variable = "%variable = OpVariable %pointer CrossWorkgroup %three";
        build(storing("", variable, &format!("OpStore %variable %three %value = {value}")))
    };
    let warp_sum = "OpGroupIAdd %int %three Reduce %three";
    assigning("OpIAdd %int %three %three").says("result 6\n");
    assigning("OpLoad %int %variable").says("status -11").says("it has a program-scope variable");
    assigning("OpFAdd %int %three %three").says("status -11").says("the driver rejected the module");
    assigning(warp_sum).says("status -11").says("need a subgroup size of 64");
    // The driver would build this module without the layer too, so the layer only warns.
    build(storing("", "", &format!("%value = {warp_sum}")))
        .says("status 0")
        .says("a kernel may give wrong results: k on");
}

#[test]
fn on_intel_a_bad_cache_or_a_bad_setting_fails_no_build() {
    let sandbox = with_sources(Sandbox::new("intel"));
    for file in ["kernels.cl", "kernels.spv"] {
        let line = format!("run -- host threads {file}");
        ran(&sandbox, &line);
        for trouble in ["SPVFAULT=drop-warm=alpha", "SPVFAULT=refuse-binary", "SPVLOAD_CACHE_DIR=/dev/null/x"]
        {
            ran(&sandbox, &format!("{trouble} {line}")).says(&"result 40\n".repeat(4));
        }
    }
    let layer = built("libspvload_layer.so");
    ran(
        &sandbox,
        &format!("SPVLOAD_ISOLATE=perhaps OPENCL_LAYERS={} host build kernels.spv", layer.display()),
    )
    .says("the layer is off")
    .says("result 40");
}

#[test]
fn on_intel_queries_after_a_parallel_build_are_answered_as_without_the_layer() {
    let sandbox = with_sources(Sandbox::new("intel"));
    same_as_without_layer(&sandbox, &format!("SPVLOAD_BUILD=parallel {ARGUMENT_INFO}"), "build large.spv")
        .says(" 0 builds");
    assert!(sandbox.entries().len() > 4);
}

#[test]
fn on_intel_run_builds_parts_unless_the_program_may_ask_for_the_binary() {
    let sandbox = with_sources(Sandbox::new("intel"));
    let counting = c_program("counting_opencl", &["-lOpenCL"]);
    let entries_after = |line: &str, summary: &str| {
        let _ = std::fs::remove_dir_all(sandbox.path("cache"));
        ran(&sandbox, &format!("export SPVLOAD_JOBS=4; {line}")).says(summary);
        sandbox.entries().len()
    };
    assert_eq!(entries_after("run -- host build large.spv", " 1 build,"), 1);
    let counted = format!("run -- {} large.spv", counting.display());
    assert!(entries_after(&counted, " 0 cache hits") > 4);
    ran(&sandbox, "run --record app.tar -- host build large.spv");
    assert_eq!(entries_after("\"$SPVLOAD\" verify app.tar && run -- host build large.spv", " 0 builds"), 1);
    // The parts that `verify` stores serve the layer.
    assert!(entries_after(&format!("\"$SPVLOAD\" verify large.spv && {counted}"), " 0 builds") > 4);
    let in_parallel = format!("export SPVLOAD_BUILD=parallel; \"$SPVLOAD\" verify large.spv && {counted}");
    assert!(entries_after(&in_parallel, " 0 builds") > 4);
    for level in ["-O0", "-O2"] {
        let saving = c_program("counting_opencl", &["-DSAVES", level, "-lOpenCL"]);
        assert_eq!(entries_after(&format!("run -- {} large.spv", saving.display()), " 1 build,"), 1);
    }
}

#[test]
fn sixteen_copies_make_one_build() {
    let sandbox = with_sources(Sandbox::new(&first_driver()));
    let copies = "for copy in $(seq 16); do host build kernels.cl >out$copy & done; wait";
    sandbox.write("copies", copies.replace("host ", "\"$HOST\" "));
    // With one `spvload run` inside another, both must print the same summary.
    let both = ran(&sandbox, "run --fill -- run -- sh copies");
    for counts in ["32 programs", "1 build, 15 cache hits, 16 from binaries"] {
        assert_eq!(both.stderr.matches(counts).count(), 2, "{both:?}");
    }
}

#[test]
fn on_intel_the_layer_acts_once_however_it_is_loaded() {
    let (sandbox, layer) = (with_sources(Sandbox::new("intel")), built("libspvload_layer.so"));
    let layer = layer.display();
    for (at, way) in [
        format!("OPENCL_LAYERS={layer}"),
        format!("OPENCL_LAYERS={layer}:{layer}"),
        format!("OPENCL_LAYERS= LD_PRELOAD={layer}"),
        format!("OPENCL_LAYERS={layer} LD_PRELOAD={layer}"),
    ]
    .iter()
    .enumerate()
    {
        let line = format!("{way} SPVLOAD_LOG=debug OPTIONS=-DWAY={at} host build kernels.spv");
        assert_eq!(
            ran(&sandbox, &line).says("result 40").stderr.matches("spvload: building").count(),
            1,
            "{way}"
        );
        assert_eq!(ran(&sandbox, &line).stderr.matches("loaded from the cache").count(), 1, "{way}");
    }
}
