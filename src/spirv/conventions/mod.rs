//! What HIP compilers say to their runtime through names: chipStar's conventions, and stock
//! clang's program-scope variables. They come out as plain data, so nothing else knows these names.

mod helpers;
mod linking;
mod narrowing;
mod notes;
mod traps;

pub use helpers::is_helper_kernel;
pub(crate) use helpers::{BIND_KERNEL, FUSED_POINTERS, Helpers};
pub(crate) use linking::prepare_for_linking;
pub(crate) use notes::note_variables;

use super::analysis::meetings::is_warp_import;
use super::ir::{Draft, Result};
use super::{Argument, ArgumentKind, HashMap, Linkage, NodeKind, Spirv};
use notes::Notes;

/// The variable that a kernel sets when it calls `abort`.
pub(crate) const ABORT_FLAG: &str = "__chipspv_abort_called";
pub(crate) const DEVICE_HEAP: &str = "__chipspv_device_heap";
/// chipStar passes `bool`, `char` and `short` as 32 bits, and only this name tells of it.
const NARROWED: &[u8] = b".trunc";
/// Clang gives each HIP translation unit a variable whose name starts so.
const UNIT_ID: &str = "__hip_cuid_";
/// Our compiler adds this function to every module.
const WARPS_OF_32: &str = "__spvload_warps_of_32";
/// It adds this one where kernels with a subgroup size can run a block as one row.
const ONE_ROW: &str = "__spvload_block_size";

/// One parameter of an entry point, by where its value comes from.
#[derive(Clone)]
pub(crate) enum Parameter<H = Hidden> {
    Direct(Argument),
    /// A value that the entry point takes as 32 bits.
    Widened(Argument),
    /// A value that travels in device memory, with a pointer in its place.
    Spilled {
        value: Argument,
        alignment_is_known: bool,
    },
    /// One that the host does not pass. The runtime replaces `H` with the memory that it stands for.
    Hidden(H),
}

#[derive(Clone)]
pub(crate) enum Hidden {
    /// The address of a device variable.
    Variable(String),
    /// The table of variables, which the loader adds.
    Table,
}

impl<H> Parameter<H> {
    /// What the host passes for it, if anything.
    pub fn visible(&self) -> Option<Argument> {
        match self {
            Self::Direct(argument) | Self::Widened(argument) | Self::Spilled { value: argument, .. } => {
                Some(*argument)
            }
            Self::Hidden(_) => None,
        }
    }
}

/// Whether the host may ask for a module's device variables by name.
#[derive(Clone, Default)]
pub(crate) enum Exposure {
    /// It may not, since the module is not from HIP.
    #[default]
    None,
    /// chipStar's helper kernels describe and bind them.
    Helpers(Helpers),
    /// They are plain program-scope variables, which have to be moved into the host's memory.
    ByMoving,
}

/// What one kernel needs beyond its arguments.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    pub variables: bool,
    pub abort_flag: bool,
    pub device_heap: bool,
    /// Its results depend on the subgroup size.
    pub subgroups: bool,
    /// A block is launched as one row, with its true shape as the global offset.
    pub one_row: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Conventions {
    pub exposure: Exposure,
    notes: Notes,
    /// By kernel and position: the sizes that widened arguments have on the host.
    widened: HashMap<(usize, usize), usize>,
    needs: Vec<Needs>,
}

impl Conventions {
    /// Returns the module too, since it may need a repair.
    pub fn read(module: Spirv<'static>, expose_variables: bool) -> Result<(Spirv<'static>, Self)> {
        let module = traps::stop_at_traps(module)?;
        let (notes, has_helpers) = (Notes::read(&module)?, has_helpers(&module));
        let is_from_chipstar = has_helpers || note_variables(&module).next().is_some();
        let widened =
            if is_from_chipstar { module.narrowed_parameters(NARROWED) } else { HashMap::default() };
        let exposure = if has_helpers {
            Exposure::Helpers(Helpers::of(&module))
        } else if expose_variables || is_from_hip(&module) {
            Exposure::ByMoving
        } else {
            Exposure::None
        };
        let conventions = Self { exposure, needs: find_needs(&module, &notes), notes, widened };
        Ok((conventions.restore_subgroup_sizes(module)?, conventions))
    }

