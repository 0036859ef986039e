//! Edits to LLVM's text form, as `llvm-dis` prints it: a line for each variable and instruction.

mod intrinsics;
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
            self.rename(&old, &new);
        }
    }

    fn rename(&mut self, old: &str, new: &str) {
        for line in self.lines.iter_mut().filter(|line| line.contains(old) && !line.contains(" c\"")) {
            let starts = line.match_indices('@').map(|(start, _)| start).zip(symbols(line));
            let starts: Vec<usize> =
                starts.filter(|(_, name)| *name == old).map(|(start, _)| start).collect();
            starts.into_iter().rev().for_each(|start| line.replace_range(start..start + old.len(), new));
        }
    }

    /// The translator garbles a switch on more than 32 bits, unless it is on 64. So comparisons find the number of the
    /// case first, and the switch is on that.
    pub fn narrow_wide_switches(&mut self) {
        // From the end, so that the lines that are added move none that is still to be looked at.
        for at in (0..self.lines.len()).rev() {
            let Some((choice, default)) =
                self.lines[at].strip_prefix("  switch i").and_then(|rest| rest.split_once(", "))
            else {
                continue;
            };
            let Some((bits, value)) = choice
                .split_once(' ')
                .filter(|(bits, _)| bits.parse().is_ok_and(|bits: u32| bits > 32 && bits != 64))
            else {
                continue;
            };
            let (mut added, mut cases, mut number) =
                (Vec::<String>::new(), Vec::<String>::new(), "0".to_owned());
            for (line, case) in self.lines[at + 1..].iter().zip(1..) {
                let Some((constant, target)) =
                    line.strip_prefix(&format!("    i{bits} ")).and_then(|rest| rest.split_once(", "))
                else {
                    break;
                };
                added.push(format!("  %is.{at}.{case} = icmp eq i{bits} {value}, {constant}"));
                added.push(format!(
                    "  %case.{at}.{case} = select i1 %is.{at}.{case}, i32 {case}, i32 {number}"
                ));
                cases.push(format!("    i32 {case}, {target}"));
                number = format!("%case.{at}.{case}");
            }
            added.push(format!("  switch i32 {number}, {default}"));
            self.lines.splice(at..=at + cases.len(), added.into_iter().chain(cases));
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
