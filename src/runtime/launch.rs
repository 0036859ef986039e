//! Checks a launch, sets its arguments and queues it.

use opencl3::types::cl_event;

use super::abort::Verdict;
use super::argument::{Arg, Arguments, Given};
use super::object::KernelObject;
use super::ready::{Ready, Slot, unsupported};
use super::{Instance, OpenDevice};
use crate::cl::{Borrowed, Buffer, ClError, DeviceInfo, Event, PointerKind, Range};
use crate::error::{Error, ErrorKind, Result};
use crate::spirv::conventions::ABORT_FLAG;

/// Where and over what a kernel runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dispatch<'a> {
    pub queue: Borrowed<'a>,
    pub range: Range,
    pub after: &'a [cl_event],
    /// See [`Launch::memory_epoch`](crate::Launch::memory_epoch).
    pub epoch: Option<u64>,
    pub waits_for_abort: bool,
}

impl Ready {
    /// Returns the kernel's event if `wants_event` is set.
    ///
    /// # Safety
    /// As for [`Kernel::launch`](crate::Kernel::launch).
    #[inline]
    pub unsafe fn launch<'a>(
        &self,
        instance: &Instance,
        dispatch: &Dispatch<'_>,
        arguments: impl Arguments<'a>,
        wants_event: bool,
    ) -> Result<Option<Event>> {
        let device = &*instance.device;
        arguments.check_count(self.visible_count)?;
        self.check_local_memory(device.target.info(), 0)?;
        let required: Range;
        let range = if dispatch.range.local.is_none() && self.required_group.is_some() {
            required = Range { local: self.required_group, ..dispatch.range };
            &required
        } else {
            &dispatch.range
        };
        self.check_range(device.target.info(), range)?;
        let row: Range;
        let range = if self.runs_as_one_row {
            row = as_one_row(range)?;
            &row
        } else {
            range
        };

        let period = device.retirement.begin_command(dispatch.queue).map_err(Error::at_launch)?;
        let (event, verdict) = self.with_object(|object| {
            // The driver keeps these buffers for as long as the kernel needs them.
            let mut spills: Vec<Buffer> = Vec::new();
            self.set_arguments(device, object, arguments, dispatch.epoch, &mut spills)?;
            if self.declares_memory(object) {
                object.declare_reachable(&device.heap, dispatch.epoch).map_err(Error::at_launch)?;
            }
            let mut enqueue = |after: &[cl_event], with_event: bool| {
                // SAFETY: every argument is set, and the caller vouches for the rest.
                unsafe { object.kernel.enqueue(dispatch.queue, range, after, with_event) }
                    .map_err(Error::at_launch)
            };
            if !self.attributes.can_abort || !dispatch.waits_for_abort {
                return Ok((enqueue(dispatch.after, wants_event)?, None));
            }
            let (event, verdict) = launch_watched(instance, dispatch, enqueue)?;
            Ok((wants_event.then_some(event), Some(verdict)))
        })?;
        drop(period);
        if let Some(verdict) = verdict {
            verdict.wait()?;
        }
        Ok(event)
    }

    /// Whether a launch must tell the driver of every live allocation.
    #[inline]
    fn declares_memory(&self, object: &KernelObject) -> bool {
        self.attributes.follows_pointers || object.had_stray_pointer
    }

    #[inline]
    fn set_arguments<'a>(
        &self,
        device: &OpenDevice,
        object: &mut KernelObject,
        mut arguments: impl Arguments<'a>,
        epoch: Option<u64>,
        spills: &mut Vec<Buffer>,
    ) -> Result<()> {
        let context = &device.target.context;
        let mut local_bytes: u64 = 0;
        // Hidden arguments come last, so a visible one has the same position for host and driver.
        for (position, slot) in self.slots.iter().enumerate() {
            let widened: u32;
            let (mut given, is_number, epoch) = match slot {
                Slot::Direct(declared) => {
                    (arguments.next(position, declared, true)?, declared.is_number, epoch)
                }
                Slot::Widened(declared) => {
                    widened = arguments.next(position, declared, true)?.as_number().unwrap_or(0) as u32;
                    (Arg::value(&widened).0, true, None)
                }
                // A block keeps its address for as long as the object lives.
                Slot::Hidden(block) => (block.as_argument(), false, Some(0)),
                Slot::Spilled { value, alignment_is_known } => {
                    let given = arguments.next(position, value, *alignment_is_known)?;
                    spills.push(spill(device, object, position, given)?);
                    continue;
                }
            };
            if let Given::Local(bytes) = &mut given {
                local_bytes = local_bytes.saturating_add(*bytes as u64);
                self.check_local_memory(device.target.info(), local_bytes)?;
                if *bytes == 0 {
                    *bytes = self.empty_local;
                }
            }
            if let Given::Pointer(PointerKind::DeviceAddress, address) = given
                && !self.declares_memory(object)
            {
                object.had_stray_pointer = device.heap.memory.is_stray(address);
            }
            object
                .set(context, position, is_number, given, epoch)
                .map_err(|error| refused(device, error, given))?;
        }
        Ok(())
    }

    #[inline]
    fn check_range(&self, device: &DeviceInfo, range: &Range) -> Result<()> {
        #[cold]
        fn refuse(message: String) -> Result<()> {
            Err(Error::new(ErrorKind::InvalidConfiguration, message))
        }
        let product = |sizes: &[usize; 3]| {
            sizes.iter().try_fold(1usize, |total, &size| total.checked_mul(size)).filter(|&total| total > 0)
        };
        if product(&range.global).is_none() {
            return refuse(format!(
                "the global size {:?} is empty, or too large to count; an axis that is not used must be 1",
                range.global
            ));
        }
        let Some(local) = &range.local else { return Ok(()) };
        let (most, shape) = (self.attributes.max_work_group_size, &device.max_group_shape);
        if product(local).is_none_or(|total| total > most)
            || local.iter().zip(shape).any(|(size, limit)| size > limit)
        {
            return refuse(format!(
                "the work-group size {local:?} must hold 1 to {most} work-items, within {shape:?}"
            ));
        }
        match self.required_group {
            Some(required) if required != *local => {
                refuse(format!("the kernel requires the work-group size {required:?}, not {local:?}"))
            }
            _ => Ok(()),
        }
    }

    /// Some drivers take any size, and crash when the kernel runs.
    #[inline]
    fn check_local_memory(&self, device: &DeviceInfo, dynamic_bytes: u64) -> Result<()> {
        #[cold]
        fn refuse(total: u64, most: u64) -> Result<()> {
            let message = format!("it needs {total} bytes of local memory, and the device has {most}");
            Err(Error::new(ErrorKind::LaunchOutOfResources, message))
        }
        let total = dynamic_bytes.saturating_add(self.attributes.local_memory);
        if total <= device.local_memory { Ok(()) } else { refuse(total, device.local_memory) }
    }
}

