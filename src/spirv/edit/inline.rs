//! Brings some kind of instruction into a kernel's own code, by inlining each call that leads to one.

use rspirv::spirv::{Decoration, FunctionControl, FunctionParameterAttribute, Op, StorageClass};

use crate::spirv::analysis::cache::Analysed;
use crate::spirv::analysis::uses::Uses;
use crate::spirv::ir::Field::{Arguments, Callee, Control, Initialiser, Kind, Target, Value};
use crate::spirv::ir::{
    Draft, Function, Id, Inst, Literal, Operand, Result, function_id, has_body, parameters, refuse,
};
use crate::spirv::{HashMap, HashSet};

const DEEPEST_CALL: usize = 128;
const MOST_INSTRUCTIONS: u32 = 1 << 21;
/// What copies of an instruction keep. Hints about aliasing would not hold between two copies.
const KEPT: &[Decoration] = &[
    Decoration::Alignment,
    Decoration::FPFastMathMode,
    Decoration::FPRoundingMode,
    Decoration::SaturatedConversion,
];

/// A kernel after inlining. It is not part of the draft yet.
pub struct Flat {
    pub code: Function,
    /// The ids that were copied, each with its copy.
    copies: Vec<(u32, u32)>,
    /// The first id that it leaves unused.
    pub bound: u32,
}

pub struct Inliner<'a> {
    draft: &'a Analysed,
    /// The functions that have such an instruction, or lead to one that has.
    pub inlined: HashSet<u32>,
    functions: HashMap<u32, &'a Function>,
    by_value: HashSet<u32>,
    alias_scopes: HashSet<u32>,
}

/// The state of one kernel's inlining.
struct Copying {
    flat: Flat,
    variables: Vec<Inst>,
    /// The label of the open block.
    block: u32,
    /// For a block that a call has split: the label of its last part, which phis must name.
    last_parts: HashMap<u32, u32>,
    last_id: u32,
}

impl Copying {
    fn fresh_id(&mut self) -> u32 {
        self.flat.bound = self.flat.bound.saturating_add(1);
        self.flat.bound - 1
    }
}

impl<'a> Inliner<'a> {
    pub fn new(draft: &'a Analysed, is_wanted: impl Fn(&Inst) -> bool) -> Self {
        let uses = draft.uses();
        let mut inlined = uses.leading_to(
            draft.functions.iter().filter(|code| code.iter().any(&is_wanted)).map(|code| function_id(code)),
        );
        inlined.retain(|&id| uses.is_function(id));
        let is_by_value = |inst: &&Inst| {
            inst.is_decoration(Decoration::FuncParamAttr)
                && inst.get(Value) == FunctionParameterAttribute::ByVal as u32
        };
        Self {
            draft,
            inlined,
            functions: draft
                .functions
                .iter()
                .filter(|code| has_body(code))
                .map(|code| (function_id(code), code))
                .collect(),
            by_value: draft.annotations.iter().filter(is_by_value).map(|inst| inst.get(Target)).collect(),
            alias_scopes: draft.alias_scopes.iter().filter_map(|inst| inst.id).collect(),
        }
    }

    /// The kernel keeps its id and its parameters. All else gets new ids, from `bound` on.
    pub fn flatten(&self, kernel: u32, bound: u32) -> Result<Flat> {
        let Some(&function) = self.functions.get(&kernel) else { return refuse("it has no code") };
        let header: Function = function.iter().take(1).chain(parameters(function)).cloned().collect();
        let (start, arguments) =
            (header.len(), parameters(function).filter_map(|inst| inst.id.zip(inst.id)).collect());
        let flat = Flat { code: header, copies: Vec::new(), bound };
        let mut copying = Copying {
            flat,
            variables: Vec::new(),
            block: 0,
            last_parts: HashMap::default(),
            last_id: bound.saturating_add(MOST_INSTRUCTIONS),
        };
        let [first, last] = [copying.fresh_id(), copying.fresh_id()];
        copying.flat.code.push(Inst::label(first));
        self.copy(&mut copying, function, arguments, last, 0)?;

        let Copying { mut flat, variables, last_parts, .. } = copying;
        flat.code.extend([Inst::new(Op::Return, []), Inst::new(Op::FunctionEnd, [])]);
        flat.code.splice(start + 1..start + 1, variables);
        for phi in flat.code.iter_mut().filter(|inst| inst.op() == Op::Phi) {
            phi.map_ids(|id| last_parts.get(&id).copied().unwrap_or(id));
        }
        Ok(flat)
    }

