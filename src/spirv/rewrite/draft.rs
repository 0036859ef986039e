//! A module taken apart into its sections, for editing.

use rspirv::grammar::OperandKind as Kind;
use rspirv::spirv::{Decoration, LinkageType, MAGIC_NUMBER, Op, StorageClass};

use super::{Result, RewriteError, refuse};
use crate::spirv::operands::{self, Context, InstructionSet};
use crate::spirv::words::{Instruction, until_nul, word_at};
use crate::spirv::{HashMap, HashSet, Spirv};

/// Decoration groups multiply when they are flattened.
const MOST_DECORATION_WORDS: usize = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operand {
    Id(u32),
    Literal(u32),
}

use Operand::{Id, Literal};

/// An instruction whose ids are known from its literals.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Inst {
    pub opcode: u16,
    pub ty: Option<u32>,
    pub id: Option<u32>,
    pub operands: Vec<Operand>,
}

impl Inst {
    pub fn new(op: Op, operands: impl IntoIterator<Item = Operand>) -> Self {
        Self { opcode: op as u16, ty: None, id: None, operands: operands.into_iter().collect() }
    }

    pub fn value(op: Op, ty: u32, id: u32, operands: impl IntoIterator<Item = Operand>) -> Self {
        Self { ty: Some(ty), id: Some(id), ..Self::new(op, operands) }
    }

    pub fn label(id: u32) -> Self {
        Self { id: Some(id), ..Self::new(Op::Label, []) }
    }

    pub fn op(&self) -> Op {
        Op::from_u32(self.opcode.into()).unwrap_or(Op::Nop)
    }

    /// An operand after the result type and id, or 0 past the end.
    pub fn word(&self, index: usize) -> u32 {
        match self.operands.get(index) {
            Some(Id(word) | Literal(word)) => *word,
            None => 0,
        }
    }

    pub fn string(&self, index: usize) -> Vec<u8> {
        let words = (index..self.operands.len()).map(|at| self.word(at));
        let mut bytes: Vec<u8> = words.flat_map(u32::to_le_bytes).collect();
        bytes.truncate(until_nul(&bytes).len());
        bytes
    }

    /// The ids that it uses, its type first.
    pub fn references(&self) -> impl Iterator<Item = u32> {
        self.ty.into_iter().chain(self.operands.iter().filter_map(|operand| match operand {
            Id(id) => Some(*id),
            Literal(_) => None,
        }))
    }

    /// Changes every id that it uses or defines.
    pub fn map_ids(&mut self, mut map: impl FnMut(u32) -> u32) {
        self.ty = self.ty.map(&mut map);
        self.id = self.id.map(&mut map);
        for operand in &mut self.operands {
            if let Id(id) = operand {
                *id = map(*id);
            }
        }
    }

    /// Among global declarations, types are those without a type of their own.
    pub fn is_type(&self) -> bool {
        self.ty.is_none() && self.id.is_some()
    }

    pub fn is_variable(&self) -> bool {
        matches!(self.op(), Op::Variable | Op::UntypedVariableKHR)
    }

    /// Where a variable has its initialiser. An untyped one names its data type before that.
    pub fn initialiser_position(&self) -> usize {
        if self.op() == Op::UntypedVariableKHR { 2 } else { 1 }
    }

    pub fn initialiser(&self) -> Option<u32> {
        let position = self.initialiser_position();
        (self.is_variable() && position < self.operands.len()).then(|| self.word(position))
    }

    /// Whether this variable or pointer type is in a storage class.
    pub fn is_in(&self, storage: StorageClass) -> bool {
        self.word(0) == storage as u32
    }

    /// The operation and where its operands start, seeing through `OpSpecConstantOp`.
    pub fn operation(&self) -> (Op, usize) {
        match self.op() {
            Op::SpecConstantOp => (Op::from_u32(self.word(0)).unwrap_or(Op::Nop), 1),
            op => (op, 0),
        }
    }

    pub fn is_decoration(&self, decoration: Decoration) -> bool {
        self.op() == Op::Decorate && self.word(1) == decoration as u32
    }

