//! chipStar's conventions, and program-scope variables. With the `coarse` fault, a kernel crashes
//! if it touches memory that the loader did not declare to the driver.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use spvload::opencl3::context::Context;
use spvload::opencl3::memory::{Buffer, ClMem};
use spvload::opencl3::types::cl_device_id;
use spvload::spirv::ArgumentKind;
use spvload::{Allocation, Allocator, Arg, ErrorKind, Launch, Loader, Passing, PointerKind, Source};

use crate::launch::{Svm, at, read_svm};
use crate::support::{
    Rig, Run, Sandbox, assert_has, fixture, in_child, layer, on_drivers, on_drivers_with_wide_subgroups,
    on_each_driver,
};

pub fn assert_variables_work(rig: &Rig) {
    for name in ["chip_variables", "chip_separate_init"] {
        let (module, twin) = (rig.load(name), rig.load(name));
        let accumulate = |module: &spvload::Module| {
            rig.run::<u32, 2>(&module.kernel("accumulate").unwrap(), 1, &[Arg::value(&5u32)]).unwrap()
        };
        assert_eq!([&module, &module, &twin].map(accumulate), [[105, 11], [110, 12], [105, 11]]);

        let total = module.variable("total", &rig.device).unwrap();
        assert_eq!((total.size(), read_svm::<u32, 1>(rig, total.address())), (4, [110]));
        module.reset_variables(&rig.device).unwrap();
        assert_eq!(accumulate(&module), [105, 11]);
        assert_eq!(module.variable("total", &rig.device).unwrap(), total);
        assert_eq!(
            module.variable("optimised_away", &rig.device).unwrap_err().kind(),
            ErrorKind::InvalidSymbol
        );
    }
}

pub fn assert_arguments_work(rig: &Rig) {
    let module = rig.load("chip_arguments");
    let hidden = module.kernel("hidden").unwrap();
    assert_eq!(hidden.arguments().unwrap().len(), 2);
    assert_eq!(
        [2u32, 3].map(|step| rig.run::<u32, 2>(&hidden, 1, &[Arg::value(&step)]).unwrap()),
        [[30, 2], [30, 5]]
    );

    let spilled = module.kernel("spilled").unwrap();
    assert_eq!(
        (spilled.arguments().unwrap()[2].kind(), spilled.arguments().unwrap()[2].size()),
        (ArgumentKind::Value, 2400)
    );
    assert_eq!(
        rig.run::<u32, 1>(&spilled, 1, &[Arg::value(&0u32), Arg::value(&[21u32; 600]), Arg::value(&2u32)])
            .unwrap(),
        [84]
    );
}

#[test]
fn variables_are_bound_initialised_and_reset_through_the_helpers() {
    on_each_driver("coarse", assert_variables_work);
}

#[test]
fn chipstar_s_later_holders_and_initialisers_work_and_its_traps_fail_the_launch() {
    on_each_driver("coarse", |rig| {
        let module = rig.load("variables/chip_current");
        let run = |fail: u32| rig.run::<u32, 1>(&module.kernel("guarded").unwrap(), 1, &[Arg::value(&fail)]);
        assert_eq!(run(0).unwrap(), [42]);
        assert_eq!(run(1).unwrap_err().kind(), ErrorKind::LaunchFailure);
        assert_eq!(run(0).unwrap(), [43]);
        module.reset_variables(&rig.device).unwrap();
        assert_eq!(run(0).unwrap(), [42]);
    });
}

#[test]
#[ignore = "needs Zink"]
fn without_svm_a_variable_may_hold_another_s_address() {
    on_drivers(&["zink", "panfrost"].map(str::to_owned), "", |rig| {
        layer::set(&std::env::var("SPVFAULT").unwrap());
        let module = rig.load("chip_variables");
        let accumulate = || rig.run::<u32, 2>(&module.kernel("accumulate").unwrap(), 1, &[Arg::value(&5u32)]);
        assert_eq!([accumulate().unwrap(), accumulate().unwrap()], [[105, 11], [110, 12]]);
        let (total, mut value) = (module.variable("total", &rig.device).unwrap(), [0u32]);
        let buffer = std::mem::ManuallyDrop::new(Buffer::<u32>::new(total.buffer()));
        unsafe { rig.queue.enqueue_read_buffer(&buffer, 1, total.offset(), &mut value, &[]) }.unwrap();
        assert_eq!(value, [110]);
    });
}

