//! Parallel builds, and the variables of modules that are cut or have many.

use std::num::NonZeroUsize;
use std::os::unix::fs::MetadataExt;

use spvload::opencl3::kernel::{ExecuteKernel, Kernel as RawKernel, create_kernel};
use spvload::{BuildMode, ErrorKind, Loader, LoaderBuilder, Source};

use crate::support::compile::assembly;
use crate::support::generate::storing;
use crate::support::install::hipcc;
use crate::support::{
    Rig, Run, SPVLOAD, Sandbox, assert_has, files_in, in_child, layer, on_each_driver, path_with_spvload,
};

/// Enough kernels for a few parts. `k7` stores `seventh`, and each of the others its number.
fn large(seventh: u32) -> Vec<u8> {
    storing(&(0..130).map(|at| (format!("k{at}"), if at == 7 { seventh } else { at })).collect::<Vec<_>>())
}

fn parallel(jobs: usize) -> LoaderBuilder {
    Loader::builder().build_mode(BuildMode::Parallel).worker(SPVLOAD).jobs(NonZeroUsize::new(jobs).unwrap())
}

fn on_intel(faults: &str, body: impl FnOnce(&Rig)) {
    in_child(&["intel"], &[("SPVFAULT", faults)], |_| body(&Rig::new(Loader::builder())));
}

#[test]
fn on_intel_parts_are_the_same_on_any_machine_and_an_edit_rebuilds_one() {
    on_intel("", |rig| {
        let counts = |builder: LoaderBuilder, seventh: u32| {
            let rig = rig.with(builder);
            let module = rig.loader.load(large(seventh)).unwrap();
            assert_eq!(["k7", "k129"].map(|kernel| rig.number(&module, kernel)), [seventh, 129]);
            (rig.loader.counters().builds, rig.loader.counters().disk_hits)
        };
        let (parts, _) = counts(parallel(2), 7);
        assert!(parts >= 4, "{parts}");
        assert_eq!(layer::count("clCreateProgramWithIL"), 0);
        assert_eq!(counts(parallel(5).worker("/no/worker"), 7), (0, parts));
        assert_eq!(counts(parallel(1), 70), (1, parts - 1));

        let rig = rig.with(parallel(2));
        rig.loader.load(large(7)).unwrap().cl_program(&rig.device).unwrap();
        assert_eq!(layer::count("clCreateProgramWithIL"), 1);
    });
}

#[test]
fn on_intel_a_kernel_that_is_lost_in_one_part_fails_them_all_also_from_the_cache() {
    on_intel("drop=k100", |rig| {
        for _ in 0..2 {
            let rig = rig.with(parallel(1));
            let module = rig.loader.load(large(7)).unwrap();
            for kernel in module.kernels().unwrap() {
                let error = kernel.build(&rig.device).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::SharedObjectInitFailed);
                assert_has(error, "left out 1 of 130 kernels");
            }
            assert_eq!(rig.loader.counters().failures, 1);
        }
    });
}

#[test]
fn on_intel_a_failure_ends_the_builds_of_the_other_parts() {
    on_intel("hang=k7,drop=k100", |rig| {
        let rig = rig.with(parallel(16).worker_timeout(std::time::Duration::ZERO));
        assert_has(rig.loader.load(large(7)).unwrap().build(&rig.device).unwrap_err(), "k100 is missing");
    });
}

#[test]
fn a_small_module_or_one_without_a_worker_is_built_whole() {
    on_each_driver("", |rig| {
        let rig = rig.with(parallel(2).worker("/no/worker"));
        assert_eq!(rig.number(&rig.loader.load(storing(&[("k", 3)])).unwrap(), "k"), 3);
        assert_eq!(rig.warnings(), [""; 0]);
        assert_eq!(rig.number(&rig.loader.load(large(8)).unwrap(), "k7"), 8);
        // Rusticl builds parts on threads, and PoCL never gains by parts. Neither misses a worker.
        assert_eq!(layer::count("clCreateProgramWithIL") == 2, !rig.is_rusticl());
        assert_eq!(rig.warnings().concat().contains("is built whole"), !rig.is_pocl() && !rig.is_rusticl());
    });
}

#[test]
fn on_intel_verify_builds_parts_and_slices_in_workers() {
    let sandbox = Sandbox::new("intel");
    sandbox.write("large.spv", large(7));
    let verify = || {
        let mut command = sandbox.spvload("verify --json --jobs 2 large.spv");
        command.env("SPVLOAD_BUILD", "parallel").env("SPVLOAD_JOBS", "unreadable");
        command
    };
    for cache in ["miss", "hit"] {
        assert_eq!(verify().exits(0).json()["modules"][0]["devices"][0]["cache"], cache);
    }
    assert!(sandbox.entries().len() >= 4);

    sandbox.write("ten.spv", storing(&(0..10).map(|at| (format!("k{at}"), at)).collect::<Vec<_>>()));
    let report =
        sandbox.spvload("verify --json --per-kernel ten.spv").env("SPVFAULT", "crash=k3").exits(1).json();
    assert_eq!(report["modules"][0]["devices"][0]["missing"], serde_json::json!(["k3"]));
}

