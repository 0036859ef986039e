//! From the paths on the command line to modules, one at a time.

use std::collections::HashSet;
use std::ffi::CString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use spvload::unstable::program::recording::{Recorded, file::Contents, file::is_recording};
use spvload::unstable::program::{Finding, OpenClC, Shipped};
use spvload::unstable::text::escape;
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
    fn add_unreadable(&mut self, name: &str, cause: &std::io::Error) {
        self.errors.push(Remark::new(name, format!("it cannot be read: {cause}")));
    }

    fn add_opencl_c(&mut self, path: &Path, options: Option<&str>) {
        let (name, options) =
            (path.to_string_lossy(), options.and_then(|options| CString::new(options).ok()));
        match std::fs::read(path) {
            Ok(text) => {
                let source = OpenClC { text, headers: Vec::new(), options };
                self.builds.push((name.into_owned(), Recorded::of_build(&source, None)));
            }
            Err(cause) => self.add_unreadable(&name, &cause),
        }
    }

    fn add_recording(&mut self, name: &str, contents: std::io::Result<Contents>) {
        let Contents { builds, is_damaged, is_cut_short } = match contents {
            Ok(contents) => contents,
            Err(cause) => return self.add_unreadable(name, &cause),
        };
        if is_damaged {
            let sound = count(builds.len(), "build");
            let message = format!(
                "the recording is damaged, and only {sound} could be used; delete it, and record again"
            );
            self.errors.push(Remark::new(name, message));
        } else if builds.is_empty() {
            self.errors
                .push(Remark::new(name, "the recording holds no builds; record a run that makes some"));
        }
        if is_cut_short {
            let message = "the recording is cut short, so builds may be missing; record into it again, or copy it again";
            self.skipped.push(Remark { unchecked: true, ..Remark::new(name, message) });
        }
        self.builds
            .extend(builds.into_iter().zip(1..).map(|(build, number)| (format!("{name}#{number}"), build)));
    }

    /// Applies `--strict`: code that could not be checked gives the status `Unable`, and is not
    /// counted as bad input.
    pub fn apply_strict(&mut self) -> Status {
        self.errors.retain(|remark| !remark.unchecked);
        if self.skipped.iter().any(|remark| remark.unchecked) { Status::Unable } else { Status::Passed }
    }

    /// For a command that has no report to name them in.
    pub fn warn_of_unchecked(&self) {
        let is_error_too = |remark: &Remark| self.errors.iter().any(|error| error.source == remark.source);
        for remark in self.skipped.iter().filter(|remark| remark.unchecked && !is_error_too(remark)) {
            log::warn!("{}", escape(&format!("{}: {}", remark.source, remark.message)));
        }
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

/// In a folder, a `.cl` file does not count, since it may need options that are not known.
fn is_opencl_c(path: &Path) -> bool {
    path.is_file() && path.extension().is_some_and(|extension| extension == "cl")
}

/// Whether it is a file that may hold OpenCL C.
pub fn may_be_source(path: &Path) -> bool {
    is_opencl_c(path) || is_recording(path)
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
        if is_opencl_c(path) {
            left.add_opencl_c(path, options);
        } else if is_recording(path) {
            left.add_recording(&path.to_string_lossy(), Contents::of_file(path));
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

/// Returns how many modules and recordings were found.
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
            match found {
                Ok(Finding::Module(module)) => visit(name, Ok(*module)),
                Ok(Finding::Recording(bytes)) => left.add_recording(&name, Contents::of_bytes(&bytes)),
                Err(error) => visit(name, Err(error)),
            }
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
            Ok(entry) if is_recording(entry.path()) => {
                left.add_recording(&entry.path().to_string_lossy(), Contents::of_file(entry.path()));
                visited += 1;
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
                    Some(cause) => left.add_unreadable(&path.to_string_lossy(), cause),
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
