//! Replaces integers of any other width than 8, 16, 32 or 64 bits. The optimiser makes them when it
//! closes a loop or narrows a switch, and programs have them as `__int128` and `_BitInt`.
//!
//! Such a value is kept in a *container* of the size that it has in memory: the next ordinary integer,
//! or an array of 64-bit limbs. The container's spare bits mean nothing. Each operation unpacks its
//! operands into limbs, computes with those, and packs its result.

use std::rc::Rc;

use OpenclStd100Op as Cl;

use super::prelude::*;
use crate::spirv::analysis::types::Types;
use crate::spirv::edit::arguments::retype_arguments;
use crate::spirv::edit::limbs::Sign::{Signed, Unsigned};
use crate::spirv::edit::limbs::{Arithmetic, Limbs, Sign};

pub const PASS: Pass = Pass {
    name: "integer-widths",
    reason: "the optimiser makes integers of 33, 65 or any number of bits, which OpenCL does not have",
    rewrite: "widen them, or split them into 64-bit parts",
    concerns: |module| {
        module.declares(Capability::ArbitraryPrecisionIntegersINTEL) || module.has_extension(FOUR_BITS)
    },
    ..Pass::new(run)
};

/// Newer translators declare this for integers of 4 bits, and no driver that we know takes it.
const FOUR_BITS: &str = "SPV_INTEL_int4";
/// Multiplying takes code by the square of the width.
const WIDEST: u32 = 4096;

fn is_odd(bits: u32) -> bool {
    !matches!(bits, 8 | 16 | 32 | 64)
}

fn limb_count(bits: u32) -> usize {
    bits.div_ceil(64) as usize
}

/// The width of the integer that contains a value of up to 64 bits.
fn container_bits(bits: u32) -> u32 {
    bits.next_power_of_two().max(8)
}

fn run(work: &mut Work<'_>) -> Outcome {
    let (types, draft) = (work.draft.types(), &mut work.draft);
    let odd = draft.globals.iter().filter(|inst| inst.op() == Op::TypeInt && is_odd(inst.get(Width)));
    let odd: Vec<(u32, u32)> = odd.filter_map(|inst| Some((inst.id?, inst.get(Width)))).collect();
    if odd.is_empty() || work.facts.takes_any_width && !draft.has_extension(FOUR_BITS) {
        return Ok(false);
    }
    if let Some((_, bits)) = odd.iter().find(|(_, bits)| !(1..=WIDEST).contains(bits)) {
        return refuse(format!("it has an integer of {bits} bits, and the limit is {WIDEST}"));
    }
    draft.drop_debug_sets();
    let mut functions = std::mem::take(&mut draft.functions);
    let arithmetic = Arithmetic::new(Emitter::new(draft));
    let mut lowering = Lowering {
        types,
        arithmetic,
        containers: HashMap::default(),
        divisions: Vec::new(),
        changed: HashSet::default(),
    };
    for &(ty, bits) in &odd {
        let container = lowering.container(bits);
        lowering.containers.insert(ty, container);
    }
    lowering.rewrite_constants()?;
    for function in &mut functions {
        for inst in std::mem::take(function) {
            lowering.rewrite(inst)?;
        }
        *function = lowering.arithmetic.emitter.take_code();
    }
    let Lowering { containers, divisions, changed, .. } = lowering;
    draft.functions = functions.into_iter().chain(divisions.into_iter().map(|(_, code)| code)).collect();
    draft.remove_annotations(&changed);
    // A driver would take a function with such a name for LLVM's intrinsic, whose types it no longer has.
    draft.names.retain(|name| !name.text().starts_with(b"spirv.llvm_"));
    draft.drop_linkage(|name, _| name.starts_with(b"spirv.llvm_"));
    draft.name_called_functions();
    draft.remove_copies();
    draft.replace_types(containers.clone());
    let unneeded = [Capability::ArbitraryPrecisionIntegersINTEL as u32, Capability::Int4TypeINTEL as u32];
    draft.capabilities.retain(|number| !unneeded.contains(number));
    draft.drop_extension(FOUR_BITS);
    draft.drop_extension("SPV_INTEL_arbitrary_precision_integers");

    // A kernel cannot take an array, and a vector has the same bytes.
    let wide = odd.iter().filter(|&&(_, bits)| limb_count(bits) == 2).map(|(ty, _)| containers[ty]).collect();
    retype_arguments(draft, &wide, &|emitter, array, vector| {
        let long = emitter.integer(64);
        let limbs =
            [0, 1].map(|index| emitter.value(Op::CompositeExtract, long, &[Id(vector), Literal(index)]));
        (emitter.vector(long, 2), emitter.compute(Op::CompositeConstruct, array, limbs))
    });
    Ok(true)
}

