//! HIP kernels compute what they compute on a GPU, on every driver, or say why not.

use crate::hip::{case, compiled, program};
use crate::hip_library::passes;
use crate::support::install::hipcc;
use crate::support::{Run, Sandbox, assert_has, drivers, files_in};

/// Runs a program on every driver: optimised and built whole, and unoptimised and built kernel by
/// kernel. The checks that need no driver must pass it too.
fn holds_everywhere(name: &str) {
    let unoptimised = compiled(&format!("{name}-O0"), name, "-O0");
    for (program, mode) in [(program(name), "module"), (unoptimised, "kernel")] {
        for sandbox in Sandbox::all() {
            println!("{} on {}", program.display(), sandbox.driver);
            passes(sandbox.command(&program).arg("everything").env("SPVLOAD_BUILD", mode));
        }
        let sandbox = Sandbox::new("none");
        sandbox.spvload("verify --static").arg(&program).exits(0);
        sandbox.spvload("verify --target panfrost-g52 --target mali-g610").arg(&program).exits(0);
    }
}

#[test]
#[ignore = "needs Zink, clang 19 and llvm-spirv"]
fn pointers_lead_to_the_same_place_however_a_kernel_gets_them() {
    holds_everywhere("addresses");
    passes(&mut case(&Sandbox::new("zink"), "addresses", "declarations", ""));
}

#[test]
#[ignore = "needs Zink, clang 19 and llvm-spirv"]
fn without_svm_all_memory_can_be_allocated_and_is_reused() {
    for sandbox in Sandbox::without_svm() {
        passes(&mut case(&sandbox, "addresses", "capacity", ""));
    }
}

#[test]
#[ignore = "needs Zink, clang 19 and llvm-spirv"]
fn a_thread_that_returns_or_traps_no_longer_counts() {
    holds_everywhere("stops");
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn a_barrier_between_a_branch_and_a_call_stays_one_barrier() {
    let intel = Sandbox::new("intel");
    passes(&mut case(&intel, "stops", "calls", ""));
    case(&intel, "stops", "calls", "").env("SPVLOAD_QUIRKS", "-single-barriers").exits(1);
}

#[test]
#[ignore = "needs Zink, clang 19 and llvm-spirv"]
fn odd_widths_shared_cases_and_narrow_atomics_give_the_right_numbers() {
    holds_everywhere("integers");
}

#[test]
#[ignore = "needs Zink, clang 19 and llvm-spirv"]
fn warp_functions_and_cooperative_groups_give_what_warps_of_32_give() {
    holds_everywhere("warps");
    let intel = Sandbox::new("intel");
    passes(&mut case(&intel, "warps", "steps", ""));
    case(&intel, "warps", "steps", "").env("SPVLOAD_QUIRKS", "-warps-in-step").exits(1);
    case(&Sandbox::new("zink"), "warps", "everything", "")
        .env("SPVLOAD_QUIRKS", "-local-warps")
        .exits(1)
        .says("exchange(Seen*)");
}

#[test]
#[ignore = "needs Zink, clang 19 and llvm-spirv"]
fn built_ins_and_cmath_give_the_host_s_numbers() {
    for program in [program("builtins"), compiled("builtins-O0", "builtins", "-O0")] {
        for sandbox in Sandbox::all() {
            println!("{} on {}", program.display(), sandbox.driver);
            passes(sandbox.command(&program).arg("everything"));
        }
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn a_built_in_that_cannot_work_is_a_compile_error_that_names_it() {
    let sandbox = Sandbox::new("none");
    for (statement, name) in [
        ("*out = __builtin_readcyclecounter()", "readcyclecounter"),
        ("*out = (long)__builtin_return_address(0)", "returnaddress"),
        ("*out = (long)__builtin_frame_address(0)", "frameaddress"),
        ("__atomic_fetch_nand(out, 1, 0)", "nand"),
        ("*out = __builtin_strcmp((char *)out, (char *)out + 1)", "strcmp"),
        ("*out = std::cyl_bessel_j(1.0, double(*out))", "cyl_bessel_j"),
        ("cooperative_groups::this_grid().sync()", "groups larger than a block"),
    ] {
        let source = format!(
            "#include <hip/hip_cooperative_groups.h>\n__global__ void k(long *out) {{ {statement}; }}"
        );
        hipcc(sandbox.path(""))
            .args(["-std=c++17", "-c"])
            .arg(sandbox.write("k.hip", source))
            .exits(1)
            .says(name);
    }
}

#[test]
#[ignore = "needs Zink, clang 19 and llvm-spirv"]
fn a_kernel_that_needs_doubles_fails_alone_and_literals_can_be_demoted() {
    let sandbox = Sandbox::new("panfrost");
    for mode in ["module", "kernel"] {
        let ran = passes(case(&sandbox, "doubles", "as_written", "").env("SPVLOAD_BUILD", mode));
        assert_has(&ran.stderr, "triple<double>");
        assert_has(&ran.stderr, "SPVLOAD_QUIRKS=demote-doubles");
    }
    passes(case(&sandbox, "doubles", "demoted", "").env("SPVLOAD_QUIRKS", "demote-doubles"));
    for check in ["verify", "verify --target panfrost-g52"] {
        sandbox.spvload(check).arg(program("doubles")).exits(1).says("doubles").says("triple<double>");
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn a_module_that_needs_no_pass_reaches_the_driver_as_it_is() {
    let sandbox = Sandbox::new(&drivers()[0]);
    let source = "__global__ void k(float *out, int n) {
        __shared__ float cells[64];
        for (int i = 0; i < n; i++) cells[threadIdx.x] = out[i + threadIdx.x], __syncthreads(), out[threadIdx.x] += cells[i], __syncthreads();
    }";
    hipcc(sandbox.path("")).args(["--genco", "-o", "k"]).arg(sandbox.write("k.hip", source)).exits(0);
    sandbox.spvload("extract k --out given").exits(0);
    std::fs::create_dir(sandbox.path("built")).unwrap();
    let quirks = "none,early-returns,local-warps,integer-widths,narrow-atomics,repeated-parents";
    sandbox.spvload("verify k").env("SPVFAULT", "dump=built").env("SPVLOAD_QUIRKS", quirks).exits(0);
    let [given, built] =
        ["given", "built"].map(|folder| std::fs::read(&files_in(&sandbox.path(folder))[0]).unwrap());
    assert!(given == built);
}

#[test]
#[ignore = "needs PoCL, clang 19 and llvm-spirv"]
fn the_environment_chooses_and_orders_the_visible_devices() {
    let sandbox = Sandbox::new("intel+pocl");
    let listed = |variables: &[(&str, &str)]| {
        passes(case(&sandbox, "runtime", "list_devices", "").envs(variables.iter().copied())).stdout
    };
    let all = listed(&[]);
    let names: Vec<&str> =
        all.split_inclusive(']').filter_map(|part| Some(part.split_once(" [")?.1)).collect();
    assert_has(listed(&[("HIP_VISIBLE_DEVICES", "1,0")]), &format!("0: [{} [{}done", names[1], names[0]));
    assert_has(listed(&[("CUDA_VISIBLE_DEVICES", "1,7,0")]), &format!("0: [{}done", names[1]));
    assert_has(listed(&[("HIP_VISIBLE_DEVICES", "-1"), ("CUDA_VISIBLE_DEVICES", "0")]), "status 100:done");
}
