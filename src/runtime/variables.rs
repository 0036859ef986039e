//! Allocates a module's device variables, and has the helper kernels bind and fill them.

use std::collections::{HashMap, HashSet};

use opencl3::types::cl_mem;

use super::Instance;
use super::abort::AbortWatch;
use super::heap::Block;
use super::helper::{HelperArg, HelperRunner};
use crate::cl::{Buffer, Queue};
use crate::error::{Error, ErrorKind, Result};
use crate::program::Purpose;
use crate::spirv::conventions::{ABORT_FLAG, DEVICE_HEAP, Helpers, Scheme};
use crate::spirv::rewrite::{BIND_KERNEL, HostedVariable};

const LARGEST_ALIGNMENT: u64 = 1 << 20;

/// Where a device variable is. The address is of the loader's [`PointerKind`](crate::PointerKind)
/// if it has an allocator, and SVM otherwise. It is valid while the module is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    address: u64,
    size: usize,
    buffer: usize,
}

impl Variable {
    /// The address on the device.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The buffer that the allocator gave with it, or null.
    pub fn buffer(&self) -> cl_mem {
        self.buffer as cl_mem
    }
}

struct Storage {
    block: Block,
    size: usize,
    has_initialiser: bool,
}

/// The variables of one module on one device, in the order of its scheme.
#[derive(Default)]
pub(super) struct Variables {
    all: Vec<Storage>,
    named: HashMap<String, usize>,
    /// Present if one of them is the abort flag.
    pub abort: Option<AbortWatch>,
}

impl Instance {
    pub fn variable(&self, name: &str) -> Result<Variable> {
        // A failed module is the real cause, whatever the name.
        if !self.programs.plan.is_sliced() {
            self.programs.build_all(Purpose::Use)?;
        }
        let not_found =
            |kind: ErrorKind, why: &str| Err(Error::new(kind, format!("{name:?} cannot be found: {why}")));
        match &self.conventions().scheme {
            Scheme::Unexposed => not_found(
                ErrorKind::InvalidSymbol,
                "the module has no variable that the host can reach; for SPIR-V that is not from HIP, load it with expose_variables",
            ),
            Scheme::Unmovable(why) => not_found(
                ErrorKind::NotSupported,
                &format!("the host cannot reach the module's variables, because {why}"),
            ),
            Scheme::Helpers(_) | Scheme::Hosted(_) => {
                let Storage { block, size, .. } = self.variables()?.storage(name)?;
                Ok(Variable { address: block.address(), size: *size, buffer: block.buffer() as usize })
            }
        }
    }

    pub fn reset_variables(&self) -> Result<()> {
        let Some(variables) = self.variables_in_use() else { return Ok(()) };
        match &self.conventions().scheme {
            Scheme::Helpers(_) | Scheme::Hosted(_) => variables.initialise(self, &self.new_queue()?),
            _ if !self.spirv().has_state() => Ok(()),
            _ => Err(Error::new(
                ErrorKind::NotSupported,
                "its variables are not exposed, so they cannot be reset; load it again",
            )),
        }
    }

    /// A queue for the loader's own commands, which must not wait behind the caller's.
    pub(super) fn new_queue(&self) -> Result<Queue> {
        Ok(Queue::create(&self.device.target.context)?)
    }

    fn helper_named(&self, name: &str) -> Result<usize> {
        self.spirv().kernel_index(name).ok_or_else(|| missing_helper(name))
    }
}

fn missing_helper(name: &str) -> Error {
    Error::new(ErrorKind::InvalidImage, format!("the helper kernel {name} is missing; rebuild the module"))
}

impl Variables {
    pub fn new(instance: &Instance) -> Result<Self> {
        let mut variables = Self::default();
        let scheme = &instance.conventions().scheme;
        if matches!(scheme, Scheme::Unexposed | Scheme::Unmovable(_)) {
            return Ok(variables);
        }
        let queue = instance.new_queue()?;
        match scheme {
            Scheme::Hosted(hosted) => variables.allocate_hosted(instance, hosted)?,
            Scheme::Helpers(helpers) => variables.allocate_as_helpers_say(instance, &queue, helpers)?,
            Scheme::Unexposed | Scheme::Unmovable(_) => {}
        }
        variables.initialise(instance, &queue)?;
        if variables.named.contains_key(ABORT_FLAG) {
            variables.abort = Some(AbortWatch::new(&instance.device.target.context)?);
        }
        Ok(variables)
    }

    pub fn block(&self, name: &str) -> Result<&Block> {
        self.storage(name).map(|storage| &storage.block)
    }

