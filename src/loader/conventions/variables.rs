//! Allocates a module's device variables, and runs the helper kernels that bind and fill them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use opencl3::types::cl_mem;

use super::{BIND_KERNEL_OF, DEVICE_HEAP, INFO_KERNEL, INIT_ALL_KERNEL, INIT_KERNEL, RESET_KERNEL, Scheme};
use crate::cl::{self, Block, Queue};
use crate::loader::build::Purpose;
use crate::loader::launch::{HelperArg, run_helper};
use crate::loader::module::Instance;
use crate::spirv::rewrite::BIND_KERNEL;
use crate::{Error, ErrorKind, Result};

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

/// The variables of one module on one device.
#[derive(Default)]
pub(crate) struct Variables {
    all: Vec<Storage>,
    named: HashMap<String, usize>,
    /// Held from a launch that can abort until its flag is read, since all kernels share that flag.
    pub abort_turn: Mutex<()>,
}

impl Variables {
    /// Sets them up at the first call.
    pub fn of<'a>(instance: Instance<'a>) -> Result<&'a Arc<Self>> {
        instance.plan.variables.get_or_try(|| {
            let mut variables = Self::default();
            if !matches!(instance.prepared.conventions.scheme, Scheme::Unreachable(_)) {
                let queue = Queue::create(&instance.device.open()?.context)?;
                variables.allocate(instance, &queue)?;
                variables.initialise(instance, &queue)?;
            }
            Ok(Arc::new(variables))
        })
    }

    pub fn find(instance: Instance<'_>, name: &str) -> Result<Variable> {
        // A failed module is the real cause, whatever the name.
        if !instance.plan.is_sliced() {
            instance.build_all(Purpose::Use)?;
        }
        if let Scheme::Unreachable(why) = &instance.prepared.conventions.scheme {
            return Err(Error::new(
                why.kind(),
                format!("{name:?} cannot be found: {}", why.explanation(true).concat()),
            ));
        }
        let variables = Self::of(instance)?;
        let storage = variables.storage(name)?;
        Ok(Variable {
            address: storage.block.address(),
            size: storage.size,
            buffer: storage.block.buffer() as usize,
        })
    }

    pub fn reset(instance: Instance<'_>) -> Result<()> {
        let Some(variables) = instance.plan.variables.get() else { return Ok(()) };
        match &instance.prepared.conventions.scheme {
            Scheme::Unreachable(_) if !instance.prepared.spirv.has_state() => Ok(()),
            Scheme::Unreachable(_) => Err(Error::new(
                ErrorKind::NotSupported,
                "its variables are not exposed, so they cannot be reset; load it again",
            )),
            _ => variables.initialise(instance, &Queue::create(&instance.device.open()?.context)?),
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.all.iter().map(|storage| &storage.block)
    }

    pub fn block(&self, name: &str) -> Result<&Block> {
        self.storage(name).map(|storage| &storage.block)
    }

    fn storage(&self, name: &str) -> Result<&Storage> {
        self.named.get(name).map(|&index| &self.all[index]).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidSymbol,
                format!("there is no variable {name:?}; the compiler may have removed it as unused"),
            )
        })
    }

    fn allocate(&mut self, instance: Instance<'_>, queue: &Queue) -> Result<()> {
        let heap = &instance.device.open()?.heap;
        let mut add = |name: Option<&str>,
                       size: usize,
                       alignment: usize,
                       has_initialiser: bool|
         -> Result<()> {
            if !heap.is_supported() {
                let message = format!(
                    "its variables need {:?} memory, which the device lacks; give the loader an allocator of a kind that it has",
                    heap.kind
                );
                return Err(Error::new(ErrorKind::NotSupported, message));
            }
            self.named.extend(name.map(|name| (name.to_owned(), self.all.len())));
            self.all.push(Storage { block: heap.allocate(size, alignment)?, size, has_initialiser });
            Ok(())
        };
        if let Scheme::Hosted(hosted) = &instance.prepared.conventions.scheme {
            // Memory is not taken for a module that will fail.
            instance.program_of(helper(instance, BIND_KERNEL)?, Purpose::Use)?;
            return hosted.iter().try_for_each(|variable| {
                add(variable.name.as_deref(), variable.size, variable.alignment, true)
            });
        }
        let context = &instance.device.open()?.context;
        for (index, kernel) in instance.prepared.spirv.kernels().iter().enumerate() {
            let Some(name) = kernel.name().strip_prefix(INFO_KERNEL) else { continue };
            let mut answer = [[0; 8]; 3];
            let buffer = cl::Buffer::holding(context, answer.as_flattened())?;
            run_helper(instance, queue, index, HelperArg::Buffer(&buffer), &[])?;
            buffer.read(context, queue, answer.as_flattened_mut())?;
            let [size, alignment, has_initialiser] = answer.map(u64::from_le_bytes);
            let (Ok(size), true) =
                (usize::try_from(size), alignment.is_power_of_two() && alignment <= 1 << 20)
            else {
                let message =
                    format!("{} reports a size of {size} and an alignment of {alignment}", kernel.name());
                return Err(Error::new(ErrorKind::InvalidImage, message));
            };
            // The heap has an initialiser and no kernel to apply it.
            add(Some(name), size, alignment as usize, has_initialiser != 0 && name != DEVICE_HEAP)?;
        }
        Ok(())
    }

    fn initialise(&self, instance: Instance<'_>, queue: &Queue) -> Result<()> {
        self.all.iter().try_for_each(|storage| storage.block.clear(queue))?;
        let addresses: Vec<u64> = self.all.iter().map(|storage| storage.block.address()).collect();
        // The allocator knows what needs declaring. Intel refuses system memory in that list.
        let mut live: Vec<u64> = Vec::new();
        instance.device.open()?.heap.live(&mut live);
        let own: HashSet<u64> = self.all.iter().map(|storage| storage.block.start()).collect();
        live.retain(|address| own.contains(address));
        let run =
            |kernel: usize, argument: HelperArg<'_>| run_helper(instance, queue, kernel, argument, &live);
        let spirv = &instance.prepared.spirv;
        if matches!(instance.prepared.conventions.scheme, Scheme::Hosted(_)) {
            let table: Vec<u8> = addresses.iter().flat_map(|address| address.to_le_bytes()).collect();
            let table = cl::Buffer::holding(&instance.device.open()?.context, &table)?;
            return run(helper(instance, BIND_KERNEL)?, HelperArg::Buffer(&table));
        }
        // An initialiser may hold another variable's address, so all are bound first.
        for (name, &index) in &self.named {
            if let Some(bind) = spirv.kernel_index(&format!("{BIND_KERNEL_OF}{name}")) {
                run(bind, HelperArg::Address(addresses[index]))?;
            }
        }
        // A variable that is itself named "all" has an init kernel of the same name.
        match spirv
            .kernel_index(INIT_ALL_KERNEL)
            .filter(|&kernel| spirv.kernels()[kernel].arguments().is_empty())
        {
            Some(kernel) => run(kernel, HelperArg::None)?,
            None => {
                for (name, &index) in self.named.iter().filter(|&(_, &index)| self.all[index].has_initialiser)
                {
                    let kernel = helper(instance, &format!("{INIT_KERNEL}{name}"))?;
                    let takes_address = !spirv.kernels()[kernel].arguments().is_empty();
                    run(
                        kernel,
                        if takes_address { HelperArg::Address(addresses[index]) } else { HelperArg::None },
                    )?;
                }
            }
        }
        spirv.kernel_index(RESET_KERNEL).map_or(Ok(()), |kernel| run(kernel, HelperArg::None))
    }
}

fn helper(instance: Instance<'_>, name: &str) -> Result<usize> {
    let missing = || {
        Error::new(
            ErrorKind::InvalidImage,
            format!("the helper kernel {name} is missing; rebuild the module"),
        )
    };
    instance.prepared.spirv.kernel_index(name).ok_or_else(missing)
}
