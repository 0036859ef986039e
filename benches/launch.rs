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

/// Prints our time and the raw loop's, with the same arguments and then with changing ones.
pub fn contest(cl: &OpenCl, loader: &Loader, module: &str) -> Result<()> {
    let kernel = loader.load_file(module)?.kernel("k0")?;
    let raw = RawKernel::create(&cl.build(&std::fs::read(module)?)?, "k0")?;
    let times: [f64; 4] = medians(1001, |contender| {
        time(|| {
            for left in (0..BATCH).rev() {
                let turn = if contender < 2 { 0 } else { left % 2 };
                let (y, x, a) = (cl.arrays[2 * turn], cl.arrays[2 * turn + 1], (contender + turn) as f32);
                if contender % 2 == 0 { ours(cl, &kernel, y, x, a) } else { cl.launch(&raw, y, x, a) }?;
            }
            cl.expect(contender as f32)
        })
    })?;
    times.iter().for_each(|batch| println!("{}", batch / BATCH as f64));
    Ok(())
}

pub fn repeated(bench: &Bench) -> Result<()> {
    let module = bench.kernels(1, false)?;
    for driver in DRIVERS {
        let times: [f64; 4] = bench.child(driver, &["launch", &module])?;
        for (arguments, at, limit) in [("same", 0, 1.0), ("changing", 2, 1.05)] {
            let remark = format!(" (pyopencl: {})", duration(bench.pyopencl(driver, &[arguments, &module])?));
            at_most(
                &format!("Launch, {arguments} arguments, {driver}"),
                [times[at], times[at + 1]],
                limit,
                &remark,
            );
        }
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
