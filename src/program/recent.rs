//! The most recent results by key. Callers that race for one key wait for a single computation.

use std::collections::HashMap;
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;

use crate::sync::{Mutex, lock};

pub(crate) struct Recent<K, T, E> {
    /// Never held while a value is computed or dropped.
    tables: Mutex<Tables<K, T, E>>,
}

/// Locked by the caller that computes it.
type Pending<T, E> = Arc<Mutex<Option<Result<T, E>>>>;

struct Tables<K, T, E> {
    kept: Option<LruCache<K, T>>,
    under_way: HashMap<K, Pending<T, E>>,
}

impl<K: Copy + Eq + Hash, T: Clone, E: Clone> Recent<K, T, E> {
    pub fn new(capacity: usize) -> Self {
        let kept = NonZeroUsize::new(capacity).map(LruCache::sparse);
        Self { tables: Mutex::new(Tables { kept, under_way: HashMap::new() }) }
    }

    /// An error goes to those who were waiting for it, and is not kept.
    pub fn get_or_try(&self, key: K, compute: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let mut tables = lock(&self.tables);
        if let Some(kept) = &mut tables.kept
            && let Some(value) = kept.get(&key)
        {
            return Ok(value.clone());
        }
        let pending = tables.under_way.entry(key).or_insert_with(|| Arc::new(Mutex::new(None))).clone();
        drop(tables);

        let mut slot = lock(&pending);
        if let Some(outcome) = &*slot {
            return outcome.clone();
        }
        let outcome = slot.insert(compute()).clone();
        let mut tables = lock(&self.tables);
        tables.under_way.remove(&key);
        let evicted = match (&mut tables.kept, &outcome) {
            (Some(kept), Ok(value)) => kept.push(key, value.clone()),
            _ => None,
        };
        // Dropping a program calls the driver, so the locks go first.
        drop((tables, slot, evicted));
        outcome
    }
}
