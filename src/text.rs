//! Makes text from a module or a driver safe and pleasant to show.

use std::borrow::Cow;
use std::fmt::Write;

pub use hex::encode as hex;

const LONGEST_NAME: usize = 96;
/// Demangling stops at this size, because a name of a few hundred bytes can expand without bound.
const LONGEST_DEMANGLED: usize = 1 << 16;

/// Writes control characters, and those that reorder text, as escapes such as `\u{1b}`.
pub fn escape(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// A symbol demangled and escaped. Unless `full` is set, a long one loses its innermost template
/// arguments.
pub fn display_name(symbol: &str, full: bool) -> String {
    let name = demangle(symbol).unwrap_or_else(|| symbol.to_owned());
    escape(&if full { name } else { shorten(name) }).into_owned()
}

fn demangle(symbol: &str) -> Option<String> {
    struct Bounded(String);
    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0.push_str(text);
            if self.0.len() > LONGEST_DEMANGLED { Err(std::fmt::Error) } else { Ok(()) }
        }
    }
    // Without the prefix, a kernel named "f" would read as the type "float".
    let mangled = Some(symbol).filter(|name| name.starts_with("_Z") && name.len() < LONGEST_DEMANGLED)?;
    let mut out = Bounded(String::new());
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    cpp_demangle::Symbol::new(mangled).ok()?.structured_demangle(&mut out, &options).ok()?;
    // SYCL names a kernel as C++ names a type's description.
    Some(out.0.strip_prefix("typeinfo name for ").map_or_else(|| out.0.clone(), str::to_owned))
}

fn shorten(mut name: String) -> String {
    for depth in [2, 1, 0] {
        if name.chars().count() <= LONGEST_NAME {
            return name;
        }
        name = fold_templates(&name, depth);
    }
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name,
    }
}

fn fold_templates(name: &str, kept_depth: usize) -> String {
    let mut folded = String::new();
    let mut depth: usize = 0;
    for c in name.chars() {
        depth = depth.saturating_sub(usize::from(c == '>'));
        if depth <= kept_depth {
            folded.push(c);
        }
        if c == '<' {
            folded.extend((depth == kept_depth).then_some('…'));
            depth += 1;
        }
    }
    folded
}

/// Whether `symbol` is a C++ function that its source calls `name`.
pub fn is_mangling_of(symbol: &str, name: &str) -> bool {
    let demangled = display_name(symbol, true);
    demangled.trim_start_matches("void ").split(['(', '<']).next() == Some(name)
}

/// Reads a file that people edit, whose first line must be `format` and the version 1. Returns the
/// later lines with their numbers, without blank lines and comments. `maker` is the command that
/// writes such a file, for the error message.
pub fn edited_lines<'a>(
    text: &'a str,
    format: &str,
    maker: &str,
) -> Result<impl Iterator<Item = (&'a str, usize)> + use<'a>, String> {
    if text.contains('\0') {
        return Err("it is not text, or is UTF-16 without a byte order mark; save it as UTF-8".to_owned());
    }
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..);
    let mut lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let (first, number) = lines.next().unwrap_or(("", 1));
    match first.strip_prefix(format).map(str::trim) {
        Some("1") => Ok(lines),
        Some(_) => {
            Err(format!("line {number} has another version than 1; use the release that wrote the file"))
        }
        None => Err(format!("line {number} must be \"{format} 1\"; make such a file with {maker}")),
    }
}

/// A count with its noun: "1 kernel", "2 kernels".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_are_demangled() {
        assert_eq!(display_name("_Z4dampf", false), "damp(float)");
        assert_eq!(display_name("_ZTS4ScanIiE", false), "Scan<int>");
        assert_eq!(display_name("f", false), "f");
    }

    #[test]
    fn terminal_controls_become_text() {
        assert_eq!(display_name("a\x1b[2J\n\u{202e}", true), "a\\u{1b}[2J\\n\\u{202e}");
    }

    #[test]
    fn long_templates_fold_from_the_inside() {
        let name = format!("scan<tile<{}>, int>(int*)", "x".repeat(200));
        assert_eq!(display_name(&name, false), "scan<tile<…>, int>(int*)");
        assert_eq!(display_name(&name, true), name);
    }
}
