//! Works out the bytes that a variable starts with.

use rspirv::spirv::{Decoration, Op};

use crate::spirv::rewrite::draft::{Draft, Inst};
use crate::spirv::{HashMap, HashSet, Spirv};

/// Constants may share their parts, so a small module could describe a value without end.
const MOST_STEPS: usize = 1 << 26;
const DEEPEST_ADDRESS: usize = 64;

/// What is not listed here is zero.
#[derive(Clone, Default)]
pub(crate) struct Initial {
    /// Runs of bytes, each with its offset, in ascending order.
    pub runs: Vec<(usize, Vec<u8>)>,
    pub addresses: Vec<Address>,
}

/// A place in one variable that holds the address of another.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub offset: usize,
    /// The other's position in the table.
    pub variable: usize,
    /// How far into the other it points, wrapping around.
    pub displacement: u64,
}

impl Initial {
    fn put(&mut self, offset: usize, bytes: &[u8]) {
        const SMALL_GAP: usize = 4096;
        match self.runs.last_mut() {
            Some((start, run)) if (*start + run.len()..*start + run.len() + SMALL_GAP).contains(&offset) => {
                run.resize(offset - *start, 0);
                run.extend(bytes);
            }
            _ => self.runs.push((offset, bytes.to_vec())),
        }
    }
}

/// A value of an integer or pointer type: a number, which may count from a variable's start.
#[derive(Clone, Copy)]
struct Scalar {
    variable: Option<usize>,
    number: u64,
}

