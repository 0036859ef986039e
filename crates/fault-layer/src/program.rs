//! Faults in programs and their kernels.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::dispatch::{BINARY_FETCHES, REFERENCES, answer, array, ask, driver, is_ok, put, status, string};
use crate::edit;
use crate::faults::{self, lock};

const OUT_OF_RESOURCES: i32 = -5;
const BINARY_SIZES: u32 = 0x1165;
const BINARIES: u32 = 0x1166;
const BUILD_LOG: u32 = 0x1183;
const FUNCTION_NAME: usize = 0x1190;
const NUM_ARGS: u32 = 0x1191;

#[derive(Clone, Default)]
struct Program {
    /// The names of the kernels. There are none for a program that was made from a binary.
    kernels: Vec<String>,
    from_binary: bool,
    unoptimised: bool,
}

/// The programs, by handle. If the driver reuses a handle, the new program replaces the old.
static PROGRAMS: Mutex<BTreeMap<usize, Program>> = Mutex::new(BTreeMap::new());

fn known(program: usize) -> Program {
    lock(&PROGRAMS).get(&program).cloned().unwrap_or_default()
}

impl Program {
    fn is_marked(&self, fault: &str) -> bool {
        faults::values(fault).iter().any(|kernel| self.kernels.contains(kernel))
    }

    fn hides(&self, kernel: &str) -> bool {
        faults::names("drop", kernel)
            || self.from_binary && faults::names("drop-warm", kernel)
            || !self.unoptimised && faults::names("drop-optimised", kernel)
    }
}

fn trace(line: &str) {
    if let Some(Ok(mut file)) =
        faults::value("trace").map(|path| std::fs::File::options().create(true).append(true).open(path))
    {
        let _ = file.write_all(format!("{line}\n").as_bytes());
    }
}

pub fn from_spirv(mut arguments: [usize; 4]) -> usize {
    trace("spirv");
    let module = array::<u8>(arguments[1], arguments[2]);
    if let Some(folder) = faults::value("dump") {
        let hash: String = Sha256::digest(module).iter().map(|byte| format!("{byte:02x}")).collect();
        let _ = std::fs::write(format!("{folder}/{hash}.spv"), module);
    }
    let edited = edit::apply(arguments[0], module);
    if let Some(words) = &edited {
        (arguments[1], arguments[2]) = (words.as_ptr() as usize, words.len() * 4);
    }
    let program = driver::clCreateProgramWithIL(arguments);
    let kernels = edit::kernel_names(module);
    lock(&PROGRAMS).insert(program, Program { kernels, ..Program::default() });
    program
}

pub fn from_binary(arguments: [usize; 7]) -> usize {
    trace("binary");
    if faults::is_on("crash-binary") {
        die(libc::SIGSEGV);
    }
    if faults::is_on("refuse-binary") {
        put(arguments[6], -42);
        return 0;
    }
    let program = driver::clCreateProgramWithBinary(arguments);
    lock(&PROGRAMS).insert(program, Program { from_binary: true, ..Program::default() });
    program
}

pub fn build(arguments @ [handle, _, _, options, ..]: [usize; 6]) -> usize {
    lock(&PROGRAMS).entry(handle).or_default().unoptimised = string(options).contains("-cl-opt-disable");
    let program = known(handle);
    if let Some(delay) =
        faults::value("delay").and_then(|text| text.parse().ok()).filter(|_| !program.from_binary)
    {
        std::thread::sleep(Duration::from_millis(delay));
    }
    while program.is_marked("hang") {
        std::thread::sleep(Duration::from_millis(5));
    }
    if program.is_marked("exit") || program.is_marked("crash") {
        die(if program.is_marked("crash") { libc::SIGSEGV } else { 0 });
    }
    if program.is_marked("reject") {
        status(-11)
    } else if program.is_marked("starve") {
        status(OUT_OF_RESOURCES)
    } else {
        driver::clBuildProgram(arguments)
    }
}

/// Ends the process by a signal, or with status 10 if that is 0.
fn die(signal: i32) -> ! {
    println!("the driver's last words \x1b[31m");
    (0..20).for_each(|frame| println!("#{frame} of a backtrace"));
    // SAFETY: dying by this signal is the point.
    unsafe {
        libc::signal(libc::SIGSEGV, libc::SIG_DFL);
        libc::raise(signal);
    }
    std::process::exit(10);
}

pub fn info(arguments: [usize; 5]) -> usize {
    BINARY_FETCHES.fetch_add(matches!(arguments[1] as u32, BINARY_SIZES | BINARIES).into(), Relaxed);
    driver::clGetProgramInfo(arguments)
}

pub fn build_info(arguments @ [program, _, name, size, out, needed]: [usize; 6]) -> usize {
    match name as u32 {
        // 100 kB that is not UTF-8, with the one error in the middle.
        BUILD_LOG if known(program).is_marked("reject") => {
            let remarks = b"remark: caf\xE9 was vectorised, as asked\n".repeat(1400);
            answer(
                &[&remarks[..], b"error: the real cause\n", &remarks, b"the end\0"].concat(),
                [size, out, needed],
            )
        }
        BUILD_LOG if known(program).is_marked("starve") || known(program).is_marked("starve-kernel") => {
            answer(b"error: total local memory exceeds the limit\0", [size, out, needed])
        }
        BUILD_LOG if faults::is_on("mali") => answer(b"\0", [size, out, needed]),
        _ => driver::clGetProgramBuildInfo(arguments),
    }
}

pub fn create_kernel(arguments @ [program, name, status_out]: [usize; 3]) -> usize {
    let hides = |known: &Program| known.hides(&string(name));
    if lock(&PROGRAMS).get(&program).map_or_else(|| hides(&Program::default()), hides) {
        put(status_out, -46);
        return 0;
    }
    if faults::names("starve-kernel", &string(name)) {
        put(status_out, OUT_OF_RESOURCES);
        return 0;
    }
    driver::clCreateKernel(arguments)
}

fn name_of(kernel: usize) -> String {
    ask(|size, out, needed| driver::clGetKernelInfo([kernel, FUNCTION_NAME, size, out, needed]))
}

pub fn create_kernels([program, room, out, count_out]: [usize; 4]) -> usize {
    let mut count: u32 = 0;
    let counted = driver::clCreateKernelsInProgram([program, 0, 0, (&raw mut count) as usize]);
    let mut kernels = vec![0usize; count as usize];
    if !is_ok(counted)
        || count > 0
            && !is_ok(driver::clCreateKernelsInProgram([
                program,
                kernels.len(),
                kernels.as_mut_ptr() as usize,
                0,
            ]))
    {
        return status(-45);
    }
    let (program, mut shown): (Program, usize) = (known(program), 0);
    for kernel in kernels {
        let is_shown = !program.hides(&name_of(kernel));
        if is_shown && out != 0 && shown < room as u32 as usize {
            put(out + shown * size_of::<usize>(), kernel);
            REFERENCES.fetch_add(1, Relaxed);
        } else {
            driver::clReleaseKernel([kernel]);
        }
        shown += usize::from(is_shown);
    }
    put(count_out, shown as u32);
    0
}

pub fn kernel_info(arguments @ [kernel, name, _, out, _]: [usize; 5]) -> usize {
    let result = driver::clGetKernelInfo(arguments);
    if name as u32 == NUM_ARGS
        && out != 0
        && faults::is_on("double-args")
        && faults::names("double-args", &name_of(kernel))
    {
        put(out, array::<u32>(out, 1)[0] * 2);
    }
    result
}
