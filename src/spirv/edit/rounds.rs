//! Makes a kernel run in *rounds*, so that its threads may take any paths to its barriers and warp functions.
//!
//! OpenCL demands that all work-items reach the same barriers. So the kernel becomes one loop with
//! one place to wait in, which every thread passes in every round, even one that has returned:
//!
//! ```text
//! loop {
//!     switch (next) { run on from there, until a barrier, a warp function or a return }
//!     meet the others (spirv/devlib/meet.cl), which says whether to stay, go on or leave
//! }
//! ```

use rspirv::spirv::{Op, StorageClass};

use super::demote::Variables;
use super::inline::Flat;
use super::warps::{Position, make_exchanges};
use crate::spirv::analysis::cache::Analysed;
use crate::spirv::analysis::flow::{blocks_of, graph_of, reached};
use crate::spirv::analysis::meetings::{Meeting, Meetings};
use crate::spirv::analysis::schedule::{Stop, stops_in_order};
use crate::spirv::ir::Field::{Lane, Target, Value};
use crate::spirv::ir::{
    Draft, Emitter, Function, Id, Inst, Literal, Operand, Result, function_id, parameters, refuse,
};
use crate::spirv::tools::link;
use crate::spirv::{HashMap, HashSet, Spirv};

// These are as in meet.cl.
const AT_BARRIER: u64 = 0xFFFE;
const ENDED: u64 = 0xFFFF;
const GO: u64 = 1;
const LEAVE: u64 = 2;
const STAMPS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Warps {
    /// Warp functions are left to the driver.
    Native,
    /// They are computed through local memory, for blocks of up to this many threads.
    InLocalMemory(usize),
}

/// Rebuilds these kernels of the draft, and gives the outcome for each. One that fails stays as it was.
pub fn run_in_rounds(
    draft: &mut Analysed,
    kernels: Vec<Flat>,
    inlined: &HashSet<u32>,
    warps: Warps,
) -> Result<Vec<Result<()>>> {
    draft.bound = kernels.iter().fold(draft.bound, |bound, kernel| bound.max(kernel.bound));
    let mut inlined = inlined.clone();
    let meet = link_meeting(draft, warps, &mut inlined)?;
    let (types, meetings) = (draft.types(), Meetings::of(draft));
    let mut emitter = Emitter::new(draft);
    let (mut rebuilt, mut outcomes) = (Vec::<Flat>::new(), Vec::<Result<()>>::new());
    for mut kernel in kernels {
        let rounds = Rounds::new(&mut emitter, &kernel.code, &meetings, warps);
        let mut body = rounds.body_of(&kernel.code);
        if let (Ok(code), Some(position)) = (&body, rounds.position) {
            body = make_exchanges(rounds.emitter, code, &types, &meetings, position);
        }
        let outcome = body.and_then(|body| rounds.rebuild(body, &meet));
        outcomes.push(outcome.map(|code| {
            kernel.code = code;
            rebuilt.push(kernel);
        }));
    }
    draft.replace_kernels(rebuilt, &inlined);
    Ok(outcomes)
}

/// Links in the functions of meet.cl, adds them to `linked`, and returns the one to call.
fn link_meeting(draft: &mut Draft, warps: Warps, linked: &mut HashSet<u32>) -> Result<Function> {
    let library = Spirv::parse(include_bytes!("../../../spirv/devlib/meet.spv").as_slice())
        .or_else(|why| refuse(why.to_string()))?;
    let count = draft.functions.len();
    link(draft, Draft::new(&library)?)?;
    linked.extend(draft.functions[count..].iter().map(|code| function_id(code)));

    let name: &[u8] = if warps == Warps::Native { b"__spvload_meet_block" } else { b"__spvload_meet_warps" };
    let export = draft.annotations.iter().find(|inst| inst.linkage().is_some_and(|(found, _)| found == name));
    let meet = draft.functions[count..]
        .iter()
        .find(|code| Some(function_id(code)) == export.map(|inst| inst.get(Target)))
        .cloned();
    draft.drop_linkage(|name, _| name.starts_with(b"__spvload_meet_"));
    meet.map_or_else(|| refuse("it defines one of spvload's own functions"), Ok)
}

struct Rounds<'a, 'e> {
    emitter: &'a mut Emitter<'e>,
    meetings: &'a Meetings,
    warps: Warps,
    /// The function's first instructions, up to its first label.
    header: Vec<Inst>,
    variables: Variables,
    /// The code that computes the position.
    preamble: Vec<Inst>,
    position: Option<Position>,
    state: State,
    /// The blocks at which a thread may go on, by the value of `State::resume`.
    resumptions: Vec<u32>,
    meeting_block: u32,
}

