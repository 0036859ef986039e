//! Drivers that lie, and what the loader remembers.

use std::sync::Barrier;

use spvload::{Arg, Cause, Error, ErrorKind, Loader, Module, Source};

use crate::support::{
    Rig, assert_has, bytes, files_in, fixture, generate, layer, on_each_driver, wait_until,
};

fn failure(rig: &Rig, module: &Module) -> Error {
    let error = module.build(&rig.device).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::SharedObjectInitFailed, "{error}");
    error
}

fn assert_broken_fails_for_good(rig: &Rig, cause: Cause) {
    let (module, out) = (rig.load("broken"), rig.buffer(&[0f32]));
    let launch = |name: &str| rig.launch(&module.kernel(name).unwrap(), 1, &[Arg::buffer(&out)]).unwrap_err();
    let first = launch("k_ok");
    assert_eq!(first.kind() as i32, 303);
    assert_eq!(first.diagnosis().unwrap().cause(), cause);
    assert_eq!(first.diagnosis().unwrap().missing(), ["k_bad"]);
    assert_has(&first, "k_bad → advance(float) → damp(float), which nothing defines");

    let later = || {
        ["k_bad", "k_ok", "k_other", "k_bad"]
            .into_iter()
            .for_each(|name| assert_eq!(launch(name).to_string(), first.to_string()))
    };
    assert_eq!(layer::during("*", later), 0);
    assert!(module.warm(&rig.device).is_err());
    assert_eq!(layer::count("clBuildProgram"), 1);
    assert!(rig.entries().is_empty());
    rig.assert_fills(&rig.load("basic"));
}

#[test]
fn a_dropped_kernel_fails_every_later_launch() {
    on_each_driver("mali", |rig| {
        assert_broken_fails_for_good(rig, Cause::KernelsDropped);
        let error = failure(rig, &rig.load("broken"));
        assert_has(&error, "the driver reported success but left out 1 of 3 kernels");
        assert_eq!(error.diagnosis().unwrap().log(), b"");
    });
}

#[test]
fn a_rejected_build_fails_every_later_launch() {
    on_each_driver("", |rig| assert_broken_fails_for_good(rig, Cause::Rejected));
}

#[test]
fn an_unresolved_variable_is_named() {
    on_each_driver("mali", |rig| {
        assert_has(failure(rig, &rig.load("imports")), "biased → bias, a variable which nothing defines")
    });
}

#[test]
fn racing_threads_cause_one_build() {
    on_each_driver("delay=200", |rig| {
        let (shared, start) = (rig.load("basic"), Barrier::new(32));
        std::thread::scope(|scope| {
            for thread in 0..32 {
                let (shared, start) = (&shared, &start);
                scope.spawn(move || {
                    // Half of the threads load the same bytes again, which must not cause another build.
                    let module = if thread % 2 == 0 { shared.clone() } else { rig.load("basic") };
                    start.wait();
                    rig.assert_fills(&module);
                });
            }
        });
        assert_eq!(layer::count("clBuildProgram"), 1);
    });
}

#[test]
fn a_slow_build_holds_up_no_other_module() {
    on_each_driver("hang=k6", |rig| {
        std::thread::scope(|scope| {
            let slow = scope.spawn(|| rig.load("six").build(&rig.device));
            wait_until(|| layer::count("clBuildProgram") == 1);
            rig.assert_fills(&rig.load("basic"));
            assert!(!slow.is_finished());
            layer::set("");
            slow.join().unwrap().unwrap();
        });
    });
}

#[test]
fn a_renamed_kernel_shows_both_names_and_doubled_arguments_both_counts() {
    on_each_driver("rename=k", |rig| {
        let renamed = failure(rig, &rig.load("six"));
        assert_has(&renamed, "k is missing");
        assert_has(&renamed, "the driver made k.1");
        layer::set("double-args=k");
        assert_has(failure(rig, &rig.load("six")), "k declares 4 arguments, but the driver gave it 8");
    });
}

