//! A module as one device gets it: with the device library linked, quirks applied, and cut into
//! the parts that are built. Making a plan calls no driver.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Prepared, Settings, device_library, prepared, quirks};
use crate::cl::DeviceInfo;
use crate::error::{Error, ErrorKind, Result};
use crate::spirv::Spirv;
use crate::spirv::conventions::{Exposure, is_helper_kernel, is_metadata};
use crate::spirv::rewrite::{self, Draft, HostedVariable, RewriteError, Route, Slicer, Table, Wanted};
use crate::text::{display_name, escape};

/// How much is built when a kernel is first used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BuildMode {
    /// The whole module. If any kernel fails, all do.
    #[default]
    Module,
    /// Only what the kernel reaches. It fails only with kernels that it shares variables with.
    Kernel,
    /// The whole module, in parts that worker processes build side by side. If any kernel fails, all do.
    Parallel,
}

/// Where a module's program-scope variables are kept.
pub(crate) enum Hosting {
    /// In the program, where the host cannot reach them.
    None,
    /// The same, because the rewrite that would move them failed.
    Unmovable(RewriteError),
    Slots {
        variables: Vec<HostedVariable>,
        /// For each kernel, whether it reaches a slot.
        users: Vec<bool>,
    },
    Table(Table),
}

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

