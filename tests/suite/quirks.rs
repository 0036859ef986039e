//! The rewrites for driver bugs. Mali and PowerVR are emulated by their names.

use rspirv::spirv::Op;
use spvload::spirv::Spirv;
use spvload::{Arg, BuildMode, ErrorKind, Loader, Source};

use crate::support::{
    Rig, all_fixtures, assert_has, bytes, files_in, generate, layer, objection_to, on_each_driver,
    with_every_quirk,
};

const COPY: &str = "_Z4copyPjPKj";

fn assert_copies(rig: &Rig) {
    assert_eq!(
        rig.run::<u32, 1>(&rig.kernel("quirky", COPY), 1, &[Arg::buffer(&rig.buffer(&[9u32]))]).unwrap(),
        [9]
    );
}

/// The disassembly of the module that the driver is given when a fixture is built.
fn handed_over(rig: &Rig, faults: &str, quirks: &str, fixture: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    layer::set(&format!("{faults},dump={},fail=clBuildProgram:1:-6", folder.path().display()));
    let rig = rig.with(
        Loader::builder().quirks(format!("{quirks},-mesa-constructs,-mesa-capabilities")).cache_dir(""),
    );
    rig.load(fixture).build(&rig.device).unwrap_err();
    Spirv::parse(std::fs::read(&files_in(folder.path())[0]).unwrap()).unwrap().disassemble()
}

#[test]
fn each_quirk_makes_its_change_and_can_be_switched() {
    on_each_driver("", |rig| {
        let cases = [
            ("kernel-aliases", "quirky", "LinkageAttributes \"_Z4copyPjPKj\""),
            ("link-once", "quirky", "SPV_KHR_linkonce_odr"),
            ("metadata-variables", "chip_arguments", "__chip_gvararg_hidden"),
            ("printf-strings", "printing", "SPV_EXT_relaxed_printf"),
            ("access-attributes", "quirky", "NoWrite"),
            ("subgroup-size", "warp", "SubgroupSize 64"),
            ("path-kernel-names", "unusual", "a;b.c/d"),
            ("plain-kernel-names", "quirky", "Kernel %1 \"_Z4copy"),
        ];
        for (quirk, fixture, removed) in cases {
            assert!(!handed_over(rig, "", &format!("none,{quirk}"), fixture).contains(removed), "{quirk}");
            assert_has(handed_over(rig, "", &format!("{quirk},-all"), fixture), removed);
        }
        // Under Mesa, a Mali is Panfrost, which gets none of the quirks for Arm's driver.
        assert_eq!(handed_over(rig, "name=Mali-G52", "", "quirky").contains("NoWrite"), rig.is_rusticl());
        assert_has(handed_over(rig, "name=Mali-G52", "-access-attributes", "quirky"), "NoWrite");
        assert_has(handed_over(rig, "name=PowerVR B-Series", "", "quirky"), "\"spvload_");
    });
}

#[test]
fn non_uniform_operations_raise_the_version() {
    let mut old = std::fs::read(crate::support::root().join("spirv/devlib/ballot.spv")).unwrap();
    old[5] = 1;
    let old = Spirv::parse(old).unwrap();
    assert!(objection_to(&old).is_some());
    assert_eq!(objection_to(&with_every_quirk(&old).unwrap()), None);
}

#[test]
fn an_initialiser_in_several_instructions_survives_every_rewrite() {
    on_each_driver("", |rig| {
        for mode in [BuildMode::Module, BuildMode::Kernel] {
            let rig = rig.with(Loader::builder().build_mode(mode));
            let source = Source::bytes(generate::long_table(140_000)).link(bytes("library"));
            let module = rig.loader.load(source.expose_variables()).unwrap();
            match rig.run::<u32, 1>(&module.kernel("last").unwrap(), 1, &[]) {
                // These drivers lack the extension for long composites, under both its old and its new name.
                Err(error) if rig.is_pocl() || rig.is_rusticl() => {
                    assert_eq!(error.kind(), ErrorKind::SharedObjectInitFailed)
                }
                outcome => assert_eq!(outcome.unwrap(), [139_999]),
            }
        }
    });
}

#[test]
fn instructions_that_lack_their_operands_are_passed_over() {
    let mut words = generate::Words::new(20);
    words.kernel(10, "a/b").op(Op::EntryPoint, &[0]);
    words.op(Op::DecorationGroup, &[0]).op(Op::GroupDecorate, &[]).types().begin(10).end();
    let rewritten = with_every_quirk(&Spirv::parse(words.bytes()).unwrap()).unwrap();
    assert!(rewritten.kernels()[0].name().starts_with("spvload_"));
}

#[test]
fn every_quirk_keeps_the_fixtures_valid() {
    for (path, module) in all_fixtures() {
        assert_eq!(objection_to(&with_every_quirk(&module).unwrap()), None, "{}", path.display());
    }
}

#[test]
fn with_every_quirk_on_the_fixtures_compute_the_same() {
    on_each_driver("", |rig| {
        let rig = rig.with(Loader::builder().quirks("all"));
        assert_copies(&rig);
        rig.assert_fills(&rig.load("basic"));
        crate::conventions::assert_variables_work(&rig);
        crate::conventions::assert_arguments_work(&rig);
        if !rig.is_rusticl() {
            crate::linking::assert_votes(&rig.with(Loader::builder().quirks("all,-subgroup-size")));
        }
    });
}

#[test]
fn a_warp_function_is_refused_rather_than_run_at_another_size() {
    on_each_driver("", |rig| {
        layer::set(if rig.is_rusticl() { "" } else { "name=Mali-G52" });
        let rig = rig.fresh();
        let module = rig.load("warp");
        let error = rig.run::<u64, 1>(&module.kernel("vote").unwrap(), 1, &[]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotSupported);
        assert_has(error, "need a subgroup size of 64");
        assert_eq!(rig.number(&module, "no_warp_functions"), 7);
    });
}

#[test]
fn a_renamed_kernel_fails_under_its_own_name() {
    on_each_driver("name=PowerVR", |rig| {
        let plain = with_every_quirk(&Spirv::parse(bytes("quirky")).unwrap()).unwrap();
        layer::set(&format!("name=PowerVR,drop={}", plain.kernels()[0].name()));
        assert_eq!(rig.load("quirky").build(&rig.device).unwrap_err().diagnosis().unwrap().missing(), [COPY]);
    });
}
