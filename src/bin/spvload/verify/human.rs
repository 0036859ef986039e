//! The report for people: each failure, then a table of modules by device. A large run gets its
//! counts first, and its failures by cause.

use anstyle::Style;
use spvload::unstable::text::{escape, is_mangling_of};

use super::causes;
use super::report::{Build, CacheUse, ModuleReport, Report, Verdict};
use crate::args::VerifyArgs;
use crate::output::{BAD, GOOD, NOTICE, Output, STRONG, count, heading, plain};

/// A run with more modules than this is not listed module by module.
const MOST_LISTED: usize = 20;
const MOST_CAUSES: usize = 20;
/// How many more of a cause's modules are named, after the one that is shown in full.
const MOST_NAMED: usize = 3;

/// `devices` has the index and the name of each device or target.
pub fn write(report: &Report, devices: &[(usize, String)], args: &VerifyArgs, out: &mut Output) {
    let is_grouped = args.quiet || report.modules.len() > MOST_LISTED && !args.verbose;
    if is_grouped && !report.modules.is_empty() {
        out.line(counts(report, args));
        by_cause(report, args, out);
    }
    for module in report.modules.iter().filter(|module| !is_grouped && (args.verbose || !module.known)) {
        failures(module, out);
        for warning in &module.warnings {
            out.line(format_args!("{NOTICE}warning{NOTICE:#} {}: {warning}", escape(&module.source)));
        }
        for cause in causes::of_optional(module) {
            out.line(format_args!("{NOTICE}optional{NOTICE:#} {}: {cause}", escape(&module.source)));
        }
    }
    for failure in &report.gone {
        let (kernel, cause) = (escape(&failure.kernel), escape(&failure.cause));
        out.line(format_args!("{GOOD}gone{GOOD:#}    {kernel}: {cause}; remove it from the baseline"));
    }
    for kernel in report.missing_expected.iter().filter(|_| report.modules.len() > 1) {
        let mangled = report
            .modules
            .iter()
            .flat_map(|module| &module.kernels)
            .find(|name| is_mangling_of(name, kernel));
        let hint = mangled.map(|name| format!("; its mangled name is {}", escape(name))).unwrap_or_default();
        out.line(format_args!(
            "{BAD}FAILED{BAD:#}  no module has the kernel {}, named with --expect{hint}\n",
            escape(kernel)
        ));
    }
    for remark in report.left.skipped.iter().filter(|remark| args.verbose || remark.is_surprising()) {
        out.line(format_args!(
            "{NOTICE}skipped{NOTICE:#} {}: {}",
            escape(&remark.source),
            escape(&remark.message)
        ));
    }
    for remark in report.left.notes.iter().filter(|_| !args.quiet) {
        out.line(format_args!("{NOTICE}note{NOTICE:#}    {}: {}", escape(&remark.source), remark.message));
    }
    if !is_grouped && !report.modules.is_empty() {
        table(report, devices, out);
        out.line(format_args!("\n{}", counts(report, args)));
    }
    let builds = report.modules.iter().flat_map(|module| &module.devices);
    let is_unstored =
        |build: &&Build| build.status == Verdict::Verified && build.cache == CacheUse::Miss && !build.stored;
    match builds.filter(is_unstored).count() {
        0 => {}
        number => out.line(format_args!(
            "{NOTICE}not stored in the cache{NOTICE:#}: {}",
            count(number, "verified build")
        )),
    }
}

fn by_cause(report: &Report, args: &VerifyArgs, out: &mut Output) {
    let modules = || report.modules.iter().filter(|module| !module.known);
    let groups = causes::group(modules(), causes::of_failure);
    for (cause, modules) in groups.iter().take(MOST_CAUSES) {
        out.line(format_args!("\n{STRONG}{}: {cause}{STRONG:#}", count(modules.len(), "module")));
        failures(modules[0], out);
        let mut others: Vec<String> =
            modules[1..].iter().take(MOST_NAMED).map(|module| escape(&module.source).into_owned()).collect();
        others.extend(
            modules
                .get(1 + MOST_NAMED..)
                .filter(|more| !more.is_empty())
                .map(|more| format!("and {} more", more.len())),
        );
        if !others.is_empty() {
            out.list("also", &others);
        }
    }
    if groups.len() > MOST_CAUSES {
        out.line(format_args!(
            "\nand {} more causes; --verbose and --json list every module",
            groups.len() - MOST_CAUSES
        ));
    }
    if args.quiet {
        return;
    }
    for (word, groups) in [
        ("optional", causes::group(modules(), causes::of_optional)),
        ("warning", causes::group(modules(), causes::of_warnings)),
    ] {
        for (cause, modules) in groups.iter().take(MOST_CAUSES) {
            let (number, first) = (count(modules.len(), "module"), escape(&modules[0].source));
            out.line(format_args!("{NOTICE}{word}{NOTICE:#} {number}, such as {first}: {cause}"));
        }
        if groups.len() > MOST_CAUSES {
            out.line(format_args!("{NOTICE}{word}{NOTICE:#} and {} more", groups.len() - MOST_CAUSES));
        }
    }
}