/// A warp runs on from one row of its block to the next, and some drivers' subgroups do not.
fn as_one_row(range: &Range) -> Result<Range> {
    let Some(block) = range.local.filter(|block| block[1] * block[2] > 1) else {
        return Ok(Range { offset: None, ..*range });
    };
    if range.global.iter().zip(block).any(|(all, one)| all % one != 0) {
        let message = "a kernel with warp functions needs a global size that is whole work-groups";
        return Err(Error::new(ErrorKind::InvalidConfiguration, message));
    }
    let ([x, y, z], rows) = (range.global, block[1] * block[2]);
    let (global, local) = ([x * rows, y / block[1], z / block[2]], [block[0] * rows, 1, 1]);
    Ok(Range { dimensions: 3, offset: Some(block), global, local: Some(local) })
}

/// Queues a kernel that can abort, with the commands that tell whether it did.
#[cold]
fn launch_watched(
    instance: &Instance,
    dispatch: &Dispatch<'_>,
    enqueue: impl FnOnce(&[cl_event], bool) -> Result<Option<Event>>,
) -> Result<(Event, Verdict)> {
    let variables = instance.variables()?;
    let no_event = || Error::new(ErrorKind::LaunchFailure, "the driver gave no event");
    let watch = variables.abort.as_ref().ok_or_else(|| unsupported("the module has no abort flag"))?;
    let (context, flag) = (&instance.device.target.context, variables.block(ABORT_FLAG)?);
    watch.launch(context, flag, dispatch, |after| enqueue(after, true)?.ok_or_else(no_event))
}

/// Copies a value into a new buffer, and passes that in its place.
#[cold]
fn spill(
    device: &OpenDevice,
    object: &mut KernelObject,
    position: usize,
    given: Given<'_>,
) -> Result<Buffer> {
    let Given::Value(bytes) = given else {
        return Err(Error::new(ErrorKind::InvalidValue, "a spilled argument must be a value"));
    };
    // SAFETY: the bytes are borrowed for this launch.
    let buffer = unsafe { Buffer::holding_raw(&device.target.context, bytes.start, bytes.size) };
    let buffer = buffer.map_err(Error::at_launch)?;
    object.kernel.set_handle(position as u32, buffer.borrow()).map_err(Error::at_launch)?;
    Ok(buffer)
}

#[cold]
fn refused(device: &OpenDevice, error: ClError, given: Given<'_>) -> Error {
    match given {
        Given::Pointer(kind, _) if !device.target.context.supports(kind) => unsupported(match kind {
            PointerKind::Svm => "the device has no shared virtual memory; pass a buffer",
            PointerKind::Usm => "the device lacks cl_intel_unified_shared_memory; pass a buffer",
            PointerKind::DeviceAddress | PointerKind::Probed => {
                "the device lacks cl_ext_buffer_device_address; pass a buffer"
            }
        }),
        _ => Error::at_launch(error),
    }
}