fn auto(jobs: usize) -> LoaderBuilder {
    parallel(jobs).build_mode(BuildMode::Auto)
}

/// The builds and the disk hits of loading a module in a new loader.
fn counts(rig: &Rig, builder: LoaderBuilder, module: Vec<u8>) -> (u64, u64) {
    let rig = rig.with(builder);
    let module = rig.loader.load(module).unwrap();
    assert_eq!(rig.number(&module, "k9"), 9);
    (rig.loader.counters().builds, rig.loader.counters().disk_hits)
}

#[test]
fn on_intel_auto_builds_parts_only_where_they_pay_and_takes_what_the_cache_has() {
    on_intel("", |rig| {
        assert_eq!(counts(rig, auto(4), storing(&[("k9", 9), ("k", 1)])), (1, 0));
        assert_eq!(counts(rig, auto(1), large(1)), (1, 0));
        assert_eq!(counts(rig, auto(4), large(1)), (0, 1));

        let (parts, _) = counts(rig, auto(4), large(2));
        assert!(parts >= 4, "{parts}");
        assert_eq!(counts(rig, auto(1), large(2)), (0, parts));
        assert_eq!(counts(rig, Loader::builder(), large(2)), (0, parts));
        // With only some of the parts stored, the default starts no worker.
        assert_eq!(counts(rig, Loader::builder(), large(3)), (1, 0));
        assert_eq!(counts(rig, Loader::builder().build_mode(BuildMode::Module), large(2)), (1, 0));

        assert_eq!(counts(rig, auto(4).build_options("-g"), large(2)), (1, 0));
        assert_eq!(counts(rig, auto(4).build_options("-cl-opt-disable"), large(2)), (1, 0));
        assert!(counts(rig, auto(4).worker("/no/worker"), large(4)).0 > 0);
        assert_eq!(rig.warnings(), [""; 0]);
    });
}

#[test]
fn on_intel_auto_builds_whole_if_the_driver_cannot_load_the_parts() {
    on_intel("crash-binary", |rig| {
        counts(rig, auto(4), large(7));
        assert_eq!(layer::count("clCreateProgramWithIL"), 1);
    });
}

#[test]
fn on_intel_auto_keeps_variables_that_are_not_exposed_in_one_program() {
    on_intel("", |rig| {
        let rig = rig.with(auto(4));
        let stateful = std::fs::read(crate::support::fixture("state")).unwrap();
        rig.loader.load(Source::bytes(large(7)).link(stateful)).unwrap().build(&rig.device).unwrap();
        assert_eq!(rig.loader.counters().builds, 1);
    });
}

#[test]
fn auto_builds_whole_where_each_part_would_compile_the_same_large_function() {
    let module = |control: &str| {
        let each = |count: usize, text: &dyn Fn(usize) -> String| (0..count).map(text).collect::<String>();
        let text = [
            each(60, &|at| format!("OpEntryPoint Kernel %k{at} \"k{at}\"\n")),
            format!(
                "%void = OpTypeVoid %uint = OpTypeInt 32 0 %signature = OpTypeFunction %void %one = OpConstant %uint 1
                %shared = OpFunction %void {control} %signature %start = OpLabel\n"
            ),
            each(2000, &|at| format!("%sum{at} = OpIAdd %uint %one %one\n")),
            "OpReturn OpFunctionEnd\n".to_owned(),
            each(60, &|at| {
                format!("%k{at} = OpFunction %void None %signature %l{at} = OpLabel %c{at} = OpFunctionCall %void %shared OpReturn OpFunctionEnd\n")
            }),
        ];
        spvload::spirv::Spirv::parse(assembly("", &text.concat())).unwrap()
    };
    let gains = |control: &str| spvload::unstable::program::gains_from_parts(&module(control), 4);
    assert_eq!([gains("Inline"), gains("DontInline")], [true, false]);
}

