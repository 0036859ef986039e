//! What the layer tells `spvload run`. Both are of one release, so the file's form may change.
#![allow(missing_docs)]

use std::io::Write;

use serde::{Deserialize, Serialize};

/// The variable that names a file, to which each process under the layer appends its reports.
pub const REPORT_FILE: &str = "SPVLOAD_RUN_REPORT";
/// The variable that names the recording, if there is one.
pub const RECORDING_FILE: &str = "SPVLOAD_RUN_RECORDING";

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// The host's builds and links.
    pub programs: Vec<ProgramReport>,
    /// These two count each device, and each part of a parallel build.
    pub builds: u64,
    pub hits: u64,
    /// Whether a build was not stored, because that is slow on its driver.
    pub skipped_a_store: bool,
}

/// `run --report` writes these as they are, so their fields are stable.
#[derive(Serialize, Deserialize)]
pub struct ProgramReport {
    pub process: String,
    pub pid: u32,
    pub kernels: Vec<String>,
    pub outcome: Outcome,
    pub verified: bool,
    pub seconds: f64,
    pub not_cached: Option<String>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Built,
    Hit,
    /// The host gave a binary of its own.
    Binary,
    Failed,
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
        lines.lines().filter_map(|line| serde_json::from_str(line).ok()).reduce(|mut sum: Self, next| {
            sum.programs.extend(next.programs);
            sum.builds += next.builds;
            sum.hits += next.hits;
            sum.skipped_a_store |= next.skipped_a_store;
            sum
        })
    }
}