/// Kernels keep their positions through every rewrite.
pub struct Plan {
    pub prepared: Arc<Prepared>,
    /// The prepared module, with the kernel that binds its slots if it has any. Its kernels have
    /// the names that the host knows.
    pub module: Arc<Spirv<'static>>,
    pub(crate) hosting: Hosting,
    /// The kernels that must not be launched on this device, each with the cause.
    pub(crate) refused_kernels: HashMap<usize, &'static str>,
    /// Whether kernels may run at another subgroup size than they ask for.
    pub(crate) doubts_subgroup_sizes: bool,
    /// Whether a local argument of no bytes gets plenty.
    pub(crate) fills_empty_local: bool,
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
            BuildMode::Kernel if settings.transparent => BuildMode::Module,
            mode => mode,
        };
        // Kernels that share a variable can part only if they are told where it is.
        if mode != BuildMode::Module && !matches!(prepared.conventions.exposure, Exposure::None) {
            let parted = Self::adapt(prepared.clone(), device, settings, mode, Some(Route::Argument));
            if let Ok(plan) = parted
                && plan.is_sliced()
                && (matches!(&plan.hosting, Hosting::Table(table) if table.users.contains(&true))
                    || !has_global_variables(&prepared.spirv))
            {
                return Ok(plan);
            }
        }
        Self::adapt(prepared, device, settings, mode, None)
    }

    /// The whole module with this plan's table of variables, but with no hidden argument. There
    /// is none on a device without program-scope variables, or without pointers.
    pub(crate) fn with_table_in_slot(
        &self,
        device: &DeviceInfo,
        settings: &Settings,
    ) -> Option<Result<Self>> {
        let adapt =
            || Self::adapt(self.prepared.clone(), device, settings, BuildMode::Module, Some(Route::Slot));
        (!settings.quirks.is_on(quirks::VARIABLE_TABLE, device) && !settings.has_only_buffers(device))
            .then(adapt)
    }

    /// `table` asks for a table of variables, whether or not the device needs one.
    fn adapt(
        prepared: Arc<Prepared>,
        device: &DeviceInfo,
        settings: &Settings,
        mode: BuildMode,
        table: Option<Route>,
    ) -> Result<Self> {
        check_device(&prepared.spirv, device)?;
        // Without pointers, kernels reach the host's memory only through an argument.
        let needs_table =
            settings.has_only_buffers(device) && !matches!(prepared.conventions.exposure, Exposure::None);
        let table = table.or(needs_table.then_some(Route::Argument));
        let mut link_log = prepared.link_log.clone();
        let exposes_variables = matches!(prepared.conventions.exposure, Exposure::ByMoving);
        let (module, mut hosting) =
            if exposes_variables && table.is_none() && !settings.quirks.is_on(quirks::VARIABLE_TABLE, device)
            {
                host_in_slots(&prepared.spirv)
            } else {
                (prepared.spirv.clone(), Hosting::None)
            };

        let mut adapted = module.clone();
        let supplied = device_library::parts_needed(&adapted, device);
        if !supplied.is_empty() && !settings.transparent {
            adapted = Arc::new(prepared::link(&adapted, &supplied, &mut link_log)?);
        }
        let rewrites = settings.quirks.rewrites_for(device, &adapted, table.map(|_| quirks::VARIABLE_TABLE));
        let (route, is_in_buffer) = (table.unwrap_or(Route::Argument), settings.has_only_buffers(device));
        let mut mended = quirks::mend(
            &rewrites,
            &adapted,
            device,
            quirks::TableStyle { exposes_variables, route, is_in_buffer },
        )?;
        // A slice that the extra rewrite leaves as it was keeps its key.
        mended.applied.retain(|name| settings.quirks.is_on(name, device));
        if let Some(spirv) = mended.spirv {
            adapted = Arc::new(spirv);
        }
        if let Some(table) = mended.table {
            hosting = Hosting::Table(table);
        }
        let refused_kernels = settings.quirks.refused_kernels(&adapted, device);
        for (&kernel, cause) in refused_kernels.iter().filter(|_| !settings.transparent) {
            let (kernel, module) =
                (display_name(module.kernels()[kernel].name(), false), escape(&prepared.name));
            log::warn!("{kernel} in {module} cannot be launched on {}: {cause}", escape(&device.name));
        }

        let count = adapted.kernels().len();
        let (slicer, parts) = cut(&adapted, &prepared.name, mode, settings).unzip();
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
            module,
            hosting,
            refused_kernels,
            doubts_subgroup_sizes: mended.applied.contains(&quirks::SUBGROUP_SIZE)
                || settings.quirks.follows(quirks::Policy::CheckSubgroupSize, device),
            fills_empty_local: settings.quirks.follows(quirks::Policy::FillEmptyLocal, device),
            mode: if slicer.is_some() { mode } else { BuildMode::Module },
            adapted,
            parts,
            places,
            slicer,
            quirks: mended.applied,
            options: if settings.transparent {
                prepared.options.clone()
            } else {
                options(device, &[&settings.options, &prepared.options])
            },
            link_log,
            prepared,
        })
    }

    /// Whether a kernel needs the variables to be set up because they were moved.
    pub(crate) fn reaches_hosted_variables(&self, kernel: usize) -> bool {
        match &self.hosting {
            Hosting::Slots { users, .. } => users[kernel],
            Hosting::Table(table) => table.users[kernel],
            Hosting::None | Hosting::Unmovable(_) => false,
        }
    }

    /// Whether the driver gets the very bytes that the host gave.
    pub fn is_as_given(&self) -> bool {
        Arc::ptr_eq(&self.adapted, &self.prepared.spirv) && !self.prepared.is_linked && !self.is_sliced()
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
            _ => (0..self.module.kernels().len()).collect(),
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

fn has_global_variables(module: &Spirv<'_>) -> bool {
    module.nodes().iter().any(|node| node.global)
}

/// Whether a module has code enough for a parallel build.
pub fn is_worth_cutting(module: &Spirv<'_>) -> bool {
    module.balanced_parts((0..module.kernels().len()).map(|kernel| vec![kernel]).collect()).len() > 1
}

pub(super) fn gains_from_parallel(module: &Spirv<'_>, device: &DeviceInfo, settings: &Settings) -> bool {
    !settings.quirks.follows(quirks::Policy::BuildWhole, device) && is_worth_cutting(module)
}

/// A slot for each variable makes the bind kernel grow with their number, and keeps each one twice.
fn host_behind_one_slot(module: &Spirv<'_>) -> Option<(Arc<Spirv<'static>>, Hosting)> {
    const MANY: usize = 64;
    const LARGE: usize = 1 << 20;
    let sizes =
        || module.nodes().iter().filter(|node| node.global).filter_map(|node| Some(node.layout?.size));
    if sizes().count() <= MANY && sizes().all(|size| size <= LARGE) {
        return None;
    }
    let wanted = Wanted { is_exposed: |name| !is_metadata(name), constants: false, route: Route::Slot };
    let mut draft = Draft::new(module).ok()?;
    let table = draft.host_in_table(module, wanted).ok()??;
    Some((Arc::new(draft.finish().ok()?), Hosting::Table(table)))
}

fn host_in_slots(module: &Arc<Spirv<'static>>) -> (Arc<Spirv<'static>>, Hosting) {
    if let Some(hosted) = host_behind_one_slot(module) {
        return hosted;
    }
    match rewrite::host_in_slots(module, is_metadata) {
        Ok(Some((hosted, variables))) => {
            let users = hosted.kernels_reaching(|node| node.writable);
            (Arc::new(hosted), Hosting::Slots { variables, users })
        }
        Ok(None) => (module.clone(), Hosting::None),
        Err(why) => (module.clone(), Hosting::Unmovable(why)),
    }
}

/// The kernels of each part, or `None` where the module is built whole.
fn cut(
    module: &Spirv<'_>,
    name: &str,
    mode: BuildMode,
    settings: &Settings,
) -> Option<(Slicer, Vec<Vec<usize>>)> {
    if mode == BuildMode::Module {
        return None;
    }
    let slicer = Slicer::new(module).and_then(|mut slicer| {
        if settings.transparent { slicer.keep_descriptions(module).map(|()| slicer) } else { Ok(slicer) }
    });
    let slicer =
        slicer.inspect_err(|why| log::info!("{} is built whole, because {why}", escape(name))).ok()?;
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
fn options(device: &DeviceInfo, extra: &[&str]) -> String {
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
    let slicer = Slicer::new(module)?;
    module.kernel_groups().iter().map(|group| slicer.slice(group)).collect()
}
