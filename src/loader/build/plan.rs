//! A module as one device gets it: with the device library linked, quirks applied, and cut into
//! the units that are built and that fail together.

use std::ffi::CString;
use std::sync::Arc;

use super::programs::{Purpose, Request};
use super::verify::{Failure, Verified};
use super::{Quirk, device_library, dump, quirks};
use crate::cl;
use crate::loader::builder::Settings;
use crate::loader::conventions::Variables;
use crate::loader::launch::Ready;
use crate::loader::module::Instance;
use crate::loader::prepared::{self, Prepared};
use crate::loader::remembered::Remembered;
use crate::loader::{BuildMode, Cause, Device, Diagnosis, explain};
use crate::spirv::Spirv;
use crate::spirv::rewrite::Slicer;
use crate::text::escape;
use crate::{Error, ErrorKind, Result};

const UNOPTIMISED: &str = "-cl-opt-disable";

/// Kernels keep their positions through every rewrite. The fields drop in order, users first.
pub(crate) struct Plan {
    pub ready: Vec<Remembered<Box<Ready>>>,
    pub variables: Remembered<Arc<Variables>>,
    units: Vec<Unit>,
    /// For each kernel, its unit and its position there.
    places: Vec<(usize, usize)>,
    spirv: Arc<Spirv<'static>>,
    /// Present where units are slices.
    slicer: Option<Slicer>,
    quirks: Vec<&'static str>,
    options: String,
    link_log: String,
}

struct Unit {
    kernels: Vec<usize>,
    built: Remembered<Built>,
}

struct Built {
    program: Arc<Verified>,
    options: String,
}

impl Plan {
    pub fn new(prepared: &Prepared, device: &Device, settings: &Settings, name: &str) -> Result<Self> {
        check_device(&prepared.spirv, device)?;
        let mut link_log = prepared.link_log.clone();
        let mut spirv = prepared.spirv.clone();
        let parts = device_library::parts_needed(&spirv, device.info());
        if !parts.is_empty() {
            let linked =
                prepared::link(&spirv, parts.iter().map(|(name, part)| (*name, part)), &mut link_log)?;
            spirv = Arc::new(
                linked
                    .finish()
                    .map_err(|error| prepared::link_failed("the device library", &error, &link_log))?,
            );
        }
        let quirks: Vec<&Quirk> =
            settings.quirks.for_device(device.info()).filter(|quirk| (quirk.concerns)(&spirv)).collect();
        if !quirks.is_empty() {
            spirv = Arc::new(apply(&quirks, &spirv)?);
        }
        let slicer = (settings.mode == BuildMode::Kernel)
            .then(|| {
                Slicer::new(&spirv)
                    .inspect_err(|why| log::info!("{} is built whole, because {why}", escape(name)))
                    .ok()
            })
            .flatten();
        let count = spirv.kernels().len();
        let groups = if slicer.is_some() { spirv.kernel_groups() } else { vec![(0..count).collect()] };
        let mut places = vec![(0, 0); count];
        for (unit, kernels) in groups.iter().enumerate() {
            kernels.iter().enumerate().for_each(|(position, &kernel)| places[kernel] = (unit, position));
        }
        Ok(Self {
            ready: (0..count).map(|_| Remembered::default()).collect(),
            variables: Remembered::default(),
            units: groups.into_iter().map(|kernels| Unit { kernels, built: Remembered::default() }).collect(),
            places,
            spirv,
            slicer,
            quirks: quirks.iter().map(|quirk| quirk.name()).collect(),
            options: options(device, &[&settings.options, &prepared.options]),
            link_log,
        })
    }

    /// Whether kernels lost the subgroup size that they ask for.
    pub fn dropped_subgroup_sizes(&self) -> bool {
        self.quirks.contains(&quirks::SUBGROUP_SIZE)
    }

    pub fn is_sliced(&self) -> bool {
        self.slicer.is_some()
    }
}

fn check_device(spirv: &Spirv<'_>, device: &Device) -> Result<()> {
    let (module_bits, device_bits) = (spirv.address_bits(), device.info().address_bits);
    let refusal = if !device.takes_spirv() {
        format!("the driver ({}) takes no SPIR-V; use another device, or a newer driver", device.platform())
    } else if module_bits != device_bits {
        format!(
            "this is a {module_bits}-bit module, and the device is {device_bits}-bit; compile for spirv{device_bits}"
        )
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::NoBinaryForGpu, refusal))
}

