//! chipStar's variables, which its helper kernels describe, bind and initialise.

use super::{Storage, Variables, missing_helper};
use crate::cl::{Buffer, Queue};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::Instance;
use crate::runtime::block::Block;
use crate::runtime::helper::HelperArg;
use crate::spirv::conventions::{DEVICE_HEAP, held_names};

const LARGEST_ALIGNMENT: u64 = 1 << 20;
/// The kind of initialiser that has no kernel. One work-item can run the kernel of any other kind.
const ZEROED_BY_HOST: u64 = 3;

pub(super) struct Description {
    pub size: usize,
    pub alignment: usize,
    /// Whether kernels find it through a holder of its address, and not as a hidden argument.
    pub is_bound: bool,
    has_initialiser: bool,
}

impl Variables {
    pub(super) fn describe(&self, instance: &Instance, queue: &Queue) -> Result<Vec<Description>> {
        let (context, runner) = (&instance.device.target.context, self.runner(instance, queue));
        let mut descriptions: Vec<Description> = Vec::new();
        for variable in instance.helpers().iter().flat_map(|helpers| &helpers.variables) {
            let mut answer = [[0; 8]; 3];
            let buffer = Buffer::holding(context, answer.as_flattened())?;
            runner.run(variable.info, HelperArg::Buffer(&buffer))?;
            buffer.read(queue, answer.as_flattened_mut())?;
            let [size, alignment, initialiser] = answer.map(u64::from_le_bytes);
            if size > isize::MAX as u64 || !alignment.is_power_of_two() || alignment > LARGEST_ALIGNMENT {
                let kernel = instance.programs.spirv().kernels()[variable.info].name();
                let message = format!("{kernel} reports a size of {size} and an alignment of {alignment}");
                return Err(Error::new(ErrorKind::InvalidImage, message));
            }
            descriptions.push(Description {
                size: size as usize,
                alignment: alignment as usize,
                is_bound: !variable.bind.is_empty(),
                // The heap has an initialiser and no kernel to apply it.
                has_initialiser: initialiser != 0
                    && initialiser != ZEROED_BY_HOST
                    && variable.name != DEVICE_HEAP,
            });
        }
        Ok(descriptions)
    }

    pub(super) fn allocate_described(
        &mut self,
        instance: &Instance,
        descriptions: Vec<Description>,
        beside_table: Vec<Block>,
    ) -> Result<()> {
        let mut beside_table = beside_table.into_iter();
        let variables = instance.helpers().into_iter().flat_map(|helpers| &helpers.variables);
        for (variable, Description { size, alignment, is_bound, has_initialiser }) in
            variables.zip(descriptions)
        {
            let in_buffer = match (!instance.layout().are_in_buffers, is_bound) {
                (true, _) => None,
                (false, true) => beside_table.next(),
                (false, false) => {
                    Block::in_one_buffer(&instance.device.target.context, &[(size, alignment)], false)?.pop()
                }
            };
            let block = in_buffer.map_or_else(|| instance.allocate(size, alignment), Ok)?;
            self.named.insert(variable.name.clone(), Storage { block: block.clone(), size });
            self.described.push((block, has_initialiser));
        }
        Ok(())
    }

    pub(super) fn initialise_described(&self, instance: &Instance, queue: &Queue) -> Result<()> {
        let Some(helpers) = instance.helpers() else { return Ok(()) };
        let runner = self.runner(instance, queue);
        let variables = || helpers.variables.iter().zip(&self.described);
        // An initialiser may hold another variable's address, so all are bound first.
        for (variable, (block, _)) in variables() {
            block.clear(queue)?;
            for &bind in variable.bind.iter().filter(|_| !instance.layout().are_in_buffers) {
                runner.run(bind, HelperArg::Block(block))?;
            }
        }
        self.fill_holders(instance, queue)?;
        for (variable, (block, _)) in variables().filter(|(_, (_, has_initialiser))| *has_initialiser) {
            match variable.init {
                Some(init) if instance.programs.spirv().kernels()[init].arguments().is_empty() => {
                    runner.run(init, HelperArg::None)?
                }
                Some(init) => runner.run(init, HelperArg::Block(block))?,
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
            .try_for_each(|&kernel| runner.run(kernel, HelperArg::None))?;
        self.heap.get().map_or(Ok(()), |heap| self.bind_heap(heap, queue))?;
        Ok(queue.finish()?)
    }

    /// A bind kernel cannot be given a place inside a plain buffer, so the host fills the holders.
    fn fill_holders(&self, instance: &Instance, queue: &Queue) -> Result<()> {
        let (Some(table), true) = (&instance.layout().table, instance.layout().are_in_buffers) else {
            return Ok(());
        };
        for (holder, variable) in self.hosted.iter().zip(&table.variables) {
            if let Some(Storage { block, .. }) =
                held_names(&variable.name).find_map(|name| self.named.get(name))
            {
                holder.write(queue, 0, &block.address.to_le_bytes())?;
            }
        }
        Ok(())
    }

    /// Allocates the heap at the first call, and tells the module's variable of it.
    pub fn set_up_heap(&self, instance: &Instance) -> Result<()> {
        let set_up = || {
            let (heap, queue) = (
                self.room_for_heap
                    .clone()
                    .map_or_else(|| instance.allocate(instance.device.device_heap_size, 16), Ok)?,
                instance.new_queue()?,
            );
            self.bind_heap(&heap, &queue)?;
            queue.finish()?;
            Ok(heap)
        };
        self.heap.get_or_try(set_up).map(drop)
    }

    /// The device's allocator takes zeros for an empty heap.
    fn bind_heap(&self, heap: &Block, queue: &Queue) -> Result<()> {
        heap.clear(queue)?;
        Ok(self.block(DEVICE_HEAP)?.write(queue, 0, &heap.address.to_le_bytes())?)
    }
}
