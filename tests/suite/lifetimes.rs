//! When an unloaded module's memory is freed, and which calls may block until then. With the `coarse`
//! fault, the process aborts if memory is freed while an unfinished launch may still use it.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::sync::{Arc, Barrier, Mutex, mpsc};

use spvload::opencl3::command_queue::CommandQueue;
use spvload::opencl3::event::{CL_COMPLETE, Event, create_user_event, set_user_event_status};
use spvload::opencl3::memory::{Buffer, CL_MEM_READ_WRITE, svm_alloc, svm_free};
use spvload::opencl3::types::cl_device_id;
use spvload::{Allocation, Allocator, Arg, Kernel, Launch, Loader, Module};

use crate::launch::Svm;
use crate::support::{Rig, Sandbox, first_driver, in_child, layer, on_each_driver, wait_until};

/// A user event. Launches that wait for it do not start until the test opens the gate.
struct Gate(Event);

impl Gate {
    fn new(rig: &Rig) -> Self {
        Self(Event::new(create_user_event(rig.context.get()).unwrap()))
    }

    fn launch(&self, queue: &CommandQueue, kernel: &Kernel, arguments: &[Arg<'_>]) -> spvload::Result<()> {
        unsafe { kernel.launch(&Launch::new(queue, [1]).after(&[self.0.get()]), arguments) }
    }

    fn fill(&self, rig: &Rig, out: &Buffer<u32>) -> Kernel {
        let fill = rig.kernel("basic", "fill");
        self.launch(&rig.queue, &fill, &[Arg::buffer(out), Arg::value(&1u32)]).unwrap();
        fill
    }

    fn open(self, rig: &Rig) {
        set_user_event_status(self.0.get(), CL_COMPLETE).unwrap();
        rig.queue.finish().unwrap();
    }
}

fn with_variables(rig: &Rig) -> Module {
    let module = rig.load("chip_variables");
    module.variable("total", &rig.device).unwrap();
    module
}

fn frees(work: impl FnOnce()) -> i64 {
    layer::during("clSVMFree", work)
}

#[test]
fn the_emulated_gpu_aborts_on_an_early_free() {
    if std::env::var_os("FREE_EARLY").is_none() {
        let output = Sandbox::new(&first_driver()).this_test().env("FREE_EARLY", "1").output().unwrap();
        assert_eq!(output.status.signal(), Some(libc::SIGABRT));
        return assert!(String::from_utf8_lossy(&output.stderr).contains("an unfinished command names it"));
    }
    in_child(&[], &[], |_| {
        layer::set("coarse");
        let rig = Rig::new(Loader::builder());
        let (out, gate, fill) = (Svm::new(&rig, &[0u32]), Gate::new(&rig), rig.kernel("basic", "fill"));
        gate.launch(&rig.queue, &fill, &[Arg::svm(out.1), Arg::value(&1u32)]).unwrap();
        unsafe { svm_free(rig.context.get(), out.1.cast()) }.unwrap();
    });
}

#[test]
fn memory_is_freed_by_the_first_launch_load_or_unload_after_the_launches_that_declared_it() {
    on_each_driver("coarse", |rig| {
        let out = rig.buffer(&[0u32]);
        for next in ["launch", "load", "unload"] {
            let (owner, gate, unused) = (with_variables(rig), Gate::new(rig), rig.load("six"));
            let fill = gate.fill(rig, &out);
            assert_eq!(frees(|| drop((owner, rig.load("six")))), 0);
            gate.open(rig);
            let mut loaded = None;
            let freed = frees(|| match next {
                "launch" => rig.launch(&fill, 1, &[Arg::buffer(&out), Arg::value(&1u32)]).unwrap(),
                "load" => loaded = Some(rig.load("six")),
                _ => drop(unused),
            });
            assert!(freed > 0, "{next}");
            rig.queue.finish().unwrap();
        }
    });
}

#[test]
fn two_unloads_at_once_free_nothing_that_a_launch_has_declared() {
    on_each_driver("coarse", |rig| {
        let out = rig.buffer(&[0u32]);
        for _ in 0..30 {
            let (owner, gate, start) = (with_variables(rig), Gate::new(rig), &Barrier::new(2));
            let user = gate.fill(rig, &out).module().clone();
            let freed = frees(|| {
                std::thread::scope(|scope| {
                    for module in [owner, user] {
                        scope.spawn(move || (start.wait(), drop(module)));
                    }
                });
            });
            assert_eq!(freed, 0);
            gate.open(rig);
            assert!(frees(|| drop(rig.load("six"))) > 0);
        }
    });
}

#[test]
fn unloading_does_not_wait_for_a_launch_that_another_thread_is_queueing() {
    on_each_driver("coarse", |rig| {
        let (owner, basic, other) =
            (with_variables(rig), rig.load("basic"), Rig::on(&rig.loader, &rig.device));
        layer::set("coarse,stall");
        let launches = layer::count("clEnqueueNDRangeKernel");
        std::thread::scope(|scope| {
            scope.spawn(|| other.assert_fills(&basic));
            wait_until(|| layer::count("clEnqueueNDRangeKernel") > launches);
            assert_eq!(frees(|| drop(owner)), 0);
            layer::set("coarse");
        });
        other.queue.finish().unwrap();
        assert!(frees(|| drop(rig.load("six"))) > 0);
    });
}

/// An SVM allocator that runs a given task inside its next call of `free` or `live`.
struct Reentrant {
    context: usize,
    live: Mutex<BTreeSet<u64>>,
    task: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Reentrant {
    fn run_task(&self) {
        let task = self.task.lock().unwrap().take();
        task.into_iter().for_each(|task| task());
    }
}

unsafe impl Allocator for Reentrant {
    fn allocate(&self, _: cl_device_id, size: usize, _: usize) -> Option<Allocation> {
        let address = unsafe { svm_alloc(self.context as _, CL_MEM_READ_WRITE, size, 0) }.ok()? as u64;
        self.live.lock().unwrap().insert(address);
        Some(Allocation::at(address))
    }