    /// The name and kind, if this is a linkage decoration.
    pub fn linkage(&self) -> Option<(Vec<u8>, Option<LinkageType>)> {
        self.is_decoration(Decoration::LinkageAttributes).then(|| {
            let name = self.string(2);
            let kind = LinkageType::from_u32(self.word(3 + name.len() / 4));
            (name, kind)
        })
    }

    fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        let count = 1 + self.ty.iter().len() + self.id.iter().len() + self.operands.len();
        let Ok(count) = u16::try_from(count) else {
            return self.write_in_parts(out);
        };
        let first = u32::from(count) << 16 | u32::from(self.opcode);
        let operands = (0..self.operands.len()).map(|index| self.word(index));
        for word in [first].into_iter().chain(self.ty).chain(self.id).chain(operands) {
            out.extend(word.to_le_bytes());
        }
        Ok(())
    }

    /// Such a declaration can only have come in parts, so the module has the capability.
    fn write_in_parts(&self, out: &mut Vec<u8>) -> Result<()> {
        let Some(continued) = continuation(self.op()) else {
            return refuse("an instruction would be longer than SPIR-V allows");
        };
        let most = usize::from(u16::MAX) - 1;
        let (head, rest) = self.operands.split_at(most - self.ty.iter().len() - self.id.iter().len());
        Self { operands: head.to_vec(), ..*self }.write(out)?;
        rest.chunks(most).try_for_each(|part| Self::new(continued, part.iter().copied()).write(out))
    }
}

/// The instruction that carries on a declaration which is too long for one.
fn continuation(op: Op) -> Option<Op> {
    match op {
        Op::TypeStruct => Some(Op::TypeStructContinuedINTEL),
        Op::ConstantComposite => Some(Op::ConstantCompositeContinuedINTEL),
        Op::SpecConstantComposite => Some(Op::SpecConstantCompositeContinuedINTEL),
        _ => None,
    }
}

pub(super) fn string_operands(text: &[u8]) -> Vec<Operand> {
    let mut bytes = text.to_vec();
    bytes.resize((text.len() / 4 + 1) * 4, 0);
    bytes.as_chunks().0.iter().map(|word| Literal(u32::from_le_bytes(*word))).collect()
}

/// From `OpFunction` to `OpFunctionEnd`.
pub(super) type Function = Vec<Inst>;

pub(super) fn function_id(function: &[Inst]) -> u32 {
    function.first().and_then(|header| header.id).unwrap_or(0)
}

/// A module under edit. The fields are in the order of the binary.
#[derive(Clone, Default)]
pub(crate) struct Draft {
    pub(super) version: u32,
    /// Drivers choose work-arounds by it.
    pub(super) generator: u32,
    pub(super) bound: u32,
    pub(super) capabilities: Vec<u32>,
    pub(super) extensions: Vec<Vec<u8>>,
    pub(super) sets: Vec<Inst>,
    pub(super) memory_model: Vec<Inst>,
    pub(super) entry_points: Vec<Inst>,
    pub(super) modes: Vec<Inst>,
    pub(super) sources: Vec<Inst>,
    pub(super) names: Vec<Inst>,
    pub(super) processes: Vec<Inst>,
    pub(super) alias_scopes: Vec<Inst>,
    pub(super) annotations: Vec<Inst>,
    pub(super) globals: Vec<Inst>,
    pub(super) debug_info: Vec<Inst>,
    pub(super) functions: Vec<Function>,
    /// The first opcode whose ids could not be told. Such a module cannot be renumbered.
    pub(super) unknown_opcode: Option<u16>,
    non_semantic_sets: HashSet<u32>,
}

impl Draft {
    pub(crate) fn new(module: &Spirv<'_>) -> Result<Self> {
        let header = |index: usize| word_at(module.bytes().as_chunks().0, index);
        let mut draft =
            Self { version: header(1), generator: header(2), bound: header(3), ..Self::default() };
        let context = Context::of(module);
        let mut open: Option<Function> = None;
        for instruction in module.instructions() {
            let inst = draft.decode(&instruction, &context);
            match (&mut open, inst.op()) {
                (Some(function), Op::FunctionEnd) => {
                    function.push(inst);
                    draft.functions.extend(open.take());
                }
                (Some(function), _) => function.push(inst),
                (None, Op::Function) => open = Some(vec![inst]),
                (None, _) => draft.file(inst),
            }
        }
        draft.flatten_decoration_groups()?;
        Ok(draft)
    }

