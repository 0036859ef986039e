//! Chooses how a module is cut into programs, by the build mode and by what the disk cache has.

use std::sync::Arc;

use super::outline::Cut;
use super::pipeline::Pipeline;
use super::plan::{Code, Plan, Planner};
use super::prepared::{Caller, Prepared};
use super::programs::{Programs, UNOPTIMISED};
use super::quirks::Policy;
use super::settings::BuildMode;
use super::target::Target;
use crate::error::Result;
use crate::spirv::Spirv;
use crate::spirv::conventions::Exposure;
use crate::text::{display_name, escape};

/// These keep the names and types of their kernels' arguments, so those that `verify` stores serve the layer too.
const PARTS: Cut = Cut::Parts { are_described: true };
/// Earlier releases stored these for a loader in the mode `parallel`.
const BARE_PARTS: Cut = Cut::Parts { are_described: false };

/// What the caller does with the programs.
#[derive(Clone, Copy)]
pub(super) enum Use {
    Kernels,
    /// It may ask for one binary, which would take a whole build on top of the parts. The function says whether it is likely to.
    MaybeBinary(fn() -> bool),
    /// Builds for several devices are combined, which parts cannot be.
    OneProgram,
}

impl Planner<'_> {
    pub(super) fn may_be_in_parts(self) -> bool {
        !self.settings.quirks.follows(Policy::BuildWhole, self.device)
            && is_worth_cutting(&self.prepared.spirv)
    }
}

fn parts_of(module: &Spirv<'_>) -> Vec<Vec<usize>> {
    module.balanced_parts((0..module.kernels().len()).map(|kernel| vec![kernel]).collect())
}

/// Whether a module has code enough for a parallel build.
pub fn is_worth_cutting(module: &Spirv<'_>) -> bool {
    parts_of(module).len() > 1
}

/// Whether `auto` is likely to build a module in parts, on a driver that gains by that.
pub fn gains_from_parts(module: &Spirv<'_>, jobs: usize) -> bool {
    module.gains_from_parts(&parts_of(module), jobs)
}

impl Pipeline {
    /// Nothing is built yet.
    pub(super) fn programs(
        self: &Arc<Self>,
        prepared: &Arc<Prepared>,
        target: &Arc<Target>,
        usage: Use,
    ) -> Result<Programs> {
        let planner = Planner { prepared, device: target.info(), settings: &self.settings };
        let make = |plan: Plan| Programs::new(plan, target.clone(), self.clone());
        let fixed = |cut: Cut| planner.recall(cut).map_or_else(|| planner.plan(cut), Ok).map(make);
        let is_ours = prepared.caller == Caller::Loader;
        let programs = match (usage, self.settings.mode) {
            (Use::OneProgram, _) => fixed(Cut::Whole),
            (_, Some(BuildMode::Kernel)) if is_ours => fixed(Cut::Slices),
            (_, Some(BuildMode::Parallel)) if planner.may_be_in_parts() => {
                let parts = fixed(PARTS)?;
                let bare = (is_ours && !parts.has_stored_part()).then(|| fixed(BARE_PARTS).ok()).flatten();
                Ok(bare.filter(Programs::has_stored_part).unwrap_or(parts))
            }
            (_, Some(BuildMode::Auto) | None) => whole_or_parts(planner, usage, make),
            _ => fixed(Cut::Whole),
        }?;
        for (index, kernel) in prepared.spirv.kernels().iter().enumerate().filter(|_| is_ours) {
            if let Some(cause) = programs.plan.outline.refused_kernels.get(&index) {
                let (kernel, module) = (display_name(kernel.name(), false), escape(&prepared.name));
                log::warn!(
                    "{kernel} in {module} cannot be launched on {}: {cause}",
                    escape(&target.info().name)
                );
            }
        }
        Ok(programs)
    }
}

/// Takes whichever the disk cache has. If it has neither, only `auto` may build parts.
fn whole_or_parts(planner: Planner<'_>, usage: Use, make: impl Fn(Plan) -> Programs) -> Result<Programs> {
    let mut recalled = [Cut::Whole, PARTS].into_iter().filter_map(|cut| planner.recall(cut).map(&make));
    if let Some(stored) =
        recalled.find(|found| found.is_stored() && !(found.is_in_parts() && must_be_whole(&found.plan)))
    {
        return Ok(stored);
    }
    let whole = make(planner.plan(Cut::Whole)?);
    if !planner.may_be_in_parts() || whole.is_stored() || must_be_whole(&whole.plan) {
        return Ok(whole);
    }
    let Some(parts) = planner.plan(PARTS).ok().map(make).filter(Programs::is_in_parts) else {
        return Ok(whole);
    };
    if parts.is_stored() {
        return Ok(parts);
    }
    let gains =
        |code: &Code| code.adapted.gains_from_parts(&parts.plan.outline.parts, planner.settings.jobs());
    // Without its optimiser a driver is so fast that parts cost more than they save.
    let is_optimised = !has_option(&whole.plan, UNOPTIMISED);
    if planner.settings.mode != Some(BuildMode::Auto)
        || !is_optimised
        || !parts.plan.code(planner).is_ok_and(gains)
    {
        return Ok(whole);
    }
    if matches!(usage, Use::MaybeBinary(is_likely) if is_likely()) {
        log::info!(
            "{} is built whole, because the program may ask for its binary; SPVLOAD_BUILD=parallel overrides that",
            escape(&whole.label)
        );
        return Ok(whole);
    }
    Ok(parts)
}

/// Whether the host could tell parts from the whole.
fn must_be_whole(plan: &Plan) -> bool {
    let Prepared { spirv, caller, conventions, .. } = &*plan.prepared;
    let has_variables_at_stake = match caller {
        // A `cl_program` that the host borrows would have copies of its own, unless they are in a table.
        Caller::Loader => matches!(conventions.exposure, Exposure::None) && spirv.has_state(),
        // The host may ask for one by name that no kernel uses, and so no part has.
        Caller::Unchanged => {
            spirv.extensions().iter().any(|name| name.starts_with("SPV_INTEL_global_variable"))
        }
    };
    // Parts have no debug information.
    has_variables_at_stake || has_option(plan, "-g")
}

fn has_option(plan: &Plan, wanted: &str) -> bool {
    plan.options.split_whitespace().any(|option| option == wanted)
}
