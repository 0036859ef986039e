//! The checks that need no driver, and the verdict on each module once its builds are in.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use spvload::spirv::{Import, Spirv};
use spvload::unstable::program::Requirements;
use spvload::unstable::text::{display_name, escape, hex, is_mangling_of};
use spvload::unstable::unresolved_where;
use spvload::{Error, ErrorKind, Loader, Source};
use wildmatch::WildMatch;

use super::builds::Work;
use super::report::{Build, ModuleReport, Unresolved, Verdict};
use super::targets::{self, Target};
use crate::args::VerifyArgs;
use crate::inputs::{self, Found};
use crate::output::{count, summary_of};
use crate::{Fatal, Status};

const MOST_CHAINS: usize = 8;
const MOST_IMPORTS: usize = 32;

/// How many of the files that define an import are listed. Listing all would make the report grow
/// with the square of the number of files.
const MOST_DEFINERS: usize = 8;

pub type Library = (String, Arc<Spirv<'static>>);

pub struct Survey<'a> {
    args: &'a VerifyArgs,
    loader: &'a Loader,
    allowed: Vec<WildMatch>,
    pub libraries: Vec<Library>,
    pub targets: Vec<Target>,
    modules: Vec<(ModuleReport, Vec<Import>)>,
    /// The modules that export each name. Template names run to kilobytes, so only hashes are kept.
    exporters: HashMap<u64, Vec<usize>>,
    hasher: RandomState,
}

impl<'a> Survey<'a> {
    pub fn new(args: &'a VerifyArgs, loader: &'a Loader) -> Result<Self, Fatal> {
        let (mut libraries, mut damage): (Vec<Library>, Option<Fatal>) = (Vec::new(), None);
        let left = inputs::for_each_module(&args.link, &mut |source, found| match found {
            Ok(library) => libraries.push((source, Arc::new(library.spirv))),
            Err(error) => {
                damage = Some(Fatal(Status::Failed, format!("--link {source}: {}", summary_of(&error))))
            }
        });
        if let Some((source, _)) = left.builds.first() {
            return Err(Fatal(
                Status::BadInput,
                format!("--link {source}: it is OpenCL C; compile it to SPIR-V first"),
            ));
        }
        let unusable = left
            .errors
            .first()
            .map(|remark| Fatal(Status::BadInput, format!("--link {}: {}", remark.source, remark.message)));
        let allowed = args.allow_import.iter().map(|pattern| WildMatch::new(pattern)).collect();
        let survey = Self {
            args,
            loader,
            allowed,
            libraries,
            targets: targets::read_all(&args.target)?,
            modules: Vec::new(),
            exporters: HashMap::new(),
            hasher: RandomState::new(),
        };
        damage.or(unusable).map_or(Ok(survey), Err)
    }

    /// Records a module, and gives it back with its number if it is fit to be built.
    pub fn add(&mut self, source: String, found: Found) -> Option<(usize, Work)> {
        let index = self.modules.len();
        let mut report = blank_report(source);
        report.sha256 =
            found.as_ref().ok().filter(|_| self.args.json).map(|module| hex(module.spirv.sha256()));
        let scanned = found.and_then(|shipped| {
            let (requirements, module) = (shipped.requirements.clone(), shipped.linked()?);
            Ok((
                self.scan(&module, &requirements, &mut report)?,
                Work { module: Some(module), recorded: None, requirements },
            ))
        });
        let (imports, work) = match scanned {
            Ok((imports, work)) => (imports, Some((index, work))),
            Err(error) => {
                fail(&mut report, error.kind(), error.explanation(self.args.verbose));
                (Vec::new(), None)
            }
        };
        report.kernel_count = self.count_shown(&report.kernels);
        // Template names run to kilobytes, and a package may have tens of thousands of modules.
        let has_passed =
            imports.is_empty() && report.devices.iter().all(|build| build.status != Verdict::Failed);
        if has_passed && !self.args.uses_driver() && !self.args.json && self.args.expect.is_empty() {
            report.kernels = Vec::new();
        }
        self.modules.push((report, imports));
        work
    }

    fn count_shown(&self, kernels: &[String]) -> usize {
        kernels.iter().filter(|name| self.args.verbose || !spvload::is_helper_kernel(name)).count()
    }

    /// Records a program of OpenCL C, of which nothing is known until it is built, and gives its number.
    pub fn add_source(&mut self, source: String) -> usize {
        self.modules.push((blank_report(source), Vec::new()));
        self.modules.len() - 1
    }

