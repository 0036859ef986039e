//! Per-kernel builds.

use spvload::spirv::Spirv;
use spvload::unstable::program::slices;
use spvload::{BuildMode, ErrorKind, Loader};

use crate::support::generate::storing;
use crate::support::{
    Rig, Run, Sandbox, all_fixtures, assert_has, bytes, first_driver, objection_to, on_each_driver,
};

fn per_kernel(rig: &Rig) -> Rig {
    rig.with(Loader::builder().build_mode(BuildMode::Kernel))
}

#[test]
fn every_slice_of_every_fixture_is_valid_and_slices_to_itself() {
    // spirv-val does not know the extension that allows clang's printf.
    for (path, module) in all_fixtures().into_iter().filter(|(path, _)| !path.ends_with("printing.spv")) {
        for slice in slices(&module).unwrap() {
            assert_eq!(objection_to(&slice), None, "{}", path.display());
            assert_eq!(slices(&slice).unwrap()[0].bytes(), slice.bytes());
        }
    }
}

#[test]
fn kernels_that_share_a_variable_stay_together() {
    let groups = slices(&Spirv::parse(bytes("state")).unwrap()).unwrap();
    let names: Vec<Vec<&str>> =
        groups.iter().map(|slice| slice.kernels().iter().map(|kernel| kernel.name()).collect()).collect();
    assert_eq!(names, [&["count", "peek"][..], &["count_other"], &["stateless"]]);
    on_each_driver("coarse", |rig| {
        let rig = per_kernel(rig);
        let module = rig.load("state");
        assert_eq!(
            ["count", "peek", "count", "peek"].map(|kernel| rig.number(&module, kernel)),
            [101, 101, 102, 102]
        );
        // On Rusticl the variables are passed as a hidden argument, so each kernel is built on its own.
        assert_eq!(rig.loader.counters().builds, if rig.is_rusticl() { 2 } else { 1 });
        crate::conventions::assert_variables_work(&rig);
        crate::conventions::assert_arguments_work(&rig);
    });
}

#[test]
fn editing_one_kernel_rebuilds_one_and_a_shared_kernel_builds_once() {
    on_each_driver("", |rig| {
        let builds = |kernels: &[(&str, u32)]| {
            let rig = per_kernel(rig);
            let module = rig.loader.load(storing(kernels)).unwrap();
            module.warm(&rig.device).unwrap();
            kernels.iter().for_each(|&(name, value)| assert_eq!(rig.number(&module, name), value));
            rig.loader.counters().builds
        };
        assert_eq!(builds(&[("a", 1), ("b", 2), ("c", 3)]), 3);
        assert_eq!(builds(&[("a", 1), ("b", 20), ("c", 3)]), 1);
        assert_eq!(builds(&[("c", 3), ("new", 4), ("a", 1)]), 1);
    });
}

#[test]
fn a_kernel_does_not_inherit_the_capabilities_of_others_in_its_module() {
    let capabilities = Spirv::parse(bytes("halves")).unwrap().kernel_capabilities();
    assert_eq!(
        capabilities
            .iter()
            .map(|list| list.iter().any(|name| name.starts_with("Float16")))
            .collect::<Vec<_>>(),
        [true, false]
    );
}

#[test]
fn a_capability_that_is_dropped_leaves_those_that_it_implied() {
    let mut module = storing(&[("a", 1)]);
    // GenericPointer in the place of Addresses.
    module[24] = 38;
    assert_eq!(
        slices(&Spirv::parse(module).unwrap()).unwrap()[0].capabilities(),
        ["Addresses", "Linkage", "Kernel"]
    );
}

#[test]
fn a_failure_is_remembered_for_its_slice_alone() {
    on_each_driver("mali", |rig| {
        let rig = per_kernel(rig);
        let module = rig.load("broken");
        let run = |kernel: &str| rig.run::<f32, 1>(&module.kernel(kernel).unwrap(), 1, &[]);
        assert_has(run("k_bad").unwrap_err(), "k_bad → advance(float) → damp(float)");
        assert_eq!(run("k_other").unwrap(), [2.0]);
        assert_eq!(run("k_bad").unwrap_err().kind(), ErrorKind::SharedObjectInitFailed);
        assert_eq!(rig.loader.counters().builds, 2);
        assert_eq!(module.cl_program(&rig.device).unwrap_err().kind(), ErrorKind::NotSupported);
    });
}

#[test]
fn the_command_warms_slices_and_shows_which_kernels_are_rejected() {
    let sandbox = Sandbox::new(&first_driver());
    let report = sandbox
        .spvload("verify --per-kernel --json @six")
        .env("SPVFAULT", "reject=k2,reject=k5")
        .exits(1)
        .json();
    assert_eq!(report["modules"][0]["devices"][0]["missing"], serde_json::json!(["k2", "k5"]));
    assert_eq!(sandbox.entries().len(), 4);
    sandbox.spvload("verify --per-kernel @six").env("SPVFAULT", "reject=k2").exits(1).says("k2 is missing");
    sandbox.spvload("verify @six").env("SPVLOAD_BUILD", "kernel").exits(0);
    assert_eq!(sandbox.programs_made().0, 1);
}

#[test]
fn a_module_that_cannot_be_cut_is_built_whole_and_the_log_says_why() {
    let sandbox = Sandbox::new(&first_driver());
    let mut module = storing(&[("a", 1), ("b", 2)]);
    let function_pointers = [2 << 16 | 17u32, 5603].map(u32::to_le_bytes).concat();
    module.splice(20..20, function_pointers);
    sandbox.write("whole.spv", module);
    let mut verify = sandbox.spvload("verify --per-kernel whole.spv");
    verify
        .env("SPVLOAD_LOG", "info")
        .env("SPVFAULT", sandbox.faults("reject=a"))
        .exits(1)
        .says("is built whole, because it uses function pointers");
    assert_eq!(sandbox.programs_made().0, 1);
}
