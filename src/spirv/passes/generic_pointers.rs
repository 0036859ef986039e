//! Gives generic pointers, which HIP code uses throughout, to a device that has none.
//!
//! A generic pointer becomes a global one. One that leads into local or private memory holds that
//! memory's address plus a base, which marks it in its top two bits. Each access converts the
//! pointer back, and tests the mark only where more than one kind of memory is possible.

use std::rc::Rc;

use super::prelude::*;
use crate::spirv::analysis::cache::Analysed;
use crate::spirv::analysis::spaces::{Spaces, accessed_operands, space_of};
use crate::spirv::analysis::types::Types;
use crate::spirv::edit::mover::Mover;

pub const PASS: Pass = Pass {
    name: "generic-pointers",
    reason: "Rusticl builds such code, and crashes in a kernel whose pointers it could not trace",
    rewrite: "make them global pointers, with a mark on those that lead into local or private memory",
    ..Pass::new(run)
};

const GLOBAL: StorageClass = StorageClass::CrossWorkgroup;
const MARK_SHIFT: u64 = 62;

/// What is added to an address. It lies in the middle of the range that has its mark, so that
/// stepping a pointer backwards or forwards never changes the mark.
fn base_of(space: StorageClass) -> u64 {
    match space {
        StorageClass::Workgroup => 0xA << 60,
        StorageClass::Function => 0x6 << 60,
        _ => 0,
    }
}

fn run(work: &mut Work<'_>) -> Outcome {
    let draft = &mut work.draft;
    let can_work = work.original.address_bits() == 64 && !work.facts.loses_converted_pointers;
    let has_any = draft.globals.iter().any(|inst| inst.is_in(StorageClass::Generic));
    if !can_work || !has_any || draft.code().any(is_beyond_the_rewrite) {
        return Ok(false);
    }
    // A driver's own function would be handed a pointer that it cannot follow.
    let (types, imports) = (draft.types(), draft.functions.iter().filter(|function| !has_body(function)));
    if imports.flatten().filter_map(|inst| inst.id).any(|id| types.points_into(id, StorageClass::Generic)) {
        return Ok(false);
    }
    draft.drop_debug_sets();
    expand_constant_casts(draft)?;

    let (types, spaces) = (draft.types(), Spaces::of(draft));
    let variables = draft.code().filter(|inst| inst.is_variable()).filter_map(|inst| inst.id).collect();
    let mut functions = std::mem::take(&mut draft.functions);
    let mut lowering = Lowering {
        types,
        spaces,
        emitter: Emitter::new(draft),
        direct: HashMap::default(),
        added_types: HashMap::default(),
        never_null: variables,
        helpers: Vec::new(),
    };
    for function in &mut functions {
        for inst in std::mem::take(function) {
            lowering.lower(inst);
        }
        *function = lowering.emitter.take_code();
    }
    functions.extend(lowering.helpers);
    draft.functions = functions;
    for inst in draft.globals.iter_mut().filter(|inst| inst.is_in(StorageClass::Generic)) {
        inst.set(Storage, Literal(GLOBAL as u32));
    }
    draft.capabilities.retain(|&number| number != Capability::GenericPointer as u32);
    draft.refresh_interfaces();
    Ok(true)
}

/// A lowered cast is no constant. So each function computes the constant casts that it uses.
fn expand_constant_casts(draft: &mut Analysed) -> Result<()> {
    let casts = draft
        .globals
        .iter()
        .filter(|inst| matches!(inst.operation(), Op::PtrCastToGeneric | Op::GenericCastToPtr));
    let expanded = draft.uses().with_dependent_globals(casts.filter_map(|inst| inst.id));
    if draft.globals.iter().any(|inst| inst.is_variable() && inst.id.is_some_and(|id| expanded.contains(&id)))
    {
        return refuse("a variable starts with a generic pointer");
    }
    let mut functions = std::mem::take(&mut draft.functions);
    let mut mover = Mover::new(draft, &expanded);
    for function in &mut functions {
        mover.rewrite(function, &mut |_, _| None)?;
    }
    draft.functions = functions;
    draft.remove_definitions(&expanded);
    Ok(())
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
    /// The module's types as they were before the rewrite.
    types: Rc<Types>,
    spaces: Spaces,
    emitter: Emitter<'a>,
    /// For generic pointers that are plainly made from another kind: that kind of pointer to the
    /// same place. Accesses use it, so that the driver still sees which variable they touch.
    direct: HashMap<u32, (u32, StorageClass)>,
    /// The types of the converted pointers.
    added_types: HashMap<u32, u32>,
    /// Variables, and the pointers into them.
    never_null: HashSet<u32>,
    helpers: Vec<Function>,
}

