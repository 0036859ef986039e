//! The disk cache between processes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use crate::support::generate::one_off;
use crate::support::{Ran, Run, SPVLOAD, Sandbox, drivers_dir, files_in, first_driver, fixture, wait_until};

fn cache_use(command: &mut Command) -> String {
    command.arg("--json").exits(0).json()["modules"][0]["devices"][0]["cache"].as_str().unwrap().to_owned()
}

/// In a process group of its own, so that a signal reaches its worker too.
fn start(sandbox: &Sandbox, faults: &str) -> Child {
    let mut command = sandbox.spvload("verify @basic");
    command
        .env("SPVFAULT", sandbox.faults(faults))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .unwrap()
}

fn finish(child: Child, status: i32) {
    Ran::from(child.wait_with_output().unwrap()).exited(status);
}

fn signal(child: &Child, signal: i32) {
    assert_eq!(unsafe { libc::kill(-(child.id() as i32), signal) }, 0);
}

fn start_stuck_builder(sandbox: &Sandbox) -> Child {
    let builder = start(sandbox, "hang=fill");
    wait_until(|| sandbox.peek_programs_made().0 == 1);
    sandbox.programs_made();
    builder
}

/// How many processes have the lock file open, not counting the one that holds the lock.
fn waiters(sandbox: &Sandbox) -> usize {
    let lock = files_in(&sandbox.path("cache"))
        .into_iter()
        .find(|path| path.extension().is_some_and(|end| end == "spvload-lock"));
    let descriptors = files_in("/proc".as_ref())
        .into_iter()
        .flat_map(|process| fs::read_dir(process.join("fd")).into_iter().flatten().flatten());
    descriptors
        .filter(|descriptor| lock.is_some() && fs::read_link(descriptor.path()).ok() == lock)
        .count()
        .saturating_sub(1)
}

#[test]
fn a_second_process_makes_no_build() {
    for sandbox in Sandbox::each() {
        assert_eq!(cache_use(&mut sandbox.spvload("verify @basic")), "miss");
        assert_eq!(sandbox.programs_made().0, 1);
        assert_eq!(cache_use(&mut sandbox.spvload("verify @basic")), "hit");
        assert_eq!(sandbox.programs_made(), (0, 1));
        assert_eq!(cache_use(&mut sandbox.spvload("verify --no-cache @basic")), "off");
    }
}

