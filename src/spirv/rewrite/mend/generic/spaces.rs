//! Works out which kinds of memory each generic pointer may lead into.

use rspirv::spirv::{Op, StorageClass};

use super::Types;
use crate::spirv::rewrite::draft::{Draft, Inst, function_id};
use crate::spirv::{HashMap, HashSet};

/// The kinds of memory that a generic pointer can stand for, each with the top two bits that mark it.
pub(super) const SPACES: [(StorageClass, u64); 3] =
    [(StorageClass::Workgroup, 2), (StorageClass::Function, 1), (StorageClass::CrossWorkgroup, 0)];

/// Stands for every pointer that has been in memory, in a composite or in an integer. No value has this id.
const ANYWHERE: u32 = 0;
const GLOBAL: u32 = StorageClass::CrossWorkgroup as u32;

/// For each generic pointer, a bit for each of [`SPACES`].
pub(super) struct Spaces(HashMap<u32, u8>);

fn bit_of(storage: u32) -> u8 {
    SPACES.iter().position(|&(space, _)| space as u32 == storage).map_or(0, |position| 1 << position)
}

impl Spaces {
    pub fn of(draft: &Draft, types: &Types) -> Self {
        // A function's id stands for what it returns.
        let mut flows: HashMap<u32, Vec<u32>> = HashMap::default();
        let mut pending: Vec<(u32, u8)> = vec![(ANYWHERE, bit_of(GLOBAL))];
        let mut parameters: HashMap<u32, Vec<u32>> = HashMap::default();
        for function in &draft.functions {
            let own = function.iter().filter(|inst| inst.op() == Op::FunctionParameter);
            parameters.insert(function_id(function), own.filter_map(|inst| inst.id).collect());
        }
        // Clang turns a kernel's global pointer into a generic one by way of an integer.
        let is_global_address =
            |inst: &&Inst| inst.op() == Op::ConvertPtrToU && types.storage_of(inst.word(0)) == GLOBAL;
        let global_addresses: HashSet<u32> =
            draft.code().filter(is_global_address).filter_map(|inst| inst.id).collect();
        for function in &draft.functions {
            for inst in function {
                let generics: Vec<u32> =
                    inst.references().skip(inst.ty.iter().len()).filter(|&id| types.is_generic(id)).collect();
                let result = inst.id.filter(|&id| types.is_generic(id));
                let mut flow = |from: u32, to: u32| flows.entry(from).or_default().push(to);
                match (inst.op(), result) {
                    (Op::Function | Op::FunctionParameter, _) => {}
                    (Op::PtrCastToGeneric, Some(result)) => {
                        pending.push((result, bit_of(types.storage_of(inst.word(0)))))
                    }
                    (Op::ConvertUToPtr, Some(result)) if global_addresses.contains(&inst.word(0)) => {
                        pending.push((result, bit_of(GLOBAL)))
                    }
                    (Op::ReturnValue, _) => flow(inst.word(0), function_id(function)),
                    (Op::FunctionCall, _) => {
                        let taken = parameters.get(&inst.word(0)).into_iter().flatten();
                        inst.references()
                            .skip(2)
                            .zip(taken)
                            .for_each(|(argument, &parameter)| flow(argument, parameter));
                        result.into_iter().for_each(|result| flow(inst.word(0), result));
                    }
                    (op, Some(result))
                        if (super::derives(op) || matches!(op, Op::Phi | Op::Select))
                            && !generics.is_empty() =>
                    {
                        generics.into_iter().for_each(|source| flow(source, result));
                    }
                    _ => {
                        let accessed: Vec<u32> =
                            super::accessed_operands(inst).map(|at| inst.word(at)).collect();
                        let stored = (inst.op() == Op::Store).then(|| inst.word(1));
                        let escaping =
                            generics.into_iter().filter(|id| !accessed.contains(id) || stored == Some(*id));
                        escaping.for_each(|source| flow(source, ANYWHERE));
                        result.into_iter().for_each(|result| flow(ANYWHERE, result));
                    }
                }
            }
        }

        let mut spaces: HashMap<u32, u8> = HashMap::default();
        while let Some((value, bits)) = pending.pop() {
            let known = spaces.entry(value).or_default();
            if *known | bits != *known {
                *known |= bits;
                pending.extend(flows.get(&value).into_iter().flatten().map(|&next| (next, bits)));
            }
        }
        Self(spaces)
    }

    /// At least one. A pointer that nothing flows into is null, or from the host, and so global.
    pub fn of_value(&self, value: u32) -> Vec<(StorageClass, u64)> {
        let bits = self.0.get(&value).copied().unwrap_or(0);
        let found: Vec<(StorageClass, u64)> =
            SPACES.into_iter().filter(|&(space, _)| bits & bit_of(space as u32) != 0).collect();
        if found.is_empty() { vec![SPACES[2]] } else { found }
    }
}
