//! A module as one device gets it: with the device library linked, quirks applied, and cut into
//! the parts that are built. Making a plan calls no driver.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use super::outline::{Cut, Outline, Unsupported};
use super::prepared::{self, Caller, Prepared};
use super::settings::{Addressing, MemoryOwner, Settings};
use super::signature::Signature;
use super::{device_library, needs, quirks};
use crate::cache::{Cache, Key};
use crate::cl::DeviceInfo;
use crate::error::{Error, ErrorKind, Result};
use crate::spirv::conventions::{Exposure, is_helper_kernel};
use crate::spirv::ir::RewriteError;
use crate::spirv::passes::pass::{Facts, Pass};
use crate::spirv::passes::{arena_arguments, subgroup_size, variable_table};
use crate::spirv::tools::{Slicer, hollow_out};
use crate::spirv::variables::Route;
use crate::spirv::{HashSet, Spirv};
use crate::text::escape;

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

/// A smaller module is planned as fast as its outline is read.
const WORTH_AN_OUTLINE: usize = 8 << 10;

/// What the driver is given.
pub(super) struct Code {
    pub adapted: Arc<Spirv<'static>>,
    /// Absent where the one part is the whole module.
    slicer: Option<Slicer>,
    pub fused_helpers: Option<FusedHelpers>,
}

/// A module, and what it is planned for.
#[derive(Clone, Copy)]
pub(super) struct Planner<'a> {
    pub prepared: &'a Arc<Prepared>,
    pub device: &'a DeviceInfo,
    pub settings: &'a Settings,
}

pub struct Plan {
    pub prepared: Arc<Prepared>,
    pub(super) outline: Outline,
    pub(super) addressing: Addressing,
    /// The kernels whose launches need not tell the driver of other allocations than their arguments.
    pub(super) kept_to_arguments: HashSet<usize>,
    /// For each kernel, its part and its position there.
    pub(super) places: Vec<(usize, usize)>,
    pub(super) options: String,
    /// Each part's, once it is known.
    signatures: Box<[OnceLock<Signature>]>,
    /// A plan from a stored outline has none, until something has to be built.
    code: OnceLock<Result<Code>>,
    /// Where the outline is to be stored, unless it came from there.
    outline_key: Option<Key>,
}

