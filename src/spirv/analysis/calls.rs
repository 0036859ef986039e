//! The call graph, and which parameter each argument of a call goes to.

use rspirv::spirv::Op;

use crate::spirv::ir::Field::{Arguments, Callee};
use crate::spirv::ir::{Draft, Inst, function_id, parameters};
use crate::spirv::{HashMap, HashSet};

#[derive(Default)]
pub struct Calls {
    /// By function, one entry for each call that it makes.
    pub callees: HashMap<u32, Vec<u32>>,
    /// The functions that some function calls.
    pub called: HashSet<u32>,
    /// By function, the ids of its parameters.
    pub parameters: HashMap<u32, Vec<u32>>,
}

impl Calls {
    pub fn of(draft: &Draft) -> Self {
        let mut calls = Self::default();
        for function in &draft.functions {
            let made = function.iter().filter(|inst| inst.op() == Op::FunctionCall);
            let callees: Vec<u32> = made.map(|call| call.get(Callee)).collect();
            calls.called.extend(&callees);
            calls.callees.insert(function_id(function), callees);
            calls
                .parameters
                .insert(function_id(function), parameters(function).filter_map(|inst| inst.id).collect());
        }
        calls
    }

    /// Each argument of a call, with the parameter that receives it.
    pub fn passed_by(&self, call: &Inst) -> impl Iterator<Item = (u32, u32)> {
        let parameters = self.parameters.get(&call.get(Callee)).into_iter().flatten().copied();
        call.operands_from(Arguments).iter().map(|argument| argument.word()).zip(parameters)
    }
}
