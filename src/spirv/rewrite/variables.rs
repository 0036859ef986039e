//! Moves program-scope variables into memory that the host allocates.
//!
//! OpenCL gives a host no way to reach such a variable. After this rewrite each one is reached
//! through a hidden slot that holds its address. A generated kernel fills the slots from a table
//! and writes the initial values; running it again resets the variables.

use rspirv::spirv::{Capability, Decoration, ExecutionModel, Op, StorageClass};

use super::draft::Operand::{Id, Literal};
use super::draft::{Declared, Draft, Function, Inst, Operand, string_operands};
use super::{Result, refuse};
use crate::spirv::{HashMap, HashSet, Linkage, Node, Spirv};

/// The generated kernel. Its one argument is an array of 64-bit addresses, one a variable.
pub const BIND_KERNEL: &str = "__spvload_bind_variables";

const GLOBAL: Operand = Literal(StorageClass::CrossWorkgroup as u32);

/// Constants are expanded in each function that uses them, which a module could make huge.
const MOST_GENERATED_INSTRUCTIONS: usize = 1 << 21;

#[derive(Clone)]
pub(crate) struct HostedVariable {
    /// The linkage name, which an internal variable lacks.
    pub name: Option<String>,
    pub size: usize,
    pub alignment: usize,
}

/// The rewritten module and its variables in the table's order, or `None` where there are none.
/// The memory must be zeroed before the generated kernel runs.
pub(crate) fn host_variables(
    module: &Spirv<'_>,
    is_metadata: impl Fn(&str) -> bool,
) -> Result<Option<(Spirv<'static>, Vec<HostedVariable>)>> {
    let reached = module.reached_nodes();
    let eligible =
        |node: &Node| node.global && node.linkage != Linkage::Import && !is_metadata(&module.name_of(node));
    let wanted =
        |index: usize, node: &Node| node.linkage == Linkage::Export || node.writable && reached[index];
    let nodes = || module.nodes().iter().enumerate().filter(|(_, node)| eligible(node));
    let seeds: Vec<u32> =
        nodes().filter(|&(index, node)| wanted(index, node)).map(|(_, node)| node.id).collect();
    if seeds.is_empty() {
        return Ok(None);
    }
    let draft = Draft::new(module)?;
    draft.require_known_instructions()?;
    if module.address_bits() != 64 {
        return refuse("it has 32-bit pointers");
    }

    // A variable whose initialiser holds a moved one's address must be filled at run time too.
    let moving = with_users(&draft, seeds);
    let mut variables: Vec<(u32, HostedVariable)> = Vec::new();
    for (index, node) in module.nodes().iter().enumerate() {
        if node.kind != crate::spirv::NodeKind::Variable || !moving.contains(&node.id) {
            continue;
        }
        let name = module.name_of(node);
        match node.layout.filter(|_| eligible(node)) {
            Some(layout) => {
                let name = (node.linkage == Linkage::Export).then(|| name.into_owned());
                variables
                    .push((node.id, HostedVariable { name, size: layout.size, alignment: layout.alignment }));
            }
            None if reached[index] => return refuse(format!("the variable {name:?} cannot be moved")),
            None => {}
        }
    }
    let rewritten = Mover::new(draft, &moving, &variables).run(&variables)?;
    Ok(Some((rewritten, variables.into_iter().map(|(_, variable)| variable).collect())))
}

/// The given globals, and all globals that refer to them, however indirectly.
fn with_users(draft: &Draft, mut pending: Vec<u32>) -> HashSet<u32> {
    let mut users: HashMap<u32, Vec<u32>> = HashMap::default();
    for inst in draft.globals.iter().filter(|inst| !inst.is_type()) {
        inst.references().skip(1).for_each(|part| users.entry(part).or_default().extend(inst.id));
    }
    let mut found: HashSet<u32> = HashSet::default();
    while let Some(id) = pending.pop() {
        if found.insert(id) {
            pending.extend(users.get(&id).into_iter().flatten());
        }
    }
    found
}

