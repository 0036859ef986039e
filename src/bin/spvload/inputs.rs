//! From the paths on the command line to modules, one at a time.

use std::collections::HashSet;
use std::ffi::CString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use spvload::unstable::program::recording::{Recorded, file as recording, file::Contents};
use spvload::unstable::program::{OpenClC, Shipped};
use spvload::unstable::{is_unchecked, survey};
use spvload::{Error, ErrorKind, Source};

use crate::Status;
use crate::output::{self, count, summary_of};

#[derive(Clone, Serialize)]
pub struct Remark {
    pub source: String,
    pub message: String,
    /// The file may hold code for a SPIR-V device, and could not be checked.
    pub unchecked: bool,
    /// The file holds device code, but for another kind of device.
    #[serde(skip)]
    pub is_other_target: bool,
}

impl Remark {
    pub fn new(source: impl Into<String>, message: impl Into<String>) -> Self {
        Self { source: source.into(), message: message.into(), unchecked: false, is_other_target: false }
    }

    /// Whether a skipped file may be one that the user expects to be checked.
    pub fn is_surprising(&self) -> bool {
        self.is_other_target || self.unchecked || is_named_spirv(&self.source)
    }
}

fn is_named_spirv(source: &str) -> bool {
    source.to_ascii_lowercase().ends_with(".spv")
}

/// Everything that was found in the paths, other than modules.
#[derive(Default, Serialize)]
pub struct Leftovers {
    /// Paths that cannot be read, or that hold no module at all.
    pub errors: Vec<Remark>,
    /// Files in folders, and bundles in files, that hold no OpenCL SPIR-V.
    pub skipped: Vec<Remark>,
    /// Checks that could not be made on a file, for example because it is stripped.
    pub notes: Vec<Remark>,
    /// The builds from recordings, and the files of OpenCL C. Each has its name.
    #[serde(skip)]
    pub builds: Vec<(String, Recorded)>,
}

impl Leftovers {
    /// Applies `--strict`: code that could not be checked gives the status `Unable`, and is not
    /// counted as bad input.
    pub fn apply_strict(&mut self) -> Status {
        self.errors.retain(|remark| !remark.unchecked);
        if self.skipped.iter().any(|remark| remark.unchecked) { Status::Unable } else { Status::Passed }
    }

    /// Prints the errors, and returns their status.
    pub fn print_errors(&self) -> Status {
        self.errors
            .iter()
            .for_each(|remark| output::error(&format!("{}: {}", remark.source, remark.message)));
        if self.errors.is_empty() { Status::Passed } else { Status::BadInput }
    }
}

/// Reads a file that people edit. A byte order mark says how it is encoded.
pub fn read_text(path: &Path) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path)?).0.into_owned())
}

/// A module, or the error from reading one.
pub type Found = spvload::Result<Shipped>;

/// Visits each module, for `inspect`, `extract` and `--link`. They do not care whether a file lacks
/// kernels that its host code registers.
pub fn for_each_module(paths: &[PathBuf], visit: &mut dyn FnMut(String, Found)) -> Leftovers {
    let mut left = for_each_finding(paths, None, &mut |source, found| {
        if found.as_ref().err().and_then(Error::diagnosis).is_none() {
            visit(source, found);
        }
    });
    left.builds.retain(|(source, build)| {
        build.linked().transpose().map(|found| visit(source.clone(), found.map(Shipped::from))).is_none()
    });
    left
}

/// Whether it is a file that may hold OpenCL C. In a folder, a `.cl` file does not count, since it
/// may need options that are not known.
pub fn may_be_source(path: &Path) -> bool {
    path.is_file() && path.extension().is_some_and(|extension| extension == "cl")
        || recording::is_recording(path)
}

/// Returns how many builds were found.
fn read_builds(path: &Path, options: Option<&str>, left: &mut Leftovers) -> usize {
    let (name, before) = (path.to_string_lossy(), left.builds.len());
    let outcome = if recording::is_recording(path) {
        recording::read(path).map(|Contents { builds, is_damaged, is_cut_short }| {
            let remark =
                "the recording is cut short, so a run was killed as it wrote, or the copy is incomplete";
            left.notes.extend(is_cut_short.then(|| Remark::new(name.clone(), remark)));
            left.builds.extend(
                builds.into_iter().zip(1..).map(|(build, number)| (format!("{name}#{number}"), build)),
            );
            match (is_damaged, left.builds.len() - before) {
                (true, sound) => Some(format!(
                    "the recording is damaged, and only {} could be used; delete it, and record again",
                    count(sound, "build")
                )),
                (false, 0) => Some("the recording holds no builds; record a run that makes some".to_owned()),
                _ => None,
            }
        })
    } else {
        std::fs::read(path).map(|text| {
            let source = OpenClC {
                text,
                headers: Vec::new(),
                options: options.and_then(|options| CString::new(options).ok()),
            };
            left.builds.push((name.to_string(), Recorded::of_build(&source, None)));
            None
        })
    };
    let message = outcome.unwrap_or_else(|cause| Some(format!("it cannot be read: {cause}")));
    left.errors.extend(message.map(|message| Remark::new(name, message)));
    left.builds.len() - before
}

