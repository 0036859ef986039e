//! Finding a kernel, and finding that it has failed.

use std::collections::HashMap;
use std::hint::black_box;

use spvload::{ErrorKind, Launch, Loader, Registry, Source};

use crate::harness::{Bench, Result, at_most, medians, time};
use crate::raw::OpenCl;

const COUNT: usize = 100_000;

/// Where a compiler would put the host stubs.
fn address(index: usize) -> usize {
    0x5555_0000_0000 + 112 * index
}

pub fn run(bench: &Bench) -> Result<()> {
    let (registry, loader) = (Registry::new(), Loader::new()?);
    let module = registry.add(loader.register(Source::bytes([])));
    let mut plain: HashMap<usize, usize> = HashMap::new();
    let mut addresses: Vec<usize> = (0..COUNT).map(address).collect();
    for &address in &addresses {
        registry.register_kernel(module, address, &format!("k{address}"))?;
        plain.insert(address, address);
    }
    fastrand::Rng::with_seed(1).shuffle(&mut addresses);
    let times: [f64; 2] = medians(101, |contender| {
        time(|| {
            let is_found = |address: &usize| match contender {
                0 => black_box(registry.kernel(*address)).is_ok(),
                _ => black_box(plain.get(address).copied()).is_some(),
            };
            addresses.iter().all(is_found).then_some(()).ok_or("a kernel was not found".into())
        })
    })?;
    at_most("Look-up among 100,000 kernels", times.map(|all| all / COUNT as f64), 2.0, ", `HashMap`");
    at_most("A remembered failure", bench.child("Intel", &["failure"])?, 2.0, ", `HashMap` of one key");
    Ok(())
}

pub fn remembered_failure(cl: &OpenCl, loader: &Loader) -> Result<()> {
    let kernel = loader.load(include_bytes!("../spirv/fixtures/broken.spv"))?.kernel("k_ok")?;
    let (launch, plain) = (Launch::new(&cl.queue, [1]), HashMap::from([(address(0), 0usize)]));
    let times: [f64; 2] = medians(101, |contender| {
        time(|| {
            let is_right = |_: usize| match contender {
                // SAFETY: the module fails, so nothing runs.
                0 => unsafe { black_box(&kernel).launch(&launch, &[]) }
                    .is_err_and(|error| error.kind() == ErrorKind::SharedObjectInitFailed),
                _ => plain.contains_key(&black_box(address(0))),
            };
            (0..COUNT).all(is_right).then_some(()).ok_or("the launch did not fail".into())
        })
    })?;
    times.iter().for_each(|all| println!("{}", all / COUNT as f64));
    Ok(())
}
