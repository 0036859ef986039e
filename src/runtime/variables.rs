//! Allocates a module's device variables, and has the helper kernels bind and fill them.

use std::collections::{HashMap, HashSet};

use opencl3::types::cl_mem;

use super::Instance;
use super::abort::AbortWatch;
use super::block::Block;
use super::helper::{HelperArg, HelperRunner};
use crate::cl::{Buffer, Kernel, Queue};
use crate::error::{Error, ErrorKind, Result};
use crate::program::{BuildMode, Hosting, Purpose};
use crate::spirv::conventions::{ABORT_FLAG, DEVICE_HEAP, Exposure, Helpers};
use crate::spirv::rewrite::{BIND_KERNEL, HostedVariable, Initial, Route, Table};

const LARGEST_ALIGNMENT: u64 = 1 << 20;

/// Where a device variable is. The address is of the loader's [`PointerKind`](crate::PointerKind)
/// if it has an allocator, and SVM otherwise. It is valid while the module is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    address: u64,
    size: usize,
    buffer: usize,
    offset: usize,
}

impl Variable {
    /// The address on the device. It is 0 on one that has only buffers.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Where it starts in its [buffer](Self::buffer).
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The buffer that it is in, or null: the allocator's, or the loader's on a device that has only buffers.
    pub fn buffer(&self) -> cl_mem {
        self.buffer as cl_mem
    }
}

#[derive(Clone)]
struct Storage {
    block: Block,
    /// A block is never empty, and a variable may be.
    size: usize,
}

/// The variables of one module on one device.
#[derive(Default)]
pub(super) struct Variables {
    /// The program-scope variables that were moved, in the order of their slots or their table.
    hosted: Vec<Block>,
    pub table: Option<Block>,
    /// The storage of chipStar's variables in their helpers' order, and whether each has an initialiser.
    described: Vec<(Block, bool)>,
    named: HashMap<String, Storage>,
    /// Present if one of them is the abort flag.
    pub abort: Option<AbortWatch>,
}

impl Instance {
    pub fn variable(&self, name: &str) -> Result<Variable> {
        // A failed module is the real cause, whatever the name.
        if self.programs.plan.mode != BuildMode::Kernel {
            self.programs.build_all(Purpose::Use)?;
        }
        let not_found =
            |kind: ErrorKind, why: &str| Err(Error::new(kind, format!("{name:?} cannot be found: {why}")));
        match (&self.conventions().exposure, self.hosting()) {
            (Exposure::None, _) | (Exposure::ByMoving, Hosting::None) => not_found(
                ErrorKind::InvalidSymbol,
                "the module has no variable that the host can reach; for SPIR-V that is not from HIP, load it with expose_variables",
            ),
            (_, Hosting::Unmovable(why)) => not_found(
                ErrorKind::NotSupported,
                &format!("the host cannot reach the module's variables, because {why}"),
            ),
            _ => {
                let Storage { block, size } = self.variables()?.storage(name)?;
                let address = if block.allocation_start().is_some() { block.address } else { 0 };
                Ok(Variable { address, size: *size, buffer: block.buffer() as usize, offset: block.offset })
            }
        }
    }

    pub fn reset_variables(&self) -> Result<()> {
        let Some(variables) = self.variables_in_use() else { return Ok(()) };
        if self.has_host_storage() {
            let queue = self.new_queue()?;
            variables.initialise_hosted(self, &queue)?;
            variables.initialise_described(self, &queue)
        } else if self.spirv().has_state() {
            let message = "its variables are not exposed, so they cannot be reset; load it again";
            Err(Error::new(ErrorKind::NotSupported, message))
        } else {
            Ok(())
        }
    }

    fn has_host_storage(&self) -> bool {
        self.helpers().is_some() || matches!(self.hosting(), Hosting::Slots { .. } | Hosting::Table(_))
    }

    fn helpers(&self) -> Option<&Helpers> {
        match &self.conventions().exposure {
            Exposure::Helpers(helpers) => Some(helpers),
            Exposure::None | Exposure::ByMoving => None,
        }
    }

