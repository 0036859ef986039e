//! A kernel that is ready to launch on one device, with its pool of kernel objects.

use std::sync::{Arc, Mutex};

use super::Launch;
use super::argument::{Arg, Arguments, Given};
use super::object::KernelObject;
use super::pool::{AllObjects, SharedObject, Unfinished};
use crate::cl::{self, Block, Event, Heap, Queue, Range};
use crate::loader::Attributes;
use crate::loader::build::{Purpose, Verified};
use crate::loader::conventions::{Parameter, Variables};
use crate::loader::module::Instance;
use crate::spirv::{Argument, ArgumentKind};
use crate::sync::lock;
use crate::{Error, ErrorKind, PointerKind, Result};

/// No device takes this many bytes of arguments, so the copies of larger ones need no room.
const MOST_VALUE_BYTES: usize = 1 << 16;
const SPILL_ALIGNMENT: usize = 128;

enum Slot {
    /// With the place of its copy among the object's values.
    Direct(Argument, usize),
    Widened(Argument, usize),
    /// With its place in the launch's spill memory.
    Spilled {
        value: Argument,
        alignment_is_known: bool,
        offset: usize,
    },
    Variable(u64),
}

pub(crate) struct Ready {
    /// The object that a lone launcher always gets. Racing threads take from `others`.
    first: SharedObject,
    others: Mutex<Vec<SharedObject>>,
    all_objects: Arc<AllObjects>,
    slots: Box<[Slot]>,
    visible_count: usize,
    value_bytes: usize,
    spill_bytes: usize,
    pub attributes: Attributes,
    required_group: Option<[usize; 3]>,
    indirect_access: bool,
    /// The name of the flag to read after each launch.
    abort_flag: Option<&'static str>,
    variables: Option<Arc<Variables>>,
    /// For the loader's own copies, which must not wait behind the caller's work.
    service: Option<Queue>,
    program: Arc<Verified>,
    position: usize,
    heap: Arc<Heap>,
    context: Arc<cl::Context>,
}

fn unsupported(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NotSupported, message)
}

impl Ready {
    pub fn new(instance: Instance<'_>, index: usize) -> Result<Self> {
        let (program, position) = instance.program_of(index, Purpose::Use)?;
        let (spirv, conventions) = (&instance.prepared.spirv, &instance.prepared.conventions);
        let (declared, needs, open) =
            (&spirv.kernels()[index], conventions.needs(index), instance.device.open()?);
        if needs.device_heap {
            return Err(unsupported(
                "it uses the device heap (malloc in device code), which is not served; allocate on the host",
            ));
        }
        let kernel = program.kernel(position)?;
        let local_memory = kernel.local_memory()?;
        let attributes = Attributes {
            max_work_group_size: kernel.max_group_size()?,
            local_memory,
            max_dynamic_local_memory: instance.device.info().local_memory.saturating_sub(local_memory),
            private_memory: kernel.private_memory()?,
        };
        if let Some(wanted) =
            declared.subgroup_size().filter(|_| needs.subgroups && instance.plan.dropped_subgroup_sizes())
        {
            let found = kernel.subgroup_size(attributes.max_work_group_size)?;
            if found != Some(wanted as usize) {
                let found = found
                    .map_or_else(|| "does not say what it gives".to_owned(), |size| format!("gives {size}"));
                return Err(unsupported(format!(
                    "its warp functions need a subgroup size of {wanted}, and the device {found}; compile for the device's warp size"
                )));
            }
        }
        let variables = needs.variables.then(|| Variables::of(instance).cloned()).transpose()?;
        let address_of = |name: &str| match variables.as_ref().map(|variables| variables.block(name)) {
            Some(Ok(block)) => Ok(block.address()),
            _ => Err(unsupported(format!(
                "it needs the variable {name}, which the module gives no way to set up"
            ))),
        };
        needs.abort_flag.map(address_of).transpose()?;

        let (mut value_bytes, mut spill_bytes): (usize, usize) = (0, 0);
        let mut slots: Vec<Slot> = Vec::new();
        let mut room_for = |size: usize| {
            let end = value_bytes.saturating_add(size).min(MOST_VALUE_BYTES);
            std::mem::replace(&mut value_bytes, end)
        };
        for parameter in conventions.parameters(spirv, index) {
            slots.push(match parameter {
                Parameter::Direct(argument) => {
                    let size = if argument.kind == ArgumentKind::Value { argument.size } else { 0 };
                    Slot::Direct(argument, room_for(size))
                }
                Parameter::Widened(argument) => Slot::Widened(argument, room_for(4)),
                Parameter::Spilled { value, alignment_is_known } => {
                    let offset = spill_bytes.next_multiple_of(SPILL_ALIGNMENT);
                    spill_bytes = offset.saturating_add(value.size).min(isize::MAX as usize);
                    Slot::Spilled { value, alignment_is_known, offset }
                }
                Parameter::Hidden(name) => Slot::Variable(address_of(&name)?),
            });
        }
        if spill_bytes > 0 && !open.heap.is_supported() {
            return Err(unsupported(format!(
                "its spilled arguments need {:?} memory, which the device lacks",
                open.heap.kind
            )));
        }
        Ok(Self {
            first: open.objects.add(KernelObject::new(kernel, slots.len(), value_bytes)),
            all_objects: open.objects.clone(),
            others: Mutex::default(),
            visible_count: slots.iter().filter(|slot| !matches!(slot, Slot::Variable(_))).count(),
            slots: slots.into(),
            value_bytes,
            spill_bytes,
            attributes,
            required_group: declared.work_group_size().map(|size| size.map(|axis| axis as usize)),
            indirect_access: conventions.indirect_access && open.heap.is_supported(),
            abort_flag: needs.abort_flag,
            variables,
            service: (spill_bytes > 0 || needs.abort_flag.is_some())
                .then(|| Queue::create(&open.context))
                .transpose()?,
            program: program.clone(),
            position,
            heap: open.heap.clone(),
            context: open.context.clone(),
        })
    }

