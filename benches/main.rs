//! The benchmarks, each beside its baseline. `scripts/bench` runs them, and `docs/performance.md`
//! has the method.

mod application;
mod chart;
mod child;
mod harness;
mod launch;
mod modules;
mod parallel;
mod raw;
mod scaling;
mod start;

use harness::{Bench, Result};

type Group = fn(&Bench) -> Result<()>;

const GROUPS: [(&str, Group); 17] = [
    ("application", application::clblast),
    ("all-routines", application::all_routines),
    ("first-kernel", start::first_kernel),
    ("rebuild", start::rebuild),
    ("parallel", parallel::small_kernels),
    ("parallel-real", parallel::real_module),
    ("auto", parallel::auto_never_loses),
    ("variables", parallel::variables),
    ("cold", start::cold),
    ("warm", start::warm),
    ("launch", launch::repeated),
    ("hip", launch::through_hip),
    ("buffers", launch::without_svm),
    ("allocation", launch::allocations),
    ("static", scaling::static_check),
    ("modules", scaling::modules),
    ("entries", scaling::cache_entries),
];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    if let ["--child", task @ ..] = words.as_slice() {
        return child::run(task);
    }
    let names = GROUPS.map(|(name, _)| name);
    if let Some(unknown) = words.iter().find(|word| !names.contains(word)) {
        return Err(format!("{unknown} is no benchmark; choose from {}", names.join(", ")).into());
    }
    let bench = Bench::new()?;
    println!("| measure | spvload | baseline | result | target | |\n| --- | --- | --- | --- | --- | --- |");
    let chosen = GROUPS.iter().filter(|(name, _)| words.is_empty() || words.contains(name));
    chosen.into_iter().try_for_each(|(_, group)| group(&bench))
}