impl Planner<'_> {
    pub fn plan(self, cut: Cut) -> Result<Plan> {
        // Kernels that share a variable can be built apart only if they are told where it is.
        let may_move = cut != Cut::Whole && !matches!(self.prepared.conventions.exposure, Exposure::None);
        let apart = if may_move { self.adapt(cut, Some(Route::Argument)).ok() } else { None };
        let (outline, code) = match apart {
            Some((outline, code)) if outline.cut == cut && !matches!(outline.table, Some(Err(_))) => {
                (outline, code)
            }
            _ => self.adapt(cut, None)?,
        };
        Ok(Plan { outline_key: self.outline_key(cut), ..self.complete(outline, Some(code), Vec::new()) })
    }

    /// The same plan, if the disk cache has its outline.
    pub fn recall(self, cut: Cut) -> Option<Plan> {
        let (outline, signatures) = Outline::load(self.settings.cache.as_ref()?, &self.outline_key(cut)?)?;
        Some(self.complete(outline, None, signatures))
    }

    /// The whole module with a table of variables, but with no hidden argument. There is none on
    /// a device without program-scope variables, or without pointers.
    pub fn with_table_in_slot(self) -> Option<Result<Plan>> {
        let adapted = self.can_use_slot().then(|| self.adapt(Cut::Whole, Some(Route::Slot)))?;
        Some(adapted.map(|(outline, code)| self.complete(outline, Some(code), Vec::new())))
    }

    fn addressing(self) -> Addressing {
        self.settings.addressing(self.device, &self.prepared.conventions.exposure)
    }

    fn can_use_slot(self) -> bool {
        !self.settings.quirks.is_on(variable_table::PASS.name, self.device)
            && self.addressing() != Addressing::Buffers
    }

    /// It covers all that [`adapt`](Self::adapt) reads. Slices are built one by one, so they get no outline.
    fn outline_key(self, cut: Cut) -> Option<Key> {
        let Self { prepared, device, settings } = self;
        let exposes_variables = matches!(prepared.conventions.exposure, Exposure::ByMoving);
        let choices = (cut, prepared.caller, exposes_variables, self.addressing(), &settings.quirks);
        let is_worthwhile = cut != Cut::Slices && prepared.spirv.bytes().len() >= WORTH_AN_OUTLINE;
        is_worthwhile.then(|| {
            // Another release of Rust may hash these differently, which only costs planning again.
            let mut hash = DefaultHasher::new();
            (device, choices).hash(&mut hash);
            Outline::key().field(prepared.spirv.sha256()).field(hash.finish().to_le_bytes()).finish()
        })
    }

    fn complete(self, outline: Outline, code: Option<Code>, signatures: Vec<Signature>) -> Plan {
        let Self { prepared, device, settings } = self;
        let mut places = vec![(0, 0); outline.parts.iter().map(Vec::len).sum()];
        for (part, kernels) in outline.parts.iter().enumerate() {
            for (position, &kernel) in kernels.iter().enumerate() {
                places[kernel] = (part, position);
            }
        }
        let mut signatures: Vec<OnceLock<Signature>> = signatures.into_iter().map(OnceLock::from).collect();
        signatures.resize_with(outline.parts.len(), OnceLock::new);
        Plan {
            prepared: prepared.clone(),
            outline,
            addressing: self.addressing(),
            // Without SVM a launch must name the arenas to the driver, which costs a tenth of its time. These are spared that.
            kept_to_arguments: if settings.memory == MemoryOwner::Hip && !device.has_svm() {
                prepared.spirv.kernels_kept_to_arguments()
            } else {
                HashSet::default()
            },
            places,
            options: match prepared.caller {
                Caller::Loader => options(device, &[&settings.options, &prepared.options]),
                Caller::Unchanged => prepared.options.clone(),
            },
            signatures: signatures.into(),
            code: code.map(Ok).map_or_else(OnceLock::new, OnceLock::from),
            outline_key: None,
        }
    }

    /// `route` asks for a table of variables, whether or not the module or the device needs one.
    fn adapt(self, cut: Cut, route: Option<Route>) -> Result<(Outline, Code)> {
        let Self { prepared, device, settings } = self;
        check_device(&prepared.spirv, device)?;
        let (is_ours, addressing) = (prepared.caller == Caller::Loader, self.addressing());
        let route = route.or(match prepared.conventions.exposure {
            Exposure::ByMoving if self.can_use_slot() => Some(Route::Slot),
            // Without pointers, kernels reach the host's memory only through an argument.
            Exposure::ByMoving | Exposure::Helpers(_) if addressing == Addressing::Buffers => {
                Some(Route::Argument)
            }
            _ => None,
        });

        let (mut adapted, mut link_log) = (prepared.spirv.clone(), String::new());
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
        let mut left_out: HashMap<usize, Unsupported> = HashMap::new();
        if is_ours && settings.quirks.follows(quirks::Policy::LeaveOutUnsupported, device) {
            let unsupported = needs::unsupported_kernels(&adapted, device);
            if !unsupported.is_empty()
                && let Ok(rest) = hollow_out(&adapted, |kernel| unsupported.contains_key(&kernel))
            {
                (adapted, left_out) = (Arc::new(rest), unsupported);
            }
        }

        let (slicer, parts) = cut_up(&adapted, &prepared.name, cut).unzip();
        let outline = Outline {
            cut: if slicer.is_some() { cut } else { Cut::Whole },
            route,
            table: rewritten.table,
            refused_kernels,
            left_out,
            local_warps,
            doubts_subgroup_sizes: rewritten.applied.contains(&subgroup_size::PASS.name)
                || settings.quirks.follows(quirks::Policy::CheckSubgroupSize, device),
            parts: parts.unwrap_or_else(|| vec![(0..adapted.kernels().len()).collect()]),
            is_rewritten: !Arc::ptr_eq(&adapted, &prepared.spirv),
            quirks: rewritten.applied.into_iter().map(str::to_owned).collect(),
            link_log,
        };
        let fusing = slicer.as_ref().filter(|_| cut == Cut::Slices);
        let fused_helpers = fusing.and_then(|slicer| FusedHelpers::new(&adapted, slicer, &outline.parts));
        Ok((outline, Code { adapted, slicer, fused_helpers }))
    }
}

impl Plan {
    /// Whether the driver gets the very bytes that the host gave.
    pub fn is_as_given(&self) -> bool {
        !self.outline.is_rewritten && !self.prepared.is_linked && !self.is_sliced()
    }

    pub(super) fn link_log(&self) -> String {
        format!("{}{}", self.prepared.link_log, self.outline.link_log)
    }

    /// The planner must be the one that made this plan.
    pub(super) fn code(&self, planner: Planner<'_>) -> Result<&Code> {
        let adapt = || planner.adapt(self.outline.cut, self.outline.route).map(|(_, code)| code);
        self.code.get_or_init(adapt).as_ref().map_err(Error::clone)
    }

