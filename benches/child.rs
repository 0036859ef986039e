//! What is timed in a process of its own. Each task prints its seconds. The clock starts once the
//! context and the queue exist, and before the module is read or the loader made.

use std::time::Instant;

use spvload::opencl3::error_codes::ClError;
use spvload::opencl3::kernel::Kernel as RawKernel;
use spvload::opencl3::program::{CL_PROGRAM_BINARIES, get_program_info};
use spvload::{BuildMode, Loader};

use crate::harness::{Result, SPVLOAD};
use crate::launch;
use crate::raw::OpenCl;

pub fn run(task: &[&str]) -> Result<()> {
    let cl = OpenCl::open()?;
    let [y, x, ..] = cl.arrays;
    let start = Instant::now();
    let loader = |mode: &str| {
        let mode = match mode {
            "kernel" => BuildMode::Kernel,
            "parallel" => BuildMode::Parallel,
            "auto" => BuildMode::Auto,
            _ => BuildMode::Module,
        };
        Loader::builder().context(&cl.context).build_mode(mode).worker(SPVLOAD).build()
    };
    // It ends the process, so that tearing down is not timed.
    let done = |start: Instant| -> Result<()> {
        println!("{}", start.elapsed().as_secs_f64());
        std::process::exit(0)
    };
    match *task {
        ["ready", mode, module, kernel] => {
            let loader = loader(mode)?;
            let kernel = loader.load_file(module)?.kernel(kernel)?;
            kernel.attributes(loader.default_device()?)?;
            done(start)
        }
        ["result", module] => {
            let kernel = loader("module")?.load_file(module)?.kernel("k0")?;
            launch::ours(&cl, &kernel, y, x, 2.0)?;
            cl.expect(2.0).and_then(|()| done(start))
        }
        ["raw-result", module] => {
            let kernel = RawKernel::create(&cl.build(&std::fs::read(module)?)?, "k0")?;
            cl.launch(&kernel, y, x, 2.0)?;
            cl.expect(2.0).and_then(|()| done(start))
        }
        // Only the last module is timed, unless it is the only one.
        ["all", mode, ref modules @ ..] => {
            let (loader, mut start) = (loader(mode)?, start);
            let mut kept: Vec<spvload::Module> = Vec::new();
            for module in modules {
                start = if kept.is_empty() { start } else { Instant::now() };
                let module = loader.load_file(module)?;
                module.build(loader.default_device()?)?;
                kept.push(module);
            }
            done(start)
        }
        // Each file is SPIR-V or a binary, with this many kernels.
        ["raw-all", count, ref files @ ..] => {
            let count: usize = count.parse()?;
            let mut kernels: Vec<RawKernel> = Vec::new();
            for file in files {
                let bytes = std::fs::read(file)?;
                let program = if file.ends_with(".spv") { cl.build(&bytes) } else { cl.load(&bytes) }?;
                for _ in 0..count {
                    kernels.push(RawKernel::create(&program, &format!("k{}", kernels.len()))?);
                }
            }
            done(start)
        }
        ["raw-binary", module] => {
            cl.build(&std::fs::read(module)?)?.get_binaries()?;
            done(start)
        }
        // The binary of what the loader builds, which may have the device library linked in.
        ["save-binary", module, file] => {
            let loader = loader("module")?;
            let module = loader.load_file(module)?;
            let program = module.cl_program(loader.default_device()?)?;
            let binaries = get_program_info(program, CL_PROGRAM_BINARIES).map_err(ClError)?;
            Ok(std::fs::write(file, binaries.to_vec_vec_uchar().remove(0))?)
        }
        ["raw-any", file] => {
            let bytes = std::fs::read(file)?;
            let program = if file.ends_with(".spv") { cl.build(&bytes) } else { cl.load(&bytes) }?;
            let _kernels = spvload::opencl3::kernel::create_program_kernels(&program)?;
            done(start)
        }
        ["save-binaries", ref modules @ ..] => modules.iter().try_for_each(|module| {
            let binary = cl.build(&std::fs::read(module)?)?.get_binaries()?.remove(0);
            Ok(std::fs::write(format!("{module}.bin"), binary)?)
        }),
        ["launch", module] => launch::contest(&cl, &loader("module")?, module),
        _ => Err(format!("{task:?} is no task").into()),
    }
}
