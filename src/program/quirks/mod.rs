//! Quirks: what is done differently for a driver, chosen by the device met at run time.

mod table;

use crate::cl::DeviceInfo;
use crate::error::{Error, ErrorKind, Result};
use crate::spirv::Spirv;
use crate::spirv::rewrite::Draft;
use table::QUIRKS;

pub(super) const SUBGROUP_SIZE: &str = "subgroup-size";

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

#[derive(Debug)]
enum Effect {
    Rewrite {
        /// Whether it could change the module. One that needs no quirk reaches the driver as it is.
        concerns: fn(&Spirv<'_>) -> bool,
        apply: fn(&mut Draft, &Spirv<'_>),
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

    pub(super) fn rewrites_for(&self, device: &DeviceInfo, module: &Spirv<'_>) -> Vec<&'static Quirk> {
        self.on_for(device).filter(|quirk| quirk.concerns(module)).collect()
    }

    pub(super) fn follows(&self, policy: Policy, device: &DeviceInfo) -> bool {
        self.on_for(device).any(|quirk| matches!(quirk.effect, Effect::Policy(own) if own == policy))
    }
}

pub(super) fn apply(quirks: &[&Quirk], module: &Spirv<'_>) -> Result<Spirv<'static>> {
    let rewrite = || {
        let mut draft = Draft::new(module)?;
        for quirk in quirks {
            if let Effect::Rewrite { apply, .. } = quirk.effect {
                apply(&mut draft, module);
            }
        }
        draft.finish()
    };
    rewrite().map_err(|why| {
        let message = format!("it cannot be adapted to the driver, because {why}; try SPVLOAD_QUIRKS=none");
        Error::new(ErrorKind::InvalidImage, message)
    })
}

/// The module as a driver would get it with every quirk on.
pub fn with_every_quirk(module: &Spirv<'_>) -> Result<Spirv<'static>> {
    let quirks: Vec<&Quirk> = QUIRKS.iter().filter(|quirk| quirk.concerns(module)).collect();
    apply(&quirks, module)
}
