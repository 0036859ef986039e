//! The kernels through which chipStar's compiler lets a runtime set up device variables.

use crate::spirv::Spirv;
use crate::spirv::rewrite::BIND_KERNEL;

const INFO: &str = "__chip_var_info_";
const BIND: &str = "__chip_var_bind_";
const INIT: &str = "__chip_var_init_";
const INIT_ALL: &str = "__chip_var_init_all";
const RESET: &str = "__chip_reset_non_symbols";

/// Whether a kernel was added by a compiler or by the loader to serve device variables.
pub fn is_helper_kernel(name: &str) -> bool {
    is_chipstar_helper(name) || name == BIND_KERNEL
}

pub(super) fn is_chipstar_helper(name: &str) -> bool {
    [INFO, BIND, INIT].iter().any(|prefix| name.starts_with(prefix)) || name == RESET
}

/// A module's helper kernels, by position. They run in the order info, bind, init, reset.
#[derive(Clone)]
pub(crate) struct Helpers {
    pub variables: Vec<HelperVariable>,
    /// Initialises all variables, in place of their own `init` kernels.
    pub init_all: Option<usize>,
    /// Initialises the variables that the host cannot name.
    pub reset: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct HelperVariable {
    pub name: String,
    /// Writes the size, the alignment, and whether there is an initialiser.
    pub info: usize,
    /// Takes the address of the storage. There is none where kernels take it as a hidden argument.
    pub bind: Option<usize>,
    pub init: Option<usize>,
}

impl Helpers {
    pub(super) fn of(module: &Spirv<'_>) -> Self {
        let mut variables: Vec<HelperVariable> = Vec::new();
        for (info, kernel) in module.kernels().iter().enumerate() {
            if let Some(name) = kernel.name().strip_prefix(INFO) {
                let bind = module.kernel_index(&format!("{BIND}{name}"));
                let init = module.kernel_index(&format!("{INIT}{name}"));
                variables.push(HelperVariable { name: name.to_owned(), info, bind, init });
            }
        }
        // A variable that is itself named "all" has an init kernel of this name, with an argument.
        let takes_nothing = |kernel: &usize| module.kernels()[*kernel].arguments().is_empty();
        let init_all = module.kernel_index(INIT_ALL).filter(takes_nothing);
        Self { variables, init_all, reset: module.kernel_index(RESET) }
    }
}
