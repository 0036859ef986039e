//! What `run` says once its program has ended: the summary, the report, and the verdict of `--require`.

use std::fs::File;
use std::io::{self, Write};

use serde_json::json;
use spvload::unstable::text::{display_name, escape};
use spvload::unstable::{Outcome, ProgramReport, Report};

use crate::output::{self, SCHEMA, count};

fn count_of(total: &Report, outcome: Outcome) -> usize {
    total.programs.iter().filter(|program| program.outcome == outcome).count()
}

pub fn summarise(total: &Report) {
    let (builds, hits, binaries) =
        (total.builds as usize, total.hits as usize, count_of(total, Outcome::Binary));
    if total.skipped_a_store {
        output::note("builds were not stored, since that is slow on this driver; --fill stores them");
    }
    output::note(&format!(
        "{} in {:.2} s: {}, {}, {}{} other, {}",
        count(total.programs.len(), "program"),
        total.programs.iter().fold(0.0, |sum, program| sum + program.seconds),
        count(builds, "build"),
        count(hits, "cache hit"),
        if binaries > 0 { format!("{binaries} from binaries, ") } else { String::new() },
        total.programs.len().saturating_sub(builds + hits + binaries),
        count(count_of(total, Outcome::Failed), "failure"),
    ));
}

/// There is no `total` if no process used the layer.
pub fn write_report(mut file: File, total: Option<&Report>) -> io::Result<()> {
    let programs: &[ProgramReport] = total.map_or(&[], |total| &total.programs);
    let document = json!({ "schema": SCHEMA, "layer_used": total.is_some(), "programs": programs });
    file.write_all(format!("{document:#}\n").as_bytes())
}

/// Why `--require` fails for a program that used the layer.
pub fn unverified(total: &Report) -> Option<String> {
    let mut found =
        total.programs.iter().filter(|program| !program.verified && program.outcome != Outcome::Failed);
    let first = found.next()?;
    Some(format!(
        "{} could not be verified. The first, in {}{}: {}",
        count(1 + found.count(), "program"),
        escape(&first.process),
        first
            .kernels
            .first()
            .map(|name| format!(" with the kernel {}", display_name(name, false)))
            .unwrap_or_default(),
        first.not_cached.as_deref().unwrap_or("it is C++ for OpenCL"),
    ))
}
