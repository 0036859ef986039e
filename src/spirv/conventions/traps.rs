//! Makes a thread stop where a HIP kernel traps or aborts, and makes its launch fail.
//!
//! The translator drops `llvm.trap`, and leaves the `OpUnreachable` after it. A driver then assumes
//! that no thread gets there, and removes the check that led there. This runs before the conventions
//! are read, and is no quirk, because it may give the module an abort flag.

use rspirv::spirv::{Decoration, LinkageType, Op, StorageClass};

use super::{ABORT_FLAG, has_helpers, held_names, is_from_a_hip_compiler};
use crate::spirv::analysis::cache::Analysed;
use crate::spirv::edit::inline::{Flat, Inliner};
use crate::spirv::ir::Field::{Callee, Pointer, Source, Target};
use crate::spirv::ir::{
    Draft, Emitter, Function, Id, Inst, Literal, Result, function_id, refuse, string_operands,
};
use crate::spirv::tools::link;
use crate::spirv::{HashSet, Node, Spirv};

/// How code reaches the abort flag.
enum Flag {
    Variable(u32),
    /// This variable holds its address, as in chipStar's modules.
    Holder(u32),
}

pub(super) fn stop_at_traps(module: Spirv<'static>) -> Result<Spirv<'static>> {
    let is_flag = |node: &Node| node.global && module.name_of(node) == ABORT_FLAG;
    let may_stop = |node: &Node| node.may_trap || is_flag(node);
    if !module.nodes().iter().any(may_stop) || module.address_bits() != 64 || !is_from_a_hip_compiler(&module)
    {
        return Ok(module);
    }
    let mut draft = Analysed::new(Draft::new(&module)?);
    if draft.unknown_opcode.is_some() {
        return Ok(module);
    }
    let variable = module.nodes().iter().find(|node| is_flag(node)).map(|node| node.id);
    let (void, trap) = (Emitter::new(&mut draft).void(), draft.fresh_id());
    let mut pointers: HashSet<u32> = variable.into_iter().collect();
    for cast in draft.code().filter(|inst| inst.derives_pointer() || inst.operation() == Op::PtrCastToGeneric)
    {
        pointers.extend(cast.id.filter(|_| pointers.contains(&cast.get(Source))));
    }
    let (needed, mut functions) = (draft.uses().needed([]), std::mem::take(&mut draft.functions));
    let first_call = draft.bound;
    for function in functions.iter_mut().filter(|function| needed.contains(&function_id(function))) {
        for at in places_to_stop(function, &pointers).into_iter().rev() {
            function.insert(at, Inst::value(Op::FunctionCall, void, draft.fresh_id(), [Id(trap)]));
        }
    }
    draft.functions = functions;
    if draft.bound == first_call {
        return Ok(module);
    }

    let flag = match variable {
        Some(variable) => Flag::Variable(variable),
        None if has_helpers(&module) => Flag::Holder(find_or_link_holder(&module, &mut draft)?),
        None => Flag::Variable(add_flag(&mut draft)),
    };
    define_trap(&mut draft, trap, flag);
    inline_traps(&mut draft)?;
    draft.into_draft().finish()
}

/// The positions before which a thread must stop: after it has set the flag, and at a trap.
fn places_to_stop(function: &Function, flag: &HashSet<u32>) -> Vec<usize> {
    // The optimiser removes every other branch to an empty block that cannot be reached.
    let switches = function.iter().filter(|inst| inst.op() == Op::Switch);
    let defaults: HashSet<u32> = switches.filter_map(|switch| switch.references().nth(1)).collect();
    let is_place = |&at: &usize| match (&function[at - 1], function[at].op()) {
        (before, Op::Unreachable) => !before.id.is_some_and(|label| defaults.contains(&label)),
        (before, _) => before.op() == Op::Store && flag.contains(&before.get(Pointer)),
    };
    (1..function.len()).filter(is_place).collect()
}

fn add_flag(draft: &mut Draft) -> u32 {
    let mut emitter = Emitter::new(draft);
    let (word, zero) = (emitter.integer(32), emitter.constant(32, 0));
    let flag = emitter.variable(StorageClass::CrossWorkgroup, word, Some(zero));
    let export =
        string_operands(ABORT_FLAG.as_bytes()).into_iter().chain([Literal(LinkageType::Export as u32)]);
    draft.decorate(flag, Decoration::LinkageAttributes, export);
    draft.require_capability(rspirv::spirv::Capability::Linkage as u32);
    flag
}

fn find_or_link_holder(module: &Spirv<'_>, draft: &mut Draft) -> Result<u32> {
    let holds_flag = |name: &str| held_names(name).any(|held| held == ABORT_FLAG);
    if let Some(holder) = module.nodes().iter().find(|node| node.global && holds_flag(&module.name_of(node)))
    {
        return Ok(holder.id);
    }
    let library = Spirv::parse(include_bytes!("../../../spirv/devlib/abort_flag.spv").as_slice())
        .or_else(|why| refuse(why.to_string()))?;
    link(draft, Draft::new(&library)?)?;
    let is_holder =
        |inst: &&Inst| inst.linkage().is_some_and(|(name, _)| holds_flag(&String::from_utf8_lossy(&name)));
    Ok(draft.annotations.iter().find(is_holder).map_or(0, |inst| inst.get(Target)))
}

/// The function sets the flag, and ends in an `OpKill`, which stands for the kernel's return.
fn define_trap(draft: &mut Draft, id: u32, flag: Flag) {
    let mut emitter = Emitter::new(draft);
    let (void, word, long, boolean) =
        (emitter.void(), emitter.integer(32), emitter.integer(64), emitter.boolean());
    let (one, [raise, stop, end]) = (emitter.constant(32, 1), emitter.fresh_ids());
    let always = emitter.declare(Inst { ty: Some(boolean), ..Inst::new(Op::ConstantTrue, []) });
    emitter.begin_function(void, &[]);
    let flag = match flag {
        Flag::Variable(flag) => flag,
        Flag::Holder(holder) => {
            let (slot, pointer) = (
                emitter.pointer(StorageClass::CrossWorkgroup, long),
                emitter.pointer(StorageClass::CrossWorkgroup, word),
            );
            let (holder, null) = (emitter.compute(Op::Bitcast, slot, [holder]), emitter.constant(64, 0));
            let address = emitter.compute(Op::Load, long, [holder]);
            let is_bound = emitter.compute(Op::INotEqual, boolean, [address, null]);
            emitter.branch_if(is_bound, raise, stop);
            emitter.compute(Op::ConvertUToPtr, pointer, [address])
        }
    };
    emitter.statement(Op::Store, &[Id(flag), Id(one)]);
    emitter.go_on_in(stop);
    // The branch that is never taken keeps the code after the call in the graph, and so its phis valid.
    let kill = emitter.draft.fresh_id();
    emitter.branch_if(always, kill, end);
    emitter.code.extend([Inst::new(Op::Kill, []), Inst::label(end), Inst::new(Op::Return, [])]);
    let mut function = emitter.end_function();
    function[0].id = Some(id);
    draft.functions.push(function);
}

fn inline_traps(draft: &mut Analysed) -> Result<()> {
    let inliner = Inliner::new(draft, |inst| inst.op() == Op::Kill);
    let mut flats: Vec<Flat> = Vec::new();
    for kernel in draft.kernels().map(|entry| entry.get(Callee)).filter(|id| inliner.inlined.contains(id)) {
        // Where the calls cannot be inlined, the launch still fails, but the thread runs on.
        flats.extend(inliner.flatten(kernel, flats.last().map_or(draft.bound, |flat| flat.bound)).ok());
    }
    let inlined = inliner.inlined;
    draft.bound = flats.last().map_or(draft.bound, |flat| flat.bound);
    draft.replace_kernels(flats, &inlined);
    let mut functions = std::mem::take(&mut draft.functions);
    let (kernels, mut emitter): (HashSet<u32>, _) =
        (draft.kernels().map(|entry| entry.get(Callee)).collect(), Emitter::new(draft));
    let void = emitter.void();
    for function in functions.iter_mut().filter(|code| inlined.contains(&function_id(code))) {
        let (result, is_kernel) = (function[0].ty, kernels.contains(&function_id(function)));
        let has_calls_left = !is_kernel
            || function
                .iter()
                .any(|inst| inst.op() == Op::FunctionCall && inlined.contains(&inst.get(Callee)));
        for inst in function
            .iter_mut()
            .filter(|inst| inst.op() == Op::Kill || has_calls_left && inst.op() == Op::Unreachable)
        {
            *inst = if result == Some(void) {
                Inst::new(Op::Return, [])
            } else {
                Inst::new(
                    Op::ReturnValue,
                    [Id(emitter.declare(Inst { ty: result, ..Inst::new(Op::Undef, []) }))],
                )
            };
        }
    }
    draft.functions = functions;
    Ok(())
}
