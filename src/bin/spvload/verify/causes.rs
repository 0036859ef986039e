//! Groups the findings of a large run by cause, so that its report does not grow with its modules.

use std::collections::HashMap;

use spvload::unstable::text::{display_name, escape};

use super::report::{Build, ModuleReport, Verdict};

/// A cause, with the modules that have it in the order in which they were found.
pub type Group<'a> = (String, Vec<&'a ModuleReport>);

/// The most frequent first.
pub fn group<'a>(
    modules: impl Iterator<Item = &'a ModuleReport>,
    causes_of: impl Fn(&ModuleReport) -> Vec<String>,
) -> Vec<Group<'a>> {
    let mut groups: HashMap<String, Vec<&ModuleReport>> = HashMap::new();
    for module in modules {
        let mut causes = causes_of(module);
        causes.sort();
        causes.dedup();
        causes.into_iter().for_each(|cause| groups.entry(cause).or_default().push(module));
    }
    let mut groups: Vec<Group<'_>> = groups.into_iter().collect();
    groups.sort_by(|(one, these), (other, those)| those.len().cmp(&these.len()).then(one.cmp(other)));
    groups
}

/// Why a module failed or could not be built, in words that name no kernel and no size.
pub fn of_failure(module: &ModuleReport) -> Vec<String> {
    let import = module
        .unresolved
        .iter()
        .find(|import| !import.kernels.is_empty())
        .filter(|_| module.status == Verdict::Failed);
    let mut causes: Vec<String> = Vec::new();
    match (import, &module.error) {
        (Some(import), _) => causes.push(format!("nothing defines {}", display_name(&import.symbol, false))),
        (None, Some(_)) => causes.extend(module.explanation.first().map(|line| without_amounts(line))),
        (None, None) => {}
    }
    for build in module.devices.iter().filter(|build| build.error.is_some()) {
        let device = escape(&build.name);
        let lacks = build.lacks.iter().filter(|lack| lack.fatal);
        causes.extend(
            lacks.clone().map(|lack| format!("{device} lacks {}", without_amounts(&escape(&lack.what)))),
        );
        if import.is_none() && lacks.count() == 0 {
            causes.push(format!("on {device}, {}", headline(build)));
        }
    }
    causes
}

fn headline(build: &Build) -> String {
    let line = build.explanation.first().map_or("", String::as_str);
    // The line of a kernel that was left out starts with its name.
    match line.split_once(": it needs ") {
        Some((_, need)) => format!("a kernel needs {}", need.split(';').next().unwrap_or(need)),
        None => without_amounts(line),
    }
}

pub fn of_warnings(module: &ModuleReport) -> Vec<String> {
    // What a device lacks is followed by the kernels that need it.
    module
        .warnings
        .iter()
        .map(|warning| {
            without_amounts(warning.rsplit_once(", for ").map_or(warning.as_str(), |(lack, _)| lack))
        })
        .collect()
}

pub fn of_optional(module: &ModuleReport) -> Vec<String> {
    let cause = |build: &Build| {
        let device = escape(&build.name);
        if !build.is_loaded() {
            Some(format!("not loaded on {device}, which lacks {}", build.not_loaded_without.join(" and ")))
        } else {
            (!build.optional.is_empty()).then(|| format!("with kernels that cannot be launched on {device}"))
        }
    };
    module.devices.iter().filter_map(cause).collect()
}

/// Counts, sizes and offsets differ between modules that have the same fault.
fn without_amounts(line: &str) -> String {
    let words: Vec<&str> = line.split(' ').collect();
    let is_unit = |word: &&str| ["of", "byte", "kernel"].iter().any(|unit| word.starts_with(unit));
    let is_amount = |at: usize| {
        let neighbours = [
            words.get(at + 1),
            words.get(at.wrapping_sub(1)).filter(|&&word| word == "byte" || word == "offset"),
        ];
        words[at].trim_end_matches([':', ',', ';']).parse::<u64>().is_ok()
            && neighbours.into_iter().flatten().any(is_unit)
    };
    (0..words.len()).map(|at| if is_amount(at) { "N" } else { words[at] }).collect::<Vec<&str>>().join(" ")
}
