//! Gives generic pointers, which HIP code uses throughout, to a device that has none.
//!
//! A generic pointer becomes a global one. One that leads into local or private memory holds that
//! memory's address with a mark in its top two bits. Each access converts the pointer back, and
//! tests the mark only where more than one kind of memory is possible.

mod spaces;

use rspirv::spirv::{Capability, Op, StorageClass};

use crate::spirv::rewrite::Result;
use crate::spirv::rewrite::draft::Operand::{Id, Literal};
use crate::spirv::rewrite::draft::{Draft, Function, Inst};
use crate::spirv::rewrite::emit::Emitter;
use crate::spirv::rewrite::printf::PRINTF;
use crate::spirv::rewrite::variables::expand_constants;
use crate::spirv::{HashMap, HashSet};
use spaces::{SPACES, Spaces};

const MARK_SHIFT: u64 = 62;

/// The module's types as they were before the rewrite.
struct Types {
    declarations: HashMap<u32, Inst>,
    of_values: HashMap<u32, u32>,
}

impl Types {
    fn of(draft: &Draft) -> Self {
        let typed = draft.code().filter(|inst| inst.op() != Op::Function);
        Self {
            declarations: draft.declarations(),
            of_values: typed.filter_map(|inst| inst.id.zip(inst.ty)).collect(),
        }
    }

    fn pointer_type_of(&self, value: u32) -> Option<&Inst> {
        self.declarations.get(self.of_values.get(&value)?).filter(|ty| ty.op() == Op::TypePointer)
    }

    fn storage_of(&self, value: u32) -> u32 {
        self.pointer_type_of(value).map_or(u32::MAX, |ty| ty.word(0))
    }

    fn pointee_of(&self, value: u32) -> u32 {
        self.pointer_type_of(value).map_or(0, |ty| ty.word(1))
    }

    fn is_generic(&self, value: u32) -> bool {
        self.storage_of(value) == StorageClass::Generic as u32
    }
}

/// Whether the result is a pointer into the same memory as the first operand.
fn derives(op: Op) -> bool {
    matches!(
        op,
        Op::Bitcast
            | Op::CopyObject
            | Op::AccessChain
            | Op::InBoundsAccessChain
            | Op::PtrAccessChain
            | Op::InBoundsPtrAccessChain
    )
}

/// The operands that an instruction reads or writes through, if they are pointers.
fn accessed_operands(inst: &Inst) -> impl Iterator<Item = usize> {
    let is_atomic = (Op::AtomicLoad as u16..=Op::AtomicXor as u16).contains(&inst.opcode);
    let range = match inst.op() {
        _ if is_atomic => 0..1,
        Op::AtomicFlagTestAndSet
        | Op::AtomicFlagClear
        | Op::AtomicFAddEXT
        | Op::AtomicFMinEXT
        | Op::AtomicFMaxEXT => 0..1,
        Op::Load | Op::Store | Op::LifetimeStart | Op::LifetimeStop => 0..1,
        Op::CopyMemory | Op::CopyMemorySized => 0..2,
        Op::ExtInst if inst.word(1) != PRINTF => 2..inst.operands.len().min(6),
        _ => 0..0,
    };
    range.filter(|&at| matches!(inst.operands.get(at), Some(Id(_))))
}

