//! Finds the literals that a string pointer may lead to, through casts, choices, calls and the
//! local variables of unoptimised code.

use rspirv::spirv::{Op, StorageClass};

use super::{MOST_STEPS, Strings};
use crate::spirv::rewrite::draft::{Draft, Inst, function_id};
use crate::spirv::{HashMap, HashSet};

const MOST_VALUES: usize = 1024;

pub(super) struct Origins<'a> {
    strings: &'a Strings,
    /// For each local variable and each parameter, all the values that it can get.
    inflows: HashMap<u32, Vec<u32>>,
}

impl<'a> Origins<'a> {
    pub fn new(draft: &Draft, strings: &'a Strings) -> Self {
        let mut origins = Self { strings, inflows: HashMap::default() };
        let mut parameters: HashMap<u32, Vec<u32>> = HashMap::default();
        for function in &draft.functions {
            let own = function.iter().filter(|inst| inst.op() == Op::FunctionParameter);
            parameters.insert(function_id(function), own.filter_map(|inst| inst.id).collect());
        }
        // What the host passes, or what is written through a pointer that got away, is not known.
        let mut unknown: HashSet<u32> = HashSet::default();
        for entry in &draft.entry_points {
            unknown.extend(parameters.get(&entry.word(1)).into_iter().flatten());
        }
        for inst in draft.code() {
            let mut others: Vec<u32> = inst.references().collect();
            match inst.op() {
                Op::Load | Op::LifetimeStart | Op::LifetimeStop => continue,
                _ if strings.cast_from(inst).is_some() => continue,
                Op::Store => {
                    origins.inflows.entry(origins.uncast(inst.word(0))).or_default().push(inst.word(1));
                    others = vec![inst.word(1)];
                }
                Op::FunctionCall => {
                    others = inst.references().skip(2).collect();
                    for (&parameter, &value) in
                        parameters.get(&inst.word(0)).into_iter().flatten().zip(&others)
                    {
                        origins.inflows.entry(parameter).or_default().push(value);
                    }
                }
                _ => {}
            }
            for id in others.into_iter().map(|id| origins.uncast(id)) {
                match parameters.get(&id) {
                    Some(own) => unknown.extend(own),
                    None if origins.is_local_variable(id) => _ = unknown.insert(id),
                    None => {}
                }
            }
        }
        origins.inflows.retain(|id, _| !unknown.contains(id));
        origins
    }

    fn is_local_variable(&self, id: u32) -> bool {
        let variable = self.strings.definitions.get(&id);
        variable.is_some_and(|inst| {
            inst.is_variable() && inst.is_in(StorageClass::Function) && inst.initialiser().is_none()
        })
    }

    /// The pointer that `value` is a cast of, or else `value`.
    pub fn uncast(&self, mut value: u32) -> u32 {
        for _ in 0..MOST_STEPS {
            match self.strings.definitions.get(&value).and_then(|inst| self.strings.cast_from(inst)) {
                Some(source) => value = source,
                None => break,
            }
        }
        value
    }

    /// The variables of the literals, unless the pointer may lead elsewhere too.
    pub fn literals(&self, pointer: u32) -> Option<Vec<&'a Inst>> {
        let mut literals: Vec<&Inst> = Vec::new();
        let (mut pending, mut seen) = (vec![pointer], HashSet::<u32>::default());
        while let Some(value) = pending.pop() {
            let value = self.uncast(value);
            if !seen.insert(value) {
                continue;
            }
            let inst = self.strings.definitions.get(&value).filter(|_| seen.len() < MOST_VALUES)?;
            let is_constant =
                inst.is_in(StorageClass::UniformConstant) || self.strings.read_only.contains(&value);
            match inst.operation() {
                _ if inst.is_variable() && is_constant && self.strings.text_of(inst).is_some() => {
                    literals.push(inst)
                }
                (Op::Select, first) => pending.extend([inst.word(first + 1), inst.word(first + 2)]),
                (Op::Phi, _) => pending.extend(inst.references().skip(1).step_by(2)),
                (Op::FunctionParameter, _) => pending.extend(self.inflows.get(&value)?),
                (Op::Load, _) if self.is_local_variable(self.uncast(inst.word(0))) => {
                    pending.extend(self.inflows.get(&self.uncast(inst.word(0)))?);
                }
                _ => return None,
            }
        }
        if literals.is_empty() { None } else { Some(literals) }
    }
}
