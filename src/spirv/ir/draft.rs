//! A module taken apart into its sections, for editing.

use rspirv::grammar::OperandKind as Kind;
use rspirv::spirv::{BuiltIn, Decoration, LinkageType, MAGIC_NUMBER, Op, StorageClass};

use super::error::{Result, refuse};
use super::fields::Field::{Arguments, Set, Target, Value};
use super::inst::Operand::{self, Id, Literal};
use super::inst::{Function, Inst, continuation, has_body, string_operands};
use crate::spirv::operands::{self, Context, InstructionSet};
use crate::spirv::words::{Instruction, word_at};
use crate::spirv::{HashMap, HashSet, Spirv};

/// Expanding decoration groups can make a small module huge, so the expansion is limited.
const MOST_DECORATION_WORDS: usize = 1 << 22;

/// A module under edit. The fields are in the order of the binary.
#[derive(Clone, Default)]
pub struct Draft {
    pub version: u32,
    /// The tool that wrote the module. It is kept, because drivers choose work-arounds by it.
    pub generator: u32,
    pub bound: u32,
    pub capabilities: Vec<u32>,
    pub extensions: Vec<Vec<u8>>,
    pub sets: Vec<Inst>,
    pub memory_model: Vec<Inst>,
    pub entry_points: Vec<Inst>,
    pub modes: Vec<Inst>,
    pub sources: Vec<Inst>,
    pub names: Vec<Inst>,
    pub processes: Vec<Inst>,
    pub alias_scopes: Vec<Inst>,
    pub annotations: Vec<Inst>,
    pub globals: Vec<Inst>,
    pub debug_info: Vec<Inst>,
    pub functions: Vec<Function>,
    /// The first instruction whose ids could not be told from its literals. With one, we cannot
    /// know all that refers to an id, so most rewrites are unsafe.
    pub unknown_opcode: Option<u16>,
    non_semantic_sets: HashSet<u32>,
}