    fn decode(&mut self, instruction: &Instruction<'_>, context: &Context) -> Inst {
        let operands = Vec::with_capacity(instruction.operands.len());
        let mut inst = Inst { opcode: instruction.opcode, ty: None, id: None, operands };
        let understood = operands::walk(instruction, context, |kind, words| {
            let first = instruction.word(words.start);
            match kind {
                Kind::IdResultType if words.start == 0 => inst.ty = Some(first),
                Kind::IdResult if inst.operands.is_empty() => inst.id = Some(first),
                _ if operands::is_reference(kind) => inst.operands.push(Id(first)),
                _ => inst.operands.extend(words.map(|index| Literal(instruction.word(index)))),
            }
        });
        if !understood {
            self.unknown_opcode.get_or_insert(instruction.opcode);
        }
        self.bound = self.bound.max(inst.id.map_or(0, |id| id.saturating_add(1)));
        inst
    }

    fn file(&mut self, inst: Inst) {
        if let Some(start) = self.globals.last_mut().filter(|last| continuation(last.op()) == Some(inst.op()))
        {
            return start.operands.extend(inst.operands);
        }
        let section = match inst.op() {
            Op::Capability => return self.capabilities.push(inst.word(0)),
            Op::Extension => return self.extensions.push(inst.string(0)),
            // Lines between declarations would land on the wrong ones once those move.
            Op::Line | Op::NoLine => return,
            Op::ExtInstImport => {
                if InstructionSet::named(&inst.string(0)) == InstructionSet::NonSemantic {
                    self.non_semantic_sets.extend(inst.id);
                }
                &mut self.sets
            }
            Op::MemoryModel => &mut self.memory_model,
            Op::EntryPoint => &mut self.entry_points,
            Op::ExecutionMode | Op::ExecutionModeId => &mut self.modes,
            Op::String | Op::Source | Op::SourceContinued | Op::SourceExtension => &mut self.sources,
            Op::Name | Op::MemberName => &mut self.names,
            Op::ModuleProcessed => &mut self.processes,
            Op::AliasDomainDeclINTEL | Op::AliasScopeDeclINTEL | Op::AliasScopeListDeclINTEL => {
                &mut self.alias_scopes
            }
            Op::Decorate
            | Op::DecorateId
            | Op::DecorateString
            | Op::MemberDecorate
            | Op::MemberDecorateString
            | Op::DecorationGroup
            | Op::GroupDecorate
            | Op::GroupMemberDecorate => &mut self.annotations,
            _ if self.is_debug(&inst) => &mut self.debug_info,
            _ => &mut self.globals,
        };
        section.push(inst);
    }

    fn is_debug(&self, inst: &Inst) -> bool {
        match inst.op() {
            Op::Line | Op::NoLine => true,
            Op::ExtInst | Op::ExtInstWithForwardRefsKHR => self.non_semantic_sets.contains(&inst.word(0)),
            _ => false,
        }
    }

    /// Afterwards each annotation has one target, which is its first operand.
    fn flatten_decoration_groups(&mut self) -> Result<()> {
        let declared = self.annotations.iter().filter(|inst| inst.op() == Op::DecorationGroup);
        let mut groups: HashMap<u32, Vec<Inst>> =
            declared.filter_map(|inst| Some((inst.id?, Vec::new()))).collect();
        let mut budget = MOST_DECORATION_WORDS;
        for inst in std::mem::take(&mut self.annotations) {
            let by_member = inst.op() == Op::GroupMemberDecorate;
            match (inst.op(), groups.get_mut(&inst.word(0))) {
                (Op::DecorationGroup, _) => {}
                (Op::GroupDecorate | Op::GroupMemberDecorate, Some(group)) => {
                    for target in
                        inst.operands.get(1..).unwrap_or_default().chunks(1 + usize::from(by_member))
                    {
                        for decoration in group.iter() {
                            let Some(left) = budget.checked_sub(decoration.operands.len()) else {
                                return refuse("its decoration groups are too large to expand");
                            };
                            budget = left;
                            let op = if by_member { Op::MemberDecorate } else { decoration.op() };
                            let rest = decoration.operands.iter().skip(1);
                            self.annotations.push(Inst::new(op, target.iter().chain(rest).copied()));
                        }
                    }
                }
                (_, Some(group)) => group.push(inst),
                (_, None) => self.annotations.push(inst),
            }
        }
        self.names.retain(|name| !groups.contains_key(&name.word(0)));
        Ok(())
    }

