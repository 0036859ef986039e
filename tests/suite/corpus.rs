//! Third-party modules, from the folder in `SPVLOAD_CORPUS`.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::Value;
use spvload::spirv::{ScanError, Spirv};
use spvload::unstable::program::rewrite_alone;
use spvload::{Arg, Loader, Source};

use crate::support::{Run, Sandbox, drivers_but_rusticl, objection_to, on_each_driver, with_every_quirk};

/// This module is not built, because Intel's runtime takes more than a minute over it.
const SLOW: &str = "chipstar/lookback_set_ops.spv";

fn corpus(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SPVLOAD_CORPUS").expect("set SPVLOAD_CORPUS to the corpus folder"))
        .join(path)
}

fn table(name: &str) -> Vec<HashMap<String, String>> {
    let text = std::fs::read_to_string(corpus(name)).unwrap();
    let mut rows = text.lines().map(|line| line.split('\t').map(str::to_owned));
    let heading = rows.next().unwrap();
    let rows: Vec<_> = rows.map(|row| heading.clone().zip(row).collect()).collect();
    assert!(rows.len() > 70);
    rows
}

fn read(path: &str) -> Result<Spirv<'static>, ScanError> {
    Spirv::parse(std::fs::read(corpus(path)).unwrap())
}

fn valid_modules() -> impl Iterator<Item = (String, Spirv<'static>)> {
    let valid = table("expected.tsv").into_iter().filter(|row| row["spirv_val"] == "ok");
    valid
        .filter_map(|row| Some((row["path"].clone(), read(&row["path"]).ok()?)))
        .filter(|(_, module)| objection_to(module).is_none())
}

#[test]
#[ignore = "needs SPVLOAD_CORPUS"]
fn kernels_and_imports_are_as_expected() {
    for row in table("expected.tsv") {
        let list = |column: &str| serde_json::from_str::<Vec<String>>(&row[column]).unwrap();
        match read(&row["path"]) {
            Ok(module) => {
                assert_eq!(
                    module.kernels().iter().map(|kernel| kernel.name()).collect::<Vec<_>>(),
                    list("kernels"),
                    "{}",
                    row["path"]
                );
                let (mut found, mut expected) = (
                    module.imports().iter().map(|import| import.symbol().to_owned()).collect::<Vec<_>>(),
                    list("imports"),
                );
                found.sort();
                expected.sort();
                assert_eq!(found, expected, "{}", row["path"]);
            }
            Err(error) => assert!(
                error.to_string().contains("Vulkan") && list("kernels").is_empty(),
                "{}: {error}",
                row["path"]
            ),
        }
    }
}

/// Checks that the driver's exported profile predicts the verdicts in `built`. It may miss a failure
/// only where the driver itself rejected the module.
fn assert_profile_agrees(sandbox: &Sandbox, built: &Value) {
    let built = built["modules"].as_array().unwrap();
    sandbox.spvload("devices --export profile").exits(0);
    let files = built.iter().map(|module| module["source"].as_str().unwrap().split('#').next().unwrap());
    let predicted = sandbox.spvload("verify --json --target profile").args(files).exits(1).json();
    let predicted = predicted["modules"].as_array().unwrap();
    assert_eq!(predicted.len(), built.len());
    for (built, predicted) in built.iter().zip(predicted) {
        let was_left_to_the_driver = built["devices"][0]["explanation"].to_string().contains("the driver re");
        let agrees = (built["status"] == "failed") == (predicted["status"] == "failed");
        assert!(agrees || was_left_to_the_driver, "on {}: {predicted}", sandbox.driver);
    }
}

#[test]
#[ignore = "needs SPVLOAD_CORPUS"]
fn verify_agrees_with_plain_opencl_also_with_every_quirk() {
    let usable: Vec<String> = table("expected.tsv")
        .into_iter()
        .filter(|row| row["addressing"] == "Physical64" && row["path"] != SLOW)
        .map(|row| row["path"].clone())
        .collect();
    for sandbox in
        drivers_but_rusticl("a table of results in the corpus").iter().map(|driver| Sandbox::new(driver))
    {
        let built: HashMap<_, _> = table(&format!("{}.tsv", sandbox.driver))
            .iter()
            .map(|row| (row["path"].clone(), row["outcome"] == "built"))
            .collect();
        for quirks in ["", "--quirks all"] {
            let report = sandbox
                .spvload(&format!("verify --json --no-cache {quirks}"))
                .args(usable.iter().map(|path| corpus(path)))
                .exits(1)
                .json();
            for (index, path) in usable.iter().enumerate() {
                let module = &report["modules"][index];
                let is_verified = module["status"] == "verified";
                // A quirk that is forced on may mend what the driver refuses.
                let is_mended = is_verified && !quirks.is_empty();
                assert!(
                    is_verified == built[path] || is_mended,
                    "{path} on {} {quirks}: {}",
                    sandbox.driver,
                    module["devices"]
                );
            }
            if quirks.is_empty() {
                assert_profile_agrees(&sandbox, &report);
            }
        }
    }
}

