//! A module as one device gets it: with the device library linked, quirks applied, and cut into
//! the parts that are built. Making a plan calls no driver.

use std::collections::HashMap;
use std::sync::Arc;

use super::needs::{self, Need};
use super::prepared::{self, Caller, Prepared};
use super::settings::{Addressing, BuildMode, MemoryOwner, Settings};
use super::{device_library, quirks};
use crate::cl::{DeviceInfo, Feature};
use crate::error::{Error, ErrorKind, Result};
use crate::spirv::conventions::{Exposure, is_helper_kernel};
use crate::spirv::ir::RewriteError;
use crate::spirv::passes::pass::{Facts, Pass};
use crate::spirv::passes::{arena_arguments, subgroup_size, variable_table};
use crate::spirv::tools::{Slicer, hollow_out};
use crate::spirv::variables::{Route, Table};
use crate::spirv::{HashSet, Spirv};
use crate::text::{display_name, escape};

/// What one program is built from.
#[derive(Clone, Copy)]
pub(super) enum Piece {
    Part(usize),
    /// All of a module that is otherwise built in parts.
    Whole,
    FusedHelpers,
}

/// chipStar's helper kernels as one, where they are many and would hold up a module's first kernel.
pub(super) struct FusedHelpers {
    /// The part that has them one by one.
    pub part: usize,
    spirv: Arc<Spirv<'static>>,
}

impl FusedHelpers {
    fn new(module: &Spirv<'_>, slicer: &Slicer, parts: &[Vec<usize>]) -> Option<Self> {
        const MANY: usize = 16;
        let is_helper = |&kernel: &usize| is_helper_kernel(module.kernels()[kernel].name());
        let part = parts.iter().position(|part| part.len() > MANY && part.iter().all(is_helper))?;
        Some(Self { part, spirv: Arc::new(slicer.fused_slice(&parts[part]).ok()?) })
    }
}

/// Kernels keep their positions through every rewrite. One that a pass adds comes last.
pub struct Plan {
    pub prepared: Arc<Prepared>,
    /// The variables that were moved into the host's memory, or why they could not be.
    pub(super) table: Option<Result<Table, RewriteError>>,
    pub(super) addressing: Addressing,
    /// The kernels whose launches need not tell the driver of other allocations than their arguments.
    pub(super) kept_to_arguments: HashSet<usize>,
    /// The kernels that must not be launched on this device, each with the cause.
    pub(super) refused_kernels: HashMap<usize, &'static str>,
    /// The kernels that are not built at all, each with what it needs and the device lacks.
    pub(super) left_out: HashMap<usize, Vec<Need>>,
    /// The kernels whose warp functions are computed through local memory, or why they cannot be.
    pub(super) local_warps: HashMap<usize, Result<(), RewriteError>>,
    /// Whether kernels may run at another subgroup size than they ask for.
    pub(super) doubts_subgroup_sizes: bool,
    /// How this module is built, which is whole if it cannot be cut or would not gain.
    pub mode: BuildMode,
    pub(super) adapted: Arc<Spirv<'static>>,
    /// The kernels of each part.
    pub(super) parts: Vec<Vec<usize>>,
    /// For each kernel, its part and its position there.
    pub(super) places: Vec<(usize, usize)>,
    /// Absent where the one part is the whole module.
    slicer: Option<Slicer>,
    pub(super) fused_helpers: Option<FusedHelpers>,
    pub(super) quirks: Vec<&'static str>,
    pub(super) options: String,
    pub(super) link_log: String,
}

impl Plan {
    /// A plan with one part, whatever the settings' mode.
    pub fn whole(prepared: Arc<Prepared>, device: &DeviceInfo, settings: &Settings) -> Result<Self> {
        Self::adapt(prepared, device, settings, BuildMode::Module, None)
    }

