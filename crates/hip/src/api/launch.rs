//! Launching.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;

use spvload::Kernel;
use spvload::spirv::ArgumentKind;
use spvload_ffi::{array, grid_launch, null, optional_output};

use super::{call, invalid};
use crate::core::{Device, Failure, ReadyKernel, Result, Runtime, Status};

/// HIP's limit on every device, which programs count on even where a driver would allow more.
pub(super) const MOST_BLOCK_THREADS: usize = 1024;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct dim3([u32; 3]);

#[derive(Clone, Copy)]
struct Configuration {
    grid: dim3,
    block: dim3,
    shared_memory: usize,
    stream: usize,
}

/// `<<<>>>` nests only if an argument's expression launches too.
const DEEPEST_NESTING: usize = 16;

thread_local! {
    static CONFIGURATIONS: RefCell<[Option<Configuration>; DEEPEST_NESTING]> = const { RefCell::new([None; DEEPEST_NESTING]) };
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Copy)]
enum Arguments<'a> {
    Pointers(*const *const c_void),
    Packed(&'a [u8]),
}

/// Lets the kernel use the pinned memory that its arguments point to. If the arguments are
/// themselves stored in pinned memory, this returns a packed copy of them, because the launch
/// unmaps that memory before it reads them.
#[cold]
unsafe fn expose_pinned_arguments(
    runtime: &Runtime,
    device: &Device,
    kernel: &Kernel,
    arguments: Arguments<'_>,
) -> Result<Option<Vec<u8>>> {
    let is_pinned = |at: usize| {
        device.may_be_pinned(at) && runtime.heap.holding(at).is_some_and(|found| found.is_pinned())
    };
    let list = match arguments {
        Arguments::Packed(buffer) => {
            runtime.heap.expose_named_in(device, buffer);
            return Ok(is_pinned(buffer.as_ptr() as usize).then(|| buffer.to_vec()));
        }
        Arguments::Pointers(list) => list,
    };
    let declared = kernel.arguments()?.iter().filter(|argument| argument.kind() != ArgumentKind::Local);
    // SAFETY: the caller vouches for one pointer an argument, each to its bytes.
    let values = declared.enumerate().map(|(position, argument)| unsafe {
        let value = array(list, position + 1, "kernelParams")?[position];
        Ok::<_, Failure>((argument.alignment(), array(value.cast::<u8>(), argument.size(), "an argument")?))
    });
    let mut must_copy = is_pinned(list as usize);
    for value in values.clone() {
        let (_, bytes) = value?;
        runtime.heap.expose_named_in(device, bytes);
        must_copy |= is_pinned(bytes.as_ptr() as usize);
    }
    Ok(must_copy.then(|| {
        values.flatten().fold(Vec::new(), |mut packed: Vec<u8>, (alignment, bytes)| {
            packed.resize(packed.len().next_multiple_of(alignment), 0);
            packed.extend(bytes);
            packed
        })
    }))
}

