//! Finds SPIR-V modules in offload bundles, ELF files, archives and packages, by content alone.
#![forbid(unsafe_code)]

mod archive;
mod bundle;
mod compressed;
mod elf;
mod embedded;
mod format;
mod host_kernels;
mod image;
mod memory;
mod offload;
#[cfg(feature = "packages")]
mod package;
#[cfg(feature = "packages")]
mod rpm;
#[cfg(feature = "packages")]
mod stream;
mod sycl;
mod sycl_index;
mod window;

use std::cell::Cell;
use std::collections::HashSet;

use format::{Format, Package};
pub(crate) use sycl::Sycl;
pub(crate) use window::Input;
use window::Window;

use crate::spirv::{self, MAX_MODULE_SIZE};

/// The most that may be decompressed from the offload bundles of one file.
const MAX_DECOMPRESSED: u64 = 4 << 30;
/// The most that may be decompressed from one package. Data that is read twice counts twice.
const MAX_UNPACKED: u64 = 64 << 30;
/// How deep archives may nest.
const MAX_NESTING: usize = 4;
/// How deep packages may nest. A compressed tar file counts as two levels.
const MAX_PACKAGE_NESTING: usize = 8;

/// How far a search goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// The search finds only what a program would load.
    Loadable,
    /// The search also opens packages, and looks through the data sections of ELF files.
    Shipped,
}

/// It may also be a whole recording of builds, which [`is_recording`] tells.
pub(crate) struct Module {
    pub bytes: Vec<u8>,
    pub sycl: Option<Sycl>,
}

/// Why a place holds no usable module.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("{0}")]
    Foreign(&'static str),
    /// The place may hold code for a SPIR-V device, in a form that cannot be read.
    #[error("{0}")]
    Unchecked(&'static str),
    /// The host code registers these kernels, and no module of its file has them.
    #[error("the file lacks kernels that it registers")]
    LacksKernels(Vec<String>),
    #[error(
        "the kernels that its host code registers were not compared with its modules, apart from any that it exports, because it is stripped"
    )]
    Stripped,
    #[error("the bundle has code only for {}; compile it with {}", .0.join(", "), flag_for_spirv(.0))]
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

/// The compiler flag that targets SPIR-V. It depends on the language, with which a target's id starts.
fn flag_for_spirv(targets: &[String]) -> &'static str {
    match targets.first().and_then(|id| id.split('-').next()) {
        Some("sycl") => "-fsycl-targets=spir64",
        Some("openmp") => "-fopenmp-targets=spirv64",
        _ => "--offload=spirv64",
    }
}

const MODULE_TOO_LARGE: Problem = Problem::OverLimit("the module is over the limit of 1 GiB; split it");

const OVER_BUDGET: Problem =
    Problem::OverLimit("the file decompresses to more than the limit of 4 GiB; split it");

type Result<T> = std::result::Result<T, Problem>;

fn damaged(cause: impl Into<String>) -> Problem {
    Problem::Damaged(cause.into())
}

/// Calls `visit` for each module or problem, with its place: nothing for a bare module, and else
/// something like `#2`, `(member.o)#1` or `!lib/a.so@0x2010`. There is at least one call.
pub(crate) fn find_modules(input: &dyn Input, scope: Scope, visit: &mut dyn FnMut(String, Result<Module>)) {
    let package_budget = Cell::new(MAX_UNPACKED);
    let mut search = Search::new(visit, scope, &package_budget);
    let outcome = search.file(Window::whole(input), 0);
    match outcome {
        Err(problem) => (search.visit)(String::new(), Err(problem)),
        Ok(()) if !search.reported && search.has_opened_package => {
            (search.visit)(String::new(), Err(Problem::Foreign("nothing in this package is OpenCL SPIR-V")));
        }
        Ok(()) if !search.reported => (search.visit)(String::new(), Err(NO_DEVICE_CODE)),
        Ok(()) => {}
    }
}

const NO_DEVICE_CODE: Problem = Problem::Foreign(
    "it holds no offload bundle or SPIR-V; have its compiler target SPIR-V, as --offload=spirv64 does for HIP",
);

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

pub(crate) fn is_recording(head: &[u8]) -> bool {
    Format::of(head) == Some(Format::Recording)
}

struct Search<'a> {
    visit: &'a mut dyn FnMut(String, Result<Module>),
    /// The path of archive members that leads to the file being searched.
    member: String,
    /// How many modules that file has given so far.
    number: usize,
    reported: bool,
    budget: u64,
    scope: Scope,
    package_budget: &'a Cell<u64>,
    has_opened_package: bool,
    /// The kernels found so far in the current ELF file, to compare with those that its host code
    /// registers. It is `None` if there is nothing to compare, or a module could not be read.
    kernels: Option<HashSet<String>>,
}

const BITCODE: Problem = Problem::Unchecked(
    "its device code is LLVM bitcode, as -flto and -fgpu-rdc leave it; check the program that it is linked into",
);

impl<'a> Search<'a> {
    fn new(
        visit: &'a mut dyn FnMut(String, Result<Module>),
        scope: Scope,
        package_budget: &'a Cell<u64>,
    ) -> Self {
        let (member, budget) = (String::new(), MAX_DECOMPRESSED);
        Self {
            visit,
            member,
            number: 0,
            reported: false,
            budget,
            scope,
            package_budget,
            has_opened_package: false,
            kernels: None,
        }
    }

