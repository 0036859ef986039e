//! Runs the hand-written synchronisation under shuttle's schedules. The files under test are the
//! library's own, compiled here against shuttle's locks and atomics.
#![allow(dead_code)]

#[path = "../src/program/recent.rs"]
mod recent;
#[path = "../src/program/remembered.rs"]
mod remembered;

use std::sync::atomic::Ordering::SeqCst;

use error::{Error, Passing, Result};
use shuttle::scheduler::RandomScheduler;
use shuttle::thread;

mod sync {
    pub use shuttle::sync::{Mutex, atomic::AtomicUsize};

    pub fn lock<T>(mutex: &Mutex<T>) -> shuttle::sync::MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }
}

/// What the rule for remembering needs of the library's error.
mod error {
    pub use spvload::ErrorKind;

    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Passing {
        Memory,
        Resources,
        Descriptors,
        Signal,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub enum Error {
        Passing(Passing),
        Lasting,
    }

    impl Error {
        pub fn passing(&self) -> Option<Passing> {
            if let Self::Passing(cause) = self { Some(*cause) } else { None }
        }

        pub fn kind(&self) -> ErrorKind {
            ErrorKind::SharedObjectInitFailed
        }

        pub fn into_lasting(self) -> Self {
            Self::Lasting
        }
    }

    pub type Result<T> = std::result::Result<T, Error>;
}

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
fn a_passing_error_is_forgotten_and_a_lasting_outcome_is_computed_once() {
    fn model(lasting: Result<u32>) {
        let (cell, attempts) = (remembered::Remembered::default(), sync::AtomicUsize::new(0));
        let attempt = || {
            if attempts.fetch_add(1, SeqCst) == 0 {
                Err(Error::Passing(Passing::Signal))
            } else {
                lasting.clone()
            }
        };
        let outcomes = race(4, |_| cell.get_or_try(attempt).copied());
        assert!(outcomes.contains(&Err(Error::Passing(Passing::Signal))));
        assert_eq!(cell.get_or_try(attempt).copied(), lasting);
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
