//! Finds every file name that macros may make of an `#include`.
//!
//! Conditions are not evaluated, because they depend on what the driver defines. Each macro is tried
//! with each definition that it has anywhere, and with none.

use std::collections::VecDeque;

use super::Doubt;
use super::tokens::{Token, line};
use crate::spirv::HashMap;

const MOST_STEPS: usize = 200_000;
const DEEPEST_ARGUMENT: usize = 64;
const TOO_COMPLEX: Doubt = "the macros in an #include have too many meanings";

/// For each name, what follows `#define` in each of its definitions.
#[derive(Default)]
pub struct Macros(HashMap<Vec<u8>, Vec<Vec<Token>>>);

impl Macros {
    pub fn define(&mut self, name: &[u8], definition: &[u8]) {
        let (known, tokens) = (self.0.entry(name.to_vec()).or_default(), line(definition).0);
        if !known.contains(&tokens) {
            known.push(tokens);
        }
    }

    pub fn has(&self, name: &[u8]) -> bool {
        self.0.contains_key(name)
    }

    pub fn file_names(&self, operand: &[Token]) -> Result<Vec<Vec<u8>>, Doubt> {
        let mut attempt = Attempt { macros: self, choices: Vec::new(), steps: 0 };
        let mut names: Vec<Vec<u8>> = Vec::new();
        loop {
            let tokens =
                attempt.expand(operand.iter().map(|token| (token.clone(), Vec::new())).collect(), 0)?;
            if let Some(name) = file_name(&tokens) {
                // Preprocessors differ in the spaces that they leave where a macro was.
                names.extend([name.iter().copied().filter(|&byte| byte != b' ').collect(), name]);
            }
            if !attempt.choose_next() {
                names.sort();
                names.dedup();
                return Ok(names);
            }
        }
    }
}

/// A token, and the macros that made it, which are not expanded in it again.
type Made = (Token, Vec<Vec<u8>>);

fn spelling(tokens: &[Made]) -> Vec<u8> {
    let mut text: Vec<u8> = Vec::new();
    for (token, _) in tokens {
        text.extend((token.follows_space && !text.is_empty()).then_some(b' '));
        text.extend(&token.text);
    }
    text
}

fn file_name(tokens: &[Made]) -> Option<Vec<u8>> {
    match &tokens.first()?.0.text[..] {
        [b'"', name @ .., b'"'] => Some(name.to_vec()),
        b"<" => Some(spelling(&tokens[1..tokens.iter().position(|(token, _)| token.is(">"))?])),
        _ => None,
    }
}

/// An expansion in which each macro has one meaning.
struct Attempt<'a> {
    macros: &'a Macros,
    /// Each macro that has been met, with the number of its definition. One past the last is none.
    choices: Vec<(Vec<u8>, usize)>,
    steps: usize,
}

impl<'a> Attempt<'a> {
    /// Moves on to the next combination, if there is one.
    fn choose_next(&mut self) -> bool {
        while let Some((name, choice)) = self.choices.pop() {
            if choice < self.macros.0[&name].len() {
                self.choices.push((name, choice + 1));
                return true;
            }
        }
        false
    }

    fn definition(&mut self, token: &Token) -> Result<Option<&'a [Token]>, Doubt> {
        let Some(definitions) = self.macros.0.get(&token.text) else {
            let is_reserved =
                ["__", "cl_", "CL_"].iter().any(|start| token.text.starts_with(start.as_bytes()));
            return if is_reserved {
                Err("an #include may use a macro that the driver defines")
            } else {
                Ok(None)
            };
        };
        let known = self.choices.iter().find(|(name, _)| *name == token.text).map(|&(_, choice)| choice);
        self.choices.extend(known.is_none().then(|| (token.text.clone(), 0)));
        Ok(definitions.get(known.unwrap_or(0)).and_then(|tokens| tokens.get(1..)))
    }

    fn expand(&mut self, mut input: VecDeque<Made>, depth: usize) -> Result<Vec<Made>, Doubt> {
        if depth > DEEPEST_ARGUMENT {
            return Err(TOO_COMPLEX);
        }
        let mut output: Vec<Made> = Vec::new();
        while let Some((token, mut makers)) = input.pop_front() {
            let definition = if makers.contains(&token.text) { None } else { self.definition(&token)? };
            let replacement = match definition {
                Some([open, rest @ ..]) if open.is("(") && !open.follows_space => {
                    match take_arguments(&mut input) {
                        Some(arguments) => Some(self.call(rest, &arguments, depth)?),
                        None => None,
                    }
                }
                Some(body) => Some(self.substitute(body, &[], depth)?),
                None => None,
            };
            self.steps += 1 + makers.len() + replacement.as_ref().map_or(0, Vec::len);
            if self.steps > MOST_STEPS {
                return Err(TOO_COMPLEX);
            }
            let Some(replacement) = replacement else {
                output.push((token, makers));
                continue;
            };
            makers.push(token.text);
            for (at, (mut made, mut own_makers)) in replacement.into_iter().enumerate().rev() {
                made.follows_space = if at == 0 { token.follows_space } else { made.follows_space };
                own_makers.extend(
                    makers.iter().filter(|maker| !own_makers.contains(maker)).cloned().collect::<Vec<_>>(),
                );
                input.push_front((made, own_makers));
            }
        }
        Ok(output)
    }

    /// `definition` starts with the first parameter.
    fn call(
        &mut self,
        definition: &[Token],
        arguments: &[Vec<Made>],
        depth: usize,
    ) -> Result<Vec<Made>, Doubt> {
        let end = definition.iter().position(|token| token.is(")")).unwrap_or(definition.len());
        if definition[..end].iter().any(|token| token.is("...")) {
            return Err("an #include may use a macro with a variable number of arguments");
        }
        let parameters = definition[..end].iter().filter(|token| !token.is(","));
        let bound: Vec<(&Token, &Vec<Made>)> = parameters.zip(arguments).collect();
        self.substitute(definition.get(end + 1..).unwrap_or_default(), &bound, depth)
    }

    fn substitute(
        &mut self,
        body: &[Token],
        bound: &[(&Token, &Vec<Made>)],
        depth: usize,
    ) -> Result<Vec<Made>, Doubt> {
        if body.windows(2).any(|pair| pair[0].is("%") && pair[1].is(":")) {
            return Err("an #include may use a macro with digraphs");
        }
        let argument =
            |token: &Token| bound.iter().find(|(name, _)| name.text == token.text).map(|&(_, value)| value);
        let mut output: Vec<Made> = Vec::new();
        // Whether the token before a `##` gave anything to paste to.
        let mut has_left_side = false;
        for (at, token) in body.iter().enumerate() {
            let after = |text: &str| at > 0 && body[at - 1].is(text);
            let is_pasted = after("##") || body.get(at + 1).is_some_and(|next| next.is("##"));
            let mut piece: Vec<Made> = match argument(token) {
                _ if token.is("##") || token.is("#") && body.get(at + 1).and_then(argument).is_some() => {
                    continue;
                }
                Some(value) if after("#") => {
                    vec![(
                        Token { text: [b"\"", &spelling(value)[..], b"\""].concat(), ..*token },
                        Vec::new(),
                    )]
                }
                Some(value) if is_pasted => value.clone(),
                Some(value) => self.expand(value.iter().cloned().collect(), depth + 1)?,
                None => vec![(token.clone(), Vec::new())],
            };
            let (is_empty, is_joined) = (piece.is_empty(), after("##") && has_left_side);
            if let Some((first, _)) = piece.first_mut() {
                first.follows_space = token.follows_space;
            }
            if let Some((left, _)) = output.last_mut().filter(|_| is_joined && !is_empty) {
                left.text.extend(piece.remove(0).0.text);
            }
            has_left_side = is_joined || !is_empty;
            output.extend(piece);
            if output.len() > MOST_STEPS
                || output.last().is_some_and(|(last, _)| last.text.len() > MOST_STEPS)
            {
                return Err(TOO_COMPLEX);
            }
        }
        Ok(output)
    }
}

