//! Parallel builds, and the variables of modules that are cut or have many.

use std::fmt::Write;
use std::num::NonZeroUsize;

use spvload::opencl3::kernel::{ExecuteKernel, Kernel as RawKernel, create_kernel};
use spvload::{BuildMode, ErrorKind, Loader, LoaderBuilder, Source};

use crate::support::compile::opencl_c;
use crate::support::generate::storing;
use crate::support::install::hipcc;
use crate::support::{
    Rig, Run, SPVLOAD, Sandbox, assert_has, first_driver, in_child, layer, on_each_driver, path_with_spvload,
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
#[ignore = "needs scripts/test --all"]
fn parts_are_the_same_on_any_machine_and_an_edit_rebuilds_one() {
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
#[ignore = "needs scripts/test --all"]
fn a_kernel_that_is_lost_in_one_part_fails_them_all_also_from_the_cache() {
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
#[ignore = "needs scripts/test --all"]
fn a_failure_ends_the_builds_of_the_other_parts() {
    on_intel("hang=k7,drop=k100", |rig| {
        let rig = rig.with(parallel(16).worker_timeout(std::time::Duration::ZERO));
        assert_has(rig.loader.load(large(7)).unwrap().build(&rig.device).unwrap_err(), "k100 is missing");
    });
}

#[test]
#[ignore = "needs scripts/test --all"]
fn what_cannot_gain_is_built_whole() {
    in_child(&["intel", "pocl"], &[], |driver| {
        let rig = Rig::new(parallel(2).worker("/no/worker"));
        assert_eq!(rig.number(&rig.loader.load(storing(&[("k", 3)])).unwrap(), "k"), 3);
        assert_eq!(rig.warnings(), [""; 0]);
        assert_eq!(rig.number(&rig.loader.load(large(8)).unwrap(), "k7"), 8);
        assert_eq!(layer::count("clCreateProgramWithIL"), 2);
        assert_eq!(rig.warnings().concat().contains("is built whole"), driver == "intel");
    });
}

#[test]
#[ignore = "needs scripts/test --all"]
fn verify_builds_parts_and_slices_in_workers() {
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

/// Each kernel counts in a variable of its own and in one that all share.
fn counting(kernels: usize, extra: &str) -> Source {
    let mut text = format!("global uint shared = 1000;\n{extra}\n");
    for at in 0..kernels {
        writeln!(
            text,
            "global uint own{at} = {at}; kernel void k{at}(global uint *out) {{ *out = ++shared + own{at}; }}"
        )
        .unwrap();
    }
    Source::bytes(opencl_c(&text, 15, "-O2")).expose_variables()
}

#[test]
#[ignore = "needs scripts/test --all"]
fn kernels_that_share_an_exposed_variable_part() {
    on_each_driver("coarse", |rig| {
        let sliced = rig.with(Loader::builder().build_mode(BuildMode::Kernel));
        let module = sliced.loader.load(counting(20, "")).unwrap();
        assert_eq!(["k3", "k9", "k3"].map(|kernel| sliced.number(&module, kernel)), [1004, 1011, 1006]);
        assert_eq!(sliced.loader.counters().builds, 2);
        if rig.device.matches(&first_driver()) {
            let rig = rig.with(parallel(2));
            let module = rig.loader.load(counting(90, "")).unwrap();
            (0..90).for_each(|at| assert_eq!(rig.number(&module, &format!("k{at}")), 1001 + 2 * at));
            assert!(rig.loader.counters().builds >= 4);
        }
    });
}

#[test]
#[ignore = "needs scripts/test --all"]
fn the_one_program_of_a_parallel_build_has_its_variables_and_no_hidden_argument() {
    on_intel("", |rig| {
        let rig = rig.with(parallel(2));
        let module = rig.loader.load(counting(90, "")).unwrap();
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
#[ignore = "needs scripts/test --all"]
fn many_or_large_variables_work_and_leave_the_kernels_their_arguments() {
    let many: String = (0..70).map(|at| format!("global uint unused{at} = {at};")).collect();
    on_each_driver("coarse", |rig| {
        for extra in [many.as_str(), "global uint large[1 << 20]; global uint *global into = large;"] {
            let module = rig.loader.load(counting(2, extra)).unwrap();
            assert_eq!(["k1", "k0"].map(|kernel| rig.number(&module, kernel)), [1002, 1002]);
            module.reset_variables(&rig.device).unwrap();
            assert_eq!(rig.number(&module, "k0"), 1001);
            assert_eq!(module.cl_program(&rig.device).is_ok(), !rig.is_rusticl());
        }
    });
}

#[test]
#[ignore = "needs scripts/test --all"]
fn many_helpers_of_chipstar_are_built_as_one_kernel() {
    let variable = |at: u32| {
        format!(
            "global ulong __chip_var_v{at};
            kernel void __chip_var_info_v{at}(global ulong *info) {{ info[0] = 4; info[1] = 4; info[2] = 1; }}
            kernel void __chip_var_bind_v{at}(global char *storage) {{ __chip_var_v{at} = (ulong)storage; }}
            kernel void __chip_var_init_v{at}() {{ *(global uint *)__chip_var_v{at} = 100 * {at}; }}
            kernel void k{at}(global uint *out) {{ *out = ++*(global uint *)__chip_var_v{at}; }}"
        )
    };
    let module = opencl_c(&(0..8).map(variable).collect::<String>(), 15, "-O2");
    on_each_driver("coarse", |rig| {
        let rig = rig.with(Loader::builder().build_mode(BuildMode::Kernel));
        let module = rig.loader.load(module).unwrap();
        let kernels_made =
            layer::during("clCreateKernel", || _ = module.variable("v3", &rig.device).unwrap());
        assert_eq!((kernels_made, rig.loader.counters().builds), (24, 1));
        assert_eq!(["k3", "k7", "k3"].map(|kernel| rig.number(&module, kernel)), [301, 701, 302]);
    });
}

#[test]
#[ignore = "needs scripts/test --all"]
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