    fn free(&self, _: cl_device_id, allocation: Allocation) {
        self.run_task();
        self.live.lock().unwrap().remove(&allocation.address());
        unsafe { svm_free(self.context as _, allocation.address() as _) }.unwrap();
    }

    fn live(&self, _: cl_device_id, addresses: &mut Vec<u64>) {
        addresses.extend(self.live.lock().unwrap().iter());
        self.run_task();
    }
}

#[test]
fn the_allocator_may_launch_and_unload_from_its_callbacks() {
    on_each_driver("coarse", |base| {
        let context = base.context.get() as usize;
        let allocator = Arc::new(Reentrant { context, live: Mutex::default(), task: Mutex::default() });
        let rig = base.with(Loader::builder().allocator(allocator.clone()));
        let (basic, (done, finished)) = (rig.load("basic"), mpsc::channel());
        rig.assert_fills(&basic);
        for callback in ["free", "live"] {
            let (owner, spare) = (with_variables(&rig), with_variables(&rig));
            let (inner, module, done) = (Rig::on(&rig.loader, &rig.device), basic.clone(), done.clone());
            *allocator.task.lock().unwrap() = Some(Box::new(move || {
                inner.assert_fills(&module);
                drop(spare);
                done.send(()).unwrap();
            }));
            if callback == "live" {
                rig.assert_fills(&basic);
            }
            drop(owner);
            wait_until(|| (drop(rig.load("six")), finished.try_recv().is_ok()).1);
        }
        drop((basic, rig));
        assert_eq!(allocator.live.lock().unwrap().len(), 0);
    });
}

#[test]
fn a_launch_that_waits_to_report_an_abort_holds_no_lock_and_gets_its_own_verdict() {
    on_each_driver("", |rig| {
        let (guarded, gate, out) =
            (rig.kernel("chip_variables", "guarded"), Gate::new(rig), rig.buffer(&[0u32]));
        let other = Rig::on(&rig.loader, &rig.device);
        guarded.attributes(&rig.device).unwrap();
        let launches = layer::count("clEnqueueNDRangeKernel");
        std::thread::scope(|scope| {
            let guilty =
                scope.spawn(|| gate.launch(&other.queue, &guarded, &[Arg::buffer(&out), Arg::value(&1u32)]));
            wait_until(|| layer::count("clEnqueueNDRangeKernel") == launches + 1);
            let innocent = scope.spawn(|| rig.run::<u32, 1>(&guarded, 1, &[Arg::value(&0u32)]));
            wait_until(|| layer::count("clEnqueueNDRangeKernel") == launches + 2);
            set_user_event_status(gate.0.get(), CL_COMPLETE).unwrap();
            assert_eq!((guilty.join().unwrap().is_err(), innocent.join().unwrap().unwrap()), (true, [7]));
        });
    });
}

#[test]
fn queued_launches_each_get_their_own_spilled_value_and_leave_nothing_behind() {
    on_each_driver("", |rig| {
        let (spilled, out, gate) =
            (rig.kernel("chip_arguments", "spilled"), rig.buffer(&[0u32; 200]), Gate::new(rig));
        let launch = |slot: u32| {
            let large = [slot; 600];
            gate.launch(
                &rig.queue,
                &spilled,
                &[Arg::buffer(&out), Arg::value(&slot), Arg::value(&large), Arg::value(&1u32)],
            )
            .unwrap();
        };
        launch(0);
        assert_eq!(layer::during("references", || (1..200).for_each(launch)), 0);
        gate.open(rig);
        assert_eq!(rig.read::<u32, 200>(&out), std::array::from_fn(|slot| 2 * slot as u32));
    });
}

#[test]
fn many_queues_cost_no_flush_and_released_ones_are_let_go() {
    on_each_driver("", |rig| {
        let (fill, out) = (rig.kernel("basic", "fill"), rig.buffer(&[0u32]));
        let launch = |on: &Rig| {
            on.launch(&fill, 1, &[Arg::buffer(&out), Arg::value(&1u32)]).unwrap();
            on.queue.finish().unwrap();
        };
        let new_queue = |_| Rig::on(&rig.loader, &rig.device);
        let kept: Vec<Rig> = (0..40).map(new_queue).collect();
        assert_eq!(layer::during("clFlush", || kept.iter().cycle().take(400).for_each(launch)), 0);
        drop(kept);
        let held = layer::during("references", || (0..1000).for_each(|number| launch(&new_queue(number))));
        assert!(held < 100, "{held}");
    });
}