    /// Notes the kernels and exports, and returns the imports that nothing supplies.
    fn scan(
        &mut self,
        module: &Spirv<'_>,
        requirements: &Requirements,
        report: &mut ModuleReport,
    ) -> Result<Vec<Import>, Error> {
        let names =
            |module: &Spirv<'_>| module.kernels().iter().map(|kernel| kernel.name().to_owned()).collect();
        report.kernels = names(module);
        for name in module.exports() {
            self.exporters.entry(self.hasher.hash_one(name.as_str())).or_default().push(self.modules.len());
        }
        let is_missing = |symbol: &str| {
            !spvload::is_supplied(symbol) && !requirements.is_supplied(symbol) && !self.is_allowed(symbol)
        };
        if self.libraries.is_empty() && self.targets.is_empty() {
            return Ok(unresolved_where(module, is_missing));
        }
        let libraries =
            self.libraries.iter().map(|(name, library)| Source::bytes(library.bytes()).named(name));
        let linked = self.loader.load(libraries.fold(Source::bytes(module.bytes()), Source::link))?;
        report.kernels = names(linked.spirv()?);
        for (index, target) in self.targets.iter().enumerate() {
            let lacking = requirements.unmet_by(&target.profile.device);
            let build = if lacking.is_empty() {
                target.predict(index, self.loader, &linked, self.args)
            } else {
                Build { predicted: true, ..Build::not_loaded(index, &target.profile.device.name, lacking) }
            };
            let forgiven = build.lacks.iter().filter(|lack| !lack.fatal);
            report.warnings.extend(forgiven.map(|lack| {
                format!(
                    "{} builds it, but lacks {}",
                    escape(&build.name),
                    targets::describe(lack, self.args.verbose)
                )
            }));
            report.devices.push(build);
        }
        Ok(unresolved_where(linked.spirv()?, is_missing))
    }

    /// A pattern may match the symbol, its demangled form, or that form without parameters.
    fn is_allowed(&self, symbol: &str) -> bool {
        self.allowed.iter().any(|pattern| {
            let demangled = display_name(symbol, true);
            [symbol, &demangled, demangled.split('(').next().unwrap_or_default()]
                .iter()
                .any(|name| pattern.matches(name))
        })
    }

    /// The modules' reports, and the expected kernels that none has.
    pub fn conclude(mut self, mut builds: Vec<(usize, Build)>) -> (Vec<ModuleReport>, Vec<String>) {
        builds.sort_by_key(|(module, build)| (*module, build.index));
        for (module, mut build) in builds {
            let kernels = std::mem::take(&mut build.kernels);
            let (count, report) = (self.count_shown(&kernels), &mut self.modules[module].0);
            if report.kernels.is_empty() {
                (report.kernels, report.kernel_count) = (kernels, count);
            }
            report.devices.push(build);
        }
        let sources: Vec<String> = self.modules.iter().map(|(report, _)| report.source.clone()).collect();
        let mut reports: Vec<ModuleReport> = Vec::new();
        for (mut report, imports) in std::mem::take(&mut self.modules) {
            report.unresolved = imports.iter().map(|import| self.describe(import, &sources)).collect();
            if !report.is_optional() {
                judge(&mut report, &imports, self.args.verbose);
            }
            reports.push(report);
        }
        let present: HashSet<&String> = reports
            .iter()
            .filter(|_| !self.args.expect.is_empty())
            .flat_map(|report| &report.kernels)
            .collect();
        let absent: Vec<String> = self
            .args
            .expect
            .iter()
            .filter(|kernel| !reports.is_empty() && !present.contains(kernel))
            .cloned()
            .collect();
        // If there is only one module, it is blamed for the missing kernels. With several, none is.
        if let ([only], false) = (reports.as_mut_slice(), absent.is_empty()) {
            fail(only, ErrorKind::SharedObjectInitFailed, Vec::new());
            for build in &mut only.devices {
                build.status = Verdict::Failed;
                build.error.get_or_insert_with(|| ErrorKind::SharedObjectInitFailed.to_string());
                build.missing.extend_from_slice(&absent);
            }
            only.explanation
                .push(format!("the module lacks {} named with --expect", count(absent.len(), "kernel")));
            for kernel in &absent {
                let mangled = only.kernels.iter().find(|name| is_mangling_of(name, kernel));
                let hint =
                    mangled.map(|name| format!("; its mangled name is {}", escape(name))).unwrap_or_default();
                only.explanation.push(format!("  {} is not in the SPIR-V{hint}", escape(kernel)));
            }
            only.explanation
                .push("help: give exact, mangled names, as spvload inspect shows them".to_owned());
        }
        (reports, absent)
    }

