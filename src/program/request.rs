//! The one question that the library, the command and the layer ask, and its answer.

use std::sync::Arc;

use super::opencl_c::{OpenClC, Reading};
use super::pipeline::Purpose;
use super::prepared::Prepared;
use super::programs::Programs;
use super::target::Target;
use super::verify::{Caching, Verified};
use crate::cl;
use crate::spirv::Spirv;

pub struct Request<'a, 't> {
    pub input: Input<'a>,
    /// The devices to build for, of one context. There is at least one.
    pub targets: &'t [Arc<Target>],
    /// For an input that is built at once.
    pub purpose: Purpose,
}

/// An input that comes with a [`DriverCall`] is from a program that does not know of us. It is built
/// at once, and nothing is done to it that the program could notice.
pub enum Input<'a> {
    /// A loader's module, for one device. Its parts are built when they are first needed.
    Module(&'a Arc<Prepared>),
    Spirv(Objects<'a>, &'a mut dyn DriverCall),
    /// What [`Pipeline::read`](super::Pipeline::read) found in a program. A link has no source of its own.
    OpenClC(&'a Reading, Option<&'a OpenClC>, &'a mut dyn DriverCall),
}

/// The SPIR-V of a build or a link.
#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub modules: &'a [Arc<Spirv<'static>>],
    /// The options with which one build of the modules does what the program asked for. Where there
    /// are none, the driver makes the program's own call, and the result is only verified.
    pub options: Option<&'a str>,
    /// The program's earlier builds for other devices, which its kernels must work on too.
    pub kept: &'a [Arc<Verified>],
    /// Whether the program is likely to ask for the binary. It is called only before a long build.
    pub may_want_binary: fn() -> bool,
}

/// The program's own `clBuildProgram` or `clLinkProgram`.
pub trait DriverCall {
    /// The built program, or the driver's error code. The call is made if it has not been yet.
    fn result(&mut self) -> Result<cl::Borrowed<'_>, i32>;

    /// Makes the next [`result`](Self::result) come from a new call.
    fn forget(&mut self);
}

/// A failure is not among these: it is the request's error.
pub enum Answer {
    /// SPIR-V on one device.
    Module(Box<Programs>),
    /// One program for all the devices, and each device's own build: the request's, then the kept ones.
    Combined { program: Arc<Verified>, builds: Vec<Arc<Verified>> },
    /// The result of the [`DriverCall`] stands.
    LeftToDriver(Account),
}

/// What was done for a program that did not fail.
#[derive(Clone, Copy)]
pub struct Account {
    pub caching: Caching,
    pub is_verified: bool,
}

impl Answer {
    /// The driver's own call stands, unverified. `why` says why it is not cached.
    pub fn unchecked(why: &'static str) -> Self {
        Self::LeftToDriver(Account { caching: Caching::NotStored(why), is_verified: false })
    }

    pub fn account(&self) -> Account {
        let caching = match self {
            Self::LeftToDriver(account) => return *account,
            Self::Module(module) => Caching::of_all(module.in_use()),
            Self::Combined { builds, .. } => Caching::of_all(builds.iter()),
        };
        Account { caching, is_verified: true }
    }
}

impl Caching {
    /// It is a hit only if each of these is, and stored only if none of them was left out.
    pub(super) fn of_all<'a>(programs: impl Iterator<Item = &'a Arc<Verified>>) -> Self {
        programs.map(|program| program.caching()).fold(Self::Hit, |all, next| match (all, next) {
            (Self::NotStored(_), _) | (_, Self::Hit) => all,
            _ => next,
        })
    }
}