/// A thread's private variables.
struct State {
    round: u32,
    /// The number of the stop at which it waits.
    point: u32,
    resume: u32,
    may_go: u32,
    sent: u32,
    lane: u32,
    received: u32,
}

impl<'a, 'e> Rounds<'a, 'e> {
    fn new(emitter: &'a mut Emitter<'e>, kernel: &[Inst], meetings: &'a Meetings, warps: Warps) -> Self {
        let mut variables = Variables(kernel.iter().filter(|inst| inst.is_variable()).cloned().collect());
        let word = emitter.integer(32);
        let [round, point, resume, may_go, sent, lane, received] =
            std::array::from_fn(|_| variables.add(emitter, word));
        Self {
            meetings,
            warps,
            header: kernel.iter().take_while(|inst| inst.op() != Op::Label).cloned().collect(),
            variables,
            position: (warps != Warps::Native).then(|| Position::compute(emitter)),
            preamble: emitter.take_code(),
            state: State { round, point, resume, may_go, sent, lane, received },
            resumptions: Vec::new(),
            meeting_block: emitter.draft.fresh_id(),
            emitter,
        }
    }

    fn body_of(&self, kernel: &[Inst]) -> Result<Vec<Inst>> {
        if let Some(inst) = kernel.iter().find(|inst| self.meetings.at(inst) == Some(Meeting::Group)) {
            return refuse(format!("it uses a work-group function other than a barrier (Op{:?})", inst.op()));
        }
        Ok(kernel[self.header.len()..].iter().filter(|inst| !inst.is_variable()).cloned().collect())
    }

    fn point_at(&self, inst: &Inst) -> Option<Meeting> {
        self.meetings.at(inst).filter(|&kind| kind == Meeting::Barrier || self.warps != Warps::Native)
    }

    fn rebuild(mut self, body: Vec<Inst>, meet: &Function) -> Result<Function> {
        let body = self.variables.replace_phis(self.emitter, body);
        let body = self.split_at_points(body);
        let body = self.stop_at_points(&body)?;
        let body = self.variables.confine_values(self.emitter, body);
        let main_loop = self.main_loop(meet);
        let first = Inst::label(self.emitter.draft.fresh_id());
        let end = Inst::new(Op::FunctionEnd, []);
        Ok([self.header, vec![first], self.variables.0, self.preamble, main_loop, body, vec![end]].concat())
    }

    /// Afterwards each point is the last of its block but for a branch. An exchange's result is loaded in the next.
    fn split_at_points(&mut self, body: Vec<Inst>) -> Vec<Inst> {
        for inst in body {
            let point = self.point_at(&inst);
            let result = inst.id.zip(inst.ty).filter(|_| point == Some(Meeting::Warp));
            self.emitter.code.push(inst);
            if point.is_some() {
                let next = self.emitter.draft.fresh_id();
                self.emitter.go_on_in(next);
            }
            self.emitter
                .code
                .extend(result.map(|(id, ty)| Inst::value(Op::Load, ty, id, [Id(self.state.received)])));
        }
        self.emitter.take_code()
    }

    /// Replaces each point, each return and some back edges with a branch to the meeting.
    fn stop_at_points(&mut self, body: &[Inst]) -> Result<Vec<Inst>> {
        let blocks = blocks_of(body);
        let code_of = |block: usize| &body[blocks[block].code.clone()];
        let label_of = |block: usize| code_of(block)[0].id.unwrap_or(0);
        let mut graph = graph_of(&blocks);
        let alive = reached(&graph, [0], |_| false);
        (0..blocks.len())
            .filter(|block| !alive.contains(block))
            .for_each(|block| _ = graph.remove_node(block));
        let point_of = |block: usize| Some((block, self.point_at(code_of(block).iter().nth_back(1)?)?));
        let points: HashMap<usize, Meeting> = graph.nodes().filter_map(point_of).collect();
        let stops = stops_in_order(&graph, &points)?;
        if stops.len() as u64 >= AT_BARRIER {
            return refuse(format!("it calls warp functions in more than {AT_BARRIER} places"));
        }

        self.resumptions.push(label_of(0));
        let (mut numbers, mut detours) =
            (HashMap::<usize, u64>::default(), HashMap::<(usize, u32), u32>::default());
        for (stop, number) in stops.into_iter().zip(0..) {
            match stop {
                Stop::Point(block) => _ = numbers.insert(block, number),
                Stop::BackEdges { header, latches } => {
                    let detour = self.emitter.draft.fresh_id();
                    detours.extend(latches.into_iter().map(|latch| ((latch, label_of(header)), detour)));
                    self.emitter.code.push(Inst::label(detour));
                    self.stop(number, Some(label_of(header)));
                }
            }
        }
        let back_edges = self.emitter.take_code();

        for block in (0..blocks.len()).filter(|block| alive.contains(block)) {
            self.emitter.code.extend_from_slice(code_of(block));
            let Some(mut branch) = self.emitter.code.pop() else { continue };
            branch.map_ids(|target| detours.get(&(block, target)).copied().unwrap_or(target));
            if let Some(point) = self.emitter.code.pop_if(|_| points.contains_key(&block)) {
                if points[&block] == Meeting::Warp {
                    self.store(self.state.sent, point.get(Value));
                    self.store(self.state.lane, point.get(Lane));
                }
                self.stop(numbers.get(&block).copied().unwrap_or(AT_BARRIER), branch.references().next());
            } else if branch.op() == Op::Return {
                self.stop(ENDED, None);
            } else {
                self.emitter.code.push(branch);
            }
        }
        Ok([self.emitter.take_code(), back_edges].concat())
    }

