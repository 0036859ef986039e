//! The disk cache, within one process. A new loader stands for a new start.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::SystemTime;

use spvload::{Counters, ErrorKind, Loader, LoaderBuilder};

use crate::support::generate::one_off;
use crate::support::{Rig, assert_has, files_in, first_driver, in_child, layer, on_each_driver};

/// Warms up and runs `basic` in a new loader.
fn start(rig: &Rig, builder: LoaderBuilder) -> Counters {
    let rig = rig.with(builder);
    let module = rig.load("basic");
    module.warm(&rig.device).unwrap();
    rig.assert_fills(&module);
    rig.loader.counters()
}

/// Starts a new loader, and tells whether it loaded `basic` from the cache rather than building it.
fn hits(rig: &Rig) -> bool {
    let counters = start(rig, Loader::builder());
    assert_eq!((counters.disk_hits + counters.builds, counters.disk_misses), (1, counters.builds));
    counters.disk_hits == 1
}

fn on_first_driver(body: impl FnOnce(&Rig)) {
    in_child(&[&first_driver()], &[], |_| body(&Rig::new(Loader::builder())));
}

#[test]
fn an_ordinary_load_stores_except_on_pocl_where_it_only_reads() {
    on_each_driver("", |rig| {
        let module = rig.load("basic");
        rig.assert_fills(&module);
        assert_eq!(rig.entries().len(), usize::from(!rig.is_pocl()));
        assert_eq!(layer::count("binary fetches") == 0, rig.is_pocl());
        module.warm(&rig.device).unwrap();
        assert_eq!(fs::metadata(rig.cache_dir()).unwrap().mode() & 0o777, 0o700);

        let later = rig.fresh();
        assert_eq!(layer::during("clCreateProgramWithIL", || later.assert_fills(&later.load("basic"))), 0);
    });
}

#[test]
fn a_cached_binary_that_fails_verification_is_dropped_and_built_once() {
    on_each_driver("", |rig| {
        assert!(!hits(rig));
        for fault in ["refuse-binary", "drop-warm=saxpy"] {
            layer::set(fault);
            assert!(!hits(rig));
            assert!(rig.entries().is_empty(), "a warm-up stores no binary that the driver cannot load");
            layer::set("");
            assert!(!hits(rig) && hits(rig));
        }
    });
}

#[test]
fn a_module_that_loses_a_kernel_fails_cold_and_warm_and_leaves_no_entry() {
    on_each_driver("", |rig| {
        assert!(!hits(rig));
        layer::set("drop=saxpy");
        for rig in [rig.fresh(), rig.fresh()] {
            assert_eq!(
                rig.load("basic").warm(&rig.device).unwrap_err().kind(),
                ErrorKind::SharedObjectInitFailed
            );
            assert!(rig.entries().is_empty());
        }
    });
}

#[test]
fn the_driver_never_sees_a_damaged_or_swapped_entry() {
    on_first_driver(|rig| {
        let stored = |value: u32| {
            rig.loader.cache().unwrap().clear().unwrap();
            rig.loader.load(one_off(value)).unwrap().warm(&rig.device).unwrap();
            let path = rig.entries().remove(0);
            (fs::read(&path).unwrap(), path)
        };
        let ((other, _), (good, path)) = (stored(1), stored(2));
        let (module, binaries_before) = (rig.fresh(), layer::count("clCreateProgramWithBinary"));
        let (device, module) = (module.device.clone(), module.loader.load(one_off(2)).unwrap());
        // A miss shows as an attempt to build. That attempt is made to fail as out of memory, which is
        // quick and is not remembered.
        let assert_miss = |entry: &[u8]| {
            fs::write(&path, entry).unwrap();
            layer::set("fail=clCreateProgramWithIL:1:-6");
            assert_eq!(module.build(&device).unwrap_err().kind(), ErrorKind::OutOfMemory);
        };
        // The unit tests of the entry format flip every bit. Here a sample is enough beyond the header,
        // because one checksum covers all the rest.
        for offset in (0..good.len()).filter(|offset| *offset < 256 || offset % 17 == 0) {
            assert_miss(&good[..offset]);
            let mut flipped = good.clone();
            flipped[offset] ^= 1 << (offset % 8);
            assert_miss(&flipped);
        }
        assert_miss(&other);
        assert_eq!(layer::count("clCreateProgramWithBinary"), binaries_before);
        println!("figure: the entry has {} bytes", good.len());

        fs::write(&path, good).unwrap();
        layer::set("fail=clCreateProgramWithIL:1:-6");
        module.build(&device).unwrap();
    });
}

