//! Fails every driver call in turn.

use spvload::opencl3::error_codes::{CL_INVALID_PLATFORM, CL_OUT_OF_HOST_MEMORY};
use spvload::{Arg, ErrorKind, Feature, Loader, Module, Source};

use crate::support::{Rig, assert_has, fixture, layer, on_each_driver};

/// Runs `attempt` with its first call failed, then its second, and so on until none is left.
/// `attempt` switches the fault on and off around the part under test.
fn sweep(path: &str, mut attempt: impl FnMut(&str, i32)) {
    let references = layer::count("references");
    for code in [CL_OUT_OF_HOST_MEMORY, CL_INVALID_PLATFORM] {
        let calls = (1..).take_while(|nth| {
            println!("{path}: call {nth} gives {code}");
            let injected = layer::during("injected", || attempt(&format!("fail=*:{nth}:{code}"), code));
            assert_eq!(layer::count("references"), references);
            injected > 0
        });
        let calls = calls.count();
        assert!(calls > 1);
        println!("figure: {calls} calls on the path: {path}");
    }
}

fn with_fault<T>(fault: &str, work: impl FnOnce() -> T) -> T {
    layer::set(fault);
    let outcome = work();
    layer::set("");
    outcome
}

#[track_caller]
fn assert_reports_injected_failure(error: &spvload::Error, code: i32) {
    match (code, error.kind()) {
        // clSVMAlloc has no status code, so any injected failure shows as a lack of memory.
        (_, ErrorKind::OutOfMemory) if error.to_string().contains("the allocator") => {}
        (CL_OUT_OF_HOST_MEMORY, kind) => assert_eq!(kind, ErrorKind::OutOfMemory, "{error}"),
        (_, ErrorKind::SharedObjectInitFailed) => {}
        _ => assert_has(error, "CL_INVALID_PLATFORM"),
    }
}

/// A module, a kernel that writes through its first argument, its other arguments, and its result.
type Case<'a> = (&'a str, &'a str, &'a [Arg<'a>], u32);

fn sweep_case(rig: &Rig, path: &str, (module, kernel, rest, result): Case<'_>) {
    let cache = tempfile::tempdir().unwrap();
    let new_rig = || rig.with(Loader::builder().cache_dir(cache.path()));
    let load = |rig: &Rig| rig.loader.load(Source::file(fixture(module)).expose_variables()).unwrap();

    sweep(&format!("{path}, {kernel}"), |fault, code| {
        let (rig, filler) = (new_rig(), new_rig());
        match path {
            "cold" => drop(rig.loader.cache().unwrap().clear().unwrap()),
            _ if rig.entries().is_empty() => load(&filler).warm(&filler.device).unwrap(),
            _ => {}
        }
        let (mut module, out) = (load(&rig), rig.buffer(&[0u32; 2]));
        let arguments = [&[Arg::buffer(&out)], rest].concat();
        let launch = |module: &Module| rig.launch(&module.kernel(kernel).unwrap(), 1, &arguments);
        if path != "cold" && path != "warm" {
            module.kernel(kernel).unwrap().attributes(&rig.device).unwrap();
        }
        if path == "unload" {
            launch(&module).unwrap();
            with_fault(fault, || drop(module));
        } else if let Err(error) = with_fault(fault, || launch(&module)) {
            assert_reports_injected_failure(&error, code);
            if error.kind() == ErrorKind::SharedObjectInitFailed {
                assert_eq!(rig.entries().len(), 0);
                assert_eq!(launch(&module).unwrap_err().kind(), error.kind());
                module = load(&rig);
            }
            launch(&module).unwrap();
        }
        assert_eq!(rig.read::<u32, 1>(&out), [result]);
    });
}

fn sweep_path(path: &str) {
    on_each_driver("", |rig| {
        let (zero, two, large) = (0u32, 2u32, [3u32; 600]);
        let cases: [Case<'_>; 4] = [
            ("basic", "fill", &[Arg::value(&two)], 2),
            ("state", "peek", &[], 100),
            ("chip_variables", "guarded", &[Arg::value(&zero)], 7),
            ("chip_arguments", "spilled", &[Arg::value(&zero), Arg::value(&large), Arg::value(&two)], 12),
        ];
        // A cold or warm start is repeated once for each of its driver calls, so it uses only the small modules.
        for case in cases.into_iter().take(if path == "cold" || path == "warm" { 2 } else { 4 }) {
            sweep_case(rig, path, case);
        }
    });
}

#[test]
fn every_call_of_a_cold_start_may_fail() {
    sweep_path("cold");
}

#[test]
fn every_call_of_a_warm_start_may_fail() {
    sweep_path("warm");
}

#[test]
fn every_call_of_a_launch_may_fail() {
    sweep_path("launch");
}

#[test]
fn every_call_of_an_unload_may_fail() {
    sweep_path("unload");
}

#[test]
fn every_call_that_opens_a_device_may_fail() {
    on_each_driver("", |rig| {
        sweep("opening", |fault, _| {
            let loader = Loader::new().unwrap();
            let open = || loader.default_device().and_then(|device| device.raw_context());
            if with_fault(fault, open).is_err() {
                open().unwrap();
            }
            assert_eq!(describe(&loader), describe(&rig.loader));
        });
        sweep("adopting", |fault, code| {
            match with_fault(fault, || Loader::builder().context(&rig.context).build()) {
                Ok(loader) => assert_eq!(describe(&loader), describe(&rig.loader)),
                Err(error) => assert_reports_injected_failure(&error, code),
            }
        });
    });
}

/// What a loader believes about its device. A failed query must not be mistaken for a missing feature.
fn describe(loader: &Loader) -> String {
    let device = loader.default_device().unwrap();
    let features: Vec<_> = Feature::ALL.iter().filter(|&&feature| device.has(feature)).collect();
    format!("{} {:?} {features:?}", device.name(), device.spirv_version())
}
