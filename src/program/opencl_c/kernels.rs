//! Finds the kernels that a text defines whatever the driver's macros are. In any doubt, it finds fewer.

use std::ffi::CString;

use super::macros::Macros;
use super::tokens::{Token, line};

/// The attributes that leave a kernel's name and existence alone.
const PLAIN_ATTRIBUTES: [&str; 4] =
    ["reqd_work_group_size", "work_group_size_hint", "vec_type_hint", "intel_reqd_sub_group_size"];

pub fn certain_kernels(text: &[u8], macros: &Macros) -> Vec<CString> {
    // A driver may stop reading at a NUL.
    let code = code_of(text.split(|&byte| byte == 0).next().unwrap_or_default());
    let starts = (0..code.len()).filter(|&at| {
        let (token, is_certain) = &code[at];
        let starts_a_declaration =
            at == 0 || code[at - 1].1 && (code[at - 1].0.is(";") || code[at - 1].0.is("}"));
        *is_certain && starts_a_declaration && !token.is("(")
    });
    starts.filter_map(|at| kernel_at(&code[at..], macros)).collect()
}

/// The tokens that are outside all round brackets, with one `(` for each pair of those, which is
/// followed by the first name inside. Each comes with whether it is outside all conditions too.
///
/// It ends early at a condition that leaves a bracket open, since the rest may be a macro's argument.
fn code_of(mut text: &[u8]) -> Vec<(Token, bool)> {
    let mut code: Vec<(Token, bool)> = Vec::new();
    // For each open condition, how many brackets were open at its start.
    let (mut conditions, mut brackets, mut wants_name): (Vec<usize>, usize, bool) = (Vec::new(), 0, false);
    while !text.is_empty() {
        let tokens: Vec<Token>;
        (tokens, text) = line(text);
        match &tokens[..] {
            [first, ..] if first.is("%") => break,
            [hash, word, ..] if hash.is("#") && word.text.starts_with(b"if") => conditions.push(brackets),
            [hash, word, ..] if hash.is("#") && (word.text.starts_with(b"el") || word.is("endif")) => {
                if conditions.last() != Some(&brackets) {
                    break;
                }
                conditions.pop_if(|_| word.is("endif"));
            }
            [hash, ..] if hash.is("#") => {}
            _ => {
                for token in tokens {
                    let is_kept = brackets == 0 || wants_name && !token.is("(");
                    wants_name = token.is("(") && (brackets == 0 || wants_name);
                    // A macro has opened a bracket, so nothing is known of what stood inside it.
                    let Some(open) =
                        (brackets + usize::from(token.is("("))).checked_sub(token.is(")").into())
                    else {
                        return Vec::new();
                    };
                    brackets = open;
                    code.extend(is_kept.then_some((token, conditions.is_empty())));
                }
            }
        }
    }
    code
}

/// The name of the kernel whose definition starts here, if it is written out without macros.
fn kernel_at(code: &[(Token, bool)], macros: &Macros) -> Option<CString> {
    let mut head: Vec<&Token> = Vec::new();
    let mut tokens = code.iter().map_while(|(token, is_certain)| is_certain.then_some(token));
    loop {
        let token = tokens.next().filter(|token| !macros.has(&token.text) && head.len() < 5)?;
        if token.is("{") {
            break;
        }
        if token.is("__attribute__") {
            tokens.nth(1).filter(|name| PLAIN_ATTRIBUTES.iter().any(|plain| name.is(plain)))?;
        } else {
            head.push(token);
            if token.is("(") {
                tokens.next();
            }
        }
    }
    let [kernel, void, name, open] = head[..] else { return None };
    let is_kernel =
        (kernel.is("kernel") || kernel.is("__kernel")) && void.is("void") && name.is_name() && open.is("(");
    CString::new(name.text.clone()).ok().filter(|_| is_kernel)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernels(text: &str) -> Vec<String> {
        let mut macros = Macros::default();
        macros.define(b"renamed", b"renamed other");
        certain_kernels(text.as_bytes(), &macros)
            .into_iter()
            .map(|name| name.into_string().unwrap())
            .collect()
    }

    #[test]
    fn a_kernel_that_is_written_out_is_found() {
        let text = "#include \"a.h\"\n__kernel void a() {}\r\nint f(int); kernel\nvoid b(global int *x\n#if A\n, int y\n#endif\n)
            { if (x) { g(\")\"); } } // }\n__attribute__((reqd_work_group_size(8, 1, 1))) kernel void c(void) {}";
        assert_eq!(kernels(text), ["a", "b", "c"]);
    }

    #[test]
    fn a_kernel_that_may_not_exist_under_its_name_is_not() {
        for text in [
            "#ifdef A\nkernel void k() {}\n#endif",
            "/* ; kernel void k() {} */ // ; kernel void k() {}",
            "constant char *text = \"; kernel void k() {}\";",
            "#define K ; kernel void k() {}",
            "kernel void k();",
            "int x;\0kernel void k() {}",
            "kernel void renamed() {}",
            "DROP(; kernel void k() {})",
            "OPEN ; kernel void k() {})",
            "#if A\nDROP(\n#endif\n; kernel void k() {}\n#if A\n)\n#endif",
            "PREFIX kernel void k() {}",
            "kernel __attribute__((overloadable)) void k() {}",
            "kernel void\n#if A\nk\n#else\nother\n#endif\n() {}",
        ] {
            assert_eq!(kernels(text), [""; 0], "{text}");
        }
    }
}