impl Draft {
    pub(crate) fn lower_generic_pointers(&mut self, address_bits: u32) -> Result<bool> {
        let is_generic_type = |inst: &Inst| inst.op() == Op::TypePointer && inst.is_in(StorageClass::Generic);
        let is_understood = self.unknown_opcode.is_none() && !self.code().any(is_beyond_the_rewrite);
        if address_bits != 64 || !is_understood || !self.globals.iter().any(is_generic_type) {
            return Ok(false);
        }
        // A driver's own function would be handed a pointer that it cannot follow.
        let types = Types::of(self);
        let imports =
            self.functions.iter().filter(|function| !function.iter().any(|inst| inst.op() == Op::Label));
        if imports.flatten().any(|inst| inst.id.is_some_and(|id| types.is_generic(id))) {
            return Ok(false);
        }
        self.drop_debug_sets();
        let is_cast =
            |inst: &&Inst| matches!(inst.operation(), (Op::PtrCastToGeneric | Op::GenericCastToPtr, 1));
        let casts: Vec<u32> = self.globals.iter().filter(is_cast).filter_map(|inst| inst.id).collect();
        expand_constants(self, casts)?;

        let types = Types::of(self);
        let spaces = Spaces::of(self, &types);
        let mut functions = std::mem::take(&mut self.functions);
        let mut lowering = Lowering {
            types,
            spaces,
            emitter: Emitter::new(self),
            direct: HashMap::default(),
            helpers: Vec::new(),
        };
        for function in &mut functions {
            for inst in std::mem::take(function) {
                lowering.lower(inst);
            }
            *function = lowering.emitter.take_code();
        }
        functions.extend(lowering.helpers);
        self.functions = functions;
        for inst in &mut self.globals {
            let storage_at = usize::from(inst.op() == Op::TypeForwardPointer);
            if matches!(inst.op(), Op::TypePointer | Op::TypeForwardPointer)
                && inst.word(storage_at) == StorageClass::Generic as u32
            {
                inst.operands[storage_at] = Literal(StorageClass::CrossWorkgroup as u32);
            }
        }
        self.capabilities.retain(|&number| number != Capability::GenericPointer as u32);
        self.refresh_interfaces();
        Ok(true)
    }
}

fn is_beyond_the_rewrite(inst: &Inst) -> bool {
    matches!(
        inst.op(),
        Op::TypeUntypedPointerKHR
            | Op::FunctionPointerCallINTEL
            | Op::EnqueueKernel
            | Op::TypePipe
            | Op::GenericPtrMemSemantics
    )
}

struct Lowering<'a> {
    types: Types,
    spaces: Spaces,
    emitter: Emitter<'a>,
    /// For generic pointers that are plainly made from another kind: that kind of pointer to the
    /// same place. Accesses use it, so that the driver still sees which variable they touch.
    direct: HashMap<u32, (u32, StorageClass)>,
    helpers: Vec<Function>,
}

