//! Why a module failed, as data and as text.

use super::excerpt::log_excerpt;
use crate::spirv::Import;
use crate::text::{count, display_name, escape};

/// Longer lists are cut in the short form of a diagnosis.
const MOST_ITEMS: usize = 8;

/// What went wrong, at the top level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The driver refused to build the module.
    Rejected,
    /// The driver reported success, but kernels are absent or have other arguments.
    KernelsDropped,
    /// The host expects kernels that the SPIR-V never had. The driver is not to blame.
    NotInModule,
    /// A library could not be linked to the module.
    LinkFailed,
    /// The driver crashed, exited or timed out in a worker process.
    DriverDied,
    /// The module is known to kill this driver, so it was not handed over.
    Refused,
}

/// The facts behind [`SharedObjectInitFailed`](crate::ErrorKind::SharedObjectInitFailed).
/// Names are exact, not demangled.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub(crate) cause: Cause,
    /// The driver call that failed, how the worker process ended, what could not be linked, or why
    /// the module was refused.
    pub(crate) detail: String,
    /// The status of the driver call that failed, or 0 if none did.
    pub(crate) code: i32,
    /// How many kernels were being built.
    pub(crate) declared: usize,
    /// Whether only some of the module's kernels were being built.
    pub(crate) is_slice: bool,
    pub(crate) missing: Vec<String>,
    pub(crate) unexpected: Vec<String>,
    /// Each kernel whose argument count is wrong: its name, the count that it declares, and the
    /// count that the driver gave it.
    pub(crate) miscounted: Vec<(String, usize, usize)>,
    pub(crate) unresolved: Vec<Import>,
    pub(crate) lacking: Vec<String>,
    pub(crate) log: Vec<u8>,
}