    /// Appends a function's code, and opens the block `after`. Returns a phi's operands for the result.
    fn copy(
        &self,
        copying: &mut Copying,
        function: &Function,
        mut ids: HashMap<u32, u32>,
        after: u32,
        depth: usize,
    ) -> Result<Vec<Operand>> {
        if depth > DEEPEST_CALL || copying.flat.bound >= copying.last_id {
            return refuse("it is recursive, or too large with its calls inlined");
        }
        let is_hint = |inst: &Inst| {
            matches!(
                inst.op(),
                Op::LoopMerge
                    | Op::SelectionMerge
                    | Op::LoopControlINTEL
                    | Op::LifetimeStart
                    | Op::LifetimeStop
            ) || self.draft.is_debug(inst)
        };
        let body = function[..function.len() - 1]
            .iter()
            .skip_while(|inst| inst.op() != Op::Label)
            .filter(|inst| !is_hint(inst));
        ids.extend(body.clone().filter_map(|inst| Some((inst.id?, copying.fresh_id()))));
        copying.flat.code.extend(
            body.clone().take(1).filter_map(|label| Some(Inst::new(Op::Branch, [Id(ids[&label.id?])]))),
        );

        let (mut results, mut own_block) = (Vec::<Operand>::new(), 0u32);
        for original in body {
            let mut inst = original.clone();
            inst.drop_alias_scopes(&self.alias_scopes);
            inst.map_ids(|id| ids.get(&id).copied().unwrap_or(id));
            match inst.op() {
                Op::FunctionCall if self.inlined.contains(&inst.get(Callee)) => {
                    self.call(copying, &inst, depth)?;
                    copying.last_parts.insert(own_block, copying.block);
                    continue;
                }
                Op::FunctionPointerCallINTEL => return refuse("it calls through a function pointer"),
                Op::Label => (own_block, copying.block) = (inst.id.unwrap_or(0), inst.id.unwrap_or(0)),
                Op::Return | Op::ReturnValue => {
                    results.extend(inst.find(Value).into_iter().flat_map(|value| [Id(value), Id(own_block)]));
                    inst = Inst::new(Op::Branch, [Id(after)]);
                }
                Op::Phi => {}
                _ => copying.flat.copies.extend(original.id.zip(inst.id)),
            }
            if inst.is_variable() {
                // The call may be in a loop, and each time the variable starts anew.
                let initialiser = inst.position(Initialiser).and_then(|at| inst.operands.drain(at..).next());
                copying.flat.code.extend(
                    initialiser.zip(inst.id).map(|(value, id)| Inst::new(Op::Store, [Id(id), value])),
                );
                copying.variables.push(inst);
            } else {
                copying.flat.code.push(inst);
            }
        }
        copying.flat.code.push(Inst::label(after));
        copying.block = after;
        Ok(results)
    }

    fn call(&self, copying: &mut Copying, call: &Inst, depth: usize) -> Result<()> {
        let Some(&callee) = self.functions.get(&call.get(Callee)) else {
            return refuse("it calls a function that has no code");
        };
        let mut ids: HashMap<u32, u32> = HashMap::default();
        for (parameter, argument) in parameters(callee).zip(call.operands_from(Arguments)) {
            let (Some(id), Some(ty), mut value) = (parameter.id, parameter.ty, argument.word()) else {
                continue;
            };
            if self.by_value.contains(&id) {
                let own = copying.fresh_id();
                copying.variables.push(Inst::value(
                    Op::Variable,
                    ty,
                    own,
                    [Literal(StorageClass::Function as u32)],
                ));
                copying.flat.code.push(Inst::new(Op::CopyMemory, [Id(own), Id(value)]));
                copying.flat.copies.push((id, own));
                value = own;
            }
            ids.insert(id, value);
        }
        let after = copying.fresh_id();
        let results = self.copy(copying, callee, ids, after, depth + 1)?;
        if !call.ty.is_some_and(|ty| self.draft.types().is(ty, Op::TypeVoid)) {
            let op = if results.is_empty() { Op::Undef } else { Op::Phi };
            copying.flat.code.push(Inst { ty: call.ty, id: call.id, ..Inst::new(op, results) });
        }
        Ok(())
    }
}

impl Draft {
    /// Leaves the inlining to the driver, for the functions whose first instructions are chosen.
    /// Returns whether that changed any.
    pub fn ask_for_inlining(&mut self, is_chosen: impl Fn(&Inst) -> bool) -> bool {
        let forbidding = FunctionControl::DONT_INLINE | FunctionControl::OPT_NONE_EXT;
        let mut changed = false;
        for function in
            self.functions.iter_mut().map(|code| &mut code[0]).filter(|function| is_chosen(function))
        {
            let control = function.get(Control);
            function.set(Control, Literal(control & !forbidding.bits() | FunctionControl::INLINE.bits()));
            changed |= function.get(Control) != control;
        }
        changed
    }

    /// Puts kernels in the place of their old selves, and drops the `inlined` functions that nothing calls any more.
    pub fn replace_kernels(&mut self, kernels: Vec<Flat>, inlined: &HashSet<u32>) {
        self.drop_debug_sets();
        let mut kept: HashMap<u32, Vec<Inst>> = HashMap::default();
        let is_kept = |inst: &&Inst| {
            inst.op() == Op::Decorate && KEPT.iter().any(|&kind| kind as u32 == inst.get(Kind))
        };
        for decoration in self.annotations.iter().filter(is_kept) {
            kept.entry(decoration.get(Target)).or_default().push(decoration.clone());
        }
        let positions: HashMap<u32, usize> =
            self.functions.iter().map(|code| function_id(code)).zip(0..).collect();
        let mut gone: HashSet<u32> = HashSet::default();
        for Flat { code, copies, .. } in kernels {
            let defined: HashSet<u32> = code.iter().filter_map(|inst| inst.id).collect();
            for (old, new) in copies.into_iter().filter(|(_, new)| defined.contains(new)) {
                for mut decoration in kept.get(&old).into_iter().flatten().cloned() {
                    decoration.set(Target, Id(new));
                    self.annotations.push(decoration);
                }
            }
            let Some(&position) = positions.get(&function_id(&code)) else { continue };
            let old = std::mem::replace(&mut self.functions[position], code);
            gone.extend(old.iter().filter_map(|inst| inst.id).filter(|id| !defined.contains(id)));
        }
        let others = self.functions.iter().map(|code| function_id(code)).filter(|id| !inlined.contains(id));
        let needed = Uses::of(self).needed(others.chain(self.global_variables()));
        gone.extend(inlined.iter().filter(|id| !needed.contains(id)));
        self.remove_definitions(&gone);
        self.refresh_interfaces();
    }
}
