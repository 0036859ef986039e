//! The order of the folders in `src/`, as `docs/architecture.md` gives it.

use std::path::Path;

use crate::support::{files_in, root};

/// Each may import only from those before it.
const ORDER: [&str; 11] = [
    "sync",
    "text",
    "spirv",
    "container",
    "cache",
    "cl",
    "error",
    "program",
    "runtime",
    "loader",
    "unstable",
];

/// What a file at this depth below `src/` names at the crate's root, by `crate::` or enough `super::`.
fn imports(source: &str, depth: usize) -> Vec<String> {
    let code = source.split("#[cfg(test)]").next().unwrap();
    let code: String = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.replace(&"super::".repeat(depth), "crate::");
    let first_word = |rest: &str| rest.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    code.split("crate::").skip(1).map(first_word).collect()
}

fn breaches(path: &Path, depth: usize, allowed: &[&str]) -> Vec<String> {
    if path.is_dir() {
        let depth_of = |file: &Path| if file.ends_with("mod.rs") { depth } else { depth + 1 };
        return files_in(path).iter().flat_map(|file| breaches(file, depth_of(file), allowed)).collect();
    }
    let mut found = imports(&std::fs::read_to_string(path).unwrap(), depth);
    // This also rules out the root's re-exports, which would hide where a name is from.
    found.retain(|name| !allowed.contains(&name.as_str()));
    found.iter().map(|name| format!("{} imports crate::{name}", path.display())).collect()
}

#[test]
fn no_folder_imports_from_one_below_it() {
    let mut found: Vec<String> = Vec::new();
    for path in files_in(&root().join("src")) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        if name != "lib" && name != "bin" {
            let place = ORDER.iter().position(|known| *known == name).expect(name);
            found.extend(breaches(&path, 1, &ORDER[..=place]));
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn the_check_sees_each_way_to_import() {
    let source = "use crate::loader::Device;\nuse crate::{Error, Kernel};\n// crate::x\nfn f() { super::super::runtime::g() }";
    assert_eq!(imports(source, 2), ["loader", "", "runtime"]);
    assert!(!breaches(&root().join("src/runtime"), 1, &["runtime", "cl", "error"]).is_empty());
}
