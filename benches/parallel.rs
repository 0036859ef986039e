//! Parallel builds, and modules with variables.

use crate::harness::{Bench, Result, SPVLOAD, at_most, faster, medians, numbers, output_of, row, time};
use crate::modules::{corpus, kernel, lookback};

impl Bench {
    fn cold(&self, task: &[&str]) -> Result<f64> {
        self.forget().and_then(|()| self.seconds("Intel", task))
    }
}

pub fn small_kernels(bench: &Bench) -> Result<()> {
    let (module, edited, tiny) =
        (bench.kernels(1000, false)?, bench.kernels(1000, true)?, bench.kernels(3, false)?);
    let [cold, raw, rebuild] = medians(3, |contender| match contender {
        0 => bench.cold(&["all", "auto", &module]),
        1 => bench.cold(&["raw-any", &module]),
        _ => bench
            .cold(&["all", "auto", &module])
            .and_then(|_| bench.seconds("Intel", &["all", "auto", &edited])),
    })?;
    faster("1,000 small kernels, cold, `auto`", [cold, raw], 1.6, "");
    faster("The same after editing one, new process", [rebuild, raw], 5.0, "");
    // The first round fills the cache, and is not the median.
    let warm =
        medians(9, |contender| bench.seconds("Intel", &["all", ["auto", "module"][contender], &module]))?;
    at_most("The same from the cache", warm, 1.5, ", a warm whole module");
    let small = medians(15, |contender| bench.cold(&["all", ["auto", "module"][contender], &tiny]))?;
    at_most("3 kernels, cold, `auto`", small, 1.05, ", `module`");
    Ok(())
}

pub fn real_module(bench: &Bench) -> Result<()> {
    let Some(module) = lookback() else { return Ok(()) };
    // The driver cannot build it without the device library, which the loader links in.
    let whole = bench.cold(&["all", "module", &module])?;
    let binary = bench.folder.join("lookback.bin").to_string_lossy().into_owned();
    bench.child::<0>("Intel", &["save-binary", &module, &binary])?;
    let warm = |mode: &str| {
        medians(61, |contender| match contender {
            0 => bench.seconds("Intel", &["all", mode, &module]),
            _ => bench.seconds("Intel", &["raw-any", &binary]),
        })
    };
    let warm_whole = warm("module")?;
    let in_parts = bench.cold(&["all", "auto", &module])?;
    faster(
        "`lookback_set_ops.spv`, cold, `auto`, all 73 kernels verified",
        [in_parts, whole],
        1.8,
        ", `module`",
    );
    at_most("The same from the cache", warm("auto")?, 1.1, ", a raw binary");
    at_most("The same from the cache, after `module`", warm_whole, 1.1, ", a raw binary");
    Ok(())
}

pub fn auto_never_loses(bench: &Bench) -> Result<()> {
    let cold = |module: &str, rounds: usize| {
        medians(rounds, |contender| bench.cold(&["all", ["auto", "module"][contender], module]))
    };
    // One round finds the candidates. Single builds vary by more than the target, so those are timed again.
    let mut once: Vec<(String, [f64; 2])> =
        corpus().into_iter().filter_map(|module| Some((module.clone(), cold(&module, 1).ok()?))).collect();
    once.sort_by(|(_, one), (_, other)| (other[0] / other[1]).total_cmp(&(one[0] / one[1])));
    if !once.is_empty() {
        let total = [0, 1].map(|contender| once.iter().map(|(_, times)| times[contender]).sum());
        at_most(
            &format!("{} corpus modules, one by one, cold, `auto`", once.len()),
            total,
            1.05,
            ", `module`",
        );
    }
    for (module, _) in once.iter().take(3) {
        let name = module.rsplit('/').next().unwrap_or_default();
        at_most(
            &format!("`{name}`, among the three worst in that run"),
            cold(module, 61)?,
            1.05,
            ", `module`",
        );
    }
    let (module, child) = (bench.kernels(400, false)?, std::env::current_exe()?);
    let asking = medians(5, |contender| {
        bench.forget()?;
        let mut run = bench.command(SPVLOAD, "Intel");
        run.env("SPVLOAD_BUILD", ["auto", "module"][contender]).args(["run", "--"]).arg(&child);
        numbers(run.args(["--child", "raw-binary", &module])).map(|[seconds]| seconds)
    })?;
    at_most(
        "400 kernels under the layer, cold, `auto`, and the host asks for the binary",
        asking,
        1.05,
        ", `module`",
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
