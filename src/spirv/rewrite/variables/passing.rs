//! Hands a new last parameter down from each kernel to the functions that need it.

use rspirv::spirv::{FunctionControl, Op};

use super::mover::Mover;
use crate::spirv::HashSet;
use crate::spirv::rewrite::draft::Operand::{Id, Literal};
use crate::spirv::rewrite::draft::{Draft, Function, Inst, function_id};
use crate::spirv::rewrite::emit::Emitter;
use crate::spirv::rewrite::reach::leading_to;
use crate::spirv::rewrite::{Result, refuse};

impl Draft {
    /// Gives the parameter to each function that leads to something `moving`, and returns those.
    /// `find` gets the parameter and a variable, and emits what gives that variable's address.
    pub(super) fn pass_down(
        &mut self,
        moving: &HashSet<u32>,
        parameter_type: impl Fn(&mut Mover<'_>) -> u32,
        find: impl Fn(&mut Emitter<'_>, u32, u32) -> Option<u32>,
    ) -> Result<HashSet<u32>> {
        let users = self.functions_leading_to(moving);
        let takes_address = |inst: &Inst| {
            let callee = usize::from(inst.op() == Op::FunctionCall);
            inst.references().skip(2 * callee).any(|id| users.contains(&id))
        };
        if self.code().any(takes_address) {
            return refuse("a function that uses them is called through a pointer");
        }
        let mut functions = std::mem::take(&mut self.functions);
        let mut mover = Mover::new(self, moving);
        for function in functions.iter_mut().filter(|function| users.contains(&function_id(function))) {
            let ty = parameter_type(&mut mover);
            let parameter = add_parameter(&mut mover.emitter, function, ty)?;
            for call in function
                .iter_mut()
                .filter(|inst| inst.op() == Op::FunctionCall && users.contains(&inst.word(0)))
            {
                call.operands.push(Id(parameter));
            }
            mover.rewrite(function, &mut |emitter, variable| find(emitter, parameter, variable))?;
        }
        self.functions = functions;
        Ok(users)
    }

    pub(super) fn functions_leading_to(&self, globals: &HashSet<u32>) -> HashSet<u32> {
        let mut calls: Vec<(u32, u32)> = Vec::new();
        let mut direct: HashSet<u32> = HashSet::default();
        for function in &self.functions {
            for call in function.iter().filter(|inst| inst.op() == Op::FunctionCall) {
                calls.push((function_id(function), call.word(0)));
            }
            if function.iter().flat_map(Inst::references).any(|id| globals.contains(&id)) {
                direct.insert(function_id(function));
            }
        }
        leading_to(&direct, calls.into_iter())
    }
}

fn add_parameter(emitter: &mut Emitter<'_>, function: &mut Function, ty: u32) -> Result<u32> {
    let parameter = emitter.draft.fresh_id();
    let last = function.iter().rposition(|inst| inst.op() == Op::FunctionParameter).unwrap_or(0);
    function.insert(last + 1, Inst::value(Op::FunctionParameter, ty, parameter, []));
    let typed = function.iter().filter(|inst| matches!(inst.op(), Op::Function | Op::FunctionParameter));
    let signature = emitter.signature(typed.filter_map(|inst| inst.ty).collect::<Vec<u32>>());
    let [Literal(control), Id(_)] = function[0].operands[..] else { return refuse("a function has no type") };
    // A function that read only constants now reads memory.
    function[0].operands = vec![Literal(control & !FunctionControl::CONST.bits()), Id(signature)];
    Ok(parameter)
}
