//! Programs that clang 19 compiled, on `libspvload_hip`. Their own checks are in `tests/hip`.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use crate::hip_library::passes;
use crate::support::install::{hipcc, scratch};
use crate::support::{Ran, Run, Sandbox, assert_has, built, first_driver, generate, path_with_spvload, root};

/// Compiles a file of `tests/hip`, once for all tests.
pub fn compiled(output: &str, source: &str, options: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| scratch("hip"));
    static PROGRAMS: Mutex<BTreeMap<String, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let program = Arc::clone(PROGRAMS.lock().unwrap().entry(output.to_owned()).or_default());
    let compile = || {
        let source = root().join(format!("tests/hip/{source}.hip"));
        hipcc(&*FOLDER).arg(source).args(["-o", output]).args(options.split_whitespace()).exits(0);
        FOLDER.join(output)
    };
    program.get_or_init(compile).clone()
}

pub fn program(name: &str) -> PathBuf {
    compiled(name, name, if name == "host" { "-fgpu-default-stream=per-thread" } else { "" })
}

pub fn case(sandbox: &Sandbox, name: &str, case: &str, faults: &str) -> Command {
    let mut command = sandbox.command(program(name));
    command.arg(case).env("SPVFAULT", sandbox.faults(faults));
    command
}

/// The faults that give a driver its own memory, and an emulated GPU's SVM if it has SVM at all.
fn memories(sandbox: &Sandbox) -> impl Iterator<Item = &'static str> + Clone + use<> {
    ["", "coarse"].into_iter().take(if sandbox.has_svm() { 2 } else { 1 })
}

/// Runs a case on each driver, with the module built whole and kernel by kernel. The drivers with SVM
/// take turns in which of the two runs gets an emulated GPU's memory.
fn every_way(name: &str, which: &str) -> Vec<Ran> {
    let mut runs = Vec::new();
    for (turn, sandbox) in Sandbox::all().map(with_plugins).enumerate() {
        for (faults, mode) in memories(&sandbox).cycle().skip(turn).zip(["module", "kernel"]) {
            println!("on {} with {faults:?} by {mode}", sandbox.driver);
            runs.push(passes(case(&sandbox, name, which, faults).env("SPVLOAD_BUILD", mode)));
        }
    }
    runs
}

