//! What the layer tells `spvload run`. Both are of one release, so none of it is stable.
#![allow(missing_docs)]

use std::io::Write;

use serde::{Deserialize, Serialize};

/// The variable that names a file, to which each process under the layer appends its reports.
pub const REPORT_FILE: &str = "SPVLOAD_RUN_REPORT";

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// The host's builds and links.
    pub programs: u64,
    pub builds: u64,
    pub hits: u64,
    pub failures: u64,
    pub seconds: f64,
    /// Whether a build was not stored, because that is slow on its driver.
    pub skipped_a_store: bool,
}

impl Report {
    /// Hands it to the `spvload run` that this process is under, if there is one.
    pub fn send(&self) {
        let open = |path| std::fs::File::options().append(true).open(path).ok();
        if let Some(mut file) = std::env::var_os(REPORT_FILE).and_then(open) {
            // One write, so that the lines of several processes do not mix.
            let _ = file.write_all((serde_json::to_string(self).unwrap_or_default() + "\n").as_bytes());
        }
    }

    /// The sum of a file's lines, if it has any.
    pub fn total(lines: &str) -> Option<Self> {
        lines.lines().filter_map(|line| serde_json::from_str(line).ok()).reduce(|sum: Self, next| Self {
            programs: sum.programs + next.programs,
            builds: sum.builds + next.builds,
            hits: sum.hits + next.hits,
            failures: sum.failures + next.failures,
            seconds: sum.seconds + next.seconds,
            skipped_a_store: sum.skipped_a_store || next.skipped_a_store,
        })
    }
}
