//! Arguments, ranges, events and threads.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use spvload::opencl3::event::{CL_COMPLETE, Event, create_user_event, set_user_event_status};
use spvload::opencl3::memory::{CL_MEM_READ_WRITE, ClMem, svm_alloc, svm_free};
use spvload::opencl3::types::CL_BLOCKING;
use spvload::{Arg, Device, Error, ErrorKind, Kernel, Launch, Loader, Module, Registry};

use crate::support::{Rig, assert_has, generate, layer, on_each_driver};

/// An SVM allocation that the host reads and writes only through the queue, as a GPU would require.
pub struct Svm<'a, T>(&'a Rig, pub *mut T);

impl<'a, T: Copy + Default> Svm<'a, T> {
    pub fn new(rig: &'a Rig, values: &[T]) -> Self {
        let pointer =
            unsafe { svm_alloc(rig.context.get(), CL_MEM_READ_WRITE, size_of_val(values), 0) }.unwrap();
        unsafe {
            rig.queue.enqueue_svm_mem_cpy(
                CL_BLOCKING,
                pointer,
                values.as_ptr().cast(),
                size_of_val(values),
                &[],
            )
        }
        .unwrap();
        Self(rig, pointer.cast())
    }

    pub fn read<const N: usize>(&self) -> [T; N] {
        read_svm(self.0, self.1 as u64)
    }
}

impl<T> Drop for Svm<'_, T> {
    fn drop(&mut self) {
        self.0.queue.finish().unwrap();
        unsafe { svm_free(self.0.context.get(), self.1.cast()) }.unwrap();
    }
}

pub fn read_svm<T: Copy + Default, const N: usize>(rig: &Rig, address: u64) -> [T; N] {
    let mut values = [T::default(); N];
    unsafe {
        rig.queue.enqueue_svm_mem_cpy(
            CL_BLOCKING,
            values.as_mut_ptr().cast(),
            address as _,
            size_of_val(&values),
            &[],
        )
    }
    .unwrap();
    values
}

pub fn at<T>(value: &T) -> *const c_void {
    std::ptr::from_ref(value).cast()
}

#[test]
fn handles_can_be_shared_between_threads() {
    fn assert_shareable<T: Send + Sync + 'static>() -> usize {
        size_of::<T>()
    }
    assert_shareable::<Registry>();
    let sizes = [
        assert_shareable::<Loader>,
        assert_shareable::<Module>,
        assert_shareable::<Kernel>,
        assert_shareable::<Device>,
        assert_shareable::<Error>,
    ];
    assert_eq!(sizes.map(|size| size()), [size_of::<usize>(); 5]);
}

#[test]
fn buffers_values_and_local_memory_reach_the_kernel() {
    on_each_driver("", |rig| {
        let (x, y) = (rig.buffer(&[1f32, 2.0, 3.0]), rig.buffer(&[10f32; 3]));
        rig.launch(&rig.kernel("basic", "saxpy"), 3, &[Arg::value(&2f32), Arg::buffer(&x), Arg::buffer(&y)])
            .unwrap();
        assert_eq!(rig.read(&y), [12.0, 14.0, 16.0]);

        let (input, sums) = (rig.buffer(&[1u32, 2, 3, 4, 5, 6, 7, 8]), rig.buffer(&[0u32; 2]));
        let arguments = [Arg::buffer(&input), Arg::buffer(&sums), Arg::local(16)];
        unsafe {
            rig.kernel("basic", "group_sum").launch(&Launch::new(&rig.queue, [8]).local([4]), &arguments)
        }
        .unwrap();
        assert_eq!(rig.read(&sums), [10, 26]);

        let out = rig.buffer(&[0u32; 4]);
        unsafe {
            rig.kernel("basic", "fill")
                .launch(&Launch::new(&rig.queue, [2]).offset([2]), &[Arg::buffer(&out), Arg::value(&5u32)])
        }
        .unwrap();
        assert_eq!(rig.read(&out), [0, 0, 7, 8]);
    });
}

#[test]
fn structs_and_vectors_go_by_value() {
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Padded(i8, f64, i16);
    #[derive(Clone, Copy)]
    #[repr(C, packed)]
    struct Packed(i8, i32);
    on_each_driver("", |rig| {
        let arguments = [
            Arg::value(&Padded(1, 0.5, 300)),
            Arg::value(&Packed(2, 70_000)),
            Arg::value(&[1f32, 2.0, 4.0, 99.0]),
        ];
        assert_eq!(
            rig.run::<f64, 3>(&rig.kernel("arguments", "structs"), 1, &arguments).unwrap(),
            [301.5, 70_002.0, 7.0]
        );
    });
}

