//! Finds the literals that a string pointer may lead to, through casts, choices, calls and the
//! local variables of unoptimised code.

use rspirv::spirv::{Op, StorageClass};

use super::cache::Analysed;
use super::strings::{FORMAT, MOST_STEPS, Strings};
use crate::spirv::ir::Field::{Callee, IfFalse, IfTrue, Initialiser, Pointer, Value};
use crate::spirv::ir::{Inst, function_id};
use crate::spirv::{HashMap, HashSet};

const MOST_VALUES: usize = 1024;

pub struct Origins<'a> {
    strings: &'a Strings,
    /// For each local variable and each parameter, all the values that it can get.
    inflows: HashMap<u32, Vec<u32>>,
}

impl<'a> Origins<'a> {
    pub fn new(draft: &Analysed, strings: &'a Strings) -> Self {
        let mut origins = Self { strings, inflows: HashMap::default() };
        let calls = draft.calls();
        // What the host passes, or what is written through a pointer that got away, is not known.
        let mut unknown: HashSet<u32> = HashSet::default();
        for entry in &draft.entry_points {
            unknown.extend(calls.parameters.get(&entry.get(Callee)).into_iter().flatten());
        }
        for inst in draft.code() {
            let mut others: Vec<u32> = inst.references().collect();
            match inst.op() {
                Op::Load | Op::LifetimeStart | Op::LifetimeStop => continue,
                _ if strings.cast_from(inst).is_some() => continue,
                Op::Store => {
                    origins
                        .inflows
                        .entry(origins.uncast(inst.get(Pointer)))
                        .or_default()
                        .push(inst.get(Value));
                    others = vec![inst.get(Value)];
                }
                Op::FunctionCall => {
                    others = inst.references().skip(2).collect();
                    for (value, parameter) in calls.passed_by(inst) {
                        origins.inflows.entry(parameter).or_default().push(value);
                    }
                }
                _ => {}
            }
            for id in others.into_iter().map(|id| origins.uncast(id)) {
                match calls.parameters.get(&id) {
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
            inst.is_variable() && inst.is_in(StorageClass::Function) && inst.find(Initialiser).is_none()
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

    /// Whether the format and each `%s` argument of a call is one literal in constant memory.
    pub fn has_plain_strings(&self, printf: &Inst) -> bool {
        let literal = |operand: usize| {
            let variable = self.strings.definitions.get(&self.uncast(printf.word(operand)))?;
            (variable.is_in(StorageClass::UniformConstant) && self.strings.text_of(variable).is_some())
                .then_some(variable)
        };
        let Some(format) = literal(FORMAT) else { return false };
        let mut operands = self.strings.string_operands(format).into_iter();
        operands.all(|operand| operand >= printf.operands.len() || literal(operand).is_some())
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
                Op::Select => pending.extend([inst.get(IfTrue), inst.get(IfFalse)]),
                Op::Phi => pending.extend(inst.references().skip(1).step_by(2)),
                Op::FunctionParameter => pending.extend(self.inflows.get(&value)?),
                Op::Load if self.is_local_variable(self.uncast(inst.get(Pointer))) => {
                    pending.extend(self.inflows.get(&self.uncast(inst.get(Pointer)))?);
                }
                _ => return None,
            }
        }
        if literals.is_empty() { None } else { Some(literals) }
    }
}

/// Whether a kernel reaches a `printf` with a string that is not one literal in constant memory.
pub fn has_computed_printf_string(draft: &Analysed) -> bool {
    let Some(strings) = Strings::of(draft) else { return false };
    let (origins, needed) = (Origins::new(draft, &strings), draft.uses().needed([]));
    let mut code =
        draft.functions.iter().filter(|function| needed.contains(&function_id(function))).flatten();
    code.any(|inst| strings.is_printf(inst) && !origins.has_plain_strings(inst))
}
