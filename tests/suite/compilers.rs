//! `verify --compile-for`: the GPUs' own compilers, with no GPU.

use serde_json::json;

use crate::support::compile::assembly;
use crate::support::{Run, Sandbox, assert_has, bytes};

#[test]
#[ignore = "needs ocloc and Mesa's shims"]
fn real_compilers_pass_a_sound_module_and_fail_a_broken_one_with_its_chain() {
    let sandbox = Sandbox::new("zink");
    let targets = "--compile-for intel:dg2 --compile-for Intel:BMG --compile-for mesa:adreno-660 --compile-for mesa:radeon-navi21";
    sandbox
        .spvload(&format!("verify {targets} @basic"))
        .exits(0)
        .says("compiled with ocloc 2")
        .says("compiled with Mesa 2");
    let report = sandbox.spvload(&format!("verify --json {targets} @broken")).exits(1).json();
    let builds = report["modules"][0]["devices"].as_array().unwrap();
    assert_eq!(builds.len(), 4);
    for (build, compiler) in builds.iter().zip(["ocloc", "ocloc", "Mesa", "Mesa"]) {
        assert_eq!((&build["status"], &build["missing"]), (&json!("failed"), &json!(["k_bad"])), "{build}");
        assert_has(&build["explanation"], "k_bad → advance(float) → damp(float), which nothing defines");
        assert_has(&build["compiler"], compiler);
    }
    assert_eq!(sandbox.entries().len(), 0);
    sandbox.spvload("devices").exits(0).says("intel:tgllp, intel:dg2").says("mesa:adreno-660");
    sandbox.spvload("verify --compile-for intel:nothing @basic").exits(2).says("does not know that device");
}

#[test]
#[ignore = "needs ocloc"]
fn intel_s_compiler_and_its_profile_agree_on_doubles() {
    let sandbox = Sandbox::new("none");
    let module = |operation: &str| {
        let text = format!(
            "OpEntryPoint Kernel %k \"k\" %void = OpTypeVoid %double = OpTypeFloat 64 %pointer = OpTypePointer CrossWorkgroup %double
            %signature = OpTypeFunction %void %pointer %pointer %k = OpFunction %void None %signature
            %from = OpFunctionParameter %pointer %to = OpFunctionParameter %pointer %start = OpLabel
            {operation} OpReturn OpFunctionEnd"
        );
        assembly("OpCapability Float64", &text)
    };
    sandbox.write("pointers.spv", module(""));
    sandbox
        .write("squares.spv", module("%x = OpLoad %double %from %y = OpFMul %double %x %x OpStore %to %y"));
    for way in ["--compile-for intel:", "--target intel-"] {
        sandbox.spvload(&format!("verify {way}dg2 pointers.spv")).exits(0);
        sandbox.spvload(&format!("verify {way}dg2 squares.spv")).exits(1).says("doubles");
        sandbox.spvload(&format!("verify {way}dg2 --optional-kernels squares.spv")).exits(0).says("optional");
        sandbox.spvload(&format!("verify {way}bmg squares.spv")).exits(0);
    }
    // The compiler itself refuses it too.
    sandbox
        .spvload("verify --compile-for intel:dg2 --quirks=-unsupported-kernels squares.spv")
        .exits(1)
        .says("Double type is not supported");
}

/// Puts a script in front of the real `ocloc`, which runs `afterwards` when it has compiled.
fn with_faulty_ocloc(sandbox: &Sandbox, afterwards: &str, arguments: &str) -> std::process::Command {
    let script = format!(
        "#!/bin/sh\nPATH=${{PATH#*:}}\nocloc \"$@\" || exit\n[ $1 = compile ] || exit 0\n{afterwards}\n"
    );
    let file = sandbox.write("bin/ocloc", script);
    std::fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = sandbox.spvload(arguments);
    command.env("PATH", format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()));
    command
}

#[test]
#[ignore = "needs ocloc"]
fn ocloc_s_output_is_checked_and_its_death_is_survived() {
    let sandbox = Sandbox::new("none");
    for (afterwards, said) in [
        ("sed -i s/saxpy/saxpz/ out.bin", "saxpy is missing"),
        (
            "sed -i 's/- index:           1/- other:           1/' out.bin",
            "fill declares 2 arguments, but the driver gave it 1",
        ),
        ("kill -SEGV $$", "killed by signal 11"),
        ("exec sleep 600", "timed out"),
    ] {
        let timeout = if said == "timed out" { 2 } else { 600 };
        with_faulty_ocloc(
            &sandbox,
            afterwards,
            &format!("verify --timeout {timeout} --compile-for intel:dg2 @basic"),
        )
        .exits(1)
        .says(said);
    }
}

#[test]
fn a_missing_compiler_gives_status_3_and_the_way_to_get_it() {
    let sandbox = Sandbox::new("none");
    sandbox.write("k.spv", bytes("basic"));
    sandbox
        .spvload("verify --compile-for intel:dg2 k.spv")
        .env("PATH", "")
        .exits(3)
        .says("install intel-ocloc");
    sandbox.spvload("verify --compile-for mesa:mali-g52 k.spv").exits(3).says("under qemu");
    for target in ["mali-g52", "intel:", "intel:dg2,bmg", "intel:-h"] {
        sandbox.spvload(&format!("verify --compile-for {target} k.spv")).exits(2).says("mesa:mali-g52");
    }
}