    fn store(&mut self, variable: u32, value: u32) {
        self.emitter.statement(Op::Store, &[Id(variable), Id(value)]);
    }

    fn set(&mut self, variable: u32, number: u64) {
        let number = self.emitter.constant(32, number);
        self.store(variable, number);
    }

    /// Ends the open block: the thread waits at `point`, and then goes on at the block `next`.
    fn stop(&mut self, point: u64, next: Option<u32>) {
        self.set(self.state.point, point);
        self.set(self.state.resume, self.resumptions.len() as u64);
        self.resumptions.push(next.unwrap_or(self.meeting_block));
        self.emitter.statement(Op::Branch, &[Id(self.meeting_block)]);
    }

    fn main_loop(&mut self, meet: &Function) -> Vec<Inst> {
        let State { round, point, resume, may_go, sent, lane, received } = self.state;
        let (word, boolean, [dispatch, exit]) =
            (self.emitter.integer(32), self.emitter.boolean(), self.emitter.fresh_ids());
        [round, point, resume, sent, lane, received].into_iter().for_each(|variable| self.set(variable, 0));
        self.set(may_go, GO);
        let room = self.room(parameters(meet).next().and_then(|inst| inst.ty).unwrap_or(0));
        let [one, go, leave, nowhere] =
            [1, GO, LEAVE, u32::MAX.into()].map(|number| self.emitter.constant(32, number));
        let emitter = &mut *self.emitter;

        emitter.go_on_in(dispatch);
        let [verdict, next] = [may_go, resume].map(|variable| emitter.compute(Op::Load, word, [variable]));
        let goes = emitter.compute(Op::IEqual, boolean, [verdict, go]);
        let next = emitter.compute(Op::Select, word, [goes, next, nowhere]);
        let cases = self.resumptions.iter().zip(0..).filter(|&(&label, _)| label != self.meeting_block);
        let cases = cases.flat_map(|(&label, number)| [Literal(number), Id(label)]);
        emitter.statement(
            Op::Switch,
            &[Id(next), Id(self.meeting_block)].into_iter().chain(cases).collect::<Vec<Operand>>(),
        );

        emitter.code.push(Inst::label(self.meeting_block));
        let [last_round, point, sent, lane] =
            [round, point, sent, lane].map(|variable| emitter.compute(Op::Load, word, [variable]));
        let this_round = emitter.compute(Op::IAdd, word, [last_round, one]);
        let mut call = vec![function_id(meet), room, this_round, point];
        call.extend(
            self.position.into_iter().flat_map(|Position { thread, size }| [thread, size, sent, lane]),
        );
        let answer = emitter.value(
            Op::FunctionCall,
            meet[0].ty.unwrap_or(0),
            &call.into_iter().map(Id).collect::<Vec<Operand>>(),
        );
        let [verdict, value] =
            [0, 1].map(|index| emitter.value(Op::CompositeExtract, word, &[Id(answer), Literal(index)]));
        for (variable, value) in [(round, this_round), (may_go, verdict), (received, value)] {
            emitter.statement(Op::Store, &[Id(variable), Id(value)]);
        }
        let leaves = emitter.compute(Op::IEqual, boolean, [verdict, leave]);
        emitter.branch_if(leaves, exit, dispatch);
        emitter.statement(Op::Return, &[]);
        emitter.take_code()
    }

    /// Declares the local memory that the threads meet in, and gives a pointer of this type to it.
    fn room(&mut self, pointer: u32) -> u32 {
        let threads = match self.warps {
            Warps::Native => 0,
            Warps::InLocalMemory(threads) => threads,
        };
        let word = self.emitter.integer(32);
        let array = self.emitter.array(word, STAMPS + threads + threads.div_ceil(2));
        let variable = self.emitter.variable(StorageClass::Workgroup, array, None);
        self.emitter.name(variable, &format!("__spvload_room_{variable}"));
        self.emitter.compute(Op::Bitcast, pointer, [variable])
    }
}
