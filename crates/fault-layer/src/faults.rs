//! The faults that are switched on.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

static FAULTS: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());

// The launch path is benchmarked through the layer, so it reads these without the lock.
pub static STUB: AtomicBool = AtomicBool::new(false);
pub static COARSE: AtomicBool = AtomicBool::new(false);
static CALLS_UNTIL_FAILURE: AtomicI64 = AtomicI64::new(0);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn set(list: &str) {
    let items = list
        .split(',')
        .filter(|item| !item.is_empty())
        .map(|item| item.split_once('=').unwrap_or((item, "")));
    *lock(&FAULTS) = items.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    STUB.store(is_on("stub"), SeqCst);
    COARSE.store(is_on("coarse"), SeqCst);
    CALLS_UNTIL_FAILURE.store(failure().map_or(0, |(_, nth, _)| nth), SeqCst);
}

pub fn values(name: &str) -> Vec<String> {
    lock(&FAULTS).iter().filter(|(known, _)| known == name).map(|(_, value)| value.clone()).collect()
}

pub fn value(name: &str) -> Option<String> {
    values(name).pop()
}

pub fn is_on(name: &str) -> bool {
    value(name).is_some()
}

pub fn names(fault: &str, kernel: &str) -> bool {
    values(fault).iter().any(|name| name == kernel)
}

fn failure() -> Option<(String, i64, i32)> {
    let fault = value("fail")?;
    let mut fields = fault.split(':');
    Some((fields.next()?.to_owned(), fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

/// The status that this call must fail with, if its turn has come.
#[inline]
pub fn injected(call: &str) -> Option<i32> {
    if CALLS_UNTIL_FAILURE.load(SeqCst) <= 0 {
        return None;
    }
    let (wanted, _, code) = failure()?;
    ((wanted == "*" || wanted == call) && CALLS_UNTIL_FAILURE.fetch_sub(1, SeqCst) == 1).then_some(code)
}