#[test]
fn an_entry_of_another_version_is_a_miss_and_stays() {
    on_first_driver(|rig| {
        assert!(!hits(rig));
        let path = rig.entries().remove(0);
        let future = [&b"SPVLOAD\0"[..], &3u32.to_le_bytes(), &(!3u32).to_le_bytes(), b"anything"].concat();
        fs::write(&path, &future).unwrap();
        assert!(!hits(rig));
        assert_eq!(fs::read(path).unwrap(), future);
    });
}

#[test]
fn a_changed_option_device_or_driver_version_is_a_miss() {
    on_each_driver("", |rig| {
        assert!(!hits(rig) && hits(rig));
        assert_eq!(start(rig, Loader::builder().build_options("-cl-mad-enable")).builds, 1);
        assert_eq!(start(rig, Loader::builder().quirks("access-attributes")).builds, 1);
        for fault in ["name=another", "driver=99.1"] {
            layer::set(fault);
            assert!(!hits(rig) && hits(rig));
        }
    });
}

#[test]
fn without_a_usable_folder_loads_work_with_one_warning_and_no_fetch() {
    on_first_driver(|rig| {
        fs::write("file", "mine").unwrap();
        for (folder, warnings) in [("", 0), ("file", 1), ("file/below", 1), ("/proc/self", 1)] {
            let rig = rig.with(Loader::builder().cache_dir(folder));
            for value in [1, 2] {
                rig.loader.load(one_off(value)).unwrap().warm(&rig.device).unwrap();
            }
            assert_eq!(rig.warnings().len(), warnings, "{folder}");
        }
        assert_eq!(layer::count("binary fetches"), 0);
        assert_eq!(fs::read("file").unwrap(), b"mine");
    });
}

#[test]
fn a_folder_that_anyone_can_write_to_is_used_only_on_request() {
    on_first_driver(|rig| {
        assert!(!hits(rig));
        fs::set_permissions(rig.cache_dir(), fs::Permissions::from_mode(0o1777)).unwrap();
        assert!(!hits(rig));
        assert_has(rig.warnings().concat(), "any user can write to it");
        assert_eq!(start(rig, Loader::builder().trust_cache(true)).disk_hits, 1);
    });
}

#[test]
fn under_a_small_limit_the_module_in_use_keeps_hitting() {
    const LIMIT: u64 = 150_000;
    on_first_driver(|rig| {
        let rig = rig.with(Loader::builder().cache_size(LIMIT).programs_in_memory(0));
        let warm = |value: u32| rig.loader.load(one_off(value)).unwrap().warm(&rig.device).unwrap();
        warm(0);
        for value in 1..=200 {
            warm(value);
            warm(0);
            assert!(rig.entries().iter().map(|path| fs::metadata(path).unwrap().len()).sum::<u64>() <= LIMIT);
        }
        assert_eq!(rig.loader.counters().disk_hits, 200);
        assert!((2..100).contains(&rig.entries().len()));
    });
}

#[test]
fn a_store_under_the_limit_does_not_scan_and_a_scan_sweeps_only_our_leftovers() {
    on_first_driver(|rig| {
        assert!(!hits(rig));
        let (folder, key) = (rig.cache_dir(), "ab".repeat(32));
        let create = |name: &str| {
            fs::File::create(folder.join(name)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap()
        };
        let theirs = ["notes.txt".to_owned(), key.clone(), format!("{key}.lock"), "x.spvload-v1".to_owned()];
        let ours = [format!("{key}.spvload-lock"), format!("{key}.Xy12.spvload-tmp")];
        theirs.iter().chain(&ours).for_each(|name| create(name));
        let exist = |names: &[String]| names.iter().filter(|name| folder.join(name).exists()).count();

        rig.loader.load(one_off(1)).unwrap().warm(&rig.device).unwrap();
        assert_eq!(exist(&ours), 2);
        let largest = rig.entries().iter().map(|path| fs::metadata(path).unwrap().len()).max().unwrap();
        let tight = rig.with(Loader::builder().cache_size(largest + 1024));
        tight.loader.load(one_off(2)).unwrap().warm(&tight.device).unwrap();
        assert_eq!(exist(&ours), 0);

        assert!(rig.loader.cache().unwrap().clear().unwrap().entries > 0);
        assert_eq!((exist(&theirs), files_in(&folder).len()), (4, 4));
    });
}

#[test]
fn links_in_the_folder_lead_no_write_outside_it() {
    on_first_driver(|rig| {
        assert!(!hits(rig));
        let entry = rig.entries().remove(0);
        rig.loader.cache().unwrap().clear().unwrap();
        let outside = Path::new("outside").to_owned();
        fs::write(&outside, "mine").unwrap();
        for link in
            [entry.clone(), entry.with_extension("spvload-lock"), entry.with_file_name("spvload.usage")]
        {
            std::os::unix::fs::symlink(outside.canonicalize().unwrap(), link).unwrap();
        }
        assert!(!hits(rig) && hits(rig));
        assert_eq!(fs::read(outside).unwrap(), b"mine");
    });
}
