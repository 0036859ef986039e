//! The order of the folders in `src/`, as `docs/architecture.md` gives it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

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

fn sources_in(folder: &Path) -> Vec<PathBuf> {
    files_in(folder)
        .into_iter()
        .flat_map(|path| if path.is_dir() { sources_in(&path) } else { vec![path] })
        .collect()
}

/// The paths in a `use` tree such as `a::{b, c::{d, e}}`.
fn paths_in(tree: &str) -> Vec<String> {
    let Some((start, rest)) = tree.split_once('{') else { return vec![tree.trim().to_owned()] };
    let mut depth = 0;
    let is_between_items = |letter: char| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == ',' && depth == 0
    };
    let items =
        rest.rsplit_once('}').unwrap().0.split(is_between_items).filter(|item| !item.trim().is_empty());
    items.flat_map(paths_in).map(|item| format!("{}{item}", start.trim())).collect()
}

/// For each file of `folder`, the files that it imports from. `top` has the crate's `lib.rs`.
fn import_graph(top: &Path, folder: &Path) -> BTreeMap<PathBuf, Vec<PathBuf>> {
    let imported_by = |file: &PathBuf| {
        let own = if file.ends_with("mod.rs") {
            file.parent().unwrap().to_owned()
        } else {
            file.with_extension("")
        };
        let source = std::fs::read_to_string(file).unwrap();
        let code = format!("\n{}", source.split("#[cfg(test)]").next().unwrap())
            .replace("pub use ", "use ")
            .replace("pub(super) use ", "use ");
        let trees = code.split("\nuse ").skip(1).map(|rest| rest.split(';').next().unwrap());
        let file_of = |path: String| {
            let (mut module, mut found) = (own.clone(), None);
            for step in path.split("::") {
                match step {
                    "crate" => module = top.to_owned(),
                    "super" => _ = module.pop(),
                    name => module.push(name),
                }
                found = [module.with_extension("rs"), module.join("mod.rs")]
                    .into_iter()
                    .find(|path| path.is_file())
                    .or(found);
            }
            found
        };
        trees.flat_map(paths_in).filter_map(file_of).filter(|found| found != file).collect()
    };
    sources_in(folder).iter().map(|file| (file.clone(), imported_by(file))).collect()
}

/// The files that are in an import circle, or lead into one.
fn tangled(mut graph: BTreeMap<PathBuf, Vec<PathBuf>>) -> Vec<PathBuf> {
    while let Some(leaf) =
        graph.keys().find(|file| !graph[*file].iter().any(|used| graph.contains_key(used))).cloned()
    {
        graph.remove(&leaf);
    }
    graph.into_keys().collect()
}

#[test]
fn no_file_of_the_layer_or_the_rewriter_is_in_an_import_circle() {
    let (layer, src) = (root().join("crates/layer/src"), root().join("src"));
    let rewriter = ["ir", "analysis", "edit", "passes", "tools"]
        .map(|name| import_graph(&src, &src.join("spirv").join(name)));
    for graph in [import_graph(&layer, &layer), rewriter.into_iter().flatten().collect()] {
        assert!(graph.values().flatten().count() > 40);
        assert_eq!(tangled(graph), [] as [PathBuf; 0]);
    }
    let (a, b) = (PathBuf::from("a"), PathBuf::from("b"));
    assert_eq!(tangled([(a.clone(), vec![b.clone()]), (b, vec![a])].into()).len(), 2);
}

#[test]
fn no_pass_imports_another_and_the_folders_of_the_layer_import_in_order() {
    let (layer, src) = (root().join("crates/layer/src"), root().join("src"));
    let passes = src.join("spirv/passes");
    for (file, used) in import_graph(&src, &passes) {
        let is_pass = |other: &&PathBuf| {
            other.starts_with(&passes) && !other.ends_with("prelude.rs") && !other.ends_with("pass.rs")
        };
        assert_eq!(used.iter().find(is_pass), None, "{}", file.display());
    }
    let rank = |file: &Path| {
        ["driver", "programs", "hooks"].iter().position(|name| file.starts_with(layer.join(name)))
    };
    for (file, used) in import_graph(&layer, &layer) {
        assert!(used.iter().all(|other| rank(other) <= rank(&file)), "{}", file.display());
    }
}
