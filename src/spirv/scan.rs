//! Two passes over the words: the first checks structure and finds declarations, the second
//! finds what refers to them. Both step over instructions that they do not know.

use rspirv::spirv::{
    AddressingModel, BuiltIn, Decoration, ExecutionMode, ExecutionModel, FunctionParameterAttribute,
    LinkageType, MemoryModel, Op, Scope, StorageClass,
};

use super::analysis::meetings::{is_subgroup_only, is_subgroup_variable};
use super::graph::{Edges, Linkage, Node, NodeKind};
use super::kernel::{Argument, KernelInfo};
use super::operands::{self, Context};
use super::refusal::{SHADER, ScanError, malformed};
use super::types::{Layout, Types};
use super::words::{Instruction, Instructions, word_at};
use super::{HashMap, HashSet};

/// All that the scan learns.
pub(super) struct Index {
    pub version: u32,
    pub address_bits: u32,
    pub capabilities: Vec<u32>,
    pub extensions: Vec<String>,
    pub kernels: Vec<KernelInfo>,
    pub kernels_by_name: Vec<usize>,
    pub nodes: Vec<Node>,
    pub node_of: NodeMap,
    pub uses: Edges,
    pub users: Edges,
    pub types: Types,
}

/// Returns the index, and the module's length without padding.
pub(super) fn scan(bytes: &[u8]) -> Result<(Index, usize), ScanError> {
    let mut scanner = Scanner::new(bytes.len());
    let mut instructions = Instructions::new(bytes);
    for instruction in &mut instructions {
        scanner.declare(&instruction?)?;
    }
    let length = instructions.offset();
    let address_bits = scanner.check_whole(length)?;
    let (kernels, kernels_by_name) = scanner.kernels()?;
    let edges = scanner.references(&bytes[..length])?;
    let node_count = scanner.nodes.len();
    let index = Index {
        version: word_at(bytes.as_chunks().0, 1),
        address_bits,
        capabilities: scanner.capabilities,
        extensions: scanner.extensions,
        kernels,
        kernels_by_name,
        users: Edges::new(node_count, edges.iter().map(|&(from, to)| (to, from)).collect()),
        uses: Edges::new(node_count, edges),
        nodes: scanner.nodes,
        node_of: scanner.node_of,
        types: scanner.types,
    };
    Ok((index, length))
}

/// Ids to nodes. Most words are not nodes, and a bit filter says so without hashing. Its size
/// follows the input's, since the header's id bound can be anything.
pub(super) struct NodeMap {
    filter: Vec<u64>,
    nodes: HashMap<u32, u32>,
}

impl NodeMap {
    fn new(module_size: usize) -> Self {
        Self { filter: vec![0; (module_size / 256).next_power_of_two()], nodes: HashMap::default() }
    }

    #[inline]
    fn bit(&self, id: u32) -> (usize, u64) {
        ((id as usize >> 6) & (self.filter.len() - 1), 1 << (id & 63))
    }

    fn insert(&mut self, id: u32, node: usize) {
        let (word, bit) = self.bit(id);
        self.filter[word] |= bit;
        self.nodes.insert(id, node as u32);
    }

    #[inline]
    fn may_hold(&self, id: u32) -> bool {
        let (word, bit) = self.bit(id);
        self.filter[word] & bit != 0
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<usize> {
        if self.may_hold(id) { self.nodes.get(&id).map(|&node| node as usize) } else { None }
    }
}

/// The decorations of one id that matter here.
#[derive(Clone, Copy, Default)]
pub(super) struct Decorations {
    pub by_value: bool,
    packed: bool,
    constant: bool,
    linkage: Linkage,
    built_in: Option<BuiltIn>,
    alignment: u32,
    name_offset: u32,
}

impl Decorations {
    pub fn align(&self, layout: Layout) -> Layout {
        let asked = if self.alignment.is_power_of_two() { self.alignment as usize } else { 1 };
        Layout { alignment: layout.alignment.max(asked), ..layout }
    }

    fn merge(&mut self, other: Self) {
        self.by_value |= other.by_value;
        self.packed |= other.packed;
        self.constant |= other.constant;
        self.built_in = self.built_in.or(other.built_in);
        self.alignment = self.alignment.max(other.alignment);
        if other.linkage != Linkage::Internal {
            (self.linkage, self.name_offset) = (other.linkage, other.name_offset);
        }
    }
}

#[derive(Default)]
struct EntryFunction {
    arguments: Vec<Argument>,
    has_body: bool,
    size_ids: Option<[u32; 3]>,
    work_group_size: Option<[u32; 3]>,
    subgroup_size: Option<u32>,
}

/// The function whose end has not been seen yet.
struct OpenFunction {
    id: u32,
    offset: usize,
    is_entry: bool,
}

struct Scanner<'a> {
    capabilities: Vec<u32>,
    extensions: Vec<String>,
    memory_model: Option<Instruction<'a>>,
    entry_points: Vec<Instruction<'a>>,
    entry_functions: HashMap<u32, EntryFunction>,
    decorations: HashMap<u32, Decorations>,
    context: Context,
    types: Types,
    nodes: Vec<Node>,
    node_of: NodeMap,
    open: Option<OpenFunction>,
}

