//! What HIP compilers say to their runtime through names: chipStar's conventions, and stock
//! clang's program-scope variables. No other module knows these names.

mod variables;

use std::collections::HashMap;

pub use variables::Variable;
pub(super) use variables::Variables;

use crate::spirv::rewrite::{self, BIND_KERNEL, Draft, HostedVariable};
use crate::spirv::{Argument, ArgumentKind, Node, NodeKind, Spirv};
use crate::{Error, ErrorKind, Result};

/// The variable that holds the address of the device variable named after it.
const ADDRESS_OF: &str = "__chip_var_";
const INFO_KERNEL: &str = "__chip_var_info_";
const BIND_KERNEL_OF: &str = "__chip_var_bind_";
const INIT_KERNEL: &str = "__chip_var_init_";
const INIT_ALL_KERNEL: &str = "__chip_var_init_all";
const RESET_KERNEL: &str = "__chip_reset_non_symbols";
const SPILLED_ARGUMENTS: &str = "__chip_spilled_args_";
const HIDDEN_ARGUMENTS: &str = "__chip_gvararg_";
const NO_INDIRECT_ACCESS: &str = "__chip_module_has_no_IGBAs";
const ABORT_FLAG: &str = "__chipspv_abort_called";
const DEVICE_HEAP: &str = "__chipspv_device_heap";
/// chipStar passes `bool`, `char` and `short` as 32 bits, and only this name tells of it.
const NARROWED: &[u8] = b".trunc";
const UNIT_ID: &str = "__hip_cuid_";

/// Whether a kernel was added by a compiler or by the loader to serve device variables.
pub fn is_helper_kernel(name: &str) -> bool {
    [INFO_KERNEL, BIND_KERNEL_OF, INIT_KERNEL].iter().any(|prefix| name.starts_with(prefix))
        || [RESET_KERNEL, BIND_KERNEL].contains(&name)
}

fn is_note(name: &str) -> bool {
    name.starts_with(SPILLED_ARGUMENTS) || name.starts_with(HIDDEN_ARGUMENTS) || name == NO_INDIRECT_ACCESS
}

/// The ids of the variables that are only notes to the runtime.
pub(super) fn notes(module: &Spirv<'_>) -> impl Iterator<Item = u32> {
    variables_of(module).filter(|node| is_note(&module.name_of(node))).map(|node| node.id)
}

fn variables_of<'a>(module: &'a Spirv<'_>) -> impl Iterator<Item = &'a Node> {
    module.nodes().iter().filter(|node| node.kind == NodeKind::Variable)
}

/// One parameter of an entry point, by where its value comes from.
#[derive(Clone)]
pub(super) enum Parameter {
    Direct(Argument),
    /// A value that the entry point takes as 32 bits.
    Widened(Argument),
    /// A value that travels in device memory, with a pointer in its place.
    Spilled {
        value: Argument,
        alignment_is_known: bool,
    },
    /// The address of a device variable.
    Hidden(String),
}

impl Parameter {
    pub fn visible(&self) -> Option<Argument> {
        match self {
            Self::Direct(argument) | Self::Widened(argument) | Self::Spilled { value: argument, .. } => {
                Some(*argument)
            }
            Self::Hidden(_) => None,
        }
    }
}

/// How a module's device variables are reached.
enum Scheme {
    /// They are not, for this reason.
    Unreachable(Error),
    /// Through chipStar's helper kernels.
    Helpers,
    /// Through the kernel that the loader generated.
    Hosted(Vec<HostedVariable>),
}

/// What one kernel needs beyond its arguments.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub variables: bool,
    pub abort_flag: Option<&'static str>,
    pub device_heap: bool,
    /// Its results depend on the subgroup size.
    pub subgroups: bool,
}

pub(super) struct Conventions {
    scheme: Scheme,
    /// By kernel: the positions and sizes of spilled arguments.
    spilled: HashMap<usize, Vec<(usize, usize)>>,
    /// By kernel: the variables that it takes as its last arguments.
    hidden: HashMap<usize, Vec<String>>,
    /// By kernel and position: the sizes that widened arguments have on the host.
    widened: HashMap<(usize, usize), usize>,
    needs: Vec<Needs>,
    /// Whether kernels may follow pointers that are stored in memory.
    pub indirect_access: bool,
}

