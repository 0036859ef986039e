//! `libspvload_hip` under a C program that registers committed SPIR-V, so that no HIP compiler is
//! needed. The checks are in `tests/programs/hip_host.c`. `hip.rs` tests real HIP programs.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::support::generate::our_bundle;
use crate::support::install::c_program;
use crate::support::{Ran, Run, Sandbox, bytes, first_driver, path_with_spvload};

static HOST: LazyLock<PathBuf> = LazyLock::new(|| c_program("hip_host", &["-lspvload_hip"]));

fn with_bundles(sandbox: Sandbox) -> Sandbox {
    for name in ["basic", "broken", "printing", "chip_variables", "state"] {
        sandbox.write(format!("{name}.bundle"), our_bundle(&bytes(name)));
    }
    sandbox
}

fn case(sandbox: &Sandbox, name: &str, faults: &str) -> Command {
    let mut command = sandbox.command(&*HOST);
    command.arg(name).env("SPVFAULT", sandbox.faults(faults));
    command
}

#[track_caller]
pub fn passes(command: &mut Command) -> Ran {
    let ran = command.exits(0).says("done");
    assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
    ran
}

#[test]
fn kernels_variables_memory_streams_and_modules_work_with_every_kind_of_memory() {
    for sandbox in Sandbox::each().map(with_bundles) {
        for faults in ["", "coarse", "no-system-svm"] {
            for mode in ["module", "kernel"] {
                println!("on {} with {faults:?} by {mode}", sandbox.driver);
                passes(case(&sandbox, "everything", faults).env("SPVLOAD_BUILD", mode))
                    .says("call 42 is plain\n");
            }
        }
    }
}

#[test]
fn a_verified_bundle_starts_from_the_cache_and_unused_modules_are_not_built() {
    for sandbox in Sandbox::each().map(with_bundles) {
        sandbox.spvload("verify basic.bundle").exits(0);
        sandbox.programs_made();
        passes(&mut case(&sandbox, "kernels", ""));
        assert_eq!(sandbox.programs_made(), (0, 1));
    }
}

#[test]
fn an_undefined_function_fails_every_launch_after_one_build_and_is_explained_once() {
    for sandbox in Sandbox::each().map(with_bundles) {
        for faults in ["", "mali"] {
            let ran = passes(&mut case(&sandbox, "broken", faults));
            let chain = "k_bad → advance(float) → damp(float), which nothing defines";
            assert_eq!(ran.stderr.matches(chain).count(), 1, "{}", ran.stderr);
            assert_eq!((sandbox.programs_made(), sandbox.entries().len()), ((1, 0), 0));
        }
    }
}

#[test]
fn with_isolation_a_driver_that_crashes_fails_only_the_launches() {
    let sandbox = with_bundles(Sandbox::new(&first_driver()));
    let mut command = case(&sandbox, "broken", "crash=k_ok");
    passes(command.env("SPVLOAD_ISOLATE", "1").env("PATH", path_with_spvload())).says("SIGSEGV");
}

#[test]
fn without_opencl_the_program_starts_and_every_call_gives_no_device() {
    passes(&mut case(&with_bundles(Sandbox::new("none")), "no_opencl", "")).says("install a driver");
}

#[test]
fn a_child_that_is_forked_after_registration_can_launch() {
    for sandbox in Sandbox::each().map(with_bundles) {
        passes(&mut case(&sandbox, "fork_before_use", ""));
    }
}