#[test]
fn on_intel_an_outline_spares_the_planning_and_is_never_needed() {
    on_intel("", |rig| {
        let outlines = || {
            let mut files = files_in(&rig.cache_dir());
            files.retain(|file| file.extension().is_some_and(|found| found == "spvload-outline"));
            files
        };
        let (parts, _) = counts(rig, auto(4), large(7));
        let [outline] = &outlines()[..] else { panic!("{:?}", outlines()) };
        assert_eq!(rig.loader.cache().unwrap().entries().unwrap().len() as u64, parts);
        // A load that plans stores the outline anew.
        let inode = || std::fs::metadata(outline).unwrap().ino();
        let first = inode();
        assert_eq!((counts(rig, auto(4), large(7)), inode()), ((0, parts), first));

        std::fs::write(&rig.entries()[0], "damaged").unwrap();
        assert_eq!((counts(rig, auto(4), large(7)), inode()), ((1, parts - 1), first));
        std::fs::write(outline, "damaged").unwrap();
        assert_eq!(counts(rig, auto(4), large(7)), (0, parts));
        assert!(std::fs::read(outline).unwrap().starts_with(b"SPVLOAD"));

        // Other quirks give other code, so they must not find this outline.
        counts(rig, auto(4).quirks("all"), large(7));
        assert_eq!(outlines().len(), 2);
        rig.loader.cache().unwrap().clear().unwrap();
        assert_eq!(outlines().len(), 0);
    });
}

#[test]
fn on_intel_variables_work_from_an_outline() {
    on_intel("coarse", |rig| {
        for (builder, builds) in [(auto(4), 4..99), (auto(4), 0..1), (Loader::builder(), 0..1)] {
            let rig = rig.with(builder);
            let module = rig.loader.load(counting(180, &[])).unwrap();
            assert_eq!(["k3", "k179"].map(|kernel| rig.number(&module, kernel)), [1004, 1181]);
            assert!(builds.contains(&rig.loader.counters().builds));
        }
    });
}

#[test]
fn on_intel_verify_cuts_only_a_module_that_is_most_of_its_work() {
    let sandbox = Sandbox::new("intel");
    (1..4).for_each(|at| _ = sandbox.write(format!("{at}.spv"), large(at)));
    sandbox.spvload("verify --jobs 2 1.spv 2.spv").exits(0);
    assert_eq!(sandbox.entries().len(), 2);
    sandbox.spvload("verify --jobs 4 3.spv @basic").exits(0);
    assert!(sandbox.entries().len() >= 7);
}

#[test]
#[ignore = "needs Rusticl"]
fn rusticl_builds_parts_on_threads() {
    in_child(&["rusticl"], &[], |_| {
        let (builds, _) = counts(&Rig::new(Loader::builder()), auto(4).worker("/no/worker"), large(7));
        assert!(builds >= 4, "{builds}");
        assert_eq!(layer::count("clCreateProgramWithBinary"), 0);
    });
}

/// A module whose variables are exposed. Kernel `kN` is `*out = ++shared + ownN`, where `shared`
/// starts at 1000 and `ownN` is N. Each of `more` is the name and the definition of another variable.
fn counting(kernels: usize, more: &[(String, String)]) -> Source {
    let each = |text: &dyn Fn(usize) -> String| (0..kernels).map(text).collect::<String>();
    let mut variables = vec![number("shared", 1000)];
    variables.extend(more.iter().cloned().chain((0..kernels).map(|at| number(&format!("own{at}"), at))));
    let export = |name: &str| format!(" OpDecorate %{name} LinkageAttributes \"{name}\" Export\n");
    let text = [
        each(&|at| format!("OpEntryPoint Kernel %k{at} \"k{at}\"\n")),
        variables.iter().map(|(name, _)| export(name)).collect(),
        "%void = OpTypeVoid %uint = OpTypeInt 32 0 %global = OpTypePointer CrossWorkgroup %uint
        %signature = OpTypeFunction %void %global %one = OpConstant %uint 1\n"
            .to_owned(),
        variables.iter().map(|(_, definition)| format!("{definition}\n")).collect(),
        each(&|at| {
            format!(
                "%k{at} = OpFunction %void None %signature %out{at} = OpFunctionParameter %global %start{at} = OpLabel
                %old{at} = OpLoad %uint %shared %new{at} = OpIAdd %uint %old{at} %one OpStore %shared %new{at}
                %mine{at} = OpLoad %uint %own{at} %sum{at} = OpIAdd %uint %new{at} %mine{at} OpStore %out{at} %sum{at}
                OpReturn OpFunctionEnd\n"
            )
        }),
    ];
    Source::bytes(assembly("", &text.concat())).expose_variables()
}

/// The name and the definition of a `uint` variable, for [`counting`].
fn number(name: &str, value: usize) -> (String, String) {
    let definition = format!(
        "%{name}_start = OpConstant %uint {value} %{name} = OpVariable %global CrossWorkgroup %{name}_start"
    );
    (name.to_owned(), definition)
}

