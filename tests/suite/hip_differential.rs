//! Generated HIP kernels must compute on each driver what the same source computes as host C++.
//! `scripts/differential` runs many more seeds.

use std::ops::Range;
use std::process::Command;
use std::sync::Mutex;

use spvload::spirv::Spirv;

use crate::support::hip_programs::source_of;
use crate::support::install::{hipcc, scratch};
use crate::support::{Ran, Run, Sandbox, objection_to, root};

/// Programs are compiled this many to a file. Files take turns with `-O2` and `-O0`.
const BATCH: u64 = 10;

/// Beside the first few, the default has seeds that once showed a fault.
fn batches() -> Vec<Range<u64>> {
    let Ok(given) = std::env::var("HIP_SEEDS") else {
        return vec![0..10, 10..14, 206..208, 405..406, 1104..1105, 1141..1142];
    };
    let (first, end) = given.split_once("..").expect("HIP_SEEDS is a range, such as 0..2000");
    let (first, end): (u64, u64) = (first.parse().unwrap(), end.parse().unwrap());
    (first..end).step_by(BATCH as usize).map(|start| start..end.min(start + BATCH)).collect()
}

/// `HIP_DRIVERS` may name fewer than all.
fn set_ups() -> Vec<Sandbox> {
    match std::env::var("HIP_DRIVERS") {
        Ok(names) => names.split_whitespace().map(Sandbox::new).collect(),
        Err(_) => Sandbox::all().collect(),
    }
}

/// Returns a line for each fault.
fn check(seeds: Range<u64>, folder: &std::path::Path) -> Vec<String> {
    let (name, level) = (format!("from_{}", seeds.start), ["-O2", "-O0"][(seeds.start / BATCH % 2) as usize]);
    let [source, oracle, program] =
        ["cpp", "oracle", "program"].map(|end| folder.join(format!("{name}.{end}")));
    std::fs::write(&source, source_of(seeds)).unwrap();
    let options =
        ["-w".to_owned(), "-std=c++17".to_owned(), format!("-I{}/tests/hip/generated", root().display())];
    Command::new("g++").args(&options).arg(&source).arg("-o").arg(&oracle).exits(0);
    hipcc(folder).args(&options).arg(level).arg(&source).arg("-o").arg(&program).exits(0);
    let expected = Command::new(&oracle).exits(0).stdout;

    let mut faults: Vec<String> = Vec::new();
    let sandbox = Sandbox::new("none");
    sandbox.spvload("extract --out modules").arg(&program).exits(0);
    let module =
        Spirv::parse(std::fs::read(&crate::support::files_in(&sandbox.path("modules"))[0]).unwrap()).unwrap();
    faults.extend(objection_to(&module).map(|objection| format!("{name} {level} is invalid: {objection}")));
    for sandbox in set_ups() {
        let mut command = sandbox.command("timeout");
        let ran = Ran::from(command.arg("300").arg(&program).output().unwrap());
        let wrong: Vec<&str> = expected
            .lines()
            .filter(|line| !ran.stdout.contains(line))
            .filter_map(|line| line.split([' ', ':']).nth(1))
            .collect();
        if !wrong.is_empty() {
            faults.push(format!(
                "{} {level}: wrong for {wrong:?}, status {:?} {:.400}",
                sandbox.driver, ran.status, ran.stderr
            ));
        }
    }
    faults
}

#[test]
#[ignore = "needs Zink, clang 19 and llvm-spirv"]
fn generated_hip_kernels_compute_what_the_host_computes() {
    let folder = scratch("generated");
    let (batches, faults) = (Mutex::new(batches().into_iter()), Mutex::new(Vec::new()));
    let next = || batches.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(seeds) = next() {
                    let found = check(seeds.clone(), &folder);
                    println!("seeds {seeds:?}: {} faults\n{}", found.len(), found.join("\n"));
                    faults.lock().unwrap().extend(found);
                }
            });
        }
    });
    assert_eq!(faults.into_inner().unwrap().len(), 0, "the programs are in {}", folder.display());
}