impl Diagnosis {
    pub(crate) fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self {
            cause,
            detail: detail.into(),
            code: 0,
            declared: 0,
            is_slice: false,
            missing: Vec::new(),
            unexpected: Vec::new(),
            miscounted: Vec::new(),
            unresolved: Vec::new(),
            lacking: Vec::new(),
            log: Vec::new(),
        }
    }

    pub(crate) fn with_log(self, log: Vec<u8>) -> Self {
        Self { log, ..self }
    }

    /// What went wrong.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// The kernels that are absent or have the wrong arguments. After a rejected build, they are
    /// the kernels that reach an unresolved import, or all if there is none.
    pub fn missing(&self) -> &[String] {
        &self.missing
    }

    /// The imports that those kernels reach and nothing defines, each with its call chains.
    pub fn unresolved(&self) -> &[Import] {
        &self.unresolved
    }

    /// What the module needs and the device does not advertise, in words.
    pub fn lacking(&self) -> &[String] {
        &self.lacking
    }

    /// The whole link and build log, or a dead worker's last output. It need not be UTF-8.
    pub fn log(&self) -> &[u8] {
        &self.log
    }

    pub(crate) fn lines(&self, full: bool) -> Vec<String> {
        let name = |symbol: &String| display_name(symbol, full);
        let mut facts: Vec<String> = Vec::new();
        let mut list = |mut items: Vec<String>| {
            if !full && items.len() > MOST_ITEMS {
                let more = items.split_off(MOST_ITEMS - 1).len();
                items.push(format!("and {more} more"));
            }
            facts.extend(items);
        };
        list(log_excerpt(&self.log, self.cause, full));
        list(self.unresolved.iter().flat_map(|import| import.explain(full)).collect());
        list(
            self.miscounted
                .iter()
                .map(|(kernel, declared, found)| {
                    format!(
                        "{} declares {}, but the driver gave it {found}",
                        name(kernel),
                        count(*declared, "argument")
                    )
                })
                .collect(),
        );
        // When a whole module is rejected, all its kernels are missing, so a list would add
        // nothing. When only some kernels were being built, the list says which.
        if matches!(self.cause, Cause::KernelsDropped | Cause::NotInModule) || self.is_slice {
            list(self.unexplained().map(|kernel| format!("{} is missing", name(kernel))).collect());
        }
        list(
            self.unexpected
                .iter()
                .map(|kernel| format!("the driver made {}, which the module does not declare", name(kernel)))
                .collect(),
        );
        list(self.lacking.iter().map(|need| format!("the module needs {}", escape(need))).collect());
        let facts = facts.into_iter().map(|fact| format!("  {fact}"));
        [self.headline()].into_iter().chain(facts).chain([format!("help: {}", self.help(full))]).collect()
    }

    /// The missing kernels that neither an import nor an argument count accounts for.
    pub(crate) fn unexplained(&self) -> impl Iterator<Item = &String> {
        let chains = self.unresolved.iter().flat_map(Import::chains).map(|chain| chain.kernel());
        let explained: std::collections::HashSet<&str> =
            chains.chain(self.miscounted.iter().map(|(kernel, ..)| kernel.as_str())).collect();
        self.missing.iter().filter(move |kernel| !explained.contains(kernel.as_str()))
    }

    fn headline(&self) -> String {
        let (detail, missing) = (escape(&self.detail), self.missing.len());
        match self.cause {
            Cause::Rejected => format!("the driver rejected the module: {detail}"),
            Cause::KernelsDropped => {
                let did = if self.miscounted.is_empty() { "left out" } else { "left out or changed" };
                format!(
                    "the driver reported success but {did} {missing} of {}",
                    count(self.declared, "kernel")
                )
            }
            Cause::NotInModule => {
                format!("the host expects {} that the module lacks", count(missing, "kernel"))
            }
            Cause::LinkFailed => format!("cannot link {detail}"),
            Cause::Refused => format!("the module would crash this driver, so it was not built: {detail}"),
            Cause::DriverDied => format!("the driver {detail} while it built the module"),
        }
    }

    /// The quirk that refused the module. The detail of a refusal ends in `(quirk NAME)`.
    fn refusing_quirk(&self) -> Option<&str> {
        self.detail.rsplit_once("(quirk ")?.1.strip_suffix(')')
    }

    fn help(&self, full: bool) -> String {
        match (self.unresolved.first(), self.cause) {
            (Some(import), _) => import.help(full),
            (None, Cause::NotInModule) => {
                "build the host code and the device code from the same source, with the same options"
                    .to_owned()
            }
            (None, Cause::LinkFailed) => {
                "compile the module and the library for one target, from the same declarations".to_owned()
            }
            (None, Cause::Refused) => {
                let way_round =
                    self.refusing_quirk().map(|quirk| format!("; SPVLOAD_QUIRKS=-{quirk} builds it anyway"));
                format!(
                    "compile the module without that, or use another driver{}",
                    way_round.unwrap_or_default()
                )
            }
            _ if !self.lacking.is_empty() => {
                "use a device that has what the module needs, or compile the module without it".to_owned()
            }
            (None, Cause::KernelsDropped) => {
                "this looks like a driver bug; SPVLOAD_RETRY_UNOPTIMISED=1 builds again with -cl-opt-disable"
                    .to_owned()
            }
            _ if self.detail.contains("CL_OUT_OF_RESOURCES") => {
                "make the kernels use less local and private memory, or use a larger device".to_owned()
            }
            _ if self.detail.contains("OPTIONS") => {
                "check the build options (SPVLOAD_BUILD_OPTIONS)".to_owned()
            }
            _ => "check the module with spirv-val; SPVLOAD_DUMP_DIR saves it with the whole log".to_owned(),
        }
    }
}

impl Import {
    /// One line for each kernel that reaches this import, demangled and safe to print.
    pub fn explain(&self, full: bool) -> Vec<String> {
        let line = |chain: &crate::spirv::Chain| {
            let steps: Vec<String> = chain.steps().iter().map(|step| display_name(step, full)).collect();
            format!(
                "{}, {}which nothing defines",
                steps.join(" → "),
                if self.is_variable() { "a variable " } else { "" }
            )
        };
        self.chains().iter().map(line).collect()
    }

    /// The way to resolve this import, demangled and safe to print.
    pub fn help(&self, full: bool) -> String {
        if self.symbol().starts_with("__devicelib_") {
            return "SYCL's runtime links that in; check the program or library that holds this module, or give SYCL's device library with --link".to_owned();
        }
        format!(
            "define {} in this translation unit, or link device code with -fgpu-rdc",
            display_name(self.symbol(), full)
        )
    }
}