impl Conventions {
    /// Returns the module too, rewritten if its variables had to be moved to be reachable.
    pub fn read(module: Spirv<'static>, expose_variables: bool) -> Result<(Spirv<'static>, Self)> {
        let unexposed = "the module has no variable that the host can reach; for SPIR-V that is not from HIP, load it with expose_variables";
        let mut conventions = Self {
            scheme: Scheme::Unreachable(Error::new(ErrorKind::InvalidSymbol, unexposed)),
            spilled: HashMap::new(),
            hidden: HashMap::new(),
            widened: HashMap::new(),
            needs: Vec::new(),
            indirect_access: true,
        };
        let mut is_hip = false;
        for variable in variables_of(&module) {
            let name = module.name_of(variable);
            is_hip |= name.starts_with(UNIT_ID) || name == ABORT_FLAG;
            if is_note(&name) {
                conventions.read_note(&module, &name, &module.initial_integers(variable))?;
            }
        }
        conventions.needs = conventions.find_needs(&module);
        let has_helpers = module
            .kernels()
            .iter()
            .any(|kernel| is_helper_kernel(kernel.name()) && kernel.name() != BIND_KERNEL);
        if has_helpers || notes(&module).next().is_some() {
            conventions.widened.extend(module.narrowed_parameters(NARROWED));
        }
        let module = conventions.restore_subgroup_sizes(module)?;
        if has_helpers {
            conventions.scheme = Scheme::Helpers;
        } else if is_hip || expose_variables {
            let is_metadata = |name: &str| {
                name.starts_with(UNIT_ID) || name.starts_with("llvm.") || name == DEVICE_HEAP || is_note(name)
            };
            match rewrite::host_variables(&module, is_metadata) {
                Ok(None) => {}
                Ok(Some((hosted, variables))) => {
                    let touches = hosted.kernels_reaching(|node| node.writable);
                    conventions.needs.resize(
                        touches.len(),
                        Needs { variables: true, abort_flag: None, device_heap: false, subgroups: false },
                    );
                    conventions
                        .needs
                        .iter_mut()
                        .zip(touches)
                        .for_each(|(needs, touches)| needs.variables |= touches);
                    conventions.indirect_access = true;
                    conventions.scheme = Scheme::Hosted(variables);
                    return Ok((hosted, conventions));
                }
                Err(why) => {
                    let message = format!("the host cannot reach the module's variables, because {why}");
                    conventions.scheme = Scheme::Unreachable(Error::new(ErrorKind::NotSupported, message));
                }
            }
        }
        Ok((module, conventions))
    }