    pub fn new_object(&self) -> Result<cl::Kernel> {
        Ok(self.program.kernel(self.position)?)
    }

    /// Hands over what tells when this kernel's launches are over, withdraws its spill memory, and
    /// says whether it has any.
    pub fn retire(&self, unfinished: &mut Unfinished) -> bool {
        for object in lock(&self.others).iter().chain([&self.first]) {
            let mut object = object.lock();
            unfinished.queues.append(&mut object.queues);
            unfinished.markers.append(&mut object.markers);
            object.spills.iter().for_each(|(block, _)| block.withdraw());
        }
        self.spill_bytes > 0
    }

    /// # Safety
    /// As for [`Kernel::launch`](crate::Kernel::launch).
    #[inline]
    pub(super) unsafe fn launch<'a>(
        &self,
        launch: &Launch<'_>,
        arguments: impl Arguments<'a>,
        event: Option<&mut Option<Event>>,
    ) -> Result<()> {
        arguments.check_count(self.visible_count)?;
        self.check_local_memory(0)?;
        let required: Range;
        let range = match (&launch.range.local, &self.required_group) {
            (None, &local @ Some(_)) => {
                required = Range { local, ..launch.range };
                &required
            }
            _ => &launch.range,
        };
        self.check_range(range)?;
        let _turn = self.abort_flag.and(self.variables.as_ref()).map(|variables| lock(&variables.abort_turn));
        let mut own: Option<Event> = None;
        let mut event = event.or(self.service.is_some().then_some(&mut own));
        match self.first.try_lock() {
            Some(mut object) => {
                // SAFETY: the caller vouches for the launch.
                unsafe { self.enqueue(&mut object, launch, range, arguments, event.as_deref_mut()) }?
            }
            None => {
                let spare = lock(&self.others).pop();
                let fresh = || {
                    let object = KernelObject::new(self.new_object()?, self.slots.len(), self.value_bytes);
                    Ok::<_, Error>(self.all_objects.add(object))
                };
                let object = spare.map_or_else(fresh, Ok)?;
                // SAFETY: as above.
                let outcome = unsafe {
                    self.enqueue(&mut object.lock(), launch, range, arguments, event.as_deref_mut())
                };
                lock(&self.others).push(object);
                outcome?
            }
        }
        if let (Some(flag), Some(Some(event))) = (self.abort_flag, event) {
            self.check_abort(flag, event)?;
        }
        Ok(())
    }

    #[inline]
    fn check_range(&self, range: &Range) -> Result<()> {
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
        let (most, shape) = (self.attributes.max_work_group_size, &self.context.device.info.max_group_shape);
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

    #[inline]
    unsafe fn enqueue<'a>(
        &self,
        object: &mut KernelObject,
        launch: &Launch<'_>,
        range: &Range,
        mut arguments: impl Arguments<'a>,
        event: Option<&mut Option<Event>>,
    ) -> Result<()> {
        let spill = (self.spill_bytes > 0).then(|| self.spill_memory(object)).transpose()?;
        let (mut position, mut local_bytes): (usize, u64) = (0, 0);
        for (index, slot) in self.slots.iter().enumerate() {
            let widened: u32;
            let (given, value_at, epoch) = match slot {
                Slot::Widened(declared, value_at) => {
                    widened = arguments.next(position, declared, true)?.widen();
                    (Arg::value(&widened).0, *value_at, None)
                }
                Slot::Direct(declared, value_at) => {
                    (arguments.next(position, declared, true)?, *value_at, launch.epoch)
                }
                Slot::Spilled { value, alignment_is_known, offset } => {
                    let given = arguments.next(position, value, *alignment_is_known)?;
                    (self.spill(spill.as_ref(), *offset, given)?, 0, None)
                }
                // A variable keeps its address for as long as this object lives.
                Slot::Variable(address) => (Given::Pointer(self.heap.kind, *address), 0, Some(0)),
            };
            position += 1;
            if let Given::Local(bytes) = given {
                local_bytes = self.check_local_memory(local_bytes.saturating_add(bytes as u64))?;
            }
            object
                .set(&self.context, index, value_at, given, epoch)
                .map_err(|error| self.refused(error, given))?;
        }
        if self.indirect_access {
            object.declare_reachable(&self.heap, launch.epoch).map_err(Error::at_launch)?;
        }
        object.track(&self.context, launch.queue).map_err(Error::at_launch)?;
        // SAFETY: every argument is set, and the caller vouches for the rest.
        let made = unsafe { object.kernel.enqueue(launch.queue, range, launch.after, event.is_some()) }
            .map_err(Error::at_launch)?;
        if let (Some(block), Some(event)) = (spill, &made) {
            match event.share() {
                Ok(shared) => object.spills.push_back((block, shared)),
                Err(_) => _ = event.wait(),
            }
        }
        if let Some(event) = event {
            *event = made;
        }
        Ok(())
    }

    /// Some drivers take any size, and crash when the kernel runs.
    #[inline]
    fn check_local_memory(&self, bytes: u64) -> Result<u64> {
        #[cold]
        fn refuse(total: u64, most: u64) -> Error {
            Error::new(
                ErrorKind::LaunchOutOfResources,
                format!("it needs {total} bytes of local memory, and the device has {most}"),
            )
        }
        let (total, most) =
            (bytes.saturating_add(self.attributes.local_memory), self.context.device.info.local_memory);
        if total <= most { Ok(bytes) } else { Err(refuse(total, most)) }
    }

    #[cold]
    fn refused(&self, error: cl::ClError, given: Given<'_>) -> Error {
        match given {
            Given::Pointer(kind, _) if !self.context.supports(kind) => unsupported(match kind {
                PointerKind::Svm => "the device has no shared virtual memory; pass a buffer",
                PointerKind::Usm => "the device lacks cl_intel_unified_shared_memory; pass a buffer",
                PointerKind::DeviceAddress => "the device lacks cl_ext_buffer_device_address; pass a buffer",
            }),
            _ => Error::at_launch(error),
        }
    }

    /// The memory of the oldest launch if that is over, and else more.
    #[cold]
    fn spill_memory(&self, object: &mut KernelObject) -> Result<Block> {
        let is_free = object.spills.front().is_some_and(|(_, event)| event.is_over());
        match is_free.then(|| object.spills.pop_front()).flatten() {
            Some((block, _)) => Ok(block),
            None => Ok(self.heap.allocate(self.spill_bytes, SPILL_ALIGNMENT)?),
        }
    }

    #[cold]
    fn spill<'a>(&self, block: Option<&Block>, offset: usize, given: Given<'a>) -> Result<Given<'a>> {
        let (Some(block), Some(queue), Given::Value(bytes)) = (block, &self.service, given) else {
            return Err(Error::new(ErrorKind::InvalidValue, "a spilled argument must be a value"));
        };
        // SAFETY: the bytes are borrowed for this launch.
        unsafe { block.write_raw(queue, offset, bytes.start, bytes.size) }.map_err(Error::at_launch)?;
        Ok(Given::Pointer(self.heap.kind, block.address() + offset as u64))
    }

    #[cold]
    fn check_abort(&self, flag: &str, launch: &Event) -> Result<()> {
        let (Some(variables), Some(queue)) = (&self.variables, &self.service) else { return Ok(()) };
        let (flag, mut value) = (variables.block(flag)?, [0; 4]);
        launch.wait().and_then(|()| flag.read(queue, &mut value)).map_err(Error::at_launch)?;
        if value == [0; 4] {
            return Ok(());
        }
        flag.write(queue, 0, &[0; 4]).map_err(Error::at_launch)?;
        Err(Error::new(ErrorKind::LaunchFailure, "the kernel called abort(), or failed an assert"))
    }
}