/// Visits each module, and each file that lacks kernels which its host code registers. `options` are for `.cl` files.
pub fn for_each_finding(
    paths: &[PathBuf],
    options: Option<&str>,
    visit: &mut dyn FnMut(String, Found),
) -> Leftovers {
    let mut left = Leftovers::default();
    for path in paths {
        let skipped_before = left.skipped.len();
        if may_be_source(path) {
            read_builds(path, options, &mut left);
        } else if path.as_os_str() == "-" || !path.is_dir() {
            let source = if path.as_os_str() == "-" {
                Source::stream(std::io::stdin()).named("-")
            } else {
                Source::file(path)
            };
            if scan(source, &mut left, visit) == 0 {
                let skipped = left.skipped.split_off(skipped_before);
                left.skipped.extend(skipped.iter().filter(|remark| remark.unchecked).cloned());
                left.errors.extend(skipped);
            }
        } else if walk(path, &mut left, visit) == 0 {
            let skipped = &left.skipped[skipped_before..];
            let hint = skipped
                .iter()
                .find(|remark| remark.is_other_target)
                .map(|remark| format!("; {}: {}", remark.source, remark.message));
            let message = format!(
                "the folder holds no OpenCL SPIR-V ({} skipped){}",
                count(skipped.len(), "file"),
                hint.unwrap_or_default()
            );
            let unchecked = skipped.iter().any(|remark| remark.unchecked);
            left.errors.push(Remark { unchecked, ..Remark::new(path.to_string_lossy(), message) });
        }
    }
    left
}

/// Returns how many modules were visited.
fn scan(source: Source, left: &mut Leftovers, visit: &mut dyn FnMut(String, Found)) -> usize {
    let mut visited: usize = 0;
    survey(source, |name, found| match found {
        Err(error) if error.holds_no_spirv() && error.kind() == ErrorKind::NotSupported => {
            left.notes.push(Remark::new(name, summary_of(&error)))
        }
        Err(error) if error.holds_no_spirv() => {
            let message = summary_of(&error);
            let should_be_ours = is_named_spirv(&name) && !message.contains("Vulkan");
            left.skipped.push(Remark {
                unchecked: is_unchecked(&error) || should_be_ours || message.contains("thin archive"),
                is_other_target: error.kind() == ErrorKind::NoBinaryForGpu,
                ..Remark::new(name, message)
            });
        }
        Err(error) if error.kind() == ErrorKind::FileNotFound => {
            left.errors.push(Remark::new(name, summary_of(&error)))
        }
        found => {
            visited += 1;
            visit(name, found);
        }
    });
    visited
}

/// Scans a folder, following links. A file with several names, like `libfoo.so.1`, is read once.
fn walk(folder: &Path, left: &mut Leftovers, visit: &mut dyn FnMut(String, Found)) -> usize {
    let mut seen: HashSet<(u64, u64)> = HashSet::new();
    let real_files_first = |a: &walkdir::DirEntry, b: &walkdir::DirEntry| {
        (a.path_is_symlink(), a.file_name()).cmp(&(b.path_is_symlink(), b.file_name()))
    };
    let entries = walkdir::WalkDir::new(folder).follow_links(true).sort_by(real_files_first).into_iter();
    let mut visited: usize = 0;
    for entry in entries
        .filter_entry(|entry| entry.metadata().map_or(true, |found| seen.insert((found.dev(), found.ino()))))
    {
        match entry {
            Ok(entry) if recording::is_recording(entry.path()) => {
                visited += read_builds(entry.path(), None, left)
            }
            Ok(entry) if entry.file_type().is_file() => {
                visited += scan(Source::file(entry.path()), left, visit)
            }
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => {
                left.skipped.push(Remark::new(entry.path().to_string_lossy(), "it is not a regular file"))
            }
            Err(error) => {
                let path = error.path().unwrap_or(folder);
                match error.io_error().filter(|cause| {
                    !path.is_symlink() || cause.kind() == std::io::ErrorKind::PermissionDenied
                }) {
                    Some(cause) => left
                        .errors
                        .push(Remark::new(path.to_string_lossy(), format!("it cannot be read: {cause}"))),
                    None => left.skipped.push(Remark::new(
                        path.to_string_lossy(),
                        "it is a link that loops or leads nowhere",
                    )),
                }
            }
        }
    }
    visited
}