impl<'a> Scanner<'a> {
    fn new(module_size: usize) -> Self {
        Self {
            capabilities: Vec::new(),
            extensions: Vec::new(),
            memory_model: None,
            entry_points: Vec::new(),
            entry_functions: HashMap::default(),
            decorations: HashMap::default(),
            context: Context::default(),
            types: Types::new(),
            nodes: Vec::new(),
            node_of: NodeMap::new(module_size),
            open: None,
        }
    }

    fn decorations_of(&self, id: u32) -> Decorations {
        self.decorations.get(&id).copied().unwrap_or_default()
    }

    #[inline]
    fn declare(&mut self, instruction: &Instruction<'a>) -> Result<(), ScanError> {
        const FUNCTION: u16 = Op::Function as u16;
        const PARAMETER: u16 = Op::FunctionParameter as u16;
        const LABEL: u16 = Op::Label as u16;
        const END: u16 = Op::FunctionEnd as u16;
        let Some(open) = &self.open else {
            return self.declare_global(instruction);
        };
        match instruction.opcode {
            FUNCTION => return Err(malformed(open.offset, "a function has no OpFunctionEnd")),
            END => self.open = None,
            PARAMETER if open.is_entry => {
                let decorations = self.decorations_of(instruction.word(1));
                let argument = self.types.argument(instruction.word(0), &decorations);
                self.entry_functions.entry(open.id).or_default().arguments.push(argument);
            }
            LABEL if open.is_entry => self.entry_functions.entry(open.id).or_default().has_body = true,
            _ => {}
        }
        Ok(())
    }

    fn declare_global(&mut self, instruction: &Instruction<'a>) -> Result<(), ScanError> {
        let word = |index: usize| instruction.word(index);
        match instruction.op() {
            Op::Name | Op::Line => {}
            Op::Capability => self.capabilities.push(word(0)),
            Op::Extension => {
                let name = instruction.terminated_string(0)?;
                self.extensions.push(String::from_utf8_lossy(name).into_owned());
            }
            Op::ExtInstImport => self.context.observe(instruction),
            Op::MemoryModel => {
                self.memory_model = Some(*instruction);
                let narrow = word(0) == AddressingModel::Physical32 as u32;
                self.types.pointer_size = if narrow { 4 } else { 8 };
            }
            Op::EntryPoint if word(0) == ExecutionModel::Kernel as u32 => {
                self.entry_points.push(*instruction);
                self.entry_functions.entry(word(1)).or_default();
            }
            Op::ExecutionMode | Op::ExecutionModeId => self.execution_mode(instruction),
            Op::Decorate => self.decorate(instruction)?,
            Op::GroupDecorate => {
                let group = self.decorations_of(word(0));
                for target in instruction.words_from(1) {
                    self.decorations.entry(target).or_default().merge(group);
                }
            }
            Op::Function => {
                let (id, offset) = (word(1), instruction.offset);
                let is_entry = self.entry_functions.contains_key(&id);
                self.open = Some(OpenFunction { id, offset, is_entry });
                self.add_node(NodeKind::Function, instruction)?;
            }
            Op::FunctionEnd => {
                return Err(malformed(instruction.offset, "OpFunctionEnd ends no function"));
            }
            Op::Variable | Op::UntypedVariableKHR => self.add_node(NodeKind::Variable, instruction)?,
            Op::ConstantComposite
            | Op::SpecConstantComposite
            | Op::SpecConstantOp
            | Op::ConstantFunctionPointerINTEL => self.add_node(NodeKind::Constant, instruction)?,
            _ => {
                let packed = || self.decorations.get(&word(0)).is_some_and(|found| found.packed);
                self.types.observe(instruction, packed);
            }
        }
        Ok(())
    }

    fn execution_mode(&mut self, instruction: &Instruction<'_>) {
        let Some(function) = self.entry_functions.get_mut(&instruction.word(0)) else { return };
        let values = [2, 3, 4].map(|index| instruction.word(index));
        match ExecutionMode::from_u32(instruction.word(1)) {
            Some(ExecutionMode::LocalSize) => function.work_group_size = Some(values),
            Some(ExecutionMode::LocalSizeId) => function.size_ids = Some(values),
            Some(ExecutionMode::SubgroupSize) => function.subgroup_size = Some(values[0]),
            _ => {}
        }
    }

