//! Finds the likely cause of a failure: in the imports, and in what the device lacks.

use std::collections::HashSet;

use super::{is_supplied, needs};
use crate::cl::DeviceInfo;
use crate::error::{Cause, Diagnosis};
use crate::spirv::Spirv;
use crate::spirv::conventions::is_helper_kernel;

/// Adds what the scan knows to what the driver said. `whole` still has all its names, `built` is
/// what the driver saw, and `kernels` are those that were in it.
pub(super) fn blame(
    diagnosis: &mut Diagnosis,
    whole: &Spirv<'_>,
    built: &Spirv<'_>,
    kernels: &[&str],
    device: &DeviceInfo,
) {
    let nothing_was_built = diagnosis.cause != Cause::KernelsDropped;
    let suspects: HashSet<&str> = if nothing_was_built {
        kernels.iter().copied().collect()
    } else {
        diagnosis.missing.iter().map(String::as_str).collect()
    };
    let mut unresolved = whole.unresolved_where(|symbol| !is_supplied(symbol));
    unresolved.iter_mut().for_each(|import| import.retain_kernels(|kernel| suspects.contains(kernel)));
    unresolved.retain(|import| !import.chains().is_empty());
    if nothing_was_built {
        let blamed: HashSet<&str> =
            unresolved.iter().flat_map(|import| import.chains()).map(|chain| chain.kernel()).collect();
        let missing = kernels.iter().filter(|kernel| {
            if blamed.is_empty() { !is_helper_kernel(kernel) } else { blamed.contains(*kernel) }
        });
        diagnosis.missing = missing.map(|&kernel| kernel.to_owned()).collect();
    }
    let missing_helpers = diagnosis.missing.iter().filter(|kernel| is_helper_kernel(kernel)).count();
    diagnosis.declared = kernels.iter().filter(|kernel| !is_helper_kernel(kernel)).count() + missing_helpers;
    diagnosis.is_slice = kernels.len() < whole.kernels().len();
    diagnosis.unresolved = unresolved;
    if diagnosis.cause != Cause::Refused {
        let unmet = needs::of_module(built, device).into_iter().filter(|need| !need.is_met_by(device));
        diagnosis.lacking = unmet.map(|need| format!("{need}, which the device lacks")).collect();
    }
}