/// # Safety
/// HIP's contract holds for the arguments.
#[inline]
unsafe fn launch(
    runtime: &Runtime,
    function: usize,
    config: Configuration,
    arguments: Arguments<'_>,
) -> Result<()> {
    runtime.on_stream(config.stream, |device, stream| {
        let kernel = runtime.registry.kernel(function)?;
        let [x, y, z] = config.block.0.map(|size| size.min(1 << 20) as u64);
        if x * y * z > MOST_BLOCK_THREADS as u64 {
            return Err(Failure::new(
                Status::InvalidConfiguration,
                format_args!("the block {:?} has more than {MOST_BLOCK_THREADS} threads", config.block.0),
            ));
        }
        runtime.bind_managed(kernel.module(), device)?;
        let mut copy: Option<Vec<u8>> = None;
        if !device.shares_all_memory {
            // The launch would build the kernel too, but inside `lend`, which holds up other threads.
            device.build(ReadyKernel(&kernel))?;
            if device.has_pinned_memory() {
                // SAFETY: the caller vouches for the arguments.
                copy = unsafe { expose_pinned_arguments(runtime, device, &kernel, arguments) }?;
            }
        }
        // The launch may declare to the driver an allocation that another thread is freeing.
        // Holding this delays that free until the launch has finished.
        let _period = if device.shares_all_memory { None } else { Some(device.begin_command(stream)?) };
        let arguments = copy.as_deref().map_or(arguments, Arguments::Packed);
        let run = || {
            // SAFETY: the stream keeps its queue for the call.
            let launch = unsafe { grid_launch(stream.queue.borrow().raw(), config.grid.0, config.block.0) }?
                .on(&device.core)
                .shared_memory(config.shared_memory)
                .memory_epoch(runtime.heap.epoch());
            // SAFETY: the caller vouches for the arguments.
            Ok(unsafe {
                match arguments {
                    Arguments::Pointers(list) => kernel.launch_params(&launch, list, None),
                    Arguments::Packed(buffer) => kernel.launch_packed(&launch, buffer, None),
                }
            }?)
        };
        device.submit(stream, || runtime.heap.lend(device, stream, run))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipLaunchKernel(
    function: usize,
    grid: dim3,
    block: dim3,
    parameters: *const *const c_void,
    shared_memory: usize,
    stream: usize,
) -> Status {
    let config = Configuration { grid, block, shared_memory, stream };
    // SAFETY: HIP's contract holds.
    call(|runtime| unsafe { launch(runtime, function, config, Arguments::Pointers(parameters)) })
}

/// It promises that all blocks run at once, which OpenCL promises only for one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipLaunchCooperativeKernel(
    function: usize,
    grid: dim3,
    block: dim3,
    parameters: *const *const c_void,
    shared_memory: u32,
    stream: usize,
) -> Status {
    if grid.0.iter().any(|&blocks| blocks > 1) {
        return call(|_| {
            Err(Failure::new(
                Status::CooperativeLaunchTooLarge,
                "a cooperative launch may have only one block",
            ))
        });
    }
    // SAFETY: HIP's contract holds.
    unsafe { hipLaunchKernel(function, grid, block, parameters, shared_memory as usize, stream) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleLaunchKernel(
    function: usize,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_memory: u32,
    stream: usize,
    parameters: *const *const c_void,
    extra: *const *const c_void,
) -> Status {
    let (grid, block) = (dim3([grid_x, grid_y, grid_z]), dim3([block_x, block_y, block_z]));
    if extra.is_null() {
        // SAFETY: HIP's contract holds.
        return unsafe { hipLaunchKernel(function, grid, block, parameters, shared_memory as usize, stream) };
    }
    // SAFETY: HIP's contract holds.
    call(|runtime| unsafe {
        if !parameters.is_null() {
            return invalid("a launch takes kernelParams or extra, not both");
        }
        let (config, buffer) =
            (Configuration { grid, block, shared_memory: shared_memory as usize, stream }, packed(extra)?);
        launch(runtime, function, config, Arguments::Packed(buffer))
    })
}

/// Reads `extra`: tags that are each followed by a value, up to the tag for the end.
unsafe fn packed<'a>(mut extra: *const *const c_void) -> Result<&'a [u8]> {
    let (mut buffer, mut size): (*const u8, Option<usize>) = (std::ptr::null(), None);
    // SAFETY: the caller vouches for the list, and for the buffer and size that it points to.
    unsafe {
        loop {
            match *extra as usize {
                1 => buffer = (*extra.add(1)).cast(),
                2 => size = (*extra.add(1)).cast::<usize>().as_ref().copied(),
                // CUDA ends the list with 0.
                0 | 3 => break,
                tag => return invalid(format_args!("extra has the unknown tag {tag:#x}")),
            }
            extra = extra.add(2);
        }
        let size =
            size.or(buffer.is_null().then_some(0)).ok_or_else(|| null("the size of the argument buffer"))?;
        Ok(array(buffer, size, "the argument buffer")?)
    }
}

/// An error here makes the compiler's code skip the launch.
#[unsafe(no_mangle)]
pub extern "C" fn __hipPushCallConfiguration(
    grid: dim3,
    block: dim3,
    shared_memory: usize,
    stream: usize,
) -> Status {
    let depth = DEPTH.get();
    if depth == DEEPEST_NESTING {
        return call(|_| invalid("launches nest more than 16 deep"));
    }
    CONFIGURATIONS
        .with_borrow_mut(|stack| stack[depth] = Some(Configuration { grid, block, shared_memory, stream }));
    DEPTH.set(depth + 1);
    Status::Success
}

/// If no configuration was pushed, this gives an empty grid. The compiler's code ignores the status
/// and launches anyway, and an empty grid makes that launch fail.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __hipPopCallConfiguration(
    grid: *mut dim3,
    block: *mut dim3,
    shared_memory: *mut usize,
    stream: *mut usize,
) -> Status {
    DEPTH.set(DEPTH.get().saturating_sub(1));
    let popped = CONFIGURATIONS.with_borrow_mut(|stack| stack[DEPTH.get()].take());
    let config = popped.unwrap_or(Configuration {
        grid: dim3([0; 3]),
        block: dim3([0; 3]),
        shared_memory: 0,
        stream: 0,
    });
    // SAFETY: the compiler passes its own variables.
    unsafe {
        optional_output(grid, config.grid);
        optional_output(block, config.block);
        optional_output(shared_memory, config.shared_memory);
        optional_output(stream, config.stream);
    }
    popped.map_or_else(
        || call(|_| Err(Failure::new(Status::MissingConfiguration, "no <<<>>> came first"))),
        |_| Status::Success,
    )
}
