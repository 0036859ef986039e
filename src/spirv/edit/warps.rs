//! Turns each warp function of a kernel into *exchanges*, the one kind that [rounds](super::rounds) carry out.
//!
//! In an exchange, a thread sends 32 bits and names a lane. It receives what that lane sent, or a
//! ballot if the lane is [`BALLOT`]. It is written as an `OpGroupNonUniformShuffle`.

use rspirv::spirv::{BuiltIn, Op};

use crate::spirv::analysis::meetings::{Meeting, Meetings};
use crate::spirv::analysis::types::Types;
use crate::spirv::ir::Field::{Condition, Lane, Pointer, Value, Width};
use crate::spirv::ir::{Emitter, Id, Inst, Literal, Result, refuse};

pub const WARP: u64 = 32;
const BALLOT: u64 = WARP;

/// A thread's position in its block, counted along the rows, and the number of threads there.
#[derive(Clone, Copy)]
pub struct Position {
    pub thread: u32,
    pub size: u32,
}

impl Position {
    /// Emits the code that computes it.
    pub fn compute(emitter: &mut Emitter<'_>) -> Self {
        let (word, long) = (emitter.integer(32), emitter.integer(64));
        let triple = emitter.vector(long, 3);
        let [index, shape] = [BuiltIn::LocalInvocationId, BuiltIn::WorkgroupSize]
            .map(|built_in| emitter.load_built_in(built_in, triple));
        let (mut thread, mut size) = (emitter.constant(32, 0), emitter.constant(32, 1));
        for axis in 0..3 {
            let [along, length] = [index, shape].map(|vector| {
                let number = emitter.value(Op::CompositeExtract, long, &[Id(vector), Literal(axis)]);
                emitter.compute(Op::UConvert, word, [number])
            });
            let skipped = emitter.compute(Op::IMul, word, [along, size]);
            thread = emitter.compute(Op::IAdd, word, [thread, skipped]);
            size = emitter.compute(Op::IMul, word, [size, length]);
        }
        Self { thread, size }
    }
}

pub fn make_exchanges(
    emitter: &mut Emitter<'_>,
    code: &[Inst],
    types: &Types,
    meetings: &Meetings,
    position: Position,
) -> Result<Vec<Inst>> {
    let (word, boolean) = (emitter.integer(32), emitter.boolean());
    let mut lowering = Lowering { emitter, types, meetings, position, word, boolean };
    let outcome = code.iter().try_for_each(|inst| {
        if meetings.at(inst) != Some(Meeting::Warp) {
            lowering.emitter.code.push(inst.clone());
            return Ok(());
        }
        let Some(result) = lowering.lower(inst) else {
            return refuse(format!(
                "it uses the subgroup in a way that is not a shuffle, a vote or a ballot of numbers (Op{:?})",
                inst.op()
            ));
        };
        lowering
            .emitter
            .code
            .extend(inst.id.zip(inst.ty).map(|(id, ty)| Inst::value(Op::CopyObject, ty, id, [Id(result)])));
        Ok(())
    });
    let code = emitter.take_code();
    outcome.map(|()| code)
}

struct Lowering<'a, 'e> {
    emitter: &'a mut Emitter<'e>,
    types: &'a Types,
    meetings: &'a Meetings,
    position: Position,
    word: u32,
    boolean: u32,
}

