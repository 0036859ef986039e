//! Maps a host's addresses, and the handles given to it, to kernels, variables and modules.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, RwLock};

use foldhash::fast::RandomState;

use super::{Device, Kernel, Module};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::Variable;
use crate::sync::{read, write};

/// Handles count up from here, through addresses that no user-space pointer has. They are never
/// reused, so a stale one stays invalid whatever the allocator does.
static NEXT_HANDLE: AtomicUsize = AtomicUsize::new(0xF5 << (usize::BITS - 8));

fn new_handle() -> usize {
    NEXT_HANDLE.fetch_add(1, Ordering::Relaxed)
}

/// The tables behind a HIP-like runtime. Addresses and handles are only ever compared, never
/// dereferenced. Looking up a kernel takes constant time, and never waits for a build.
#[derive(Default)]
pub struct Registry {
    tables: RwLock<Tables>,
}

#[derive(Default)]
struct Tables {
    /// By registered address, and by function handle.
    kernels: HashMap<usize, Kernel, RandomState>,
    modules: HashMap<usize, Loaded, RandomState>,
    /// The registrations of each address, oldest first, as a module's handle and a name. The
    /// oldest wins, and the next takes over if its module is unloaded.
    kernel_addresses: HashMap<usize, Vec<(usize, String)>, RandomState>,
    variable_addresses: HashMap<usize, Vec<(usize, String)>, RandomState>,
    /// The function handles, by each kernel's [`identity`].
    handles: HashMap<usize, usize, RandomState>,
}

struct Loaded {
    module: Module,
    kernels: HashMap<String, Kernel, RandomState>,
    addresses: Vec<usize>,
}

impl Loaded {
    fn kernel(&mut self, name: &str) -> &Kernel {
        self.kernels.entry(name.to_owned()).or_insert_with(|| Kernel::new(self.module.clone(), name))
    }
}

fn identity(kernel: &Kernel) -> usize {
    Arc::as_ptr(&kernel.0) as usize
}

fn unknown_module() -> Error {
    Error::new(ErrorKind::InvalidHandle, "the module handle is not that of a loaded module")
}

