//! Processes, medians and the rows of the report.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub const SPVLOAD: &str = env!("CARGO_BIN_EXE_spvload");
pub const DRIVERS: [&str; 2] = ["Intel", "PoCL"];

pub struct Bench {
    /// Outlives the run, so that modules are compiled once.
    pub folder: PathBuf,
    pub drivers: PathBuf,
    /// Emptied by [`forget`](Self::forget).
    pub scratch: PathBuf,
}

impl Bench {
    pub fn new() -> Result<Self> {
        let drivers =
            std::env::var_os("SPVLOAD_DRIVERS_DIR").ok_or("run the benchmarks with scripts/bench")?;
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench");
        let bench = Self { scratch: folder.join("scratch"), folder, drivers: drivers.into() };
        bench.forget().map(|()| bench)
    }

    /// Empties our cache and PoCL's own.
    pub fn forget(&self) -> Result<()> {
        let _ = std::fs::remove_dir_all(&self.scratch);
        Ok(std::fs::create_dir_all(&self.scratch)?)
    }

    pub fn cache(&self) -> PathBuf {
        self.scratch.join("cache")
    }

    pub fn command(&self, program: impl AsRef<OsStr>, driver: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env("OCL_ICD_VENDORS", self.drivers.join("icd").join(driver.to_lowercase()))
            .env("SPVLOAD_CACHE_DIR", self.cache())
            .env("POCL_CACHE_DIR", self.scratch.join("pocl"));
        command
    }

    /// Runs one of [`child`](crate::child)'s tasks in a new process.
    pub fn child<const N: usize>(&self, driver: &str, task: &[&str]) -> Result<[f64; N]> {
        numbers(self.command(std::env::current_exe()?, driver).arg("--child").args(task))
    }

    pub fn pyopencl(&self, driver: &str, task: &[&str]) -> Result<f64> {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peer.py");
        let python = self.drivers.join("bench/bin/python");
        numbers(self.command(python, driver).arg(script).args(task)).map(|[seconds]| seconds)
    }

    pub fn hipcc(&self) -> Command {
        Command::new(self.folder.join("prefix/bin/spvload-hipcc"))
    }
}

pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|cause| format!("{:?}: {cause}", command.get_program()))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{command:?} ended with {}:\n{said}", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// The numbers that a command prints.
pub fn numbers<const N: usize>(command: &mut Command) -> Result<[f64; N]> {
    let text = output_of(command)?;
    let found: Vec<f64> = text.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    found.try_into().map_err(|_| format!("{command:?} did not print {N} numbers: {text}").into())
}

pub fn time(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

/// Each contender's median. They take turns in changing orders, since a run is affected by the one before it.
pub fn medians<const N: usize>(rounds: usize, mut run: impl FnMut(usize) -> Result<f64>) -> Result<[f64; N]> {
    let mut samples: [Vec<f64>; N] = std::array::from_fn(|_| Vec::new());
    for round in 0..rounds {
        let mut order: [usize; N] = std::array::from_fn(|turn| (round / 2 + turn) % N);
        if round % 2 == 1 {
            order.reverse();
        }
        for contender in order {
            samples[contender].push(run(contender)?);
        }
    }
    Ok(samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    }))
}

/// With three significant digits.
pub fn round(number: f64) -> String {
    format!("{number:.0$}", [10.0, 100.0].iter().filter(|&&bound| number < bound).count())
}

pub fn duration(seconds: f64) -> String {
    let (unit, name) = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")]
        .into_iter()
        .find(|&(unit, _)| seconds >= unit)
        .unwrap_or((1e-9, "ns"));
    format!("{} {name}", round(seconds / unit))
}

pub fn row(measure: &str, [ours, baseline, result, target]: [&str; 4], is_met: bool) {
    println!(
        "| {measure} | {ours} | {baseline} | {result} | {target} | {} |",
        if is_met { "met" } else { "**missed**" }
    );
}

/// `remark` follows the baseline's time.
pub fn at_most(measure: &str, [ours, baseline]: [f64; 2], limit: f64, remark: &str) {
    let (ratio, target) = (ours / baseline, format!("≤ {limit}×"));
    let baseline = format!("{}{remark}", duration(baseline));
    row(measure, [&duration(ours), &baseline, &format!("{ratio:.2}×"), &target], ratio <= limit);
}

pub fn faster(measure: &str, [ours, baseline]: [f64; 2], factor: f64, remark: &str) {
    let (result, target) = (format!("{}× faster", round(baseline / ours)), format!("≥ {factor}×"));
    let is_met = baseline / ours >= factor;
    row(measure, [&duration(ours), &format!("{}{remark}", duration(baseline)), &result, &target], is_met);
}
