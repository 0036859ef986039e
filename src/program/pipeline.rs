//! Gets a verified program for a request: from memory, from disk, or from a build.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::quirks::Policy;
use super::recent::Recent;
use super::worker::Workers;
use super::{BuildMode, Builder, Input, QuirkChoice, Request, Verified, answers, driver_build, verify};
use crate::cache::{Cache, Key};
use crate::cl::DeviceInfo;
use crate::error::{Error, Result};
use crate::sync::lock;
use crate::text::escape;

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
    /// Programs written to the disk cache.
    pub disk_stores: u64,
    /// Builds that were rejected or failed the check.
    pub failures: u64,
}

pub struct Settings {
    pub cache: Option<Cache>,
    pub programs_in_memory: usize,
    pub mode: BuildMode,
    pub options: String,
    pub quirks: QuirkChoice,
    pub retry_unoptimised: bool,
    /// Whether every build runs in a worker.
    pub isolate: bool,
    pub workers: Workers,
    /// How many parts are built at once. The default is found when it is needed.
    pub jobs: Option<usize>,
    pub dump_dir: Option<PathBuf>,
    /// Whether the host must not be able to tell our programs from its own, as under the layer.
    /// Then nothing that it could notice is done to a module, and entries hold [`Answers`](super::Answers).
    pub transparent: bool,
    /// Whether the host allocates memory that has addresses, and is not SVM.
    pub has_own_pointers: bool,
}

impl Settings {
    pub(super) fn has_only_buffers(&self, device: &DeviceInfo) -> bool {
        !device.has_svm() && !self.has_own_pointers
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Use,
    /// Store the program even where fetching its binary is slow.
    WarmUp,
}

/// Where a request's entry is, or would be.
struct Place<'a> {
    cache: &'a Cache,
    key: Key,
}

enum Lookup {
    Hit(Verified),
    Miss,
    /// The driver has crashed on this entry, so none is loaded or stored.
    Barred,
}

/// How far a store went with the program's binary.
enum Fetch {
    /// There was nowhere to write it.
    Skipped,
    Done,
    /// It was also loaded again, which gave this program.
    Reloaded(Verified),
}

pub struct Pipeline {
    pub settings: Settings,
    /// So that two modules with the same bytes do not both build.
    memory: Recent<Key, Arc<Verified>, Error>,
    counters: Mutex<Counters>,
    has_skipped_a_store: AtomicBool,
}

impl Pipeline {
    pub fn new(settings: Settings) -> Self {
        Self {
            memory: Recent::new(settings.programs_in_memory),
            settings,
            counters: Mutex::default(),
            has_skipped_a_store: AtomicBool::new(false),
        }
    }

    pub fn counters(&self) -> Counters {
        *lock(&self.counters)
    }

    /// Whether a build was left out of the disk cache, because its binary is slow to fetch.
    pub fn has_skipped_a_store(&self) -> bool {
        self.has_skipped_a_store.load(Relaxed)
    }

    pub fn obtain(&self, request: &Request<'_>, purpose: Purpose) -> Result<Arc<Verified>> {
        let load_or_build = || self.load_or_build(request, purpose).map(Arc::new);
        // A program holds its variables, so sharing one would share them.
        if request.has_state() {
            return load_or_build();
        }
        let mut is_shared = true;
        let program = self.memory.get_or_try(request.key(request.target.memory_key()).finish(), || {
            is_shared = false;
            load_or_build()
        })?;
        if is_shared {
            lock(&self.counters).memory_hits += 1;
            if purpose == Purpose::WarmUp {
                self.warm(request, &program);
            }
        }
        Ok(program)
    }

    /// Stores a program that is already in use.
    pub(super) fn warm(&self, request: &Request<'_>, program: &Verified) {
        let Some(place) = self.place(request) else { return };
        if !self.fetching_spoils(request) {
            self.store(request, &place, program, Purpose::WarmUp);
        } else if place.cache.load(&place.key).is_none() && !place.cache.is_barred(&place.key) {
            // This program must stay sound, so another is built to give the binary.
            let _ = self.load_or_build(request, Purpose::WarmUp);
        }
    }

