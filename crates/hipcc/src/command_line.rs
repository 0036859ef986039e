//! Sorts a command line into options and inputs. Unknown options are passed on to clang.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// These options take the next word as their value, even if it looks like a file to compile.
const OPTIONS_WITH_VALUE: &str = "-include -imacros -isystem -iquote -idirafter -isysroot --sysroot -target -MF -MT -MQ \
    -MJ -I -D -U -B -T -u -z -mllvm -Xclang -Xlinker -Xassembler -Xpreprocessor -Xarch_device -Xarch_host -rpath";
const STOP_BEFORE_LINKING: &str =
    "-c -S -E -M -MM -fsyntax-only --offload-device-only --cuda-device-only --emit-static-lib";
const HIP_EXTENSIONS: &str = "hip cu cpp cc cxx";
/// `-l` options for these ROCm libraries are dropped, because `libspvload_hip` has their functions.
const REPLACED_LIBRARIES: &str = "amdhip64 hiprtc";

#[derive(Clone)]
pub enum Word {
    Option(OsString),
    /// A file, with the language that `-x` gives it.
    Input(PathBuf, OsString),
    /// From `-l`.
    Library(OsString),
}

impl Word {
    pub fn hip_source(&self) -> Option<&Path> {
        match self {
            Self::Input(path, language) if language == "hip" => Some(path),
            _ => None,
        }
    }

    pub fn for_clang(&self) -> Vec<OsString> {
        match self {
            // A response file may name objects, which must not get the language of the file before.
            Self::Option(option) if option.as_bytes().starts_with(b"@") => {
                vec!["-Wno-unused-command-line-argument".into(), "-xnone".into(), option.clone()]
            }
            Self::Option(option) => vec![option.clone()],
            Self::Input(path, language) => vec!["-x".into(), language.clone(), path.into()],
            Self::Library(name) => vec!["-l".into(), name.clone()],
        }
    }
}

#[derive(Default)]
pub struct CommandLine {
    /// The words in their original order, which matters to the linker.
    pub words: Vec<Word>,
    pub output: Option<OsString>,
    pub library_folders: Vec<PathBuf>,
    pub is_relocatable: bool,
    pub wants_debug_info: bool,
    stops_early: bool,
}

fn is_among(word: impl AsRef<OsStr>, list: &str) -> bool {
    list.split_whitespace().any(|listed| word.as_ref() == listed)
}

impl CommandLine {
    pub fn parse(arguments: &[OsString]) -> Result<Self> {
        let mut line = Self::default();
        let mut language = OsString::from("none");
        let mut rest = arguments.iter();
        while let Some(word) = rest.next() {
            let text = word.to_string_lossy();
            let mut next = || rest.next().cloned().with_context(|| format!("{text} needs a value"));
            let mut value = || match &word.as_bytes()[2..] {
                [] => next(),
                joined => Ok(OsStr::from_bytes(joined).to_owned()),
            };
            match text.get(..2).unwrap_or_default() {
                "-o" => line.output = Some(value()?),
                "-x" => language = value()?,
                "-l" => line.words.extend(
                    Some(value()?).filter(|name| !is_among(name, REPLACED_LIBRARIES)).map(Word::Library),
                ),
                "-L" => line.library_folders.push(value()?.into()),
                _ if is_among(word, OPTIONS_WITH_VALUE) => {
                    line.words.extend([word.clone(), next()?].map(Word::Option))
                }
                _ if text.starts_with('-') && text != "-" => line.add_option(word),
                // A word that names no file may be the value of an unknown option. If it is not,
                // clang reports it.
                _ if text != "-" && !Path::new(word).exists() => line.words.push(Word::Option(word.clone())),
                _ => line.add_input(word.into(), &language),
            }
        }
        Ok(line)
    }

    fn add_option(&mut self, option: &OsStr) {
        let text = option.to_string_lossy();
        match text.split('=').next().unwrap_or_default() {
            // The target is always SPIR-V, so the options that choose an AMD target are dropped.
            "--offload" | "--offload-arch" | "--amdgpu-target" | "-munsafe-fp-atomics" | "--hip-link" => {}
            "-fgpu-rdc" => self.is_relocatable = true,
            "-fno-gpu-rdc" => self.is_relocatable = false,
            "--genco" => {
                for meant in ["--offload-device-only", "--gpu-bundle-output", "-c"] {
                    self.add_option(OsStr::new(meant));
                }
            }
            _ => {
                self.stops_early |= is_among(option, STOP_BEFORE_LINKING);
                if is_among(option, "-g -g0 -g1 -g2 -g3 -ggdb -ggdb3") || text.starts_with("-gdwarf") {
                    self.wants_debug_info = text != "-g0";
                }
                self.words.push(Word::Option(option.to_owned()));
            }
        }
    }

    fn add_input(&mut self, path: PathBuf, given_language: &OsStr) {
        let extension = path.extension().unwrap_or_default();
        let is_shared_library = path.file_name().unwrap_or_default().to_string_lossy().contains(".so.");
        let language = if given_language == "c" && !is_among(extension, "o a so") && !is_shared_library
            || given_language == "none" && extension == "c"
        {
            OsStr::new("c")
        } else if is_among(extension, HIP_EXTENSIONS) {
            OsStr::new("hip")
        } else if is_among(extension, "o a so") || is_shared_library {
            OsStr::new("none")
        } else if is_among(given_language, "cu cuda") {
            OsStr::new("hip")
        } else {
            given_language
        };
        self.words.push(Word::Input(path, language.to_owned()));
    }

    pub fn options(&self) -> impl Iterator<Item = &OsString> {
        self.words.iter().filter_map(|word| match word {
            Word::Option(option) => Some(option),
            _ => None,
        })
    }

    pub fn links(&self) -> bool {
        let is_input = |word: &Word| match word {
            Word::Option(option) => option.as_bytes().starts_with(b"@"),
            _ => true,
        };
        !self.stops_early && self.words.iter().any(is_input)
    }
}