    /// Searches a member of an archive or a package. A problem with it is reported, and the search
    /// goes on with the other members.
    fn member(&mut self, name: &str, search: impl FnOnce(&mut Self) -> Result<()>) {
        let outer = self.member.len();
        self.member.push_str(name);
        self.number = 0;
        match search(self) {
            Err(Problem::Foreign(_)) if !name.to_ascii_lowercase().ends_with(".spv") => {}
            Err(problem) => self.report_at(self.member.clone(), Err(problem)),
            Ok(()) => {}
        }
        self.member.truncate(outer);
    }

    /// Reports a bundle's entry for a SPIR-V target, after checking that it really is SPIR-V.
    fn report_entry(&mut self, found: Result<Vec<u8>>) {
        self.report(found.and_then(|bytes| match &bytes {
            bytes if embedded::is_bitcode(bytes) => Err(BITCODE),
            bytes if !spirv::has_magic(bytes) => {
                Err(damaged("its code for spirv64 does not start as SPIR-V does"))
            }
            _ => Ok(bytes),
        }));
    }

    fn report(&mut self, found: Result<Vec<u8>>) {
        self.number += 1;
        self.report_at(format!("{}#{}", self.member, self.number), found);
    }

    fn report_at(&mut self, place: String, found: Result<Vec<u8>>) {
        self.report_module(place, found.map(|bytes| Module { bytes, sycl: None }));
    }

    fn report_offset(&mut self, offset: u64, found: Result<Module>) {
        self.report_module(format!("{}@{offset:#x}", self.member), found);
    }

    fn report_module(&mut self, place: String, found: Result<Module>) {
        self.reported = true;
        self.kernels = self.kernels.take().and_then(|mut kernels| {
            let module = spirv::Spirv::parse(found.as_ref().ok()?.bytes.as_slice()).ok()?;
            kernels.extend(module.kernels().iter().map(|kernel| kernel.name().to_owned()));
            Some(kernels)
        });
        (self.visit)(place, found);
    }

    fn file(&mut self, file: Window<'_>, depth: usize) -> Result<()> {
        let head = file.head(4096)?;
        match Format::of(&head) {
            Some(Format::Recording) if file.length > MAX_MODULE_SIZE => {
                return Err(Problem::OverLimit("a recording of over 1 GiB must be a plain file; unpack it"));
            }
            Some(Format::Module | Format::Recording) => {
                self.report_at(self.member.clone(), read_module(file))
            }
            Some(Format::Bundle) => self.bundles(file)?,
            Some(Format::Elf) => elf::search(self, file)?,
            Some(Format::OffloadBinary) if self.scope == Scope::Shipped => offload::search(self, file, 0)?,
            Some(Format::OtherSystem) if self.scope == Scope::Shipped => {
                embedded::search_other_system(self, file)?
            }
            Some(Format::Closed(what)) => return Err(Problem::Unchecked(what)),
            Some(Format::Bitcode) if embedded::mentions_spirv_target(file)? => return Err(BITCODE),
            Some(Format::Package(kind)) if self.scope == Scope::Shipped => self.package(file, kind, depth)?,
            Some(Format::Archive)
                if depth < MAX_NESTING || self.has_opened_package && depth < MAX_PACKAGE_NESTING =>
            {
                archive::search(self, file, depth + 1)?
            }
            Some(Format::Archive) => {
                return Err(Problem::OverLimit("archives nest more than 4 deep; unpack them"));
            }
            _ => return Err(Problem::Foreign(spirv::foreign_format(&head))),
        }
        Ok(())
    }

    #[cfg(feature = "packages")]
    fn package(&mut self, file: Window<'_>, kind: Package, depth: usize) -> Result<()> {
        self.has_opened_package = true;
        if depth >= MAX_PACKAGE_NESTING {
            return Err(Problem::OverLimit("packages nest more than 8 deep; unpack them"));
        }
        package::search(self, file, kind, depth + 1)
    }

    #[cfg(not(feature = "packages"))]
    fn package(&mut self, _: Window<'_>, _: Package, _: usize) -> Result<()> {
        Err(Problem::Unchecked(
            "this is a package, and spvload was built without its \"packages\" feature; unpack it, or turn the feature on",
        ))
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

#[cfg(test)]
mod tests {
    use super::*;

    /// A gzip file whose content is SPIR-V's magic number.
    const PACKAGE: &[u8] =
        b"\x1F\x8B\x08\x00\x00\x00\x00\x00\x02\x03\x63\x66\x52\x66\x07\x00\x5E\x46\xB8\x10\x04\x00\x00\x00";

    #[test]
    fn a_package_is_opened_only_with_the_feature_and_is_otherwise_unchecked() {
        let mut found: Vec<Result<Vec<u8>>> = Vec::new();
        find_modules(&PACKAGE, Scope::Shipped, &mut |_, module| {
            found.push(module.map(|module| module.bytes))
        });
        if cfg!(feature = "packages") {
            assert_eq!(found, [Ok(vec![0x03, 0x02, 0x23, 0x07])]);
        } else {
            assert!(
                matches!(found[..], [Err(Problem::Unchecked(why))] if why.contains("feature")),
                "{found:?}"
            );
        }
    }
}