    fn place(&self, request: &Request<'_>) -> Option<Place<'_>> {
        let cache = self.settings.cache.as_ref()?;
        let mut key = request.key(request.target.disk_key()?);
        if self.settings.transparent {
            key = key.field(answers::FORMAT);
        }
        Some(Place { cache, key: key.finish() })
    }

    fn follows(&self, policy: Policy, request: &Request<'_>) -> bool {
        self.settings.quirks.follows(policy, request.target.info())
    }

    /// Whether to fetch this program's binary would cost far more than its build did.
    pub fn is_slow_to_fetch(&self, program: &Verified) -> bool {
        let device = &program.program().context().device.info;
        program.answers.is_none() && self.settings.quirks.follows(Policy::StoreOnlyToWarm, device)
    }

    fn fetching_spoils(&self, request: &Request<'_>) -> bool {
        self.follows(Policy::ReloadAfterFetch, request) && request.has_state()
    }

    fn load_or_build(&self, request: &Request<'_>, purpose: Purpose) -> Result<Verified> {
        let Some(place) = self.place(request) else { return self.build(request) };
        // A worker fetches the binary in any case.
        let is_worth_storing = purpose == Purpose::WarmUp
            || matches!(request.input, Input::Spirv { builder: Builder::Worker { .. }, .. })
            || !self.follows(Policy::StoreOnlyToWarm, request);
        match self.load(request, &place) {
            Lookup::Hit(program) => Ok(program),
            Lookup::Miss if is_worth_storing => self.build_and_store(request, &place, purpose),
            Lookup::Miss | Lookup::Barred => {
                lock(&self.counters).disk_misses += 1;
                self.has_skipped_a_store.fetch_or(!is_worth_storing, Relaxed);
                self.build(request)
            }
        }
    }

    fn build_and_store(
        &self,
        request: &Request<'_>,
        place: &Place<'_>,
        purpose: Purpose,
    ) -> Result<Verified> {
        let _turn = place.cache.lock(&place.key);
        // Another process may have stored it while this one waited for its turn.
        if let Lookup::Hit(program) = self.load(request, place) {
            return Ok(program);
        }
        lock(&self.counters).disk_misses += 1;
        let program = self.build(request)?;
        let fetch = self.store(request, place, &program, purpose);
        if !self.fetching_spoils(request) {
            return Ok(program);
        }
        match fetch {
            Fetch::Skipped => Ok(program),
            Fetch::Reloaded(sound) => Ok(sound),
            Fetch::Done => self.build(request),
        }
    }

    /// A hit is verified like a build, and an entry that fails is dropped.
    fn load(&self, request: &Request<'_>, place: &Place<'_>) -> Lookup {
        if place.cache.is_barred(&place.key) {
            return Lookup::Barred;
        }
        let Some(payload) = place.cache.load(&place.key) else { return Lookup::Miss };
        let _mark = place.cache.mark(&place.key);
        match request.program_from(&payload) {
            Ok(program) => {
                lock(&self.counters).disk_hits += 1;
                log::info!("{} is loaded from the cache", escape(request.label));
                Lookup::Hit(program)
            }
            Err(error) => {
                if error.passing().is_none() {
                    place.cache.remove(&place.key);
                }
                log::info!(
                    "the cached program for {} did not pass, so it is built again",
                    escape(request.label)
                );
                Lookup::Miss
            }
        }
    }

    /// The program's kernels exist by now. Before they do, Mali's binary holds no compiled code.
    fn store(&self, request: &Request<'_>, place: &Place<'_>, program: &Verified, purpose: Purpose) -> Fetch {
        let Some(entry) = place.cache.new_entry(&place.key) else { return Fetch::Skipped };
        let payload = match program.payload(self.settings.transparent) {
            Ok(payload) => payload,
            Err(error) => {
                log::debug!("no binary to cache: {error}");
                return Fetch::Done;
            }
        };
        let finish = || {
            let is_stored = entry.finish(request.label, &payload);
            lock(&self.counters).disk_stores += u64::from(is_stored);
        };
        if purpose == Purpose::Use && !self.fetching_spoils(request) {
            finish();
            return Fetch::Done;
        }
        // A warm-up has the time to learn whether the driver can read its own binary.
        let mark = place.cache.mark(&place.key);
        let Ok(reloaded) = request.program_from(&payload) else { return Fetch::Done };
        drop(mark);
        finish();
        Fetch::Reloaded(reloaded)
    }

    fn build(&self, request: &Request<'_>) -> Result<Verified> {
        if let Input::Spirv { spirv, .. } = request.input {
            self.settings.quirks.check(spirv, request.target.info())?;
        }
        lock(&self.counters).builds += 1;
        log::debug!("building {} with options {:?}", escape(request.label), request.options);
        let outcome = match request.input {
            Input::Spirv { spirv, builder: Builder::Worker { stop }, .. } => {
                let payload = self.settings.workers.build(request, spirv, &self.settings, stop);
                payload.and_then(|payload| request.program_from(&payload))
            }
            Input::Spirv { spirv, .. } => {
                driver_build::from_spirv(&request.target.context, spirv, request.options)
            }
            Input::Opaque { build, .. } => build().and_then(verify::original),
        };
        if outcome.as_ref().is_err_and(|error| error.diagnosis().is_some()) {
            lock(&self.counters).failures += 1;
        }
        outcome
    }
}
