//! Failures that a project knows of and lives with. Each is a kernel and a cause, with no file name
//! or hash, so that it survives a rebuild and a new version.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;
use spvload::unstable::text::edited_lines;

use super::report::{ModuleReport, Report, Verdict};
use crate::{Fatal, Status};

const FORMAT: &str = "spvload baseline";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Failure {
    pub kernel: String,
    pub cause: String,
}

pub type Baseline = BTreeSet<Failure>;

fn bad(path: &Path, why: impl std::fmt::Display) -> Fatal {
    Fatal(Status::BadInput, format!("{}: {why}", path.display()))
}

pub fn read(path: &Path) -> Result<Baseline, Fatal> {
    let text = crate::inputs::read_text(path).map_err(|cause| {
        bad(path, format!("the baseline cannot be read: {cause}; make one with --write-baseline"))
    })?;
    let lines = edited_lines(&text, FORMAT, "--write-baseline").map_err(|why| bad(path, why))?;
    let parse = |(line, number): (&str, usize)| match serde_json::from_str(line) {
        Ok((kernel, cause)) => Ok(Failure { kernel, cause }),
        Err(_) => {
            Err(bad(path, format!("line {number} cannot be read; write it as [\"KERNEL\", \"CAUSE\"]")))
        }
    };
    lines.map(parse).collect()
}

/// Refuses to overwrite a file that is not a baseline. In `--write-baseline *.spv`, the shell makes
/// the first module the baseline's name.
pub fn check_destination(path: &Path) -> Result<(), Fatal> {
    if path.metadata().is_ok_and(|found| found.len() > 0) && read(path).is_err() {
        return Err(bad(path, "this is no baseline, and would be replaced; give another name"));
    }
    Ok(())
}

pub fn write(path: &Path, report: &Report) -> Result<Baseline, Fatal> {
    let baseline: Baseline = report.modules.iter().filter_map(failures_of).flatten().collect();
    let lines =
        baseline.iter().map(|failure| format!("{}\n", serde_json::json!([failure.kernel, failure.cause])));
    std::fs::write(path, format!("{FORMAT} 1\n{}", lines.collect::<String>()))
        .map_err(|cause| bad(path, format!("the baseline cannot be written: {cause}")))?;
    Ok(baseline)
}

/// Marks the modules whose every failure is known, and notes the known failures that are gone.
pub fn apply(baseline: &Baseline, report: &mut Report) {
    let mut gone = baseline.clone();
    for module in &mut report.modules {
        let Some(failures) = failures_of(module) else { continue };
        module.known = failures.is_subset(baseline);
        failures.iter().for_each(|failure| _ = gone.remove(failure));
    }
    // If nothing was built, a known failure on a driver could not have appeared, so none counts as
    // gone.
    report.gone = gone.into_iter().filter(|_| report.unable.is_none()).collect();
}

/// A module's failures, as a baseline records them. Returns `None` if the module passed, or if the
/// failure belongs to no kernel, as when the module is damaged.
fn failures_of(module: &ModuleReport) -> Option<Baseline> {
    if module.status != Verdict::Failed {
        return None;
    }
    let mut failures = Baseline::new();
    for import in &module.unresolved {
        let cause = format!("unresolved {}", import.symbol);
        failures.extend(
            import.kernels.iter().map(|kernel| Failure { kernel: kernel.clone(), cause: cause.clone() }),
        );
    }
    let explained: BTreeSet<String> = failures.iter().map(|failure| failure.kernel.clone()).collect();
    for build in module.devices.iter().filter(|build| build.status == Verdict::Failed) {
        for lack in build.lacks.iter().filter(|lack| lack.fatal) {
            // The size is left out of the cause, because it changes with each rebuild.
            let what = ["local memory", "arguments"].into_iter().find(|what| lack.what.contains(what));
            let cause = format!("lack of {} on {}", what.unwrap_or(&lack.what), build.name);
            failures.extend(
                lack.kernels.iter().map(|kernel| Failure { kernel: kernel.clone(), cause: cause.clone() }),
            );
        }
        if build.lacks.iter().any(|lack| lack.fatal) {
            continue;
        }
        let cause = format!("{} on {}", build.error.as_deref().unwrap_or_default(), build.name);
        let kernels = if build.missing.is_empty() { &module.kernels } else { &build.missing };
        let unexplained =
            kernels.iter().filter(|kernel| build.missing.is_empty() || !explained.contains(*kernel));
        failures.extend(unexplained.map(|kernel| Failure { kernel: kernel.clone(), cause: cause.clone() }));
    }
    Some(failures).filter(|failures| !failures.is_empty())
}
