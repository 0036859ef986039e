//! Edits to LLVM's text form, as `llvm-dis` prints it: a line for each variable and instruction.

mod warps;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::toolchain::{Toolchain, write};

const LOWERED_NAME: &str = "@__spvload_lowered_";

pub struct Module {
    lines: Vec<String>,
}

/// The functions and variables that a line names, each with its `@`.
fn symbols(line: &str) -> impl Iterator<Item = &str> {
    line.match_indices('@').map(|(start, _)| {
        let name = &line[start + 1..];
        let length = match name.strip_prefix('"') {
            Some(quoted) => quoted.find('"').map(|end| end + 2),
            None => name.find(|c: char| !c.is_ascii_alphanumeric() && !"-$._".contains(c)),
        };
        &line[start..=start + length.unwrap_or(name.len())]
    })
}

impl Module {
    pub fn read(toolchain: &Toolchain, bitcode: &Path) -> Result<Self> {
        let output = toolchain
            .tool("llvm-dis")?
            .arg(bitcode)
            .args(["-o", "-"])
            .output()
            .context("llvm-dis cannot be run")?;
        ensure!(
            output.status.success(),
            "the device code cannot be read: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(Self { lines: String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect() })
    }

    pub fn write(&self, path: &Path) -> Result<PathBuf> {
        write(path, self.lines.join("\n") + "\n")?;
        Ok(path.to_owned())
    }

    /// Under `-fgpu-rdc`, clang 19 defines a static variable that the host names as `X.static.ID`,
    /// and leaves the device code referring to `X`.
    pub fn join_static_variables(&mut self) {
        let variables =
            self.lines.iter().filter(|line| line.starts_with('@')).filter_map(|line| symbols(line).next());
        let renamed: Vec<(String, String)> = variables
            .filter_map(|name| Some((name.split_once(".static.")?.0.to_owned(), name.to_owned())))
            .collect();
        for (old, new) in renamed {
            self.lines.retain(|line| !line.starts_with(&format!("{old} = external ")));
            for line in self.lines.iter_mut().filter(|line| !line.contains(" c\"")) {
                let starts = line.match_indices('@').map(|(start, _)| start).zip(symbols(line));
                let starts: Vec<usize> =
                    starts.filter(|(_, name)| *name == old).map(|(start, _)| start).collect();
                starts.into_iter().rev().for_each(|start| line.replace_range(start..start + old.len(), &new));
            }
        }
    }

    /// SPIR-V has no array of no elements, which is what `extern __shared__` declares. Any other
    /// length gives the same addresses. Returns whether there is such a variable.
    pub fn give_shared_arrays_a_length(&mut self) -> bool {
        let mut has_any = false;
        for line in &mut self.lines {
            if line.starts_with('@')
                && line.contains(" = external ")
                && line.contains(" addrspace(3) global ")
            {
                *line = line.replacen(" global [0 x ", " global [1 x ", 1);
                has_any = true;
            } else if !line.contains(" c\"") {
                let steps: Vec<usize> = line.match_indices("getelementptr ").map(|(at, _)| at).collect();
                for at in steps {
                    // The element type follows the instruction's flags, which are lower-case words.
                    let is_flag = |c: char| c.is_ascii_lowercase() || " (".contains(c);
                    let start = line.len() - line[at..].trim_start_matches(is_flag).len();
                    if line[start..].starts_with("[0 x ") {
                        line.replace_range(start..start + 2, "[1");
                    }
                }
            }
        }
        has_any
    }

    /// Returns the mangled names that hiprtc asked for. It asks through numbered variables, each of
    /// which points to a kernel or a variable. The pointers are then cleared, because few drivers
    /// accept a kernel's address.
    pub fn take_lowered_names(&mut self) -> String {
        let mut names = String::new();
        for line in self.lines.iter_mut().filter(|line| line.starts_with(LOWERED_NAME)) {
            let [variable, named] = symbols(line).collect::<Vec<&str>>()[..] else { continue };
            names += &format!("{} {}\n", &variable[LOWERED_NAME.len()..], named.trim_matches(['@', '"']));
            *line = format!("{variable} = internal addrspace(1) global ptr addrspace(4) null");
        }
        names
    }
}