    fn storage(&self, name: &str) -> Result<&Storage> {
        match self.named.get(name) {
            Some(&index) => Ok(&self.all[index]),
            None => Err(Error::new(
                ErrorKind::InvalidSymbol,
                format!("there is no variable {name:?}; the compiler may have removed it as unused"),
            )),
        }
    }

    fn add(&mut self, instance: &Instance, variable: &HostedVariable, has_initialiser: bool) -> Result<()> {
        let heap = &instance.device.heap;
        if !heap.is_supported() {
            let message = format!(
                "its variables need {:?} memory, which the device lacks; give the loader an allocator of a kind that it has",
                heap.kind
            );
            return Err(Error::new(ErrorKind::NotSupported, message));
        }
        let block = heap.allocate(variable.size, variable.alignment)?;
        if let Some(name) = &variable.name {
            self.named.insert(name.clone(), self.all.len());
        }
        self.all.push(Storage { block, size: variable.size, has_initialiser });
        Ok(())
    }

    fn allocate_hosted(&mut self, instance: &Instance, hosted: &[HostedVariable]) -> Result<()> {
        // The build comes first, so that no memory is taken for a module that fails.
        instance.programs.of_kernel(instance.helper_named(BIND_KERNEL)?)?;
        hosted.iter().try_for_each(|variable| self.add(instance, variable, true))
    }

    fn allocate_as_helpers_say(
        &mut self,
        instance: &Instance,
        queue: &Queue,
        helpers: &Helpers,
    ) -> Result<()> {
        let context = &instance.device.target.context;
        let runner = HelperRunner { instance, queue, reachable: Vec::new() };
        for variable in &helpers.variables {
            let mut answer = [[0; 8]; 3];
            let buffer = Buffer::holding(context, answer.as_flattened())?;
            runner.run(variable.info, HelperArg::Buffer(&buffer))?;
            buffer.read(context, queue, answer.as_flattened_mut())?;
            let [size, alignment, has_initialiser] = answer.map(u64::from_le_bytes);
            if size > isize::MAX as u64 || !alignment.is_power_of_two() || alignment > LARGEST_ALIGNMENT {
                let kernel = instance.spirv().kernels()[variable.info].name();
                let message = format!("{kernel} reports a size of {size} and an alignment of {alignment}");
                return Err(Error::new(ErrorKind::InvalidImage, message));
            }
            let name = Some(variable.name.clone());
            // The heap has an initialiser and no kernel to apply it.
            let has_initialiser = has_initialiser != 0 && variable.name != DEVICE_HEAP;
            let layout = HostedVariable { name, size: size as usize, alignment: alignment as usize };
            self.add(instance, &layout, has_initialiser)?;
        }
        Ok(())
    }

    fn initialise(&self, instance: &Instance, queue: &Queue) -> Result<()> {
        for storage in &self.all {
            storage.block.clear(queue)?;
        }
        // Only what the allocator lists is declared, because Intel refuses system memory there.
        let mut reachable: Vec<u64> = Vec::new();
        instance.device.heap.live(&mut reachable);
        let own: HashSet<u64> = self.all.iter().map(|storage| storage.block.start()).collect();
        reachable.retain(|address| own.contains(address));

        let runner = HelperRunner { instance, queue, reachable };
        if let Scheme::Helpers(helpers) = &instance.conventions().scheme {
            return self.run_helpers(&runner, helpers);
        }
        let table: Vec<u8> =
            self.all.iter().flat_map(|storage| storage.block.address().to_le_bytes()).collect();
        let table = Buffer::holding(&instance.device.target.context, &table)?;
        runner.run(instance.helper_named(BIND_KERNEL)?, HelperArg::Buffer(&table))
    }

    fn run_helpers(&self, runner: &HelperRunner<'_>, helpers: &Helpers) -> Result<()> {
        let variables = || helpers.variables.iter().zip(&self.all);
        // An initialiser may hold another variable's address, so all are bound first.
        for (variable, storage) in variables() {
            if let Some(bind) = variable.bind {
                runner.run(bind, HelperArg::Address(storage.block.address()))?;
            }
        }
        if let Some(init_all) = helpers.init_all {
            runner.run(init_all, HelperArg::None)?;
        } else {
            for (variable, storage) in variables().filter(|(_, storage)| storage.has_initialiser) {
                let init = variable
                    .init
                    .ok_or_else(|| missing_helper(&format!("that initialises {}", variable.name)))?;
                let takes_address = !runner.instance.spirv().kernels()[init].arguments().is_empty();
                runner.run(
                    init,
                    if takes_address { HelperArg::Address(storage.block.address()) } else { HelperArg::None },
                )?;
            }
        }
        match helpers.reset {
            Some(reset) => runner.run(reset, HelperArg::None),
            None => Ok(()),
        }
    }
}
