//! Finding OpenCL, and systems with several devices.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use spvload::opencl3::context::Context;
use spvload::opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use spvload::{Arg, ErrorKind, Loader, PointerKind};

use crate::support::{
    Rig, Run, Sandbox, assert_has, drivers_but_rusticl, first_driver, fixture, in_child, layer, on_drivers,
};

#[test]
fn without_opencl_modules_load_and_the_error_has_the_system_s_words() {
    in_child(&["none"], &[("OPENCL_DYLIB_PATH", "/nowhere/libOpenCL.so")], |_| {
        let loader = Loader::new().unwrap();
        assert_eq!(loader.load_file(fixture("basic")).unwrap().kernels().unwrap().len(), 3);
        let error = loader.devices().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoDevice);
        assert_has(error, "/nowhere/libOpenCL.so: cannot open shared object file");
    });
}

#[test]
fn a_library_with_only_some_symbols_is_not_available() {
    let sandbox = Sandbox::new("none");
    sandbox.write("partial.c", "int clGetPlatformIDs(void) { return 0; }");
    sandbox.command("cc").args(["-shared", "-o", "partial.so", "partial.c"]).exits(0);
    sandbox
        .spvload("devices")
        .env("OPENCL_DYLIB_PATH", sandbox.path("partial.so"))
        .exits(3)
        .says("lacks clGetPlatformInfo");
}

#[test]
fn a_driver_that_does_not_load_is_named_with_the_linker_s_reason() {
    for driver in ["none", &first_driver()].into_iter().filter(|&driver| driver != "system") {
        let sandbox = Sandbox::new(driver);
        sandbox.write("gone.c", "int gone(void) { return 0; }");
        sandbox.write("vendor.c", "int gone(void);\nint clIcdGetPlatformIDsKHR(void) { return gone(); }");
        sandbox.command("cc").args(["-shared", "-o", "libgone.so", "gone.c"]).exits(0);
        sandbox
            .command("cc")
            .args(["-shared", "-fPIC", "-o", "vendor.so", "vendor.c", "-L.", "-lgone"])
            .exits(0);
        let icd = sandbox.write("icd/vendor.icd", format!("{}\n", sandbox.path("vendor.so").display()));
        let cause =
            format!("the driver in {} cannot be loaded: libgone.so: cannot open shared", icd.display());
        let status = if driver == "none" { 3 } else { 0 };
        let ran = sandbox.spvload("devices").exits(status).says(&cause);
        assert!(!ran.stderr.contains("install a driver"), "{}", ran.stderr);
        let listed = sandbox.spvload("devices --json").exits(status).json();
        assert_eq!(listed["unloadable"][0]["named_in"], icd.to_str().unwrap());
    }
}

#[test]
fn a_path_given_as_bytes_points_to_load_file() {
    let loader = Loader::new().unwrap();
    for path in ["k.spv", "/opt/my kernels/k", "kernels"] {
        assert_has(loader.load(path).unwrap_err(), "use load_file");
    }
    assert_has(loader.load("kernel void k() {}").unwrap_err(), "this is source code");
}

#[test]
fn symbols_in_the_process_come_before_the_usual_names() {
    // Preload the real ICD loader under another name, and put broken files under the usual names. The
    // command then works only if it uses the symbols that are already in the process.
    let sandbox = Sandbox::new(&first_driver());
    let maps = || std::fs::read_to_string("/proc/self/maps").unwrap();
    spvload::unstable::cl::Api::of_system().unwrap();
    let real = maps()
        .lines()
        .find(|line| line.contains("libOpenCL"))
        .map(|line| line[line.find('/').unwrap()..].to_owned())
        .unwrap();
    let mut renamed = std::fs::read(real).unwrap();
    while let Some(at) = renamed.windows(14).position(|window| window == b"libOpenCL.so.1") {
        renamed[at..at + 9].copy_from_slice(b"libVendor");
    }
    for name in ["lib/libOpenCL.so.1", "lib/libOpenCL.so"] {
        sandbox.write(name, "not a library");
    }
    let mut devices = sandbox.spvload("devices");
    devices
        .env_remove("OPENCL_DYLIB_PATH")
        .env("LD_LIBRARY_PATH", sandbox.path("lib"))
        .exits(3)
        .says("file too short");
    devices.env("LD_PRELOAD", sandbox.write("libVendor.so", renamed)).exits(0).says("SPIR-V up to");
}

