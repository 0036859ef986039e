//! What the runtime is told about a module on a device. It is plain data, and does not say which
//! convention or pass made it so.

use super::plan::Plan;
use super::quirks::Policy;
use super::settings::{Addressing, Settings};
use crate::cl::DeviceInfo;
use crate::error::ErrorKind;
use crate::spirv::conventions::{Exposure, Helpers, Hidden, Needs, Parameter};
use crate::spirv::variables::{Route, Table};

pub(crate) struct KernelLayout {
    pub parameters: Vec<Parameter>,
    pub needs: Needs,
    /// The work-group size that it requires, if any.
    pub required_group: Option<[usize; 3]>,
    /// Whether it may follow addresses that are stored in memory.
    pub follows_pointers: bool,
    /// Whether a local argument of no bytes must be given plenty.
    pub fills_empty_local: bool,
}

pub(crate) struct VariableLayout {
    /// The variables that the host allocates and initialises by itself.
    pub table: Option<Table>,
    /// The variables that the module's own helper kernels describe and initialise.
    pub helpers: Option<Helpers>,
    /// Why the host cannot ask for any variable by name.
    pub unreachable: Option<(ErrorKind, String)>,
    /// Whether they must be in plain buffers, because the device has no pointers.
    pub are_in_buffers: bool,
    /// Whether some kernel calls `malloc`.
    pub has_heap: bool,
}

impl KernelLayout {
    pub(super) fn of(plan: &Plan, kernel: usize, device: &DeviceInfo, settings: &Settings) -> Self {
        let (spirv, conventions) = (&plan.prepared.spirv, &plan.prepared.conventions);
        let (mut parameters, mut needs) = (conventions.parameters(spirv, kernel), conventions.needs(kernel));
        let table = plan.outline.table.iter().flatten().next();
        if let Some(table) = table.filter(|table| table.users[kernel]) {
            needs.variables = true;
            parameters.extend((table.route == Route::Argument).then_some(Parameter::Hidden(Hidden::Table)));
        }
        let is_kept_to_arguments =
            plan.kept_to_arguments.contains(&kernel) && table.is_none_or(|table| !table.users[kernel]);
        Self {
            parameters,
            needs,
            required_group: spirv.kernels()[kernel]
                .work_group_size()
                .map(|size| size.map(|axis| axis as usize)),
            follows_pointers: matches!(plan.addressing, Addressing::Arenas(_))
                || needs.device_heap
                || (table.is_some() || conventions.has_indirect_access()) && !is_kept_to_arguments,
            fills_empty_local: settings.quirks.follows(Policy::FillEmptyLocal, device),
        }
    }
}

impl VariableLayout {
    pub(super) fn of(plan: &Plan) -> Self {
        let (spirv, conventions) = (&plan.prepared.spirv, &plan.prepared.conventions);
        let helpers =
            if let Exposure::Helpers(helpers) = &conventions.exposure { Some(helpers.clone()) } else { None };
        let unreachable = match (&conventions.exposure, &plan.outline.table) {
            (Exposure::None, _) | (Exposure::ByMoving, None) => {
                let why = "the module has no variable that the host can reach; for SPIR-V that is not from HIP, load it with expose_variables";
                Some((ErrorKind::InvalidSymbol, why.to_owned()))
            }
            (Exposure::ByMoving, Some(Err(why))) => Some((
                ErrorKind::NotSupported,
                format!("the host cannot reach the module's variables, because {why}"),
            )),
            _ => None,
        };
        let (table, are_in_buffers) =
            (plan.outline.table.clone().and_then(Result::ok), plan.addressing == Addressing::Buffers);
        let has_heap = (0..spirv.kernels().len()).any(|kernel| conventions.needs(kernel).device_heap);
        Self { table, helpers, unreachable, are_in_buffers, has_heap }
    }
}
