//! A kernel that is ready to launch on one device: its limits, its parameters and its objects.

use std::sync::{Arc, Mutex};

use super::Instance;
use super::block::Block;
use super::object::{KernelObject, set_block};
use crate::cl;
use crate::error::{Error, ErrorKind, Result};
use crate::program::{KernelLayout, Verified};
use crate::spirv::ArgumentKind;
use crate::spirv::conventions::{ABORT_FLAG, DEVICE_HEAP, Hidden, Parameter};
use crate::sync::lock;

/// What a built kernel needs and allows on one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attributes {
    /// The most work-items in a work-group.
    pub max_work_group_size: usize,
    /// The work-group memory that it declares, in bytes.
    pub local_memory: u64,
    /// The work-group memory that is left for its local arguments, in bytes.
    pub max_dynamic_local_memory: u64,
    /// The private memory of a work-item, in bytes.
    pub private_memory: u64,
    /// Whether it may follow pointers that are stored in memory, so that a launch must declare
    /// all live allocations to the driver.
    pub follows_pointers: bool,
    /// Whether it can call `abort`.
    pub can_abort: bool,
}

/// How a launch fills one parameter.
pub(super) type Slot = Parameter<Block>;

fn is_local(slot: &Slot) -> bool {
    slot.visible().is_some_and(|declared| declared.kind == ArgumentKind::Local)
}

pub(crate) struct Ready {
    /// Objects that no launch is using. There are as many in all as threads have launched at once.
    #[allow(clippy::vec_box, reason = "every launch moves one out and back")]
    objects: Mutex<Vec<Box<KernelObject>>>,
    pub(super) slots: Box<[Slot]>,
    /// How many arguments the host passes.
    pub(super) visible_count: usize,
    pub attributes: Attributes,
    pub(super) required_group: Option<[usize; 3]>,
    pub(super) runs_as_one_row: bool,
    /// What a local argument of no bytes gets. HIP allows none at all, and OpenCL does not.
    pub(super) empty_local: usize,
    program: Arc<Verified>,
    position: usize,
}

pub(super) fn unsupported(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NotSupported, message)
}

impl Ready {
    pub(super) fn new(instance: &Instance, index: usize) -> Result<Self> {
        let (program, position) = instance.programs.of_kernel(index)?;
        instance.programs.check_sound(index)?;
        let KernelLayout { parameters, needs, required_group, follows_pointers, fills_empty_local } =
            instance.programs.layout(index);
        let kernel = program.kernel(position)?;
        let local_memory = kernel.local_memory()?;
        let attributes = Attributes {
            follows_pointers: follows_pointers && instance.device.heap.is_supported(),
            can_abort: needs.abort_flag,
            max_work_group_size: kernel.max_group_size()?,
            local_memory,
            max_dynamic_local_memory: instance.device.target.info().local_memory.saturating_sub(local_memory),
            private_memory: kernel.private_memory()?,
        };
        if needs.variables {
            instance.variables()?;
        }
        if needs.abort_flag {
            block_of(instance, ABORT_FLAG)?;
        }
        if needs.device_heap {
            block_of(instance, DEVICE_HEAP)?;
            instance.variables()?.set_up_heap(instance)?;
        }
        let slots: Vec<Slot> =
            parameters.into_iter().map(|parameter| slot_of(instance, parameter)).collect::<Result<_>>()?;
        let locals = slots.iter().filter(|slot| is_local(slot)).count();
        // Drivers round each argument up, and keep some of the memory for themselves.
        let share = attributes.max_dynamic_local_memory as usize / (2 * locals.max(1));
        Ok(Self {
            objects: Mutex::new(vec![Box::new(KernelObject::new(kernel, slots.len()))]),
            visible_count: slots.iter().filter(|slot| !matches!(slot, Slot::Hidden(_))).count(),
            slots: slots.into(),
            attributes,
            required_group,
            runs_as_one_row: needs.one_row,
            empty_local: if fills_empty_local { share.max(1) } else { 1 },
            program: program.clone(),
            position,
        })
    }

    /// A new object, with its hidden arguments set, and its local ones as for no bytes.
    pub fn new_object(&self) -> Result<cl::Kernel> {
        let mut kernel = self.program.kernel(self.position)?;
        for (position, slot) in self.slots.iter().enumerate() {
            match slot {
                Slot::Hidden(block) => set_block(&mut kernel, position, block)?,
                _ if is_local(slot) => kernel.set_local(position as u32, self.empty_local)?,
                _ => {}
            }
        }
        Ok(kernel)
    }

    /// Lends `work` an object that no other thread has. No lock is held meanwhile.
    #[inline]
    pub(super) fn with_object<T>(&self, work: impl FnOnce(&mut KernelObject) -> Result<T>) -> Result<T> {
        let idle = lock(&self.objects).pop();
        let mut object = match idle {
            Some(object) => object,
            None => Box::new(KernelObject::new(self.new_object()?, self.slots.len())),
        };
        let outcome = work(&mut object);
        lock(&self.objects).push(object);
        outcome
    }
}

fn block_of(instance: &Instance, variable: &str) -> Result<Block> {
    match instance.variables()?.block(variable) {
        Ok(block) => Ok(block.clone()),
        Err(_) => Err(unsupported(format!(
            "it needs the variable {variable}, which the module gives no way to set up"
        ))),
    }
}

fn slot_of(instance: &Instance, parameter: Parameter) -> Result<Slot> {
    Ok(match parameter {
        Parameter::Direct(declared) => Slot::Direct(declared),
        Parameter::Widened(declared) => Slot::Widened(declared),
        Parameter::Spilled { value, alignment_is_known } => Slot::Spilled { value, alignment_is_known },
        Parameter::Hidden(Hidden::Variable(name)) => Slot::Hidden(block_of(instance, &name)?),
        Parameter::Hidden(Hidden::Table) => Slot::Hidden(instance.variables()?.table()?.clone()),
    })
}
