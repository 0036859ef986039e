//! Finds SPIR-V modules in offload bundles, ELF files and archives, by content alone.
#![forbid(unsafe_code)]

mod archive;
mod bundle;
mod compressed;
mod elf;
mod window;

pub(crate) use window::Input;
use window::Window;

use crate::spirv::{self, MAX_MODULE_SIZE};

/// What may be decompressed for one file: 4 GiB.
const MAX_DECOMPRESSED: u64 = 4 << 30;
/// How deep archives may nest.
const MAX_NESTING: usize = 4;

/// Why a place holds no usable module.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("{0}")]
    Foreign(&'static str),
    #[error("the bundle has code only for {}; compile it with --offload=spirv64", .0.join(", "))]
    OtherTargets(Vec<String>),
    #[error("{0}; rebuild the file, or copy it again")]
    Damaged(String),
    #[error("{0}")]
    OverLimit(&'static str),
    #[error("{0}")]
    Unreadable(String),
    #[error("there is not enough memory to read it")]
    NoMemory,
}

const MODULE_TOO_LARGE: Problem = Problem::OverLimit("the module is over the limit of 1 GiB; split it");

type Result<T> = std::result::Result<T, Problem>;

fn damaged(cause: impl Into<String>) -> Problem {
    Problem::Damaged(cause.into())
}

/// Calls `visit` for each module or problem, with its place: nothing for a bare module, and else
/// something like `#2` or `(member.o)#1`. There is at least one call.
pub(crate) fn find_modules(input: &dyn Input, visit: &mut dyn FnMut(String, Result<Vec<u8>>)) {
    let mut search =
        Search { visit, member: String::new(), number: 0, reported: false, budget: MAX_DECOMPRESSED };
    let outcome = search.file(Window::whole(input), 0);
    match outcome {
        Err(problem) => (search.visit)(String::new(), Err(problem)),
        Ok(()) if !search.reported => (search.visit)(String::new(), Err(NO_DEVICE_CODE)),
        Ok(()) => {}
    }
}

const NO_DEVICE_CODE: Problem =
    Problem::Foreign("it holds no HIP offload bundle; compile with -x hip --offload=spirv64");

/// The length of the module or bundle that `input` starts with, found without reading past it.
pub(crate) fn image_length(input: &dyn Input) -> Result<u64> {
    let window = Window::whole(input);
    let magic = window.read(0, 4)?;
    if spirv::has_magic(&magic) {
        spirv::measure(|offset, length| window.read(offset, length as u64).unwrap_or_default())
            .ok_or(Problem::Foreign("the end of this SPIR-V cannot be told; give its length"))
    } else if magic == compressed::MAGIC {
        compressed::length(window)
    } else if bundle::MAGIC.starts_with(&magic) {
        Ok(bundle::Directory::read(&mut window.reader(), window.length)?.length)
    } else {
        Err(Problem::Foreign(
            "this is neither SPIR-V nor an offload bundle; for an ELF file, give its length",
        ))
    }
}

/// Whether a file that starts like this is worth reading on.
pub(crate) fn is_recognised(head: &[u8]) -> bool {
    Format::of(head).is_some()
}

#[derive(PartialEq)]
enum Format {
    Module,
    Bundle,
    Elf,
    Archive,
}

impl Format {
    fn of(head: &[u8]) -> Option<Self> {
        let starts = |magics: &[&[u8]]| magics.iter().any(|magic| head.starts_with(magic));
        if spirv::has_magic(head) {
            Some(Self::Module)
        } else if starts(&[bundle::MAGIC, compressed::MAGIC]) {
            Some(Self::Bundle)
        } else if starts(&[b"\x7fELF"]) {
            Some(Self::Elf)
        } else {
            starts(&[b"!<arch>\n", b"!<thin>\n"]).then_some(Self::Archive)
        }
    }
}

struct Search<'a> {
    visit: &'a mut dyn FnMut(String, Result<Vec<u8>>),
    /// The archive members that lead to the file in hand.
    member: String,
    /// How many modules that file has given so far.
    number: usize,
    reported: bool,
    budget: u64,
}

impl Search<'_> {
    fn report(&mut self, found: Result<Vec<u8>>) {
        self.number += 1;
        self.report_at(format!("{}#{}", self.member, self.number), found);
    }

    fn report_at(&mut self, place: String, found: Result<Vec<u8>>) {
        self.reported = true;
        (self.visit)(place, found);
    }

    fn file(&mut self, file: Window<'_>, depth: usize) -> Result<()> {
        let head = file.head(4096)?;
        match Format::of(&head) {
            Some(Format::Module) => self.report_at(self.member.clone(), read_module(file)),
            Some(Format::Bundle) => self.bundles(file)?,
            Some(Format::Elf) => elf::search(self, file)?,
            Some(Format::Archive) if depth < MAX_NESTING => archive::search(self, file, depth + 1)?,
            Some(Format::Archive) => {
                return Err(Problem::OverLimit("archives nest more than 4 deep; unpack them"));
            }
            None => return Err(Problem::Foreign(spirv::foreign_format(&head))),
        }
        Ok(())
    }

    /// Reports the modules of the bundle that `rest` starts with, and returns the bundle's length.
    fn bundle(&mut self, rest: Window<'_>) -> Result<u64> {
        if rest.head(4)? == compressed::MAGIC {
            compressed::search(self, rest)
        } else {
            bundle::search(self, rest)
        }
    }

    /// Reads bundles that follow one another. A magic number can occur by chance in a payload,
    /// so this steps by sizes, and tries page boundaries only to get past damage.
    fn bundles(&mut self, run: Window<'_>) -> Result<()> {
        let mut next = run.skip_zeros(0)?;
        while let Some(start) = next {
            next = match self.bundle(run.from(start)) {
                Ok(length) => run.skip_zeros(start + length)?,
                Err(problem) => {
                    self.report(Err(problem));
                    next_aligned_bundle(run, start + 1)?
                }
            };
        }
        Ok(())
    }
}

fn next_aligned_bundle(window: Window<'_>, from: u64) -> Result<Option<u64>> {
    for offset in
        (from.next_multiple_of(bundle::ALIGNMENT)..window.length).step_by(bundle::ALIGNMENT as usize)
    {
        if Format::of(&window.from(offset).head(bundle::MAGIC.len() as u64)?) == Some(Format::Bundle) {
            return Ok(Some(offset));
        }
    }
    Ok(None)
}

fn read_module(module: Window<'_>) -> Result<Vec<u8>> {
    if module.length > MAX_MODULE_SIZE {
        return Err(MODULE_TOO_LARGE);
    }
    module.read(0, module.length)
}