    pub(super) fn fused_helpers(&self) -> Option<&FusedHelpers> {
        self.code.get()?.as_ref().ok()?.fused_helpers.as_ref()
    }

    /// `spirv` gives the piece's code, and is called only if its signature is not known yet.
    pub(super) fn signature(
        &self,
        piece: Piece,
        spirv: impl FnOnce() -> Result<Arc<Spirv<'static>>>,
    ) -> Result<Cow<'_, Signature>> {
        let Piece::Part(part) = piece else { return Ok(Cow::Owned(Signature::of(&*spirv()?))) };
        if let Some(known) = self.signatures[part].get() {
            return Ok(Cow::Borrowed(known));
        }
        let spirv = spirv()?;
        Ok(Cow::Borrowed(self.signatures[part].get_or_init(|| Signature::of(&spirv))))
    }

    /// For a plan whose parts are all in the disk cache.
    pub(super) fn store_outline(&self, cache: &Cache) {
        if let Some(key) = &self.outline_key
            && let Some(signatures) = self.signatures.iter().map(OnceLock::get).collect::<Option<Vec<_>>>()
        {
            self.outline.store(cache, key, &signatures);
        }
    }

    /// Whether a kernel's results depend on the size of the driver's subgroups.
    pub(super) fn uses_driver_subgroups(&self, kernel: usize) -> bool {
        self.prepared.conventions.needs(kernel).subgroups
            && !matches!(self.outline.local_warps.get(&kernel), Some(Ok(())))
    }

    /// The error for a kernel that cannot run on the device. `cause` ends in the way out.
    pub(super) fn refusal(&self, kernel: usize, cause: &str) -> Error {
        let message = match self.outline.local_warps.get(&kernel) {
            Some(Err(why)) => format!(
                "its warp functions cannot be computed through local memory, because {why}, and {cause}"
            ),
            _ => cause.to_owned(),
        };
        Error::new(ErrorKind::NotSupported, message)
    }

    /// Fails for a kernel that is left out of the build.
    pub(super) fn check_built(&self, kernel: usize) -> Result<()> {
        let Some(Unsupported { needs, has_doubles }) = self.outline.left_out.get(&kernel) else {
            return Ok(());
        };
        let help = if *has_doubles {
            "use float, or set SPVLOAD_QUIRKS=demote-doubles if the doubles come only from literals such as 0.5"
        } else {
            "use another device"
        };
        Err(self
            .refusal(kernel, &format!("it needs {}, which the device lacks; {help}", needs.join(" and "))))
    }

    /// The kernels that are left out of the build, each with its error.
    pub(super) fn left_out(&self) -> impl Iterator<Item = (String, Error)> {
        let kernels = self.prepared.spirv.kernels().iter().enumerate();
        kernels.filter_map(|(index, kernel)| {
            self.check_built(index).err().map(|error| (kernel.name().to_owned(), error))
        })
    }

    pub fn is_sliced(&self) -> bool {
        self.outline.cut != Cut::Whole
    }

    /// The kernels that are in a piece.
    pub(super) fn kernels_of(&self, piece: Piece) -> Vec<usize> {
        match (piece, self.fused_helpers()) {
            (Piece::Part(part), _) | (Piece::FusedHelpers, Some(&FusedHelpers { part, .. })) => {
                self.outline.parts[part].clone()
            }
            _ => (0..self.places.len()).collect(),
        }
    }

    /// What the driver gets for a piece.
    pub(super) fn spirv_of(&self, piece: Piece, planner: Planner<'_>) -> Result<Arc<Spirv<'static>>> {
        let code = self.code(planner)?;
        let (slicer, kernels) = match (piece, &code.slicer, &code.fused_helpers) {
            (Piece::Part(part), Some(slicer), _) => (slicer, &self.outline.parts[part]),
            (Piece::FusedHelpers, _, Some(fused)) => return Ok(fused.spirv.clone()),
            _ => return Ok(code.adapted.clone()),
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

/// The kernels of each part, or `None` where the module is built whole.
fn cut_up(module: &Spirv<'_>, name: &str, cut: Cut) -> Option<(Slicer, Vec<Vec<usize>>)> {
    if cut == Cut::Whole {
        return None;
    }
    let slicer = Slicer::new(module, cut == Cut::Parts { are_described: true });
    let slicer =
        slicer.inspect_err(|why| log::info!("{} is built whole, because {why}", escape(name))).ok()?;
    let mut groups = module.kernel_groups();
    if cut != Cut::Slices {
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
