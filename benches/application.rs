//! An unchanged application under the layer: its cold and warm starts, recording, and replay.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::chart::Chart;
use crate::harness::{Bench, Result, SPVLOAD, at_most, faster, medians, output_of, row, time};

/// `benches/clblast.c` with its arguments. Each method gives the seconds of whole processes.
struct Application<'a> {
    bench: &'a Bench,
    program: PathBuf,
    arguments: &'a [&'a str],
    recording: PathBuf,
}

fn timed(command: &mut Command) -> Result<f64> {
    time(|| output_of(command).map(drop))
}

impl<'a> Application<'a> {
    fn new(bench: &'a Bench, arguments: &'a [&'a str]) -> Result<Self> {
        let (program, recording) = (bench.folder.join("clblast"), bench.folder.join("clblast.tar"));
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/clblast.c");
        output_of(Command::new("cc").arg(source).args(["-lclblast", "-lOpenCL", "-o"]).arg(&program))?;
        Ok(Self { bench, program, arguments, recording })
    }

    fn plain(&self) -> Result<f64> {
        timed(self.bench.command(&self.program, "Intel").args(self.arguments))
    }

    fn under_layer(&self, flags: &[&Path]) -> Result<f64> {
        let mut command = self.bench.command(SPVLOAD, "Intel");
        timed(command.arg("run").args(flags).arg("--").arg(&self.program).args(self.arguments))
    }

    fn record(&self) -> Result<f64> {
        let _ = std::fs::remove_file(&self.recording);
        self.under_layer(&["--record".as_ref(), &self.recording])
    }

    /// Adds the builds that were no hit to `misses`.
    fn replay_and_start(&self, misses: &mut usize) -> Result<f64> {
        let report = self.bench.folder.join("report.json");
        let replay = timed(self.bench.command(SPVLOAD, "Intel").arg("verify").arg(&self.recording))?;
        let start = self.under_layer(&["--report".as_ref(), &report])?;
        let report: serde_json::Value = serde_json::from_slice(&std::fs::read(&report)?)?;
        let programs =
            report["programs"].as_array().filter(|all| all.len() >= 32).ok_or("programs are missing")?;
        *misses += programs.iter().filter(|program| program["outcome"] != "hit").count();
        Ok(replay + start)
    }
}

fn replay_rows(measure: &str, times: [f64; 2], misses: usize) -> Result<()> {
    let cores = std::thread::available_parallelism()?.get();
    let target = if cores >= 16 { 8.0 } else { 1.7 };
    faster(&format!("{measure}, {cores} cores"), times, target, ", without spvload");
    row("Builds that miss after a replay", [&misses.to_string(), "", "", "0"], misses == 0);
    Ok(())
}

pub fn all_routines(bench: &Bench) -> Result<()> {
    let (application, mut misses) = (Application::new(bench, &["all"])?, 0);
    bench.forget()?;
    application.record()?;
    // A start without spvload takes minutes, so it is timed once.
    let plain = application.plain()?;
    let [replayed] = medians(3, |_| bench.forget().and_then(|()| application.replay_and_start(&mut misses)))?;
    replay_rows("A replay of all CLBlast's programs, and then the first start", [replayed, plain], misses)
}

pub fn clblast(bench: &Bench) -> Result<()> {
    let (application, mut misses) = (Application::new(bench, &[])?, 0);
    let [recorded, plain, cold, replayed] = medians(9, |contender| {
        bench.forget()?;
        match contender {
            0 => application.record(),
            1 => application.plain(),
            2 => application.under_layer(&[]),
            _ => application.replay_and_start(&mut misses),
        }
    })?;
    application.under_layer(&[])?;
    let [warm, warm_recorded] =
        medians(
            201,
            |contender| if contender == 0 { application.under_layer(&[]) } else { application.record() },
        )?;
    faster("A warm start", [warm, plain], 10.0, ", without spvload");
    at_most("A cold start", [cold, plain], 1.05, ", without spvload");
    replay_rows("A replay, and then the first start", [replayed, plain], misses)?;
    at_most("A cold start that records", [recorded, cold], 1.03, ", one that does not");
    at_most("A warm start that records", [warm_recorded, warm], 1.03, ", one that does not");

    let chart = Chart {
        title: "An unchanged program that calls 32 CLBlast routines, on Intel's CPU runtime (log scale)",
        bars: ["without spvload", "replay and first start", "every later start"],
    };
    chart.save(
        &bench.folder.join("start.svg"),
        &[("Time for the whole process".to_owned(), [plain, replayed, warm])],
    )
}
