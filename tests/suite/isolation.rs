//! Builds in a child process, as a library option. The child's faults come from the environment.

use std::time::Duration;

use spvload::{Cause, ErrorKind, Loader};

use crate::support::generate::storing;
use crate::support::{Rig, SPVLOAD, assert_has, drivers, in_child, layer};

fn with_worker_faults(faults: &str, body: impl FnOnce(&Rig)) {
    let path = format!(
        "{}:{}",
        std::path::Path::new(SPVLOAD).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let environment = [("SPVFAULT", faults), ("SPVLOAD_ISOLATE", "TRUE"), ("PATH", &path)];
    in_child(&drivers().iter().map(String::as_str).collect::<Vec<_>>(), &environment, |_| {
        layer::set("");
        body(&Rig::new(Loader::builder()));
    });
}

#[test]
fn the_child_builds_and_the_host_checks_the_binary() {
    with_worker_faults("", |rig| {
        rig.assert_fills(&rig.load("basic"));
        assert_eq!((layer::count("clCreateProgramWithIL"), rig.entries().len()), (0, 1));
        layer::set("drop=k3");
        assert_eq!(rig.load("six").build(&rig.device).unwrap_err().diagnosis().unwrap().missing(), ["k3"]);
        let rejected = rig.load("broken").build(&rig.device).unwrap_err();
        assert_has(String::from_utf8_lossy(rejected.diagnosis().unwrap().log()), "_Z4dampf");
    });
}

#[test]
fn a_driver_that_dies_or_lies_in_the_child_only_fails_the_module() {
    with_worker_faults("exit=a,crash=b,hang=c,mali,double-args=d,rename=e", |rig| {
        let failure = |rig: &Rig, kernel: &str| {
            rig.loader.load(storing(&[(kernel, 1)])).unwrap().build(&rig.device).unwrap_err()
        };
        assert_has(failure(rig, "a"), "the driver exited with status 10");
        assert_has(failure(rig, "b"), "output: the driver's last words \\u{1b}[31m");
        let hung = failure(&rig.with(Loader::builder().worker_timeout(Duration::from_millis(500))), "c");
        assert_eq!(hung.diagnosis().unwrap().cause(), Cause::DriverDied);
        assert_has(hung, "timed out");
        assert_has(failure(rig, "d"), "d declares 1 argument, but the driver gave it 2");
        assert_has(failure(rig, "e"), "the driver made e.1");
        assert_has(rig.load("broken").build(&rig.device).unwrap_err(), "left out 1 of 3 kernels");
        rig.assert_fills(&rig.load("basic"));
    });
}

#[test]
fn a_missing_or_foreign_worker_is_a_clear_error() {
    with_worker_faults("", |rig| {
        for (command, cause) in
            [("/nowhere/spvload", "No such file"), ("true", "does not answer as spvload worker")]
        {
            let rig = rig.with(Loader::builder().worker(command));
            let error = rig.load("basic").build(&rig.device).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::NotInitialized);
            assert_has(error, cause);
        }
    });
}
