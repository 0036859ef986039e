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

#[test]
fn a_profile_or_a_baseline_is_read_however_it_was_typed_and_saved() {
    let sandbox = Sandbox::new("none");
    sandbox.write("k.spv", bytes("targets/needs"));
    let capitals = "EXTENSIONS = CL_KHR_FP64 CL_KHR_FP16 CL_KHR_INT64_BASE_ATOMICS CL_KHR_SUBGROUP_SHUFFLE";
    checked(&sandbox, capitals, "k.spv", 0);
    let needed = spvload::spirv::Spirv::parse(bytes("printing")).unwrap().extensions().join(" ");
    checked(&sandbox, &format!("spirv extensions = {}", needed.to_uppercase()), "--quirks=none @printing", 0);

    let utf_16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    for (flag, text, status, said) in [
        ("--target", "spvload profile 1\nname = Test\naddress bits = 32\n", 1, "the device is 32-bit"),
        ("--static --baseline", "spvload baseline 1\n[\"k_bad\",\"unresolved _Z4dampf\"]\n", 0, "1 known"),
    ] {
        for saved in [utf_16(&format!("\u{FEFF}{text}")), text.replace('\n', "\r").into_bytes()] {
            sandbox.write("file", saved);
            sandbox.spvload(&format!("verify {flag} file @broken")).exits(status).says(said);
        }
        sandbox.write("file", utf_16(text));
        sandbox
            .spvload(&format!("verify {flag} file @broken"))
            .exits(2)
            .says("UTF-16 without a byte order mark");
    }
}

#[test]
fn the_output_of_clinfo_predicts_as_an_exported_profile_does() {
    for sandbox in Sandbox::each() {
        sandbox.write("k.spv", bytes("targets/needs"));
        sandbox.write("clinfo.json", sandbox.command("clinfo").arg("--json").exits(0).stdout);
        sandbox.spvload("devices --device 0 --export device").exits(0);
        let report = sandbox
            .spvload("verify --json --target clinfo.json --target device k.spv @basic32")
            .exits(1)
            .json();
        for devices in report["modules"].as_array().unwrap().iter().map(|module| &module["devices"]) {
            for field in ["name", "status", "missing", "explanation"] {
                assert_eq!(devices[0][field], devices[1][field], "{}", sandbox.driver);
            }
        }
        sandbox.write("clinfo.json", "{ \"platforms\" : [] }");
        sandbox.spvload("verify --target clinfo.json k.spv").exits(2).says("lists no device");
    }
}

#[test]
fn mali_s_profiles_check_extensions_and_only_intel_s_gpus_take_explicit_simd() {
    let sandbox = Sandbox::new("none");
    let module = |declared: &str| {
        let kernel = "OpEntryPoint Kernel %k \"k\" %void = OpTypeVoid %signature = OpTypeFunction %void %float = OpTypeFloat 32
            %uint = OpTypeInt 32 0 %zero = OpConstant %uint 0 %k = OpFunction %void None %signature %start = OpLabel
            %moved = OpSubgroupShuffleINTEL %uint %zero %zero OpReturn OpFunctionEnd";
        crate::support::compile::assembly(
            &format!("OpCapability SubgroupShuffleINTEL {declared} OpExtension \"SPV_INTEL_subgroups\""),
            kernel,
        )
    };
    sandbox.write("shuffles.spv", module(""));
    for mali in ["mali-g52", "mali-g610"] {
        sandbox.spvload(&format!("verify --target {mali} shuffles.spv")).exits(1).says("cl_intel_subgroups");
    }
    sandbox.write(
        "simd.spv",
        module("OpCapability VectorComputeINTEL OpExtension \"SPV_INTEL_vector_compute\""),
    );
    sandbox.spvload("verify --target intel-tgllp shuffles.spv simd.spv").exits(0);
    checked(&sandbox, "platform = Portable Computing Language", "shuffles.spv", 0);
    assert_has(
        checked(&sandbox, "platform = Portable Computing Language", "simd.spv", 1),
        "SPV_INTEL_vector_compute",
    );
}