    fn allocate(&self, size: usize, alignment: usize) -> Result<Block> {
        let heap = &self.device.heap;
        if !heap.is_supported() {
            let message = format!(
                "its variables need {:?} memory, which the device lacks; give the loader an allocator of a kind that it has",
                heap.kind
            );
            return Err(Error::new(ErrorKind::NotSupported, message));
        }
        Ok(heap.allocate(size, alignment)?)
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
        if !instance.has_host_storage() {
            return Ok(variables);
        }
        let queue = instance.new_queue()?;
        match instance.hosting() {
            Hosting::Slots { variables: hosted, .. } => variables.allocate_for_slots(instance, hosted)?,
            Hosting::Table(table) => variables.allocate_for_table(instance, table)?,
            Hosting::None | Hosting::Unmovable(_) => {}
        }
        // chipStar's helpers keep addresses in program-scope variables, so those come first.
        variables.initialise_hosted(instance, &queue)?;
        variables.allocate_described(instance, &queue)?;
        variables.initialise_described(instance, &queue)?;
        if variables.named.contains_key(ABORT_FLAG) {
            variables.abort = Some(AbortWatch::new(&instance.device.target.context)?);
        }
        Ok(variables)
    }

    pub fn block(&self, name: &str) -> Result<&Block> {
        self.storage(name).map(|storage| &storage.block)
    }

    fn storage(&self, name: &str) -> Result<&Storage> {
        self.named.get(name).ok_or_else(|| {
            let message =
                format!("there is no variable {name:?}; the compiler may have removed it as unused");
            Error::new(ErrorKind::InvalidSymbol, message)
        })
    }

    fn add_hosted(&mut self, variable: &HostedVariable, block: Block) {
        if let Some(name) = &variable.name {
            self.named.insert(name.clone(), Storage { block: block.clone(), size: variable.size });
        }
        self.hosted.push(block);
    }

    fn allocate_for_slots(&mut self, instance: &Instance, hosted: &[HostedVariable]) -> Result<()> {
        // The build comes first, so that no memory is taken for a module that fails.
        instance.programs.of_kernel(instance.helper_named(BIND_KERNEL)?)?;
        for variable in hosted {
            self.add_hosted(variable, instance.allocate(variable.size, variable.alignment)?);
        }
        Ok(())
    }

    fn allocate_for_table(&mut self, instance: &Instance, table: &Table) -> Result<()> {
        let mut layouts = vec![(table.variables.len() * size_of::<u64>(), align_of::<u64>())];
        layouts.extend(table.variables.iter().map(|(variable, _)| (variable.size, variable.alignment)));
        let blocks: Vec<Block> = if instance.device.heap.is_supported() || table.route == Route::Slot {
            layouts
                .into_iter()
                .map(|(size, alignment)| instance.allocate(size, alignment))
                .collect::<Result<_>>()?
        } else if table.variables.iter().all(|(_, initial)| initial.addresses.is_empty()) {
            Block::in_one_buffer(&instance.device.target.context, &layouts)?
        } else {
            let message =
                "one of its variables holds an address, and on a device that has only buffers none is known";
            return Err(Error::new(ErrorKind::NotSupported, message));
        };
        let mut blocks = blocks.into_iter();
        self.table = blocks.next();
        for ((variable, _), block) in table.variables.iter().zip(blocks) {
            self.add_hosted(variable, block);
        }
        Ok(())
    }

    fn initialise_hosted(&self, instance: &Instance, queue: &Queue) -> Result<()> {
        let as_bytes = |start: u64| -> Vec<u8> {
            self.hosted.iter().flat_map(|block| block.address.wrapping_sub(start).to_le_bytes()).collect()
        };
        match (instance.hosting(), &self.table) {
            (Hosting::Slots { .. }, _) => {
                self.hosted.iter().try_for_each(|block| block.clear(queue))?;
                let addresses = Buffer::holding(&instance.device.target.context, &as_bytes(0))?;
                self.runner(instance, queue)
                    .run(instance.helper_named(BIND_KERNEL)?, HelperArg::Buffer(&addresses))
            }
            (Hosting::Table(table), Some(table_block)) => {
                for (block, (_, initial)) in self.hosted.iter().zip(&table.variables) {
                    self.write_initial(queue, block, initial)?;
                }
                table_block.write(queue, 0, &as_bytes(table_block.address))?;
                if table.route == Route::Argument {
                    // A blocking write only frees its source. Other queues see it once it is over.
                    return Ok(queue.finish()?);
                }
                self.runner(instance, queue)
                    .run(instance.helper_named(BIND_KERNEL)?, HelperArg::Address(table_block.address))
            }
            _ => Ok(()),
        }
    }