    /// For a host that passes the arguments and keeps the variables by itself.
    pub fn subgroups_only(module: &Spirv<'_>) -> Self {
        let needs = |subgroups: bool| Needs { subgroups, ..Needs::default() };
        Self {
            needs: kernels_with_warp_functions(module).into_iter().map(needs).collect(),
            ..Self::default()
        }
    }

    /// chipStar gives every kernel one subgroup size, and then loses it on those that it spills.
    fn restore_subgroup_sizes(&self, module: Spirv<'static>) -> Result<Spirv<'static>> {
        let kernels = module.kernels();
        let has_lost = |&kernel: &usize| {
            self.notes.spilled.contains_key(&kernel)
                && self.needs[kernel].subgroups
                && kernels[kernel].subgroup_size().is_none()
        };
        let lost: Vec<usize> = (0..kernels.len()).filter(has_lost).collect();
        match kernels.iter().find_map(|kernel| kernel.subgroup_size()) {
            Some(size) if !lost.is_empty() => {
                let mut draft = Draft::new(&module)?;
                draft.require_subgroup_size(&lost, size);
                draft.finish()
            }
            _ => Ok(module),
        }
    }

    /// A kernel that the loader added needs nothing.
    pub fn needs(&self, kernel: usize) -> Needs {
        self.needs.get(kernel).copied().unwrap_or_default()
    }

    /// Whether kernels may follow pointers that are stored in memory.
    pub fn has_indirect_access(&self) -> bool {
        !self.notes.no_indirect_access
    }

    /// The pointer arguments, by kernel and position, for which the runtime makes a buffer of its own.
    pub fn buffer_arguments(&self) -> Vec<(usize, usize)> {
        let spilled = self
            .notes
            .spilled
            .iter()
            .flat_map(|(&kernel, list)| list.iter().map(move |&(position, _)| (kernel, position)));
        let described =
            if let Exposure::Helpers(helpers) = &self.exposure { &helpers.variables[..] } else { &[] };
        spilled.chain(described.iter().map(|variable| (variable.info, 0))).collect()
    }

    pub fn parameters(&self, module: &Spirv<'_>, kernel: usize) -> Vec<Parameter> {
        let declared = module.kernels()[kernel].arguments();
        let parameter = |(index, &argument): (usize, &Argument)| match self.widened.get(&(kernel, index)) {
            Some(&size) if argument.kind == ArgumentKind::Value && argument.size == 4 => {
                Parameter::Widened(Argument { size, alignment: size, ..argument })
            }
            _ => Parameter::Direct(argument),
        };
        let mut parameters: Vec<Parameter> = declared.iter().enumerate().map(parameter).collect();
        for &(index, size) in self.notes.spilled.get(&kernel).into_iter().flatten() {
            // The note gives no alignment. The pointer's type may; if not, the size bounds it.
            let (alignment, alignment_is_known) = match declared[index].pointee {
                Some(layout) if layout.size == size => (layout.alignment, true),
                _ => (1 << size.trailing_zeros().min(4), false),
            };
            let value = Argument::new(ArgumentKind::Value, size, alignment);
            parameters[index] = Parameter::Spilled { value, alignment_is_known };
        }
        let hidden = self.notes.hidden.get(&kernel).into_iter().flatten();
        for (parameter, name) in parameters.iter_mut().rev().zip(hidden.rev()) {
            *parameter = Parameter::Hidden(Hidden::Variable(name.clone()));
        }
        parameters
    }
}

/// Whether our compiler made the module, and gave it warp functions.
pub(crate) fn has_our_warps(module: &Spirv<'_>) -> bool {
    module.symbols(Linkage::Export).any(|name| name == ONE_ROW)
}

/// The kernels from our compiler that have no subgroup size, and may still count on the threads of
/// a warp running in step: those with shared memory.
pub(crate) fn kernels_in_step(module: &Spirv<'_>) -> Vec<usize> {
    if !module.symbols(Linkage::Export).any(|name| name == WARPS_OF_32) {
        return Vec::new();
    }
    let declares_some = module.kernels_reaching(|node| node.local);
    let is_concerned = |&index: &usize| {
        let kernel = &module.kernels()[index];
        let takes_some = kernel.arguments().iter().any(|argument| argument.kind == ArgumentKind::Local);
        kernel.subgroup_size().is_none() && (declares_some[index] || takes_some)
    };
    (0..module.kernels().len()).filter(is_concerned).collect()
}

/// The HIP kernels that use warp functions, and were compiled for warps of 32.
pub(crate) fn kernels_with_warps_of_32(module: &Spirv<'_>) -> Vec<usize> {
    let mut kernels: Vec<usize> = (0..module.kernels().len())
        .filter(|&index| module.kernels()[index].subgroup_size() == Some(32))
        .collect();
    if !kernels.is_empty() {
        let (is_hip, uses_warps) = (is_from_a_hip_compiler(module), kernels_with_warp_functions(module));
        kernels.retain(|&index| is_hip && uses_warps[index]);
    }
    kernels
}

pub(crate) fn is_from_a_hip_compiler(module: &Spirv<'_>) -> bool {
    has_helpers(module) || note_variables(module).next().is_some() || is_from_hip(module)
}

fn has_helpers(module: &Spirv<'_>) -> bool {
    module.kernels().iter().any(|kernel| helpers::is_chipstar_helper(kernel.name()))
}

fn is_from_hip(module: &Spirv<'_>) -> bool {
    let variables = module.nodes().iter().filter(|node| node.kind == NodeKind::Variable);
    variables.map(|node| module.name_of(node)).any(|name| name.starts_with(UNIT_ID) || name == ABORT_FLAG)
}

/// chipStar keeps each device variable's address in another variable, its holder. This gives the
/// names that the device variable may have, by the current compiler's prefix and by the older one's.
pub(crate) fn held_names(holder: &str) -> impl Iterator<Item = &str> {
    ["__chip_var_addr_", "__chip_var_"].into_iter().filter_map(|prefix| holder.strip_prefix(prefix))
}

/// Whether a variable is the compiler's own, and so needs no storage from the host.
pub(crate) fn is_metadata(name: &str) -> bool {
    name.starts_with(UNIT_ID) || name.starts_with("llvm.") || name == DEVICE_HEAP || notes::is_note(name)
}

fn kernels_with_warp_functions(module: &Spirv<'_>) -> Vec<bool> {
    module.kernels_reaching(|node| {
        node.uses_subgroups || node.linkage == Linkage::Import && is_warp_import(&module.name_of(node))
    })
}

fn find_needs(module: &Spirv<'_>, notes: &Notes) -> Vec<Needs> {
    let reaching = |variable: &str| {
        module.kernels_reaching(|node| {
            if node.kind != NodeKind::Variable {
                return false;
            }
            let name = module.name_of(node);
            name == variable || held_names(&name).any(|held| held == variable)
        })
    };
    let (aborts, uses_heap) = (reaching(ABORT_FLAG), reaching(DEVICE_HEAP));
    let has_state = module.kernels_reaching(|node| node.writable);
    let subgroups = kernels_with_warp_functions(module);
    let knows_rows = has_our_warps(module);
    let needs = |kernel: usize| {
        let hidden = notes.hidden.get(&kernel).map_or(&[][..], Vec::as_slice);
        let takes = |variable: &str| hidden.iter().any(|name| name == variable);
        Needs {
            variables: has_state[kernel] || !hidden.is_empty(),
            abort_flag: aborts[kernel] || takes(ABORT_FLAG),
            device_heap: uses_heap[kernel] || takes(DEVICE_HEAP),
            subgroups: subgroups[kernel],
            one_row: knows_rows && module.kernels()[kernel].subgroup_size().is_some(),
        }
    };
    (0..module.kernels().len()).map(needs).collect()
}
