//! Emits arithmetic on integers that are held as lists of 64-bit *limbs*, the lowest first.

use rspirv::spirv::{Op, OpenclStd100Op};

use crate::spirv::ir::{Emitter, Function, Id, Inst, Literal};

pub type Limbs = Vec<u32>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Unsigned,
    Signed,
}

pub struct Arithmetic<'a> {
    pub emitter: Emitter<'a>,
    pub long: u32,
    pub boolean: u32,
}

impl<'a> Arithmetic<'a> {
    pub fn new(mut emitter: Emitter<'a>) -> Self {
        Self { long: emitter.integer(64), boolean: emitter.boolean(), emitter }
    }

    pub fn number(&mut self, value: u64) -> u32 {
        self.emitter.constant(64, value)
    }

    pub fn op(&mut self, op: Op, left: u32, right: u32) -> u32 {
        self.emitter.compute(op, self.long, [left, right])
    }

    pub fn with(&mut self, op: Op, limb: u32, number: u64) -> u32 {
        let number = self.number(number);
        self.op(op, limb, number)
    }

    pub fn test(&mut self, op: Op, left: u32, right: u32) -> u32 {
        self.emitter.compute(op, self.boolean, [left, right])
    }

    pub fn bitwise(&mut self, op: Op, left: &[u32], right: &[u32]) -> Limbs {
        left.iter().zip(right).map(|(&left, &right)| self.op(op, left, right)).collect()
    }

    pub fn invert(&mut self, value: &[u32]) -> Limbs {
        value.iter().map(|&limb| self.emitter.compute(Op::Not, self.long, [limb])).collect()
    }

    pub fn select(&mut self, condition: u32, then: &[u32], otherwise: &[u32]) -> Limbs {
        then.iter()
            .zip(otherwise)
            .map(|(&then, &otherwise)| {
                self.emitter.compute(Op::Select, self.long, [condition, then, otherwise])
            })
            .collect()
    }

    /// 1 if the condition holds, and 0 if not.
    pub fn bit(&mut self, condition: u32) -> u32 {
        let (one, zero) = (self.number(1), self.number(0));
        self.emitter.compute(Op::Select, self.long, [condition, one, zero])
    }

    /// The limb that continues a value upwards.
    fn fill(&mut self, value: &[u32], sign: Sign) -> u32 {
        match (value.last(), sign) {
            (Some(&top), Sign::Signed) => self.with(Op::ShiftRightArithmetic, top, 63),
            _ => self.number(0),
        }
    }

    pub fn resize(&mut self, mut value: Limbs, count: usize, sign: Sign) -> Limbs {
        let fill = if count > value.len() { self.fill(&value, sign) } else { 0 };
        value.resize(count, fill);
        value
    }

    /// Replaces what the top limb has beyond the value's `bits`.
    pub fn extend(&mut self, mut value: Limbs, bits: u32, sign: Sign) -> Limbs {
        let spare = u64::from(bits.next_multiple_of(64) - bits);
        if let Some(top) = value.last_mut().filter(|_| spare > 0) {
            let raised = self.with(Op::ShiftLeftLogical, *top, spare);
            *top = self.with(
                if sign == Sign::Signed { Op::ShiftRightArithmetic } else { Op::ShiftRightLogical },
                raised,
                spare,
            );
        }
        value
    }

    pub fn add(&mut self, left: &[u32], right: &[u32]) -> Limbs {
        self.with_carries(Op::IAdd, left, right)
    }

    pub fn subtract(&mut self, left: &[u32], right: &[u32]) -> Limbs {
        self.with_carries(Op::ISub, left, right)
    }

    fn with_carries(&mut self, op: Op, left: &[u32], right: &[u32]) -> Limbs {
        let wraps = if op == Op::IAdd { Op::ULessThan } else { Op::UGreaterThan };
        let (mut result, mut carry) = (Limbs::new(), self.number(0));
        for (&left, &right) in left.iter().zip(right) {
            let partial = self.op(op, left, right);
            let whole = self.op(op, partial, carry);
            let (first, second) = (self.test(wraps, partial, left), self.test(wraps, whole, partial));
            let has_wrapped = self.test(Op::LogicalOr, first, second);
            carry = self.bit(has_wrapped);
            result.push(whole);
        }
        result
    }