#[test]
#[ignore = "needs SPVLOAD_CORPUS"]
fn intel_s_profiles_agree_with_its_compiler_and_pass_nothing_that_loses_a_kernel() {
    let rows = table("expected.tsv");
    let paths: Vec<PathBuf> = rows
        .iter()
        .filter(|row| read(&row["path"]).is_ok() && row["path"] != SLOW)
        .map(|row| corpus(&row["path"]))
        .collect();
    let sandbox = Sandbox::new("none");
    let modules = |way: &str| {
        sandbox.spvload(&format!("verify --json {way}")).args(&paths).exits(1).json()["modules"]
            .as_array()
            .unwrap()
            .clone()
    };
    for device in ["dg2", "bmg"] {
        let (built, predicted) =
            (modules(&format!("--compile-for intel:{device}")), modules(&format!("--target intel-{device}")));
        let pairs = built.iter().zip(&predicted);
        let differing: Vec<&Value> = pairs
            .filter(|(built, predicted)| (built["status"] == "failed") != (predicted["status"] == "failed"))
            .map(|(built, _)| built)
            .collect();
        assert!(differing.len() * 20 <= paths.len(), "{differing:?}");
        assert!(
            differing.iter().all(|built| !built.to_string().contains("reported success")),
            "{differing:?}"
        );
    }
}

#[test]
#[ignore = "needs SPVLOAD_CORPUS"]
fn on_rusticl_most_modules_verify_and_none_kills_the_driver() {
    let mut paths: Vec<PathBuf> = table("expected.tsv")
        .iter()
        .filter(|row| read(&row["path"]).is_ok())
        .map(|row| corpus(&row["path"]))
        .collect();
    paths.sort();
    let sandbox = Sandbox::new("rusticl");
    let report = sandbox.spvload("verify --json --no-cache").args(&paths).exits(1).json();
    assert_profile_agrees(&sandbox, &report);
    let modules = report["modules"].as_array().unwrap();
    let failed: Vec<String> = modules
        .iter()
        .filter(|module| module["status"] != "verified")
        .map(|module| module["devices"][0]["explanation"].to_string())
        .collect();
    let causes = ["export_function_add", "FunctionPointersINTEL", "32-bit", "not a literal"];
    assert_eq!((modules.len(), failed.len()), (70, causes.len()), "{failed:#?}");
    failed.iter().zip(causes).for_each(|(explanation, cause)| crate::support::assert_has(explanation, cause));
}

#[test]
#[ignore = "needs SPVLOAD_CORPUS"]
fn the_static_check_fails_only_what_has_a_real_unresolved_import() {
    let report = Sandbox::new("none").spvload("verify --static --json").arg(corpus("")).exits(1).json();
    let failed: Vec<&Value> =
        report["modules"].as_array().unwrap().iter().filter(|module| module["status"] == "failed").collect();
    assert_eq!(
        failed.iter().map(|module| &module["unresolved"][0]["symbol"]).collect::<Vec<_>>(),
        ["export_function_add"]
    );

    let [ballot] = &read(SLOW).unwrap().unresolved()[..] else { panic!() };
    assert_eq!((ballot.symbol(), ballot.chains().len()), ("_Z13__chip_balloti", 8));
    assert!(spvload::is_supplied(ballot.symbol()));
}

#[test]
#[ignore = "needs SPVLOAD_CORPUS"]
fn chipstar_s_bundle_and_a_linked_pair_run() {
    on_each_driver("", |rig| {
        let add1 = rig.loader.load_file(corpus("chipstar/Module.bin")).unwrap().kernels().unwrap().remove(0);
        assert_eq!(rig.run::<i32, 1>(&add1, 1, &[Arg::buffer(&rig.buffer(&[41]))]).unwrap(), [42]);
        let [user, library] = ["import", "export"]
            .map(|name| Source::file(corpus(&format!("level-zero-tests/{name}_kernel.spv"))));
        rig.loader.load(user.link(library)).unwrap().build(&rig.device).unwrap();
    });
}

#[test]
#[ignore = "needs SPVLOAD_CORPUS"]
fn every_slice_of_every_valid_module_is_valid() {
    let mut checked = 0;
    for (path, module) in valid_modules() {
        match spvload::unstable::program::slices(&module) {
            Ok(slices) => {
                checked += slices.len();
                slices.iter().for_each(|slice| assert_eq!(objection_to(slice), None, "{path}"));
            }
            Err(why) => assert!(why.to_string().contains("function pointers"), "{path}: {why}"),
        }
    }
    assert!(checked > 1300, "{checked}");
}

#[test]
#[ignore = "needs SPVLOAD_CORPUS"]
fn linking_and_exposing_variables_keep_valid_modules_valid() {
    let loader = Loader::new().unwrap();
    for (path, module) in valid_modules().filter(|(_, module)| module.address_bits() == 64) {
        let linked = Source::bytes(crate::support::bytes("state")).link(module.bytes()).expose_variables();
        let linked = loader.load(linked).unwrap();
        let hosted = rewrite_alone(linked.spirv().unwrap(), |name| name == "variable-table");
        assert_eq!(objection_to(linked.spirv().unwrap()), None, "{path}");
        // One module has a variable that starts with an address which the host cannot know.
        if !path.contains("printf-kernels") {
            assert_eq!(objection_to(&hosted.unwrap().unwrap()), None, "{path}");
        }
    }
}

#[test]
#[ignore = "needs SPVLOAD_CORPUS"]
fn with_every_quirk_no_module_is_invalid() {
    let (mut mended, mut left): (usize, Vec<String>) = (0, Vec::new());
    for row in table("expected.tsv") {
        let Ok(module) = read(&row["path"]) else { continue };
        match with_every_quirk(&module).map(|rewritten| objection_to(&rewritten)) {
            Ok(None) => mended += usize::from(objection_to(&module).is_some()),
            Ok(Some(objection)) => {
                assert!(objection_to(&module).is_some(), "{}: {objection}", row["path"]);
                left.push(row["path"].clone());
            }
            Err(error) => crate::support::assert_has(error, "not in global memory"),
        }
    }
    assert!(mended >= 8 && left.iter().all(|path| path.contains("fptr")), "{mended} {left:?}");
}
