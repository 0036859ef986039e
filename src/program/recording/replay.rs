//! Makes a recorded build again. It asks the pipeline just what the layer would, so it fills the
//! very entry that the layer will look for. It changes the working folder, so only a worker calls it.

use std::ffi::CString;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use opencl3::error_codes::CL_BUILD_PROGRAM_FAILURE;
use opencl3::program::CL_PROGRAM_SOURCE;

use super::build::{Recorded, Step, Unit};
use crate::cl::{self, Program};
use crate::error::{Error, ErrorKind, Result};
use crate::program::driver_build::refused;
use crate::program::opencl_c::{OpenClC, Reading, with_folders_under};
use crate::program::{Answer, Caching, DriverCall, Input, Objects, Pipeline, Purpose, Request, Target};

pub struct Replayed {
    pub caching: Caching,
    pub kernels: Vec<String>,
}

fn unsupported(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NotSupported, format!("it cannot be built here, because {why}"))
}

/// The driver's own call, which is made only on a miss.
struct Call<'a> {
    make: &'a dyn Fn() -> Result<Program>,
    made: Option<Result<Program>>,
}

impl DriverCall for Call<'_> {
    fn result(&mut self) -> Result<cl::Borrowed<'_>, i32> {
        self.made
            .get_or_insert_with(self.make)
            .as_ref()
            .map(Program::borrow)
            .map_err(|_| CL_BUILD_PROGRAM_FAILURE)
    }

    fn forget(&mut self) {
        self.made = None;
    }
}

impl Pipeline {
    /// `scratch` is an empty folder, for the headers.
    pub fn replay(
        self: &Arc<Self>,
        build: &Recorded,
        target: &Arc<Target>,
        scratch: &Path,
    ) -> Result<Replayed> {
        let ask = |input: Input<'_>| {
            self.ask(Request { input, targets: std::slice::from_ref(target), purpose: Purpose::WarmUp })
        };
        let placed = build
            .units()
            .iter()
            .enumerate()
            .map(|(at, unit)| Placed::new(self, build, unit, target, &scratch.join(at.to_string())));
        let placed: Vec<Placed> = placed.collect::<Result<_>>()?;
        let link_options = match &build.step {
            Step::Link { options: Some(options), .. } => Some(checked(options, None)?),
            _ => None,
        };
        let make = || match (&build.step, &placed[..]) {
            (Step::Build { .. }, [only]) => only.build(target),
            (Step::Link { .. }, _) => {
                let objects: Vec<Program> =
                    placed.iter().map(|unit| unit.compile(target)).collect::<Result<_>>()?;
                Program::link(&target.context, &objects, link_options.as_deref())
                    .map_err(|(error, log)| refused(error, log))
            }
            _ => Err(unsupported("the layer would leave it to the driver; SPVLOAD_LOG=info says why")),
        };
        let mut call = Call { make: &make, made: None };
        let answer = match (&build.step, &placed[..]) {
            (Step::Spirv { options, .. }, _) => {
                checked(options, None)?;
                ask(Input::Spirv(
                    Objects {
                        modules: &build.modules()?,
                        options: Some(options),
                        kept: &[],
                        may_want_binary: if build.whole { || true } else { || false },
                    },
                    &mut call,
                ))
            }
            (Step::Build { .. }, [only]) => ask(Input::OpenClC(&only.reading, Some(&only.source), &mut call)),
            _ => {
                let readings: Vec<&Reading> = placed.iter().map(|unit| &unit.reading).collect();
                ask(Input::OpenClC(&Reading::of_link(&readings, link_options.as_deref()), None, &mut call))
            }
        }?;
        let kernels = match (&answer, call.made.transpose()?) {
            (Answer::Combined { program, .. }, _) => program.kernel_names(),
            (_, Some(program)) => program.kernel_names(),
            _ => Vec::new(),
        };
        Ok(Replayed { caching: answer.account().caching, kernels })
    }
}

/// The options, with their folders moved under `root`. Those that might make the driver write a file are refused.
fn checked(options: &str, root: Option<&Path>) -> Result<CString> {
    check_text(options)?;
    let options = with_folders_under(options, root.and_then(Path::to_str).unwrap_or_default())
        .map_err(|why| unsupported(format_args!("{why} (its options are {options:?})")))?;
    CString::new(options).map_err(|_| unsupported("its options hold a NUL"))
}

/// A recording holds text, so other bytes in a name or an option were replaced when it was made.
fn check_text(text: &str) -> Result<()> {
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(unsupported(format_args!("{text:?} was not UTF-8 when it was recorded")));
    }
    Ok(())
}