#[cold]
fn unknown_kernel(key: usize) -> Error {
    let message = format!("{key:#x} is neither a registered kernel's address nor the handle of a loaded one");
    Error::new(ErrorKind::InvalidDeviceFunction, message)
}

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps a module loaded until [`unload`](Self::unload), and returns its handle.
    pub fn add(&self, module: Module) -> usize {
        let handle = new_handle();
        write(&self.tables)
            .modules
            .insert(handle, Loaded { module, kernels: HashMap::default(), addresses: Vec::new() });
        handle
    }

    /// The module that a handle stands for.
    pub fn module(&self, handle: usize) -> Result<Module> {
        read(&self.tables).modules.get(&handle).map(|loaded| loaded.module.clone()).ok_or_else(unknown_module)
    }

    /// [Resets the variables](Module::reset_variables) of every module, and returns the first failure.
    pub fn reset_variables(&self, device: &Device) -> Result<()> {
        self.for_each_module(|module| module.reset_variables(device))
    }

    /// [Checks](Module::check_abort) every module for an abort, and returns the first.
    pub fn check_abort(&self, device: &Device) -> Result<()> {
        self.for_each_module(|module| module.check_abort(device))
    }

    fn for_each_module(&self, work: impl Fn(&Module) -> Result<()>) -> Result<()> {
        let modules: Vec<Module> =
            read(&self.tables).modules.values().map(|loaded| loaded.module.clone()).collect();
        modules.iter().map(work).fold(Ok(()), Result::and)
    }

    /// Registers a kernel under a host address, without reading the module. If the module turns
    /// out to lack it, the whole module fails. The first registration of an address wins.
    pub fn register_kernel(&self, module: usize, address: usize, name: &str) -> Result<()> {
        let tables = &mut *write(&self.tables);
        let loaded = tables.modules.get_mut(&module).ok_or_else(unknown_module)?;
        loaded.module.0.expect(name);
        loaded.addresses.push(address);
        let (registrations, kernel) =
            (tables.kernel_addresses.entry(address).or_default(), loaded.kernel(name));
        // A null address never finds a kernel.
        if registrations.is_empty() && address != 0 {
            tables.kernels.insert(address, kernel.clone());
        }
        registrations.push((module, name.to_owned()));
        Ok(())
    }

    /// Registers a variable under a host address, without reading the module.
    pub fn register_variable(&self, module: usize, address: usize, name: &str) -> Result<()> {
        let tables = &mut *write(&self.tables);
        tables.modules.get_mut(&module).ok_or_else(unknown_module)?.addresses.push(address);
        tables.variable_addresses.entry(address).or_default().push((module, name.to_owned()));
        Ok(())
    }

    /// The kernel for a registered address or a function handle.
    #[inline]
    pub fn kernel(&self, address_or_handle: usize) -> Result<Kernel> {
        read(&self.tables).kernel(address_or_handle)
    }

    /// The function handle of a module's kernel. It is the same at every call.
    pub fn handle_by_name(&self, module: usize, name: &str) -> Result<usize> {
        self.module(module)?.kernel(name)?;
        let tables = &mut *write(&self.tables);
        let kernel = tables.modules.get_mut(&module).ok_or_else(unknown_module)?.kernel(name).clone();
        Ok(tables.handle(kernel))
    }

    /// The function handle of the kernel that [`kernel`](Self::kernel) finds.
    pub fn handle_by_address(&self, address: usize) -> Result<usize> {
        let tables = &mut *write(&self.tables);
        let kernel = tables.kernel(address)?;
        Ok(tables.handle(kernel))
    }

    /// The variable registered under a host address. See [`Module::variable`].
    pub fn variable(&self, address: usize, device: &Device) -> Result<Variable> {
        let (module, name) = self.variable_name(address)?;
        module.variable(&name, device)
    }

    /// The module and name that a variable's address was registered with.
    pub fn variable_name(&self, address: usize) -> Result<(Module, String)> {
        let tables = read(&self.tables);
        let Some((module, name)) = tables.variable_addresses.get(&address).and_then(|all| all.first()) else {
            let message = format!("{address:#x} is not the address of a registered variable");
            return Err(Error::new(ErrorKind::InvalidSymbol, message));
        };
        Ok((tables.modules.get(module).ok_or_else(unknown_module)?.module.clone(), name.clone()))
    }

    /// Removes a module with its addresses and handles. Launches in flight finish, and the
    /// module's source is not read after this returns.
    pub fn unload(&self, module: usize) -> Result<()> {
        // The lock is gone before the module is dropped, which calls the driver and the allocator.
        let loaded = write(&self.tables).remove(module)?;
        loaded.module.0.forget_source();
        Ok(())
    }
}

impl Tables {
    #[inline]
    fn kernel(&self, key: usize) -> Result<Kernel> {
        self.kernels.get(&key).cloned().ok_or_else(|| unknown_kernel(key))
    }

    fn handle(&mut self, kernel: Kernel) -> usize {
        let handle = *self.handles.entry(identity(&kernel)).or_insert_with(new_handle);
        self.kernels.insert(handle, kernel);
        handle
    }

    fn remove(&mut self, module: usize) -> Result<Loaded> {
        let loaded = self.modules.remove(&module).ok_or_else(unknown_module)?;
        for kernel in loaded.kernels.values() {
            if let Some(handle) = self.handles.remove(&identity(kernel)) {
                self.kernels.remove(&handle);
            }
        }
        for address in &loaded.addresses {
            for table in [&mut self.kernel_addresses, &mut self.variable_addresses] {
                let Some(registrations) = table.get_mut(address) else { continue };
                registrations.retain(|(owner, _)| *owner != module);
                if registrations.is_empty() {
                    table.remove(address);
                }
            }
            if self.kernels.remove(address).is_some()
                && let Some(next) = self.oldest_registered_at(*address)
            {
                self.kernels.insert(*address, next);
            }
        }
        Ok(loaded)
    }

    fn oldest_registered_at(&self, address: usize) -> Option<Kernel> {
        let (module, name) = self.kernel_addresses.get(&address)?.first()?;
        self.modules.get(module)?.kernels.get(name).cloned()
    }
}

impl std::fmt::Debug for Registry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Registry").field("modules", &read(&self.tables).modules.len()).finish_non_exhaustive()
    }
}
