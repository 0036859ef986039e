//! A module's programs on one device: one for each part of its plan, built when it is needed.

use std::cell::LazyCell;
use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use super::entry::{Content, Entry, Reader};
use super::layout::{KernelLayout, VariableLayout};
use super::outline::Cut;
use super::pipeline::{Pipeline, Purpose};
use super::plan::{Piece, Plan, Planner};
use super::prepared::Caller;
use super::quirks::Policy;
use super::remembered::Remembered;
use super::settings::{BuildMode, MemoryOwner};
use super::signature::Signature;
use super::target::Target;
use super::verify::{Caching, Verified};
use super::{crew, driver_build, dump, explain, worker};
use crate::error::{Cause, Diagnosis, Error, ErrorKind, Result};
use crate::spirv::Spirv;
use crate::text::{display_name, escape};

pub(super) const UNOPTIMISED: &str = "-cl-opt-disable";
const LONG_BUILD: Duration = Duration::from_secs(10);
/// Fewer slices than this are built before a worker has started.
pub const SLICES_FOR_WORKERS: usize = 8;

pub struct Programs {
    parts: Box<[Remembered<Built>]>,
    whole: Remembered<Built>,
    fused_helpers: Remembered<Built>,
    /// The verdict on a parallel build.
    made: Remembered<Made>,
    pub(super) plan: Plan,
    pub(crate) variables: VariableLayout,
    /// The module and the device, for errors and logs.
    pub label: String,
    target: Arc<Target>,
    pipeline: Arc<Pipeline>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Made {
    InParts,
    /// There was no worker, or `auto` gave the parts up.
    Whole,
}

/// Who builds a piece, if it has to be built.
#[derive(Clone, Copy)]
enum Builder<'a> {
    Here,
    /// It is ended once `stop` is set.
    Worker {
        stop: &'a AtomicBool,
    },
}

struct Built {
    program: Arc<Verified>,
    options: CString,
}

impl Programs {
    pub(super) fn new(plan: Plan, target: Arc<Target>, pipeline: Arc<Pipeline>) -> Self {
        let parts = (0..plan.outline.parts.len()).map(|_| Remembered::default()).collect();
        let label = format!("{} on {}", plan.prepared.name, target.info().name);
        Self {
            parts,
            whole: Remembered::default(),
            fused_helpers: Remembered::default(),
            made: Remembered::default(),
            variables: VariableLayout::of(&plan),
            plan,
            label,
            target,
            pipeline,
        }
    }