    fn describe(&self, import: &Import, sources: &[String]) -> Unresolved {
        let exporters =
            self.exporters.get(&self.hasher.hash_one(import.symbol())).map_or(&[][..], Vec::as_slice);
        Unresolved {
            symbol: import.symbol().to_owned(),
            kernels: import.chains().iter().map(|chain| chain.kernel().to_owned()).collect(),
            chains: import.chains().iter().map(|chain| chain.steps().to_vec()).collect(),
            cut: import.is_cut(),
            defined_in: exporters.iter().take(MOST_DEFINERS).map(|&module| sources[module].clone()).collect(),
            defined_in_count: exporters.len(),
        }
    }
}

fn blank_report(source: String) -> ModuleReport {
    ModuleReport {
        source,
        sha256: None,
        kernels: Vec::new(),
        kernel_count: 0,
        status: Verdict::Unchecked,
        known: false,
        error: None,
        explanation: Vec::new(),
        warnings: Vec::new(),
        unresolved: Vec::new(),
        devices: Vec::new(),
    }
}

fn fail(report: &mut ModuleReport, kind: ErrorKind, explanation: Vec<String>) {
    report.status = Verdict::Failed;
    report.error.get_or_insert_with(|| kind.to_string());
    report.explanation.extend(explanation);
}

/// Gives a module its verdict. If a driver has built it, the driver's result decides whether its
/// imports resolve. Otherwise the static scan decides.
fn judge(report: &mut ModuleReport, imports: &[Import], verbose: bool) {
    let (reached, unreached): (Vec<&Import>, Vec<&Import>) =
        imports.iter().partition(|import| !import.chains().is_empty());
    let name = |import: &Import| display_name(import.symbol(), verbose);
    report.warnings.extend(
        unreached.iter().map(|import| format!("nothing defines {}, but no kernel reaches it", name(import))),
    );
    let notes: Vec<String> = report
        .unresolved
        .iter()
        .filter(|import| !import.defined_in.is_empty() && !import.kernels.is_empty())
        .map(|import| {
            let more = match import.defined_in_count - import.defined_in.len() {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            format!(
                "note: {} is defined in {}{more}",
                display_name(&import.symbol, verbose),
                escape(&import.defined_in.join(", "))
            )
        })
        .collect();
    let has =
        |verdict: Verdict| report.devices.iter().any(|build| build.status == verdict && !build.predicted);
    if has(Verdict::Failed) {
        report.status = Verdict::Failed;
        report
            .devices
            .iter_mut()
            .filter(|build| build.status == Verdict::Failed)
            .for_each(|build| build.explanation.extend_from_slice(&notes));
    } else if has(Verdict::Verified) {
        report.status = Verdict::Verified;
        report.warnings.extend(
            reached.iter().map(|import| format!("this driver supplies {}, and others may not", name(import))),
        );
    } else if let Some(first) = reached.first() {
        let kernels: HashSet<&str> =
            reached.iter().flat_map(|import| import.chains()).map(|chain| chain.kernel()).collect();
        let total = report
            .kernels
            .iter()
            .filter(|name| kernels.contains(name.as_str()) || !spvload::is_helper_kernel(name))
            .count();
        let mut lines =
            vec![format!("{} of {} would be missing at run time", kernels.len(), count(total, "kernel"))];
        let shown = if verbose { reached.len() } else { MOST_IMPORTS };
        for import in reached.iter().take(shown) {
            let mut chains = import.explain(verbose);
            if !verbose && chains.len() > MOST_CHAINS {
                let more = chains.split_off(MOST_CHAINS - 1).len();
                chains.push(format!("and {more} more"));
            }
            lines.extend(chains.iter().map(|chain| format!("  {chain}")));
        }
        if reached.len() > shown {
            lines.push(format!("  and {} more imports", reached.len() - shown));
        }
        if reached.iter().any(|import| import.is_cut()) {
            lines.push(
                "note: there are too many chains to list, so some imports show only some of their kernels"
                    .to_owned(),
            );
        }
        lines.push(format!("help: {}", first.help(verbose)));
        lines.extend(notes);
        fail(report, ErrorKind::SharedObjectInitFailed, lines);
    }
    if report.devices.iter().any(|build| build.status == Verdict::Failed) {
        report.status = Verdict::Failed;
    }
}
