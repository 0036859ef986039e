//! How long a new process takes to get its kernels.

use crate::chart::Chart;
use crate::harness::{Bench, DRIVERS, Result, SPVLOAD, at_most, duration, faster, medians, output_of};
use crate::modules::{lookback, median_kernel};

impl Bench {
    pub fn seconds(&self, driver: &str, task: &[&str]) -> Result<f64> {
        self.child(driver, task).map(|[seconds]| seconds)
    }

    /// The driver's binaries of some modules, made from copies so that they lie in the scratch folder.
    fn binaries(&self, driver: &str, modules: impl Iterator<Item = Vec<u8>>) -> Result<Vec<String>> {
        let mut files: Vec<String> = Vec::new();
        for (index, bytes) in modules.enumerate() {
            files.push(format!("{}/{index}.spv", self.scratch.display()));
            std::fs::write(&files[index], bytes)?;
        }
        self.child::<0>(driver, &with(&["save-binaries"], &files))?;
        Ok(files.iter().map(|file| format!("{file}.bin")).collect())
    }
}

fn with<'a>(task: &[&'a str], files: &'a [String]) -> Vec<&'a str> {
    task.iter().copied().chain(files.iter().map(String::as_str)).collect()
}

pub fn first_kernel(bench: &Bench) -> Result<()> {
    let real = lookback().map(|module| ("`lookback_set_ops.spv`", module, 100.0));
    let mut groups: Vec<(String, [f64; 3])> = Vec::new();
    for (name, module, target) in
        real.into_iter().chain([("1,000 kernels", bench.kernels(1000, false)?, 30.0)])
    {
        let kernel = median_kernel(&module)?;
        let ready = |mode: &str| bench.seconds("Intel", &["ready", mode, &module, &kernel]);
        let whole = bench.forget().and_then(|()| ready("module"))?;
        let [cached] = medians(9, |_| ready("module"))?;
        let [sliced] = medians(9, |_| bench.forget().and_then(|()| ready("kernel")))?;
        faster(&format!("Cold first kernel of {name}, Intel"), [sliced, whole], target, ", whole module");
        groups.push((name.replace('`', ""), [whole, sliced, cached]));
    }
    let chart = Chart {
        title: "Time to the first kernel on Intel's CPU runtime (log scale)",
        bars: ["whole module, cold", "one kernel, cold", "whole module, cached"],
    };
    chart.save(&bench.folder.join("first-kernel.svg"), &groups)
}

pub fn rebuild(bench: &Bench) -> Result<()> {
    let (before, after) = (bench.kernels(100, false)?, bench.kernels(100, true)?);
    let [new_process, whole, same_process, whole_again] = medians(5, |contender| {
        let mode = ["kernel", "module"][contender % 2];
        bench.forget()?;
        if contender < 2 {
            bench.seconds("Intel", &["all", mode, &before])?;
            bench.seconds("Intel", &["all", mode, &after])
        } else {
            bench.seconds("Intel", &["all", mode, &before, &after])
        }
    })?;
    // The least that any loader could do: load 99 binaries, and build one kernel.
    let slices = spvload::unstable::program::slices(&spvload::spirv::Spirv::parse(std::fs::read(&after)?)?)?;
    let mut files = bench.binaries("Intel", slices.iter().map(|slice| slice.bytes().to_vec()))?;
    files[99] = files[99].replace(".spv.bin", ".spv");
    let [floor] = medians(5, |_| bench.seconds("Intel", &with(&["raw-all", "1"], &files)))?;
    let remark = format!(", whole module (the same slices by hand: {})", duration(floor));
    faster("Rebuild after editing 1 of 100 kernels, new process, Intel", [new_process, whole], 10.0, &remark);
    faster("The same, in the process that built them", [same_process, whole_again], 10.0, ", whole module");
    Ok(())
}

fn beside_pyopencl(measure: &str, [ours, raw, python]: [f64; 3], limit: f64) {
    at_most(measure, [ours, raw], limit, &format!(" (pyopencl: {})", duration(python)));
}

pub fn cold(bench: &Bench) -> Result<()> {
    let module = bench.kernels(100, false)?;
    for driver in DRIVERS {
        let times = medians(41, |contender| {
            bench.forget()?;
            match contender {
                0 => bench.seconds(driver, &["result", &module]),
                1 => bench.seconds(driver, &["raw-result", &module]),
                _ => bench.pyopencl(driver, &["result", &module]),
            }
        })?;
        beside_pyopencl(&format!("Cold load of 100 kernels to the first result, {driver}"), times, 1.05);
    }
    Ok(())
}

pub fn warm(bench: &Bench) -> Result<()> {
    let module = bench.kernels(100, false)?;
    for driver in DRIVERS {
        bench.forget()?;
        output_of(bench.command(SPVLOAD, driver).args(["verify", &module]))?;
        let binary = bench.binaries(driver, std::iter::once(std::fs::read(&module)?))?.remove(0);
        let times = medians(101, |contender| match contender {
            0 => bench.seconds(driver, &["all", "module", &module]),
            1 => bench.seconds(driver, &["raw-all", "100", &binary]),
            _ => bench.pyopencl(driver, &["all", &binary]),
        })?;
        beside_pyopencl(&format!("Warm load of 100 kernels, {driver}"), times, 1.15);
    }
    Ok(())
}