    /// Drops the instructions of debug sets, and lines. Returns whether it had such a set.
    pub(crate) fn drop_debug_sets(&mut self) -> bool {
        let mut functions = std::mem::take(&mut self.functions);
        functions.iter_mut().for_each(|function| function.retain(|inst| !self.is_debug(inst)));
        self.functions = functions;
        self.sets.retain(|set| !set.id.is_some_and(|id| self.non_semantic_sets.contains(&id)));
        self.extensions.retain(|name| name != b"SPV_KHR_non_semantic_info");
        self.debug_info.clear();
        !std::mem::take(&mut self.non_semantic_sets).is_empty()
    }

    /// Drops all debug information, source text included, but not names.
    pub(super) fn strip_debug_info(&mut self) {
        self.drop_debug_sets();
        // The one use of a string that is not debug information is as the name of an alias scope.
        let used: HashSet<u32> = self.alias_scopes.iter().flat_map(Inst::references).collect();
        self.sources.retain(|inst| inst.id.is_some_and(|id| used.contains(&id)));
        self.processes.clear();
    }

    pub(super) fn require_known_instructions(&self) -> Result<()> {
        match self.unknown_opcode {
            Some(opcode) => refuse(format!("it has an unknown instruction (opcode {opcode})")),
            None => Ok(()),
        }
    }

    /// Every declaration and every instruction of a function.
    pub(super) fn code(&self) -> impl Iterator<Item = &Inst> {
        self.globals.iter().chain(self.functions.iter().flatten())
    }

    /// A copy of each declaration, by its id.
    pub(super) fn declarations(&self) -> HashMap<u32, Inst> {
        self.globals.iter().filter_map(|inst| Some((inst.id?, inst.clone()))).collect()
    }

    pub(super) fn has_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|declared| declared == name.as_bytes())
    }

    pub(super) fn decorate(
        &mut self,
        id: u32,
        decoration: Decoration,
        values: impl IntoIterator<Item = Operand>,
    ) {
        self.annotations
            .push(Inst::new(Op::Decorate, [Id(id), Literal(decoration as u32)].into_iter().chain(values)));
    }

    /// Running out is reported by [`finish`](Self::finish).
    pub(super) fn fresh_id(&mut self) -> u32 {
        let id = self.bound;
        self.bound = id.saturating_add(1);
        id
    }

    pub(super) fn require_capability(&mut self, capability: u32) {
        if !self.capabilities.contains(&capability) {
            self.capabilities.push(capability);
        }
    }

    /// Writes the module and scans it again, so a rewrite cannot hand a driver a malformed one.
    pub(crate) fn finish(self) -> Result<Spirv<'static>> {
        if self.bound == u32::MAX {
            return refuse("its ids are used up");
        }
        let header = [MAGIC_NUMBER, self.version, self.generator, self.bound, 0];
        let mut bytes: Vec<u8> = header.into_iter().flat_map(u32::to_le_bytes).collect();
        for &capability in &self.capabilities {
            Inst::new(Op::Capability, [Literal(capability)]).write(&mut bytes)?;
        }
        for extension in &self.extensions {
            Inst::new(Op::Extension, string_operands(extension)).write(&mut bytes)?;
        }
        let sections = [
            &self.sets,
            &self.memory_model,
            &self.entry_points,
            &self.modes,
            &self.sources,
            &self.names,
            &self.processes,
            &self.alias_scopes,
            &self.annotations,
            &self.globals,
            &self.debug_info,
        ];
        let (definitions, declarations): (Vec<&Function>, Vec<&Function>) =
            self.functions.iter().partition(|f| f.iter().any(|inst| inst.op() == Op::Label));
        for inst in sections.into_iter().chain(declarations).chain(definitions).flatten() {
            inst.write(&mut bytes)?;
        }
        Spirv::parse(bytes).map_err(|error| RewriteError(format!("the result is not whole: {error}")))
    }
}