    pub fn multiply(&mut self, left: &[u32], right: &[u32]) -> Limbs {
        let (count, zero) = (left.len(), self.number(0));
        let mut sum = vec![zero; count];
        for (row, &factor) in right.iter().enumerate() {
            let (mut low, mut high) = (vec![zero; row], vec![zero; row + 1]);
            low.extend(left[..count - row].iter().map(|&limb| self.op(Op::IMul, limb, factor)));
            high.extend(
                left[..count - row - 1]
                    .iter()
                    .map(|&limb| self.emitter.opencl(OpenclStd100Op::u_mul_hi, self.long, &[limb, factor])),
            );
            let product = self.add(&low, &high);
            sum = self.add(&sum, &product);
        }
        sum
    }

    pub fn shift_left(&mut self, value: &[u32], distance: u32) -> Limbs {
        let (reversed, zero): (Limbs, u32) = (value.iter().rev().copied().collect(), self.number(0));
        self.shift(reversed, zero, distance, [Op::ShiftLeftLogical, Op::ShiftRightLogical])
            .into_iter()
            .rev()
            .collect()
    }

    pub fn shift_right(&mut self, value: &[u32], distance: u32, sign: Sign) -> Limbs {
        let fill = self.fill(value, sign);
        self.shift(value.to_vec(), fill, distance, [Op::ShiftRightLogical, Op::ShiftLeftLogical])
    }

    /// Moves bits towards the start of the list: by whole limbs first, and then by the rest.
    fn shift(&mut self, mut value: Limbs, fill: u32, distance: u32, [along, against]: [Op; 2]) -> Limbs {
        let (count, zero) = (value.len(), self.number(0));
        for step in (0..usize::BITS).map(|power| 1usize << power).take_while(|&step| step < count) {
            let bit = self.with(Op::BitwiseAnd, distance, 64 * step as u64);
            let is_due = self.test(Op::INotEqual, bit, zero);
            value = self.select(is_due, &[&value[step..], &vec![fill; step]].concat(), &value);
        }
        let rest = self.with(Op::BitwiseAnd, distance, 63);
        let complement = self.with(Op::BitwiseXor, rest, 63);
        value.push(fill);
        let limb = |pair: &[u32]| {
            // Two steps, because a shift by 64 is undefined.
            let (kept, entering) = (self.op(along, pair[0], rest), self.with(against, pair[1], 1));
            let entering = self.op(against, entering, complement);
            self.op(Op::BitwiseOr, kept, entering)
        };
        value.windows(2).map(limb).collect()
    }

    pub fn are_equal(&mut self, left: &[u32], right: &[u32]) -> u32 {
        let (differences, zero) = (self.bitwise(Op::BitwiseXor, left, right), self.number(0));
        let any = differences.into_iter().fold(zero, |any, limb| self.op(Op::BitwiseOr, any, limb));
        self.test(Op::IEqual, any, zero)
    }

    pub fn is_less(&mut self, left: &[u32], right: &[u32], sign: Sign) -> u32 {
        let mut verdict: Option<u32> = None;
        for (index, (&one, &other)) in left.iter().zip(right).enumerate() {
            let op =
                if sign == Sign::Signed && index + 1 == left.len() { Op::SLessThan } else { Op::ULessThan };
            let (is_less, is_tied) = (self.test(op, one, other), self.test(Op::IEqual, one, other));
            verdict = Some(verdict.map_or(is_less, |lower| {
                self.emitter.compute(Op::Select, self.boolean, [is_tied, lower, is_less])
            }));
        }
        verdict.unwrap_or(0)
    }

    /// The nearest value to a signed one that `bits` can hold.
    pub fn clamp(&mut self, value: &[u32], bits: u32, sign: Sign) -> Limbs {
        let ones = bits - u32::from(sign == Sign::Signed);
        let limb = |index: u32| self.number(u64::MAX.unbounded_shr((64 * (index + 1)).saturating_sub(ones)));
        let highest: Limbs = (0..value.len() as u32).map(limb).collect();
        let lowest =
            if sign == Sign::Signed { self.invert(&highest) } else { vec![self.number(0); value.len()] };
        let (is_low, is_high) =
            (self.is_less(value, &lowest, Sign::Signed), self.is_less(&highest, value, Sign::Signed));
        let raised = self.select(is_low, &lowest, value);
        self.select(is_high, &highest, &raised)
    }

