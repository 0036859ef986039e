//! Where a module's bytes come from, and what goes with them.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::container::{self, Input, Problem};
use crate::spirv::{MAX_MODULE_SIZE, ScanError, Spirv};
use crate::{Error, ErrorKind, Result};

type Reader = Box<dyn FnOnce() -> Result<Vec<u8>> + Send>;

enum Bytes {
    Memory(Vec<u8>),
    File(PathBuf),
    Deferred(Reader),
}

/// SPIR-V, an offload bundle, an ELF file or an archive, recognised by its content.
#[must_use]
pub struct Source {
    bytes: Bytes,
    pub(super) name: String,
    pub(super) expected: Vec<String>,
    pub(super) libraries: Vec<Source>,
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
        Self::new(Bytes::Deferred(Box::new(read)), "module".to_owned())
    }

    /// A stream of up to 1 GiB, such as standard input.
    pub fn stream(stream: impl Read + Send + 'static) -> Self {
        Self::deferred(|| read_stream(stream).map_err(unreadable))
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
    pub fn scan(self, mut visit: impl FnMut(String, Result<Spirv<'static>>)) {
        self.find(&mut |name, found| {
            let scanned =
                found.and_then(|bytes| Spirv::parse(bytes).map_err(|error| refused(error).about(&name)));
            visit(name, scanned);
        });
    }

    fn find(self, visit: &mut dyn FnMut(String, Result<Vec<u8>>)) {
        let mut report = |place: &str, found: Result<Vec<u8>>| {
            let name = format!("{}{place}", self.name);
            let found = found.map_err(|error| error.about(&name));
            visit(name, found);
        };
        let bytes = match self.bytes {
            Bytes::Memory(bytes) => Ok(bytes),
            Bytes::Deferred(read) => read(),
            Bytes::File(path) => match open(&path) {
                Ok(Opened::Regular(file)) => {
                    return container::find_modules(&file, &mut |place, found| {
                        report(&place, found.map_err(Error::from))
                    });
                }
                Ok(Opened::Pipe(pipe)) => read_stream(pipe).map_err(unreadable),
                Err(error) => Err(unreadable(error)),
            },
        };
        match bytes {
            Ok(bytes) if !crate::spirv::has_magic(&bytes) => {
                container::find_modules(&bytes.as_slice(), &mut |place, found| {
                    report(&place, found.map_err(Error::from))
                });
            }
            bare => report("", bare),
        }
    }

    /// Every module, or else the first error. Bundles for other targets do not count, unless
    /// there is nothing else.
    pub(super) fn modules(self) -> Result<Vec<(String, Spirv<'static>)>> {
        let mut modules: Vec<(String, Spirv<'static>)> = Vec::new();
        let (mut damage, mut foreign): (Option<Error>, Option<Error>) = (None, None);
        self.scan(|name, found| match found {
            Ok(module) => modules.push((name, module)),
            Err(error) if error.holds_no_spirv() => drop(foreign.get_or_insert(error)),
            Err(error) => drop(damage.get_or_insert(error)),
        });
        damage.or(foreign.filter(|_| modules.is_empty())).map_or(Ok(modules), Err)
    }

    /// One source for each module, each with this one's libraries and options.
    pub(super) fn split(mut self) -> Vec<Result<Self>> {
        let libraries: Result<Vec<Vec<(String, Spirv<'_>)>>> =
            self.libraries.drain(..).map(Self::modules).collect();
        let libraries = match libraries {
            Ok(libraries) => libraries,
            Err(error) => return vec![Err(error)],
        };
        let (options, expected, expose_variables) =
            (self.options.clone(), self.expected.clone(), self.expose_variables);
        let mut parts: Vec<Result<Self>> = Vec::new();
        self.find(&mut |name, found| {
            let libraries = libraries
                .iter()
                .flatten()
                .map(|(name, spirv)| Self::bytes(spirv.bytes()).named(name))
                .collect();
            let (options, expected) = (options.clone(), expected.clone());
            parts.push(found.map(|bytes| Self {
                bytes: Bytes::Memory(bytes),
                name,
                expected,
                libraries,
                options,
                expose_variables,
            }));
        });
        parts
    }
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

struct RegularFile(File, u64);

impl Input for RegularFile {
    fn length(&self) -> u64 {
        self.1
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }
}

enum Opened {
    Regular(RegularFile),
    Pipe(File),
}

fn open(path: &Path) -> io::Result<Opened> {
    // Without O_NONBLOCK, opening a FIFO that nobody writes to would never return.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let found = file.metadata()?;
    if found.is_file() {
        Ok(Opened::Regular(RegularFile(file, found.len())))
    } else if found.file_type().is_fifo() {
        rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::empty())?;
        Ok(Opened::Pipe(file))
    } else {
        Err(io::Error::other(if found.is_dir() { "it is a folder" } else { "it is a device, not a file" }))
    }
}

fn read_stream(mut stream: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes: Vec<u8> = Vec::new();
    stream.by_ref().take(4096).read_to_end(&mut bytes)?;
    if container::is_recognised(&bytes) {
        stream.take(MAX_MODULE_SIZE).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > MAX_MODULE_SIZE {
        return Err(io::Error::other("a stream is limited to 1 GiB, so save it to a file"));
    }
    Ok(bytes)
}

fn unreadable(cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::FileNotFound, format!("it cannot be read: {cause}"))
}

fn refused(error: ScanError) -> Error {
    match error {
        ScanError::NotOpenCl(_) => Error::no_spirv(ErrorKind::InvalidImage, error),
        _ => Error::new(ErrorKind::InvalidImage, error),
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        match problem {
            Problem::Foreign(_) => Self::no_spirv(ErrorKind::InvalidImage, problem),
            Problem::OtherTargets(_) => Self::no_spirv(ErrorKind::NoBinaryForGpu, problem),
            Problem::Damaged(_) | Problem::OverLimit(_) => Self::new(ErrorKind::InvalidImage, problem),
            Problem::Unreadable(cause) => unreadable(cause),
        }
    }
}