/// A unit whose headers are on disk.
struct Placed {
    folder: PathBuf,
    source: OpenClC,
    reading: Reading,
}

impl Placed {
    fn new(pipeline: &Pipeline, build: &Recorded, unit: &Unit, target: &Target, root: &Path) -> Result<Self> {
        let unwritable =
            |cause: std::io::Error| unsupported(format_args!("its headers cannot be laid out: {cause}"));
        // Where the headers are still in their places, those are used, since their paths may count.
        let is_unchanged = |(path, name): &(PathBuf, String)| {
            let (path, bytes) = (unit.folder.join(path), build.file(name));
            path.metadata().is_ok_and(|found| found.is_file() && found.len() == bytes.len() as u64)
                && std::fs::read(path).is_ok_and(|found| found == bytes)
        };
        let can_enter = std::env::set_current_dir(&unit.folder).is_ok();
        let is_in_place = unit.headers.iter().all(is_unchanged);
        unit.headers.iter().try_for_each(|(path, _)| check_text(&path.to_string_lossy()))?;
        // The working folder may be gone although the headers, with their absolute paths, are not.
        let folder = if is_in_place && can_enter {
            unit.folder.clone()
        } else {
            lay_out(build, unit, root).map_err(unwritable)?
        };
        std::env::set_current_dir(&folder).map_err(unwritable)?;

        // The key has the text as this driver gives it back.
        let text_of = |name: &str| -> Result<Vec<u8>> {
            Ok(Program::from_source(&target.context, build.file(name))?.ask(CL_PROGRAM_SOURCE)?)
        };
        let mut headers: Vec<(Vec<u8>, Vec<u8>)> = Vec::new();
        for (name, file) in &unit.given {
            check_text(name)?;
            // Drivers write these to disk, under their names.
            if !Path::new(name)
                .components()
                .all(|step| matches!(step, Component::Normal(_) | Component::CurDir))
            {
                return Err(unsupported("the name of one of its headers leads out of the driver's folder"));
            }
            headers.push((name.clone().into_bytes(), text_of(file)?));
        }
        let options = unit
            .options
            .as_deref()
            .map(|options| checked(options, (!is_in_place).then_some(root)))
            .transpose()?;
        let source = OpenClC { text: text_of(&unit.text)?, headers, options };
        Ok(Self { reading: pipeline.read(&source, target), folder, source })
    }

    /// Makes its program, and calls the driver on that with the options that the layer would pass.
    fn with_driver(
        &self,
        target: &Target,
        call: impl FnOnce(&Program, Option<&std::ffi::CStr>) -> cl::ClResult<()>,
    ) -> Result<Program> {
        std::env::set_current_dir(&self.folder).map_err(unsupported)?;
        let program = from_text(target, &self.source.text)?;
        let salted = self.reading.salted(self.source.options.as_deref());
        call(&program, salted.as_deref().or(self.source.options.as_deref()))
            .map_err(|error| refused(error, program.log()))?;
        Ok(program)
    }

    fn build(&self, target: &Target) -> Result<Program> {
        self.with_driver(target, Program::build_source)
    }

    fn compile(&self, target: &Target) -> Result<Program> {
        let header = |(name, text): &(Vec<u8>, Vec<u8>)| {
            Ok((CString::new(name.clone()).map_err(unsupported)?, from_text(target, text)?))
        };
        let headers: Vec<(CString, Program)> =
            self.source.headers.iter().map(header).collect::<Result<_>>()?;
        self.with_driver(target, |program, options| program.compile(options, &headers))
    }
}

fn from_text(target: &Target, text: &[u8]) -> cl::ClResult<Program> {
    Program::from_source(&target.context, text.strip_suffix(b"\0").unwrap_or(text))
}

/// Writes the headers under `root` as if that were `/`, and returns the working folder there.
fn lay_out(build: &Recorded, unit: &Unit, root: &Path) -> std::io::Result<PathBuf> {
    // Each folder on the way is made, since a path may step into one and back out.
    let make_folder = |path: &Path| -> std::io::Result<PathBuf> {
        let mut place = root.to_owned();
        std::fs::create_dir_all(&place)?;
        for step in path.components() {
            match step {
                Component::Normal(name) => place.push(name),
                Component::ParentDir if place != root => _ = place.pop(),
                _ => {}
            }
            std::fs::create_dir_all(&place)?;
        }
        Ok(place)
    };
    for (path, name) in &unit.headers {
        let path = unit.folder.join(path);
        if let (Some(folder), Some(file)) = (path.parent(), path.file_name()) {
            std::fs::write(make_folder(folder)?.join(file), build.file(name))?;
        }
    }
    make_folder(&unit.folder)
}
