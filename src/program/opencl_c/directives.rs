//! Reads from a text what the preprocessor would take from outside it.
//!
//! Comments, strings and conditions are not told from code. That finds too much, and never too little.

use std::collections::HashSet;

use memchr::memmem;

/// Why a program's result cannot be known from its inputs.
pub type Doubt = &'static str;

const UNKNOWABLE: [&str; 6] =
    ["__TIME__", "__DATE__", "__TIMESTAMP__", "__has_include", "__has_include_next", "__has_embed"];

fn holds(text: &[u8], part: &str) -> bool {
    memmem::find(text, part.as_bytes()).is_some()
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// Joins each line that ends in a backslash to the next.
pub fn splice(text: &[u8]) -> Result<Vec<u8>, Doubt> {
    if holds(text, "??=") || holds(text, "??/") {
        return Err("it may have trigraphs");
    }
    let mut pieces = text.split(|&byte| byte == b'\\');
    let mut spliced = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let blanks = piece.iter().take_while(|byte| b" \t\x0b\x0c".contains(byte)).count();
        match &piece[blanks..] {
            [b'\r', b'\n', rest @ ..] | [b'\n', b'\r', rest @ ..] | [b'\n' | b'\r', rest @ ..] => {
                spliced.extend(rest)
            }
            _ => spliced.extend([b"\\", piece].concat()),
        }
    }
    Ok(spliced)
}

fn skip_blanks_and_comments(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            // Clang takes Unicode's spaces too.
            [b' ' | b'\t' | b'\x0b' | b'\x0c' | 0 | 0x80.., rest @ ..] => rest,
            [b'/', b'*', rest @ ..] => memmem::find(rest, b"*/").map_or(&[], |end| &rest[end + 2..]),
            _ => return text,
        };
    }
}

/// The names of the files that a spliced text may include.
pub fn includes(text: &[u8]) -> Result<Vec<&[u8]>, Doubt> {
    let hashes = memchr::memchr_iter(b'#', text).map(|at| at + 1);
    let mut names: Vec<&[u8]> = Vec::new();
    for start in hashes.chain(memmem::find_iter(text, b"%:").map(|at| at + 2)) {
        let directive = skip_blanks_and_comments(&text[start..]);
        if matches!(directive, [b'\\', b'u' | b'U' | b'N', ..]) {
            return Err("a directive may start with an escaped space");
        }
        let (word, rest) = directive.split_at(directive.iter().take_while(|byte| is_in_word(byte)).count());
        if !matches!(word, b"include" | b"include_next" | b"import" | b"embed" | b"__include_macros") {
            continue;
        }
        let (end, rest) = match skip_blanks_and_comments(rest) {
            [b'"', rest @ ..] => (b'"', rest),
            [b'<', rest @ ..] => (b'>', rest),
            _ => return Err("it may have a computed #include"),
        };
        names.push(&rest[..memchr::memchr2(end, b'\n', rest).unwrap_or(rest.len())]);
    }
    Ok(names)
}

/// Fails if the texts use the clock or look at the disk, even by a name that is pasted together.
pub fn check_macros<'a>(texts: impl Iterator<Item = &'a [u8]>) -> Result<(), Doubt> {
    let (mut pieces, mut pastes): (HashSet<&[u8]>, bool) = (HashSet::new(), false);
    for text in texts {
        pastes |= holds(text, "##") || holds(text, "%:%:");
        pieces.extend(text.split(|byte| !is_in_word(byte)));
    }
    let can_be_made = |name: &[u8]| {
        // The lengths of the name's beginnings that can be pasted from pieces.
        let mut made: Vec<usize> = vec![0];
        for end in 1..=name.len() {
            if made.iter().any(|&start| (start == 0 || pastes) && pieces.contains(&name[start..end])) {
                made.push(end);
            }
        }
        made.last() == Some(&name.len())
    };
    if UNKNOWABLE.iter().any(|name| can_be_made(name.as_bytes())) {
        return Err("it may use the time, or ask whether a file exists");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_include_is_found() {
        for text in [
            "#include \"a.h\"",
            " # /* */ include<a.h>",
            "%:inc\\ \r\nlude_next /*\n*/ <a.h>",
            "#import \"a.h\"",
            "#\u{a0}include\u{2003}<a.h>",
        ] {
            assert_eq!(includes(&splice(text.as_bytes()).unwrap()).unwrap(), [b"a.h"], "{text}");
        }
        assert!(includes(b"#include NAME").is_err() && splice(b"??=include <a.h>").is_err());
        assert!(includes(b"#\\u00a0include <a.h>").is_err());
        assert!(includes(b"#define included(x) #x").unwrap().is_empty());
    }

    #[test]
    fn the_clock_is_found_when_it_is_pasted() {
        let check = |texts: [&str; 2]| check_macros(texts.into_iter().map(str::as_bytes));
        assert!(check(["#define CAT(a, b) a##b", "CAT(__TI, ME__)"]).is_err());
        assert!(check(["a##b", "MY__TIME__"]).is_ok() && check(["__TI", "ME__"]).is_ok());
    }
}
