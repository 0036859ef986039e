//! `spvload doctor`.

use std::process::Command;

use serde_json::Value;

use crate::support::{Run, Sandbox, assert_has, first_driver, path_with_spvload};

/// The check of this name. Whatever is not ok must say what to do.
fn check(command: &mut Command, status: i32, name: &str) -> Value {
    let report = command.exits(status).json();
    let checks = report["checks"].as_array().unwrap();
    assert!(checks.iter().all(|check| (check["status"] == "ok") == check["help"].is_null()), "{report}");
    checks.iter().find(|check| check["name"] == name).unwrap_or_else(|| panic!("{report}")).clone()
}

#[test]
fn a_sound_machine_passes_with_a_real_build_and_launch() {
    for sandbox in Sandbox::each() {
        let report = sandbox.spvload("doctor --json").env("PATH", path_with_spvload()).exits(0).json();
        for name in ["OpenCL", "device 0", "layer", "cache", "worker"] {
            let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
            assert_eq!(check.unwrap()["status"], "ok", "{report}");
        }
        assert_has(&report["devices"][0]["memory"], "SVM");
        assert!(report["settings"]["SPVLOAD_CACHE_DIR"].is_string() && report["settings"]["PATH"].is_null());
        assert_eq!(sandbox.entries().len(), 1);
    }
}

#[test]
fn each_trouble_is_named_with_what_to_do() {
    let sandbox = Sandbox::new(&first_driver());
    for (variable, value, status, name, said) in [
        ("OPENCL_DYLIB_PATH", "/nowhere.so", 1, "OpenCL", "nowhere.so"),
        ("OCL_ICD_VENDORS", "/nowhere", 1, "OpenCL", "install"),
        ("SPVFAULT", "drop=squares", 1, "device 0", "left out 1 of 1 kernel"),
        ("SPVFAULT", "crash=squares", 1, "device 0", "crashed"),
        ("SPVLOAD_CACHE_DIR", "/dev/null/cache", 1, "cache", "SPVLOAD_CACHE_DIR"),
        ("SPVLOAD_CACHE_DIR", "", 0, "cache", "it is off"),
        ("SPVLOAD_LOG", "loud", 1, "settings", "SPVLOAD_LOG"),
        ("PATH", "/usr/bin:/bin", 0, "worker", "first on PATH"),
    ] {
        let found = check(sandbox.spvload("doctor --json").env(variable, value), status, name);
        assert_ne!(found["status"], "ok");
        assert_has(found, said);
    }

    // A command that is copied away from its layer.
    std::fs::copy(crate::support::SPVLOAD, sandbox.path("alone")).unwrap();
    let alone = || sandbox.command(sandbox.path("alone"));
    assert_has(check(alone().args(["doctor", "--json"]), 1, "layer"), "is not in the lib folder");
    sandbox.write("libspvload_layer.so", "damaged");
    alone().arg("doctor").exits(1).says("FAILED  layer:").says("was never called");
}
