//! Gives kernel arguments another type of the same size, so that a host passes the same bytes as before.

use rspirv::spirv::Op;

use crate::spirv::analysis::cache::Analysed;
use crate::spirv::ir::Field::Callee;
use crate::spirv::ir::{Emitter, Function, Inst, function_id, start_of_code};
use crate::spirv::{HashMap, HashSet};

/// Takes a parameter's old type and its id, and emits code that makes a value of the old type from
/// it. Returns the parameter's new type, and that value.
type Convert<'f> = &'f dyn Fn(&mut Emitter<'_>, u32, u32) -> (u32, u32);

/// Converts the kernels' arguments that have one of these types. Returns whether there were any.
pub fn retype_arguments(draft: &mut Analysed, types: &HashSet<u32>, convert: Convert<'_>) -> bool {
    if types.is_empty() {
        return false;
    }
    let (calls, entries) = (draft.calls(), draft.entry_points.iter().map(|entry| entry.get(Callee)));
    // A kernel that is also called stays as it is, since its callers pass the old type.
    let kernels: HashSet<u32> = entries.filter(|kernel| !calls.called.contains(kernel)).collect();
    let mut functions = std::mem::take(&mut draft.functions);
    let mut emitter = Emitter::new(draft);
    let mut changed = false;
    for function in functions.iter_mut().filter(|function| kernels.contains(&function_id(function))) {
        changed |= retype(
            &mut emitter,
            function,
            &|parameter| parameter.ty.is_some_and(|ty| types.contains(&ty)),
            convert,
        );
    }
    draft.functions = functions;
    changed
}

/// Converts the parameters of one function that are chosen. Returns whether there were any.
pub fn retype(
    emitter: &mut Emitter<'_>,
    function: &mut Function,
    is_chosen: &dyn Fn(&Inst) -> bool,
    convert: Convert<'_>,
) -> bool {
    let Some(start) = start_of_code(function) else {
        return false;
    };
    let (header, body) = function.split_at_mut(start);
    // A parameter keeps its id, and so its name and its attributes.
    let mut converted: HashMap<u32, u32> = HashMap::default();
    for parameter in header.iter_mut().filter(|inst| inst.op() == Op::FunctionParameter) {
        if let (Some(id), Some(old)) = (parameter.id, parameter.ty.filter(|_| is_chosen(parameter))) {
            let (new, value) = convert(emitter, old, id);
            parameter.ty = Some(new);
            converted.insert(id, value);
        }
    }
    if converted.is_empty() {
        return false;
    }
    body.iter_mut().for_each(|inst| inst.map_ids(|id| converted.get(&id).copied().unwrap_or(id)));
    emitter.update_signature(function);
    function.splice(start..start, emitter.take_code());
    true
}
