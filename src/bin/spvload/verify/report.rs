//! What a run found. These types are the JSON document.

use serde::{Deserialize, Serialize};

use spvload::Error;
use spvload::unstable::program::Lack;
use spvload::unstable::text::display_name;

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
    /// Unless something will show them, a module that has passed keeps only their number.
    pub kernels: Vec<String>,
    /// How many kernels the table shows.
    #[serde(skip)]
    pub kernel_count: usize,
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
    /// What the device lacks, if for that reason the program's runtime never loads the module there.
    pub not_loaded_without: Vec<String>,
    /// The kernels that `--optional-kernels` excuses.
    pub optional: Vec<String>,
    /// For `--compile-for`: the compiler and its version.
    pub compiler: Option<String>,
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
            not_loaded_without: Vec::new(),
            optional: Vec::new(),
            compiler: None,
            kernels: Vec::new(),
        }
    }

    pub fn not_loaded(index: usize, name: &str, without: Vec<String>) -> Self {
        Self {
            status: Verdict::Unchecked,
            not_loaded_without: without,
            ..Self::new(index, name, CacheUse::Off)
        }
    }

    pub fn is_loaded(&self) -> bool {
        self.not_loaded_without.is_empty()
    }

    /// Notes the kernels that the loader left out. Each fails the build, unless they are optional.
    pub fn leave_out(&mut self, kernels: Vec<(String, Error)>, are_optional: bool, verbose: bool) {
        for (kernel, error) in kernels {
            if are_optional {
                self.optional.push(kernel);
                continue;
            }
            (self.status, self.error) = (Verdict::Failed, Some(error.kind().to_string()));
            self.explanation.push(format!(
                "{}: {}",
                display_name(&kernel, verbose),
                error.explanation(verbose).concat()
            ));
            self.missing.push(kernel);
        }
    }

    pub fn add_error(&mut self, error: &Error, verbose: bool) {
        self.explanation.extend(error.explanation(verbose));
        if let Some(diagnosis) = error.diagnosis() {
            self.missing.extend_from_slice(diagnosis.missing());
            self.log.push_str(&String::from_utf8_lossy(diagnosis.log()));
        }
    }
}

impl ModuleReport {
    /// Whether the program's runtime would load it on none of the devices.
    pub fn is_optional(&self) -> bool {
        !self.devices.is_empty() && !self.devices.iter().any(Build::is_loaded)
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
            || builds.any(|build| build.status == Verdict::Unchecked && !build.predicted && build.is_loaded())
        {
            Status::Unable
        } else {
            Status::Passed
        }
    }
}
