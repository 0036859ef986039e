//! Allocates a module's device variables, and has the helper kernels bind and fill them.

mod described;

use std::collections::{HashMap, HashSet};

use opencl3::types::cl_mem;

use described::Description;

use super::Instance;
use super::abort::AbortWatch;
use super::block::Block;
use super::helper::{HelperArg, HelperRunner};
use crate::cl::{Kernel, Queue};
use crate::error::{Error, ErrorKind, Result};
use crate::program::Remembered;
use crate::spirv::conventions::{ABORT_FLAG, Helpers};
use crate::spirv::variables::{Initial, Route, Table};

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
    /// The program-scope variables that were moved, in the order of their table.
    hosted: Vec<Block>,
    table: Option<Block>,
    /// The storage of chipStar's variables in their helpers' order, and whether each has an initialiser.
    described: Vec<(Block, bool)>,
    /// What `malloc` in device code hands out.
    heap: Remembered<Block>,
    /// Where the heap will be, on a device that has only buffers.
    room_for_heap: Option<Block>,
    named: HashMap<String, Storage>,
    /// Present if one of them is the abort flag.
    pub abort: Option<AbortWatch>,
}

impl Instance {
    pub fn variable(&self, name: &str) -> Result<Variable> {
        // A failed module is the real cause, whatever the name.
        self.programs.build_unless_per_kernel()?;
        if let Some((kind, why)) = &self.layout().unreachable {
            return Err(Error::new(*kind, format!("{name:?} cannot be found: {why}")));
        }
        let Storage { block, size } = self.variables()?.storage(name)?;
        let address = if block.allocation_start().is_some() { block.address } else { 0 };
        Ok(Variable { address, size: *size, buffer: block.buffer() as usize, offset: block.offset })
    }

    pub fn reset_variables(&self) -> Result<()> {
        let Some(variables) = self.variables_in_use() else { return Ok(()) };
        if self.has_host_storage() {
            let queue = self.new_queue()?;
            variables.initialise_hosted(self, &queue)?;
            variables.initialise_described(self, &queue)
        } else if self.programs.spirv().has_state() {
            let message = "its variables are not exposed, so they cannot be reset; load it again";
            Err(Error::new(ErrorKind::NotSupported, message))
        } else {
            Ok(())
        }
    }

    /// Fails once if a kernel has aborted in a launch that was not waited for.
    pub fn check_abort(&self) -> Result<()> {
        let Some(variables @ Variables { abort: Some(watch), .. }) = self.variables_in_use() else {
            return Ok(());
        };
        watch.check(variables.block(ABORT_FLAG)?)
    }

    fn has_host_storage(&self) -> bool {
        self.helpers().is_some() || self.layout().table.is_some()
    }

    fn helpers(&self) -> Option<&Helpers> {
        self.layout().helpers.as_ref()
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
        let descriptions = variables.describe(instance, &queue)?;
        let beside_table = match &instance.layout().table {
            Some(table) => variables.allocate_for_table(instance, table, &descriptions)?,
            None => Vec::new(),
        };
        variables.allocate_described(instance, descriptions, beside_table)?;
        // chipStar's helpers keep addresses in program-scope variables, so those come first.
        variables.initialise_hosted(instance, &queue)?;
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

    pub fn table(&self) -> Result<&Block> {
        self.table
            .as_ref()
            .ok_or_else(|| Error::new(ErrorKind::InvalidImage, "the module has no table of variables"))
    }

    /// In a plain buffer, chipStar's variables that kernels find through the table must be there
    /// too. It returns their blocks.
    fn allocate_for_table(
        &mut self,
        instance: &Instance,
        table: &Table,
        described: &[Description],
    ) -> Result<Vec<Block>> {
        let mut layouts = vec![(table.variables.len() * size_of::<u64>(), align_of::<u64>())];
        layouts.extend(table.variables.iter().map(|variable| (variable.size, variable.alignment)));
        let blocks: Vec<Block> = if instance.layout().are_in_buffers {
            layouts.extend(
                described.iter().filter(|found| found.is_bound).map(|found| (found.size, found.alignment)),
            );
            // chipStar's variables and its heap are found through addresses that are kept in the table's variables.
            let has_bound = described.iter().any(|found| found.is_bound);
            let has_heap = has_bound && instance.layout().has_heap;
            layouts.extend(has_heap.then_some((instance.device.device_heap_size, 16)));
            let holds_addresses =
                has_bound || table.variables.iter().any(|variable| !variable.initial.addresses.is_empty());
            let mut blocks =
                Block::in_one_buffer(&instance.device.target.context, &layouts, holds_addresses)?;
            self.room_for_heap = blocks.pop_if(|_| has_heap);
            blocks
        } else {
            layouts
                .into_iter()
                .map(|(size, alignment)| instance.allocate(size, alignment))
                .collect::<Result<_>>()?
        };
        let mut blocks = blocks.into_iter();
        self.table = blocks.next();
        for (variable, block) in table.variables.iter().zip(blocks.by_ref()) {
            if variable.is_exposed {
                self.named
                    .insert(variable.name.clone(), Storage { block: block.clone(), size: variable.size });
            }
            self.hosted.push(block);
        }
        Ok(blocks.collect())
    }

    fn initialise_hosted(&self, instance: &Instance, queue: &Queue) -> Result<()> {
        let (Some(table), Some(table_block)) = (&instance.layout().table, &self.table) else { return Ok(()) };
        for (block, variable) in self.hosted.iter().zip(&table.variables) {
            self.write_initial(queue, block, &variable.initial)?;
        }
        let distances = self.hosted.iter().map(|block| block.address.wrapping_sub(table_block.address));
        table_block.write(queue, 0, &distances.flat_map(u64::to_le_bytes).collect::<Vec<u8>>())?;
        // A blocking write only frees its source. Other queues see it once it is over.
        queue.finish()?;
        if table.route == Route::Slot {
            self.bind_table(instance, instance.programs.bind_kernel()?)?;
        }
        Ok(())
    }

    /// Runs a kernel that keeps the table's address in a slot of its own program.
    pub fn bind_table(&self, instance: &Instance, bind: Kernel) -> Result<()> {
        self.runner(instance, &instance.new_queue()?).run_object(bind, HelperArg::Block(self.table()?), false)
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
        let blocks =
            self.hosted.iter().chain(&self.table).chain(self.described.iter().map(|(block, _)| block));
        let own: HashSet<u64> = blocks.filter_map(Block::allocation_start).collect();
        // Only what the allocator lists is declared, because Intel refuses system memory there.
        let mut reachable: Vec<u64> = Vec::new();
        instance.device.heap.live(&mut reachable);
        reachable.retain(|address| own.contains(address));
        HelperRunner { instance, queue, reachable, table: self.table.as_ref() }
    }
}