#[test]
fn an_extra_kernel_neither_fails_a_module_nor_makes_up_for_a_lost_one() {
    on_each_driver("add=extra,drop=k4", |rig| {
        let error = failure(rig, &rig.load("six"));
        assert_eq!(error.diagnosis().unwrap().missing(), ["k4"]);
        assert_has(error, "the driver made extra");
        layer::set("add=extra");
        rig.load("six").build(&rig.device).unwrap();
    });
}

#[test]
fn a_kernel_that_the_module_never_had_is_not_blamed_on_the_driver() {
    on_each_driver("", |rig| {
        rig.load("basic").warm(&rig.device).unwrap();
        let module = rig.loader.register(Source::file(fixture("basic")).expect("fill").expect("ghost"));
        let error = failure(rig, &module);
        assert_eq!(error.diagnosis().unwrap().cause(), Cause::NotInModule);
        assert_eq!(error.diagnosis().unwrap().missing(), ["ghost"]);
        assert_has(&error, "the module lacks");
        assert!(!error.to_string().contains("driver"));

        assert_eq!(rig.entries().len(), 1);
        rig.assert_fills(&rig.load("basic"));
        assert_eq!(rig.loader.counters().builds, 1);
        assert_eq!(rig.load("basic").kernel("ghost").unwrap_err().kind(), ErrorKind::NotFound);
    });
}

#[test]
fn a_long_log_that_is_not_utf8_stays_whole_and_its_error_line_is_shown_first() {
    on_each_driver("reject=fill", |rig| {
        let module = rig.load("basic");
        for error in [failure(rig, &module), failure(rig, &module)] {
            let log = error.diagnosis().unwrap().log();
            assert!(log.len() > 100_000 && log.contains(&0xE9) && log.ends_with(b"the end"));
            assert_eq!(error.explanation(false)[1], "  log: error: the real cause");
            assert!(error.to_string().len() < 1000);
        }
    });
}

#[test]
fn a_failure_names_what_the_device_lacks() {
    on_each_driver("reject=mixed,no-extension=cl_khr_fp64", |rig| {
        assert_has(
            failure(rig, &rig.load("arguments")),
            "the module needs doubles (cl_khr_fp64), which the device lacks",
        );
        layer::set("reject=k");
        let mut newer = generate::one_off(1);
        newer[5] = 6;
        let rig = rig.with(Loader::builder().quirks("-version"));
        assert_has(failure(&rig, &rig.loader.load(newer).unwrap()), "needs SPIR-V 1.6");
    });
}

#[test]
fn a_failure_names_missing_halves_and_64_bit_atomics() {
    on_each_driver(
        "no-extension=cl_khr_fp16,no-extension=cl_khr_int64_base_atomics,fail=clBuildProgram:1:-11",
        |rig| {
            assert_has(failure(rig, &rig.load("halves")), "needs halves (cl_khr_fp16)");
            layer::set("fail=clBuildProgram:1:-11");
            assert_has(failure(rig, &rig.load("device_library")), "needs 64-bit atomics");
        },
    );
}

#[test]
fn running_out_of_memory_is_not_remembered() {
    on_each_driver("fail=clBuildProgram:1:-6", |rig| {
        let module = rig.load("basic");
        assert_eq!(module.build(&rig.device).unwrap_err().kind(), ErrorKind::OutOfMemory);
        rig.assert_fills(&module);
    });
}

