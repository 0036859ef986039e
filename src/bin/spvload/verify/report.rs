//! What a run found. These types are the JSON document.

use serde::{Deserialize, Serialize};

use spvload::unstable::program::Lack;

use super::baseline::Failure;
use crate::Status;
use crate::inputs::Leftovers;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Verified,
    Failed,
    /// No device built it.
    Unchecked,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CacheUse {
    Hit,
    Miss,
    Off,
}

#[derive(Serialize)]
pub struct Report {
    pub schema: u32,
    pub modules: Vec<ModuleReport>,
    /// The kernels named with `--expect` that no module has.
    pub missing_expected: Vec<String>,
    #[serde(flatten)]
    pub left: Leftovers,
    /// Why nothing could be built.
    pub unable: Option<String>,
    /// The baseline's failures that no module has any more.
    pub gone: Vec<Failure>,
}

#[derive(Serialize)]
pub struct ModuleReport {
    pub source: String,
    /// Null for a damaged module.
    pub sha256: Option<String>,
    pub kernels: Vec<String>,
    pub status: Verdict,
    /// Whether the module failed, and the baseline lists all its failures.
    pub known: bool,
    /// A failure that needed no device to find.
    pub error: Option<String>,
    pub explanation: Vec<String>,
    pub warnings: Vec<String>,
    pub unresolved: Vec<Unresolved>,
    pub devices: Vec<Build>,
}

#[derive(Serialize)]
pub struct Unresolved {
    pub symbol: String,
    pub kernels: Vec<String>,
    pub chains: Vec<Vec<String>>,
    /// Whether `kernels` and `chains` are incomplete.
    pub cut: bool,
    /// The first few of the other inputs that export it.
    pub defined_in: Vec<String>,
    pub defined_in_count: usize,
}

/// One module on one device.
#[derive(Serialize, Deserialize)]
pub struct Build {
    pub index: usize,
    pub name: String,
    pub status: Verdict,
    pub error: Option<String>,
    pub explanation: Vec<String>,
    pub missing: Vec<String>,
    pub log: String,
    pub cache: CacheUse,
    pub seconds: f64,
    /// Whether all that was built is in the cache now.
    pub stored: bool,
    /// The device is a profile, and nothing was built.
    pub predicted: bool,
    pub lacks: Vec<Lack>,
    /// A worker finds these for OpenCL C. They then move to the module's report.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernels: Vec<String>,
}

impl Build {
    pub fn new(index: usize, name: &str, cache: CacheUse) -> Self {
        let (explanation, missing, log) = Default::default();
        Self {
            index,
            name: name.to_owned(),
            status: Verdict::Verified,
            error: None,
            explanation,
            missing,
            log,
            cache,
            seconds: 0.0,
            stored: false,
            predicted: false,
            lacks: Vec::new(),
            kernels: Vec::new(),
        }
    }
}

impl Report {
    pub fn status(&self) -> Status {
        let mut builds = self.modules.iter().flat_map(|module| &module.devices);
        if !self.missing_expected.is_empty()
            || self.modules.iter().any(|module| module.status == Verdict::Failed && !module.known)
        {
            Status::Failed
        } else if self.unable.is_some()
            || builds.any(|build| build.status == Verdict::Unchecked && !build.predicted)
        {
            Status::Unable
        } else {
            Status::Passed
        }
    }
}
