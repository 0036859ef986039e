//! Works out the bytes that a variable starts with.

use rspirv::spirv::{Decoration, Op};

use super::types::Types;
use crate::spirv::ir::Field::{DataType, Element, HighWord, Indexes, Initialiser, Source, Value};
use crate::spirv::ir::{Draft, Inst};
use crate::spirv::variables::{Address, Initial};
use crate::spirv::{HashMap, HashSet, Spirv};

/// Constants may share their parts, so a small module could describe a value without end.
const MOST_STEPS: usize = 1 << 26;
const DEEPEST_ADDRESS: usize = 64;

/// A value of an integer or pointer type: a number, which may count from a variable's start.
#[derive(Clone, Copy)]
struct Scalar {
    variable: Option<usize>,
    number: u64,
}

pub struct Evaluator<'a> {
    module: &'a Spirv<'a>,
    types: &'a Types,
    positions: &'a HashMap<u32, usize>,
    packed: HashSet<u32>,
    steps_left: usize,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        draft: &Draft,
        module: &'a Spirv<'a>,
        types: &'a Types,
        positions: &'a HashMap<u32, usize>,
    ) -> Self {
        Self {
            module,
            types,
            positions,
            packed: draft.decorated(Decoration::CPacked),
            steps_left: MOST_STEPS,
        }
    }

    /// Gives `None` for an initialiser that it does not understand.
    pub fn initial_value(&mut self, variable: u32, size: usize) -> Option<Initial> {
        let mut initial = Initial::default();
        let mut pending: Vec<(u32, usize)> =
            Vec::from_iter(self.types.declaration(variable)?.find(Initialiser).map(|id| (id, 0)));
        while let Some((id, offset)) = pending.pop() {
            let constant = self.types.declaration(id)?;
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
        let declaration = self.types.declaration(ty)?;
        let (mut offsets, mut end) = (Vec::<usize>::new(), 0usize);
        for index in 0..count {
            let member = declaration.find(Element).unwrap_or(declaration.word(index));
            let layout = self.module.index.types.layout(member)?;
            let offset =
                if self.packed.contains(&ty) { end } else { end.checked_next_multiple_of(layout.alignment)? };
            offsets.push(offset);
            end = offset.checked_add(layout.size)?;
        }
        Some(offsets)
    }

    fn scalar(&mut self, id: u32, depth: usize) -> Option<Scalar> {
        let (inst, depth) = (self.types.declaration(id)?, depth.checked_sub(1)?);
        self.steps_left = self.steps_left.checked_sub(1)?;
        let plain = |number: u64| Some(Scalar { variable: None, number });
        match inst.operation() {
            _ if inst.is_variable() => Some(Scalar { variable: Some(*self.positions.get(&id)?), number: 0 }),
            Op::Constant | Op::SpecConstant => {
                plain(u64::from(inst.get(Value)) | u64::from(inst.get(HighWord)) << 32)
            }
            Op::ConstantNull | Op::ConstantFalse | Op::SpecConstantFalse => plain(0),
            Op::ConstantTrue | Op::SpecConstantTrue => plain(1),
            // A generic pointer to global memory has the same bits as a global one on all known devices.
            Op::Bitcast
            | Op::PtrCastToGeneric
            | Op::GenericCastToPtr
            | Op::ConvertPtrToU
            | Op::ConvertUToPtr => self.scalar(inst.get(Source), depth),
            Op::IAdd => {
                let (base, step) =
                    (self.scalar(inst.get(Source), depth)?, self.index(inst.get(Value), depth)?);
                Some(Scalar { number: base.number.wrapping_add(step), ..base })
            }
            _ if inst.position(Indexes).is_some() => self.access(inst, depth),
            _ => None,
        }
    }

    /// An integer, which counts as signed.
    fn index(&mut self, id: u32, depth: usize) -> Option<u64> {
        let Scalar { variable: None, number } = self.scalar(id, depth)? else { return None };
        let size = self.size_of(self.types.declaration(id)?.ty?).filter(|size| (1..=8).contains(size))?;
        let unused_bits = 64 - 8 * size;
        Some(((number << unused_bits) as i64 >> unused_bits) as u64)
    }

    /// The address that an access chain gives.
    fn access(&mut self, chain: &Inst, depth: usize) -> Option<Scalar> {
        let indexes = chain.operands_from(Indexes);
        // In these forms, the first index counts whole values of the type that is pointed to.
        let steps_over = matches!(
            chain.operation(),
            Op::PtrAccessChain
                | Op::InBoundsPtrAccessChain
                | Op::UntypedPtrAccessChainKHR
                | Op::UntypedInBoundsPtrAccessChainKHR
        );
        // Translator 19 leaves out the base's cast to the type that a single index counts in.
        let typed = if steps_over && indexes.len() == 1 { chain.id? } else { chain.get(Source) };
        let mut ty = chain.find(DataType).or(self.types.pointee_of(typed))?;
        let mut pointer = self.scalar(chain.get(Source), depth)?;
        for (position, index) in indexes.iter().enumerate() {
            let (index, declaration) = (self.index(index.word(), depth)?, self.types.declaration(ty)?);
            let step = if steps_over && position == 0 {
                index.wrapping_mul(self.size_of(ty)? as u64)
            } else if declaration.op() == Op::TypeStruct {
                let member =
                    usize::try_from(index).ok().filter(|&member| member < declaration.operands.len())?;
                let offset = self.member_offsets(ty, member + 1)?[member];
                ty = declaration.word(member);
                offset as u64
            } else {
                ty = declaration.get(Element);
                index.wrapping_mul(self.size_of(ty)? as u64)
            };
            pointer.number = pointer.number.wrapping_add(step);
        }
        Some(pointer)
    }
}
