//! The manual's examples. The README's Rust is a doctest.

use std::path::PathBuf;

use crate::support::{Ran, Sandbox, files_in, root};

fn pages() -> Vec<(PathBuf, String)> {
    let files = files_in(&root().join("docs")).into_iter().chain([root().join("README.md")]);
    let pages = files.filter(|path| path.extension().unwrap() == "md");
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// `…` stands for any text.
fn is_shown_as(line: &str, shown: &str) -> bool {
    let parts: Vec<&str> = shown.split('…').collect();
    line.starts_with(parts[0])
        && line.ends_with(parts[parts.len() - 1])
        && parts.iter().try_fold(line, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

#[test]
fn on_intel_every_command_gives_the_output_shown() {
    assert!(run_console_blocks(|block| !block.contains("hipcc")) > 8);
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn on_intel_every_use_of_the_hip_compiler_gives_the_output_shown() {
    assert!(run_console_blocks(|block| block.contains("hipcc")) > 0);
}

/// Runs the commands of the wanted `console` blocks, and returns how many there were. Each must print
/// the lines shown, in order, though it may print more. It must exit with 1 if "FAILED" is shown,
/// and with 0 otherwise.
fn run_console_blocks(is_wanted: fn(&str) -> bool) -> usize {
    let mut commands = 0;
    for (_, page) in pages() {
        for block in blocks(&page, "console").filter(|block| is_wanted(block)) {
            let sandbox = Sandbox::new("intel").with_files();
            for step in format!("\n{block}").split("\n$ ").skip(1) {
                let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                let ran = Ran::from(sandbox.shell(command).output().unwrap())
                    .exited(shown.contains("FAILED").into());
                let mut printed = ran.stdout.lines();
                for wanted in shown.lines() {
                    assert!(
                        printed.any(|line| is_shown_as(line, wanted)),
                        "{wanted:?} is not in:\n{}",
                        ran.stdout
                    );
                }
                commands += 1;
            }
        }
    }
    commands
}

#[test]
fn every_excerpt_is_from_an_example() {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let page = std::fs::read_to_string(root().join("docs/embedding.md")).unwrap();
    for (language, file) in [("cpp", "runtime.cpp"), ("cmake", "CMakeLists.txt")] {
        let example = squeeze(&std::fs::read_to_string(root().join("examples/runtime").join(file)).unwrap());
        let checked =
            blocks(&page, language).inspect(|block| assert!(example.contains(&squeeze(block)), "{block}"));
        assert!(checked.count() > 0);
    }
}

#[test]
fn every_link_leads_somewhere() {
    for (path, page) in pages() {
        for link in page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = std::fs::read_to_string(path.with_file_name(file)).expect(link);
            let heading = format!("# {}\n", anchor.replace('-', " "));
            assert!(
                anchor.is_empty() || target.to_lowercase().replace('-', " ").contains(&heading),
                "{link}"
            );
        }
    }
}

#[test]
fn every_quirk_is_in_the_manual() {
    let page = std::fs::read_to_string(root().join("docs/modules.md")).unwrap();
    spvload::Quirk::all().iter().for_each(|quirk| crate::support::assert_has(&page, quirk.name()));
}
