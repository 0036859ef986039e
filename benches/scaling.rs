//! The command as a whole process, and how its time and memory grow.

use std::path::Path;

use rspirv::spirv::Op;

use crate::harness::{Bench, Result, SPVLOAD, duration, medians, output_of, round, row, time};
use crate::modules::lookback;
use spvload::unstable::cache::{Key, encode_head};

#[allow(dead_code)]
#[path = "../tests/suite/support/generate.rs"]
mod generate;

const MEGABYTE: f64 = 1e6;

fn megabytes(bytes: f64) -> String {
    format!("{} MB", round(bytes / MEGABYTE))
}

impl Bench {
    fn wall_time(&self, program: &str, arguments: &[&str]) -> Result<f64> {
        time(|| output_of(self.command(program, "Intel").args(arguments)).map(drop))
    }

    /// GNU time is small enough that the child does not inherit a higher mark.
    fn peak_memory(&self, program: &str, arguments: &[&str]) -> Result<f64> {
        let report = self.scratch.join("peak");
        output_of(
            self.command("time", "Intel").args(["-f%M", "-o"]).arg(&report).arg(program).args(arguments),
        )?;
        Ok(std::fs::read_to_string(report)?.trim().parse::<f64>()? * 1024.0)
    }

    fn cost(&self, program: &str, arguments: &[&str]) -> Result<[f64; 2]> {
        let [seconds] = medians(9, |_| self.wall_time(program, arguments))?;
        Ok([seconds, self.peak_memory(program, arguments)?])
    }
}

fn tenfold(measure: &str, small: [f64; 2], large: [f64; 2]) {
    let both = |[seconds, bytes]: [f64; 2]| format!("{}, {}", duration(seconds), megabytes(bytes));
    let growth = [0, 1].map(|which| large[which] / small[which]);
    let result = format!("{:.1}× time, {:.1}× memory", growth[0], growth[1]);
    row(measure, [&both(large), &both(small), &result, "≤ 12×"], growth.iter().all(|&factor| factor <= 12.0));
}

fn peak(name: &str, module: &str, bytes: f64) -> Result<()> {
    let input = std::fs::metadata(module)?.len() as f64;
    let (baseline, limit) = (format!("{} of input", megabytes(input)), 2.0 * input + 10.0 * MEGABYTE);
    let cells =
        [megabytes(bytes), baseline, format!("{:.2}×", bytes / input), format!("≤ {}", megabytes(limit))];
    row(
        &format!("Peak memory of `verify --static`, {name}"),
        cells.each_ref().map(String::as_str),
        bytes <= limit,
    );
    Ok(())
}

pub fn static_check(bench: &Bench) -> Result<()> {
    let Some(module) = lookback() else { return Ok(()) };
    let check = ["verify", "--static", &module];
    peak("`lookback_set_ops.spv`", &module, bench.peak_memory(SPVLOAD, &check)?)
}

/// One kernel of `count` instructions.
fn long_kernel(count: usize) -> Vec<u8> {
    use generate::{FIRST_FREE as KERNEL, UINT, Words};
    let mut words = Words::new(KERNEL + 4);
    words.kernel(KERNEL, "k").types().op(Op::Constant, &[UINT, KERNEL + 3, 7]).begin(KERNEL);
    (0..count).for_each(|_| _ = words.op(Op::Store, &[KERNEL + 1, KERNEL + 3]));
    words.end().bytes()
}

pub fn modules(bench: &Bench) -> Result<()> {
    let write = |count: usize| {
        let file = format!("{}/{count}.spv", bench.scratch.display());
        std::fs::write(&file, long_kernel(count)).map(|()| file)
    };
    let long = [write(1_000_000)?, write(10_000_000)?];
    let many = [bench.kernels(1000, false)?, bench.kernels(10_000, false)?];
    for (name, [small, large]) in [("module size", &long), ("kernels", &many)] {
        let cost = bench.cost(SPVLOAD, &["verify", "--static", large])?;
        let measure = format!("`verify --static`, ten times the {name}");
        tenfold(&measure, bench.cost(SPVLOAD, &["verify", "--static", small])?, cost);
        peak(&format!("ten times the {name}"), large, cost[1])?;
    }
    // It cuts out every kernel to find its requirements.
    let [small, large] = many.map(|module| bench.cost(SPVLOAD, &["inspect", &module]));
    tenfold("`inspect`, ten times the kernels", small?, large?);
    Ok(())
}

fn fill(cache: &Path, count: usize) -> Result<()> {
    std::fs::create_dir_all(cache)?;
    for index in 0..count {
        let key: [u8; 32] = std::array::from_fn(|byte| index.to_le_bytes()[byte % size_of::<usize>()]);
        let entry = [encode_head(&Key(key), "filler", &[0; 800]), vec![0; 800]].concat();
        std::fs::write(cache.join(format!("{}.spvload-v2", spvload::unstable::text::hex(key))), entry)?;
    }
    Ok(())
}

pub fn cache_entries(bench: &Bench) -> Result<()> {
    let module = bench.kernels(1, false)?;
    let this = std::env::current_exe()?.to_string_lossy().into_owned();
    let [small, large] = [5_000, 50_000].map(|count| -> Result<[[f64; 2]; 2]> {
        bench.forget()?;
        fill(&bench.cache(), count)?;
        output_of(&mut std::process::Command::new("sync"))?;
        Ok([bench.cost(SPVLOAD, &["cache", "prune"])?, bench.cost(&this, &["--child", "result", &module])?])
    });
    let (small, large) = (small?, large?);
    tenfold("`cache prune`, ten times the entries", small[0], large[0]);
    tenfold("A warm process, ten times the entries", small[1], large[1]);
    bench.forget()
}