    /// Runs a kernel that keeps the table's address in a slot of its own program.
    pub fn bind_table(&self, instance: &Instance, bind: Kernel) -> Result<()> {
        let (queue, address) = (instance.new_queue()?, self.table.as_ref().map_or(0, |table| table.address));
        self.runner(instance, &queue).run_object(bind, HelperArg::Address(address), false)
    }

    fn write_initial(&self, queue: &Queue, block: &Block, initial: &Initial) -> Result<()> {
        let is_all_given = matches!(&initial.runs[..], [(0, bytes)] if bytes.len() == block.size);
        if !is_all_given {
            block.clear(queue)?;
        }
        for (offset, bytes) in &initial.runs {
            block.write(queue, *offset, bytes)?;
        }
        for address in &initial.addresses {
            let value = self.hosted[address.variable].address.wrapping_add(address.displacement);
            block.write(queue, address.offset, &value.to_le_bytes())?;
        }
        Ok(())
    }

    fn runner<'a>(&'a self, instance: &'a Instance, queue: &'a Queue) -> HelperRunner<'a> {
        let blocks = self.hosted.iter().chain(self.described.iter().map(|(block, _)| block));
        let own: HashSet<u64> = blocks.filter_map(Block::allocation_start).collect();
        // Only what the allocator lists is declared, because Intel refuses system memory there.
        let mut reachable: Vec<u64> = Vec::new();
        instance.device.heap.live(&mut reachable);
        reachable.retain(|address| own.contains(address));
        HelperRunner { instance, queue, reachable, table: self.table.as_ref() }
    }

    fn allocate_described(&mut self, instance: &Instance, queue: &Queue) -> Result<()> {
        let Some(helpers) = instance.helpers() else { return Ok(()) };
        let (context, runner) = (&instance.device.target.context, self.runner(instance, queue));
        let mut answers: Vec<[u64; 3]> = Vec::new();
        for variable in &helpers.variables {
            let mut answer = [[0; 8]; 3];
            let buffer = Buffer::holding(context, answer.as_flattened())?;
            runner.run(variable.info, HelperArg::Buffer(&buffer))?;
            buffer.read(context, queue, answer.as_flattened_mut())?;
            answers.push(answer.map(u64::from_le_bytes));
        }
        for (variable, [size, alignment, has_initialiser]) in helpers.variables.iter().zip(answers) {
            if size > isize::MAX as u64 || !alignment.is_power_of_two() || alignment > LARGEST_ALIGNMENT {
                let kernel = instance.spirv().kernels()[variable.info].name();
                let message = format!("{kernel} reports a size of {size} and an alignment of {alignment}");
                return Err(Error::new(ErrorKind::InvalidImage, message));
            }
            let block = instance.allocate(size as usize, alignment as usize)?;
            self.named.insert(variable.name.clone(), Storage { block: block.clone(), size: size as usize });
            // The heap has an initialiser and no kernel to apply it.
            self.described.push((block, has_initialiser != 0 && variable.name != DEVICE_HEAP));
        }
        Ok(())
    }

    fn initialise_described(&self, instance: &Instance, queue: &Queue) -> Result<()> {
        let Some(helpers) = instance.helpers() else { return Ok(()) };
        let runner = self.runner(instance, queue);
        let variables = || helpers.variables.iter().zip(&self.described);
        // An initialiser may hold another variable's address, so all are bound first.
        for (variable, (block, _)) in variables() {
            block.clear(queue)?;
            for &bind in &variable.bind {
                runner.run(bind, HelperArg::Address(block.address))?;
            }
        }
        for (variable, (block, _)) in variables().filter(|(_, (_, has_initialiser))| *has_initialiser) {
            match variable.init {
                Some(init) if instance.spirv().kernels()[init].arguments().is_empty() => {
                    runner.run(init, HelperArg::None)?
                }
                Some(init) => runner.run(init, HelperArg::Address(block.address))?,
                None if helpers.init_all.is_empty() => {
                    return Err(missing_helper(&format!("that initialises {}", variable.name)));
                }
                None => {}
            }
        }
        helpers
            .init_all
            .iter()
            .chain(&helpers.reset)
            .try_for_each(|&kernel| runner.run(kernel, HelperArg::None))
    }
}
