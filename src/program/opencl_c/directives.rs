//! Reads from a text what the preprocessor would take from outside it.
//!
//! Comments, strings and conditions are not told from code. That finds too much, and never too little.

use memchr::memmem;

use super::Doubt;
use super::tokens::{self, Token, holds, is_in_word, skip_blanks_and_comments};
use crate::spirv::HashSet;

pub enum Directive<'a> {
    Include(&'a [u8]),
    /// Macros make the file's name from these.
    ComputedInclude(Vec<Token>),
    /// The macro's name, and the text from there on.
    Define(&'a [u8], &'a [u8]),
    /// It defines a macro whose name is not ASCII.
    DefineOddName,
}

fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| is_in_word(byte)).count())
}

pub fn directives(text: &[u8]) -> Result<Vec<Directive<'_>>, Doubt> {
    let hashes = memchr::memchr_iter(b'#', text).map(|at| at + 1);
    let mut found: Vec<Directive<'_>> = Vec::new();
    for start in hashes.chain(memmem::find_iter(text, b"%:").map(|at| at + 2)) {
        let directive = skip_blanks_and_comments(&text[start..]);
        if matches!(directive, [b'\\', b'u' | b'U' | b'N', ..]) {
            return Err("a directive may start with an escaped space");
        }
        let (word, rest) = first_word(directive);
        let operand = skip_blanks_and_comments(rest);
        let up_to = |end: u8| {
            &operand[1..1 + memchr::memchr2(end, b'\n', &operand[1..]).unwrap_or(operand.len() - 1)]
        };
        match word {
            b"define"
                if !rest.iter().take(rest.len() - first_word(operand).1.len() + 1).all(u8::is_ascii) =>
            {
                found.push(Directive::DefineOddName)
            }
            b"define" => found.push(Directive::Define(first_word(operand).0, operand)),
            b"include" | b"include_next" | b"import" | b"embed" | b"__include_macros" => {
                found.push(match operand {
                    [b'"', ..] => Directive::Include(up_to(b'"')),
                    [b'<', ..] => Directive::Include(up_to(b'>')),
                    _ => Directive::ComputedInclude(tokens::line(operand).0),
                })
            }
            _ => {}
        }
    }
    Ok(found)
}

/// All the words of some texts.
#[derive(Default)]
pub struct Words<'a> {
    words: HashSet<&'a [u8]>,
    are_pasted: bool,
}

impl<'a> Words<'a> {
    pub fn of(texts: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut all = Self::default();
        for text in texts {
            all.are_pasted |= holds(text, "##") || holds(text, "%:%:");
            all.words.extend(text.split(|byte| !is_in_word(byte)).filter(|word| !word.is_empty()));
        }
        all
    }

    pub fn has(&self, word: &str) -> bool {
        self.words.contains(word.as_bytes())
    }

    /// Whether the word is there, or can be pasted from up to three that are. With more pieces than
    /// that, the single letters of any large program would spell everything.
    pub fn can_make(&self, word: &str) -> bool {
        let is_piece = |piece: &str| piece.is_empty() || self.has(piece);
        let mut cuts = (0..word.len()).flat_map(|one| (one..word.len()).map(move |two| (one, two)));
        self.has(word)
            || self.are_pasted
                && cuts
                    .any(|(one, two)| [&word[..one], &word[one..two], &word[two..]].into_iter().all(is_piece))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::opencl_c::tokens::splice;

    #[test]
    fn every_spelling_of_an_include_is_found() {
        for text in [
            "#include \"a.h\"",
            " # /* */ include<a.h>",
            "%:inc\\ \r\nlude_next /*\n*/ <a.h>",
            "#import \"a.h\"",
            "#\u{a0}include\u{2003}<a.h>",
        ] {
            let spliced = splice(text.as_bytes()).unwrap();
            assert!(matches!(directives(&spliced).unwrap()[..], [Directive::Include(b"a.h")]), "{text}");
        }
        assert!(splice(b"??=include <a.h>").is_err() && directives(b"#\\u00a0include <a.h>").is_err());
        assert!(matches!(
            directives(b"#define included(x) #x").unwrap()[..],
            [Directive::Define(b"included", _)]
        ));
    }

    #[test]
    fn a_word_is_found_when_it_is_pasted() {
        let is_found =
            |texts: [&str; 2]| Words::of(texts.into_iter().map(str::as_bytes)).can_make("__TIME__");
        assert!(is_found(["#define CAT(a, b) a##b", "CAT(__TI, ME__)"]) && is_found(["a##b", "__ TIME"]));
        assert!(!is_found(["a##b", "MY__TIME__"]) && !is_found(["__TI", "ME__"]));
    }
}
