//! Works out which kinds of memory each generic pointer may lead into.

use rspirv::spirv::{Op, StorageClass};

use super::cache::Analysed;
use super::strings::PRINTF;
use super::types::Types;
use crate::spirv::ir::Field::{Arguments, Callee, Kind, Pointer, Source, Value};
use crate::spirv::ir::{Id, Inst, function_id};
use crate::spirv::{HashMap, HashSet};

/// The kinds of memory that a generic pointer can stand for: local, private and global.
const SPACES: [StorageClass; 3] = [StorageClass::Workgroup, StorageClass::Function, GLOBAL];
const GLOBAL: StorageClass = StorageClass::CrossWorkgroup;

/// Stands for every pointer that has been in memory, in a composite or in an integer. No value has this id.
const ANYWHERE: u32 = 0;

/// For each generic pointer, the spaces that it may lead into.
pub struct Spaces(HashSet<(u32, StorageClass)>);

/// The space of a pointer that is not generic.
pub fn space_of(types: &Types, pointer: u32) -> StorageClass {
    SPACES.into_iter().find(|&space| types.points_into(pointer, space)).unwrap_or(GLOBAL)
}

/// The positions of the operands that an instruction reads or writes through, if they are pointers.
pub fn accessed_operands(inst: &Inst) -> impl Iterator<Item = usize> {
    let (first, count) = match inst.op() {
        Op::CopyMemory | Op::CopyMemorySized => (Pointer, 2),
        // No built-in function but printf has more than four arguments.
        Op::ExtInst if inst.get(Kind) != PRINTF => (Arguments, 4),
        _ => (Pointer, 1),
    };
    let positions = inst.position(first).into_iter().flat_map(move |start| start..start + count);
    positions.filter(|&at| matches!(inst.operands.get(at), Some(Id(_))))
}

impl Spaces {
    pub fn of(draft: &Analysed) -> Self {
        let (types, calls) = (draft.types(), draft.calls());
        let is_generic = |id: &u32| types.points_into(*id, StorageClass::Generic);
        // From each value to those that it flows into. A function's id stands for what it returns.
        let mut flows: HashMap<u32, Vec<u32>> = HashMap::default();
        let mut pending: Vec<(u32, StorageClass)> = vec![(ANYWHERE, GLOBAL)];
        // Clang turns a kernel's global pointer into a generic one by way of an integer.
        let is_global_address =
            |inst: &&Inst| inst.op() == Op::ConvertPtrToU && types.points_into(inst.get(Source), GLOBAL);
        let global_addresses: HashSet<u32> =
            draft.code().filter(is_global_address).filter_map(|inst| inst.id).collect();
        for function in &draft.functions {
            for inst in function {
                let generics: Vec<u32> = inst.references().filter(is_generic).collect();
                let result = inst.id.filter(is_generic);
                let mut flow = |from: u32, to: u32| flows.entry(from).or_default().push(to);
                match (inst.op(), result) {
                    (Op::Function | Op::FunctionParameter, _) => {}
                    (Op::PtrCastToGeneric, Some(result)) => {
                        pending.push((result, space_of(&types, inst.get(Source))))
                    }
                    (Op::ConvertUToPtr, Some(result)) if global_addresses.contains(&inst.get(Source)) => {
                        pending.push((result, GLOBAL))
                    }
                    (Op::ReturnValue, _) => flow(inst.get(Value), function_id(function)),
                    (Op::FunctionCall, _) => {
                        calls.passed_by(inst).for_each(|(argument, parameter)| flow(argument, parameter));
                        result.into_iter().for_each(|result| flow(inst.get(Callee), result));
                    }
                    (op, Some(result))
                        if (inst.derives_pointer() || matches!(op, Op::Phi | Op::Select))
                            && !generics.is_empty() =>
                    {
                        generics.into_iter().for_each(|source| flow(source, result));
                    }
                    _ => {
                        let accessed: Vec<u32> = accessed_operands(inst).map(|at| inst.word(at)).collect();
                        let escapes = |id: &u32| !accessed.contains(id) || inst.get(Value) == *id;
                        generics.into_iter().filter(escapes).for_each(|source| flow(source, ANYWHERE));
                        result.into_iter().for_each(|result| flow(ANYWHERE, result));
                    }
                }
            }
        }

        let mut found: HashSet<(u32, StorageClass)> = HashSet::default();
        while let Some((value, space)) = pending.pop() {
            if found.insert((value, space)) {
                pending.extend(flows.get(&value).into_iter().flatten().map(|&next| (next, space)));
            }
        }
        Self(found)
    }

    /// At least one. A pointer that nothing flows into is null, or from the host, and so global.
    pub fn of_value(&self, value: u32) -> Vec<StorageClass> {
        let found: Vec<StorageClass> =
            SPACES.into_iter().filter(|&space| self.0.contains(&(value, space))).collect();
        if found.is_empty() { vec![GLOBAL] } else { found }
    }
}
