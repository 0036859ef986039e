//! Gets a verified program for given SPIR-V: from memory, from disk, or from a build.

use std::cell::OnceCell;
use std::ffi::CString;
use std::sync::{Arc, Mutex};

use super::recent::Recent;
use super::verify::{Failure, Verified, verify};
use crate::cache::{Cache, Key, KeyBuilder, Storable};
use crate::cl;
use crate::loader::Device;
use crate::loader::builder::Settings;
use crate::spirv::Spirv;
use crate::sync::lock;

/// What a loader has done. Each counts programs, so per-kernel builds count slices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Builds from SPIR-V, whether or not they passed.
    pub builds: u64,
    /// Programs taken over from another load of the same bytes.
    pub memory_hits: u64,
    /// Programs loaded from the disk cache and verified again.
    pub disk_hits: u64,
    /// Builds that the disk cache was on for, and could not spare.
    pub disk_misses: u64,
    /// Builds that were rejected or failed the check.
    pub failures: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Use,
    /// Store the program even where fetching its binary is slow.
    WarmUp,
}

pub(super) struct Request<'a> {
    pub settings: &'a Settings,
    pub device: &'a Device,
    pub context: &'a Arc<cl::Context>,
    /// After every rewrite, so its hash covers whatever was linked in or changed.
    pub spirv: &'a Spirv<'a>,
    pub options: CString,
    pub quirks: &'a [&'static str],
    pub label: &'a str,
}

impl Request<'_> {
    fn key(&self, start: KeyBuilder) -> Key {
        start.field(self.spirv.sha256()).field(self.options.as_bytes()).field(self.quirks.join(",")).finish()
    }

    fn memory_key(&self) -> Key {
        let handles = [self.context.raw(), self.device.id()].map(|handle| (handle as usize).to_le_bytes());
        self.key(KeyBuilder::default().field(handles.as_flattened()))
    }

    fn disk(&self) -> Option<(&Cache, Key)> {
        Some((self.settings.cache.as_ref()?, self.key(self.device.disk_key()?)))
    }

    /// PoCL never initialises the variables of a program whose binary was fetched before its
    /// first launch. A program made from that binary is sound.
    fn fetching_spoils(&self) -> bool {
        self.device.info().is_pocl() && self.spirv.has_state()
    }

    /// If it came to fetching the binary, returns what became of [`Entry::reloaded`].
    fn store(&self, program: &Verified, purpose: Purpose) -> Option<Option<Verified>> {
        let (cache, key) = self.disk()?;
        let entry = Entry { request: self, program, purpose, reloaded: OnceCell::new() };
        cache.store(&key, self.label, &entry);
        entry.reloaded.into_inner()
    }

    pub fn program_from(&self, binary: &[u8]) -> Result<Verified, Failure> {
        let program = cl::Program::from_binary(self.context, binary)
            .map_err(|error| Failure::refused(error, Vec::new()))?;
        verify(build(program, &self.options)?, self.spirv)
    }
}

/// A verified program on its way to the disk cache.
struct Entry<'a> {
    request: &'a Request<'a>,
    program: &'a Verified,
    purpose: Purpose,
    /// Set once the binary has been asked for: the program made from it, if one was made and passed.
    reloaded: OnceCell<Option<Verified>>,
}

impl Storable for Entry<'_> {
    /// The kernels exist by now. Before they do, Mali's binary holds no compiled code.
    fn payload(&self) -> Option<Vec<u8>> {
        let binary = self
            .program
            .program()
            .binary()
            .inspect_err(|error| log::debug!("no binary to cache: {error}"))
            .ok();
        // A warm-up has time to learn whether the driver can read its own binary.
        let must_load = self.purpose == Purpose::WarmUp || self.request.fetching_spoils();
        let reload = || self.request.program_from(binary.as_ref().filter(|_| must_load)?).ok();
        let loads = self.reloaded.get_or_init(reload).is_some();
        binary.filter(|_| loads || !must_load)
    }
}

