//! Sizes and alignments by the OpenCL C rules.
//!
//! A type is laid out where it is declared, from parts declared earlier, so nothing recurses.

use rspirv::spirv::{Op, StorageClass};

use super::kernel::{Argument, ArgumentKind};
use super::words::Instruction;
use super::{HashMap, scan::Decorations};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub size: usize,
    pub alignment: usize,
}

impl Layout {
    fn natural(size: usize) -> Option<Self> {
        let size = size.checked_next_power_of_two()?;
        Some(Self { size, alignment: size })
    }
}

#[derive(Clone, Copy)]
enum Type {
    Number(Layout),
    Data(Layout),
    Pointer { storage: u32, pointee: u32 },
    Image,
    Sampler,
}

pub(super) struct Types {
    pub pointer_size: usize,
    types: HashMap<u32, Type>,
    last_struct: u32,
    /// Scalar constants, as their low 64 bits.
    pub constants: HashMap<u32, u64>,
}

impl Types {
    pub fn new() -> Self {
        Self { pointer_size: 8, types: HashMap::default(), last_struct: 0, constants: HashMap::default() }
    }

    /// Takes in a declaration from the global section.
    pub fn observe(&mut self, declaration: &Instruction<'_>, packed: impl FnOnce() -> bool) {
        let word = |index: usize| declaration.word(index);
        let declared = match declaration.op() {
            Op::Constant | Op::SpecConstant => {
                self.constants.insert(word(1), u64::from(word(2)) | u64::from(word(3)) << 32);
                None
            }
            Op::TypeBool => Layout::natural(1).map(Type::Data),
            Op::TypeInt | Op::TypeFloat => Layout::natural(word(1).div_ceil(8) as usize).map(Type::Number),
            Op::TypeVector => self.vector(word(1), word(2)).map(Type::Data),
            Op::TypeArray => self.array(word(1), word(2)).map(Type::Data),
            Op::TypeStruct => {
                self.last_struct = word(0);
                self.structure(declaration.words_from(1), packed()).map(Type::Data)
            }
            // No layout is better than that of its first 65,533 members.
            Op::TypeStructContinuedINTEL => self.types.remove(&self.last_struct).and(None),
            Op::TypePointer => Some(Type::Pointer { storage: word(1), pointee: word(2) }),
            // No type has the id 0.
            Op::TypeForwardPointer | Op::TypeUntypedPointerKHR => {
                Some(Type::Pointer { storage: word(1), pointee: 0 })
            }
            Op::TypeImage => Some(Type::Image),
            Op::TypeSampler => Some(Type::Sampler),
            _ => None,
        };
        if let Some(declared) = declared {
            self.types.insert(word(0), declared);
        }
    }

    pub fn layout(&self, id: u32) -> Option<Layout> {
        match self.types.get(&id)? {
            Type::Number(layout) | Type::Data(layout) => Some(*layout),
            _ => Layout::natural(self.pointer_size),
        }
    }

    pub fn pointee_layout(&self, pointer: u32) -> Option<Layout> {
        match self.types.get(&pointer)? {
            Type::Pointer { pointee, .. } => self.layout(*pointee),
            _ => None,
        }
    }

    /// The layout of what an `OpVariable` or an `OpUntypedVariableKHR` holds.
    pub fn variable_layout(&self, variable: &Instruction<'_>) -> Option<Layout> {
        match variable.op() {
            Op::UntypedVariableKHR => self.layout(variable.word(3)),
            _ => self.pointee_layout(variable.word(0)),
        }
    }

    /// Rounding up gives a 3-vector the room of 4.
    fn vector(&self, element: u32, count: u32) -> Option<Layout> {
        Layout::natural(self.layout(element)?.size.checked_mul(count as usize)?)
    }

    fn array(&self, element: u32, length: u32) -> Option<Layout> {
        let element = self.layout(element)?;
        let length = usize::try_from(*self.constants.get(&length)?).ok()?;
        Some(Layout { size: element.size.checked_mul(length)?, ..element })
    }

    fn structure(&self, members: impl Iterator<Item = u32>, packed: bool) -> Option<Layout> {
        let (mut size, mut alignment): (usize, usize) = (0, 1);
        for member in members {
            let member = self.layout(member)?;
            let member_alignment = if packed { 1 } else { member.alignment };
            size = size.checked_next_multiple_of(member_alignment)?.checked_add(member.size)?;
            alignment = alignment.max(member_alignment);
        }
        Some(Layout { size: size.checked_next_multiple_of(alignment)?, alignment })
    }

    pub fn argument(&self, ty: u32, decorations: &Decorations) -> Argument {
        const WORKGROUP: u32 = StorageClass::Workgroup as u32;
        let (kind, layout) = match self.types.get(&ty) {
            Some(Type::Pointer { .. }) if decorations.by_value => {
                (ArgumentKind::Value, self.pointee_layout(ty).map(|l| decorations.align(l)))
            }
            Some(Type::Pointer { storage: WORKGROUP, .. }) => (ArgumentKind::Local, self.layout(ty)),
            Some(Type::Pointer { .. }) => (ArgumentKind::Pointer, self.layout(ty)),
            Some(Type::Image) => (ArgumentKind::Image, self.layout(ty)),
            Some(Type::Sampler) => (ArgumentKind::Sampler, self.layout(ty)),
            Some(Type::Number(layout) | Type::Data(layout)) => (ArgumentKind::Value, Some(*layout)),
            None => (ArgumentKind::Opaque, None),
        };
        let pointee = self.pointee_layout(ty).map(|layout| decorations.align(layout));
        match layout {
            Some(Layout { size, alignment }) => {
                let is_number = matches!(self.types.get(&ty), Some(Type::Number(_)));
                Argument { pointee, is_number, ..Argument::new(kind, size, alignment) }
            }
            None => Argument {
                pointee,
                is_unsized_value: decorations.by_value,
                ..Argument::new(ArgumentKind::Opaque, 0, 1)
            },
        }
    }
}
