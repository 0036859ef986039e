//! Hands a new last parameter down from each kernel to the functions that need it.

use rspirv::spirv::{FunctionControl, Op};

use super::mover::Mover;
use crate::spirv::HashSet;
use crate::spirv::analysis::uses::Uses;
use crate::spirv::ir::Field::{Callee, Control};
use crate::spirv::ir::{Draft, Emitter, Function, Id, Inst, Literal, Result, function_id, refuse};

impl Draft {
    /// Gives the parameter to each function that leads to something `moving`.
    /// `find` gets the parameter and a variable, and emits what gives that variable's address.
    pub fn pass_down(
        &mut self,
        moving: &HashSet<u32>,
        parameter_type: impl Fn(&mut Mover<'_>) -> u32,
        find: impl Fn(&mut Emitter<'_>, u32, u32) -> Option<u32>,
    ) -> Result<()> {
        let uses = Uses::of(self);
        let mut users = uses.leading_to(moving.iter().copied());
        users.retain(|&id| uses.is_function(id));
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
            let parameter = add_parameter(&mut mover.emitter, function, ty);
            for call in function
                .iter_mut()
                .filter(|inst| inst.op() == Op::FunctionCall && users.contains(&inst.get(Callee)))
            {
                call.operands.push(Id(parameter));
            }
            mover.rewrite(function, &mut |emitter, variable| find(emitter, parameter, variable))?;
        }
        self.functions = functions;
        Ok(())
    }
}

fn add_parameter(emitter: &mut Emitter<'_>, function: &mut Function, ty: u32) -> u32 {
    let parameter = emitter.draft.fresh_id();
    let last = function.iter().rposition(|inst| inst.op() == Op::FunctionParameter).unwrap_or(0);
    function.insert(last + 1, Inst::value(Op::FunctionParameter, ty, parameter, []));
    emitter.update_signature(function);
    // A function that read only constants now reads memory.
    let control = function[0].get(Control) & !FunctionControl::CONST.bits();
    function[0].set(Control, Literal(control));
    parameter
}
