//! An unchanged application under the layer: its cold and warm starts, recording, and replay.

use std::path::Path;
use std::process::Command;

use crate::chart::Chart;
use crate::harness::{Bench, Result, SPVLOAD, at_most, duration, faster, medians, output_of, row, time};

pub fn clblast(bench: &Bench) -> Result<()> {
    let (program, recording) = (bench.folder.join("clblast"), bench.folder.join("clblast.tar"));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/clblast.c");
    output_of(Command::new("cc").arg(source).args(["-lclblast", "-lOpenCL", "-o"]).arg(&program))?;
    let timed = |command: &mut Command| time(|| output_of(command).map(drop));
    let under_layer = |flags: &[&Path]| {
        timed(bench.command(SPVLOAD, "Intel").arg("run").args(flags).arg("--").arg(&program))
    };
    let record = || {
        let _ = std::fs::remove_file(&recording);
        under_layer(&["--record".as_ref(), &recording])
    };
    let (report, mut misses) = (bench.folder.join("report.json"), 0);
    let [recorded, plain, cold, replayed] = medians(7, |contender| {
        bench.forget()?;
        match contender {
            0 => record(),
            1 => timed(&mut bench.command(&program, "Intel")),
            2 => under_layer(&[]),
            _ => {
                let replay = timed(bench.command(SPVLOAD, "Intel").arg("verify").arg(&recording))?;
                let start = under_layer(&["--report".as_ref(), &report])?;
                let report: serde_json::Value = serde_json::from_slice(&std::fs::read(&report)?)?;
                let programs = report["programs"]
                    .as_array()
                    .filter(|all| all.len() >= 32)
                    .ok_or("programs are missing")?;
                misses += programs.iter().filter(|program| program["outcome"] != "hit").count();
                Ok(replay + start)
            }
        }
    })?;
    under_layer(&[])?;
    let [warm, warm_recorded] =
        medians(31, |contender| if contender == 0 { under_layer(&[]) } else { record() })?;
    faster("A warm start", [warm, plain], 10.0, ", without spvload");
    at_most("A cold start", [cold, plain], 1.05, ", without spvload");
    faster("A replay, and then the first start", [replayed, plain], 1.7, ", without spvload");
    row("Builds that miss after a replay", [&misses.to_string(), "", "", "0"], misses == 0);
    at_most(
        "A cold start that records",
        [recorded, cold],
        1.03,
        &format!(" (warm: {} against {})", duration(warm_recorded), duration(warm)),
    );

    let chart = Chart {
        title: "An unchanged program that calls 32 CLBlast routines, on Intel's CPU runtime (log scale)",
        bars: ["without spvload", "replay and first start", "every later start"],
    };
    chart.save(
        &bench.folder.join("start.svg"),
        &[("Time for the whole process".to_owned(), [plain, replayed, warm])],
    )
}
