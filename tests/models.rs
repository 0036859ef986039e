//! Runs the hand-written synchronisation under shuttle's schedules. The files under test are the
//! library's own, compiled here against shuttle's locks and atomics.
#![allow(dead_code)]

#[path = "../src/address_map.rs"]
mod address_map;
#[path = "../src/loader/build/recent.rs"]
mod recent;
#[path = "../src/loader/remembered.rs"]
mod remembered;

use std::sync::atomic::Ordering::SeqCst;

use shuttle::scheduler::RandomScheduler;
use shuttle::thread;

mod sync {
    pub use shuttle::sync::{Mutex, atomic::AtomicUsize};

    pub struct BriefMutex<T>(Mutex<T>);

    impl<T> BriefMutex<T> {
        pub fn new(value: T) -> Self {
            Self(Mutex::new(value))
        }

        pub fn lock(&self) -> shuttle::sync::MutexGuard<'_, T> {
            lock(&self.0)
        }
    }

    pub fn lock<T>(mutex: &Mutex<T>) -> shuttle::sync::MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Error {
    Transient,
    Lasting,
}

impl Error {
    fn is_transient(&self) -> bool {
        *self == Self::Transient
    }
}

type Result<T> = std::result::Result<T, Error>;

fn check(model: fn()) {
    shuttle::Runner::new(RandomScheduler::new_from_seed(303, 2000), Default::default()).run(model);
}

fn race<T: Send>(threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|index| scope.spawn(move || work(index))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn a_transient_error_reaches_one_caller_and_a_lasting_outcome_is_computed_once() {
    fn model(lasting: Result<u32>) {
        let (cell, attempts) = (remembered::Remembered::default(), sync::AtomicUsize::new(0));
        let attempt =
            || if attempts.fetch_add(1, SeqCst) == 0 { Err(Error::Transient) } else { lasting.clone() };
        let outcomes = race(4, |_| cell.get_or_try(attempt).copied());
        assert_eq!(outcomes.iter().filter(|&outcome| *outcome == lasting).count(), 3);
        assert_eq!(attempts.load(SeqCst), 2);
    }
    check(|| model(Ok(7)));
    check(|| model(Err(Error::Lasting)));
}

#[test]
fn each_key_is_computed_once_and_may_wait_for_another() {
    check(|| {
        let (recent, computed) = (recent::Recent::<_, _, Error>::new(2), sync::AtomicUsize::new(0));
        let one = || recent.get_or_try(1, || Ok(1).inspect(|_| _ = computed.fetch_add(1, SeqCst)));
        let two = || {
            recent.get_or_try(2, || one().map(|one| one + 1).inspect(|_| _ = computed.fetch_add(1, SeqCst)))
        };
        assert_eq!(race(4, |index| if index % 2 == 0 { one() } else { two() }), [Ok(1), Ok(2), Ok(1), Ok(2)]);
        assert_eq!(computed.load(SeqCst), 2);
    });
}

#[test]
fn an_error_is_not_kept_and_eviction_mixes_up_no_keys() {
    check(|| {
        let recent = recent::Recent::new(1);
        let value_of = |key: usize| if key == 0 { Err(Error::Lasting) } else { Ok(key) };
        race(6, |index| {
            assert_eq!(recent.get_or_try(index % 3, || value_of(index % 3)), value_of(index % 3))
        });
        assert_eq!(recent.get_or_try(0, || Ok(9)), Ok(9));
    });
}

#[test]
fn a_key_is_found_while_the_map_grows_and_a_reused_slot_gives_no_stranger() {
    check(|| {
        let map = address_map::AddressMap::default();
        map.insert(1, 10);
        race(4, |index| match index {
            0 => (2..7).for_each(|key| assert_eq!(map.insert(key, key * 10), None)),
            1 => (7..11).for_each(|key| {
                assert_eq!((map.insert(key, key * 10), map.remove(key)), (None, Some(key * 10)))
            }),
            2 => (0..20).for_each(|_| assert_eq!(map.get(1), Some(10))),
            _ => (0..20).for_each(|round| {
                assert!([None, Some((7 + round / 5) * 10)].contains(&map.get(7 + round / 5)))
            }),
        });
        let mut entries = map.entries();
        entries.sort();
        assert_eq!(entries, (1..7).map(|key| (key, key * 10)).collect::<Vec<_>>());
        assert_eq!(map.get(0), None);
    });
}
