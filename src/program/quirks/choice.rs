//! Which quirks are on for a device, and applying them.

use std::collections::HashMap;

use super::quirk::{Effect, Policy, Quirk};
use super::table::QUIRKS;
use crate::cl::DeviceInfo;
use crate::error::{Cause, Diagnosis, Error, ErrorKind, Result};
use crate::spirv::Spirv;
use crate::spirv::passes::pass::{self, Facts, Pass, Rewritten};
use crate::spirv::passes::string_variables;

impl Quirk {
    /// Every quirk, in the order in which they are applied.
    pub fn all() -> &'static [Self] {
        QUIRKS
    }
}

/// For each quirk, whether the user has forced it on or off.
#[derive(Debug, Hash)]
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
            if quirk.as_pass().is_some_and(|pass| !(on && pass.is_lossy)) {
                *forced = Some(on);
            }
        }
    }

    fn on_for(&self, device: &DeviceInfo) -> impl Iterator<Item = &'static Quirk> {
        let is_on =
            |(quirk, forced): &(&Quirk, &Option<bool>)| forced.unwrap_or_else(|| quirk.is_for(device));
        QUIRKS.iter().zip(&self.0).filter(is_on).map(|(quirk, _)| quirk)
    }

    /// Runs the passes that `is_wanted` picks. It is told whether each is on for the device.
    pub(in crate::program) fn rewrite(
        &self,
        module: &Spirv<'_>,
        device: &DeviceInfo,
        facts: &Facts,
        is_wanted: impl Fn(&Pass, bool) -> bool,
    ) -> Result<Rewritten> {
        let on: Vec<&str> = self.on_for(device).map(Quirk::name).collect();
        let passes =
            QUIRKS.iter().filter_map(Quirk::as_pass).filter(|pass| is_wanted(pass, on.contains(&pass.name)));
        let mut rewritten = run(passes, module, facts)?;
        // The names go into the cache key. A pass that is not the driver's need must not change
        // the key of a slice that it leaves as it was.
        rewritten.applied.retain(|name| on.contains(name));
        Ok(rewritten)
    }

    pub(in crate::program) fn is_on(&self, name: &str, device: &DeviceInfo) -> bool {
        self.on_for(device).any(|quirk| quirk.name == name)
    }

    /// Fails for a module that is known to kill the device's driver.
    pub(in crate::program) fn check(&self, module: &Spirv<'_>, device: &DeviceInfo) -> Result<()> {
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
    pub(in crate::program) fn refused_kernels(
        &self,
        module: &Spirv<'_>,
        device: &DeviceInfo,
    ) -> HashMap<usize, String> {
        let mut refused: HashMap<usize, String> = HashMap::new();
        for quirk in self.on_for(device) {
            if let Effect::RefuseKernels { concerned, because } = quirk.effect {
                let concerned = concerned(module).into_iter().enumerate();
                refused.extend(
                    concerned
                        .filter(|&(_, is_concerned)| is_concerned)
                        .map(|(kernel, _)| (kernel, because.to_owned())),
                );
            }
        }
        refused
    }

    pub(in crate::program) fn follows(&self, policy: Policy, device: &DeviceInfo) -> bool {
        self.on_for(device).any(|quirk| matches!(quirk.effect, Effect::Policy(own) if own == policy))
    }
}

fn run<'p>(passes: impl Iterator<Item = &'p Pass>, module: &Spirv<'_>, facts: &Facts) -> Result<Rewritten> {
    pass::run_all(passes, module, facts).map_err(|(why, pass)| {
        let switch = pass.map_or("none".to_owned(), |name| format!("-{name}"));
        let message = format!("it cannot be adapted to the driver, because {why}; SPVLOAD_QUIRKS={switch} hands it over as it is");
        Error::new(ErrorKind::InvalidImage, message)
    })
}

/// The module after the chosen passes, as a device with no optional ability would get it. There is
/// none if no pass applied. A pass that changes results or the host's part runs only if it is alone.
pub fn rewrite_alone(module: &Spirv<'_>, is_chosen: impl Fn(&str) -> bool) -> Result<Option<Spirv<'static>>> {
    let passes: Vec<&Pass> =
        QUIRKS.iter().filter_map(Quirk::as_pass).filter(|pass| is_chosen(pass.name)).collect();
    let is_alone = passes.len() == 1;
    let exposes_variables = !passes.iter().all(|pass| pass.name == string_variables::PASS.name);
    let facts = Facts { exposes_variables, arenas: if is_alone { 2 } else { 0 }, ..Facts::default() };
    Ok(run(passes.into_iter().filter(|pass| is_alone || !pass.is_lossy), module, &facts)?.spirv)
}