#[test]
fn hidden_and_spilled_arguments_are_passed() {
    on_each_driver("coarse", |rig| {
        assert_arguments_work(rig);
        let out = Svm::new(rig, &[0u32]);
        let packed: Vec<u8> = (out.1 as u64)
            .to_le_bytes()
            .into_iter()
            .chain([0].into_iter().chain([4; 600]).chain([3u32]).flat_map(u32::to_le_bytes))
            .collect();
        unsafe {
            rig.kernel("chip_arguments", "spilled").launch_packed(
                &Launch::new(&rig.queue, [1]),
                &packed,
                None,
            )
        }
        .unwrap();
        assert_eq!(out.read(), [24]);
    });
}

#[test]
fn a_spilled_kernel_keeps_its_subgroup_size_and_all_of_a_huge_argument() {
    on_drivers_with_wide_subgroups(|rig| {
        let (vote, out) = (rig.kernel("warp", "spilled_vote"), rig.buffer(&[0u64; 128]));
        let launch = Launch::new(&rig.queue, [128]).local([128]);
        unsafe { vote.launch(&launch, &[Arg::buffer(&out), Arg::value(&[1u32; 17000])]) }.unwrap();
        assert_eq!(rig.read::<u64, 128>(&out), [u64::MAX; 128]);
    });
}

#[test]
fn widened_arguments_are_taken_at_their_real_size() {
    on_each_driver("", |rig| {
        let narrow = rig.kernel("chip_widened", "narrow");
        let values = [Arg::value(&200u8), Arg::value(&3000u16), Arg::value(&true), Arg::value(&0x110u32)];
        assert_eq!(rig.run::<u32, 1>(&narrow, 1, &values).unwrap(), [3217]);
        let out = Svm::new(rig, &[0u32]);
        let packed = [&(out.1 as u64).to_le_bytes()[..], &[1, 99, 20, 0, 1, 99, 99, 99, 4, 0, 0, 0]].concat();
        unsafe { narrow.launch_packed(&Launch::new(&rig.queue, [1]), &packed, None) }.unwrap();
        assert_eq!(out.read(), [26]);
    });
}

#[test]
fn dynamic_shared_memory_has_no_slot_in_hip_s_list() {
    on_each_driver("", |rig| {
        let io = Svm::new(rig, &[1u32, 2, 3, 4]);
        let launch = Launch::new(&rig.queue, [4]).local([4]).shared_memory(16);
        unsafe { rig.kernel("chip_arguments", "reverse").launch_params(&launch, [at(&io.1)].as_ptr(), None) }
            .unwrap();
        assert_eq!(io.read(), [4, 3, 2, 1]);
    });
}

#[test]
fn a_device_abort_is_reported_once() {
    on_each_driver("coarse", |rig| {
        let guarded = rig.kernel("chip_variables", "guarded");
        let run =
            |fail: u32| rig.run::<u32, 1>(&guarded, 1, &[Arg::value(&fail)]).map_err(|error| error.kind());
        assert_eq!([0, 1, 0].map(run), [Ok([7]), Err(ErrorKind::LaunchFailure), Ok([7])]);
    });
}

#[test]
fn textures_need_a_resolver_that_knows_them() {
    on_each_driver("", |rig| {
        let refusal = |rig: &Rig| {
            let (textured, launch) = (rig.kernel("chip_arguments", "textured"), Launch::new(&rig.queue, [1]));
            unsafe { textured.launch_params(&launch, [at(&0u64), at(&7u64)].as_ptr(), None) }.unwrap_err()
        };
        assert_has(refusal(rig), "NotSupported: the kernel uses textures");
        assert_has(refusal(&rig.with(Loader::builder().textures(|_| None))), "0x7 is not a texture object");
    });
}

#[test]
fn the_device_heap_is_allocated_for_the_kernels_that_reach_it() {
    on_each_driver("coarse", |rig| {
        const SIZE: usize = 3 << 20;
        let rig = rig.with(Loader::builder().device_heap_size(SIZE));
        let module = rig.load("chip_variables");
        let pointer = module.variable("__chipspv_device_heap", &rig.device).unwrap().address();
        assert_eq!(read_svm::<u64, 1>(&rig, pointer), [0]);
        let heap = || rig.run::<u64, 1>(&module.kernel("allocates").unwrap(), 1, &[]).unwrap()[0];
        let start = heap();
        assert_eq!(read_svm::<u32, 1>(&rig, start + SIZE as u64 - 4), [0]);
        module.reset_variables(&rig.device).unwrap();
        assert_eq!(heap(), start);
    });
}

