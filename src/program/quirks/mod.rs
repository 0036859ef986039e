//! Quirks: what is done differently for a driver, chosen by the device met at run time.

mod drivers;
mod mending;
mod table;

use std::collections::HashMap;

use crate::cl::DeviceInfo;
use crate::error::{Cause, Diagnosis, Error, ErrorKind, Result};
use crate::spirv::{Spirv, rewrite};
pub(super) use drivers::{is_rusticl, is_strict};
use mending::Mending;
pub use mending::with_every_quirk;
pub(super) use mending::{TableStyle, mend};
use table::{NOTICEABLE, QUIRKS};

pub(super) const SUBGROUP_SIZE: &str = "subgroup-size";
pub(super) const VARIABLE_TABLE: &str = "variable-table";

/// Something that is done for some drivers only: mostly a rewrite that steers round a bug.
#[derive(Debug)]
pub struct Quirk {
    name: &'static str,
    drivers: &'static str,
    reason: &'static str,
    rewrite: &'static str,
    pub(crate) is_for: fn(&DeviceInfo) -> bool,
    effect: Effect,
}

/// Returns whether the quirk counts as applied, which makes its name part of the cache key.
type Apply = fn(&mut Mending<'_>) -> rewrite::Result<bool>;

#[derive(Debug)]
enum Effect {
    Rewrite {
        /// Whether it could change the module. One that needs no quirk reaches the driver as it is.
        concerns: fn(&Spirv<'_>) -> bool,
        apply: Apply,
    },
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
pub(super) enum Policy {
    /// An ordinary load reads the disk cache, and does not fill it.
    StoreOnlyToWarm,
    /// A program with variables is not used once its binary has been fetched.
    ReloadAfterFetch,
    /// The driver is asked which subgroup size a kernel got.
    CheckSubgroupSize,
    /// A parallel build would gain nothing.
    BuildWhole,
    /// A local argument that is given no memory gets plenty.
    FillEmptyLocal,
}

impl Quirk {
    /// Every quirk, in the order in which they are applied.
    pub fn all() -> &'static [Self] {
        QUIRKS
    }

    /// The name that switches it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The drivers that it is on for, in words.
    pub fn drivers(&self) -> &'static str {
        self.drivers
    }

    /// What goes wrong without it.
    pub fn reason(&self) -> &'static str {
        self.reason
    }

    /// What it changes.
    pub fn rewrite(&self) -> &'static str {
        self.rewrite
    }

    fn concerns(&self, module: &Spirv<'_>) -> bool {
        matches!(self.effect, Effect::Rewrite { concerns, .. } if concerns(module))
    }
}

/// For each quirk, whether the user has forced it on or off.
pub struct QuirkChoice(Vec<Option<bool>>);

impl QuirkChoice {
    /// `origin` says where the list came from, for the error.
    pub fn parse(list: &str, origin: &str) -> Result<Self> {
        let mut choice = Self(vec![None; QUIRKS.len()]);
        for item in list.split([',', ' ']).filter(|item| !item.is_empty()).map(str::to_ascii_lowercase) {
            let (on, name) = (!item.starts_with('-'), item.trim_start_matches(['-', '+']));
            match (name, QUIRKS.iter().position(|quirk| quirk.name == name)) {
                ("all", _) => choice.force_every_rewrite(on),
                ("none", _) => choice.force_every_rewrite(false),
                (_, Some(index)) => choice.0[index] = Some(on),
                (_, None) => {
                    let known: Vec<&str> = QUIRKS.iter().map(Quirk::name).collect();
                    let message = format!(
                        "{origin} names {name:?}, which is no quirk; choose from all, none, {}",
                        known.join(", ")
                    );
                    return Err(Error::new(ErrorKind::InvalidValue, message));
                }
            }
        }
        Ok(choice)
    }

    /// Switches off those that a host which launches by itself would notice.
    pub fn keep_unnoticeable(&mut self) {
        for (quirk, forced) in QUIRKS.iter().zip(&mut self.0) {
            if NOTICEABLE.contains(&quirk.name) {
                *forced = Some(false);
            }
        }
    }

    /// The other quirks are switched only by name, since `none` must not bring wrong results.
    fn force_every_rewrite(&mut self, on: bool) {
        for (quirk, forced) in QUIRKS.iter().zip(&mut self.0) {
            if matches!(quirk.effect, Effect::Rewrite { .. }) {
                *forced = Some(on);
            }
        }
    }

    fn on_for(&self, device: &DeviceInfo) -> impl Iterator<Item = &'static Quirk> {
        let is_on =
            |(quirk, forced): &(&Quirk, &Option<bool>)| forced.unwrap_or_else(|| (quirk.is_for)(device));
        QUIRKS.iter().zip(&self.0).filter(is_on).map(|(quirk, _)| quirk)
    }

    /// `also` names one that is wanted for another reason than the driver.
    pub(super) fn rewrites_for(
        &self,
        device: &DeviceInfo,
        module: &Spirv<'_>,
        also: Option<&'static str>,
    ) -> Vec<&'static Quirk> {
        let on: Vec<&str> = self.on_for(device).map(Quirk::name).chain(also).collect();
        let is_wanted = |quirk: &&Quirk| on.contains(&quirk.name);
        QUIRKS.iter().filter(is_wanted).filter(|quirk| quirk.concerns(module)).collect()
    }

    pub(super) fn is_on(&self, name: &str, device: &DeviceInfo) -> bool {
        self.on_for(device).any(|quirk| quirk.name == name)
    }

    /// Fails for a module that is known to kill the device's driver.
    pub(super) fn check(&self, module: &Spirv<'_>, device: &DeviceInfo) -> Result<()> {
        for quirk in self.on_for(device) {
            if let Effect::RefuseModule(find_cause) = quirk.effect
                && !module.kernels().is_empty()
                && let Some(cause) = find_cause(module, device)
            {
                return Err(Error::diagnosed(Diagnosis::new(
                    Cause::Refused,
                    format!("{cause} (quirk {})", quirk.name),
                )));
            }
        }
        Ok(())
    }

    /// The kernels that the device's driver is known to compute wrongly, each with the cause.
    pub(super) fn refused_kernels(
        &self,
        module: &Spirv<'_>,
        device: &DeviceInfo,
    ) -> HashMap<usize, &'static str> {
        let mut refused: HashMap<usize, &'static str> = HashMap::new();
        for quirk in self.on_for(device) {
            if let Effect::RefuseKernels { concerned, because } = quirk.effect {
                let concerned = concerned(module).into_iter().enumerate();
                refused.extend(
                    concerned.filter(|&(_, is_concerned)| is_concerned).map(|(kernel, _)| (kernel, because)),
                );
            }
        }
        refused
    }

    pub(super) fn follows(&self, policy: Policy, device: &DeviceInfo) -> bool {
        self.on_for(device).any(|quirk| matches!(quirk.effect, Effect::Policy(own) if own == policy))
    }
}
