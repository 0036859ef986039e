//! The cost of a launch.

use std::path::Path;

use spvload::opencl3::kernel::Kernel as RawKernel;
use spvload::{Arg, Kernel, Launch, Loader};

use crate::harness::{
    Bench, DRIVERS, Result, SPVLOAD, at_most, duration, medians, numbers, output_of, row, time,
};
use crate::raw::{ITEMS, OpenCl};

const BATCH: usize = 500;

#[inline]
pub fn ours(cl: &OpenCl, kernel: &Kernel, y: *mut f32, x: *mut f32, a: f32) -> Result<()> {
    let launch = Launch::new(&cl.queue, [ITEMS]).local([ITEMS]).memory_epoch(1);
    // SAFETY: every kernel under test takes these arguments, and touches `ITEMS` elements.
    Ok(unsafe { kernel.launch(&launch, &[Arg::svm(y), Arg::svm(x), Arg::value(&a)]) }?)
}

/// Prints our time and the raw loop's, with SVM pointers and then with buffers. Every argument
/// changes at every launch, so neither side can skip any.
pub fn contest(cl: &OpenCl, loader: &Loader, module: &str) -> Result<()> {
    let kernel = loader.load_file(module)?.kernel("k0")?;
    let raw = RawKernel::create(&cl.build(&std::fs::read(module)?)?, "k0")?;
    let buffers = (0..4).map(|_| cl.buffer()).collect::<Result<Vec<_>>>()?;
    let times: [f64; 4] = medians(1001, |contender| {
        time(|| {
            for turn in (0..BATCH).rev().map(|left| left % 2) {
                let (y, x, a) = (2 * turn, 2 * turn + 1, (contender + turn) as f32);
                match contender {
                    0 => ours(cl, &kernel, cl.arrays[y], cl.arrays[x], a)?,
                    1 => cl.launch(&raw, cl.arrays[y], cl.arrays[x], a)?,
                    // SAFETY: as in `ours`.
                    2 => unsafe {
                        let arguments = [Arg::buffer(&buffers[y]), Arg::buffer(&buffers[x]), Arg::value(&a)];
                        kernel.launch(&Launch::new(&cl.queue, [ITEMS]).local([ITEMS]), &arguments)?
                    },
                    _ => cl.launch_on_buffers(&raw, [&buffers[y], &buffers[x]], a)?,
                }
            }
            if contender < 2 {
                cl.expect(contender as f32)
            } else {
                cl.expect_in(&buffers[0], contender as f32)
            }
        })
    })?;
    times.iter().for_each(|batch| println!("{}", batch / BATCH as f64));
    Ok(())
}

pub fn repeated(bench: &Bench) -> Result<()> {
    let module = bench.kernels(1, false)?;
    for driver in DRIVERS {
        let times: [f64; 4] = bench.child(driver, &["launch", &module])?;
        at_most(&format!("Launch with SVM pointers, {driver}"), [times[0], times[1]], 1.05, "");
        let remark = format!(" (pyopencl: {})", duration(bench.pyopencl(driver, &["launch", &module])?));
        at_most(&format!("Launch with buffers, {driver}"), [times[2], times[3]], 1.05, &remark);
    }
    Ok(())
}

pub fn through_hip(bench: &Bench) -> Result<()> {
    let program = bench.folder.join("launch");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/launch.hip");
    output_of(bench.hipcc().arg(source).args(["-lOpenCL", "-o"]).arg(&program))?;
    let layer = Path::new(SPVLOAD).with_file_name("libspvload_fault_layer.so");
    let mut command = bench.command(program, "Intel");
    let [same, changing, raw, allocations] =
        numbers(command.env("OPENCL_LAYERS", layer).arg(bench.kernels(1, false)?))?;
    for (arguments, ours) in [("same", same), ("changing", changing)] {
        let result = format!("{:+.0} ns, {allocations} allocations", (ours - raw) * 1e9);
        row(
            &format!("`hipLaunchKernel`, driver stubbed, {arguments} arguments"),
            [&duration(ours), &duration(raw), &result, "0 allocations"],
            allocations == 0.0,
        );
    }
    Ok(())
}

pub fn allocations(bench: &Bench) -> Result<()> {
    let program = bench.folder.join("allocation");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/allocation.hip");
    output_of(bench.hipcc().arg(source).arg("-o").arg(&program))?;
    let [pair, query, crowded_pair, crowded_query] = numbers(&mut bench.command(program, "Intel"))?;
    at_most("`hipMalloc` and `hipFree` beside 3,000 idle streams", [crowded_pair, pair], 1.5, ", with none");
    at_most("`hipMemGetInfo` beside 100,000 allocations", [crowded_query, query], 1.5, ", with none");
    Ok(())
}

pub fn without_svm(bench: &Bench) -> Result<()> {
    const MEASURES: [&str; 5] =
        ["64 MiB to the device", "64 MiB back", "A launch", "saxpy", "A tiled matrix product"];
    let (program, project) = (bench.folder.join("buffers"), Path::new(env!("CARGO_MANIFEST_DIR")));
    output_of(bench.hipcc().arg(project.join("benches/buffers.hip")).args(["-lOpenCL", "-o"]).arg(&program))?;
    let layer = Path::new(SPVLOAD).with_file_name("libspvload_fault_layer.so");
    for (memory, faults) in [("buffer addresses", ""), ("plain buffers", "panfrost")] {
        let mut command = bench.command(project.join("scripts/with-rusticl"), "Zink");
        command.arg("--zink").arg(&program).env("OPENCL_LAYERS", &layer).env("SPVFAULT", faults);
        let times: [f64; 2 * MEASURES.len()] = numbers(&mut command)?;
        for (measure, &pair) in MEASURES.iter().zip(times.as_chunks().0) {
            at_most(&format!("{measure}, HIP on Zink with {memory}"), pair, 1.1, "");
        }
    }
    Ok(())
}
