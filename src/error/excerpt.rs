//! Picks the lines of a log that are worth showing. Drivers bury the cause under pages of remarks.

use std::collections::HashSet;

use super::Cause;
use crate::text::escape;

const LONGEST_LINE: usize = 240;
const FEW_LINES: usize = 4;

const ERROR_SIGNS: &[&str] = &[
    "error",
    "undefined",
    "unresolved",
    "unimplemented",
    "cannot find",
    "not found",
    "unsupported",
    "invalid",
    "fatal",
    "recursi",
];

/// Lines that start like this are never errors. They quote kernel names, which may contain any of
/// the words above.
const REMARK_STARTS: &[&str] = &["kernel \"", "kernel <", "remark", "link "];

/// The lines to show. If `full` is set, no line is left out, and the errors come first.
pub(super) fn log_excerpt(log: &[u8], cause: Cause, full: bool) -> Vec<String> {
    let log = String::from_utf8_lossy(log);
    let mut seen: HashSet<&str> = HashSet::new();
    let lines: Vec<&str> =
        log.lines().map(str::trim).filter(|line| !line.is_empty() && seen.insert(line)).collect();
    let (errors, rest) = split_errors(&lines);
    let shown: Vec<&str> = match cause {
        // A driver that crashes prints the cause first and then a backtrace, so the order is kept.
        Cause::DriverDied if full => lines,
        // Rusticl may warn about its libclc at every start.
        Cause::DriverDied => lines
            .into_iter()
            .filter(|line| !line.starts_with("=== Rusticl warning:"))
            .take(FEW_LINES)
            .collect(),
        _ if full => [errors, rest].concat(),
        Cause::LinkFailed => Vec::new(),
        Cause::KernelsDropped => errors,
        _ if errors.is_empty() => rest[rest.len().saturating_sub(FEW_LINES)..].to_vec(),
        _ => errors,
    };
    let label = if cause == Cause::DriverDied { "output" } else { "log" };
    let show = |line: &str| match line.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) if !full => format!("{label}: {}…", escape(&line[..end])),
        _ => format!("{label}: {}", escape(line)),
    };
    shown.into_iter().map(show).collect()
}

/// The error lines, and the others. An error that ends in a colon goes on in the next line.
fn split_errors<'a>(lines: &[&'a str]) -> (Vec<&'a str>, Vec<&'a str>) {
    let mut goes_on = false;
    lines.iter().partition(|line| {
        let is_error = goes_on || is_error_line(line);
        goes_on = is_error && line.ends_with(':');
        is_error
    })
}

fn is_error_line(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    let is_remark = REMARK_STARTS.iter().any(|start| line.starts_with(start));
    !is_remark && ERROR_SIGNS.iter().any(|sign| line.contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rusticl_s_warning_does_not_hide_a_crash_s_first_words() {
        let log = b"=== Rusticl warning: libclc is old ===\nAssertion failed";
        assert_eq!(log_excerpt(log, Cause::DriverDied, false), ["output: Assertion failed"]);
    }
}
