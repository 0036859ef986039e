//! Builds in a child process, as a library option. The child's faults come from the environment.

use std::time::Duration;

use spvload::{Cause, ErrorKind, Loader};

use crate::support::generate::storing;
use crate::support::{Rig, assert_has, drivers, files_in, in_child, layer, path_with_spvload, wait_until};

fn with_worker_faults(faults: &str, body: impl FnOnce(&Rig)) {
    let path = path_with_spvload();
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

/// The workers of this test, which share its cache folder.
fn workers() -> Vec<i32> {
    let ours = format!("SPVLOAD_CACHE_DIR={}\0", std::env::var("SPVLOAD_CACHE_DIR").unwrap());
    let read = |process: &std::path::Path, file: &str| {
        String::from_utf8_lossy(&std::fs::read(process.join(file)).unwrap_or_default()).into_owned()
    };
    let mut found = files_in("/proc".as_ref());
    found.retain(|process| {
        read(process, "cmdline").ends_with("\0worker\0") && read(process, "environ").contains(&ours)
    });
    found.iter().filter_map(|process| process.file_name()?.to_str()?.parse().ok()).collect()
}

#[test]
fn a_worker_that_is_killed_from_outside_is_tried_again_a_few_times() {
    let trace = std::env::var("SPVLOAD_CACHE_DIR").map(|cache| format!("{cache}-trace")).unwrap_or_default();
    with_worker_faults("hang=k", |rig| {
        unsafe { std::env::set_var("SPVFAULT", format!("hang=k,trace={trace}")) };
        // Under `nohup` the workers would inherit an ignored SIGHUP.
        unsafe { libc::signal(libc::SIGHUP, libc::SIG_DFL) };
        let build_and_kill = |module: &spvload::Module, signal: i32| {
            let _ = std::fs::remove_file(&trace);
            std::thread::scope(|scope| {
                let building = scope.spawn(|| module.build(&rig.device).unwrap_err());
                wait_until(|| std::fs::exists(&trace).unwrap());
                workers().into_iter().for_each(|worker| _ = unsafe { libc::kill(worker, signal) });
                building.join().unwrap()
            })
        };
        let (doomed, lucky) =
            (rig.loader.load(storing(&[("k", 1)])).unwrap(), rig.loader.load(storing(&[("k", 2)])).unwrap());
        for signal in [libc::SIGTERM, libc::SIGKILL, libc::SIGHUP] {
            let error = build_and_kill(&doomed, signal);
            assert_eq!(error.kind(), ErrorKind::NotInitialized);
            assert_has(error, &format!("was ended by signal {signal}"));
        }
        assert_eq!(build_and_kill(&doomed, libc::SIGTERM).kind(), ErrorKind::SharedObjectInitFailed);
        assert_eq!(build_and_kill(&lucky, libc::SIGKILL).kind(), ErrorKind::NotInitialized);

        unsafe { std::env::set_var("SPVFAULT", "") };
        assert_eq!(rig.number(&lucky, "k"), 2);
        assert_eq!(doomed.build(&rig.device).unwrap_err().kind(), ErrorKind::SharedObjectInitFailed);
    });
}

#[test]
fn an_idle_worker_serves_the_next_build_is_replaced_if_killed_and_ends_with_its_loader() {
    with_worker_faults("", |rig| {
        let own = rig.fresh();
        let number = |value: u32| own.number(&own.loader.load(storing(&[("k", value)])).unwrap(), "k");
        assert_eq!(number(1), 1);
        let first = workers();
        assert_eq!((number(2), workers(), first.len()), (2, first.clone(), 1));
        unsafe { libc::kill(first[0], libc::SIGKILL) };
        wait_until(|| !std::fs::exists(format!("/proc/{}", first[0])).unwrap());
        assert_eq!(number(3), 3);
        drop(own);
        wait_until(|| workers().is_empty());
    });
}
