//! Checks for a device that is not there.

use serde_json::{Value, json};

use crate::support::{Run, Sandbox, assert_has, bytes};

/// Checks `file` against a device profile made of `lines`, and returns the module's part of the report.
fn checked(sandbox: &Sandbox, lines: &str, file: &str, status: i32) -> Value {
    sandbox.write("device", format!("spvload profile 1\nname = Test\n{lines}"));
    sandbox.spvload(&format!("verify --json --target device {file}")).exits(status).json()["modules"][0]
        .take()
}

#[test]
fn each_missing_feature_is_reported_with_the_kernels_that_need_it() {
    let sandbox = Sandbox::new("none");
    sandbox.write("k.spv", bytes("targets/needs"));
    assert_eq!(checked(&sandbox, "", "k.spv", 0)["devices"][0]["lacks"], json!([]));
    for (line, what, kernels) in [
        ("doubles = no", "doubles", json!(["doubles"])),
        ("halves = no", "halves", json!(["halves"])),
        ("64-bit atomics = no", "64-bit atomics", json!(["wide"])),
        ("subgroup sizes = 8, 16", "subgroups of 32", json!(["warp"])),
        ("local memory = 3999", "4000 bytes of local memory", json!(["tile"])),
        ("argument bytes = 1024", "1208 bytes of arguments", json!(["large"])),
        (
            "extensions = cl_khr_fp64 cl_khr_fp16 cl_khr_int64_base_atomics",
            "cl_khr_subgroup_shuffle",
            json!(["shuffles"]),
        ),
    ] {
        let device = checked(&sandbox, line, "k.spv", 1)["devices"][0].take();
        assert_eq!((&device["missing"], &device["predicted"]), (&kernels, &json!(true)), "{line}");
        assert_has(&device["explanation"], what);
    }
    for (line, what) in [
        ("subgroups = no", "subgroups (cl_khr_subgroups)"),
        ("spirv = 1.0", "lacks SPIR-V 1."),
        ("spirv = none", "takes no SPIR-V"),
        ("address bits = 32", "the device is 32-bit"),
    ] {
        assert_has(&checked(&sandbox, line, "k.spv", 1)["devices"][0]["explanation"], what);
    }
    let forgiven = checked(&sandbox, "platform = Intel(R) OpenCL Graphics\nspirv = 1.2", "k.spv", 0);
    assert_has(&forgiven["warnings"], "Test builds it, but lacks SPIR-V 1.4");
}

#[test]
fn a_target_gets_its_quirks_first() {
    let sandbox = Sandbox::new("none");
    checked(&sandbox, "generic pointers = no\nprogram-scope variables = no", "@printing", 0);
    let unmended = checked(&sandbox, "generic pointers = no", "--quirks=-generic-pointers @printing", 1);
    assert_has(&unmended["devices"][0]["explanation"], "lacks generic pointers");
    let unlisted = checked(&sandbox, "spirv extensions =", "--quirks=none @printing", 1);
    assert_has(&unlisted["devices"][0]["explanation"], "lacks the extension SPV_");
    assert_has(&checked(&sandbox, "", "@broken", 1)["explanation"], "damp(float), which nothing defines");
}

#[test]
fn built_in_targets_say_what_they_do_not_know_and_fit_a_baseline() {
    let sandbox = Sandbox::new("none");
    let line = "verify --target mali-g52 --target mali-g610 --target intel-alder-lake-n";
    sandbox
        .spvload(&format!("{line} @basic"))
        .exits(0)
        .says("mali-g52: this profile is from published")
        .says("not checked: spirv,");
    sandbox
        .spvload(&format!("{line} @device_library"))
        .exits(1)
        .says("on Mali-G610: NotSupported")
        .says("lacks doubles");
    sandbox.spvload(&format!("{line} --write-baseline known @device_library")).exits(0);
    assert_has(
        std::fs::read_to_string(sandbox.path("known")).unwrap(),
        "lack of doubles (cl_khr_fp64) on Mali-G52",
    );
    sandbox.spvload("verify --target mali @basic").exits(2).says("one of mali-g52, ");
}

#[test]
fn an_exported_profile_can_be_edited_by_hand() {
    for sandbox in Sandbox::each() {
        sandbox.spvload("devices --device 0 --export device").exits(0);
        let text = std::fs::read_to_string(sandbox.path("device")).unwrap();
        sandbox.write("device", format!("\u{FEFF}{}", text.replace('\n', "\r\n")));
        let without_driver = |file: &str| {
            let mut command = sandbox.spvload(&format!("verify --target device {file}"));
            command.env("OCL_ICD_VENDORS", "/nowhere");
            command
        };
        without_driver("@basic").exits(0).says("1 passed the static check");
        without_driver("@basic32").exits(1).says("this is a 32-bit module");
        sandbox.write("device", text.replace("address bits = 64", "address bits = many"));
        without_driver("@basic").exits(2).says("device: line 8 cannot be read: give 32 or 64");
        sandbox.spvload("devices --export device").exits(2).says("would be replaced");
    }
}
