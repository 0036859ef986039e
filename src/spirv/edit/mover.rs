//! Makes code compute what were constants: a moved variable's address, and all that is made from it.

use rspirv::spirv::Op;

use crate::spirv::ir::Field::Initialiser;
use crate::spirv::ir::{Draft, Emitter, Function, Id, Inst, Result, refuse, start_of_code};
use crate::spirv::{HashMap, HashSet};

/// Constants are expanded in each function that uses them, which a module could make huge.
const MOST_GENERATED_OPERANDS: usize = 1 << 21;

/// Emits code that gives a moved variable's address, or gives `None` for one that has not moved.
pub type FindAddress<'f> = &'f mut dyn FnMut(&mut Emitter<'_>, u32) -> Option<u32>;

pub struct Mover<'a> {
    pub emitter: Emitter<'a>,
    /// The moved variables, and the constants made from their addresses.
    pub moving: HashMap<u32, Inst>,
    /// From those to their values in the function at hand.
    pub values: HashMap<u32, u32>,
    /// What makes a pointer of an address. By default, addresses are 64-bit integers.
    pub cast: Op,
    budget: usize,
}

impl<'a> Mover<'a> {
    pub fn new(draft: &'a mut Draft, moving: &HashSet<u32>) -> Self {
        let declarations =
            draft.globals.iter().filter_map(|inst| Some((*moving.get(&inst.id?)?, inst.clone()))).collect();
        Self {
            emitter: Emitter::new(draft),
            moving: declarations,
            values: HashMap::default(),
            cast: Op::ConvertUToPtr,
            budget: MOST_GENERATED_OPERANDS,
        }
    }

    /// Emits code that computes a global, if it is a moving one, and returns the id of its value.
    pub fn compute(&mut self, wanted: u32, find: FindAddress<'_>) -> Result<u32> {
        let mut entered: HashSet<u32> = HashSet::default();
        let mut stack = vec![wanted];
        while let Some(&id) = stack.last() {
            let Some(mut inst) = self.moving.get(&id).filter(|_| !self.values.contains_key(&id)).cloned()
            else {
                stack.pop();
                continue;
            };
            let Some(left) = self.budget.checked_sub(inst.operands.len()) else {
                return refuse("its constants are too large to expand");
            };
            self.budget = left;
            let ty = inst.ty.unwrap_or(0);
            let value = if let Some(address) = find(&mut self.emitter, id) {
                self.emitter.value(self.cast, ty, &[Id(address)])
            } else if entered.insert(id) {
                stack.extend(inst.references());
                continue;
            } else {
                inst.map_ids(|part| self.values.get(&part).copied().unwrap_or(part));
                match inst.op() {
                    Op::SpecConstantOp if inst.operation() != Op::Nop => {
                        self.emitter.value(inst.operation(), ty, &inst.operands[1..])
                    }
                    Op::ConstantComposite | Op::SpecConstantComposite => {
                        self.emitter.value(Op::CompositeConstruct, ty, &inst.operands)
                    }
                    other => return refuse(format!("a variable's address is used in {other:?}")),
                }
            };
            self.values.insert(id, value);
        }
        Ok(self.values.get(&wanted).copied().unwrap_or(wanted))
    }

    /// Computes at the function's start each moving global that it uses.
    pub fn rewrite(&mut self, function: &mut Function, find: FindAddress<'_>) -> Result<()> {
        let Some(start) = start_of_code(function) else { return Ok(()) };
        self.values.clear();
        for inst in function.iter_mut() {
            for id in inst.references() {
                if self.moving.contains_key(&id) {
                    self.compute(id, find)?;
                }
            }
            // A local variable's initialiser must be a constant, so it becomes a store.
            if let Some(&value) = self.values.get(&inst.get(Initialiser)) {
                inst.operands.pop();
                self.emitter.statement(Op::Store, &[Id(inst.id.unwrap_or(0)), Id(value)]);
            }
            inst.map_ids(|id| self.values.get(&id).copied().unwrap_or(id));
        }
        function.splice(start..start, self.emitter.take_code());
        Ok(())
    }
}