pub(super) fn build(program: cl::Program, options: &CString) -> Result<cl::Program, Failure> {
    match program.build(options) {
        Ok(()) => Ok(program),
        Err(error) => Err(Failure::refused(error, program.log())),
    }
}

pub(super) fn build_spirv(
    context: &Arc<cl::Context>,
    spirv: &Spirv<'_>,
    options: &CString,
) -> Result<Verified, Failure> {
    let program = cl::Program::from_spirv(context, spirv.bytes())
        .map_err(|error| Failure::refused(error, Vec::new()))?;
    verify(build(program, options)?, spirv)
}

type Outcome = Result<Arc<Verified>, Failure>;

pub(crate) struct Programs {
    /// So that two modules with the same bytes do not both build.
    memory: Recent<Key, Arc<Verified>, Failure>,
    counters: Mutex<Counters>,
}

impl Programs {
    pub fn new(capacity: usize) -> Self {
        Self { memory: Recent::new(capacity), counters: Mutex::default() }
    }

    pub fn counters(&self) -> Counters {
        *lock(&self.counters)
    }

    pub(super) fn obtain(&self, request: &Request<'_>, purpose: Purpose) -> Outcome {
        // A program holds its variables, so sharing one would share them.
        if request.spirv.has_state() {
            return self.load_or_build(request, purpose);
        }
        let mut is_shared = true;
        let program = self.memory.get_or_try(request.memory_key(), || {
            is_shared = false;
            self.load_or_build(request, purpose)
        })?;
        lock(&self.counters).memory_hits += u64::from(is_shared);
        if is_shared && purpose == Purpose::WarmUp {
            self.warm(request, &program);
        }
        Ok(program)
    }

    fn load_or_build(&self, request: &Request<'_>, purpose: Purpose) -> Outcome {
        let Some((cache, key)) = request.disk() else { return self.build(request) };
        if let Some(program) = self.load(request, cache, &key) {
            return Ok(program);
        }
        // PoCL compiles every kernel to give a binary, which can cost 140 times the build.
        let stores = purpose == Purpose::WarmUp
            || request.settings.isolation.is_some()
            || !request.device.info().is_pocl();
        let _turn = stores.then(|| cache.lock(&key));
        if stores && let Some(program) = self.load(request, cache, &key) {
            return Ok(program);
        }
        lock(&self.counters).disk_misses += 1;
        let program = self.build(request)?;
        match stores.then(|| request.store(&program, purpose)).flatten().filter(|_| request.fetching_spoils())
        {
            None => Ok(program),
            Some(Some(reloaded)) => Ok(Arc::new(reloaded)),
            Some(None) => self.build(request),
        }
    }

    /// Stores a program that is already in use.
    pub(super) fn warm(&self, request: &Request<'_>, program: &Verified) {
        if !request.fetching_spoils() {
            request.store(program, Purpose::WarmUp);
        } else if request.disk().is_some_and(|(cache, key)| cache.load(&key).is_none()) {
            let _ = self.load_or_build(request, Purpose::WarmUp);
        }
    }

    /// A hit is verified like a build, and an entry that fails is dropped.
    fn load(&self, request: &Request<'_>, cache: &Cache, key: &Key) -> Option<Arc<Verified>> {
        match request.program_from(&cache.load(key)?) {
            Ok(program) => {
                lock(&self.counters).disk_hits += 1;
                return Some(Arc::new(program));
            }
            Err(Failure::Module(_)) => cache.remove(key),
            Err(Failure::Other(_)) => {}
        }
        log::info!(
            "the cached program for {} did not pass, so it is built again",
            crate::text::escape(request.label)
        );
        None
    }

    fn build(&self, request: &Request<'_>) -> Outcome {
        lock(&self.counters).builds += 1;
        log::debug!("building {} with options {:?}", crate::text::escape(request.label), request.options);
        let outcome = match &request.settings.isolation {
            Some(isolation) => isolation.build(request),
            None => build_spirv(request.context, request.spirv, &request.options),
        };
        lock(&self.counters).failures += u64::from(matches!(outcome, Err(Failure::Module(_))));
        outcome.map(Arc::new)
    }
}