    pub fn new(prepared: Arc<Prepared>, device: &DeviceInfo, settings: &Settings) -> Result<Self> {
        let mode = match settings.mode {
            BuildMode::Parallel if !gains_from_parallel(&prepared.spirv, device, settings) => {
                BuildMode::Module
            }
            BuildMode::Kernel if prepared.caller == Caller::Unchanged => BuildMode::Module,
            mode => mode,
        };
        // Kernels that share a variable can be built apart only if they are told where it is.
        if mode != BuildMode::Module
            && !matches!(prepared.conventions.exposure, Exposure::None)
            && let Ok(plan) = Self::adapt(prepared.clone(), device, settings, mode, Some(Route::Argument))
            && plan.is_sliced()
            && !matches!(plan.table, Some(Err(_)))
        {
            return Ok(plan);
        }
        Self::adapt(prepared, device, settings, mode, None)
    }

    /// The whole module with this plan's table of variables, but with no hidden argument. There
    /// is none on a device without program-scope variables, or without pointers.
    pub(super) fn with_table_in_slot(
        &self,
        device: &DeviceInfo,
        settings: &Settings,
    ) -> Option<Result<Self>> {
        let adapt =
            || Self::adapt(self.prepared.clone(), device, settings, BuildMode::Module, Some(Route::Slot));
        can_use_slot(device, settings, self.addressing).then(adapt)
    }

    /// `route` asks for a table of variables, whether or not the module or the device needs one.
    fn adapt(
        prepared: Arc<Prepared>,
        device: &DeviceInfo,
        settings: &Settings,
        mode: BuildMode,
        route: Option<Route>,
    ) -> Result<Self> {
        check_device(&prepared.spirv, device)?;
        let is_ours = prepared.caller == Caller::Loader;
        let addressing = settings.addressing(device, &prepared.conventions.exposure);
        let route = route.or(match prepared.conventions.exposure {
            Exposure::ByMoving if can_use_slot(device, settings, addressing) => Some(Route::Slot),
            // Without pointers, kernels reach the host's memory only through an argument.
            Exposure::ByMoving | Exposure::Helpers(_) if addressing == Addressing::Buffers => {
                Some(Route::Argument)
            }
            _ => None,
        });

        let (mut adapted, mut link_log) = (prepared.spirv.clone(), prepared.link_log.clone());
        let supplied = device_library::parts_needed(&adapted, device);
        if !supplied.is_empty() && is_ours {
            adapted = Arc::new(prepared::link(&adapted, &supplied, &mut link_log)?);
        }
        let exposes_variables = matches!(prepared.conventions.exposure, Exposure::ByMoving);
        let mut facts =
            Facts { exposes_variables, route: route.unwrap_or_default(), ..quirks::facts_of(device) };
        if let Addressing::Arenas(count) = addressing {
            (facts.arenas, facts.buffer_arguments) = (count, prepared.conventions.buffer_arguments());
        }
        // The runtime counts on these two, so they cannot be switched off.
        let is_needed = |pass: &Pass| {
            pass.name == variable_table::PASS.name && route.is_some()
                || pass.name == arena_arguments::PASS.name && facts.arenas > 0
        };
        let is_wanted =
            |pass: &Pass, is_on: bool| (is_on || is_needed(pass)) && (is_ours || !pass.is_noticeable);
        let rewritten = settings.quirks.rewrite(&adapted, device, &facts, is_wanted)?;
        let mut refused_kernels = settings.quirks.refused_kernels(&adapted, device);
        let local_warps: HashMap<usize, Result<(), RewriteError>> =
            rewritten.local_warps.into_iter().collect();
        refused_kernels.retain(|kernel, _| !matches!(local_warps.get(kernel), Some(Ok(()))));
        let mut adapted = rewritten.spirv.map_or(adapted, Arc::new);
        let mut left_out: HashMap<usize, Vec<Need>> = HashMap::new();
        if is_ours && settings.quirks.follows(quirks::Policy::LeaveOutUnsupported, device) {
            let unsupported = needs::unsupported_kernels(&adapted, device);
            if !unsupported.is_empty()
                && let Ok(rest) = hollow_out(&adapted, |kernel| unsupported.contains_key(&kernel))
            {
                (adapted, left_out) = (Arc::new(rest), unsupported);
            }
        }
        for (index, kernel) in prepared.spirv.kernels().iter().enumerate().filter(|_| is_ours) {
            if let Some(cause) = refused_kernels.get(&index) {
                let (kernel, module) = (display_name(kernel.name(), false), escape(&prepared.name));
                log::warn!("{kernel} in {module} cannot be launched on {}: {cause}", escape(&device.name));
            }
        }

        let count = adapted.kernels().len();
        let (slicer, parts) = cut(&adapted, &prepared, mode).unzip();
        let parts = parts.unwrap_or_else(|| vec![(0..count).collect()]);
        let mut places = vec![(0, 0); count];
        for (part, kernels) in parts.iter().enumerate() {
            for (position, &kernel) in kernels.iter().enumerate() {
                places[kernel] = (part, position);
            }
        }
        let fusing = slicer.as_ref().filter(|_| mode == BuildMode::Kernel);
        Ok(Self {
            fused_helpers: fusing.and_then(|slicer| FusedHelpers::new(&adapted, slicer, &parts)),
            table: rewritten.table,
            addressing,
            // With buffer addresses, to declare the arenas costs a tenth of each launch.
            kept_to_arguments: if settings.memory == MemoryOwner::Hip && !device.has_svm() {
                prepared.spirv.kernels_kept_to_arguments()
            } else {
                HashSet::default()
            },
            refused_kernels,
            left_out,
            local_warps,
            doubts_subgroup_sizes: rewritten.applied.contains(&subgroup_size::PASS.name)
                || settings.quirks.follows(quirks::Policy::CheckSubgroupSize, device),
            mode: if slicer.is_some() { mode } else { BuildMode::Module },
            adapted,
            parts,
            places,
            slicer,
            quirks: rewritten.applied,
            options: if is_ours {
                options(device, &[&settings.options, &prepared.options])
            } else {
                prepared.options.clone()
            },
            link_log,
            prepared,
        })
    }