impl Lowering<'_, '_> {
    fn lower(&mut self, inst: &Inst) -> Option<u32> {
        let (zero, one) = (self.emitter.constant(32, 0), self.emitter.constant(32, 1));
        let mut from_own_lane = |op: Op| {
            let own = self.with(Op::UMod, self.position.thread, WARP);
            let lane = self.emitter.compute(op, self.word, [own, inst.get(Lane)]);
            self.shuffle(inst.get(Value), inst.ty?, lane)
        };
        match inst.op() {
            Op::GroupNonUniformShuffleXor | Op::SubgroupShuffleXorINTEL => from_own_lane(Op::BitwiseXor),
            Op::GroupNonUniformShuffleUp => from_own_lane(Op::ISub),
            Op::GroupNonUniformShuffleDown => from_own_lane(Op::IAdd),
            Op::GroupNonUniformShuffle
            | Op::SubgroupShuffleINTEL
            | Op::GroupNonUniformBroadcast
            | Op::GroupBroadcast => self.shuffle(inst.get(Value), inst.ty?, inst.get(Lane)),
            Op::GroupNonUniformBallot => {
                let lanes = self.ballot(inst.get(Condition), one, zero);
                Some(self.emitter.compute(Op::CompositeConstruct, inst.ty?, [lanes, zero, zero, zero]))
            }
            Op::GroupNonUniformAny | Op::GroupAny => {
                let agreeing = self.ballot(inst.get(Condition), one, zero);
                Some(self.emitter.compute(Op::INotEqual, self.boolean, [agreeing, zero]))
            }
            Op::GroupNonUniformAll | Op::GroupAll => {
                let dissenting = self.ballot(inst.get(Condition), zero, one);
                Some(self.emitter.compute(Op::IEqual, self.boolean, [dissenting, zero]))
            }
            Op::ControlBarrier => Some(self.exchange(zero, zero)),
            Op::Load if inst.ty == Some(self.word) => {
                self.built_in(*self.meetings.subgroup_variables.get(&inst.get(Pointer))?)
            }
            _ => None,
        }
    }

    fn with(&mut self, op: Op, value: u32, number: u64) -> u32 {
        let number = self.emitter.constant(32, number);
        self.emitter.compute(op, self.word, [value, number])
    }

    fn exchange(&mut self, sent: u32, lane: u32) -> u32 {
        self.emitter.compute(Op::GroupNonUniformShuffle, self.word, [0, sent, lane])
    }

    fn ballot(&mut self, condition: u32, if_true: u32, if_false: u32) -> u32 {
        let (vote, lane) = (
            self.emitter.compute(Op::Select, self.word, [condition, if_true, if_false]),
            self.emitter.constant(32, BALLOT),
        );
        self.exchange(vote, lane)
    }

    fn shuffle(&mut self, value: u32, ty: u32, lane: u32) -> Option<u32> {
        let bits = self.types.declaration(ty)?.find(Width).filter(|bits| matches!(bits, 8 | 16 | 32 | 64))?;
        let (lane, integer) = (self.with(Op::UMod, lane, WARP), self.emitter.integer(bits));
        let cast = if integer == ty { Op::CopyObject } else { Op::Bitcast };
        let sent = self.emitter.compute(cast, integer, [value]);
        let received = match bits {
            32 => self.exchange(sent, lane),
            64 => {
                let pair = self.emitter.vector(self.word, 2);
                let halves = self.emitter.compute(Op::Bitcast, pair, [sent]);
                let halves = [0, 1].map(|index| {
                    let half =
                        self.emitter.value(Op::CompositeExtract, self.word, &[Id(halves), Literal(index)]);
                    self.exchange(half, lane)
                });
                let halves = self.emitter.compute(Op::CompositeConstruct, pair, halves);
                self.emitter.compute(Op::Bitcast, integer, [halves])
            }
            _ => {
                let widened = self.emitter.compute(Op::UConvert, self.word, [sent]);
                let received = self.exchange(widened, lane);
                self.emitter.compute(Op::UConvert, integer, [received])
            }
        };
        Some(self.emitter.compute(cast, ty, [received]))
    }

    fn built_in(&mut self, built_in: BuiltIn) -> Option<u32> {
        let (Position { thread, size }, full) = (self.position, self.emitter.constant(32, WARP));
        Some(match built_in {
            BuiltIn::SubgroupLocalInvocationId => self.with(Op::UMod, thread, WARP),
            BuiltIn::SubgroupId => self.with(Op::UDiv, thread, WARP),
            BuiltIn::SubgroupMaxSize => full,
            BuiltIn::NumSubgroups | BuiltIn::NumEnqueuedSubgroups => {
                let rounded_up = self.with(Op::IAdd, size, WARP - 1);
                self.with(Op::UDiv, rounded_up, WARP)
            }
            BuiltIn::SubgroupSize => {
                let last_lane = self.with(Op::BitwiseOr, thread, WARP - 1);
                let (is_full, rest) = (
                    self.emitter.compute(Op::ULessThan, self.boolean, [last_lane, size]),
                    self.with(Op::UMod, size, WARP),
                );
                self.emitter.compute(Op::Select, self.word, [is_full, full, rest])
            }
            _ => return None,
        })
    }
}
