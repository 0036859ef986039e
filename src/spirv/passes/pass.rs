//! What a pass is, and the loop that runs a list of them.

use crate::spirv::analysis::cache::Analysed;
use crate::spirv::ir::{Draft, RewriteError};
use crate::spirv::variables::{Route, Table};
use crate::spirv::{HashMap, Spirv};

/// Whether the pass counts as applied, which makes its name part of the cache key.
pub type Outcome = Result<bool, RewriteError>;

#[derive(Clone, Copy, Debug)]
pub struct Pass {
    pub name: &'static str,
    /// What goes wrong on a driver without it.
    pub reason: &'static str,
    /// What it changes, for `spvload quirks`.
    pub rewrite: &'static str,
    /// A quick look at the scanned module. One that no pass concerns is never taken apart.
    pub concerns: fn(&Spirv<'_>) -> bool,
    /// Whether a program that sets arguments by itself could tell: the pass changes a kernel's
    /// name, arguments or subgroup size, or takes variables away.
    pub is_noticeable: bool,
    /// Whether it changes what kernels compute, so that it runs only if the user names it.
    pub is_lossy: bool,
    /// Whether it may run on a module with an instruction that the grammar does not know.
    pub tolerates_unknown: bool,
    pub run: fn(&mut Work<'_>) -> Outcome,
}

impl Pass {
    /// The defaults, for use with `..`.
    pub const fn new(run: fn(&mut Work<'_>) -> Outcome) -> Self {
        Self {
            name: "",
            reason: "",
            rewrite: "",
            concerns: |_| true,
            is_noticeable: false,
            is_lossy: false,
            tolerates_unknown: false,
            run,
        }
    }
}

/// All that passes know of the device and the host. The default has no optional ability.
#[derive(Clone, Default)]
pub struct Facts {
    /// The minor number of the newest SPIR-V version that the device advertises.
    pub newest_version: u8,
    /// The SPIR-V extensions that it is known to take.
    pub extensions: Vec<String>,
    pub has_global_variables: bool,
    /// Whether it computes with integers of any number of bits.
    pub takes_any_width: bool,
    /// Whether its own subgroups of 32 are sound in optimised code, outside loops that threads leave one by one.
    pub has_simple_warps: bool,
    /// Whether it may miscompile a barrier in a branch, even one that all work-items take alike.
    pub fails_conditional_barriers: bool,
    /// Whether its `printf` takes a `%s` argument that is chosen at run time.
    pub prints_chosen_strings: bool,
    /// Whether its optimiser drops stores through pointers that were made from integers.
    pub loses_converted_pointers: bool,
    /// Whether the host may ask for the module's variables by name.
    pub exposes_variables: bool,
    pub route: Route,
    /// The most work-items in a work-group, if that is known.
    pub largest_group: Option<usize>,
    /// How many arenas each kernel takes, if the host passes pointers as integers. Otherwise it is 0.
    pub arenas: usize,
    /// The pointer arguments that stay buffers even then, by kernel and position.
    pub buffer_arguments: Vec<(usize, usize)>,
}

/// What a pass works on.
pub struct Work<'a> {
    pub draft: Analysed,
    /// The module before the first pass. No pass renumbers its ids, or reorders its kernels.
    pub original: &'a Spirv<'a>,
    pub facts: &'a Facts,
    /// Set by the pass that moves the variables, or tries to.
    pub table: Option<Result<Table, RewriteError>>,
    /// The kernels whose warp functions are now computed through local memory, or why they cannot be.
    pub local_warps: HashMap<usize, Result<(), RewriteError>>,
}

#[derive(Default)]
pub struct Rewritten {
    /// Absent if no pass applied, so that the driver gets the bytes unchanged.
    pub spirv: Option<Spirv<'static>>,
    pub applied: Vec<&'static str>,
    pub local_warps: HashMap<usize, Result<(), RewriteError>>,
    pub table: Option<Result<Table, RewriteError>>,
}

/// An error, with the pass that gave it. There is none if reading or writing the module failed.
pub type Refusal = (RewriteError, Option<&'static str>);

pub fn run_all<'p>(
    passes: impl Iterator<Item = &'p Pass>,
    original: &Spirv<'_>,
    facts: &Facts,
) -> Result<Rewritten, Refusal> {
    let passes: Vec<&Pass> = passes.filter(|pass| (pass.concerns)(original)).collect();
    if passes.is_empty() {
        return Ok(Rewritten::default());
    }
    let draft = Analysed::new(Draft::new(original).map_err(|why| (why, None))?);
    let is_understood = draft.unknown_opcode.is_none();
    let mut work = Work { draft, original, facts, table: None, local_warps: HashMap::default() };
    let mut applied: Vec<&'static str> = Vec::new();
    for pass in passes.into_iter().filter(|pass| is_understood || pass.tolerates_unknown) {
        if (pass.run)(&mut work).map_err(|why| (why, Some(pass.name)))? {
            applied.push(pass.name);
        }
    }
    let spirv = (!applied.is_empty()).then(|| work.draft.into_draft().finish()).transpose();
    Ok(Rewritten {
        spirv: spirv.map_err(|why| (why, None))?,
        applied,
        table: work.table,
        local_warps: work.local_warps,
    })
}