fn table(report: &Report, devices: &[(usize, String)], out: &mut Output) {
    let is_ambiguous = |name: &str| devices.iter().filter(|(_, other)| other == name).count() > 1;
    let label = |(index, name): &(usize, String)| {
        if is_ambiguous(name) { format!("{index}: {name}") } else { name.clone() }
    };
    let columns: Vec<String> = if devices.is_empty() {
        vec!["static check".to_owned()]
    } else {
        devices.iter().map(label).collect()
    };
    let mut rows = vec![heading(
        &["module", "kernels"].into_iter().chain(columns.iter().map(String::as_str)).collect::<Vec<&str>>(),
    )];
    for module in &report.modules {
        let unbuilt =
            if module.error.is_some() { ("FAILED".to_owned(), BAD) } else { ("passed".to_owned(), GOOD) };
        let has_verdict = |build: &&Build| !build.predicted || build.status == Verdict::Failed;
        let cells = (0..columns.len()).map(|column| {
            match module
                .devices
                .iter()
                .find(|build| devices.get(column).is_some_and(|(index, _)| *index == build.index))
            {
                Some(build) if !build.is_loaded() => ("optional".to_owned(), NOTICE),
                Some(build) if has_verdict(&build) => cell(build),
                None if !module.devices.is_empty() => plain("takes no SPIR-V"),
                _ => unbuilt.clone(),
            }
        });
        let cells = cells.map(|cell| {
            if module.known && cell.1 == BAD { ("known failure".to_owned(), NOTICE) } else { cell }
        });
        rows.push([plain(&module.source), plain(module.kernel_count)].into_iter().chain(cells).collect());
    }
    out.table(&rows);
}

fn counts(report: &Report, args: &VerifyArgs) -> String {
    let unchecked = if args.uses_driver() { "not built" } else { "passed the static check" };
    let tally =
        [(Verdict::Verified, "verified"), (Verdict::Unchecked, unchecked), (Verdict::Failed, "failed")].map(
            |(verdict, word)| {
                let number = report
                    .modules
                    .iter()
                    .filter(|module| module.status == verdict && !module.is_optional())
                    .count();
                (number > 0).then(|| format!("{number} {word}"))
            },
        );
    let optional = report.modules.iter().filter(|module| module.is_optional()).count();
    let optional = (optional > 0).then(|| format!("{optional} optional"));
    let [verified, unbuilt, failed] = tally;
    let tally = [verified, unbuilt, optional, failed];
    let unchecked = report.left.skipped.iter().filter(|remark| remark.unchecked).count();
    let skipped = report.left.skipped.len() - unchecked;
    let unchecked =
        if unchecked == 0 { String::new() } else { format!("; {} not checked", count(unchecked, "file")) };
    let skipped = if skipped == 0 {
        String::new()
    } else {
        format!("; {} without OpenCL SPIR-V skipped", count(skipped, "file"))
    };
    let known = match report.modules.iter().filter(|module| module.known).count() {
        0 => String::new(),
        number => format!(" ({number} known)"),
    };
    let absent = match report.missing_expected.len() {
        0 => String::new(),
        number => format!("; {} missing", count(number, "expected kernel")),
    };
    format!(
        "{}: {}{known}{absent}{unchecked}{skipped}",
        count(report.modules.len(), "module"),
        tally.into_iter().flatten().collect::<Vec<String>>().join(", ")
    )
}

fn cell(build: &Build) -> (String, Style) {
    let (text, style) = match (build.status, build.cache) {
        (Verdict::Verified, CacheUse::Hit) => ("verified (cached)", GOOD),
        (Verdict::Verified, _) => ("verified", GOOD),
        (Verdict::Failed, _) => ("FAILED", BAD),
        (Verdict::Unchecked, _) => ("not built", NOTICE),
    };
    (text.to_owned(), style)
}

fn failures(module: &ModuleReport, out: &mut Output) {
    let source = escape(&module.source);
    let mut block = |verdict: Verdict, place: String, error: &Option<String>, lines: &[String]| {
        if let (Some(error), false) = (error, lines.is_empty()) {
            let (word, style) =
                if verdict == Verdict::Failed { ("FAILED", BAD) } else { ("UNCHECKED", NOTICE) };
            out.line(format_args!("{style}{word}{style:#}  {place}: {error}"));
            lines.iter().for_each(|line| out.line(format_args!("  {line}")));
            out.line("");
        }
    };
    block(module.status, source.to_string(), &module.error, &module.explanation);
    for build in &module.devices {
        block(build.status, format!("{source} on {}", escape(&build.name)), &build.error, &build.explanation);
    }
}