    /// Whether the driver gets the very bytes that the host gave.
    pub fn is_as_given(&self) -> bool {
        Arc::ptr_eq(&self.adapted, &self.prepared.spirv) && !self.prepared.is_linked && !self.is_sliced()
    }

    /// Whether a kernel's results depend on the size of the driver's subgroups.
    pub(super) fn uses_driver_subgroups(&self, kernel: usize) -> bool {
        self.prepared.conventions.needs(kernel).subgroups
            && !matches!(self.local_warps.get(&kernel), Some(Ok(())))
    }

    /// The error for a kernel that cannot run on the device. `cause` ends in the way out.
    pub(super) fn refusal(&self, kernel: usize, cause: &str) -> Error {
        let message = match self.local_warps.get(&kernel) {
            Some(Err(why)) => format!(
                "its warp functions cannot be computed through local memory, because {why}, and {cause}"
            ),
            _ => cause.to_owned(),
        };
        Error::new(ErrorKind::NotSupported, message)
    }

    /// Fails for a kernel that is left out of the build.
    pub(super) fn check_built(&self, kernel: usize) -> Result<()> {
        let Some(needs) = self.left_out.get(&kernel) else { return Ok(()) };
        let help = if needs.iter().any(|need| matches!(need, Need::Feature(Feature::Doubles, _))) {
            "use float, or set SPVLOAD_QUIRKS=demote-doubles if the doubles come only from literals such as 0.5"
        } else {
            "use another device"
        };
        let needs: Vec<String> = needs.iter().map(Need::to_string).collect();
        Err(self
            .refusal(kernel, &format!("it needs {}, which the device lacks; {help}", needs.join(" and "))))
    }

    pub fn is_sliced(&self) -> bool {
        self.slicer.is_some()
    }

    /// The kernels that are in a piece.
    pub(super) fn kernels_of(&self, piece: Piece) -> Vec<usize> {
        match (piece, &self.fused_helpers) {
            (Piece::Part(part), _) | (Piece::FusedHelpers, &Some(FusedHelpers { part, .. })) => {
                self.parts[part].clone()
            }
            _ => (0..self.places.len()).collect(),
        }
    }