    pub(super) fn planner(&self) -> Planner<'_> {
        Planner {
            prepared: &self.plan.prepared,
            device: self.target.info(),
            settings: &self.pipeline.settings,
        }
    }

    fn cut(&self) -> Cut {
        self.plan.outline.cut
    }

    pub(super) fn is_in_parts(&self) -> bool {
        matches!(self.cut(), Cut::Parts { .. })
    }

    /// Whether the disk cache has an entry for every part.
    pub(super) fn is_stored(&self) -> bool {
        (0..self.parts.len()).all(|part| self.is_part_stored(part))
    }

    pub(super) fn has_stored_part(&self) -> bool {
        (0..self.parts.len()).any(|part| self.is_part_stored(part))
    }

    fn is_part_stored(&self, part: usize) -> bool {
        let Ok(options) = CString::new(self.plan.options.as_str()) else { return false };
        let piece = Piece::Part(part);
        let signature = self.plan.signature(piece, || self.plan.spirv_of(piece, self.planner()));
        signature.is_ok_and(|signature| self.pipeline.has(&self.entry(&signature, &options, false)))
    }

    /// The module as the host gave it, with its libraries linked in.
    pub fn spirv(&self) -> &Spirv<'static> {
        &self.plan.prepared.spirv
    }

    /// How a kernel takes its arguments. This builds nothing.
    pub(crate) fn layout(&self, kernel: usize) -> KernelLayout {
        KernelLayout::of(&self.plan, kernel, self.target.info(), &self.pipeline.settings)
    }

    /// Builds all that a kernel's failure would fail with it: the whole module, unless it is built kernel by kernel.
    pub(crate) fn build_unless_per_kernel(&self) -> Result<()> {
        if self.cut() == Cut::Slices { Ok(()) } else { self.build_all(Purpose::Use) }
    }

    /// A new object of the kernel that stores the table's address in its slot.
    pub(crate) fn bind_kernel(&self) -> Result<crate::cl::Kernel> {
        let (program, position) = self.of_kernel(self.spirv().kernels().len())?;
        Ok(program.kernel(position)?)
    }

    /// The program that has a kernel, and the kernel's position in it.
    pub fn of_kernel(&self, kernel: usize) -> Result<(&Arc<Verified>, usize)> {
        self.plan.check_built(kernel)?;
        let (part, position) = self.plan.places[kernel];
        let (piece, position) = match self.verdict()? {
            Made::InParts => (Piece::Part(part), position),
            Made::Whole => (Piece::Whole, kernel),
        };
        Ok((self.get(piece, Purpose::Use, Builder::Here)?, position))
    }

    /// Fails with `NotSupported` for a kernel that the driver builds, and would run wrongly.
    pub(crate) fn check_sound(&self, kernel: usize) -> Result<()> {
        let plan = &self.plan;
        if let Some(cause) = plan.outline.refused_kernels.get(&kernel) {
            return Err(plan.refusal(kernel, cause));
        }
        let is_in_doubt = plan.outline.doubts_subgroup_sizes && plan.uses_driver_subgroups(kernel);
        let Some(wanted) = plan.prepared.spirv.kernels()[kernel].subgroup_size().filter(|_| is_in_doubt)
        else {
            return Ok(());
        };
        let (program, position) = self.of_kernel(kernel)?;
        let object = program.kernel(position)?;
        let found = match object.subgroup_size(object.max_group_size()?)? {
            Some(size) if size == wanted as usize => return Ok(()),
            Some(size) => format!("gives {size}"),
            None => "does not say what it gives".to_owned(),
        };
        let message = format!(
            "its warp functions need a subgroup size of {wanted}, and the device {found}; compile for the device's warp size"
        );
        Err(plan.refusal(kernel, &message))
    }

    /// The kernels that are left out of the build, each with its error.
    pub fn left_out(&self) -> Vec<(String, Error)> {
        self.plan.left_out().collect()
    }

    /// Whether the module would kill the driver if it were handed over as the host gave it.
    pub(super) fn is_fatal_as_given(&self) -> bool {
        self.pipeline.settings.quirks.check(&self.plan.prepared.spirv, self.target.info()).is_err()
    }

    /// For a host that launches by itself, so that no launch can be refused. It only warns, unless
    /// wrong results would take the place of a crash that our rewrites have averted.
    pub(super) fn check_all_sound(&self) -> Result<()> {
        let (module, device) = (&self.plan.prepared.spirv, self.target.info());
        let is_fatal = LazyCell::new(|| self.is_fatal_as_given());
        for (index, kernel) in module.kernels().iter().enumerate() {
            let Some(error) = self.check_sound(index).err().filter(|it| it.kind() == ErrorKind::NotSupported)
            else {
                continue;
            };
            let error =
                error.about(format_args!("{} on {}", display_name(kernel.name(), false), device.name));
            if *is_fatal {
                return Err(error);
            }
            log::warn!("a kernel may give wrong results: {error}");
        }
        Ok(())
    }

    /// The program of the fused helpers if this kernel is one of them, and its number there.
    pub(crate) fn of_fused_helper(&self, kernel: usize) -> Result<Option<(&Arc<Verified>, usize)>> {
        let (part, number) = self.plan.places[kernel];
        if self.plan.fused_helpers().is_none_or(|fused| fused.part != part) {
            return Ok(None);
        }
        Ok(Some((self.get(Piece::FusedHelpers, Purpose::Use, Builder::Here)?, number)))
    }

    /// The module again, as one program whose kernels do not take the table of variables as an argument.
    pub(crate) fn with_table_in_slot(&self) -> Result<Self> {
        if self.cut() == Cut::Slices {
            self.whole()?;
        }
        self.build_all(Purpose::Use)?;
        let message = "on this device its kernels take their variables as a hidden argument; make a kernel object, which has it set";
        let plan = self.planner().with_table_in_slot();
        let plan = plan.ok_or_else(|| Error::new(ErrorKind::NotSupported, message))??;
        Ok(Self::new(plan, self.target.clone(), self.pipeline.clone()))
    }

    /// Builds every part, and returns the first failure. Slices go on after one.
    pub fn build_all(&self, purpose: Purpose) -> Result<()> {
        let count = self.plan.outline.parts.len();
        if self.verdict()? == Made::Whole {
            return self.get(Piece::Whole, purpose, Builder::Here).map(drop);
        }
        if self.is_in_parts() {
            // The verdict has built every part.
            return Ok(());
        }
        if purpose == Purpose::WarmUp && count >= SLICES_FOR_WORKERS {
            // A slice's own failure is remembered. What finds no worker is built below.
            let _ = self.in_workers(|outcome| {
                outcome.or_else(|error| if lacks_worker(&error) { Err(error) } else { Ok(()) })
            });
        }
        let mut outcome = Ok(());
        let fused = self.plan.fused_helpers().map(|_| Piece::FusedHelpers);
        for piece in (0..count).map(Piece::Part).chain(fused) {
            outcome = outcome.and(self.get(piece, purpose, Builder::Here).map(drop));
        }
        outcome
    }

    /// The one program that has every kernel. After a parallel build, it is built now.
    pub fn whole(&self) -> Result<&Arc<Verified>> {
        match self.cut() {
            Cut::Whole => self.get(Piece::Part(0), Purpose::Use, Builder::Here),
            Cut::Parts { .. } => {
                self.verdict().and_then(|_| self.get(Piece::Whole, Purpose::Use, Builder::Here))
            }
            Cut::Slices => {
                let message =
                    "per-kernel builds have no one program; make a kernel object, or build whole modules";
                Err(Error::new(ErrorKind::NotSupported, message).about(&self.label))
            }
        }
    }

    /// The programs that have been built, and that kernels come from.
    pub fn in_use(&self) -> impl Iterator<Item = &Arc<Verified>> {
        let is_whole = self.made.get() == Some(&Made::Whole);
        let used = if is_whole { std::slice::from_ref(&self.whole) } else { &self.parts };
        used.iter().filter_map(Remembered::get).map(|built| &built.program)
    }

    /// A parallel build is made at once, since no kernel may run before all are verified.
    fn verdict(&self) -> Result<Made> {
        if !self.is_in_parts() {
            return Ok(Made::InParts);
        }
        let settings = &self.pipeline.settings;
        let was_asked_for = settings.mode == Some(BuildMode::Parallel);
        let may_give_up = |error: &Error| {
            if lacks_worker(error) {
                return !settings.isolate;
            }
            // Unless an import explains it, the cutting or the worker may be what failed.
            !was_asked_for && error.diagnosis().is_none_or(|found| found.unresolved.is_empty())
        };
        let build = || match self.in_workers(|outcome| outcome) {
            Ok(()) => Ok(Made::InParts),
            Err(error) if may_give_up(&error) => {
                let level = if was_asked_for { log::Level::Warn } else { log::Level::Info };
                log::log!(
                    level,
                    "{} is built whole: {}",
                    escape(&self.label),
                    error.explanation(false).concat()
                );
                Ok(Made::Whole)
            }
            Err(error) => Err(error),
        };
        self.made.get_or_try(build).copied()
    }

    /// Gets every part, until `judge` gives an error for one.
    fn in_workers(&self, judge: impl Fn(Result<()>) -> Result<()> + Sync) -> Result<()> {
        let (settings, count, done) =
            (&self.pipeline.settings, self.plan.outline.parts.len(), AtomicUsize::new(0));
        let is_on_threads =
            self.is_in_parts() && settings.quirks.follows(Policy::BuildOnThreads, self.target.info());
        let outcome = crew::share_out(count, settings.jobs(), |part, has_failed| {
            let start = Instant::now();
            let builder = if is_on_threads { Builder::Here } else { Builder::Worker { stop: has_failed } };
            judge(self.get(Piece::Part(part), Purpose::Use, builder).map(drop))?;
            log::debug!("part {part} of {} took {:.3} s", escape(&self.label), start.elapsed().as_secs_f64());
            worker::report_progress(done.fetch_add(1, Relaxed) + 1, count);
            Ok(())
        });
        if !settings.isolate {
            settings.workers.dismiss();
        }
        outcome
    }

    /// The link log, and the driver's log of each part that has been built.
    pub fn log(&self) -> Vec<u8> {
        let mut log = self.plan.link_log().into_bytes();
        self.in_use().for_each(|built| log.extend(built.program().log()));
        log
    }

    fn get(&self, piece: Piece, purpose: Purpose, builder: Builder<'_>) -> Result<&Arc<Verified>> {
        let cell = match piece {
            Piece::Part(part) => &self.parts[part],
            Piece::Whole => &self.whole,
            Piece::FusedHelpers => &self.fused_helpers,
        };
        let mut is_new = false;
        let built = cell.get_or_try(|| {
            is_new = true;
            let start = Instant::now();
            let outcome = self.build(piece, purpose, builder).map_err(|error| error.about(&self.label));
            if start.elapsed() > LONG_BUILD {
                self.suggest_parallel();
            }
            outcome
        })?;
        // It may have been built earlier without being stored.
        if purpose == Purpose::WarmUp && !is_new {
            self.with_entry(
                piece,
                &LazyCell::new(|| self.plan.spirv_of(piece, self.planner())),
                &built.options,
                Builder::Here,
                |entry, build| {
                    self.pipeline.warm(entry, &built.program, build);
                    Ok(())
                },
            )?;
        }
        if is_new && self.cut() != Cut::Slices {
            self.keep_outline();
        }
        Ok(&built.program)
    }

    /// Once every part is in the disk cache, the next load need not plan.
    fn keep_outline(&self) {
        let is_cached = |part: &Remembered<Built>| {
            part.get().is_some_and(|built| !matches!(built.program.caching(), Caching::NotStored(_)))
        };
        if let Some(cache) = &self.pipeline.settings.cache
            && self.parts.iter().all(is_cached)
        {
            self.plan.store_outline(cache);
        }
    }

    fn suggest_parallel(&self) {
        static ONCE: Once = Once::new();
        let settings = &self.pipeline.settings;
        if settings.mode.is_none() && self.planner().may_be_in_parts() {
            let label = escape(&self.label);
            ONCE.call_once(|| log::warn!("{label} took long to build; SPVLOAD_BUILD=auto uses every core"));
        }
    }

    fn entry<'a>(&'a self, spirv: &'a Signature, options: &'a CStr, is_from_worker: bool) -> Entry<'a> {
        let may_serve_layer = matches!(self.cut(), Cut::Whole | Cut::Parts { are_described: true });
        Entry {
            target: &self.target,
            content: Content::Spirv { spirv, quirks: &self.plan.outline.quirks },
            options,
            label: &self.label,
            reader: match self.plan.prepared.caller {
                Caller::Unchanged => Reader::Layer,
                Caller::Loader
                    if self.pipeline.settings.memory == MemoryOwner::Verifier && may_serve_layer =>
                {
                    Reader::Either
                }
                Caller::Loader => Reader::Loader,
            },
            is_from_worker,
        }
    }

    /// Calls `work` with the entry of a piece, and with the function that builds it. A hit may not need `spirv`.
    fn with_entry<T>(
        &self,
        piece: Piece,
        spirv: &LazyCell<Result<Arc<Spirv<'static>>>, impl FnOnce() -> Result<Arc<Spirv<'static>>>>,
        options: &CStr,
        builder: Builder<'_>,
        work: impl FnOnce(&Entry<'_>, &mut dyn FnMut() -> Result<Verified>) -> Result<T>,
    ) -> Result<T> {
        let (settings, never) = (&self.pipeline.settings, AtomicBool::new(false));
        let stop = match builder {
            Builder::Worker { stop } => Some(stop),
            Builder::Here => settings.isolate.then_some(&never),
        };
        let signature = self.plan.signature(piece, || (**spirv).clone())?;
        let entry = self.entry(&signature, options, stop.is_some());
        work(&entry, &mut || {
            let spirv = &(**spirv).clone()?;
            if *spirv.sha256() != signature.sha256 {
                let message = "the cache has an outline of it that does not fit; run spvload cache clear";
                return Err(Error::new(ErrorKind::NotInitialized, message));
            }
            settings.quirks.check(spirv, self.target.info())?;
            self.pipeline.count(&entry, || match stop {
                Some(stop) => entry.program_from(&settings.workers.build(&entry, spirv, settings, stop)?),
                None => driver_build::from_spirv(&self.target.context, spirv, options),
            })
        })
    }

    fn build(&self, piece: Piece, purpose: Purpose, builder: Builder<'_>) -> Result<Built> {
        let spirv = LazyCell::new(|| self.plan.spirv_of(piece, self.planner()));
        let attempt = |options: &str| -> Result<Built> {
            let Ok(options) = CString::new(options) else {
                return Err(Error::new(ErrorKind::InvalidValue, "the build options hold a NUL"));
            };
            match self.with_entry(piece, &spirv, &options, builder, |entry, build| {
                self.pipeline.obtain(entry, purpose, build)
            }) {
                Ok(program) => Ok(Built { program, options }),
                Err(error) => {
                    let spirv = (*spirv).clone()?;
                    Err(error.amend(|diagnosis| self.explain(diagnosis, piece, &spirv)))
                }
            }
        };
        let error = match attempt(&self.plan.options) {
            Ok(built) => return Ok(built),
            Err(error) => error.about(&self.label),
        };
        if self.should_retry_unoptimised(&error) {
            log::warn!(
                "{}: the driver dropped kernels, so it is built again with {UNOPTIMISED}, and will run slower",
                escape(&self.label)
            );
            if let Ok(built) = attempt(&format!("{} {UNOPTIMISED}", self.plan.options)) {
                return Ok(built);
            }
        }
        if let (Some(folder), Ok(spirv)) = (&self.pipeline.settings.dump_dir, &*spirv) {
            dump::save(folder, spirv, self.target.index, &error);
        }
        Err(error)
    }

    fn should_retry_unoptimised(&self, error: &Error) -> bool {
        let Some(diagnosis) = error.diagnosis() else { return false };
        let is_unexplained = diagnosis.cause == Cause::KernelsDropped && diagnosis.unresolved.is_empty();
        is_unexplained && self.pipeline.settings.retry_unoptimised && !self.plan.options.contains(UNOPTIMISED)
    }

    /// Puts the driver's findings about `built` in the host's terms, and adds the likely cause.
    fn explain(&self, diagnosis: &mut Diagnosis, piece: Piece, built: &Spirv<'_>) {
        let whole = &self.plan.prepared.spirv;
        let kernels = self.plan.kernels_of(piece).into_iter();
        let kernels: Vec<&str> =
            kernels.filter_map(|kernel| Some(whole.kernels().get(kernel)?.name())).collect();
        // A quirk may have renamed them for the driver.
        let miscounted = diagnosis.miscounted.iter_mut().map(|(name, ..)| name);
        for name in diagnosis.missing.iter_mut().chain(miscounted) {
            if let Some(original) = built.kernel_index(name).and_then(|position| kernels.get(position)) {
                (*original).clone_into(name);
            }
        }
        diagnosis.log.splice(..0, self.plan.link_log().into_bytes());
        explain::blame(diagnosis, whole, built, &kernels, self.target.info());
        // The whole module has failed.
        if self.is_in_parts() {
            diagnosis.declared += whole.kernels().len() - kernels.len();
            diagnosis.is_slice = false;
        }
    }
}

fn lacks_worker(error: &Error) -> bool {
    error.kind() == ErrorKind::NotInitialized && error.diagnosis().is_none()
}
