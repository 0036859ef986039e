//! Parallel builds, and modules with variables.

use crate::harness::{
    Bench, Result, SPVLOAD, at_most, duration, faster, medians, numbers, output_of, round, row, time,
};
use crate::modules::{kernel, lookback};

impl Bench {
    fn cold(&self, task: &[&str]) -> Result<f64> {
        self.forget().and_then(|()| self.seconds("Intel", task))
    }
}

pub fn small_kernels(bench: &Bench) -> Result<()> {
    let (module, edited, tiny) =
        (bench.kernels(1000, false)?, bench.kernels(1000, true)?, bench.kernels(3, false)?);
    let [cold, raw, rebuild] = medians(3, |contender| match contender {
        0 => bench.cold(&["all", "parallel", &module]),
        1 => bench.cold(&["raw-any", &module]),
        _ => bench
            .cold(&["all", "parallel", &module])
            .and_then(|_| bench.seconds("Intel", &["all", "parallel", &edited])),
    })?;
    faster("1,000 small kernels, cold, `parallel`", [cold, raw], 1.6, "");
    faster("The same after editing one, new process", [rebuild, raw], 5.0, "");
    // The first round fills the cache, and is not the median.
    let warm =
        medians(9, |contender| bench.seconds("Intel", &["all", ["parallel", "module"][contender], &module]))?;
    at_most("The same from the cache", warm, 1.5, ", a warm whole module");
    let small = medians(15, |contender| bench.cold(&["all", ["parallel", "module"][contender], &tiny]))?;
    at_most("3 kernels, cold, `parallel`", small, 1.05, ", `module`");
    Ok(())
}

pub fn real_module(bench: &Bench) -> Result<()> {
    let Some(module) = lookback() else { return Ok(()) };
    // The driver cannot build it without the device library, which the loader links in.
    let raw = bench.cold(&["all", "module", &module])?;
    bench.forget()?;
    let (mut verify, mut log) = (bench.command(SPVLOAD, "Intel"), String::new());
    verify.args(["verify", &module]).env("SPVLOAD_BUILD", "parallel").env("SPVLOAD_LOG", "debug");
    let ours = time(|| {
        let output = verify.output()?;
        log = String::from_utf8(output.stderr)?;
        if output.status.success() { Ok(()) } else { Err(log.as_str().into()) }
    })?;
    faster(
        "`lookback_set_ops.spv`, cold, `parallel`, all 73 kernels verified",
        [ours, raw],
        1.8,
        ", `module`",
    );
    let seconds = |line: &str| line.split_once("debug: part ")?.1.rsplit(' ').nth(1)?.parse::<f64>().ok();
    let parts: Vec<f64> = log.lines().filter_map(seconds).collect();
    let bound = parts.iter().copied().fold(parts.iter().sum::<f64>() / 16.0, f64::max);
    let result = format!("at most {}× faster", round(raw / bound));
    println!(
        "| The same on 16 cores, *computed* from its {} parts | {} | {} | {result} | | |",
        parts.len(),
        duration(bound),
        duration(raw)
    );
    Ok(())
}

pub fn variables(bench: &Bench) -> Result<()> {
    let declared =
        |count: usize| (0..count).map(|at| format!("__device__ float v{at} = {at};\n")).collect::<String>();
    for (which, stride) in [("their own", 1), ("a shared", 0)] {
        let kernels: String = (0..200).map(|at| kernel(at, &format!("v{}", at * stride))).collect();
        let module =
            bench.compiled(&format!("variables-{stride}"), &(declared(1 + 199 * stride) + &kernels))?;
        let times = medians(5, |contender| {
            bench.forget()?;
            time(|| {
                bench.seconds("Intel", &["ready", ["kernel", "module"][contender], &module, "k100"]).map(drop)
            })
        })?;
        faster(
            &format!("First of 200 kernels with {which} variable, `kernel`, whole process"),
            times,
            10.0,
            ", `module`",
        );
    }
    let module = bench.compiled("many-variables", &(declared(3000) + &kernel(0, "v2999")))?;
    let times = medians(5, |contender| match contender {
        0 => bench.cold(&["ready", "module", &module, "k0"]),
        _ => bench.cold(&["raw-any", &module]),
    })?;
    at_most("3,000 device variables, cold", times, 2.0, "");

    let megabytes = |name: &str, floats: usize| -> Result<f64> {
        let module =
            bench.compiled(name, &(format!("__device__ float zeros[{floats}];") + &kernel(0, "zeros[i]")))?;
        let report = bench.scratch.join("peak");
        let mut command = bench.command("/usr/bin/time", "Intel");
        command.args(["-f", "%M", "-o"]).args([&report, &std::env::current_exe()?]);
        output_of(command.args(["--child", "ready", "module", &module, "k0"]))?;
        numbers(bench.command("cat", "Intel").arg(report)).map(|[kib]| kib * 1.024e-3)
    };
    let added = megabytes("large-array", 100_000_000)? - megabytes("small-array", 64)?;
    let cells = [&format!("{added:.0} MB more"), "400 MB", &format!("{:.2}×", added / 400.0), "≤ 1.1×"];
    row("Peak memory with a zeroed 400 MB `__device__` array", cells, added <= 440.0);
    Ok(())
}