pub(crate) fn with_every_quirk(spirv: &Spirv<'_>) -> Result<Spirv<'static>> {
    apply(&Quirk::all().iter().filter(|quirk| (quirk.concerns)(spirv)).collect::<Vec<&Quirk>>(), spirv)
}

fn apply(quirks: &[&Quirk], spirv: &Spirv<'_>) -> Result<Spirv<'static>> {
    let rewritten = crate::spirv::rewrite::Draft::new(spirv).and_then(|mut draft| {
        quirks.iter().for_each(|quirk| (quirk.apply)(&mut draft, spirv));
        draft.finish()
    });
    rewritten.map_err(|why| {
        Error::new(
            ErrorKind::InvalidImage,
            format!("it cannot be adapted to the driver, because {why}; try SPVLOAD_QUIRKS=none"),
        )
    })
}

/// Without the device's language version, Intel cannot find its own built-ins for generic pointers.
fn options(device: &Device, extra: &[&str]) -> String {
    let standard = match device.opencl_version() {
        _ if extra.iter().any(|options| options.contains("-cl-std=")) => "",
        (3.., _) => "-cl-std=CL3.0",
        (2, _) => "-cl-std=CL2.0",
        _ => "",
    };
    let parts = [standard].into_iter().chain(extra.iter().map(|options| options.trim()));
    parts.filter(|part| !part.is_empty()).collect::<Vec<&str>>().join(" ")
}

impl<'a> Instance<'a> {
    /// The program that has a kernel, and the kernel's position in it.
    pub fn program_of(self, kernel: usize, purpose: Purpose) -> Result<(&'a Arc<Verified>, usize)> {
        let (unit, position) = self.plan.places[kernel];
        Ok((self.program(&self.plan.units[unit], purpose)?, position))
    }

    /// Builds every unit, even after one has failed, and returns the first failure.
    pub fn build_all(self, purpose: Purpose) -> Result<()> {
        let outcomes: Vec<Result<()>> =
            self.plan.units.iter().map(|unit| self.program(unit, purpose).map(drop)).collect();
        outcomes.into_iter().collect()
    }

    pub fn whole_program(self) -> Result<&'a cl::Program> {
        if self.plan.is_sliced() {
            let message =
                "per-kernel builds have no one program; make a kernel object, or build whole modules";
            return Err(Error::new(ErrorKind::NotSupported, message).about(self.subject()));
        }
        Ok(self.program(&self.plan.units[0], Purpose::Use)?.program())
    }

    pub fn log(self) -> Vec<u8> {
        let built = self.plan.units.iter().filter_map(|unit| unit.built.get());
        self.plan.link_log.bytes().chain(built.flat_map(|built| built.program.program().log())).collect()
    }

    fn program(self, unit: &'a Unit, purpose: Purpose) -> Result<&'a Arc<Verified>> {
        let mut is_new = false;
        let built = unit.built.get_or_try(|| {
            is_new = true;
            self.build(unit, purpose).map_err(|error| error.about(self.subject()))
        })?;
        // It may have been built earlier without being stored.
        if purpose == Purpose::WarmUp && !is_new {
            let (spirv, label) = (self.spirv_of(unit)?, self.subject());
            self.module.shared.programs.warm(&self.request(&spirv, &built.options, &label)?, &built.program);
        }
        Ok(&built.program)
    }

    fn spirv_of(self, unit: &Unit) -> Result<Arc<Spirv<'static>>> {
        let Some(slicer) = &self.plan.slicer else { return Ok(self.plan.spirv.clone()) };
        slicer.slice(&unit.kernels).map(Arc::new).map_err(|why| {
            Error::new(
                ErrorKind::InvalidImage,
                format!("a kernel cannot be cut out, because {why}; build whole modules"),
            )
        })
    }

    fn request<'r>(self, spirv: &'r Spirv<'r>, options: &str, label: &'r str) -> Result<Request<'r>>
    where
        'a: 'r,
    {
        let options = CString::new(options)
            .map_err(|_| Error::new(ErrorKind::InvalidValue, "the build options hold a NUL"))?;
        let (settings, context) = (&self.module.shared.settings, &self.device.open()?.context);
        Ok(Request {
            settings,
            device: self.device,
            context,
            spirv,
            options,
            quirks: &self.plan.quirks,
            label,
        })
    }

    fn build(self, unit: &Unit, purpose: Purpose) -> Result<Built> {
        let (shared, spirv, label) = (&self.module.shared, self.spirv_of(unit)?, self.subject());
        let attempt = |options: &str| -> Result<Built> {
            match shared.programs.obtain(&self.request(&spirv, options, &label)?, purpose) {
                Ok(program) => Ok(Built { program, options: options.to_owned() }),
                Err(Failure::Other(error)) => Err(error),
                Err(Failure::Module(found)) => Err(self.diagnose(*found, unit, &spirv)),
            }
        };
        let mut outcome = attempt(&self.plan.options);
        let is_unexplained =
            |found: &Diagnosis| found.cause == Cause::KernelsDropped && found.unresolved.is_empty();
        if shared.settings.retry_unoptimised
            && !self.plan.options.contains(UNOPTIMISED)
            && outcome.as_ref().is_err_and(|error| error.diagnosis().is_some_and(is_unexplained))
        {
            log::warn!(
                "{}: the driver dropped kernels, so it is built again with {UNOPTIMISED}, and will run slower",
                escape(&label)
            );
            outcome = attempt(&format!("{} {UNOPTIMISED}", self.plan.options)).or(outcome);
        }
        if let (Err(error), Some(folder)) = (&outcome, &shared.settings.dump_dir) {
            dump::save(folder, &spirv, self.device, error);
        }
        outcome
    }

    fn diagnose(self, mut diagnosis: Diagnosis, unit: &Unit, built: &Spirv<'_>) -> Error {
        let whole = &self.prepared.spirv;
        let kernels: Vec<&str> = unit.kernels.iter().map(|&kernel| whole.kernels()[kernel].name()).collect();
        // A quirk may have renamed them for the driver.
        for name in diagnosis.missing.iter_mut().chain(diagnosis.miscounted.iter_mut().map(|(name, ..)| name))
        {
            if let Some(position) = built.kernel_index(name) {
                kernels[position].clone_into(name);
            }
        }
        diagnosis.log.splice(..0, self.plan.link_log.bytes());
        explain::blame(&mut diagnosis, whole, built, &kernels, self.device);
        Error::diagnosed(diagnosis).about(self.subject())
    }
}