    fn decorate(&mut self, instruction: &Instruction<'_>) -> Result<(), ScanError> {
        let value = instruction.word(2);
        let mut found = Decorations::default();
        match Decoration::from_u32(instruction.word(1)) {
            Some(Decoration::FuncParamAttr) if value == FunctionParameterAttribute::ByVal as u32 => {
                found.by_value = true;
            }
            Some(Decoration::CPacked) => found.packed = true,
            Some(Decoration::Constant) => found.constant = true,
            Some(Decoration::Alignment) => found.alignment = value,
            Some(Decoration::BuiltIn) => {
                found.built_in = Some(BuiltIn::from_u32(value).unwrap_or(BuiltIn::WorkDim));
            }
            Some(Decoration::LinkageAttributes) => {
                let kind = instruction.word(3 + instruction.terminated_string(2)?.len() / 4);
                let imported = kind == LinkageType::Import as u32;
                found.linkage = if imported { Linkage::Import } else { Linkage::Export };
                found.name_offset = instruction.offset_of(2) as u32;
            }
            _ => return Ok(()),
        }
        self.decorations.entry(instruction.word(0)).or_default().merge(found);
        Ok(())
    }

    fn add_node(&mut self, kind: NodeKind, declaration: &Instruction<'_>) -> Result<(), ScanError> {
        let id = declaration.word(1);
        if self.node_of.get(id).is_some() {
            return Err(malformed(declaration.offset, format!("%{id} is defined twice")));
        }
        let decorations = self.decorations_of(id);
        let storage = StorageClass::from_u32(declaration.word(2));
        let built_in = decorations.built_in.is_some() || storage == Some(StorageClass::Input);
        let variable = kind == NodeKind::Variable;
        let lasting = !matches!(storage, Some(StorageClass::UniformConstant | StorageClass::Workgroup));
        let layout = variable.then(|| self.types.variable_layout(declaration)).flatten();
        self.node_of.insert(id, self.nodes.len());
        self.nodes.push(Node {
            id,
            kind,
            linkage: decorations.linkage,
            offset: declaration.offset,
            name_offset: decorations.name_offset as usize,
            built_in: variable && built_in,
            global: variable && !built_in && storage == Some(StorageClass::CrossWorkgroup),
            writable: variable && lasting && !built_in && !decorations.constant,
            local: variable && storage == Some(StorageClass::Workgroup),
            uses_subgroups: decorations.built_in.is_some_and(is_subgroup_variable),
            has_barrier: false,
            has_atomics: false,
            may_trap: false,
            calls_pointer: false,
            layout: layout.map(|layout| decorations.align(layout)),
        });
        Ok(())
    }

    /// Finds the signs of a module that was cut between two instructions. Returns the pointer width.
    fn check_whole(&self, length: usize) -> Result<u32, ScanError> {
        if let Some(open) = &self.open {
            return Err(malformed(open.offset, "the module is cut short: a function has no end"));
        }
        let Some(model) = self.memory_model else {
            return Err(malformed(length, "the module is cut short: it has no OpMemoryModel"));
        };
        let address_bits = match AddressingModel::from_u32(model.word(0)) {
            _ if model.word(1) != MemoryModel::OpenCL as u32 => return Err(SHADER),
            Some(AddressingModel::Physical32) => 32,
            Some(AddressingModel::Physical64) => 64,
            _ => return Err(SHADER),
        };
        let linked = self.decorations.iter().filter(|(_, found)| found.linkage != Linkage::Internal);
        let defined: HashSet<u32> = self.nodes.iter().map(|node| node.name_offset as u32).collect();
        let lost = linked.map(|(_, found)| found.name_offset).filter(|name| !defined.contains(name));
        match lost.min() {
            Some(name) if self.entry_points.iter().all(|entry| self.has_body(entry)) => Err(malformed(
                name as usize - 12,
                "the module is cut short: a linkage name has no function or variable",
            )),
            _ => Ok(address_bits),
        }
    }

    fn has_body(&self, entry_point: &Instruction<'_>) -> bool {
        self.entry_functions.get(&entry_point.word(1)).is_some_and(|function| function.has_body)
    }

