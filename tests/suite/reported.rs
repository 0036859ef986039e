//! Statuses at exit, the help for a refusal, the lists in `devices`, and what an embedder links.

use std::process::Command;

use rspirv::spirv::Op;

use crate::support::{Run, Sandbox, assert_has, first_driver, generate, root};

const DEINITIALIZED: i32 = 4;
const LAUNCH_FAILURE: i32 = 719;

/// Runs a case of `exiting.hip`, checks the status of each call that waits, and returns the output.
#[track_caller]
fn waits_at_exit_give(sandbox: &Sandbox, case: &str, status: i32) -> String {
    let printed = sandbox.command(crate::hip::program("exiting")).arg(case).exits(0).stdout;
    for call in ["device", "stream", "event", "copy", "unregister", "reset"] {
        assert_has(&printed, &format!("{call} {status}\n"));
    }
    printed
}

#[test]
#[ignore = "needs scripts/test --all"]
fn waiting_at_exit_succeeds_once_the_work_has_finished() {
    for sandbox in Sandbox::each() {
        assert_has(waits_at_exit_give(&sandbox, "work_finishes", 0), "value 7\n");
        assert_has(waits_at_exit_give(&sandbox, "another_thread_exits_when_idle", 0), "value 7\n");
    }
}

#[test]
#[ignore = "needs scripts/test --all"]
fn waiting_at_exit_reports_work_that_failed() {
    for sandbox in Sandbox::each() {
        waits_at_exit_give(&sandbox, "work_fails", LAUNCH_FAILURE);
        let printed = waits_at_exit_give(&sandbox, "work_fails_before_an_early_destructor", LAUNCH_FAILURE);
        assert_has(printed, &format!("early {LAUNCH_FAILURE}\n"));
    }
}

#[test]
#[ignore = "needs scripts/test --all"]
fn waiting_at_exit_covers_the_work_of_an_earlier_destructor() {
    for sandbox in Sandbox::each() {
        assert_has(waits_at_exit_give(&sandbox, "a_destructor_queues_work", 0), "value 14\n");
    }
}

#[test]
#[ignore = "needs scripts/test --all"]
fn waiting_at_exit_fails_for_work_that_nothing_waited_for() {
    waits_at_exit_give(&Sandbox::new("intel"), "another_thread_exits_when_busy", DEINITIALIZED);
}

/// A module whose one kernel does nothing, and which declares an extension that no driver has.
fn with_unknown_extension() -> Vec<u8> {
    let mut words = generate::Words::new(20);
    let extension = generate::text("SPV_NOBODY_unknown");
    let memory_model = words.0.split_off(words.0.len() - 3);
    words.op(Op::Extension, &extension).0.extend(memory_model);
    words.kernel(10, "k").types().begin(10).end().bytes()
}

#[test]
fn the_help_for_a_refusal_names_the_quirk_to_switch_off() {
    let sandbox = Sandbox::new(&first_driver());
    sandbox.write("k.spv", with_unknown_extension());
    let verify = |quirks: &str| {
        let output = sandbox.spvload("verify k.spv").env("SPVLOAD_QUIRKS", quirks).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let refused = verify("unknown-extensions");
    assert_has(&refused, "so it was not built");
    assert_has(&refused, "; SPVLOAD_QUIRKS=-unknown-extensions builds it anyway\n");
    assert_eq!(sandbox.programs_made().0, 0);
    verify("-unknown-extensions");
    assert_eq!(sandbox.programs_made().0, 1);
}

#[test]
fn devices_shows_every_feature_and_quirk_within_80_columns() {
    for sandbox in Sandbox::each() {
        let listed = sandbox.spvload("devices --device 0 --json").exits(0).json();
        let printed = sandbox.spvload("devices --device 0").exits(0).stdout;
        let lists = &printed[printed.find("  features:").unwrap()..];
        assert!(lists.lines().all(|line| line.len() <= 80), "{printed}");
        let unwrapped = lists.split_whitespace().collect::<Vec<&str>>().join(" ");
        let [features, quirks] = ["features", "quirks"].map(|list| {
            let names = listed["devices"][0][list].as_array().unwrap().iter();
            names.map(|name| name.as_str().unwrap()).collect::<Vec<&str>>().join(", ")
        });
        assert_eq!(unwrapped, format!("features: {features} quirks: {quirks}"));
    }
}

#[test]
fn only_the_command_depends_on_the_package_readers() {
    let readers_in = |package: &str| {
        let mut tree = Command::new(env!("CARGO"));
        tree.args(["tree", "--frozen", "--edges=normal", "--prefix=none", "--package", package]);
        let listed = tree.current_dir(root()).exits(0).stdout;
        ["zip v", "tar v", "lzma-rust2 v"].map(|reader| listed.lines().any(|line| line.starts_with(reader)))
    };
    assert_eq!(readers_in("spvload"), [true; 3]);
    for embedder in ["spvload-capi", "spvload-hip", "spvload-hipcc"] {
        assert_eq!(readers_in(embedder), [false; 3], "{embedder}");
    }
    // A recording is a tar file.
    assert_eq!(readers_in("spvload-layer"), [false, true, false]);
}