#[test]
fn both_hip_forms_give_the_same_result_and_a_short_buffer_is_an_error() {
    on_each_driver("coarse", |rig| {
        let (kernel, launch) = (rig.kernel("arguments", "mixed"), Launch::new(&rig.queue, [1]));
        let (out, input) = (Svm::new(rig, &[0f64; 2]), Svm::new(rig, &[0.25f64]));
        let parameters = [at(&3i8), at(&out.1), at(&40i32), at(&input.1), at(&0.5f64)];
        unsafe { kernel.launch_params(&launch, parameters.as_ptr(), None) }.unwrap();
        let packed = [3, out.1 as u64 + 8, 40, input.1 as u64, 0.5f64.to_bits()].map(u64::to_le_bytes);
        unsafe { kernel.launch_packed(&launch, packed.as_flattened(), None) }.unwrap();
        assert_eq!(out.read(), [43.75; 2]);

        assert_has(
            unsafe { kernel.launch_packed(&launch, &packed.as_flattened()[..39], None) }.unwrap_err(),
            "argument 4 ends at byte 40",
        );
        assert_eq!(
            unsafe { kernel.launch_params(&launch, null(), None) }.unwrap_err().kind(),
            ErrorKind::InvalidValue
        );
    });
}

#[test]
fn wrong_arguments_and_ranges_never_reach_the_driver() {
    on_each_driver("", |rig| {
        let (fill, out) = (rig.kernel("basic", "fill"), rig.buffer(&[0u32; 8]));
        let refusal = |arguments: &[Arg<'_>]| rig.launch(&fill, 1, arguments).unwrap_err();
        assert_has(
            refusal(&[Arg::buffer(&out)]),
            "InvalidValue: the kernel takes 2 arguments, and the launch gives 1",
        );
        assert_has(
            refusal(&[Arg::buffer(&out), Arg::value(&1u64)]),
            "argument 1 must be a value of 4 bytes, and the launch gives a value of 8 bytes",
        );
        assert_has(
            refusal(&[Arg::value(&8u64), Arg::value(&1u32)]),
            "argument 0 must be a buffer or pointer",
        );

        let (shaped, one) = (rig.kernel("arguments", "shaped"), Launch::new(&rig.queue, [4, 2]));
        let empty = Launch::new(&rig.queue, [0]);
        for launch in [
            empty,
            Launch::new(&rig.queue, [usize::MAX, 2]),
            one.local([0]),
            one.local([1 << 20]),
            one.local([2, 2]),
        ] {
            assert_eq!(
                unsafe { shaped.launch(&launch, &[Arg::buffer(&out)]) }.unwrap_err().kind(),
                ErrorKind::InvalidConfiguration
            );
        }
        let greedy = rig.launch(
            &rig.kernel("basic", "group_sum"),
            1,
            &[Arg::buffer(&out), Arg::buffer(&out), Arg::local(1 << 40)],
        );
        assert_eq!(greedy.unwrap_err().kind(), ErrorKind::LaunchOutOfResources);
        assert_eq!(layer::count("clEnqueueNDRangeKernel"), 0);

        unsafe { shaped.launch(&one, &[Arg::buffer(&out)]) }.unwrap();
        assert_eq!(rig.read(&out), [42; 8]);
    });
}

#[test]
fn a_launch_waits_for_events_and_makes_one_only_if_asked() {
    on_each_driver("", |rig| {
        let (fill, out) = (rig.kernel("basic", "fill"), rig.buffer(&[0u32]));
        let arguments = [Arg::buffer(&out), Arg::value(&9u32)];
        rig.launch(&fill, 1, &arguments).unwrap();
        assert_eq!(layer::count("events"), 0);

        let gate = Event::new(create_user_event(rig.context.get()).unwrap());
        let done =
            unsafe { fill.launch_with_event(&Launch::new(&rig.queue, [1]).after(&[gate.get()]), &arguments) }
                .unwrap();
        assert_ne!(done.command_execution_status().unwrap().0, CL_COMPLETE);
        set_user_event_status(gate.get(), CL_COMPLETE).unwrap();
        done.wait().unwrap();
        assert_eq!(rig.read(&out), [9]);
    });
}

#[test]
fn many_threads_launch_one_kernel_with_their_own_arguments() {
    on_each_driver("", |rig| {
        let fill = rig.kernel("basic", "fill");
        std::thread::scope(|scope| {
            for thread in 0..16u32 {
                let fill = &fill;
                scope.spawn(move || {
                    let own = Rig::on(&rig.loader, &rig.device);
                    for first in thread * 1000..thread * 1000 + 100 {
                        assert_eq!(
                            own.run::<u32, 2>(fill, 2, &[Arg::value(&first)]).unwrap(),
                            [first, first + 1]
                        );
                    }
                });
            }
        });
    });
}

#[test]
fn only_changed_arguments_are_set_again() {
    on_each_driver("", |rig| {
        let (fill, out, svm) = (rig.kernel("basic", "fill"), rig.buffer(&[0u32]), Svm::new(rig, &[0u32]));
        let sets = |first: u32| {
            layer::during("clSetKernelArg", || {
                rig.launch(&fill, 1, &[Arg::buffer(&out), Arg::value(&first)]).unwrap()
            })
        };
        assert_eq!([1, 1, 2, 2].map(sets), [2, 0, 1, 0]);
        assert_eq!(rig.read(&out), [2]);

        let launch = Launch::new(&rig.queue, [1]);
        let launches =
            [launch, launch, launch.memory_epoch(1), launch.memory_epoch(1), launch.memory_epoch(2)];
        let sets = |launch| {
            layer::during("clSetKernelArgSVMPointer", || {
                unsafe { fill.launch(&launch, &[Arg::svm(svm.1), Arg::value(&3u32)]) }.unwrap()
            })
        };
        assert_eq!(launches.map(sets), [1, 1, 1, 0, 1]);
        assert_eq!(svm.read(), [3]);
    });
}

#[test]
fn a_new_buffer_with_a_freed_one_s_handle_is_set_again() {
    on_each_driver("", |rig| {
        let (fill, mut previous, mut reuses) = (rig.kernel("basic", "fill"), null_mut(), 0);
        for _ in 0..500 {
            let out = rig.buffer(&[0u32]);
            reuses += usize::from(std::mem::replace(&mut previous, out.get()) == out.get());
            assert!(
                layer::during("clSetKernelArg", || rig
                    .launch(&fill, 1, &[Arg::buffer(&out), Arg::value(&7u32)])
                    .unwrap())
                    > 0
            );
            assert_eq!(rig.read(&out), [7]);
            // A driver frees a buffer on a thread of its own, so give it time before the next allocation.
            drop(out);
            std::thread::sleep(std::time::Duration::from_micros(300));
        }
        // Without a reused handle the test shows nothing. Rusticl has not been seen to reuse one.
        assert!(reuses > 0 || rig.is_rusticl());
        println!("figure: {reuses} handles were reused");
    });
}

#[test]
fn odd_names_and_instructions_work() {
    on_each_driver("", |rig| {
        let choose = rig.kernel("unusual", "a;b.c/d");
        assert_eq!(
            [1u64, 1 << 32 | 1]
                .map(|selector| rig.run::<u32, 1>(&choose, 1, &[Arg::value(&selector)]).unwrap()),
            [[1u32], [41]]
        );
        let long = "x".repeat(3000);
        assert_eq!(rig.number(&rig.loader.load(generate::storing(&[(&long, 5)])).unwrap(), &long), 5);
        assert_has(rig.load("unusual").kernel("walk").unwrap_err(), "use its mangled name, _Z4walk4Node");
    });
}

#[test]
fn unloading_neither_waits_for_launches_nor_pulls_their_program_away() {
    on_each_driver("", |rig| {
        let (own, out) = (rig.with(Loader::builder().programs_in_memory(0)), rig.buffer(&[0u32]));
        let gate = Event::new(create_user_event(rig.context.get()).unwrap());
        let count = own.kernel("state", "count");
        unsafe { count.launch(&Launch::new(&rig.queue, [1]).after(&[gate.get()]), &[Arg::buffer(&out)]) }
            .unwrap();
        assert_eq!(layer::during("clReleaseProgram", || drop(count)), 0);
        set_user_event_status(gate.get(), CL_COMPLETE).unwrap();
        assert_eq!(rig.read(&out), [101]);
        assert_eq!(layer::during("clReleaseProgram", || drop(own)), 1);
    });
}
