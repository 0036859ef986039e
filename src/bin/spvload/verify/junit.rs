//! The JUnit XML report: one test case for each module on each device.

use std::io::Read;
use std::path::Path;

use spvload::unstable::text::escape;

use super::report::{Report, Verdict};
use crate::{Fatal, Status};

struct Case<'a> {
    class: &'a str,
    name: &'a str,
    seconds: f64,
    /// The element's name, its message and its text.
    trouble: Option<(&'static str, &'a str, &'a [String])>,
}

/// XML 1.0 cannot hold most control characters even as references, so those become text first.
fn xml(text: &str) -> String {
    escape(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn cases(report: &Report) -> Vec<Case<'_>> {
    let mut cases: Vec<Case<'_>> = Vec::new();
    for module in &report.modules {
        let failure = if module.known { "skipped" } else { "failure" };
        let trouble = module.error.as_deref().map(|error| (failure, error, &module.explanation[..]));
        if trouble.is_some() || module.devices.is_empty() {
            let trouble = trouble.or(report.unable.as_deref().map(|why| ("error", why, &[][..])));
            cases.push(Case { class: "static check", name: &module.source, seconds: 0.0, trouble });
        }
        for build in &module.devices {
            let element = if build.status == Verdict::Failed { failure } else { "error" };
            let trouble = build.error.as_deref().map(|error| (element, error, &build.explanation[..]));
            let optional =
                ("skipped", "it is not loaded on this device, which lacks", &build.not_loaded_without[..]);
            let trouble = if build.is_loaded() { trouble } else { Some(optional) };
            cases.push(Case { class: &build.name, name: &module.source, seconds: build.seconds, trouble });
        }
    }
    for kernel in report.missing_expected.iter().filter(|_| report.modules.len() > 1) {
        cases.push(Case {
            class: "expected kernels",
            name: kernel,
            seconds: 0.0,
            trouble: Some(("failure", "no module has it", &[])),
        });
    }
    for remark in &report.left.errors {
        cases.push(Case {
            class: "inputs",
            name: &remark.source,
            seconds: 0.0,
            trouble: Some(("error", &remark.message, &[])),
        });
    }
    for remark in report.left.skipped.iter().filter(|remark| remark.unchecked) {
        let trouble = Some(("skipped", remark.message.as_str(), &[][..]));
        cases.push(Case { class: "inputs", name: &remark.source, seconds: 0.0, trouble });
    }
    cases
}

pub fn document(report: &Report) -> String {
    let cases = cases(report);
    let total = |element: &str| {
        cases.iter().filter(|case| case.trouble.is_some_and(|(found, ..)| found == element)).count()
    };
    let totals = format!(
        r#"name="spvload" tests="{}" failures="{}" errors="{}" skipped="{}""#,
        cases.len(),
        total("failure"),
        total("error"),
        total("skipped")
    );
    let mut text = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite {totals}>\n"
    );
    for case in &cases {
        text += &format!(
            r#"    <testcase classname="{}" name="{}" time="{}">"#,
            xml(case.class),
            xml(case.name),
            case.seconds
        );
        if let Some((element, message, lines)) = case.trouble {
            let lines: Vec<String> = lines.iter().map(|line| xml(line)).collect();
            text += &format!(r#"<{element} message="{}">{}</{element}>"#, xml(message), lines.join("\n"));
        }
        text += "</testcase>\n";
    }
    text + "  </testsuite>\n</testsuites>\n"
}

/// Refuses to overwrite a binary file. In `--junit *.spv`, the shell makes the first module the
/// report's name.
pub fn check_destination(path: &Path) -> Result<(), Fatal> {
    let mut head: Vec<u8> = Vec::new();
    if path.is_file() {
        let _ = std::fs::File::open(path).and_then(|file| file.take(64).read_to_end(&mut head));
    }
    let objection = if path.as_os_str() == "-" {
        "the report goes to a file, not to standard output"
    } else if head.contains(&0) || head.starts_with(b"!<") {
        "this is a binary file, which the report would replace"
    } else {
        return Ok(());
    };
    Err(Fatal(
        Status::BadInput,
        format!("--junit {}: {objection}; give a name such as report.xml", path.display()),
    ))
}