    pub fn negate_if(&mut self, condition: u32, value: &[u32]) -> Limbs {
        let zero = vec![self.number(0); value.len()];
        let negated = self.subtract(&zero, value);
        self.select(condition, &negated, value)
    }

    /// The magnitude of a value, and whether it is negative.
    pub fn magnitude(&mut self, value: &[u32], sign: Sign) -> (Limbs, u32) {
        let (fill, zero) = (self.fill(value, sign), self.number(0));
        let is_negative = self.test(Op::INotEqual, fill, zero);
        (self.negate_if(is_negative, value), is_negative)
    }

    /// The number of zeros before the first 1. `op` counts them in a limb, and that end's limb is last.
    pub fn count_zeros(&mut self, op: OpenclStd100Op, limbs: impl Iterator<Item = u32>) -> u32 {
        let zero = self.number(0);
        limbs.fold(zero, |further, limb| {
            let (own, is_empty) =
                (self.emitter.opencl(op, self.long, &[limb]), self.test(Op::IEqual, limb, zero));
            let further = self.emitter.compute(Op::Select, self.long, [is_empty, further, zero]);
            self.op(Op::IAdd, own, further)
        })
    }

    /// A function that takes the limbs of two unsigned values, and returns their quotient as an array.
    pub fn define_division(&mut self, count: usize) -> Function {
        let (array, zero, one) = (self.emitter.array(self.long, count), self.number(0), self.number(1));
        let (_, parameters) = self.emitter.begin_function(array, &vec![self.long; 2 * count]);
        let (first, [again, done]) =
            (self.emitter.code.last().and_then(|label| label.id).unwrap_or(0), self.emitter.fresh_ids());
        // Long division: the dividend moves up into the remainder bit by bit, and the quotient follows it.
        let start = [&parameters[..count], &vec![zero; count + 1], &[zero]].concat();
        self.emitter.go_on_in(again);
        let phis_at = self.emitter.code.len();
        let state: Vec<u32> = start.iter().map(|_| self.emitter.draft.fresh_id()).collect();
        let mut next = self.shift_left(&state[..=2 * count], one);
        let divisor = [&parameters[count..], &[zero]].concat();
        let (is_less, reduced) =
            (self.is_less(&next[count..], &divisor, Sign::Unsigned), self.subtract(&next[count..], &divisor));
        let (remainder, digit) =
            (self.select(is_less, &next[count..], &reduced), self.select(is_less, &[zero], &[one]));
        next.splice(count.., remainder);
        next[0] = self.op(Op::BitwiseOr, next[0], digit[0]);
        let (steps, all_steps) =
            (self.op(Op::IAdd, state[2 * count + 1], one), self.number(64 * count as u64));
        next.push(steps);

        let phi = |((&id, &start), &next): ((&u32, &u32), &u32)| {
            Inst::value(Op::Phi, self.long, id, [start, first, next, again].map(Id))
        };
        self.emitter.code.splice(phis_at..phis_at, state.iter().zip(&start).zip(&next).map(phi));
        let is_over = self.test(Op::IEqual, steps, all_steps);
        self.emitter.branch_if(is_over, done, again);
        let quotient = self.join(&next[..count]);
        self.emitter.statement(Op::ReturnValue, &[Id(quotient)]);
        self.emitter.end_function()
    }

    /// The limbs as one array.
    pub fn join(&mut self, limbs: &[u32]) -> u32 {
        let array = self.emitter.array(self.long, limbs.len());
        let empty = self.emitter.declare(Inst { ty: Some(array), ..Inst::new(Op::ConstantNull, []) });
        limbs.iter().zip(0..).fold(empty, |whole, (&limb, index)| {
            self.emitter.value(Op::CompositeInsert, array, &[Id(limb), Id(whole), Literal(index)])
        })
    }

    pub fn split(&mut self, array: u32, count: usize) -> Limbs {
        (0..count as u32)
            .map(|index| self.emitter.value(Op::CompositeExtract, self.long, &[Id(array), Literal(index)]))
            .collect()
    }
}