#[test]
fn kernels_that_share_an_exposed_variable_are_built_separately() {
    on_each_driver("coarse", |rig| {
        let sliced = rig.with(Loader::builder().build_mode(BuildMode::Kernel));
        let module = sliced.loader.load(counting(20, &[])).unwrap();
        assert_eq!(["k3", "k9", "k3"].map(|kernel| sliced.number(&module, kernel)), [1004, 1011, 1006]);
        assert_eq!(sliced.loader.counters().builds, 2);
    });
}

#[test]
fn on_intel_the_parts_of_a_parallel_build_share_an_exposed_variable() {
    on_intel("coarse", |rig| {
        let rig = rig.with(parallel(2));
        let module = rig.loader.load(counting(180, &[])).unwrap();
        (0..180).for_each(|at| assert_eq!(rig.number(&module, &format!("k{at}")), 1001 + 2 * at));
        assert!(rig.loader.counters().builds >= 4);
    });
}

#[test]
fn on_intel_cl_program_after_a_parallel_build_shares_its_variables_and_has_no_hidden_argument() {
    on_intel("", |rig| {
        let rig = rig.with(parallel(2));
        let module = rig.loader.load(counting(180, &[])).unwrap();
        assert_eq!(rig.number(&module, "k0"), 1001);
        let whole = RawKernel::new(create_kernel(module.cl_program(&rig.device).unwrap(), c"k5").unwrap());
        let out = rig.buffer(&[0u32]);
        unsafe {
            ExecuteKernel::new(&whole).set_arg(&out).set_global_work_size(1).enqueue_nd_range(&rig.queue)
        }
        .unwrap();
        assert_eq!((rig.read(&out), rig.number(&module, "k0")), ([1007], 1003));
    });
}

#[test]
fn many_or_large_variables_work_and_leave_the_kernels_their_arguments() {
    let many: Vec<_> = (0..70).map(|at| number(&format!("unused{at}"), at)).collect();
    // global uint large[1 << 20]; global uint *global into = large;
    let large = [
        (
            "large",
            "%length = OpConstant %uint 1048576 %array = OpTypeArray %uint %length %zeros = OpConstantNull %array
            %to_array = OpTypePointer CrossWorkgroup %array %large = OpVariable %to_array CrossWorkgroup %zeros",
        ),
        (
            "into",
            "%zero = OpConstant %uint 0 %first = OpSpecConstantOp %global InBoundsPtrAccessChain %large %zero %zero
            %to_pointer = OpTypePointer CrossWorkgroup %global %into = OpVariable %to_pointer CrossWorkgroup %first",
        ),
    ]
    .map(|(name, definition)| (name.to_owned(), definition.to_owned()));
    on_each_driver("coarse", |rig| {
        for extra in [&many[..], &large] {
            let module = rig.loader.load(counting(2, extra)).unwrap();
            assert_eq!(["k1", "k0"].map(|kernel| rig.number(&module, kernel)), [1002, 1002]);
            module.reset_variables(&rig.device).unwrap();
            assert_eq!(rig.number(&module, "k0"), 1001);
            assert_eq!(module.cl_program(&rig.device).is_ok(), !rig.is_rusticl());
        }
    });
}

#[test]
fn many_helpers_of_chipstar_are_built_as_one_kernel() {
    on_each_driver("coarse", |rig| {
        let rig = rig.with(Loader::builder().build_mode(BuildMode::Kernel));
        let module = rig.load("variables/chip_many");
        let kernels_made =
            layer::during("clCreateKernel", || _ = module.variable("v3", &rig.device).unwrap());
        assert_eq!((kernels_made, rig.loader.counters().builds), (24, 1));
        assert_eq!(["k3", "k7", "k3"].map(|kernel| rig.number(&module, kernel)), [301, 701, 302]);
    });
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn a_hip_program_is_built_in_parts() {
    let sandbox = Sandbox::new("intel");
    let kernel = |at: u32| format!("__global__ void k{at}(int *out) {{ *out = total += {at}; }}\n");
    let main =
        "int main() { int *out, n = 0; (void)hipMalloc(&out, 4); k5<<<1, 1>>>(out); k99<<<1, 1>>>(out);
        (void)hipMemcpyFromSymbol(&n, total, 4); return n; }";
    sandbox.write(
        "many.hip",
        format!("__device__ int total = 1;\n{}{main}", (0..100).map(kernel).collect::<String>()),
    );
    hipcc(sandbox.path("")).args(["many.hip", "-o", "many"]).exits(0);
    sandbox
        .command(sandbox.path("many"))
        .env("SPVLOAD_BUILD", "parallel")
        .env("PATH", path_with_spvload())
        .exits(105);
    assert!(sandbox.programs_made().0 >= 4);
}