#[test]
fn a_loaded_module_keeps_its_outcome_when_its_program_is_evicted() {
    on_each_driver("", |rig| {
        let rig = rig.with(Loader::builder().programs_in_memory(1).cache_dir(""));
        let (good, bad) = (rig.load("basic"), rig.load("broken"));
        rig.assert_fills(&good);
        failure(&rig, &bad);
        for value in [1, 2, 2] {
            assert_eq!(rig.number(&rig.loader.load(generate::one_off(value)).unwrap(), "k"), value);
        }
        rig.assert_fills(&good);
        failure(&rig, &bad);
        assert_eq!((rig.loader.counters().builds, rig.loader.counters().memory_hits), (4, 1));
        rig.assert_fills(&rig.load("basic"));
        assert_eq!(rig.loader.counters().builds, 5);
    });
}

#[test]
fn two_loads_never_share_variables() {
    on_each_driver("", |rig| {
        // The second and third load use the binary that the first one stored.
        let modules = [(); 3].map(|()| rig.load("state"));
        modules.iter().for_each(|module| module.warm(&rig.device).unwrap());
        assert_eq!(
            [0, 1, 1, 2, 0].map(|index| rig.number(&modules[index], "count")),
            [101, 101, 102, 101, 102]
        );
    });
}

#[test]
fn variables_keep_their_initial_values_whenever_the_binary_is_fetched() {
    on_each_driver("", |rig| {
        for (faults, builds_first) in [("", true), ("refuse-binary", false)] {
            layer::set(faults);
            let rig = rig.fresh();
            rig.loader.cache().unwrap().clear().unwrap();
            let module = rig.load("state");
            if builds_first {
                module.build(&rig.device).unwrap();
            }
            module.warm(&rig.device).unwrap();
            assert_eq!((rig.number(&module, "count"), rig.entries().len()), (101, usize::from(builds_first)));
        }
    });
}

#[test]
fn nothing_malformed_reaches_the_driver() {
    on_each_driver("", |rig| {
        let cut = rig.loader.register(&bytes("basic")[..600]);
        assert_eq!(cut.build(&rig.device).unwrap_err().kind(), ErrorKind::InvalidImage);
        let narrow = rig.load("basic32").build(&rig.device).unwrap_err();
        assert_eq!(narrow.kind(), ErrorKind::NoBinaryForGpu);
        assert_has(narrow, "this is a 32-bit module, and the device is 64-bit");
        assert_eq!(layer::count("clCreateProgramWithIL"), 0);
    });
}

#[test]
fn a_module_without_kernels_loads_cold_and_warm() {
    on_each_driver("", |rig| {
        for rig in [rig.fresh(), rig.fresh()] {
            let module = rig.load("no_kernels");
            module.warm(&rig.device).unwrap();
            assert!(module.kernels().unwrap().is_empty());
        }
    });
}

#[test]
fn the_retry_without_optimisation_is_opt_in_and_only_for_the_unexplained() {
    on_each_driver("mali,drop-optimised=saxpy", |rig| {
        failure(rig, &rig.load("basic"));
        let retrying = rig.with(Loader::builder().retry_unoptimised(true));
        retrying.assert_fills(&retrying.load("basic"));
        assert_eq!(retrying.loader.counters().builds, 2);
        assert_has(rig.warnings().concat(), "built again with -cl-opt-disable");

        failure(&retrying, &retrying.load("broken"));
        assert_eq!(retrying.loader.counters().builds, 3);
        layer::set("drop=k");
        failure(&retrying, &retrying.load("six"));
        assert_eq!(retrying.loader.counters().builds, 5);
    });
}

#[test]
fn a_failed_module_is_dumped_under_a_name_of_our_own() {
    on_each_driver("", |rig| {
        let rig = rig.with(Loader::builder().dump_dir("dump").quirks("none"));
        failure(&rig, &rig.loader.load(Source::file(fixture("broken")).named("../escape")).unwrap());
        let [log, module, text] = &files_in("dump".as_ref())[..] else { panic!() };
        assert_eq!(std::fs::read(module).unwrap(), bytes("broken"));
        assert_has(std::fs::read_to_string(log).unwrap(), "_Z4dampf");
        assert_has(std::fs::read_to_string(text).unwrap(), "which nothing defines");
    });
}
