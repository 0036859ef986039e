//! Gets one verified program: from memory, from disk, or from a build.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::entry::Entry;
use super::quirks::Policy;
use super::recent::Recent;
use super::settings::Settings;
use super::verify::{Caching, Verified};
use crate::cache::{Cache, Key};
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Use,
    /// Store the program even where fetching its binary is slow.
    WarmUp,
}

/// Where an entry is, or would be.
struct Place<'a> {
    cache: &'a Cache,
    key: Key,
    /// Where else it is looked for.
    others: Vec<Key>,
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

/// Builds an entry's program, when no cache has it.
type Build<'a> = &'a mut dyn FnMut() -> Result<Verified>;

pub struct Pipeline {
    pub settings: Settings,
    /// So that two modules with the same bytes do not both build.
    memory: Recent<Key, Arc<Verified>, Error>,
    /// The failures of unchanged programs' builds. A loader's module keeps its own.
    pub(super) failures: Mutex<HashMap<Key, Error>>,
    counters: Mutex<Counters>,
    has_skipped_a_store: AtomicBool,
}

impl Pipeline {
    pub fn new(settings: Settings) -> Self {
        Self {
            memory: Recent::new(settings.programs_in_memory),
            settings,
            failures: Mutex::default(),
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

    pub(super) fn obtain(
        &self,
        entry: &Entry<'_>,
        purpose: Purpose,
        build: Build<'_>,
    ) -> Result<Arc<Verified>> {
        // A program holds its variables, so sharing one would share them.
        if entry.has_state() {
            return self.load_or_build(entry, purpose, build).map(Arc::new);
        }
        let mut is_shared = true;
        let program = self.memory.get_or_try(entry.memory_key(), || {
            is_shared = false;
            self.load_or_build(entry, purpose, build).map(Arc::new)
        })?;
        if is_shared {
            lock(&self.counters).memory_hits += 1;
            if purpose == Purpose::WarmUp {
                self.warm(entry, &program, build);
            }
        }
        Ok(program)
    }

    /// Stores a program that is already in use.
    pub(super) fn warm(&self, entry: &Entry<'_>, program: &Verified, build: Build<'_>) {
        let Some(place) = self.place(entry) else { return };
        if !self.fetching_spoils(entry) {
            self.store(entry, &place, program, Purpose::WarmUp);
        } else if place.cache.load(&place.key).is_none() && !place.cache.is_barred(&place.key) {
            // This program must stay sound, so another is built to give the binary.
            let _ = self.load_or_build(entry, Purpose::WarmUp, build);
        }
    }

    /// Whether the disk cache has an entry, which may yet turn out to be damaged.
    pub(super) fn has(&self, entry: &Entry<'_>) -> bool {
        self.place(entry).is_some_and(|Place { cache, key, others }| {
            cache.has(&key) || others.iter().any(|key| cache.has(key))
        })
    }

    fn place(&self, entry: &Entry<'_>) -> Option<Place<'_>> {
        let (cache, (key, others)) = (self.settings.cache.as_ref()?, entry.disk_keys()?);
        Some(Place { cache, key, others })
    }

    fn follows(&self, policy: Policy, entry: &Entry<'_>) -> bool {
        self.settings.quirks.follows(policy, entry.target.info())
    }

    /// Whether to fetch this program's binary would cost far more than its build did.
    pub(super) fn is_slow_to_fetch(&self, program: &Verified) -> bool {
        let device = &program.program().context().device.info;
        program.answers.is_none() && self.settings.quirks.follows(Policy::StoreOnlyToWarm, device)
    }

    fn fetching_spoils(&self, entry: &Entry<'_>) -> bool {
        self.follows(Policy::ReloadAfterFetch, entry) && entry.has_state()
    }

    fn load_or_build(&self, entry: &Entry<'_>, purpose: Purpose, build: Build<'_>) -> Result<Verified> {
        let Some(place) = self.place(entry) else {
            let is_off = self.settings.cache.is_none();
            let why =
                if is_off { "the cache is off" } else { "the driver or its settings cannot be identified" };
            return build().map(|program| noted(program, Caching::NotStored(why)));
        };
        // A worker fetches the binary in any case.
        let is_worth_storing = purpose == Purpose::WarmUp
            || entry.is_from_worker
            || !self.follows(Policy::StoreOnlyToWarm, entry);
        match self.load(entry, &place) {
            Lookup::Hit(program) => Ok(program),
            Lookup::Miss if is_worth_storing => self.build_and_store(entry, &place, purpose, build),
            missed => {
                lock(&self.counters).disk_misses += 1;
                self.has_skipped_a_store.fetch_or(!is_worth_storing, Relaxed);
                let why = match missed {
                    Lookup::Barred => "the driver has crashed on its binary",
                    _ => "this driver is slow to hand over a binary; --fill stores it",
                };
                build().map(|program| noted(program, Caching::NotStored(why)))
            }
        }
    }

    fn build_and_store(
        &self,
        entry: &Entry<'_>,
        place: &Place<'_>,
        purpose: Purpose,
        build: Build<'_>,
    ) -> Result<Verified> {
        let _turn = place.cache.lock(&place.key);
        // Another process may have stored it while this one waited for its turn.
        if let Lookup::Hit(program) = self.load(entry, place) {
            return Ok(program);
        }
        lock(&self.counters).disk_misses += 1;
        let program = build()?;
        let fetch = self.store(entry, place, &program, purpose);
        if !self.fetching_spoils(entry) {
            return Ok(program);
        }
        match fetch {
            Fetch::Skipped => Ok(program),
            Fetch::Reloaded(sound) => Ok(noted(sound, program.caching())),
            Fetch::Done => build().map(|sound| noted(sound, program.caching())),
        }
    }

    fn load(&self, entry: &Entry<'_>, place: &Place<'_>) -> Lookup {
        let places = [&place.key].into_iter().chain(&place.others).map(|&key| Place {
            key,
            others: Vec::new(),
            ..*place
        });
        let mut found = places.map(|place| self.load_under_key(entry, &place));
        found.find(|found| !matches!(found, Lookup::Miss)).unwrap_or(Lookup::Miss)
    }

    /// A hit is verified like a build, and an entry that fails is dropped.
    fn load_under_key(&self, entry: &Entry<'_>, place: &Place<'_>) -> Lookup {
        if place.cache.is_barred(&place.key) {
            return Lookup::Barred;
        }
        let Some(payload) = place.cache.load(&place.key).filter(|payload| entry.can_use(payload)) else {
            return Lookup::Miss;
        };
        let _mark = place.cache.mark(&place.key);
        match entry.program_from(&payload) {
            Ok(program) => {
                lock(&self.counters).disk_hits += 1;
                log::info!("{} is loaded from the cache", escape(entry.label));
                Lookup::Hit(noted(program, Caching::Hit))
            }
            Err(error) => {
                if error.passing().is_none() {
                    place.cache.remove(&place.key);
                }
                log::info!(
                    "the cached program for {} did not pass, so it is built again",
                    escape(entry.label)
                );
                Lookup::Miss
            }
        }
    }

    /// The program's kernels exist by now. Before they do, Mali's binary holds no compiled code.
    fn store(&self, entry: &Entry<'_>, place: &Place<'_>, program: &Verified, purpose: Purpose) -> Fetch {
        if !entry.is_current() {
            log::info!("{} is not cached, because its inputs changed during its build", escape(entry.label));
            let _ = program.caching.set(Caching::NotStored("its inputs changed during its build"));
            return Fetch::Skipped;
        }
        let Some(file) = place.cache.new_entry(&place.key) else { return Fetch::Skipped };
        let payload = match program.payload(entry.has_answers()) {
            Ok(payload) => payload,
            Err(error) => {
                log::debug!("no binary to cache: {error}");
                let _ = program.caching.set(Caching::NotStored("the driver gave no binary"));
                return Fetch::Done;
            }
        };
        let finish = || {
            if file.finish(&entry.provenance(program).encode(), &payload) {
                let _ = program.caching.set(Caching::Stored);
                lock(&self.counters).disk_stores += 1;
            }
        };
        if purpose == Purpose::Use && !self.fetching_spoils(entry) {
            finish();
            return Fetch::Done;
        }
        // A warm-up has the time to learn whether the driver can read its own binary.
        let mark = place.cache.mark(&place.key);
        let Ok(reloaded) = entry.program_from(&payload) else {
            let _ = program.caching.set(Caching::NotStored("the driver cannot load its own binary"));
            return Fetch::Done;
        };
        drop(mark);
        finish();
        Fetch::Reloaded(reloaded)
    }

    /// Counts a build, and its failure.
    pub(super) fn count(
        &self,
        entry: &Entry<'_>,
        build: impl FnOnce() -> Result<Verified>,
    ) -> Result<Verified> {
        lock(&self.counters).builds += 1;
        log::debug!("building {} with options {:?}", escape(entry.label), entry.options);
        build().inspect_err(|error| lock(&self.counters).failures += u64::from(error.diagnosis().is_some()))
    }
}

fn noted(program: Verified, caching: Caching) -> Verified {
    let _ = program.caching.set(caching);
    program
}
