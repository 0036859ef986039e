//! Finds drivers that are installed and cannot be loaded. An ICD loader passes over those in
//! silence, so they look as if they were not installed.

use std::fmt;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};
use serde::{Deserialize, Serialize};

use super::api::dlerror_text;

const USUAL_FOLDER: &str = "/etc/OpenCL/vendors";

/// A driver whose library does not load.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unloadable {
    /// The `.icd` file that names it, or the variable that does.
    pub named_in: String,
    /// The dynamic linker's error message.
    pub reason: String,
}

impl fmt::Display for Unloadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the driver in {} cannot be loaded: {}", self.named_in, self.reason)
    }
}

/// Opens each library that an ICD loader would open, and reports those that fail.
pub fn unloadable_drivers() -> Vec<Unloadable> {
    let mut libraries: Vec<(String, String)> = Vec::new();
    let mut unloadable: Vec<Unloadable> = Vec::new();
    let listed = std::env::var("OCL_ICD_FILENAMES").unwrap_or_default();
    for library in listed.split(':').filter(|library| !library.is_empty()) {
        libraries.push(("OCL_ICD_FILENAMES".to_owned(), library.to_owned()));
    }
    let setting = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let usual = setting("OPENCL_VENDOR_PATH").unwrap_or_else(|| USUAL_FOLDER.into());
    // This variable may name a folder, one `.icd` file or a library.
    let files = match setting("OCL_ICD_VENDORS") {
        None => icd_files_in(&usual),
        Some(folder) if folder.is_dir() => icd_files_in(&folder),
        Some(file) if is_icd_file(&file) && usual.join(&file).exists() => vec![usual.join(file)],
        Some(file) if is_icd_file(&file) => vec![file],
        Some(library) => {
            libraries.push(("OCL_ICD_VENDORS".to_owned(), library.to_string_lossy().into_owned()));
            Vec::new()
        }
    };
    for file in files {
        let named_in = file.to_string_lossy().into_owned();
        match std::fs::read_to_string(&file) {
            Ok(text) => libraries.push((named_in, text.trim_end_matches('\n').to_owned())),
            Err(error) => unloadable.push(Unloadable { named_in, reason: error.to_string() }),
        }
    }
    for (named_in, library) in libraries {
        if let Err(reason) = open(&library) {
            unloadable.push(Unloadable { named_in, reason });
        }
    }
    unloadable
}

fn open(library: &str) -> Result<(), String> {
    if library.is_empty() {
        return Err("the file is empty".to_owned());
    }
    // SAFETY: this runs the initialisers of a library that the ICD loader opens too.
    let opened = unsafe { Library::open(Some(library), RTLD_LAZY | RTLD_LOCAL) };
    // A driver may have started threads, so it is never closed.
    opened.map(std::mem::forget).map_err(|error| dlerror_text(&error))
}

fn is_icd_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "icd")
}

fn icd_files_in(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(folder) else { return Vec::new() };
    let mut files: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|path| is_icd_file(path));
    files.sort();
    files
}