#[test]
fn registering_calls_no_driver_so_a_forked_child_can_launch() {
    in_child(&[&first_driver()], &[], |_| {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let (before, loader) = (threads(), Loader::new().unwrap());
        let module = loader.load_file(fixture("basic")).unwrap();
        assert_eq!(threads(), before);
        assert!(!std::fs::read_to_string("/proc/self/maps").unwrap().contains("libOpenCL"));
        let mut status = -1;
        match unsafe { libc::fork() } {
            0 => {
                let launch = || Rig::on(&loader, loader.default_device().unwrap()).assert_fills(&module);
                unsafe {
                    libc::_exit(
                        std::panic::catch_unwind(std::panic::AssertUnwindSafe(launch)).is_err().into(),
                    )
                }
            }
            child => unsafe { libc::waitpid(child, &mut status, 0) },
        };
        assert_eq!(status, 0);
    });
}

fn assert_only_the_capable_device_runs() {
    for order in [[0, 1], [1, 0]] {
        let loader = Loader::new().unwrap();
        let (module, devices) = (loader.load_file(fixture("basic")).unwrap(), loader.devices().unwrap());
        assert_eq!(devices.iter().filter(|device| device.takes_spirv()).count(), 1);
        for device in order.map(|index| &devices[index]) {
            let rig = Rig::on(&loader, device);
            match rig.run::<u32, 1>(&module.kernel("fill").unwrap(), 1, &[Arg::value(&4u32)]) {
                Ok(numbers) => assert!(device.takes_spirv() && numbers == [4]),
                Err(error) => {
                    assert!(!device.takes_spirv() && error.kind() == ErrorKind::NoBinaryForGpu, "{error}")
                }
            }
        }
    }
}

#[test]
#[ignore = "needs Mesa 22's Rusticl"]
fn beside_a_driver_without_spirv_the_capable_one_runs_in_either_order() {
    in_child(&["intel+rusticl22"], &[], |_| assert_only_the_capable_device_runs());
    let sandbox = Sandbox::new("rusticl22");
    sandbox.spvload("verify @basic").exits(3).says("no device takes SPIR-V");
}

#[test]
#[ignore = "needs PoCL as a second driver"]
fn the_incapable_device_may_come_first_or_last_in_the_list() {
    in_child(&["intel+pocl"], &[], |_| {
        for incapable in ["no-spirv=0", "no-spirv=1"] {
            layer::set(incapable);
            assert_only_the_capable_device_runs();
        }
    });
}

#[test]
#[ignore = "needs PoCL as a second driver"]
fn a_failure_on_one_device_does_not_touch_another() {
    in_child(&["intel+pocl"], &[], |_| {
        for order in [["pocl", "intel"], ["intel", "pocl"]] {
            let loader = Loader::new().unwrap();
            let module = loader.load_file(fixture("halves")).unwrap();
            for name in order {
                let outcome = module
                    .build(loader.devices().unwrap().iter().find(|device| device.matches(name)).unwrap());
                assert_eq!(outcome.is_ok(), name == "intel");
                outcome.err().inspect(|error| assert_has(error, "needs halves"));
            }
        }
    });
}

#[test]
#[ignore = "needs PoCL"]
fn two_devices_of_one_name_each_run_a_program_built_for_them() {
    in_child(&["pocl"], &[("POCL_DEVICES", "cpu cpu")], |_| {
        let ids: Vec<_> =
            Loader::new().unwrap().devices().unwrap().iter().map(|device| device.id()).collect();
        let context = Context::from_devices(&ids, &[], None, null_mut()).unwrap();
        for builder in [
            Loader::builder().cache_dir(""),
            Loader::builder().context(&context),
            Loader::builder().context(&context),
        ] {
            let loader = builder.build().unwrap();
            let [first, second] = loader.devices().unwrap() else { panic!() };
            assert_eq!(first.name(), second.name());
            let module = loader.load_file(fixture("basic")).unwrap();
            for device in [second, first] {
                module.warm(device).unwrap();
                Rig::on(&loader, device).assert_fills(&module);
            }
            assert_ne!(module.cl_program(first).unwrap(), module.cl_program(second).unwrap());
        }
    });
}