struct Mover {
    draft: Draft,
    /// The moved variables, and the constants made from their addresses.
    moving: HashMap<u32, Inst>,
    slots: HashMap<u32, u32>,
    declared: Declared,
    address_type: u32,
    budget: usize,
}

impl Mover {
    fn new(draft: Draft, moving: &HashSet<u32>, variables: &[(u32, HostedVariable)]) -> Self {
        let with_id = || draft.globals.iter().filter_map(|inst| Some((inst.id?, inst)));
        let moving =
            with_id().filter(|(id, _)| moving.contains(id)).map(|(id, inst)| (id, inst.clone())).collect();
        let (declared, slots) = (Declared::of(&draft), HashMap::default());
        let mut mover =
            Self { draft, moving, slots, declared, address_type: 0, budget: MOST_GENERATED_INSTRUCTIONS };
        mover.draft.require_capability(Capability::Int64 as u32);
        mover.address_type = mover.declare(Inst::new(Op::TypeInt, [Literal(64), Literal(0)]));
        let (slot_type, zero) = (mover.address_pointer(), mover.constant(0));
        for (variable, _) in variables {
            let slot = mover.draft.fresh_id();
            mover.draft.globals.push(Inst::value(Op::Variable, slot_type, slot, [GLOBAL, Id(zero)]));
            let aligned = [Id(slot), Literal(Decoration::Alignment as u32), Literal(8)];
            mover.draft.annotations.push(Inst::new(Op::Decorate, aligned));
            let name = string_operands(format!("__spvload_slot_{}", mover.slots.len()).as_bytes());
            mover.draft.names.push(Inst::new(Op::Name, [Id(slot)].into_iter().chain(name)));
            mover.slots.insert(*variable, slot);
        }
        mover
    }

    fn declare(&mut self, inst: Inst) -> u32 {
        self.declared.get(&mut self.draft, inst)
    }

    fn address_pointer(&mut self) -> u32 {
        self.declare(Inst::new(Op::TypePointer, [GLOBAL, Id(self.address_type)]))
    }

    fn constant(&mut self, value: usize) -> u32 {
        let words = [Literal(value as u32), Literal((value as u64 >> 32) as u32)];
        self.declare(Inst { ty: Some(self.address_type), ..Inst::new(Op::Constant, words) })
    }

    fn emit(&mut self, code: &mut Vec<Inst>, op: Op, ty: u32, operands: &[Operand]) -> u32 {
        let id = self.draft.fresh_id();
        code.push(Inst::value(op, ty, id, operands.iter().copied()));
        id
    }

    /// Emits code that computes a moving global, and notes its result in `values`.
    fn compute(&mut self, wanted: u32, code: &mut Vec<Inst>, values: &mut HashMap<u32, u32>) -> Result<()> {
        let mut entered: HashSet<u32> = HashSet::default();
        let mut stack = vec![wanted];
        while let Some(&id) = stack.last() {
            let Some(mut inst) = self.moving.get(&id).filter(|_| !values.contains_key(&id)).cloned() else {
                stack.pop();
                continue;
            };
            let Some(left) = self.budget.checked_sub(inst.operands.len()) else {
                return refuse("its constants are too large to expand");
            };
            self.budget = left;
            let ty = inst.ty.unwrap_or(0);
            let value = if let Some(&slot) = self.slots.get(&id) {
                let address = self.emit(code, Op::Load, self.address_type, &[Id(slot)]);
                self.emit(code, Op::ConvertUToPtr, ty, &[Id(address)])
            } else if entered.insert(id) {
                stack.extend(inst.references());
                continue;
            } else {
                inst.map_ids(|part| values.get(&part).copied().unwrap_or(part));
                match (inst.op(), Op::from_u32(inst.word(0))) {
                    (Op::SpecConstantOp, Some(op)) => self.emit(code, op, ty, &inst.operands[1..]),
                    (Op::ConstantComposite | Op::SpecConstantComposite, _) => {
                        self.emit(code, Op::CompositeConstruct, ty, &inst.operands)
                    }
                    (other, _) => return refuse(format!("a variable's address is used in {other:?}")),
                }
            };
            values.insert(id, value);
        }
        Ok(())
    }