pub(super) struct Evaluator<'a> {
    module: &'a Spirv<'a>,
    declarations: &'a HashMap<u32, Inst>,
    positions: &'a HashMap<u32, usize>,
    packed: HashSet<u32>,
    steps_left: usize,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        draft: &Draft,
        module: &'a Spirv<'a>,
        declarations: &'a HashMap<u32, Inst>,
        positions: &'a HashMap<u32, usize>,
    ) -> Self {
        let packed = draft.annotations.iter().filter(|inst| inst.is_decoration(Decoration::CPacked));
        Self {
            module,
            declarations,
            positions,
            packed: packed.map(|inst| inst.word(0)).collect(),
            steps_left: MOST_STEPS,
        }
    }

    /// Gives `None` for an initialiser that it does not understand.
    pub fn initial_value(&mut self, variable: u32, size: usize) -> Option<Initial> {
        let mut initial = Initial::default();
        let mut pending: Vec<(u32, usize)> =
            Vec::from_iter(self.declarations.get(&variable)?.initialiser().map(|id| (id, 0)));
        while let Some((id, offset)) = pending.pop() {
            let constant = self.declarations.get(&id)?;
            let own_size = self.size_of(constant.ty?)?;
            self.steps_left = self.steps_left.checked_sub(1 + constant.operands.len())?;
            offset.checked_add(own_size).filter(|&end| end <= size)?;
            match constant.op() {
                Op::ConstantNull | Op::Undef => {}
                Op::ConstantComposite | Op::SpecConstantComposite => {
                    let offsets = self.member_offsets(constant.ty?, constant.operands.len())?;
                    let members = offsets.into_iter().enumerate().rev();
                    pending
                        .extend(members.map(|(index, at)| (constant.word(index), offset.saturating_add(at))));
                }
                _ => match self.scalar(id, DEEPEST_ADDRESS)? {
                    Scalar { variable: None, number } => {
                        initial.put(offset, number.to_le_bytes().get(..own_size)?)
                    }
                    Scalar { variable: Some(variable), number } if own_size == 8 => {
                        initial.addresses.push(Address { offset, variable, displacement: number });
                    }
                    _ => return None,
                },
            }
        }
        Some(initial)
    }

    fn size_of(&self, ty: u32) -> Option<usize> {
        Some(self.module.index.types.layout(ty)?.size)
    }

    /// Where the first `count` members or elements of a type are.
    fn member_offsets(&self, ty: u32, count: usize) -> Option<Vec<usize>> {
        let declaration = self.declarations.get(&ty)?;
        let (mut offsets, mut end) = (Vec::<usize>::new(), 0usize);
        for index in 0..count {
            let member = declaration.word(if declaration.op() == Op::TypeStruct { index } else { 0 });
            let layout = self.module.index.types.layout(member)?;
            let offset =
                if self.packed.contains(&ty) { end } else { end.checked_next_multiple_of(layout.alignment)? };
            offsets.push(offset);
            end = offset.checked_add(layout.size)?;
        }
        Some(offsets)
    }

    fn scalar(&mut self, id: u32, depth: usize) -> Option<Scalar> {
        let (inst, depth) = (self.declarations.get(&id)?, depth.checked_sub(1)?);
        self.steps_left = self.steps_left.checked_sub(1)?;
        let plain = |number: u64| Some(Scalar { variable: None, number });
        match inst.operation() {
            _ if inst.is_variable() => Some(Scalar { variable: Some(*self.positions.get(&id)?), number: 0 }),
            (Op::Constant | Op::SpecConstant, 0) => {
                plain(u64::from(inst.word(0)) | u64::from(inst.word(1)) << 32)
            }
            (Op::ConstantNull | Op::ConstantFalse | Op::SpecConstantFalse, 0) => plain(0),
            (Op::ConstantTrue | Op::SpecConstantTrue, 0) => plain(1),
            // A generic pointer to global memory has the same bits as a global one on all known devices.
            (
                Op::Bitcast
                | Op::PtrCastToGeneric
                | Op::GenericCastToPtr
                | Op::ConvertPtrToU
                | Op::ConvertUToPtr,
                1,
            ) => self.scalar(inst.word(1), depth),
            (Op::IAdd, 1) => {
                let (base, step) = (self.scalar(inst.word(1), depth)?, self.index(inst.word(2), depth)?);
                Some(Scalar { number: base.number.wrapping_add(step), ..base })
            }
            (Op::AccessChain | Op::InBoundsAccessChain, 1) => {
                self.access(inst, 1, self.pointee_of(inst.word(1))?, false, depth)
            }
            // Translator 19 leaves out the base's cast to the type that a single index counts in.
            (Op::PtrAccessChain | Op::InBoundsPtrAccessChain, 1) if inst.operands.len() == 3 => {
                self.access(inst, 1, self.pointee_of(id)?, true, depth)
            }
            (Op::PtrAccessChain | Op::InBoundsPtrAccessChain, 1) => {
                self.access(inst, 1, self.pointee_of(inst.word(1))?, true, depth)
            }
            (Op::UntypedAccessChainKHR | Op::UntypedInBoundsAccessChainKHR, 1) => {
                self.access(inst, 2, inst.word(1), false, depth)
            }
            (Op::UntypedPtrAccessChainKHR | Op::UntypedInBoundsPtrAccessChainKHR, 1) => {
                self.access(inst, 2, inst.word(1), true, depth)
            }
            _ => None,
        }
    }

    fn pointee_of(&self, pointer: u32) -> Option<u32> {
        let ty = self.declarations.get(&self.declarations.get(&pointer)?.ty?)?;
        (ty.op() == Op::TypePointer).then(|| ty.word(1))
    }

    /// An integer, which counts as signed.
    fn index(&mut self, id: u32, depth: usize) -> Option<u64> {
        let Scalar { variable: None, number } = self.scalar(id, depth)? else { return None };
        let size = self.size_of(self.declarations.get(&id)?.ty?).filter(|size| (1..=8).contains(size))?;
        let unused_bits = 64 - 8 * size;
        Some(((number << unused_bits) as i64 >> unused_bits) as u64)
    }

    /// An access chain whose base is the operand at `base`, and points to `ty`. With `steps_over`,
    /// its first index counts whole values of that type.
    fn access(
        &mut self,
        chain: &Inst,
        base: usize,
        mut ty: u32,
        steps_over: bool,
        depth: usize,
    ) -> Option<Scalar> {
        let mut pointer = self.scalar(chain.word(base), depth)?;
        for position in base + 1..chain.operands.len() {
            let (index, declaration) =
                (self.index(chain.word(position), depth)?, self.declarations.get(&ty)?);
            let step = if steps_over && position == base + 1 {
                index.wrapping_mul(self.size_of(ty)? as u64)
            } else if declaration.op() == Op::TypeStruct {
                let member =
                    usize::try_from(index).ok().filter(|&member| member < declaration.operands.len())?;
                let offset = self.member_offsets(ty, member + 1)?[member];
                ty = declaration.word(member);
                offset as u64
            } else {
                ty = declaration.word(0);
                index.wrapping_mul(self.size_of(ty)? as u64)
            };
            pointer.number = pointer.number.wrapping_add(step);
        }
        Some(pointer)
    }
}
