//! `__managed__` variables. The host may use one before any HIP call, so each lives in plain host
//! memory, and the device's variable of that name is a pointer to it.

use std::alloc::{self, Layout};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard};

use spvload::Module;

use super::{Device, Failure, ReadyVariable, Result, Runtime, Status, lock, read, write};

struct Variable {
    module: Module,
    name: String,
    storage: usize,
    initial: Vec<u8>,
    /// The devices on which the pointer has been set.
    bound: Mutex<Vec<usize>>,
}

#[derive(Default)]
pub struct Managed {
    variables: RwLock<Vec<Arc<Variable>>>,
    /// Whether there is any managed variable. It saves programs without one from taking the lock at
    /// each launch.
    any: AtomicBool,
}

impl Managed {
    fn all(&self) -> RwLockReadGuard<'_, Vec<Arc<Variable>>> {
        read(&self.variables)
    }

    /// Adds a variable, and returns the address of its storage. That is never freed, since host
    /// code may use it until the process ends.
    pub fn add(&self, module: Module, name: &str, initial: &[u8], alignment: usize) -> Result<usize> {
        let layout = Layout::from_size_align(initial.len().max(1), alignment.max(1))
            .map_err(|cause| Failure::new(Status::InvalidValue, cause))?;
        // SAFETY: the size is not zero.
        let storage = unsafe { alloc::alloc(layout) };
        if storage.is_null() {
            return Err(Failure::new(Status::OutOfMemory, "there is no room for a managed variable"));
        }
        // SAFETY: the storage has room for the bytes.
        unsafe { storage.copy_from(initial.as_ptr(), initial.len()) };
        self.share(module, name, storage as usize, initial);
        Ok(storage as usize)
    }

    /// Adds a variable whose storage exists already, as when several modules define an inline variable.
    pub fn share(&self, module: Module, name: &str, storage: usize, initial: &[u8]) {
        let variable = Variable {
            module,
            name: name.to_owned(),
            storage,
            initial: initial.to_vec(),
            bound: Mutex::default(),
        };
        write(&self.variables).push(Arc::new(variable));
        self.any.store(true, Ordering::Release);
    }

    pub fn forget(&self, module: &Module) {
        write(&self.variables).retain(|variable| variable.module != *module);
    }

    /// The size of the managed variable whose storage starts here.
    pub fn size_at(&self, address: usize) -> Option<usize> {
        self.all().iter().find(|variable| variable.storage == address).map(|variable| variable.initial.len())
    }

    pub fn covers(&self, address: usize, size: usize) -> bool {
        self.all().iter().any(|variable| {
            super::sharing::is_within(address, size, variable.storage, variable.initial.len())
        })
    }

    pub(super) fn reset(&self, device: &Device) {
        for variable in self.all().iter() {
            lock(&variable.bound).retain(|&ordinal| ordinal != device.ordinal);
            // SAFETY: the storage has this size, and the device is idle.
            unsafe {
                (variable.storage as *mut u8).copy_from(variable.initial.as_ptr(), variable.initial.len())
            };
        }
    }
}

impl Runtime {
    /// Points a module's managed variables at their storage, before its first use on a device.
    #[inline]
    pub fn bind_managed(&self, module: &Module, device: &Device) -> Result<()> {
        if self.managed.any.load(Ordering::Acquire) { self.bind_unbound(module, device) } else { Ok(()) }
    }

    fn bind_unbound(&self, module: &Module, device: &Device) -> Result<()> {
        let is_unbound = |variable: &&Arc<Variable>| {
            variable.module == *module && !lock(&variable.bound).contains(&device.ordinal)
        };
        let unbound: Vec<Arc<Variable>> = self.managed.all().iter().filter(is_unbound).cloned().collect();
        for variable in unbound {
            match device.build(ReadyVariable(module, &variable.name)) {
                Err(failure) if failure.status == Status::InvalidSymbol => {}
                Err(failure) => return Err(failure),
                Ok(_) if !device.shares_all_memory => {
                    return Err(Failure::unsupported(format_args!(
                        "{} has __managed__ variables, which need system SVM, and the device lacks it",
                        module.name()
                    )));
                }
                // SAFETY: the device's variable is one pointer, in host memory on such a device.
                // Every thread writes the same value.
                Ok(pointer) if pointer.size() == size_of::<usize>() => unsafe {
                    std::sync::atomic::AtomicUsize::from_ptr(pointer.address() as *mut usize)
                        .store(variable.storage, Ordering::Release);
                },
                Ok(_) => {
                    return Err(Failure::new(
                        Status::InvalidImage,
                        format_args!("{} is not a managed variable in the device code", variable.name),
                    ));
                }
            }
            lock(&variable.bound).push(device.ordinal);
        }
        Ok(())
    }
}