impl Lowering<'_> {
    fn lower(&mut self, mut inst: Inst) {
        let (id, source) = (inst.id.unwrap_or(0), inst.word(0));
        match inst.op() {
            Op::PtrCastToGeneric => self.lower_cast_to_generic(&mut inst),
            Op::GenericCastToPtr | Op::GenericCastToPtrExplicit => self.lower_cast_from_generic(&mut inst),
            op if derives(op) && self.types.is_generic(id) => {
                if let Some(&(base, space)) = self.direct.get(&source) {
                    let ty = self.emitter.pointer(space, self.types.pointee_of(id));
                    let operands: Vec<_> =
                        [Id(base)].into_iter().chain(inst.operands[1..].iter().copied()).collect();
                    let twin = self.emitter.value(op, ty, &operands);
                    self.direct.insert(id, (twin, space));
                }
            }
            // They are only hints, and must name private memory.
            Op::LifetimeStart | Op::LifetimeStop if self.types.is_generic(source) => return,
            _ => self.lower_access(&mut inst),
        }
        self.emitter.code.push(inst);
    }

    fn lower_cast_to_generic(&mut self, cast: &mut Inst) {
        let (id, source) = (cast.id.unwrap_or(0), cast.word(0));
        let storage = self.types.storage_of(source);
        let (space, mark) =
            SPACES.into_iter().find(|&(space, _)| space as u32 == storage).unwrap_or(SPACES[2]);
        if self.types.pointee_of(source) == self.types.pointee_of(id) {
            self.direct.insert(id, (source, space));
        }
        cast.opcode = Op::Bitcast as u16;
        if mark != 0 {
            let (integer, mark) = (self.emitter.integer(64), self.emitter.constant(64, mark << MARK_SHIFT));
            let address = self.emitter.value(Op::ConvertPtrToU, integer, &[Id(source)]);
            let marked = self.emitter.value(Op::BitwiseOr, integer, &[Id(address), Id(mark)]);
            (cast.opcode, cast.operands) = (Op::ConvertUToPtr as u16, vec![Id(marked)]);
        }
    }

    fn lower_cast_from_generic(&mut self, cast: &mut Inst) {
        let (storage, source) = (self.types.storage_of(cast.id.unwrap_or(0)), cast.word(0));
        let (space, mark) =
            SPACES.into_iter().find(|&(space, _)| space as u32 == storage).unwrap_or(SPACES[2]);
        let mut address = self.address_in(source, space);
        // The explicit form gives null for a pointer into other memory.
        if cast.op() == Op::GenericCastToPtrExplicit {
            let (is_there, null) = (self.has_mark(source, mark), self.emitter.constant(64, 0));
            let integer = self.emitter.integer(64);
            address = self.emitter.value(Op::Select, integer, &[Id(is_there), Id(address), Id(null)]);
        }
        (cast.opcode, cast.operands) = (Op::ConvertUToPtr as u16, vec![Id(address)]);
    }

    fn address_in(&mut self, pointer: u32, space: StorageClass) -> u32 {
        let integer = self.emitter.integer(64);
        let marked = self.emitter.value(Op::ConvertPtrToU, integer, &[Id(pointer)]);
        if space == StorageClass::CrossWorkgroup {
            return marked;
        }
        let mask = self.emitter.constant(64, (1 << MARK_SHIFT) - 1);
        self.emitter.value(Op::BitwiseAnd, integer, &[Id(marked), Id(mask)])
    }

    fn has_mark(&mut self, pointer: u32, mark: u64) -> u32 {
        let (integer, boolean) = (self.emitter.integer(64), self.emitter.boolean());
        let (shift, mark) = (self.emitter.constant(64, MARK_SHIFT), self.emitter.constant(64, mark));
        let address = self.emitter.value(Op::ConvertPtrToU, integer, &[Id(pointer)]);
        let found = self.emitter.value(Op::ShiftRightLogical, integer, &[Id(address), Id(shift)]);
        self.emitter.value(Op::IEqual, boolean, &[Id(found), Id(mark)])
    }

    /// `pointer` as one into `space`. `pointee` is the type that it points to.
    fn convert(&mut self, pointer: u32, pointee: u32, space: StorageClass) -> u32 {
        if space == StorageClass::CrossWorkgroup {
            return pointer;
        }
        let (address, ty) = (self.address_in(pointer, space), self.emitter.pointer(space, pointee));
        self.emitter.value(Op::ConvertUToPtr, ty, &[Id(address)])
    }

    fn lower_access(&mut self, access: &mut Inst) {
        let mut undecided: Vec<Undecided> = Vec::new();
        let generics: Vec<usize> =
            accessed_operands(access).filter(|&at| self.types.is_generic(access.word(at))).collect();
        for operand in generics {
            let (pointer, pointee) = (access.word(operand), self.types.pointee_of(access.word(operand)));
            let mut spaces = self.spaces.of_value(pointer);
            let is_atomic = !matches!(
                access.op(),
                Op::Load | Op::Store | Op::CopyMemory | Op::CopyMemorySized | Op::ExtInst
            );
            if is_atomic && spaces.len() > 1 {
                spaces.retain(|&(space, _)| space != StorageClass::Function);
            }
            let (converted, space) = match (self.direct.get(&pointer), &spaces[..]) {
                (Some(&direct), _) => direct,
                (None, &[(space, _)]) => (self.convert(pointer, pointee, space), space),
                (None, _) => {
                    undecided.push(Undecided { operand, pointee, spaces });
                    continue;
                }
            };
            access.operands[operand] = Id(converted);
            if converted != pointer {
                let ty = self.emitter.pointer(space, pointee);
                self.types.of_values.entry(converted).or_insert(ty);
            }
        }
        if !undecided.is_empty() {
            self.call_helper(access, &undecided);
        }
    }

    /// Moves an access into a function that branches on the marks, so that no block has to be split.
    fn call_helper(&mut self, access: &mut Inst, undecided: &[Undecided]) {
        let callers_code = self.emitter.take_code();
        let is_local =
            |id: &u32| self.types.of_values.contains_key(id) && !self.types.declarations.contains_key(id);
        let mut seen: HashSet<u32> = HashSet::default();
        let arguments: Vec<u32> = access.references().filter(|id| is_local(id) && seen.insert(*id)).collect();
        let types: Vec<u32> = arguments.iter().map(|id| self.types.of_values[id]).collect();

        let result_type = access.ty.unwrap_or_else(|| self.emitter.declare(Inst::new(Op::TypeVoid, [])));
        let signature = self.emitter.signature([result_type].into_iter().chain(types.iter().copied()));
        let helper = self.emitter.value(Op::Function, result_type, &[Literal(0), Id(signature)]);
        let parameters = types.into_iter().map(|ty| self.emitter.value(Op::FunctionParameter, ty, &[]));
        let parameters: HashMap<u32, u32> = arguments.iter().copied().zip(parameters).collect();
        let mut inner = access.clone();
        inner.map_ids(|id| parameters.get(&id).copied().unwrap_or(id));
        self.emitter.first_block();
        for operand in undecided.iter().filter(|operand| operand.spaces.contains(&SPACES[1])).take(1) {
            inner.operands[operand.operand] =
                Id(self.keep_private_memory(inner.word(operand.operand), access.word(operand.operand)));
        }
        self.branch_on_marks(inner, undecided);
        self.emitter.statement(Op::FunctionEnd, &[]);
        self.helpers.push(std::mem::replace(&mut self.emitter.code, callers_code));

        let id = access.id.unwrap_or_else(|| self.emitter.draft.fresh_id());
        *access =
            Inst::value(Op::FunctionCall, result_type, id, [helper].into_iter().chain(arguments).map(Id));
    }

    /// Rusticl crashes on a branch that would access private memory, if the kernel has none left
    /// after optimisation. So this makes `pointer` seem to depend on a private variable's address.
    fn keep_private_memory(&mut self, pointer: u32, original: u32) -> u32 {
        let (integer, boolean) = (self.emitter.integer(64), self.emitter.boolean());
        let private = self.emitter.pointer(StorageClass::Function, integer);
        let variable = self.emitter.value(Op::Variable, private, &[Literal(StorageClass::Function as u32)]);
        let [address, other] =
            [pointer, variable].map(|id| self.emitter.value(Op::ConvertPtrToU, integer, &[Id(id)]));
        let impossible = self.emitter.constant(64, u64::MAX);
        let never = self.emitter.value(Op::IEqual, boolean, &[Id(address), Id(impossible)]);
        let same = self.emitter.value(Op::Select, integer, &[Id(never), Id(other), Id(address)]);
        self.emitter.value(Op::ConvertUToPtr, self.types.of_values[&original], &[Id(same)])
    }

    fn branch_on_marks(&mut self, mut access: Inst, undecided: &[Undecided]) {
        let Some((first, rest)) = undecided.split_first() else {
            let returns_nothing = access
                .ty
                .is_none_or(|ty| self.types.declarations.get(&ty).is_some_and(|ty| ty.op() == Op::TypeVoid));
            access.id = access.id.map(|_| self.emitter.draft.fresh_id());
            let result = access.id.filter(|_| !returns_nothing);
            self.emitter.code.push(access);
            return match result {
                Some(value) => self.emitter.statement(Op::ReturnValue, &[Id(value)]),
                None => self.emitter.statement(Op::Return, &[]),
            };
        };
        let pointer = access.word(first.operand);
        for (index, &(space, mark)) in first.spaces.iter().enumerate() {
            // The last kind is what remains, so it needs no test.
            let otherwise = (index + 1 < first.spaces.len()).then(|| {
                let (is_there, then, otherwise) = (
                    self.has_mark(pointer, mark),
                    self.emitter.draft.fresh_id(),
                    self.emitter.draft.fresh_id(),
                );
                self.emitter.statement(Op::BranchConditional, &[Id(is_there), Id(then), Id(otherwise)]);
                self.emitter.code.push(Inst::label(then));
                otherwise
            });
            access.operands[first.operand] = Id(self.convert(pointer, first.pointee, space));
            self.branch_on_marks(access.clone(), rest);
            self.emitter.code.extend(otherwise.map(Inst::label));
        }
    }
}

/// An operand that may lead into more than one kind of memory.
struct Undecided {
    operand: usize,
    pointee: u32,
    spaces: Vec<(StorageClass, u64)>,
}
