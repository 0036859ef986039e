//! A map from addresses, in which look-ups of different keys share no lock.
//!
//! The lock-free maps on crates.io keep thread-local state, and panic when an exit handler uses
//! them after that is gone. HIP programs unregister their modules from exactly there.

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::sync::{AtomicUsize, BriefMutex, Mutex, lock};

const EMPTY: usize = 0;
const SMALLEST: usize = 4;

/// The key changes only while the value is locked.
struct Slot<T> {
    key: AtomicUsize,
    value: BriefMutex<Option<T>>,
}

/// Open addressing. A search steps over empty slots, so removal needs no tombstones.
struct Table<T> {
    slots: Box<[Slot<T>]>,
    longest_search: AtomicUsize,
}

/// The key 0 is never stored.
pub struct AddressMap<T> {
    /// Each is twice the size of the one before. Outgrown ones stay, empty, for readers still in them.
    tables: [OnceLock<Table<T>>; usize::BITS as usize],
    current: AtomicUsize,
    /// Held by whoever changes the map.
    length: Mutex<usize>,
    hasher: foldhash::fast::RandomState,
}

impl<T> Default for AddressMap<T> {
    fn default() -> Self {
        Self {
            tables: std::array::from_fn(|_| OnceLock::new()),
            current: AtomicUsize::new(0),
            length: Mutex::new(0),
            hasher: Default::default(),
        }
    }
}

impl<T> Table<T> {
    fn new(size: usize) -> Self {
        let slots = (0..size).map(|_| Slot { key: AtomicUsize::new(EMPTY), value: BriefMutex::new(None) });
        Self { slots: slots.collect(), longest_search: AtomicUsize::new(0) }
    }

    #[inline]
    fn slots_from(&self, hash: usize) -> impl Iterator<Item = &Slot<T>> {
        let mask = self.slots.len() - 1;
        (0..self.slots.len()).map(move |step| &self.slots[hash.wrapping_add(step) & mask])
    }

    #[inline]
    fn find(&self, hash: usize, key: usize) -> Option<&Slot<T>> {
        self.slots_from(hash)
            .take(self.longest_search.load(Acquire))
            .find(|slot| slot.key.load(Acquire) == key)
    }

    fn entries(&self) -> impl Iterator<Item = (usize, T)>
    where
        T: Clone,
    {
        self.slots.iter().filter_map(|slot| Some((slot.key.load(Acquire), slot.value.lock().clone()?)))
    }

    /// The table is at most half full, so there is room.
    fn put(&self, hash: usize, key: usize, value: T) {
        let free = self.slots_from(hash).enumerate().find(|(_, slot)| slot.key.load(Acquire) == EMPTY);
        if let Some((steps, slot)) = free {
            self.longest_search.fetch_max(steps + 1, Release);
            slot.set(key, Some(value));
        }
    }
}

impl<T> Slot<T> {
    fn set(&self, key: usize, value: Option<T>) -> Option<T> {
        let mut held = self.value.lock();
        self.key.store(key, Release);
        std::mem::replace(&mut held, value)
    }
}

impl<T: Clone> AddressMap<T> {
    #[inline]
    fn hash(&self, key: usize) -> usize {
        self.hasher.hash_one(key) as usize
    }

    fn table(&self, level: usize) -> &Table<T> {
        self.tables[level].get_or_init(|| Table::new(SMALLEST << level))
    }

    /// A copy of the value.
    #[inline]
    pub fn get(&self, key: usize) -> Option<T> {
        let hash = self.hash(key);
        loop {
            let level = self.current.load(Acquire);
            if let Some(slot) = self.tables[level].get()?.find(hash, key) {
                let value = slot.value.lock();
                if slot.key.load(Acquire) == key {
                    return value.clone();
                }
            }
            // The entry may have moved to a larger table meanwhile.
            if self.current.load(Acquire) == level {
                return None;
            }
        }
    }

    /// Returns the value that it replaces.
    pub fn insert(&self, key: usize, value: T) -> Option<T> {
        if key == EMPTY {
            return None;
        }
        let (mut length, hash) = (lock(&self.length), self.hash(key));
        let mut table = self.table(self.current.load(Acquire));
        if let Some(slot) = table.find(hash, key) {
            return slot.set(key, Some(value));
        }
        *length += 1;
        if *length > table.slots.len() / 2 {
            table = self.grow();
        }
        table.put(hash, key, value);
        None
    }

    fn grow(&self) -> &Table<T> {
        let level = self.current.load(Acquire);
        let (old, new) = (self.table(level), self.table(level + 1));
        for (key, value) in old.entries() {
            new.put(self.hash(key), key, value);
        }
        self.current.store(level + 1, Release);
        old.slots.iter().for_each(|slot| drop(slot.set(EMPTY, None)));
        new
    }

    /// Returns the value, so that it is dropped outside the map's locks.
    pub fn remove(&self, key: usize) -> Option<T> {
        let mut length = lock(&self.length);
        let value = self.table(self.current.load(Acquire)).find(self.hash(key), key)?.set(EMPTY, None)?;
        *length -= 1;
        Some(value)
    }

    /// A copy of every entry.
    pub fn entries(&self) -> Vec<(usize, T)> {
        let _length = lock(&self.length);
        self.table(self.current.load(Acquire)).entries().collect()
    }
}
