//! The kernels through which chipStar's compiler lets a runtime set up device variables.

use crate::spirv::{HashMap, Spirv};

/// The kernel that the loader adds, to tell a module where its table of variables is.
pub(crate) const BIND_KERNEL: &str = "__spvload_bind_variables";

/// How many pointers the kernel takes that many helpers are fused into.
/// After them comes the number of the kernel to run.
pub(crate) const FUSED_POINTERS: usize = 2;

const INFO: &str = "__chip_var_info_";
const BIND: &str = "__chip_var_bind_";
const INIT: &str = "__chip_var_init_";
const INIT_ALL: &str = "__chip_var_init_all";
const RESET: &str = "__chip_reset_non_symbols";

/// Linking keeps every module's copy of some helpers, and puts this and a number after their names.
pub(super) const COPY: &str = "__spvload_copy_";

/// Whether a kernel was added by a compiler or by the loader to serve device variables.
pub fn is_helper_kernel(name: &str) -> bool {
    is_chipstar_helper(name) || name == BIND_KERNEL
}

pub(super) fn is_chipstar_helper(name: &str) -> bool {
    [INFO, BIND, INIT].iter().any(|prefix| name.starts_with(prefix)) || without_copy_number(name) == RESET
}

pub(super) fn without_copy_number(name: &str) -> &str {
    name.split_once(COPY).map_or(name, |(original, _)| original)
}

/// Whether a helper acts on what its own module holds, so that another's cannot stand in for it.
pub(super) fn is_per_module(name: &str) -> bool {
    name.starts_with(BIND) || [INIT_ALL, RESET].contains(&without_copy_number(name))
}

/// A module's helper kernels, by position. They run in the order info, bind, init, reset.
#[derive(Clone)]
pub(crate) struct Helpers {
    pub variables: Vec<HelperVariable>,
    /// Each initialises all the variables of one linked module, in place of their own `init` kernels.
    pub init_all: Vec<usize>,
    /// Each initialises the variables of one linked module that the host cannot name.
    pub reset: Vec<usize>,
}

#[derive(Clone)]
pub(crate) struct HelperVariable {
    pub name: String,
    /// Writes the size, the alignment, and whether there is an initialiser.
    pub info: usize,
    /// Each takes the address of the storage. There is none where kernels take it as a hidden argument.
    pub bind: Vec<usize>,
    pub init: Option<usize>,
}

impl Helpers {
    pub(super) fn of(module: &Spirv<'_>) -> Self {
        // The first module's copy comes last, so its initial values win, as its definitions do.
        let mut copies: HashMap<&str, Vec<usize>> = HashMap::default();
        for (index, kernel) in module.kernels().iter().enumerate().rev() {
            copies.entry(without_copy_number(kernel.name())).or_default().push(index);
        }
        let copies_of = |name: &str| copies.get(name).cloned().unwrap_or_default();
        // A variable that is itself named "all" has an init kernel of this name, with an argument.
        let mut init_all = copies_of(INIT_ALL);
        init_all.retain(|&kernel| module.kernels()[kernel].arguments().is_empty());

        let mut variables: Vec<HelperVariable> = Vec::new();
        for (info, kernel) in module.kernels().iter().enumerate() {
            if let Some(name) = kernel.name().strip_prefix(INFO) {
                let init =
                    module.kernel_index(&format!("{INIT}{name}")).filter(|init| !init_all.contains(init));
                variables.push(HelperVariable {
                    name: name.to_owned(),
                    info,
                    bind: copies_of(&format!("{BIND}{name}")),
                    init,
                });
            }
        }
        Self { variables, init_all, reset: copies_of(RESET) }
    }
}
