//! Runs a test's body in a process of its own. Tests cannot share a process, because OpenCL reads
//! its environment only once, and the fault layer keeps its faults and counters in globals.

use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::Mutex;

use spvload::opencl3::command_queue::CommandQueue;
use spvload::opencl3::context::Context;
use spvload::opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use spvload::opencl3::types::CL_BLOCKING;
use spvload::{Arg, Device, Kernel, Launch, Loader, LoaderBuilder, Module};

use super::{Ran, Run, Sandbox, drivers, drivers_but_rusticl, fixture, layer};

const CHILD: &str = "SPVLOAD_TEST_CHILD";
/// A child prints this once the test's body has returned.
const BODY_RAN: &str = "the body of the test ran to its end";

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Recorder;

impl log::Log for Recorder {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        WARNINGS.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

/// Runs `body` once for each driver, in a child process, and gives it the driver's name.
///
/// The child is the same test, started again. It also runs the test's code around this call.
pub fn in_child(drivers: &[&str], environment: &[(&str, &str)], body: impl FnOnce(&str)) {
    if let Ok(driver) = std::env::var(CHILD) {
        log::set_logger(&Recorder).unwrap();
        log::set_max_level(log::LevelFilter::Warn);
        body(&driver);
        return println!("{BODY_RAN}");
    }
    assert!(!drivers.is_empty(), "the test has no driver to run on");
    for driver in drivers {
        println!("on {driver}");
        let sandbox = Sandbox::new(driver);
        sandbox.this_test().envs(environment.iter().copied()).exits(0).ran_the_body().print_figures();
    }
}

impl Ran {
    /// Checks that a child from [`Sandbox::this_test`] ran the body. Its exit status does not tell,
    /// because the harness also succeeds when no test matches or the body is never reached.
    #[track_caller]
    pub fn ran_the_body(self) -> Self {
        self.says(BODY_RAN).says(" 1 passed")
    }
}

impl Sandbox {
    /// The running test again, as a child.
    pub fn this_test(&self) -> std::process::Command {
        let mut child = self.command(std::env::current_exe().unwrap());
        child.arg(std::thread::current().name().unwrap()).args([
            "--exact",
            "--include-ignored",
            "--nocapture",
        ]);
        child.env(CHILD, &self.driver);
        child
    }
}

/// Runs `body` on each driver, with `faults` switched on in the fault layer.
pub fn on_each_driver(faults: &str, body: impl FnOnce(&Rig)) {
    on_drivers(&drivers(), faults, body);
}

pub fn on_drivers(drivers: &[String], faults: &str, body: impl FnOnce(&Rig)) {
    in_child(&drivers.iter().map(String::as_str).collect::<Vec<_>>(), &[], |_| {
        layer::set(faults);
        body(&Rig::new(Loader::builder()));
    });
}

/// Rusticl has one subgroup size, which is smaller than the fixtures' 64.
pub fn on_drivers_with_wide_subgroups(body: impl FnOnce(&Rig)) {
    on_drivers(&drivers_but_rusticl("subgroups of 64"), "", body);
}

/// A loader with a device and a queue.
pub struct Rig {
    pub queue: CommandQueue,
    pub context: Context,
    pub device: Device,
    pub loader: Loader,
}

impl Rig {
    pub fn new(builder: LoaderBuilder) -> Self {
        let loader = builder.build().unwrap();
        let device = loader.default_device().expect("no driver takes SPIR-V: run scripts/test").clone();
        Self::on(&loader, &device)
    }

    pub fn on(loader: &Loader, device: &Device) -> Self {
        let context = device.context().unwrap();
        let queue = unsafe { CommandQueue::create(&context, device.id(), 0) }.unwrap();
        Self { queue, context, device: device.clone(), loader: loader.clone() }
    }

    /// Another loader on this rig's context.
    pub fn with(&self, builder: LoaderBuilder) -> Self {
        Self::new(builder.context(&self.context))
    }

    /// A new loader with the default settings. It shares only the disk cache with this one.
    pub fn fresh(&self) -> Self {
        self.with(Loader::builder())
    }

    /// The device's name does not tell: on an Intel processor, PoCL's has "Intel" in it.
    pub fn is_on_first_driver(&self) -> bool {
        std::env::var(CHILD).is_ok_and(|driver| driver == super::first_driver())
    }

    pub fn is_pocl(&self) -> bool {
        self.device.matches("pocl")
    }

    pub fn is_rusticl(&self) -> bool {
        self.device.matches("rusticl")
    }

    pub fn load(&self, name: &str) -> Module {
        self.loader.load_file(fixture(name)).unwrap()
    }

    pub fn kernel(&self, module: &str, kernel: &str) -> Kernel {
        self.load(module).kernel(kernel).unwrap()
    }

    pub fn buffer<T>(&self, values: &[T]) -> Buffer<T> {
        let mut buffer =
            unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, values.len(), null_mut()) }.unwrap();
        unsafe { self.queue.enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, values, &[]) }.unwrap();
        buffer
    }

    pub fn read<T: Copy + Default, const N: usize>(&self, buffer: &Buffer<T>) -> [T; N] {
        let mut values = [T::default(); N];
        unsafe { self.queue.enqueue_read_buffer(buffer, CL_BLOCKING, 0, &mut values, &[]) }.unwrap();
        values
    }

    pub fn launch(&self, kernel: &Kernel, items: usize, arguments: &[Arg<'_>]) -> spvload::Result<()> {
        unsafe { kernel.launch(&Launch::new(&self.queue, [items]), arguments) }
    }

    /// Runs a kernel whose first argument is its output, and returns that.
    pub fn run<T: Copy + Default, const N: usize>(
        &self,
        kernel: &Kernel,
        items: usize,
        rest: &[Arg<'_>],
    ) -> spvload::Result<[T; N]> {
        let out = self.buffer(&[T::default(); N]);
        self.launch(kernel, items, &[&[Arg::buffer(&out)], rest].concat())?;
        Ok(self.read(&out))
    }

    /// The first number that a kernel writes, on one work-item.
    pub fn number(&self, module: &Module, kernel: &str) -> u32 {
        self.run::<u32, 2>(&module.kernel(kernel).unwrap(), 1, &[]).unwrap()[0]
    }

    #[track_caller]
    pub fn assert_fills(&self, basic: &Module) {
        assert_eq!(
            self.run::<u32, 3>(&basic.kernel("fill").unwrap(), 3, &[Arg::value(&10u32)]).unwrap(),
            [10u32, 11, 12]
        );
    }

    pub fn cache_dir(&self) -> PathBuf {
        self.loader.cache().unwrap().folder().to_owned()
    }

    pub fn entries(&self) -> Vec<PathBuf> {
        super::entries_in(&self.cache_dir())
    }

    /// The warnings logged since the last call.
    pub fn warnings(&self) -> Vec<String> {
        std::mem::take(&mut WARNINGS.lock().unwrap())
    }
}