#[test]
fn on_intel_a_kernel_that_is_given_no_local_memory_does_not_crash() {
    in_child(&["intel"], &[], |_| {
        let rig = Rig::new(Loader::builder());
        let (io, launch) = (Svm::new(&rig, &[u32::MAX; 1024]), Launch::new(&rig.queue, [1024]).local([1024]));
        unsafe { rig.kernel("chip_arguments", "reverse").launch_params(&launch, [at(&io.1)].as_ptr(), None) }
            .unwrap();
        assert_eq!(io.read(), [u32::MAX; 1024]);
    });
}

#[test]
fn every_argument_that_the_driver_sees_is_described() {
    on_each_driver("", |rig| {
        let passing = |module: &str, kernel: &str| -> Vec<Passing> {
            let kernel = rig.kernel(module, kernel);
            let described = kernel.driver_arguments(&rig.device).unwrap();
            let object = spvload::opencl3::kernel::Kernel::new(kernel.create_cl_kernel(&rig.device).unwrap());
            assert_eq!(object.num_args().unwrap() as usize, described.len());
            described.into_iter().skip(1).map(|argument| argument.passing).collect()
        };
        assert_eq!(passing("chip_widened", "narrow")[..2], [Passing::Widened(1), Passing::Widened(2)]);
        assert_eq!(passing("chip_arguments", "hidden")[1], Passing::Variable("first".into()));
        assert_eq!(
            passing("chip_variables", "accumulate").contains(&Passing::VariableTable),
            rig.is_rusticl()
        );
    });
    Sandbox::new("none")
        .spvload("inspect @chip_arguments")
        .exits(0)
        .says("argument 2: pointer, spilled from a value of 2400 bytes")
        .says("argument 3: pointer, hidden, to the variable second");
}

#[test]
fn variables_work_on_a_device_that_has_only_buffers() {
    on_each_driver("no-svm", |rig| {
        assert_arguments_work(rig);
        let module = rig.load("variables/chip_no_addresses");
        let run = |kernel: &str, value: u32| {
            rig.run::<u32, 2>(&module.kernel(kernel).unwrap(), 1, &[Arg::value(&value)])
        };
        assert_eq!([5, 5].map(|step| run("accumulate", step).unwrap()), [[105, 11], [110, 12]]);
        assert_eq!(run("guarded", 1).unwrap_err().kind(), ErrorKind::LaunchFailure);
        assert_ne!(rig.run::<u64, 1>(&module.kernel("allocates").unwrap(), 1, &[]).unwrap(), [0]);

        let (total, mut value) = (module.variable("total", &rig.device).unwrap(), [0u32]);
        let buffer = std::mem::ManuallyDrop::new(Buffer::<u32>::new(total.buffer()));
        unsafe { rig.queue.enqueue_read_buffer(&buffer, 1, total.offset(), &mut value, &[]) }.unwrap();
        assert_eq!((value, total.address(), layer::count("clSVMAlloc")), ([110], 0, 0));
        module.reset_variables(&rig.device).unwrap();
        assert_eq!(run("accumulate", 1).unwrap(), [101, 11]);

        let module = rig.load("variables/chip_pointers");
        let found = rig.run::<u32, 2>(&module.kernel("accumulate").unwrap(), 1, &[Arg::value(&5u32)]);
        assert_eq!(found.unwrap(), [105, 11]);

        let exposed = rig.loader.load(Source::file(fixture("variables/counter")).expose_variables()).unwrap();
        assert_eq!(["count", "peek"].map(|kernel| rig.number(&exposed, kernel)), [101, 101]);
    });
}

#[test]
fn helper_kernels_are_verified_but_not_listed() {
    on_each_driver("drop=__chip_var_bind_total", |rig| {
        let module = rig.load("chip_variables");
        assert_eq!(
            module.kernels().unwrap().iter().map(|kernel| kernel.name()).collect::<Vec<_>>(),
            ["accumulate", "guarded", "allocates"]
        );
        assert_eq!(
            module.variable("total", &rig.device).unwrap_err().diagnosis().unwrap().missing(),
            ["__chip_var_bind_total"]
        );
        let listed = |flag: &str| {
            Sandbox::new("none")
                .spvload(&format!("inspect {flag} @chip_variables"))
                .exits(0)
                .stdout
                .contains("__chip_var_init_all")
        };
        assert_eq!(["", "--verbose", "--json"].map(listed), [false, true, true]);
    });
}

