//! Random loads, launches, unloads and evictions. `STRESS_SECONDS` makes a run longer.

use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use spvload::{Arg, BuildMode, ErrorKind, Loader, Registry, Source};

use crate::support::generate::one_off;
use crate::support::{Ran, Rig, Run, Sandbox, fixture, in_child, layer, on_each_driver};

const ENOUGH_FOUND: usize = 5;
const SLOTS: usize = 12;
/// This slot is registered all along, so a look-up there must always succeed.
const STEADY: usize = 1;
const PROCESS: &str = "STRESS_PROCESS";

/// A registered address stands for one of these modules, which always stores this number.
fn number(slot: usize) -> u32 {
    1000 + slot as u32
}

fn register(rig: &Rig, registry: &Registry, slot: usize) -> usize {
    let handle = registry.add(rig.loader.register(one_off(number(slot))));
    registry.register_kernel(handle, slot, "k").unwrap();
    handle
}

/// Returns whether it ran a kernel of a module that comes and goes.
fn step(rig: &Rig, registry: &Registry, loaded: &Mutex<Vec<usize>>, random: &mut fastrand::Rng) -> bool {
    let slot = random.usize(1..=SLOTS);
    match random.u8(..20) {
        0..4 => {
            let handle = register(rig, registry, slot);
            loaded.lock().unwrap().push(handle);
        }
        4..9 => {
            let mut loaded = loaded.lock().unwrap();
            let handle =
                (loaded.len() > SLOTS).then(|| random.usize(..loaded.len())).map(|at| loaded.swap_remove(at));
            drop(loaded);
            handle.into_iter().for_each(|handle| registry.unload(handle).unwrap());
        }
        9 => {
            let module = rig.loader.load(Source::file(fixture("state")).expose_variables()).unwrap();
            assert_eq!([0; 2].map(|_| rig.number(&module, "count")), [101, 102]);
        }
        10 => {
            let error = rig.run::<u32, 1>(&rig.kernel("broken", "k_bad"), 1, &[]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::SharedObjectInitFailed);
        }
        11 => {
            // The module goes while its launch is in flight.
            let (out, first) = (rig.buffer(&[0u32]), random.u32(..));
            rig.launch(&rig.kernel("basic", "fill"), 1, &[Arg::buffer(&out), Arg::value(&first)]).unwrap();
            assert_eq!(rig.read(&out), [first]);
        }
        12 => rig.loader.load(one_off(number(slot))).unwrap().warm(&rig.device).unwrap(),
        _ => match registry.kernel(slot).and_then(|kernel| rig.run::<u32, 1>(&kernel, 1, &[])) {
            Ok(stored) => {
                assert_eq!(stored, [number(slot)]);
                return slot != STEADY;
            }
            // Nothing is registered there, or it was unloaded before its first use.
            Err(error) => assert!(
                slot != STEADY
                    && matches!(error.kind(), ErrorKind::InvalidDeviceFunction | ErrorKind::InvalidHandle),
                "{error}"
            ),
        },
    }
    false
}

fn churn(base: &Rig, threads: u64, seed: u64) {
    let seconds = std::env::var("STRESS_SECONDS").map_or(3, |seconds| seconds.parse().unwrap());
    let (deadline, references) = (Instant::now() + Duration::from_secs(seconds), layer::count("references"));
    {
        let rigs = [BuildMode::Module, BuildMode::Kernel].map(|mode| {
            base.with(Loader::builder().build_mode(mode).programs_in_memory(4).cache_size(200 << 10))
        });
        let (registry, loaded) = (Registry::new(), Mutex::new(Vec::new()));
        register(&rigs[0], &registry, STEADY);
        let found = AtomicUsize::new(0);
        let work = |thread: u64| {
            let rig = &rigs[thread as usize % 2];
            let (rig, mut random) =
                (Rig::on(&rig.loader, &rig.device), fastrand::Rng::with_seed(seed << 8 | thread));
            // A slow machine goes on until enough look-ups have succeeded, up to a bound.
            let needs_more = |round: usize| round < 2000 && found.load(Relaxed) < ENOUGH_FOUND;
            let rounds =
                (0..).take_while(|&round| round < 20 || needs_more(round) || Instant::now() < deadline);
            rounds
                .map(|_| found.fetch_add(step(&rig, &registry, &loaded, &mut random).into(), Relaxed))
                .count()
        };
        let steps: usize = std::thread::scope(|scope| {
            let running: Vec<_> = (0..threads).map(|thread| scope.spawn(move || work(thread))).collect();
            running.into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        assert!(found.load(Relaxed) >= ENOUGH_FOUND);
        println!("figure: {steps} steps on {}, {:?}", base.device.platform(), rigs[0].loader.counters());
    }
    assert_eq!(layer::count("references"), references);
}

#[test]
fn sixteen_threads_load_launch_unload_and_evict() {
    on_each_driver("", |rig| churn(rig, 16, 0));
}

#[test]
fn processes_share_a_tiny_cache_that_keeps_being_cleared() {
    if let Ok(seed) = std::env::var(PROCESS) {
        return in_child(&[], &[], |_| churn(&Rig::new(Loader::builder()), 2, seed.parse().unwrap()));
    }
    for sandbox in Sandbox::each() {
        let start = |seed| sandbox.this_test().env(PROCESS, seed).stdout(Stdio::piped()).spawn().unwrap();
        let mut children = ["1", "2", "3", "4"].map(start);
        while children.iter_mut().any(|child| child.try_wait().unwrap().is_none()) {
            sandbox.spvload("cache clear").exits(0);
            std::thread::sleep(Duration::from_millis(200));
        }
        for child in children {
            Ran::from(child.wait_with_output().unwrap()).exited(0).ran_the_body().print_figures();
        }
        sandbox.spvload("verify @basic").exits(0);
        assert_eq!(
            sandbox.spvload("verify --json @basic").exits(0).json()["modules"][0]["devices"][0]["cache"],
            "hit"
        );
    }
}