    /// What the driver gets for a piece.
    pub(super) fn spirv_of(&self, piece: Piece) -> Result<Arc<Spirv<'static>>> {
        let (slicer, kernels) = match (piece, &self.slicer, &self.fused_helpers) {
            (Piece::Part(part), Some(slicer), _) => (slicer, &self.parts[part]),
            (Piece::FusedHelpers, _, Some(fused)) => return Ok(fused.spirv.clone()),
            _ => return Ok(self.adapted.clone()),
        };
        match slicer.slice(kernels) {
            Ok(slice) => Ok(Arc::new(slice)),
            Err(why) => Err(Error::new(
                ErrorKind::InvalidImage,
                format!("a kernel cannot be cut out, because {why}; build whole modules"),
            )),
        }
    }
}

fn can_use_slot(device: &DeviceInfo, settings: &Settings, addressing: Addressing) -> bool {
    !settings.quirks.is_on(variable_table::PASS.name, device) && addressing != Addressing::Buffers
}

/// Whether a module has code enough for a parallel build.
pub fn is_worth_cutting(module: &Spirv<'_>) -> bool {
    module.balanced_parts((0..module.kernels().len()).map(|kernel| vec![kernel]).collect()).len() > 1
}

pub(super) fn gains_from_parallel(module: &Spirv<'_>, device: &DeviceInfo, settings: &Settings) -> bool {
    !settings.quirks.follows(quirks::Policy::BuildWhole, device) && is_worth_cutting(module)
}

/// The kernels of each part, or `None` where the module is built whole.
fn cut(module: &Spirv<'_>, prepared: &Prepared, mode: BuildMode) -> Option<(Slicer, Vec<Vec<usize>>)> {
    if mode == BuildMode::Module {
        return None;
    }
    // An unchanged program may ask a kernel for the names and types of its arguments.
    let slicer = Slicer::new(module, prepared.caller == Caller::Unchanged);
    let slicer = slicer
        .inspect_err(|why| log::info!("{} is built whole, because {why}", escape(&prepared.name)))
        .ok()?;
    let mut groups = module.kernel_groups();
    if mode == BuildMode::Parallel {
        return Some((slicer, module.balanced_parts(groups))).filter(|(_, parts)| parts.len() > 1);
    }
    // The helpers all run together, and one build of them is faster than one each.
    let is_helper = |&kernel: &usize| is_helper_kernel(module.kernels()[kernel].name());
    let helpers: Vec<usize> = groups.extract_if(.., |group| group.iter().all(is_helper)).flatten().collect();
    groups.extend(Some(helpers).filter(|helpers| !helpers.is_empty()));
    Some((slicer, groups))
}

fn check_device(spirv: &Spirv<'_>, device: &DeviceInfo) -> Result<()> {
    if device.spirv.is_some() {
        return check_address_bits(spirv, device);
    }
    let refusal =
        format!("the driver ({}) takes no SPIR-V; use another device, or a newer driver", device.platform);
    Err(Error::new(ErrorKind::NoBinaryForGpu, refusal))
}

pub(super) fn check_address_bits(spirv: &Spirv<'_>, device: &DeviceInfo) -> Result<()> {
    let (module_bits, device_bits) = (spirv.address_bits(), device.address_bits);
    if module_bits == device_bits {
        return Ok(());
    }
    let refusal = format!(
        "this is a {module_bits}-bit module, and the device is {device_bits}-bit; compile for spirv{device_bits}"
    );
    Err(Error::new(ErrorKind::NoBinaryForGpu, refusal))
}

/// Without the device's language version, Intel cannot find its own built-ins for generic pointers.
pub(super) fn options(device: &DeviceInfo, extra: &[&str]) -> String {
    let mut options: Vec<&str> = Vec::new();
    if !extra.iter().any(|given| given.contains("-cl-std=")) {
        match device.opencl_version() {
            (3.., _) => options.push("-cl-std=CL3.0"),
            (2, _) => options.push("-cl-std=CL2.0"),
            _ => {}
        }
    }
    options.extend(extra.iter().map(|given| given.trim()).filter(|given| !given.is_empty()));
    options.join(" ")
}

/// The slices that per-kernel builds would hand to a driver that needs no quirk.
pub fn slices(module: &Spirv<'_>) -> Result<Vec<Spirv<'static>>, RewriteError> {
    let slicer = Slicer::new(module, false)?;
    module.kernel_groups().iter().map(|group| slicer.slice(group)).collect()
}
