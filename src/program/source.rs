//! Where a module's bytes come from, and what goes with them.

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::file::{Opened, open, read_stream};
use super::shipped::{Finding, Shipped};
use crate::container::{self, Input, Module, Problem, Scope};
use crate::error::{Cause, Diagnosis, Error, ErrorKind, Passing, Result};
use crate::spirv::{self, MAX_MODULE_SIZE, ScanError, Spirv};

type Reader = Box<dyn FnMut() -> Result<Vec<u8>> + Send>;

/// A scanned module, with a name such as `libfoo.so#2`.
pub(super) type NamedModule = (String, Spirv<'static>);

const LONGEST_PATH: usize = 4096;

enum Bytes {
    Memory(Vec<u8>),
    File(PathBuf),
    Deferred(Reader),
    /// What a reader or a pipe gave.
    Copied(Vec<u8>),
    Scanned(Vec<NamedModule>),
}

/// SPIR-V, an offload bundle, an ELF file or an archive, recognised by its content.
#[must_use]
pub struct Source {
    bytes: Bytes,
    pub(crate) name: String,
    pub(crate) expected: Vec<String>,
    libraries: Vec<Source>,
    pub(super) options: String,
    pub(super) expose_variables: bool,
}

impl Source {
    fn new(bytes: Bytes, name: String) -> Self {
        Self {
            bytes,
            name,
            expected: Vec::new(),
            libraries: Vec::new(),
            options: String::new(),
            expose_variables: false,
        }
    }

    /// Bytes in memory.
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(Bytes::Memory(bytes.into()), "module".to_owned())
    }

    /// A file, of which only the parts that hold device code are read.
    pub fn file(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        Self::new(Bytes::File(path.to_owned()), path.to_string_lossy().into_owned())
    }

    /// Bytes that `read` gives when the module is first used.
    pub fn deferred(read: impl FnOnce() -> Result<Vec<u8>> + Send + 'static) -> Self {
        let mut read = Some(read);
        Self::retried(move || match read.take() {
            Some(read) => read(),
            None => Err(Error::new(
                ErrorKind::FileNotFound,
                "it could not be read at its first use; load it again",
            )),
        })
    }

    /// Like [`deferred`](Self::deferred), but after [`OutOfMemory`](ErrorKind::OutOfMemory) or
    /// [`NotInitialized`](ErrorKind::NotInitialized), `read` is called again at the next use.
    pub fn retried(read: impl FnMut() -> Result<Vec<u8>> + Send + 'static) -> Self {
        Self::new(Bytes::Deferred(Box::new(read)), "module".to_owned())
    }

    /// A stream of up to 1 GiB, such as standard input.
    pub fn stream(stream: impl Read + Send + 'static) -> Self {
        Self::deferred(|| read_stream(stream).map_err(|error| not_read(&error)))
    }

    /// The name in errors and logs.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// A kernel that the host relies on. If the module lacks it, the whole module fails.
    pub fn expect(mut self, kernel: impl Into<String>) -> Self {
        self.expected.push(kernel.into());
        self
    }

    /// Links in every module of `library`. The first definition of a name wins.
    pub fn link(mut self, library: impl Into<Source>) -> Self {
        self.libraries.push(library.into());
        self
    }

    /// Driver options for this module, after the loader's.
    pub fn build_options(self, options: impl Into<String>) -> Self {
        Self { options: options.into(), ..self }
    }

    /// Makes program-scope variables reachable through [`Module::variable`](crate::Module::variable).
    /// Modules from a HIP compiler do not need this.
    pub fn expose_variables(self) -> Self {
        Self { expose_variables: true, ..self }
    }

    /// Scans the modules one at a time, without a loader or a driver. `visit` gets a name such as
    /// `libfoo.so#2` with each module or error, and is called at least once.
    pub fn scan(mut self, mut visit: impl FnMut(String, Result<Spirv<'static>>)) {
        self.find_loadable(&mut visit);
    }

    pub(crate) fn survey(mut self, mut visit: impl FnMut(String, Result<Finding>)) {
        self.find(Scope::Shipped, &mut visit);
    }

    /// Calls the host's readers, after which nothing here points into the host's memory.
    pub(crate) fn copy_from_host(&mut self) -> Result<()> {
        if let Bytes::Deferred(read) = &mut self.bytes {
            self.bytes = Bytes::Copied(read().map_err(|error| error.about(&self.name))?);
        }
        self.libraries.iter_mut().try_for_each(Self::copy_from_host)
    }

    fn find_loadable(&mut self, visit: &mut dyn FnMut(String, Result<Spirv<'static>>)) {
        self.find(Scope::Loadable, &mut |name, found| {
            let module = found.and_then(|found| match found {
                Finding::Module(module) => Ok(module.spirv),
                Finding::Recording(_) => {
                    let message = "this is a recording of builds, not a module; give it to spvload verify";
                    Err(Error::no_spirv(ErrorKind::InvalidImage, message).about(&name))
                }
            });
            visit(name, module);
        });
    }

    /// A source that failed for a passing reason can be searched again.
    fn find(&mut self, scope: Scope, visit: &mut dyn FnMut(String, Result<Finding>)) {
        let mut report = |place: &str, found: Result<Module>| {
            let name = format!("{}{place}", self.name);
            let scanned = found.and_then(|Module { bytes, sycl }| {
                if container::is_recording(&bytes) {
                    return Ok(Finding::Recording(bytes));
                }
                Ok(Finding::Module(Box::new(Shipped::new(Spirv::parse(bytes).map_err(refused)?, sycl)?)))
            });
            let scanned = scanned.map_err(|error| error.about(&name));
            visit(name, scanned);
        };
        let mut search = |input: &dyn Input| {
            container::find_modules(input, scope, &mut |place, found| {
                report(&place, found.map_err(Error::from))
            });
        };
        let read = match &mut self.bytes {
            Bytes::Scanned(modules) => {
                return modules
                    .drain(..)
                    .for_each(|(name, module)| visit(name, Ok(Finding::Module(Box::new(module.into())))));
            }
            Bytes::Memory(bytes) if looks_like_a_path(bytes) => Err(path_given_as_bytes(bytes)),
            Bytes::Memory(bytes) | Bytes::Copied(bytes) if spirv::has_magic(bytes) => {
                return report("", Ok(Module { bytes: std::mem::take(bytes), sycl: None }));
            }
            Bytes::Memory(bytes) | Bytes::Copied(bytes) => return search(&bytes.as_slice()),
            Bytes::Deferred(read) => read(),
            Bytes::File(path) => match open(path) {
                Ok(Opened::Regular(file)) => return search(&file),
                Ok(Opened::Pipe(pipe)) => read_stream(pipe).map_err(|error| not_read(&error)),
                Err(error) => Err(not_read(&error)),
            },
        };
        match read {
            Ok(bytes) => {
                self.bytes = Bytes::Copied(bytes);
                self.find(scope, visit);
            }
            Err(error) => report("", Err(error)),
        }
    }

    /// Every module, or else the first error. Bundles for other targets do not count, unless
    /// there is nothing else.
    fn take_modules(&mut self) -> Result<Vec<NamedModule>> {
        let mut modules: Vec<NamedModule> = Vec::new();
        let (mut damage, mut foreign): (Option<Error>, Option<Error>) = (None, None);
        self.find_loadable(&mut |name, found| match found {
            Ok(module) => modules.push((name, module)),
            Err(error) if error.holds_no_spirv() => foreign = foreign.take().or(Some(error)),
            Err(error) => damage = damage.take().or(Some(error)),
        });
        match (damage, foreign) {
            (Some(error), _) => Err(error),
            (None, Some(error)) if modules.is_empty() => Err(error),
            _ => Ok(modules),
        }
    }

    /// Scans the modules and keeps them, so that a later failure does not lose them.
    fn scan_in_place(&mut self) -> Result<()> {
        self.bytes = Bytes::Scanned(self.take_modules()?);
        Ok(())
    }

    fn take_libraries(&mut self) -> Result<Vec<NamedModule>> {
        self.libraries.iter_mut().try_for_each(Self::scan_in_place)?;
        let mut libraries: Vec<NamedModule> = Vec::new();
        for library in &mut self.libraries {
            libraries.extend(library.take_modules()?);
        }
        Ok(libraries)
    }

    pub(super) fn take_modules_and_libraries(&mut self) -> Result<(Vec<NamedModule>, Vec<NamedModule>)> {
        self.scan_in_place()?;
        let libraries = self.take_libraries()?;
        Ok((self.take_modules()?, libraries))
    }

    /// One source for each module, each with this one's libraries and options.
    pub(crate) fn split(mut self) -> Vec<Result<Self>> {
        let libraries = match self.take_libraries() {
            Ok(libraries) => libraries,
            Err(error) => return vec![Err(error)],
        };
        let mut found: Vec<Result<NamedModule>> = Vec::new();
        self.find_loadable(&mut |name, module| found.push(module.map(|module| (name, module))));
        let part = |(name, module): NamedModule| Self {
            bytes: Bytes::Scanned(vec![(name.clone(), module)]),
            name,
            expected: self.expected.clone(),
            libraries: libraries
                .iter()
                .map(|(name, library)| Self::bytes(library.bytes()).named(name))
                .collect(),
            options: self.options.clone(),
            expose_variables: self.expose_variables,
        };
        found.into_iter().map(|module| module.map(part)).collect()
    }
}

/// `loader.load("k.spv")` compiles, since a string is bytes too.
fn looks_like_a_path(bytes: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(&bytes[..bytes.len().min(LONGEST_PATH + 1)]) else { return false };
    let is_one_line = (1..=LONGEST_PATH).contains(&text.len()) && !text.contains(char::is_control);
    is_one_line && !text.contains(['{', ';']) && !container::is_recognised(bytes)
}

fn path_given_as_bytes(path: &[u8]) -> Error {
    let path = String::from_utf8_lossy(path);
    let message = format!("its bytes are the text {path:?}, not a module; to read a file, use load_file");
    Error::no_spirv(ErrorKind::InvalidImage, message)
}

impl From<Vec<u8>> for Source {
    fn from(bytes: Vec<u8>) -> Self {
        Self::bytes(bytes)
    }
}

impl<T: AsRef<[u8]> + ?Sized> From<&T> for Source {
    fn from(bytes: &T) -> Self {
        Self::bytes(bytes.as_ref())
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("name", &self.name).finish_non_exhaustive()
    }
}

/// The length of the module or bundle that `read` gives, found without asking for a byte past it.
pub fn image_length(read: &dyn Fn(u64, &mut [u8])) -> Result<u64> {
    struct Endless<'a>(&'a dyn Fn(u64, &mut [u8]));
    impl Input for Endless<'_> {
        fn length(&self) -> u64 {
            4 * MAX_MODULE_SIZE
        }

        fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
            (self.0)(offset, buffer);
            Ok(())
        }
    }
    Ok(container::image_length(&Endless(read))?)
}