    fn rewrite(&mut self, function: &mut Function) -> Result<()> {
        let Some(entry) = function.iter().position(|inst| inst.op() == Op::Label) else { return Ok(()) };
        // A function's own variables must stay first in its first block.
        let locals = function.iter().rposition(|inst| inst.op() == Op::Variable).unwrap_or(entry);
        let mut code: Vec<Inst> = Vec::new();
        let mut values: HashMap<u32, u32> = HashMap::default();
        for inst in function.iter_mut() {
            for id in inst.references() {
                if self.moving.contains_key(&id) {
                    self.compute(id, &mut code, &mut values)?;
                }
            }
            if let (Op::Variable, Some(local), Some(&value)) = (inst.op(), inst.id, values.get(&inst.word(1)))
            {
                inst.operands.truncate(1);
                code.push(Inst::new(Op::Store, [Id(local), Id(value)]));
            }
            inst.map_ids(|id| values.get(&id).copied().unwrap_or(id));
        }
        let at = entry.max(locals) + 1;
        function.splice(at..at, code);
        Ok(())
    }

    fn bind_kernel(&mut self, variables: &[(u32, HostedVariable)]) -> Result<Function> {
        let table_type = self.address_pointer();
        let void = self.declare(Inst::new(Op::TypeVoid, []));
        let signature = self.declare(Inst::new(Op::TypeFunction, [Id(void), Id(table_type)]));
        let mut code: Function = Vec::new();
        let kernel = self.emit(&mut code, Op::Function, void, &[Literal(0), Id(signature)]);
        let table = self.emit(&mut code, Op::FunctionParameter, table_type, &[]);
        code.push(Inst::label(self.draft.fresh_id()));
        for (index, (variable, _)) in variables.iter().enumerate() {
            let index = self.constant(index);
            let cell = self.emit(&mut code, Op::InBoundsPtrAccessChain, table_type, &[Id(table), Id(index)]);
            let address = self.emit(&mut code, Op::Load, self.address_type, &[Id(cell)]);
            code.push(Inst::new(Op::Store, [Id(self.slots[variable]), Id(address)]));
        }

        let blank =
            self.draft.globals.iter().filter(|inst| matches!(inst.op(), Op::ConstantNull | Op::Undef));
        let blank: HashSet<u32> = blank.filter_map(|inst| inst.id).collect();
        let mut values: HashMap<u32, u32> = HashMap::default();
        for (variable, layout) in variables {
            let initialiser = self.moving.get(variable).and_then(|inst| inst.references().nth(1));
            let Some(initialiser) = initialiser.filter(|id| !blank.contains(id)) else { continue };
            self.compute(*variable, &mut code, &mut values)?;
            self.compute(initialiser, &mut code, &mut values)?;
            let Some(&storage) = values.get(variable) else { continue };
            code.push(match values.get(&initialiser) {
                Some(&value) => Inst::new(Op::Store, [Id(storage), Id(value)]),
                // The old variable is never written again, so it keeps the initial bytes.
                None => Inst::new(
                    Op::CopyMemorySized,
                    [Id(storage), Id(*variable), Id(self.constant(layout.size))],
                ),
            });
        }
        code.extend([Inst::new(Op::Return, []), Inst::new(Op::FunctionEnd, [])]);
        let head = [Literal(ExecutionModel::Kernel as u32), Id(kernel)];
        let name = string_operands(BIND_KERNEL.as_bytes());
        self.draft.entry_points.push(Inst::new(Op::EntryPoint, head.into_iter().chain(name)));
        Ok(code)
    }

    fn run(mut self, variables: &[(u32, HostedVariable)]) -> Result<Spirv<'static>> {
        let mut functions = std::mem::take(&mut self.draft.functions);
        for function in &mut functions {
            self.rewrite(function)?;
        }
        functions.push(self.bind_kernel(variables)?);
        self.draft.functions = functions;
        self.draft
            .annotations
            .retain(|inst| inst.linkage().is_none() || !self.slots.contains_key(&inst.word(0)));
        self.draft.refresh_interfaces();
        self.draft.finish()
    }
}