    /// chipStar gives every kernel one subgroup size, and then loses it on those that it spills.
    fn restore_subgroup_sizes(&self, module: Spirv<'static>) -> Result<Spirv<'static>> {
        let kernels = module.kernels();
        let has_lost =
            |kernel: &usize| self.needs[*kernel].subgroups && kernels[*kernel].subgroup_size().is_none();
        let mut lost: Vec<usize> = self.spilled.keys().copied().filter(has_lost).collect();
        let size = kernels.iter().find_map(|kernel| kernel.subgroup_size());
        let Some(size) = size.filter(|_| !lost.is_empty()) else { return Ok(module) };
        lost.sort_unstable();
        let restored = Draft::new(&module).and_then(|mut draft| {
            draft.require_subgroup_size(&lost, size);
            draft.finish()
        });
        restored.map_err(|why| {
            Error::new(
                ErrorKind::InvalidImage,
                format!("its subgroup size cannot be restored, because {why}"),
            )
        })
    }

    fn read_note(&mut self, module: &Spirv<'_>, name: &str, values: &[u64]) -> Result<()> {
        let kernel_after = |prefix: &str| module.kernel_index(name.strip_prefix(prefix)?);
        let is_pointer = |kernel: usize, index: usize| {
            module.kernels()[kernel]
                .arguments()
                .get(index)
                .is_some_and(|argument| argument.kind() == ArgumentKind::Pointer)
        };
        let mut fits = true;
        if let Some(kernel) = kernel_after(SPILLED_ARGUMENTS) {
            let read = |entry: &u64| {
                let (index, size) = (usize::from(*entry as u16), (entry >> 16) as u16);
                // The note has only the low 16 bits of the size.
                let pointee = module.kernels()[kernel].arguments().get(index).and_then(|found| found.pointee);
                (
                    index,
                    pointee
                        .map(|layout| layout.size)
                        .filter(|&whole| whole as u16 == size)
                        .unwrap_or(size.into()),
                )
            };
            let entries: Vec<(usize, usize)> = values.iter().map(read).collect();
            fits = !entries.is_empty()
                && entries.iter().all(|&(index, size)| size > 0 && is_pointer(kernel, index));
            self.spilled.insert(kernel, entries);
        } else if let Some(kernel) = kernel_after(HIDDEN_ARGUMENTS) {
            let bytes: Vec<u8> = values.iter().map(|&byte| byte as u8).collect();
            let names = bytes.split(|&byte| byte == 0).filter(|name| !name.is_empty());
            let names: Vec<String> = names.map(|name| String::from_utf8_lossy(name).into_owned()).collect();
            let count = module.kernels()[kernel].arguments().len();
            fits = count
                .checked_sub(names.len())
                .is_some_and(|first| (first..count).all(|index| is_pointer(kernel, index)));
            self.hidden.insert(kernel, names);
        } else if name == NO_INDIRECT_ACCESS {
            self.indirect_access = values.first().is_none_or(|&value| value == 0);
        }
        if fits {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::InvalidImage,
            format!("{name} does not fit its kernel's arguments; rebuild the module"),
        ))
    }

    fn find_needs(&self, module: &Spirv<'_>) -> Vec<Needs> {
        let reaching = |variable: &str| {
            module.kernels_reaching(|node| {
                node.kind == NodeKind::Variable && {
                    let name = module.name_of(node);
                    name.strip_prefix(ADDRESS_OF).unwrap_or(&name) == variable
                }
            })
        };
        let (aborts, uses_heap) = (reaching(ABORT_FLAG), reaching(DEVICE_HEAP));
        let has_state = module.kernels_reaching(|node| node.writable);
        let is_warp_import = |node: &Node| {
            node.linkage == crate::spirv::Linkage::Import
                && ["sub_group", "Subgroup", "GroupNonUniform", "__chip_ballot"]
                    .iter()
                    .any(|part| module.name_of(node).contains(part))
        };
        let subgroups = module.kernels_reaching(|node| node.uses_subgroups || is_warp_import(node));
        let needs = |kernel: usize| {
            let hidden = self.hidden.get(&kernel).map_or(&[][..], Vec::as_slice);
            let takes = |variable: &str| hidden.iter().any(|name| name == variable);
            Needs {
                variables: has_state[kernel] || !hidden.is_empty(),
                abort_flag: (aborts[kernel] || takes(ABORT_FLAG)).then_some(ABORT_FLAG),
                device_heap: uses_heap[kernel] || takes(DEVICE_HEAP),
                subgroups: subgroups[kernel],
            }
        };
        (0..module.kernels().len()).map(needs).collect()
    }

    pub fn needs(&self, kernel: usize) -> Needs {
        self.needs[kernel]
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
        for &(index, size) in self.spilled.get(&kernel).into_iter().flatten() {
            // The note gives no alignment. The pointer's type may; if not, the size bounds it.
            let known =
                declared[index].pointee.filter(|layout| layout.size == size).map(|layout| layout.alignment);
            let alignment = known.unwrap_or(1 << size.trailing_zeros().min(4));
            let value = Argument { kind: ArgumentKind::Value, size, alignment, pointee: None };
            parameters[index] = Parameter::Spilled { value, alignment_is_known: known.is_some() };
        }
        let hidden = self.hidden.get(&kernel).into_iter().flatten();
        for (parameter, name) in parameters.iter_mut().rev().zip(hidden.rev()) {
            *parameter = Parameter::Hidden(name.clone());
        }
        parameters
    }
}