fn unreadable(cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::FileNotFound, format!("it cannot be read: {cause}"))
}

fn not_read(cause: &io::Error) -> Error {
    match Passing::of(cause) {
        Some(passing) => unreadable(cause).due_to(passing),
        None => unreadable(cause),
    }
}

pub(super) fn refused(error: ScanError) -> Error {
    match error {
        ScanError::NotOpenCl(_) => Error::no_spirv(ErrorKind::InvalidImage, error),
        _ => Error::new(ErrorKind::InvalidImage, error),
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        match problem {
            Problem::Foreign(_) => Self::no_spirv(ErrorKind::InvalidImage, problem),
            Problem::Unchecked(_) => Self::unchecked(problem),
            Problem::Stripped => Self::no_spirv(ErrorKind::NotSupported, problem),
            Problem::LacksKernels(missing) => {
                Self::diagnosed(Diagnosis { missing, ..Diagnosis::new(Cause::NotInModule, "") })
            }
            Problem::OtherTargets(_) => Self::no_spirv(ErrorKind::NoBinaryForGpu, problem),
            Problem::Damaged(_) | Problem::OverLimit(_) => Self::new(ErrorKind::InvalidImage, problem),
            Problem::Unreadable(cause) => unreadable(cause),
            Problem::NoMemory => Self::new(ErrorKind::OutOfMemory, problem),
        }
    }
}
