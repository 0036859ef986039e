//! One row of the table of quirks.

use super::drivers::Drivers;
use crate::cl::DeviceInfo;
use crate::spirv::Spirv;
use crate::spirv::passes::pass::Pass;

/// Something that is done for some drivers only: mostly a rewrite that steers round a bug.
#[derive(Debug)]
pub struct Quirk {
    pub(super) name: &'static str,
    pub(super) drivers: Drivers,
    pub(super) reason: &'static str,
    pub(super) rewrite: &'static str,
    pub(super) effect: Effect,
}

#[derive(Debug)]
pub(super) enum Effect {
    Rewrite(Pass),
    /// Gives the cause, if the module would kill the driver.
    RefuseModule(fn(&Spirv<'_>, &DeviceInfo) -> Option<String>),
    /// `concerned` says, for each kernel, whether it would compute wrongly.
    RefuseKernels {
        concerned: fn(&Spirv<'_>) -> Vec<bool>,
        because: &'static str,
    },
    Policy(Policy),
}

/// A way of calling the driver that leaves the module as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::program) enum Policy {
    /// An ordinary load reads the disk cache, and does not fill it.
    StoreOnlyToWarm,
    /// A program with variables is not used once its binary has been fetched.
    ReloadAfterFetch,
    /// The driver is asked which subgroup size a kernel got.
    CheckSubgroupSize,
    /// A parallel build would gain nothing.
    BuildWhole,
    /// The parts of a parallel build are built on threads of the host, and not in workers.
    BuildOnThreads,
    /// A local argument that is given no memory gets plenty.
    FillEmptyLocal,
    /// A kernel that needs a feature which the device lacks is left out of the build.
    LeaveOutUnsupported,
    /// A build of OpenCL C gets an option that changes whenever one of its headers does.
    SaltOptions,
}

impl Quirk {
    pub(super) const fn pass(pass: Pass, drivers: Drivers) -> Self {
        Self {
            name: pass.name,
            drivers,
            reason: pass.reason,
            rewrite: pass.rewrite,
            effect: Effect::Rewrite(pass),
        }
    }

    /// The name that switches it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The drivers that it is on for, in words.
    pub fn drivers(&self) -> &'static str {
        self.drivers.0
    }

    /// What goes wrong without it.
    pub fn reason(&self) -> &'static str {
        self.reason
    }

    /// What it changes.
    pub fn rewrite(&self) -> &'static str {
        self.rewrite
    }

    pub(crate) fn is_for(&self, device: &DeviceInfo) -> bool {
        (self.drivers.1)(device)
    }

    pub(super) fn as_pass(&self) -> Option<&Pass> {
        if let Effect::Rewrite(pass) = &self.effect { Some(pass) } else { None }
    }
}