struct Lowering<'a> {
    types: Rc<Types>,
    arithmetic: Arithmetic<'a>,
    /// For each odd type, its container.
    containers: HashMap<u32, u32>,
    /// The functions that divide, each with its number of limbs.
    divisions: Vec<(usize, Function)>,
    /// The results that other instructions compute now, so that their decorations no longer fit.
    changed: HashSet<u32>,
}

impl Lowering<'_> {
    fn container(&mut self, bits: u32) -> u32 {
        let Arithmetic { emitter, long, .. } = &mut self.arithmetic;
        if bits > 64 { emitter.array(*long, limb_count(bits)) } else { emitter.integer(container_bits(bits)) }
    }

    fn bits_of(&self, value: u32) -> Option<u32> {
        self.types.width_of(self.types.type_of(value)?, Op::TypeInt)
    }

    fn rewrite_constants(&mut self) -> Result<()> {
        for at in 0..self.arithmetic.emitter.draft.globals.len() {
            let inst = self.arithmetic.emitter.draft.globals[at].clone();
            if inst.op() == Op::TypeVector && self.containers.contains_key(&inst.get(Element)) {
                return refuse("it has a vector of integers of an unusual width");
            }
            let Some(bits) =
                inst.ty.and_then(|ty| self.types.width_of(ty, Op::TypeInt)).filter(|&bits| is_odd(bits))
            else {
                continue;
            };
            match inst.op() {
                Op::Constant if bits > 64 => {
                    let limb = |index: usize| {
                        Id(self.arithmetic.number(
                            u64::from(inst.word(2 * index)) | u64::from(inst.word(2 * index + 1)) << 32,
                        ))
                    };
                    let limbs = Inst::new(Op::ConstantComposite, (0..limb_count(bits)).map(limb));
                    self.arithmetic.emitter.draft.globals[at] = Inst { ty: inst.ty, id: inst.id, ..limbs };
                }
                Op::Constant | Op::ConstantNull | Op::Undef => {}
                _ => return refuse(format!("it has a specialisation constant of {bits} bits")),
            }
        }
        Ok(())
    }

    fn rewrite(&mut self, mut inst: Inst) -> Result<()> {
        let has_odd_type = |id: u32| self.containers.contains_key(&self.types.type_of(id).unwrap_or(id));
        let only_carries =
            matches!(
                inst.op(),
                Op::Function
                    | Op::FunctionParameter
                    | Op::FunctionCall
                    | Op::ReturnValue
                    | Op::Phi
                    | Op::CopyObject
                    | Op::Undef
                    | Op::Variable
            ) || matches!(inst.op(), Op::CompositeConstruct | Op::CompositeExtract | Op::CompositeInsert);
        if only_carries || !inst.references().any(has_odd_type) {
            self.arithmetic.emitter.code.push(inst);
            return Ok(());
        }
        let (op, id) = (inst.op(), inst.id);
        let Some(()) = self.lower(&mut inst) else {
            return refuse(format!("it uses Op{op:?} on an integer of an unusual width"));
        };
        self.changed.extend(id.filter(|_| inst.op() != op));
        self.arithmetic.emitter.code.extend(Some(inst).filter(|inst| inst.op() != Op::Nop));
        Ok(())
    }

    /// Emits what must come before the instruction, and changes it.
    fn lower(&mut self, inst: &mut Inst) -> Option<()> {
        let operands: Vec<u32> = inst.references().skip(inst.ty.iter().len()).collect();
        let result = match inst.op() {
            Op::Load | Op::Store => return self.access(inst),
            Op::Switch => {
                // The translator garbles the cases of a wider one.
                let bits = self.bits_of(inst.get(Condition)).filter(|&bits| bits <= 32)?;
                let clean = self.unpack(inst.get(Condition), Unsigned)?;
                inst.set(Condition, Id(self.pack(&clean, bits)));
                return Some(());
            }
            _ if inst.position(Indexes).is_some() => {
                for at in inst.position(Indexes)?..inst.operands.len() {
                    if self.bits_of(inst.word(at)).is_some_and(is_odd) {
                        inst.operands[at] = Id(self.unpack(inst.word(at), Signed)?[0]);
                    }
                }
                return Some(());
            }
            Op::ConvertUToF => self.make_float(operands[0], inst.ty?, Unsigned)?,
            Op::ConvertSToF => self.make_float(operands[0], inst.ty?, Signed)?,
            Op::Bitcast if self.types.is(inst.ty?, Op::TypeVector) => {
                self.make_vector(operands[0], inst.ty?)?
            }
            _ if inst.ty == Some(self.arithmetic.boolean) => self.compare(inst.op(), &operands)?,
            _ => {
                let bits = self.types.width_of(inst.ty?, Op::TypeInt)?;
                let limbs = self.compute(inst, &operands, bits)?;
                self.pack(&limbs, bits)
            }
        };
        (inst.opcode, inst.operands) = (Op::CopyObject as u16, vec![Id(result)]);
        Some(())
    }

    fn unpack(&mut self, value: u32, sign: Sign) -> Option<Limbs> {
        let (bits, arithmetic) = (self.bits_of(value)?, &mut self.arithmetic);
        let limbs = match bits {
            0..=32 => vec![arithmetic.emitter.compute(Op::UConvert, arithmetic.long, [value])],
            33..=64 => vec![value],
            _ => arithmetic.split(value, limb_count(bits)),
        };
        Some(arithmetic.extend(limbs, bits, sign))
    }

    fn pack(&mut self, limbs: &[u32], bits: u32) -> u32 {
        let container = self.container(bits);
        match bits {
            0..=32 => self.arithmetic.emitter.compute(Op::UConvert, container, [limbs[0]]),
            33..=64 => limbs[0],
            _ => self.arithmetic.join(limbs),
        }
    }

    fn both(&mut self, operands: &[u32], sign: Sign) -> Option<(Limbs, Limbs)> {
        let [.., left, right] = *operands else { return None };
        self.bits_of(left).filter(|&bits| Some(bits) == self.bits_of(right))?;
        self.unpack(left, sign).zip(self.unpack(right, sign))
    }

    fn compare(&mut self, op: Op, operands: &[u32]) -> Option<u32> {
        let is_signed =
            matches!(op, Op::SLessThan | Op::SLessThanEqual | Op::SGreaterThan | Op::SGreaterThanEqual);
        let sign = if is_signed { Signed } else { Unsigned };
        let ((left, right), arithmetic) = (self.both(operands, sign)?, &mut self.arithmetic);
        let answer = match op {
            Op::IEqual | Op::INotEqual => arithmetic.are_equal(&left, &right),
            Op::SLessThan | Op::ULessThan | Op::SGreaterThanEqual | Op::UGreaterThanEqual => {
                arithmetic.is_less(&left, &right, sign)
            }
            Op::SGreaterThan | Op::UGreaterThan | Op::SLessThanEqual | Op::ULessThanEqual => {
                arithmetic.is_less(&right, &left, sign)
            }
            _ => return None,
        };
        let is_opposite = matches!(
            op,
            Op::INotEqual
                | Op::SGreaterThanEqual
                | Op::UGreaterThanEqual
                | Op::SLessThanEqual
                | Op::ULessThanEqual
        );
        Some(if is_opposite {
            arithmetic.emitter.compute(Op::LogicalNot, arithmetic.boolean, [answer])
        } else {
            answer
        })
    }

    /// The limbs of an instruction's result, which has these `bits`.
    fn compute(&mut self, inst: &Inst, operands: &[u32], bits: u32) -> Option<Limbs> {
        let (op, count, last) = (inst.op(), limb_count(bits), *operands.last()?);
        let sign = if matches!(
            op,
            Op::SConvert | Op::ShiftRightArithmetic | Op::SDiv | Op::SRem | Op::ConvertFToS
        ) {
            Signed
        } else {
            Unsigned
        };
        let limbs = match op {
            Op::UConvert | Op::SConvert => self.unpack(last, sign)?,
            Op::ConvertFToU | Op::ConvertFToS => self.of_float(last, count, sign)?,
            Op::Bitcast => self.of_vector(last, count)?,
            Op::ExtInst => self.extended(Cl::from_u32(inst.get(Kind))?, operands, bits)?,
            Op::ShiftLeftLogical | Op::ShiftRightLogical | Op::ShiftRightArithmetic => {
                let (value, distance) = (self.unpack(operands[0], sign)?, self.unpack(last, Unsigned)?[0]);
                if op == Op::ShiftLeftLogical {
                    self.arithmetic.shift_left(&value, distance)
                } else {
                    self.arithmetic.shift_right(&value, distance, sign)
                }
            }
            Op::Not | Op::SNegate | Op::BitCount => {
                let (value, arithmetic) = (self.unpack(last, sign)?, &mut self.arithmetic);
                let zero = arithmetic.number(0);
                match op {
                    Op::Not => arithmetic.invert(&value),
                    Op::SNegate => arithmetic.subtract(&vec![zero; value.len()], &value),
                    _ => vec![value.into_iter().fold(zero, |sum, limb| {
                        let ones = arithmetic.emitter.opencl(Cl::popcount, arithmetic.long, &[limb]);
                        arithmetic.op(Op::IAdd, sum, ones)
                    })],
                }
            }
            _ => {
                let (left, right) = self.both(operands, sign)?;
                match op {
                    Op::IAdd => self.arithmetic.add(&left, &right),
                    Op::ISub => self.arithmetic.subtract(&left, &right),
                    Op::IMul => self.arithmetic.multiply(&left, &right),
                    Op::BitwiseAnd | Op::BitwiseOr | Op::BitwiseXor => {
                        self.arithmetic.bitwise(op, &left, &right)
                    }
                    Op::Select => self.arithmetic.select(inst.get(Condition), &left, &right),
                    Op::UDiv | Op::SDiv | Op::UMod | Op::SRem if left.len() == 1 => {
                        self.arithmetic.bitwise(op, &left, &right)
                    }
                    Op::UDiv | Op::SDiv => self.divide(&left, &right, sign),
                    Op::UMod | Op::SRem => {
                        let quotient = self.divide(&left, &right, sign);
                        let whole = self.arithmetic.multiply(&quotient, &right);
                        self.arithmetic.subtract(&left, &whole)
                    }
                    _ => return None,
                }
            }
        };
        Some(self.arithmetic.resize(limbs, count, sign))
    }

    fn extended(&mut self, op: Cl, operands: &[u32], bits: u32) -> Option<Limbs> {
        let sign = if matches!(op, Cl::s_abs | Cl::s_min | Cl::s_max | Cl::s_add_sat | Cl::s_sub_sat) {
            Signed
        } else {
            Unsigned
        };
        if matches!(op, Cl::s_add_sat | Cl::u_add_sat | Cl::s_sub_sat | Cl::u_sub_sat) {
            let ((left, right), arithmetic) = (self.both(operands, sign)?, &mut self.arithmetic);
            let [left, right] =
                [left, right].map(|value| arithmetic.resize(value, limb_count(bits + 2), sign));
            let exact = if matches!(op, Cl::s_add_sat | Cl::u_add_sat) {
                arithmetic.add(&left, &right)
            } else {
                arithmetic.subtract(&left, &right)
            };
            return Some(arithmetic.clamp(&exact, bits, sign));
        }
        if matches!(op, Cl::s_min | Cl::u_min | Cl::s_max | Cl::u_max) {
            let (left, right) = self.both(operands, sign)?;
            let is_less = self.arithmetic.is_less(&left, &right, sign);
            let (then, otherwise) =
                if matches!(op, Cl::s_min | Cl::u_min) { (left, right) } else { (right, left) };
            return Some(self.arithmetic.select(is_less, &then, &otherwise));
        }
        let (value, arithmetic) = (self.unpack(*operands.last()?, sign)?, &mut self.arithmetic);
        Some(match op {
            Cl::s_abs => arithmetic.magnitude(&value, sign).0,
            Cl::clz => {
                let zeros = arithmetic.count_zeros(op, value.into_iter());
                vec![arithmetic.with(Op::ISub, zeros, (bits.next_multiple_of(64) - bits).into())]
            }
            Cl::ctz => {
                let (zeros, most) =
                    (arithmetic.count_zeros(op, value.into_iter().rev()), arithmetic.number(bits.into()));
                vec![arithmetic.emitter.opencl(Cl::u_min, arithmetic.long, &[zeros, most])]
            }
            _ => return None,
        })
    }

    fn divide(&mut self, left: &[u32], right: &[u32], sign: Sign) -> Limbs {
        let (count, arithmetic) = (left.len(), &mut self.arithmetic);
        let position = self.divisions.iter().position(|&(known, _)| known == count).unwrap_or_else(|| {
            let callers_code = arithmetic.emitter.take_code();
            self.divisions.push((count, arithmetic.define_division(count)));
            arithmetic.emitter.code = callers_code;
            self.divisions.len() - 1
        });
        let ((left, is_left_negative), (right, is_right_negative)) =
            (arithmetic.magnitude(left, sign), arithmetic.magnitude(right, sign));
        let function = &self.divisions[position].1;
        let call: Vec<Operand> =
            [function_id(function)].into_iter().chain(left).chain(right).map(Id).collect();
        let quotient = arithmetic.emitter.value(Op::FunctionCall, function[0].ty.unwrap_or(0), &call);
        let (quotient, is_negative) = (
            arithmetic.split(quotient, count),
            arithmetic.test(Op::LogicalNotEqual, is_left_negative, is_right_negative),
        );
        arithmetic.negate_if(is_negative, &quotient)
    }

    /// Converts the highest 64 bits that count, with the lowest of them set if any below is. That rounds as the whole would.
    fn make_float(&mut self, value: u32, ty: u32, sign: Sign) -> Option<u32> {
        let (value, arithmetic) = (self.unpack(value, sign)?, &mut self.arithmetic);
        let (value, is_negative) = arithmetic.magnitude(&value, sign);
        let (zeros, below_top) = (
            arithmetic.count_zeros(Cl::clz, value.iter().copied()),
            arithmetic.number(64 * (value.len() as u64 - 1)),
        );
        let dropped = arithmetic.emitter.opencl(Cl::u_sub_sat, arithmetic.long, &[below_top, zeros]);
        let top = arithmetic.shift_right(&value, dropped, Unsigned);
        let restored = arithmetic.shift_left(&top, dropped);
        let (is_exact, sticky) =
            (arithmetic.are_equal(&restored, &value), arithmetic.with(Op::BitwiseOr, top[0], 1));
        let (top, emitter) = (arithmetic.select(is_exact, &top, &[sticky])[0], &mut arithmetic.emitter);
        let word = emitter.integer(32);
        let (rounded, exponent) =
            (emitter.compute(Op::ConvertUToF, ty, [top]), emitter.compute(Op::UConvert, word, [dropped]));
        let scaled = emitter.opencl(Cl::ldexp, ty, &[rounded, exponent]);
        let negated = emitter.compute(Op::FNegate, ty, [scaled]);
        Some(emitter.compute(Op::Select, ty, [is_negative, negated, scaled]))
    }

    fn of_float(&mut self, value: u32, count: usize, sign: Sign) -> Option<Limbs> {
        let (ty, Arithmetic { emitter, long, boolean }) = (self.types.type_of(value)?, &mut self.arithmetic);
        let (mut rest, mut limbs) = (emitter.opencl(Cl::fabs, ty, &[value]), Limbs::new());
        for power in (0..count as u32).rev().map(|index| 64 * index) {
            let [down, up] =
                [power.wrapping_neg(), power].map(|exponent| emitter.constant(32, exponent.into()));
            let scaled = emitter.opencl(Cl::ldexp, ty, &[rest, down]);
            let whole = emitter.opencl(Cl::trunc, ty, &[scaled]);
            limbs.insert(0, emitter.compute(Op::ConvertFToU, *long, [whole]));
            let taken = emitter.opencl(Cl::ldexp, ty, &[whole, up]);
            rest = emitter.compute(Op::FSub, ty, [rest, taken]);
        }
        let is_negative = emitter.compute(Op::SignBitSet, *boolean, [value]);
        Some(if sign == Signed { self.arithmetic.negate_if(is_negative, &limbs) } else { limbs })
    }

    /// The type of a vector's elements, the integer of their width, that width, and their number.
    fn shape_of(&mut self, vector: u32) -> Option<(u32, u32, u32, u32)> {
        let vector = self.types.declaration(vector).filter(|ty| ty.op() == Op::TypeVector)?;
        let bits = self.types.declaration(vector.get(Element))?.find(Width).filter(|&bits| !is_odd(bits))?;
        Some((vector.get(Element), self.arithmetic.emitter.integer(bits), bits, vector.get(Count)))
    }

    fn of_vector(&mut self, vector: u32, limb_count: usize) -> Option<Limbs> {
        let (element, integer, bits, count) = self.shape_of(self.types.type_of(vector)?)?;
        let mut limbs = vec![self.arithmetic.number(0); limb_count];
        for index in 0..count {
            let part =
                self.arithmetic.emitter.value(Op::CompositeExtract, element, &[Id(vector), Literal(index)]);
            let part = self.convert(Op::Bitcast, part, element, integer);
            self.insert(&mut limbs, index * bits, part, integer)?;
        }
        Some(limbs)
    }

    fn make_vector(&mut self, value: u32, vector: u32) -> Option<u32> {
        let ((element, integer, bits, count), limbs) =
            (self.shape_of(vector)?, self.unpack(value, Unsigned)?);
        let part = |index: u32| {
            let part = self.extract(&limbs, index * bits, integer)?;
            Some(Id(self.convert(Op::Bitcast, part, integer, element)))
        };
        let parts: Vec<Operand> = (0..count).map(part).collect::<Option<_>>()?;
        Some(self.arithmetic.emitter.value(Op::CompositeConstruct, vector, &parts))
    }

    fn convert(&mut self, op: Op, value: u32, from: u32, to: u32) -> u32 {
        if from == to { value } else { self.arithmetic.emitter.compute(op, to, [value]) }
    }

    /// Adds a part of type `integer` to the limbs, at a bit that is still zero.
    fn insert(&mut self, limbs: &mut [u32], bit: u32, part: u32, integer: u32) -> Option<()> {
        let (limb, part) = (
            limbs.get_mut(bit as usize / 64)?,
            self.convert(Op::UConvert, part, integer, self.arithmetic.long),
        );
        let placed = self.arithmetic.with(Op::ShiftLeftLogical, part, (bit % 64).into());
        *limb = self.arithmetic.op(Op::BitwiseOr, *limb, placed);
        Some(())
    }

    fn extract(&mut self, limbs: &[u32], bit: u32, integer: u32) -> Option<u32> {
        let lowered =
            self.arithmetic.with(Op::ShiftRightLogical, *limbs.get(bit as usize / 64)?, (bit % 64).into());
        Some(self.convert(Op::UConvert, lowered, self.arithmetic.long, integer))
    }

    /// A value that does not fill its container is loaded and stored byte by byte, since the rest may be another's.
    fn access(&mut self, inst: &mut Inst) -> Option<()> {
        let bits = self.bits_of(inst.id.unwrap_or(inst.get(Value)))?;
        let (size, room) = (
            bits.div_ceil(8),
            if bits > 64 { 8 * limb_count(bits) as u32 } else { container_bits(bits) / 8 },
        );
        if size == room {
            return Some(());
        }
        let storage = self.types.declaration(self.types.type_of(inst.get(Pointer))?)?.get(Storage);
        let byte = self.arithmetic.emitter.integer(8);
        let to_bytes = self.arithmetic.emitter.pointer(StorageClass::from_u32(storage)?, byte);
        let start = self.arithmetic.emitter.compute(Op::Bitcast, to_bytes, [inst.get(Pointer)]);
        let access = Literal(inst.get(Access) & MemoryAccess::VOLATILE.bits());
        let mut limbs = if inst.op() == Op::Store {
            self.unpack(inst.get(Value), Unsigned)?
        } else {
            vec![self.arithmetic.number(0); limb_count(bits)]
        };
        for index in 0..size {
            let offset = self.arithmetic.emitter.constant(32, index.into());
            let place =
                self.arithmetic.emitter.compute(Op::InBoundsPtrAccessChain, to_bytes, [start, offset]);
            if inst.op() == Op::Store {
                let part = self.extract(&limbs, 8 * index, byte)?;
                self.arithmetic.emitter.statement(Op::Store, &[Id(place), Id(part), access]);
            } else {
                let part = self.arithmetic.emitter.value(Op::Load, byte, &[Id(place), access]);
                self.insert(&mut limbs, 8 * index, part, byte)?;
            }
        }
        *inst = match inst.id.zip(inst.ty) {
            Some((id, ty)) => Inst::value(Op::CopyObject, ty, id, [Id(self.pack(&limbs, bits))]),
            None => Inst::new(Op::Nop, []),
        };
        Some(())
    }
}