/// Takes a list in brackets off the front, if there is one.
fn take_arguments(input: &mut VecDeque<Made>) -> Option<Vec<Vec<Made>>> {
    input.front().filter(|(token, _)| token.is("("))?;
    let (mut arguments, mut depth): (Vec<Vec<Made>>, usize) = (vec![Vec::new()], 0);
    for (at, made) in input.iter().enumerate().skip(1) {
        match &made.0.text[..] {
            b")" if depth == 0 => {
                input.drain(..=at);
                return Some(arguments);
            }
            b"," if depth == 0 => arguments.push(Vec::new()),
            text => {
                depth = depth + usize::from(text == b"(") - usize::from(text == b")");
                arguments.last_mut()?.push(made.clone());
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(definitions: &[&str], operand: &str) -> Result<Vec<String>, Doubt> {
        let mut macros = Macros::default();
        for definition in [&["TEXT(x) #x", "STRING(x) TEXT(x)", "CAT(a, b) a ## b"], definitions].concat() {
            macros.define(definition.split([' ', '(']).next().unwrap().as_bytes(), definition.as_bytes());
        }
        let names = macros.file_names(&line(operand.as_bytes()).0)?;
        Ok(names.into_iter().map(|name| String::from_utf8(name).unwrap()).collect())
    }

    #[test]
    fn every_definition_of_each_macro_is_tried() {
        assert_eq!(names(&["NAME \"a.h\"", "NAME <b/c.h> // old"], "NAME").unwrap(), ["a.h", "b/c.h"]);
        assert_eq!(
            names(&["HOME /opt/my café-1.2"], "STRING(HOME/x.h)").unwrap(),
            ["/opt/my café-1.2/x.h", "/opt/mycafé-1.2/x.h", "HOME/x.h"]
        );
        assert_eq!(names(&["HOME a"], "TEXT(HOME.h)").unwrap(), ["HOME.h"]);
        assert_eq!(names(&["N1 \"one.h\"", "ALIAS CAT"], "ALIAS(N, 1)").unwrap(), ["one.h"]);
        assert_eq!(names(&["N \"n.h\""], "CAT(, N)").unwrap(), ["n.h"]);
        assert_eq!(names(&["H$F \"v.h\""], "H$F").unwrap(), ["v.h"]);
        assert_eq!(names(&["A B", "B A"], "A").unwrap(), [""; 0]);
    }

    #[test]
    fn what_cannot_be_followed_is_a_doubt() {
        assert!(
            names(&[], "STRING(__OPENCL_VERSION__)").is_err() && names(&["ALL(...) 1"], "ALL(1)").is_err()
        );
        let nested =
            |name: &str, depth: usize| format!("{}a{}", format!("{name}(").repeat(depth), ")".repeat(depth));
        assert!(names(&["F(x) x"], &nested("F", 3000)).is_err());
        assert!(names(&["TWICE(x) CAT(x, x)"], &nested("TWICE", 50)).is_err());
        let doubling: Vec<String> = (0..40).map(|level| format!("M{level} M{0} M{0}", level + 1)).collect();
        assert!(names(&doubling.iter().map(String::as_str).collect::<Vec<&str>>(), "M0").is_err());
    }
}