#[test]
fn sixteen_processes_make_one_build() {
    for sandbox in Sandbox::each() {
        let ranks: Vec<Child> = (0..16).map(|_| start(&sandbox, "delay=500")).collect();
        ranks.into_iter().for_each(|rank| finish(rank, 0));
        assert_eq!(sandbox.programs_made().0, 1);
        assert_eq!(files_in(&sandbox.path("cache")).len(), 2, "only the entry and the usage file are left");
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn sixteen_mpi_ranks_make_one_build() {
    for sandbox in Sandbox::each() {
        let mut mpirun = sandbox.command("mpirun");
        mpirun.args([
            "--allow-run-as-root",
            "--oversubscribe",
            "--host",
            "localhost:16",
            "--mca",
            "oob_tcp_if_include",
            "lo",
            "-n",
            "16",
            SPVLOAD,
            "verify",
        ]);
        // Without this setting, mpirun loads the OpenCL drivers itself when it probes the hardware.
        let ran = mpirun.arg(fixture("basic")).env("HWLOC_COMPONENTS", "-opencl").exits(0);
        assert_eq!(ran.stdout.matches("1 verified").count(), 16);
        assert_eq!(sandbox.programs_made().0, 1);
    }
}

#[test]
fn when_the_builder_dies_one_waiter_takes_over() {
    let sandbox = Sandbox::new(&first_driver());
    let mut builder = start_stuck_builder(&sandbox);
    let others: Vec<Child> = (0..3).map(|_| start(&sandbox, "")).collect();
    wait_until(|| waiters(&sandbox) == 3);
    signal(&builder, libc::SIGKILL);
    builder.wait().unwrap();
    others.into_iter().for_each(|other| finish(other, 0));
    assert_eq!(sandbox.programs_made().0, 1);
}

#[test]
fn a_stopped_builder_is_passed_over() {
    let sandbox = Sandbox::new(&first_driver());
    let mut builder = start_stuck_builder(&sandbox);
    signal(&builder, libc::SIGSTOP);
    finish(start(&sandbox, ""), 0);
    assert_eq!(sandbox.entries().len(), 1);
    signal(&builder, libc::SIGKILL);
    builder.wait().unwrap();
}

#[test]
fn when_the_builder_fails_the_others_all_build_at_once() {
    let sandbox = Sandbox::new(&first_driver());
    let builder = start(&sandbox, "delay=2000,reject=fill");
    wait_until(|| sandbox.peek_programs_made().0 == 1);
    sandbox.programs_made();
    signal(&builder, libc::SIGSTOP);
    // These never finish, so none could start if it had to wait for another.
    let others: Vec<Child> = (0..3).map(|_| start(&sandbox, "hang=fill")).collect();
    wait_until(|| waiters(&sandbox) == 3);
    signal(&builder, libc::SIGCONT);
    finish(builder, 1);
    wait_until(|| sandbox.peek_programs_made().0 == 3);
    for mut other in others {
        signal(&other, libc::SIGKILL);
        other.wait().unwrap();
    }
}

#[test]
fn a_build_that_failed_by_accident_is_not_held_against_the_next_process() {
    let sandbox = Sandbox::new(&first_driver());
    finish(start(&sandbox, "fail=clBuildProgram:1:-11"), 1);
    finish(start(&sandbox, ""), 0);
}

#[test]
#[ignore = "needs PoCL"]
fn an_ordinary_load_on_pocl_does_not_wait_for_another_process() {
    let sandbox = Sandbox::new("pocl");
    let mut builder = start_stuck_builder(&sandbox);
    sandbox.command(crate::support::built("examples/saxpy")).exits(0);
    signal(&builder, libc::SIGKILL);
    builder.wait().unwrap();
}

/// Makes the file system misbehave, through `LD_PRELOAD`.
fn with_file_faults(sandbox: &Sandbox, command: &mut Command, fault: &str) {
    if !sandbox.path("files.so").exists() {
        sandbox
            .command("cc")
            .args(["-shared", "-fPIC", "-o", "files.so"])
            .arg(crate::support::root().join("tests/programs/file_faults.c"))
            .arg("-ldl")
            .exits(0);
    }
    command.env("LD_PRELOAD", sandbox.path("files.so")).env("FILE_FAULT", fault);
}

#[test]
fn the_cache_works_without_locks_and_after_a_full_disk() {
    for sandbox in Sandbox::each() {
        for room in 0..3 {
            let mut verify = sandbox.spvload("verify @basic");
            with_file_faults(&sandbox, &mut verify, &format!("full {room}"));
            verify.exits(0).says("no storage space");
            assert!(files_in(&sandbox.path("cache")).iter().all(|path| path.ends_with("spvload.usage")));
        }
        let mut verify = sandbox.spvload("verify @basic");
        with_file_faults(&sandbox, &mut verify, "no-locks 0");
        assert_eq!(cache_use(&mut verify), "miss");
        assert_eq!(cache_use(&mut sandbox.spvload("verify @basic")), "hit");
    }
}

#[test]
fn an_entry_that_shrinks_while_it_is_read_is_a_miss_and_is_replaced() {
    let sandbox = Sandbox::new(&first_driver());
    assert_eq!(cache_use(&mut sandbox.spvload("verify @basic")), "miss");
    // The file shrinks after its size is known: before the header is read, and then after.
    for reads in [0, 1] {
        sandbox.programs_made();
        let mut verify = sandbox.spvload("verify @basic");
        with_file_faults(&sandbox, &mut verify, &format!("shrink {reads}"));
        assert_eq!(cache_use(&mut verify), "miss");
        assert_eq!(sandbox.programs_made().0, 1);
        assert_eq!(cache_use(&mut sandbox.spvload("verify @basic")), "hit");
    }
}

#[test]
fn two_hundred_killed_writers_leave_a_cache_that_works() {
    let sandbox = Sandbox::new(&first_driver());
    let (mut random, mut killed) = (fastrand::Rng::with_seed(303), 0);
    // Each module's writer is killed at a random one of its file operations, or halfway through it.
    let modules: Vec<_> =
        (0..4).map(|value| sandbox.write(format!("in/{value}.spv"), one_off(value))).collect();
    while killed < 200 {
        sandbox.entries().iter().filter(|_| random.bool()).for_each(|entry| fs::remove_file(entry).unwrap());
        let mut verify = sandbox.spvload("verify --json --jobs 2");
        with_file_faults(&sandbox, verify.args(&modules), &format!("kill {}", random.u32(0..9)));
        let (report, before) = (Ran::from(verify.output().unwrap()).json(), killed);
        for build in report["modules"].as_array().unwrap().iter().map(|module| &module["devices"][0]) {
            let was_killed = build["explanation"].to_string().contains("SIGKILL");
            assert!(was_killed || build["status"] == "verified", "{build}");
            killed += usize::from(was_killed);
        }
        // A killed worker may leave a crash mark, which stops all writes to that key. Pruning removes it.
        if killed < before + 2 {
            sandbox.spvload("cache prune").exits(0);
        }
    }
    // The last round may have left crash marks too. They fail nothing, and pruning lets the keys be stored.
    sandbox.spvload("verify in").exits(0);
    sandbox.spvload("cache prune").exits(0);
    sandbox.spvload("verify in").exits(0);
    assert_eq!(sandbox.spvload("verify in").exits(0).stdout.matches("(cached)").count(), 4);
    sandbox.spvload("cache prune").exits(0);
    assert_eq!(files_in(&sandbox.path("cache")).len(), 5);
}

#[test]
fn a_read_only_cache_still_hits() {
    let sandbox = Sandbox::new(&first_driver());
    sandbox.spvload("verify @basic").exits(0);
    // Permissions would not stop root, so the file system itself refuses.
    let mut verify = sandbox.spvload("verify @basic @six @unusual");
    with_file_faults(&sandbox, &mut verify, "read-only 0");
    fs::set_permissions(sandbox.path("cache"), fs::Permissions::from_mode(0o555)).unwrap();
    let ran = verify.exits(0);
    fs::set_permissions(sandbox.path("cache"), fs::Permissions::from_mode(0o700)).unwrap();
    assert_eq!((ran.stdout.matches("(cached)").count(), sandbox.entries().len()), (1, 1));
    assert_eq!(ran.stderr.matches("warning").count(), 1, "{}", ran.stderr);
}

#[test]
fn another_user_s_folder_is_not_used() {
    let sandbox = Sandbox::new(&first_driver());
    sandbox.spvload("verify @basic").exits(0);
    let mut verify = sandbox.spvload("verify @basic");
    with_file_faults(&sandbox, &mut verify, "stranger 0");
    assert!(!verify.exits(0).says("another user owns it").stdout.contains("cached"));
    verify.env("SPVLOAD_CACHE_TRUST", "TRUE").exits(0).says("(cached)");
}

#[test]
fn without_a_home_the_load_succeeds() {
    let sandbox = Sandbox::new(&first_driver());
    let mut verify = sandbox.spvload("verify @basic");
    verify.env_remove("SPVLOAD_CACHE_DIR").env_remove("XDG_CACHE_HOME").env("HOME", "/proc/nobody");
    assert_eq!(verify.exits(0).stderr.matches("warning").count(), 1);
    verify.env_remove("HOME").env("XDG_CACHE_HOME", sandbox.path("xdg")).exits(0);
    assert_eq!(crate::support::entries_in(&sandbox.path("xdg/spvload")).len(), 1);
}

#[test]
fn on_intel_a_changed_driver_library_is_a_miss_and_a_copy_elsewhere_is_a_hit() {
    assert_key_follows_the_libraries("intel", "libintelocl.so", "libcommon_clang.so.2");
}

#[test]
#[ignore = "needs PoCL"]
fn on_pocl_a_changed_driver_library_is_a_miss_and_a_copy_elsewhere_is_a_hit() {
    assert_key_follows_the_libraries("pocl", "libpocl.so.2.", "libclang-cpp.so.");
}

/// `main` and `compiler` are how the file names of two of the driver's libraries start.
fn assert_key_follows_the_libraries(driver: &str, main: &str, compiler: &str) {
    let sandbox = Sandbox::new(driver);
    assert_eq!(cache_use(&mut sandbox.spvload("verify @basic")), "miss");

    // Another node: the same files at another path and time, two of them real copies.
    let (home, copy) = (drivers_dir().join(driver).canonicalize().unwrap(), sandbox.path("node"));
    sandbox.command("cp").arg("-rs").args([&home, &copy]).exits(0);
    let in_lib = |start: &str| {
        files_in(&copy.join("lib"))
            .into_iter()
            .find(|path| path.file_name().unwrap().to_string_lossy().starts_with(start))
            .unwrap()
    };
    let companions = files_in(&copy.join("lib/pocl")).into_iter().chain(
        files_in(&copy.join("lib"))
            .into_iter()
            .filter(|path| path.extension().is_some_and(|end| end == "rtl")),
    );
    for library in [in_lib(main), in_lib(compiler)].into_iter().chain(companions) {
        let real = library.canonicalize().unwrap();
        fs::remove_file(&library).unwrap();
        fs::copy(real, library).unwrap();
    }
    sandbox.write(format!("icd/{driver}.icd"), in_lib(main).as_os_str().as_encoded_bytes());
    assert_eq!(cache_use(&mut sandbox.spvload("verify @basic")), "hit", "{driver}");
    for library in [main, compiler] {
        std::io::Write::write_all(
            &mut fs::File::options().append(true).open(in_lib(library)).unwrap(),
            b"patched",
        )
        .unwrap();
        assert_eq!(cache_use(&mut sandbox.spvload("verify @basic")), "miss", "{library}");
    }
}

#[test]
fn the_cache_commands_show_and_clean_the_folder() {
    let sandbox = Sandbox::new(&first_driver());
    assert_eq!(sandbox.spvload("cache dir").exits(0).stdout.trim(), sandbox.path("cache").to_str().unwrap());
    assert_eq!(sandbox.spvload("cache clear --json").exits(0).json()["removed"], 0);
    sandbox.spvload("verify --jobs 1 @six @basic").exits(0);
    let stats = sandbox.spvload("cache stats --json").env("SPVLOAD_CACHE_SIZE", "2 GB").exits(0).json();
    assert_eq!((&stats["entries"], &stats["limit"]), (&2.into(), &2_000_000_000.into()));
    sandbox.spvload("cache list").exits(0).says("six.spv on ");

    let newest =
        sandbox.spvload("cache list --json").exits(0).json()["entries"][0]["bytes"].as_u64().unwrap();
    assert_eq!(
        sandbox
            .spvload("cache prune --json")
            .env("SPVLOAD_CACHE_SIZE", (newest + 1024).to_string())
            .exits(0)
            .json()["removed"],
        1
    );
    sandbox.spvload("cache list").exits(0).says("basic.spv on ");
    sandbox.spvload("cache clear").exits(0);
    assert!(files_in(&sandbox.path("cache")).is_empty());
    sandbox
        .spvload("cache stats")
        .env("SPVLOAD_CACHE_SIZE", "lots")
        .exits(2)
        .says("SPVLOAD_CACHE_SIZE is \"lots\"");
}

#[test]
fn a_driver_that_crashes_on_its_own_binary_crashes_one_start() {
    for sandbox in Sandbox::each() {
        let verify = |faults: &str| {
            let mut command = sandbox.spvload("verify @basic");
            command.env("SPVFAULT", sandbox.faults(faults));
            command
        };
        verify("").exits(0);
        verify("crash-binary").exits(1).says("SIGSEGV");
        for _ in 0..3 {
            sandbox.programs_made();
            verify("crash-binary").exits(0).says("a process died while the driver read it");
            assert_eq!(sandbox.programs_made(), (1, 0));
        }
        // The crash mark affects no other module, and survives the scan that a store makes when the usage
        // file is gone.
        fs::remove_file(sandbox.path("cache/spvload.usage")).unwrap();
        assert_eq!([0; 2].map(|_| cache_use(&mut sandbox.spvload("verify @six"))), ["miss", "hit"]);
        assert_eq!(cache_use(&mut verify("")), "miss");
        sandbox.spvload("cache prune").exits(0);
        assert_eq!(cache_use(&mut verify("")), "hit");
    }
}