#[test]
#[ignore = "needs Mesa 22's Clover"]
fn clover_takes_modules_through_the_extension() {
    in_child(&["clover"], &[], |_| {
        let rig = Rig::new(Loader::builder());
        rig.assert_fills(&rig.load("basic"));
        assert_eq!(layer::count("clCreateProgramWithIL"), 0);
        let warm = rig.fresh();
        warm.assert_fills(&warm.load("basic"));
        assert_eq!(warm.loader.counters().disk_hits, 1);
        assert_eq!(
            rig.load("broken").build(&rig.device).unwrap_err().kind(),
            ErrorKind::SharedObjectInitFailed
        );
        let pointer =
            rig.launch(&rig.kernel("basic", "fill"), 1, &[Arg::svm(null::<u32>()), Arg::value(&0u32)]);
        assert_eq!(pointer.unwrap_err().kind(), ErrorKind::NotSupported);
    });
}

#[test]
fn usm_pointers_work() {
    on_drivers(&drivers_but_rusticl("USM"), "", |rig| {
        type Allocate = extern "C" fn(*mut c_void, *const u64, usize, u32, *mut i32) -> *mut u32;
        let memory = unsafe { extension::<Allocate>(rig, c"clHostMemAllocINTEL") }(
            rig.context.get(),
            null(),
            8,
            0,
            null_mut(),
        );
        rig.launch(
            &rig.kernel("basic", "fill"),
            2,
            &[Arg::pointer(PointerKind::Usm, memory as u64), Arg::value(&5u32)],
        )
        .unwrap();
        rig.queue.finish().unwrap();
        assert_eq!(unsafe { *memory.cast::<[u32; 2]>() }, [5, 6]);
    });
}

#[test]
#[ignore = "needs PoCL"]
fn buffer_device_addresses_work() {
    in_child(&["pocl"], &[], |_| {
        let rig = Rig::new(Loader::builder());
        let (buffer, address) = addressed_buffer(&rig.context, 12);
        rig.launch(
            &rig.kernel("basic", "fill"),
            2,
            &[Arg::pointer(PointerKind::DeviceAddress, address + 4), Arg::value(&5u32)],
        )
        .unwrap();
        assert_eq!(rig.read::<u32, 3>(&buffer)[1..], [5, 6]);
    });
}

unsafe fn core<F>(name: &str) -> F {
    let library = unsafe { libloading::Library::new("libOpenCL.so.1") }.unwrap();
    unsafe { std::mem::transmute_copy(&*library.get::<usize>(name).unwrap()) }
}

unsafe fn extension<F>(rig: &Rig, name: &std::ffi::CStr) -> F {
    let platform = spvload::opencl3::device::Device::new(rig.device.id()).platform().unwrap();
    let find: extern "C" fn(*mut c_void, *const std::ffi::c_char) -> usize =
        unsafe { core("clGetExtensionFunctionAddressForPlatform") };
    unsafe { std::mem::transmute_copy(&find(platform, name.as_ptr())) }
}

pub fn addressed_buffer(context: &Context, size: usize) -> (Buffer<u32>, u64) {
    let create: extern "C" fn(*mut c_void, *const u64, u64, usize, usize, usize) -> *mut c_void =
        unsafe { core("clCreateBufferWithProperties") };
    let info: extern "C" fn(*mut c_void, u32, usize, *mut u64, usize) -> i32 =
        unsafe { core("clGetMemObjectInfo") };
    let (buffer, mut address) =
        (Buffer::new(create(context.get(), [0x5000, 1, 0].as_ptr(), CL_MEM_READ_WRITE, size, 0, 0)), 0);
    assert_eq!(info(buffer.get(), 0x5001, 8, &mut address, 0), 0);
    (buffer, address)
}