pub fn with_plugins(sandbox: Sandbox) -> Sandbox {
    for (file, options) in [
        ("plugin.bundle", "--genco -DSTART=100"),
        ("plugin100.so", "-shared -fPIC -DSTART=100"),
        ("plugin200.so", "-shared -fPIC -DSTART=200"),
    ] {
        std::fs::copy(compiled(file, "plugin", options), sandbox.path(file)).unwrap();
    }
    sandbox.write("amd.bundle", generate::bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx90a", b"\x7fELF")]));
    sandbox
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn textbook_kernels_give_the_right_numbers() {
    for ran in every_way("kernels", "everything") {
        ran.says("thread 1 of 2 is on at 0.5\n").says("assertion failed: limit < 10\n");
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn a_verified_program_starts_warm_with_the_same_numbers() {
    for sandbox in Sandbox::all() {
        // Panfrost lacks what a few of the kernels need, and the rest are stored all the same.
        sandbox.spvload("verify").arg(program("kernels")).exits((sandbox.driver == "panfrost").into());
        sandbox.programs_made();
        passes(&mut case(&sandbox, "kernels", "everything", "")).says("thread 1 of 2");
        // With plain buffers, the kernel that finds their addresses is built too.
        assert_eq!(sandbox.programs_made(), ((sandbox.driver == "panfrost").into(), 1));
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn memory_streams_and_launch_errors_are_as_in_hip() {
    every_way("runtime", "everything");
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn modules_plug_ins_and_foreign_code_do_not_disturb_each_other() {
    for ran in every_way("modules", "everything") {
        ran.says("such as kpack").says("gfx90a");
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn every_driver_call_under_hip_may_fail() {
    every_way("runtime", "failing_driver");
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn a_launch_allocates_nothing() {
    let program = compiled("launch", "../../benches/launch", "-lOpenCL");
    for sandbox in Sandbox::each() {
        let module = sandbox.write("k0.spv", generate::storing(&[("k0", 1)]));
        for faults in ["", "coarse"] {
            sandbox
                .command(&program)
                .arg(&module)
                .arg("1")
                .env("SPVFAULT", faults)
                .exits(0)
                .says("\n0 allocations");
        }
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn managed_variables_work_or_are_refused() {
    every_way("managed", "managed");
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn the_emulated_gpu_faults_on_a_stray_host_access() {
    let sandbox = Sandbox::new(&first_driver());
    passes(&mut case(&sandbox, "runtime", "touch_device_memory", ""));
    let output = case(&sandbox, "runtime", "touch_device_memory", "coarse").output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn an_undefined_function_gives_303_everywhere_after_one_build() {
    let broken = compiled("broken", "managed", "-DBROKEN");
    for sandbox in Sandbox::all() {
        for faults in ["", "", "mali", "mali", "mali,coarse"] {
            let ran = passes(sandbox.command(&broken).arg("broken").env("SPVFAULT", sandbox.faults(faults)));
            let chain = "doomed() → undefined(int), which nothing defines";
            assert_eq!(ran.stderr.matches(chain).count(), 1, "{}", ran.stderr);
            assert_has(ran.stderr, "broken#1 on ");
            assert_eq!((sandbox.programs_made(), sandbox.entries().len()), ((1, 0), 0));
        }
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn what_cannot_be_built_is_refused_for_its_real_cause() {
    for sandbox in Sandbox::all() {
        sandbox.write("fib.hip", "__device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\n__global__ void k(int *o) { *o = fib(*o); }");
        hipcc(sandbox.path("")).args(["--genco", "fib.hip", "-o", "fib"]).exits(0);
        let ran = sandbox.spvload("verify fib").exits(1).says("ecursi").says(if sandbox.driver != "intel" {
            "fib(int)"
        } else {
            "_Z3fibi"
        });
        assert!(!ran.stdout.contains("the module needs"), "{}", ran.stdout);
    }
}

#[test]
#[ignore = "needs PoCL, clang 19 and llvm-spirv"]
fn a_handle_runs_on_another_device_s_stream() {
    for (drivers, devices) in [("intel+pocl", "cpu"), ("pocl", "cpu cpu")] {
        let sandbox = with_plugins(Sandbox::new(drivers));
        for faults in ["", "coarse"] {
            passes(case(&sandbox, "runtime", "two_devices", faults).env("POCL_DEVICES", devices));
            passes(
                case(&sandbox, "modules", "handle_on_another_device", faults).env("POCL_DEVICES", devices),
            );
        }
    }
}

#[test]
#[ignore = "needs PoCL, Mesa 22, clang 19 and llvm-spirv"]
fn a_device_without_spirv_is_harmless_until_it_is_used() {
    for (drivers, faults) in [
        ("intel+rusticl22", ""),
        ("pocl+rusticl22", ""),
        ("intel+pocl", "no-spirv=0"),
        ("intel+pocl", "no-spirv=1"),
    ] {
        for order in ["able_device_first", "able_device_last"] {
            passes(&mut case(&Sandbox::new(drivers), "runtime", order, faults)).says("takes no SPIR-V");
        }
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn without_opencl_a_program_starts_and_the_log_says_why() {
    let sandbox = Sandbox::new("none");
    passes(&mut case(&sandbox, "runtime", "no_opencl", "")).says("install a driver");
    passes(case(&sandbox, "runtime", "no_opencl", "").env("OPENCL_DYLIB_PATH", "/nowhere.so"))
        .says("/nowhere.so: cannot open shared object file");
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn a_program_may_fork_before_its_first_call_and_exit_with_modules_loaded() {
    for sandbox in Sandbox::all().map(with_plugins) {
        for faults in memories(&sandbox) {
            passes(&mut case(&sandbox, "runtime", "fork_before_use", faults));
            passes(&mut case(&sandbox, "runtime", "fork_with_work_in_flight", faults));
            passes(&mut case(&sandbox, "runtime", "exit_with_work_in_flight", faults));
            passes(&mut case(&sandbox, "modules", "late_unregistering", faults));
        }
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn a_second_process_sees_shared_memory() {
    for sandbox in Sandbox::each() {
        for mode in ["module", "kernel"] {
            let ran = passes(case(&sandbox, "sharing", "everything", "").env("SPVLOAD_BUILD", mode));
            let pointer = ran.stdout.split_whitespace().find(|word| word.starts_with("0x")).unwrap();
            assert_has(&ran.stderr, &format!("{pointer} is virtual memory"));
            assert_has(&ran.stderr, "use hipMemExportToShareableHandle");
        }
        passes(&mut case(&sandbox, "sharing", "unsupported", "coarse"));
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn printf_goes_through_arm_s_callback_where_the_device_has_one() {
    let sandbox = Sandbox::new(&first_driver());
    let ran = passes(&mut case(&sandbox, "managed", "managed", "extension=cl_arm_printf"));
    assert_has(ran.stdout, "through cl_arm_printf");
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn workers_leave_the_host_s_pipes_children_and_signals_alone() {
    let sandbox = Sandbox::new(&first_driver());
    for (which, faults) in [
        ("closing_a_pipe", ""),
        ("waiting_for_children", ""),
        ("adopting_orphans", ""),
        ("interrupting_the_group", "delay=1500"),
    ] {
        let mut command = case(&sandbox, "process", which, faults);
        passes(
            command.env("SPVLOAD_ISOLATE", "1").env("SPVLOAD_CACHE_DIR", "").env("PATH", path_with_spvload()),
        );
        assert_eq!(sandbox.programs_made().0, 1);
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn a_temporary_lack_of_descriptors_does_not_fail_a_module_for_good() {
    for sandbox in Sandbox::all() {
        passes(case(&sandbox, "process", "running_out_of_descriptors", "").env("POCL_KERNEL_CACHE", "0"));
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn unloading_waits_for_no_launch_and_frees_nothing_under_a_copy() {
    for sandbox in Sandbox::all().map(with_plugins) {
        // Its kernel waits for the host, which needs memory that both can use at once.
        if sandbox.has_svm() {
            passes(&mut case(&sandbox, "process", "closing_a_plugin_during_a_launch", ""));
        }
        for faults in memories(&sandbox) {
            passes(&mut case(&sandbox, "process", "unloading_during_a_copy", faults));
        }
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn generic_pointers_lead_to_the_right_memory_optimised_or_not() {
    for program in [program("pointers"), compiled("pointers-O0", "pointers", "-O0 -g")] {
        for sandbox in Sandbox::all() {
            for (mode, quirks) in [("module", ""), ("kernel", "all")] {
                let run = |which: &str| {
                    passes(
                        sandbox
                            .command(&program)
                            .arg(which)
                            .env("SPVLOAD_BUILD", mode)
                            .env("SPVLOAD_QUIRKS", quirks),
                    )
                };
                run("everything");
                if sandbox.is_mesa() || quirks == "all" {
                    run("strings").says("some 7\nalways 1\nlarge 7\n");
                }
            }
        }
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn a_call_through_a_function_pointer_is_right_or_refused_with_its_cause() {
    for sandbox in Sandbox::all() {
        let ran = passes(&mut case(&sandbox, "indirect", "calls", ""));
        match sandbox.driver.as_str() {
            "pocl" => assert_has(ran.stderr, "calls through a function pointer"),
            _ if sandbox.is_mesa() => assert_has(ran.stderr, "FunctionPointersINTEL"),
            _ => assert_eq!(ran.stderr, ""),
        }
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn our_headers_give_standard_spirv() {
    let report = Sandbox::new("none").spvload("inspect").arg(program("kernels")).exits(0).stdout;
    assert!(!report.contains("get_local_id") && !report.contains("fast_math"), "{report}");
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn dynamic_shared_memory_intrinsics_and_narrow_floats_give_the_right_numbers() {
    for sandbox in Sandbox::all() {
        passes(&mut case(&sandbox, "device", "everything", ""));
        passes(case(&sandbox, "device", "fences", "").env("SPVLOAD_BUILD", "kernel"));
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn the_clock_ticks_or_is_named_as_missing() {
    for sandbox in Sandbox::all() {
        let mut command = case(&sandbox, "clock", "ticks", "");
        if sandbox.driver == "pocl" {
            command.exits(1).says("SPV_KHR_shader_clock, which the device lacks");
        } else {
            passes(&mut command);
        }
    }
}

#[test]
#[ignore = "needs PoCL, clang 19 and llvm-spirv"]
fn properties_rows_pointers_and_own_streams_are_as_in_hip() {
    for sandbox in Sandbox::all() {
        for faults in memories(&sandbox) {
            passes(&mut case(&sandbox, "host", "everything", faults));
        }
    }
    for faults in ["", "coarse", "no-system-svm"] {
        passes(&mut case(&Sandbox::new("intel+pocl"), "host", "peers", faults));
    }
}

#[test]
#[ignore = "needs Mesa, clang 19 and llvm-spirv"]
fn a_copy_waits_for_its_kernel_while_another_stream_uses_the_same_arena() {
    for sandbox in Sandbox::without_svm() {
        // Zink itself sometimes crashes under two busy streams, as docs/hip.md says. Only then is it run again.
        let runs = (0..8).map(|_| case(&sandbox, "host", "copies_keep_their_order", "").output().unwrap());
        let mut ended = runs.filter(|run| run.status.signal() != Some(libc::SIGSEGV));
        let run = ended.next().expect("every run crashed");
        assert!(run.status.success(), "{run:?}");
    }
}

#[test]
#[ignore = "needs PoCL, clang 19 and llvm-spirv"]
fn usm_stands_in_for_system_svm() {
    for driver in ["intel", "pocl"] {
        passes(&mut case(&Sandbox::new(driver), "host", "unified_memory", "no-system-svm"))
            .says("above the device's limit");
    }
    passes(&mut case(&Sandbox::new("intel"), "kernels", "everything", "no-system-svm"));
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn a_static_destructor_can_copy_its_results_back() {
    for sandbox in Sandbox::all() {
        for faults in memories(&sandbox).chain(sandbox.has_svm().then_some("no-system-svm")) {
            passes(&mut case(&sandbox, "host", "static_destructor", faults)).says("the destructor read 7");
        }
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn hiprtc_compiles_or_says_what_to_install() {
    let sandbox = Sandbox::new(&first_driver());
    passes(&mut case(&sandbox, "host", "runtime_compiler", "")).says("mine.cu:2:37: error");
    passes(case(&sandbox, "host", "no_compiler", "").env("PATH", "/nowhere")).says("Install clang-19");
    sandbox.write("alone/libspvload_hip.so.0", std::fs::read(built("libspvload_hip.so")).unwrap());
    let mut alone = case(&sandbox, "host", "no_compiler", "");
    passes(alone.env("LD_LIBRARY_PATH", sandbox.path("alone")).env("PATH", "/nowhere"))
        .says("Install all of spvload");
}
