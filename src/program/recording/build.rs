//! One build or link, with all that it read. Its JSON is a stored format, which `docs/recording.md` describes.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Error, ErrorKind, Result};
use crate::program::opencl_c::{OpenClC, Reading};
use crate::program::prepared::Prepared;
use crate::spirv::Spirv;
use crate::text::hex;

/// The files are given by their names in [`Recorded::files`].
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Step {
    /// The modules have the values of their specialisation constants in them.
    Spirv {
        modules: Vec<String>,
        options: String,
    },
    Build {
        unit: Unit,
    },
    /// Each unit is compiled, and then all are linked.
    Link {
        units: Vec<Unit>,
        options: Option<String>,
    },
}

/// One text of OpenCL C.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unit {
    pub text: String,
    pub options: Option<String>,
    /// The headers that were passed to `clCompileProgram`, each after its name.
    pub given: Vec<(String, String)>,
    /// The working folder.
    pub folder: PathBuf,
    /// The headers that it may have read from disk, each after its path.
    pub headers: Vec<(PathBuf, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Recorded {
    pub step: Step,
    /// How long it took, so that the longest can be replayed first.
    pub seconds: f64,
    /// Whether the program may ask for the binary, so that a replay must not build it in parts.
    #[serde(default)]
    pub whole: bool,
    #[serde(skip)]
    pub files: BTreeMap<String, Arc<[u8]>>,
}

pub(super) fn name_for(bytes: &[u8], folder: &str, extension: &str) -> String {
    format!("{folder}/{}.{extension}", hex(Sha256::digest(bytes)))
}

fn keep(files: &mut BTreeMap<String, Arc<[u8]>>, bytes: &[u8], extension: &str) -> String {
    let name = name_for(bytes, "files", extension);
    files.entry(name.clone()).or_insert_with(|| bytes.into());
    name
}

fn text_of(options: Option<&CStr>) -> Option<String> {
    options.map(|options| options.to_string_lossy().into_owned())
}

impl Unit {
    fn new(source: &OpenClC, reading: Option<&Reading>, files: &mut BTreeMap<String, Arc<[u8]>>) -> Self {
        // Drivers give a program's text with a NUL at its end.
        let mut keep_text =
            |text: &[u8], extension: &str| keep(files, text.strip_suffix(b"\0").unwrap_or(text), extension);
        let text = keep_text(&source.text, "cl");
        let given = source
            .headers
            .iter()
            .map(|(name, header)| (String::from_utf8_lossy(name).into_owned(), keep_text(header, "h")));
        let given: Vec<(String, String)> = given.collect();
        let lossy = |path: &PathBuf| PathBuf::from(path.to_string_lossy().into_owned());
        let on_disk = reading.iter().flat_map(|reading| reading.headers.iter());
        Self {
            text,
            options: text_of(source.options.as_deref()),
            given,
            folder: lossy(&std::env::current_dir().unwrap_or_default()),
            headers: on_disk.map(|(path, header)| (lossy(path), keep(files, header, "h"))).collect(),
        }
    }
}

impl Recorded {
    pub fn of_spirv(modules: &[Arc<Spirv<'static>>], options: &str) -> Self {
        let mut files = BTreeMap::new();
        let modules = modules.iter().map(|module| keep(&mut files, module.bytes(), "spv")).collect();
        Self { step: Step::Spirv { modules, options: options.to_owned() }, seconds: 0.0, whole: false, files }
    }

    /// Without a reading, it counts on the headers that are on disk when it is replayed.
    pub fn of_build(source: &OpenClC, reading: Option<&Reading>) -> Self {
        let mut files = BTreeMap::new();
        Self {
            step: Step::Build { unit: Unit::new(source, reading, &mut files) },
            seconds: 0.0,
            whole: false,
            files,
        }
    }

    pub fn of_link(objects: &[(&OpenClC, &Reading)], options: Option<&CStr>) -> Self {
        let mut files = BTreeMap::new();
        let units =
            objects.iter().map(|(source, reading)| Unit::new(source, Some(reading), &mut files)).collect();
        Self { step: Step::Link { units, options: text_of(options) }, seconds: 0.0, whole: false, files }
    }

    /// Whether it should replace an earlier record of the same step. That one may have been timed
    /// on a cache hit, or made by a program that never asks for binaries.
    pub fn tells_more_than(&self, earlier: &Self) -> bool {
        const NOISE: f64 = 0.1;
        self.whole && !earlier.whole || self.seconds > 2.0 * earlier.seconds + NOISE
    }

    /// SPIR-V has none.
    pub fn units(&self) -> &[Unit] {
        match &self.step {
            Step::Spirv { .. } => &[],
            Step::Build { unit } => std::slice::from_ref(unit),
            Step::Link { units, .. } => units,
        }
    }

    /// The names of all the files that it needs.
    pub fn names(&self) -> Vec<&String> {
        let mut names: Vec<&String> = Vec::new();
        if let Step::Spirv { modules, .. } = &self.step {
            names.extend(modules);
        }
        for unit in self.units() {
            names.push(&unit.text);
            names.extend(
                unit.given.iter().map(|(_, name)| name).chain(unit.headers.iter().map(|(_, name)| name)),
            );
        }
        names
    }

    pub fn file(&self, name: &str) -> &[u8] {
        self.files.get(name).map_or(&[], |bytes| bytes)
    }

    pub(super) fn modules(&self) -> Result<Vec<Arc<Spirv<'static>>>> {
        let Step::Spirv { modules, .. } = &self.step else { return Ok(Vec::new()) };
        let parse = |name: &String| {
            Spirv::parse(self.file(name).to_vec()).map_err(|why| Error::new(ErrorKind::InvalidImage, why))
        };
        modules.iter().map(|name| parse(name).map(Arc::new)).collect()
    }

    /// Its modules as one. OpenCL C has none.
    pub fn linked(&self) -> Result<Option<Spirv<'static>>> {
        let modules = self.modules()?;
        let Some((first, libraries)) = modules.split_first() else { return Ok(None) };
        let linked = Prepared::unchanged(String::new(), first.clone(), libraries, String::new())?.spirv;
        Spirv::parse(linked.bytes().to_vec())
            .map(Some)
            .map_err(|why| Error::new(ErrorKind::InvalidImage, why))
    }
}