impl Lowering<'_> {
    fn is_generic(&self, value: u32) -> bool {
        self.types.points_into(value, StorageClass::Generic)
    }

    fn pointee_of(&self, pointer: u32) -> u32 {
        self.types.pointee_of(pointer).unwrap_or(0)
    }

    fn lower(&mut self, mut inst: Inst) {
        let (id, source) = (inst.id.unwrap_or(0), inst.get(Source));
        match inst.op() {
            Op::PtrCastToGeneric => self.lower_cast_to_generic(&mut inst),
            Op::GenericCastToPtr | Op::GenericCastToPtrExplicit => self.lower_cast_from_generic(&mut inst),
            op if inst.derives_pointer() => {
                self.never_null.extend(inst.id.filter(|_| self.never_null.contains(&source)));
                if let Some(&(base, space)) = self.direct.get(&source).filter(|_| self.is_generic(id)) {
                    let ty = self.emitter.pointer(space, self.pointee_of(id));
                    let twin =
                        self.emitter.value(op, ty, &[&[Id(base)], inst.operands_from(Indexes)].concat());
                    self.direct.insert(id, (twin, space));
                }
            }
            // They are only hints, and must name private memory.
            Op::LifetimeStart | Op::LifetimeStop if self.is_generic(inst.get(Pointer)) => return,
            _ => self.lower_access(&mut inst),
        }
        self.emitter.code.push(inst);
    }

    fn lower_cast_to_generic(&mut self, cast: &mut Inst) {
        let (id, source) = (cast.id.unwrap_or(0), cast.get(Source));
        let space = space_of(&self.types, source);
        if self.pointee_of(source) == self.pointee_of(id) {
            self.direct.insert(id, (source, space));
        }
        cast.opcode = Op::Bitcast as u16;
        if space == GLOBAL {
            return;
        }
        let (integer, base) = (self.emitter.integer(64), self.emitter.constant(64, base_of(space)));
        let address = self.address_of(source);
        let mut marked = self.emitter.value(Op::IAdd, integer, &[Id(address), Id(base)]);
        if !self.never_null.contains(&source) {
            let (null, zero) = (self.null_address(source), self.emitter.constant(64, 0));
            marked = self.choose(address, null, zero, marked);
        }
        (cast.opcode, cast.operands) = (Op::ConvertUToPtr as u16, vec![Id(marked)]);
    }

    fn lower_cast_from_generic(&mut self, cast: &mut Inst) {
        let (id, source) = (cast.id.unwrap_or(0), cast.get(Source));
        let space = space_of(&self.types, id);
        let mut address = self.address_in(source, space);
        // Null has no mark, and the explicit form also gives null for a pointer into other memory.
        if space != GLOBAL || cast.op() == Op::GenericCastToPtrExplicit {
            let (is_there, null, integer) =
                (self.has_mark(source, space), self.null_address(id), self.emitter.integer(64));
            address = self.emitter.value(Op::Select, integer, &[Id(is_there), Id(address), Id(null)]);
        }
        (cast.opcode, cast.operands) = (Op::ConvertUToPtr as u16, vec![Id(address)]);
    }

    fn address_of(&mut self, pointer: u32) -> u32 {
        let integer = self.emitter.integer(64);
        self.emitter.value(Op::ConvertPtrToU, integer, &[Id(pointer)])
    }

    /// The bits of a null pointer of this one's type. Where 0 is a valid address, they are not 0.
    fn null_address(&mut self, pointer: u32) -> u32 {
        let null =
            self.emitter.declare(Inst { ty: self.types.type_of(pointer), ..Inst::new(Op::ConstantNull, []) });
        self.address_of(null)
    }

    /// Emits `left == right ? then : otherwise` for addresses.
    fn choose(&mut self, left: u32, right: u32, then: u32, otherwise: u32) -> u32 {
        let (integer, boolean) = (self.emitter.integer(64), self.emitter.boolean());
        let are_equal = self.emitter.value(Op::IEqual, boolean, &[Id(left), Id(right)]);
        self.emitter.value(Op::Select, integer, &[Id(are_equal), Id(then), Id(otherwise)])
    }

    fn address_in(&mut self, pointer: u32, space: StorageClass) -> u32 {
        let marked = self.address_of(pointer);
        if space == GLOBAL {
            return marked;
        }
        let (integer, base) = (self.emitter.integer(64), self.emitter.constant(64, base_of(space)));
        self.emitter.value(Op::ISub, integer, &[Id(marked), Id(base)])
    }

    fn has_mark(&mut self, pointer: u32, space: StorageClass) -> u32 {
        let (integer, boolean) = (self.emitter.integer(64), self.emitter.boolean());
        let (shift, mark) =
            (self.emitter.constant(64, MARK_SHIFT), self.emitter.constant(64, base_of(space) >> MARK_SHIFT));
        let address = self.address_of(pointer);
        let found = self.emitter.value(Op::ShiftRightLogical, integer, &[Id(address), Id(shift)]);
        self.emitter.value(Op::IEqual, boolean, &[Id(found), Id(mark)])
    }

    /// `pointer` as one into `space`. `pointee` is the type that it points to.
    fn convert(&mut self, pointer: u32, pointee: u32, space: StorageClass) -> u32 {
        if space == GLOBAL {
            return pointer;
        }
        let (address, ty) = (self.address_in(pointer, space), self.emitter.pointer(space, pointee));
        self.emitter.value(Op::ConvertUToPtr, ty, &[Id(address)])
    }

    fn lower_access(&mut self, access: &mut Inst) {
        let mut undecided: Vec<Undecided> = Vec::new();
        let generics: Vec<usize> =
            accessed_operands(access).filter(|&at| self.is_generic(access.word(at))).collect();
        for operand in generics {
            let (pointer, pointee) = (access.word(operand), self.pointee_of(access.word(operand)));
            let mut spaces = self.spaces.of_value(pointer);
            // Atomics on private memory are undefined.
            if access.is_atomic() && spaces.len() > 1 {
                spaces.retain(|&space| space != StorageClass::Function);
            }
            let (converted, space) = match (self.direct.get(&pointer), &spaces[..]) {
                (Some(&direct), _) => direct,
                (None, &[space]) => (self.convert(pointer, pointee, space), space),
                (None, _) => {
                    undecided.push(Undecided { operand, pointee, spaces });
                    continue;
                }
            };
            access.operands[operand] = Id(converted);
            if converted != pointer {
                let ty = self.emitter.pointer(space, pointee);
                self.added_types.insert(converted, ty);
            }
        }
        if !undecided.is_empty() {
            self.call_helper(access, &undecided);
        }
    }

    /// Moves an access into a function that branches on the marks, so that no block has to be split.
    fn call_helper(&mut self, access: &mut Inst, undecided: &[Undecided]) {
        let callers_code = self.emitter.take_code();
        let type_of = |id: u32| self.types.type_of(id).or(self.added_types.get(&id).copied());
        let mut seen: HashSet<u32> = HashSet::default();
        let locals =
            access.references().filter(|&id| self.types.declaration(id).is_none() && seen.insert(id));
        let (arguments, types): (Vec<u32>, Vec<u32>) =
            locals.filter_map(|id| Some((id, type_of(id)?))).unzip();

        let result_type = access.ty.unwrap_or_else(|| self.emitter.void());
        let (helper, parameters) = self.emitter.begin_function(result_type, &types);
        let parameters: HashMap<u32, u32> = arguments.iter().copied().zip(parameters).collect();
        let mut inner = access.clone();
        inner.map_ids(|id| parameters.get(&id).copied().unwrap_or(id));
        for operand in
            undecided.iter().filter(|operand| operand.spaces.contains(&StorageClass::Function)).take(1)
        {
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
        let integer = self.emitter.integer(64);
        let private = self.emitter.pointer(StorageClass::Function, integer);
        let variable = self.emitter.value(Op::Variable, private, &[Literal(StorageClass::Function as u32)]);
        let (address, other) = (self.address_of(pointer), self.address_of(variable));
        let impossible = self.emitter.constant(64, u64::MAX);
        let same = self.choose(address, impossible, other, address);
        self.emitter.value(Op::ConvertUToPtr, self.types.type_of(original).unwrap_or(0), &[Id(same)])
    }

    fn finish_with(&mut self, result: Option<u32>) {
        match result {
            Some(value) => self.emitter.statement(Op::ReturnValue, &[Id(value)]),
            None => self.emitter.statement(Op::Return, &[]),
        }
    }

    fn branch_on_marks(&mut self, mut access: Inst, undecided: &[Undecided]) {
        let Some((first, rest)) = undecided.split_first() else {
            let returns_nothing = access.ty.is_none_or(|ty| self.types.is(ty, Op::TypeVoid));
            access.id = access.id.map(|_| self.emitter.draft.fresh_id());
            let result = access.id.filter(|_| !returns_nothing);
            self.emitter.code.push(access);
            return self.finish_with(result);
        };
        let pointer = access.word(first.operand);
        for (index, &space) in first.spaces.iter().enumerate() {
            // The last kind is what remains, so it would need no test. But Mesa 26.1 on the CPU runs a
            // short block even if no work-item takes it, and a marked address is no global one.
            let otherwise = (index + 1 < first.spaces.len() || space == GLOBAL).then(|| {
                let (is_there, then, otherwise) = (
                    self.has_mark(pointer, space),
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
        if first.spaces.last() == Some(&GLOBAL) {
            let nothing = access.ty.filter(|&ty| !self.types.is(ty, Op::TypeVoid));
            let nothing = nothing
                .map(|ty| self.emitter.declare(Inst { ty: Some(ty), ..Inst::new(Op::ConstantNull, []) }));
            self.finish_with(nothing);
        }
    }
}

/// An operand that may lead into more than one kind of memory.
struct Undecided {
    operand: usize,
    pointee: u32,
    spaces: Vec<StorageClass>,
}
