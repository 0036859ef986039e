//! Replaces the intrinsics that the translator refuses or mistranslates with ordinary functions.

use super::{Module, symbols};

/// These become calls of the C function of the same name, which `library.hip` has.
const OF_THE_C_LIBRARY: [&str; 7] =
    ["canonicalize", "exp10", "ldexp", "llrint", "llround", "lrint", "lround"];

enum Replacement {
    /// Another function with the same parameters.
    Named(String),
    /// A body, in which the parameters are `%0`, `%1` and so on.
    Body(String),
}

fn replacement_for(intrinsic: &str) -> Option<Replacement> {
    let parts: Vec<&str> = intrinsic.strip_prefix("@llvm.")?.split('.').collect();
    Some(match parts[..] {
        // The translator drops a trap. The call that takes its place tells the loader that the
        // `unreachable` after it can be reached.
        ["trap" | "ubsantrap"] | ["prefetch", _] => Replacement::Body("ret void".to_owned()),
        ["debugtrap"] => Replacement::Body("unreachable".to_owned()),
        ["get", "rounding"] => Replacement::Body("ret i32 1".to_owned()),
        ["annotation", ty, ..] => Replacement::Body(format!("ret {ty} %0")),
        [operation, "with", "overflow", ty] => Replacement::Body(checked_arithmetic(operation, ty)?),
        ["memcpy" | "memset", "inline", ..] => Replacement::Named(intrinsic.replacen(".inline", "", 1)),
        [name, ref types @ ..] if OF_THE_C_LIBRARY.contains(&name) => {
            match types.iter().find(|ty| ty.starts_with('f')) {
                Some(&"f32") => Replacement::Named(format!("@{name}f")),
                Some(&"f64") => Replacement::Named(format!("@{name}")),
                _ => return None,
            }
        }
        _ => return None,
    })
}

/// Computes in an integer that is wide enough, and sees whether the result fits. `operation` is such as "sadd".
fn checked_arithmetic(operation: &str, ty: &str) -> Option<String> {
    let (bits, (sign, operation)) =
        (ty.strip_prefix('i')?.parse::<u32>().ok()?, operation.split_at_checked(1)?);
    let (extend, wide) = (if sign == "s" { "sext" } else { "zext" }, format!("i{}", 2 * bits.max(4)));
    Some(format!(
        "%left = {extend} {ty} %0 to {wide}
        %right = {extend} {ty} %1 to {wide}
        %exact = {operation} {wide} %left, %right
        %result = trunc {wide} %exact to {ty}
        %again = {extend} {ty} %result to {wide}
        %overflows = icmp ne {wide} %exact, %again
        %half = insertvalue {{ {ty}, i1 }} undef, {ty} %result, 0
        %both = insertvalue {{ {ty}, i1 }} %half, i1 %overflows, 1
        ret {{ {ty}, i1 }} %both"
    ))
}

impl Module {
    /// The functions that are declared and not defined, each with its `@`.
    pub fn undefined_functions(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(|line| line.starts_with("declare ")).filter_map(|line| symbols(line).next())
    }

    pub fn replace_intrinsics(&mut self) {
        let found =
            self.undefined_functions().filter_map(|name| Some((name.to_owned(), replacement_for(name)?)));
        for (old, replacement) in found.collect::<Vec<(String, Replacement)>>() {
            let Some(at) = self
                .lines
                .iter()
                .position(|line| line.starts_with("declare ") && symbols(line).next() == Some(&old))
            else {
                continue;
            };
            let declaration = self.lines.remove(at);
            let new = match replacement {
                Replacement::Named(new) => {
                    let is_known =
                        |line: &String| line.starts_with("de") && symbols(line).next() == Some(&new);
                    if !self.lines.iter().any(is_known) {
                        self.lines.push(declaration);
                    }
                    new
                }
                Replacement::Body(body) => {
                    // What follows the parameters are the intrinsic's attributes, which no longer hold.
                    let signature = &declaration
                        ["declare ".len()..=declaration.rfind(')').unwrap_or(declaration.len() - 1)];
                    self.lines.push(format!(
                        "define internal {} alwaysinline {{",
                        signature.replace(" immarg", "")
                    ));
                    self.lines.extend(
                        body.lines().map(|line| format!("  {}", line.trim())).chain(["}".to_owned()]),
                    );
                    old.replace('.', "_").replacen("@llvm", "@__spvload", 1)
                }
            };
            self.rename(&old, &new);
        }
    }
}