/// An allocator that cannot allocate, and reports one address that the host allocated as live.
struct Listing(u64);

unsafe impl Allocator for Listing {
    fn allocate(&self, _: cl_device_id, _: usize, _: usize) -> Option<Allocation> {
        None
    }

    fn free(&self, _: cl_device_id, _: Allocation) {}

    fn live(&self, _: cl_device_id, addresses: &mut Vec<u64>) {
        addresses.push(self.0);
    }
}

#[test]
fn every_allocation_is_declared_unless_the_marker_rules_out_indirect_access() {
    on_each_driver("coarse", |rig| {
        let target = Svm::new(rig, &[77u32]);
        let rig = rig.with(Loader::builder().allocator(Arc::new(Listing(target.1 as u64))));
        let (table, out) = (rig.buffer(&[target.1 as u64]), rig.buffer(&[0u32]));
        let (follow, launch) = (rig.kernel("arguments", "follow"), Launch::new(&rig.queue, [1]));
        let declarations = |launch| {
            layer::during("clSetKernelExecInfo", || {
                unsafe { follow.launch(&launch, &[Arg::buffer(&table), Arg::buffer(&out)]) }.unwrap()
            })
        };
        assert_eq!(
            [launch, launch, launch.memory_epoch(1), launch.memory_epoch(1)].map(declarations),
            [1, 1, 1, 0]
        );
        assert_eq!((rig.read(&out), layer::count("reachable")), ([77], 1));

        let reverse = rig.kernel("chip_arguments", "reverse");
        assert_eq!(
            layer::during("clSetKernelExecInfo", || rig
                .launch(&reverse, 1, &[Arg::buffer(&out), Arg::local(4)])
                .unwrap()),
            0
        );
        assert_eq!(
            rig.load("chip_variables").variable("total", &rig.device).unwrap_err().kind(),
            ErrorKind::OutOfMemory
        );
    });
}

struct Buffers(Context, Mutex<BTreeMap<u64, Buffer<u32>>>);

unsafe impl Allocator for Buffers {
    fn allocate(&self, _: cl_device_id, size: usize, _: usize) -> Option<Allocation> {
        let (buffer, address) = crate::drivers::addressed_buffer(&self.0, size);
        let allocation = Allocation::in_buffer(address, buffer.get());
        self.1.lock().unwrap().insert(address, buffer);
        Some(allocation)
    }

    fn free(&self, _: cl_device_id, allocation: Allocation) {
        self.1.lock().unwrap().remove(&allocation.address()).unwrap();
    }

    fn live(&self, _: cl_device_id, addresses: &mut Vec<u64>) {
        addresses.extend(self.1.lock().unwrap().keys());
    }
}

#[test]
#[ignore = "needs PoCL"]
fn the_host_s_allocator_may_use_device_addresses_and_gets_everything_back() {
    in_child(&["pocl"], &[], |_| {
        let rig = Rig::new(Loader::builder());
        let buffers = Arc::new(Buffers(rig.device.context().unwrap(), Mutex::default()));
        let own =
            rig.with(Loader::builder().pointer_kind(PointerKind::DeviceAddress).allocator(buffers.clone()));
        assert_arguments_work(&own);
        assert_eq!(
            own.run::<u32, 2>(&own.kernel("chip_variables", "accumulate"), 1, &[Arg::value(&1u32)]).unwrap(),
            [101, 11]
        );
        drop(own);
        assert_eq!((buffers.1.lock().unwrap().len(), layer::count("clSVMAlloc")), (0, 0));
    });
}

#[test]
fn program_scope_variables_can_be_exposed() {
    on_each_driver("coarse", |rig| {
        assert_has(rig.load("state").variable("counter", &rig.device).unwrap_err(), "expose_variables");
        let module = rig.loader.load(Source::file(fixture("state")).expose_variables()).unwrap();
        assert_eq!(
            ["count", "count_other", "count_other", "peek"].map(|kernel| rig.number(&module, kernel)),
            [101, 1, 2, 101]
        );
        let value =
            |name: &str| read_svm::<u32, 1>(rig, module.variable(name, &rig.device).unwrap().address())[0];
        assert_eq!((value("counter"), value("other")), (101, 2));
        module.reset_variables(&rig.device).unwrap();
        assert_eq!((value("counter"), rig.number(&module, "count_other")), (100, 1));
    });
}