impl Draft {
    pub fn new(module: &Spirv<'_>) -> Result<Self> {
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
                (None, _) => draft.add_to_section(inst),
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

    /// Puts an instruction from outside any function into its section.
    fn add_to_section(&mut self, inst: Inst) {
        if let Some(start) = self.globals.last_mut().filter(|last| continuation(last.op()) == Some(inst.op()))
        {
            return start.operands.extend(inst.operands);
        }
        let section = match inst.op() {
            Op::Capability => return self.capabilities.push(inst.get(Value)),
            Op::Extension => return self.extensions.push(inst.text()),
            // Lines between declarations would land on the wrong ones once those move.
            Op::Line | Op::NoLine => return,
            Op::ExtInstImport => {
                if InstructionSet::named(&inst.text()) == InstructionSet::NonSemantic {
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

    pub fn is_debug(&self, inst: &Inst) -> bool {
        match inst.op() {
            Op::Line | Op::NoLine => true,
            Op::ExtInst | Op::ExtInstWithForwardRefsKHR => self.non_semantic_sets.contains(&inst.get(Set)),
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
            match (inst.op(), groups.get_mut(&inst.get(Target))) {
                (Op::DecorationGroup, _) => {}
                (Op::GroupDecorate | Op::GroupMemberDecorate, Some(group)) => {
                    for target in inst.operands_from(Arguments).chunks(1 + usize::from(by_member)) {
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
        self.names.retain(|name| !groups.contains_key(&name.get(Target)));
        Ok(())
    }

    /// Drops the instructions of debug sets, and lines. Returns whether it had such a set.
    pub fn drop_debug_sets(&mut self) -> bool {
        let mut functions = std::mem::take(&mut self.functions);
        functions.iter_mut().for_each(|function| function.retain(|inst| !self.is_debug(inst)));
        self.functions = functions;
        self.sets.retain(|set| !set.id.is_some_and(|id| self.non_semantic_sets.contains(&id)));
        self.drop_extension("SPV_KHR_non_semantic_info");
        self.debug_info.clear();
        !std::mem::take(&mut self.non_semantic_sets).is_empty()
    }

    /// Drops all debug information, source text included, but not names.
    pub fn strip_debug_info(&mut self) {
        self.drop_debug_sets();
        // The one use of a string that is not debug information is as the name of an alias scope.
        let used: HashSet<u32> = self.alias_scopes.iter().flat_map(Inst::references).collect();
        self.sources.retain(|inst| inst.id.is_some_and(|id| used.contains(&id)));
        self.processes.clear();
    }

    pub fn require_known_instructions(&self) -> Result<()> {
        match self.unknown_opcode {
            Some(opcode) => refuse(format!("it has an unknown instruction (opcode {opcode})")),
            None => Ok(()),
        }
    }

    /// The lists of instructions outside functions, in the order of the binary.
    pub fn sections(&mut self) -> [&mut Vec<Inst>; 11] {
        [
            &mut self.sets,
            &mut self.memory_model,
            &mut self.entry_points,
            &mut self.modes,
            &mut self.sources,
            &mut self.names,
            &mut self.processes,
            &mut self.alias_scopes,
            &mut self.annotations,
            &mut self.globals,
            &mut self.debug_info,
        ]
    }

    /// Every declaration and every instruction of a function.
    pub fn code(&self) -> impl Iterator<Item = &Inst> {
        self.globals.iter().chain(self.functions.iter().flatten())
    }

    pub fn code_mut(&mut self) -> impl Iterator<Item = &mut Inst> {
        self.globals.iter_mut().chain(self.functions.iter_mut().flatten())
    }

    /// The entry points that are OpenCL kernels, in the order of [`Spirv::kernels`].
    pub fn kernels(&self) -> impl Iterator<Item = &Inst> {
        self.entry_points.iter().filter(|entry| entry.is_kernel())
    }

    /// The built-in variables, each with what it holds.
    pub fn built_ins(&self) -> impl Iterator<Item = (u32, BuiltIn)> {
        let found = self.annotations.iter().filter(|inst| inst.is_decoration(Decoration::BuiltIn));
        found.filter_map(|inst| Some((inst.get(Target), BuiltIn::from_u32(inst.get(Value))?)))
    }

    /// The ids that have a decoration.
    pub fn decorated(&self, decoration: Decoration) -> HashSet<u32> {
        let found = self.annotations.iter().filter(|inst| inst.is_decoration(decoration));
        found.map(|inst| inst.get(Target)).collect()
    }

    /// The imported functions and variables, each with its linkage name.
    pub fn imports(&self) -> impl Iterator<Item = (u32, Vec<u8>)> {
        let imports = self.annotations.iter().filter(|inst| inst.has_linkage(LinkageType::Import));
        imports.map(|inst| (inst.get(Target), inst.text()))
    }

    pub fn global_variables(&self) -> impl Iterator<Item = u32> {
        let is_global = |inst: &&Inst| inst.is_variable() && inst.is_in(StorageClass::CrossWorkgroup);
        self.globals.iter().filter(is_global).filter_map(|inst| inst.id)
    }

    pub fn minor_version(&self) -> u8 {
        self.version.to_le_bytes()[1]
    }

    pub fn set_minor_version(&mut self, minor: u8) {
        self.version = u32::from_le_bytes([0, minor, 1, 0]);
    }

    pub fn drop_extension(&mut self, name: &str) {
        self.extensions.retain(|declared| declared != name.as_bytes());
    }

    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|declared| declared == name.as_bytes())
    }

    pub fn decorate(&mut self, id: u32, decoration: Decoration, values: impl IntoIterator<Item = Operand>) {
        self.annotations
            .push(Inst::new(Op::Decorate, [Id(id), Literal(decoration as u32)].into_iter().chain(values)));
    }

    /// An id that is not in use. If none is left, that is reported by [`finish`](Self::finish).
    pub fn fresh_id(&mut self) -> u32 {
        let id = self.bound;
        self.bound = id.saturating_add(1);
        id
    }

    pub fn require_capability(&mut self, capability: u32) {
        if !self.capabilities.contains(&capability) {
            self.capabilities.push(capability);
        }
    }

    /// Writes the module and scans it again, so a rewrite cannot hand a driver a malformed one.
    pub fn finish(mut self) -> Result<Spirv<'static>> {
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
        let mut functions = std::mem::take(&mut self.functions);
        // Declarations come before definitions.
        functions.sort_by_key(|function| has_body(function));
        for inst in self.sections().into_iter().chain(&mut functions).flatten() {
            inst.write(&mut bytes)?;
        }
        Spirv::parse(bytes).or_else(|error| refuse(format!("the result is malformed: {error}")))
    }
}
