//! Which failures are remembered, and which are tried again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use spvload::opencl3::error_codes::{CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES};
use spvload::{Error, ErrorKind, Loader, Source};

use crate::support::generate::{one_off, our_bundle};
use crate::support::{Rig, assert_has, bytes, first_driver, fixture, in_child, layer, on_each_driver};

#[test]
fn a_lack_of_resources_that_has_a_log_is_remembered_with_it() {
    on_each_driver("", |rig| {
        for (value, fault) in [(1, "starve=k"), (2, "starve-kernel=k")] {
            layer::set(fault);
            let module = rig.loader.load(one_off(value)).unwrap();
            let error = module.build(&rig.device).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::SharedObjectInitFailed);
            assert_has(&error, "CL_OUT_OF_RESOURCES");
            assert_has(&error, "log: error: total local memory exceeds the limit");
            layer::set("");
            assert_eq!(
                layer::during("*", || assert_has(module.build(&rig.device).unwrap_err(), "local memory")),
                0
            );
        }
    });
}

#[test]
fn a_lack_of_resources_without_a_log_is_remembered_once_it_recurs_and_a_lack_of_memory_never_is() {
    on_each_driver("", |rig| {
        let kinds = |value: u32, code: i32, failures: usize| {
            let module = rig.loader.load(one_off(value)).unwrap();
            let attempt = |number: usize| {
                layer::set(&if number < failures {
                    format!("fail=clBuildProgram:1:{code}")
                } else {
                    String::new()
                });
                module.build(&rig.device).err().inspect(|error| assert_has(error, &format!("({code})")))
            };
            (0..=failures).map(|number| attempt(number).map(|error| error.kind())).collect::<Vec<_>>()
        };
        let (passing, lasting) = (Some(ErrorKind::OutOfMemory), Some(ErrorKind::SharedObjectInitFailed));
        assert_eq!(kinds(1, CL_OUT_OF_RESOURCES, 1), [passing, None]);
        assert_eq!(kinds(2, CL_OUT_OF_RESOURCES, 2), [passing, lasting, lasting]);
        assert_eq!(kinds(3, CL_OUT_OF_HOST_MEMORY, 20), [vec![passing; 20], vec![None]].concat());
    });
}

#[test]
fn an_image_or_a_library_that_could_not_be_copied_is_read_again() {
    let failing_ten_times = |module: Vec<u8>| {
        let calls = Arc::new(AtomicUsize::new(0));
        Source::retried(move || match calls.fetch_add(1, SeqCst) {
            0..10 => Err(Error::new(ErrorKind::OutOfMemory, "no room")),
            _ => Ok(module.clone()),
        })
    };
    let loader = Loader::new().unwrap();
    for source in [
        failing_ten_times(bytes("broken")).link(bytes("library")),
        Source::bytes(bytes("broken")).link(failing_ten_times(bytes("library"))),
    ] {
        let module = loader.register(source);
        (0..10).for_each(|_| assert_eq!(module.spirv().unwrap_err().kind(), ErrorKind::OutOfMemory));
        assert_eq!(module.spirv().unwrap().unresolved(), []);
    }
}

fn with_limit<T>(resource: libc::__rlimit_resource_t, limit: u64, work: impl FnOnce() -> T) -> T {
    let mut usual = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    assert_eq!(unsafe { libc::getrlimit(resource, &mut usual) }, 0);
    assert_eq!(unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: limit, ..usual }) }, 0);
    let outcome = work();
    assert_eq!(unsafe { libc::setrlimit(resource, &usual) }, 0);
    outcome
}

#[test]
fn a_file_that_could_not_be_opened_or_held_in_memory_is_read_again() {
    in_child(&["none"], &[], |_| {
        let loader = Loader::new().unwrap();
        let module = loader.register(Source::bytes(bytes("broken")).link(Source::file(fixture("library"))));
        assert_has(with_limit(libc::RLIMIT_NOFILE, 0, || module.spirv().unwrap_err()), "Too many open files");
        assert_eq!(module.spirv().unwrap().unresolved(), []);

        let module = loader.register(our_bundle(&[one_off(1), vec![0; 200 << 20]].concat()));
        let error = with_limit(libc::RLIMIT_DATA, 300 << 20, || module.spirv().unwrap_err());
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        assert_eq!(module.kernels().unwrap().len(), 1);
    });
}

#[test]
fn a_limit_on_file_sizes_prevents_the_store_and_kills_nothing() {
    in_child(&[&first_driver()], &[], |_| {
        let base = Rig::new(Loader::builder());
        for limit in [0, 100, 1000] {
            let rig = base.with(Loader::builder().dump_dir(base.cache_dir().with_file_name("dumps")));
            layer::set("drop=k3");
            with_limit(libc::RLIMIT_FSIZE, limit, || {
                rig.assert_fills(&rig.load("basic"));
                rig.load("six").build(&rig.device).unwrap_err();
            });
            assert_has(rig.warnings().concat(), "ulimit -f");
            assert_eq!(rig.entries().len(), 0);
        }
    });
}
