//! Splits OpenCL C into the preprocessor's tokens.

use memchr::memmem;

use super::Doubt;

#[derive(Clone, PartialEq)]
pub struct Token {
    pub text: Vec<u8>,
    pub follows_space: bool,
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        self.text == text.as_bytes()
    }

    pub fn is_name(&self) -> bool {
        self.text.first().is_some_and(|first| !first.is_ascii_digit()) && self.text.iter().all(is_in_word)
    }
}

pub fn holds(text: &[u8], part: &str) -> bool {
    memmem::find(text, part.as_bytes()).is_some()
}

pub fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

/// Joins each line that ends in a backslash to the next. All else here takes such a text.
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

/// It stops at the end of the line, unless that is inside a comment.
pub fn skip_blanks_and_comments(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            // Clang takes Unicode's spaces too.
            [b' ' | b'\t' | b'\x0b' | b'\x0c' | 0 | 0x80.., rest @ ..] => rest,
            [b'/', b'*', rest @ ..] => memmem::find(rest, b"*/").map_or(&[], |end| &rest[end + 2..]),
            [b'/', b'/', rest @ ..] => &rest[memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())..],
            _ => return text,
        };
    }
}

/// The tokens of the first line, and the text after it.
pub fn line(mut text: &[u8]) -> (Vec<Token>, &[u8]) {
    let mut tokens: Vec<Token> = Vec::new();
    loop {
        // Inside a line, such a byte may be a letter of a folder's name.
        let is_letter = !tokens.is_empty() && text.first().is_some_and(|byte| !byte.is_ascii());
        let start = if is_letter { text } else { skip_blanks_and_comments(text) };
        let length = match start {
            [] => return (tokens, start),
            [b'\n' | b'\r', rest @ ..] => return (tokens, rest),
            [b'"' | b'\'', ..] => length_of_quotation(start),
            [b'#', b'#', ..] => 2,
            [b'.', b'.', b'.', ..] => 3,
            [b'0'..=b'9', ..] => start.iter().take_while(|&byte| is_in_word(byte) || *byte == b'.').count(),
            _ => start.iter().take_while(|byte| is_in_word(byte)).count().max(1),
        };
        tokens.push(Token { text: start[..length].to_vec(), follows_space: start.len() < text.len() });
        text = &start[length..];
    }
}

/// One that is never closed ends with its line.
fn length_of_quotation(text: &[u8]) -> usize {
    let mut is_escaped = false;
    for (at, &byte) in text.iter().enumerate().skip(1) {
        if byte == b'\n' || byte == b'\r' {
            return at;
        }
        if byte == text[0] && !is_escaped {
            return at + 1;
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    text.len()
}