    /// The kernels, and their positions in the order of their names.
    fn kernels(&self) -> Result<(Vec<KernelInfo>, Vec<usize>), ScanError> {
        let mut kernels: Vec<KernelInfo> = Vec::with_capacity(self.entry_points.len());
        for entry in &self.entry_points {
            let name = String::from_utf8_lossy(entry.terminated_string(2)?).into_owned();
            let Some(node) = self.node_of.get(entry.word(1)).filter(|_| self.has_body(entry)) else {
                let cause = format!("the kernel {name:?} has no function: the module may be cut short");
                return Err(malformed(entry.offset, cause));
            };
            let function = &self.entry_functions[&entry.word(1)];
            let value = |id: u32| self.types.constants.get(&id).map_or(0, |&value| value as u32);
            kernels.push(KernelInfo {
                name,
                name_offset: entry.offset_of(2),
                node,
                arguments: function.arguments.clone(),
                work_group_size: function.work_group_size.or(function.size_ids.map(|ids| ids.map(value))),
                subgroup_size: function.subgroup_size,
            });
        }
        let mut sorted: Vec<usize> = (0..kernels.len()).collect();
        sorted.sort_by_key(|&index| &kernels[index].name);
        match sorted.windows(2).find(|pair| kernels[pair[0]].name == kernels[pair[1]].name) {
            Some(pair) => {
                let cause = format!("two kernels are named {:?}", kernels[pair[1]].name);
                Err(malformed(self.entry_points[pair[1]].offset, cause))
            }
            None => Ok((kernels, sorted)),
        }
    }

    /// The second pass: pairs of a node and a node that it uses.
    fn references(&mut self, bytes: &[u8]) -> Result<Vec<(u32, u32)>, ScanError> {
        const NAME: u16 = Op::Name as u16;
        const CALL: u16 = Op::FunctionCall as u16;
        const END: u16 = Op::FunctionEnd as u16;
        const MORE: u16 = Op::ConstantCompositeContinuedINTEL as u16;
        const MORE_SPECIALISED: u16 = Op::SpecConstantCompositeContinuedINTEL as u16;
        let mut edges: Vec<(u32, u32)> = Vec::new();
        let mut next_node: usize = 0;
        let mut function: Option<usize> = None;
        for instruction in Instructions::new(bytes).map_while(Result::ok) {
            let mut user = function;
            if self.nodes.get(next_node).is_some_and(|node| node.offset == instruction.offset) {
                user = Some(next_node);
                function = user.filter(|&node| self.nodes[node].kind == NodeKind::Function);
                next_node += 1;
            }
            match (instruction.opcode, user) {
                (NAME, _) => self.name(&instruction),
                (END, _) => function = None,
                (MORE | MORE_SPECIALISED, None) if next_node > 0 => {
                    self.refer(next_node - 1, &instruction, &mut edges)
                }
                (CALL, Some(_)) if self.node_of.get(instruction.word(2)).is_none() => {
                    let cause = "a call has no function: the module may be cut short";
                    return Err(malformed(instruction.offset, cause));
                }
                (_, Some(user)) => self.refer(user, &instruction, &mut edges),
                (_, None) => {}
            }
        }
        Ok(edges)
    }

    fn name(&mut self, instruction: &Instruction<'_>) {
        if let Some(node) = self.node_of.get(instruction.word(0))
            && self.nodes[node].name_offset == 0
            && instruction.terminated_string(1).is_ok()
        {
            self.nodes[node].name_offset = instruction.offset_of(1);
        }
    }

    #[inline]
    fn refer(&mut self, user: usize, instruction: &Instruction<'_>, edges: &mut Vec<(u32, u32)>) {
        if self.is_subgroup_operation(instruction) {
            self.nodes[user].uses_subgroups = true;
        }
        self.nodes[user].calls_pointer |= instruction.opcode == Op::FunctionPointerCallINTEL as u16;
        self.nodes[user].has_barrier |= instruction.opcode == Op::ControlBarrier as u16;
        self.nodes[user].may_trap |= instruction.opcode == Op::Unreachable as u16;
        self.nodes[user].has_atomics |=
            (Op::AtomicLoad as u16..=Op::AtomicXor as u16).contains(&instruction.opcode);
        // A switch names only labels, among literals whose width would take a search.
        if instruction.opcode == Op::Switch as u16
            || !instruction.words_from(0).any(|word| self.node_of.may_hold(word))
        {
            return;
        }
        let mut add = |id: u32| {
            let edge = self.node_of.get(id).map(|used| (user as u32, used as u32));
            edges.extend(edge.filter(|edge| edges.last() != Some(edge)));
        };
        let understood = operands::walk(instruction, &self.context, |kind, words| {
            if operands::is_reference(kind) {
                add(instruction.word(words.start));
            }
        });
        // Any word of an unknown instruction may be an id.
        if !understood {
            instruction.words_from(0).for_each(add);
        }
    }

    #[inline]
    fn is_subgroup_operation(&self, instruction: &Instruction<'_>) -> bool {
        let within = |first: Op, last: Op| (first as u16..=last as u16).contains(&instruction.opcode);
        if instruction.opcode < Op::GroupAll as u16 {
            false
        } else if within(Op::GroupAll, Op::GroupSMax) {
            self.types.constants.get(&instruction.word(2)) == Some(&(Scope::Subgroup as u64))
        } else {
            is_subgroup_only(instruction.opcode)
        }
    }
}
