//! What would go wrong with a module on a profile's device.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Profile;
use crate::cl::DeviceInfo;
use crate::error::Result;
use crate::program::needs::{self, EXPLICIT_SIMD, Need};
use crate::program::outline::Cut;
use crate::program::plan::{Plan, Planner};
use crate::program::{Prepared, Settings, quirks};
use crate::spirv::Spirv;

/// Something that kernels need, and the device does not have.
#[derive(Serialize, Deserialize)]
pub struct Lack {
    pub what: String,
    pub kernels: Vec<String>,
    /// Whether the module fails by it. Otherwise the driver is known to build it anyway.
    pub fatal: bool,
    /// Whether the loader leaves these kernels out, so that the module's others still run.
    #[serde(skip)]
    pub is_left_out: bool,
}

impl Profile {
    /// The error is what the loader would refuse the whole module with, before any build.
    pub fn predict(&self, prepared: Arc<Prepared>, settings: &Settings) -> Result<Vec<Lack>> {
        let mut device = self.device.clone();
        if self.unknown.contains(&"address bits") {
            device.address_bits = prepared.spirv.address_bits();
        }
        let planner = Planner { prepared: &prepared, device: &device, settings };
        let plan = planner.plan(Cut::Whole)?;
        let adapted = &plan.code(planner)?.adapted;
        settings.quirks.check(adapted, &device)?;

        let mut lacks: BTreeMap<(bool, String, bool), Vec<String>> = BTreeMap::new();
        let kernels = prepared.spirv.kernels().iter().zip(needs::of_kernels(adapted, &device));
        let local_memory = adapted.local_memory_above(device.local_memory);
        for (index, (kernel, needs)) in kernels.enumerate() {
            let unmet = needs.into_iter().filter(|need| !need.is_met_by(&device) && self.can_tell(need));
            let mut found: Vec<(bool, String)> =
                unmet.map(|need| (!is_forgiven(&need, &device), need.to_string())).collect();
            found.extend(
                plan.outline
                    .refused_kernels
                    .get(&index)
                    .map(|why| (false, format!("a way to launch it: {why}"))),
            );
            match plan.outline.left_out.get(&index) {
                Some(lacking) => found.extend(lacking.needs.iter().map(|need| (true, need.clone()))),
                None => found.extend(lacking_subgroup_size(&plan, adapted, index, &device)),
            }
            if let Some(bytes) = local_memory[index] {
                let what = format!("{bytes} bytes of local memory (it has {})", device.local_memory);
                // Rusticl looks at the size only when the kernel is launched.
                found.push((!quirks::is_rusticl(&device), what));
            }
            let sizes = adapted.kernels()[index].arguments().iter().map(|argument| argument.size());
            let bytes = sizes.fold(0, usize::saturating_add);
            if bytes > device.argument_bytes {
                found.push((
                    true,
                    format!("room for {bytes} bytes of arguments (it has {})", device.argument_bytes),
                ));
            }
            let is_left_out = plan.outline.left_out.contains_key(&index);
            for (fatal, what) in found {
                lacks.entry((fatal, what, is_left_out)).or_default().push(kernel.name().to_owned());
            }
        }
        Ok(lacks
            .into_iter()
            .rev()
            .map(|((fatal, what, is_left_out), kernels)| Lack { what, kernels, fatal, is_left_out })
            .collect())
    }

    fn can_tell(&self, need: &Need) -> bool {
        !(matches!(need, Need::Extension(..)) && self.unknown.contains(&"extensions"))
    }
}

fn is_forgiven(need: &Need, device: &DeviceInfo) -> bool {
    match need {
        // PoCL reports success for such a kernel, and leaves it out.
        Need::SpirvExtension(name) if name == EXPLICIT_SIMD => false,
        // Drivers that turn SPIR-V back into LLVM's form take more of these than they list.
        Need::Version(..) | Need::SpirvExtension(_) => !quirks::is_strict(device),
        // Rusticl builds all that Mesa has code for, and the quirks refuse the rest.
        Need::Feature(..) | Need::Extension(..) => quirks::is_rusticl(device),
    }
}

fn lacking_subgroup_size(
    plan: &Plan,
    adapted: &Spirv<'_>,
    kernel: usize,
    device: &DeviceInfo,
) -> Option<(bool, String)> {
    let wanted = plan.prepared.spirv.kernels()[kernel].subgroup_size()? as usize;
    if device.subgroup_sizes.is_empty()
        || device.subgroup_sizes.contains(&wanted)
        || wanted == 1 && adapted.has_extension(EXPLICIT_SIMD)
        || matches!(plan.outline.local_warps.get(&kernel), Some(Ok(())))
    {
        return None;
    }
    let what = format!("subgroups of {wanted} (it has {:?})", device.subgroup_sizes);
    let has_warp_functions = plan.prepared.conventions.needs(kernel).subgroups;
    let was_dropped = adapted.kernels()[kernel].subgroup_size().is_none();
    Some(match (was_dropped, plan.outline.doubts_subgroup_sizes) {
        (true, _) => (has_warp_functions, what),
        // The driver builds it at a size of its own.
        (false, true) if has_warp_functions => (false, format!("{what}, so a launch is refused")),
        (false, is_ignored) => (!is_ignored, what),
    })
}
