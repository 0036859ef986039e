//! Lowers the module's SPIR-V version towards the device's newest, as far as its contents allow.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "version",
    reason: "a version above the advertised one is refused",
    rewrite: "lower it, as far as the module allows",
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let (draft, newest) = (&mut work.draft, work.facts.newest_version);
    if draft.minor_version() <= newest {
        return Ok(false);
    }
    let minor = minor_version_needed(draft).max(newest);
    if minor >= draft.minor_version() {
        return Ok(false);
    }
    draft.set_minor_version(minor);
    draft.processes.clear();
    // Before 1.4, an entry point lists only its inputs.
    draft.refresh_interfaces();
    Ok(true)
}

/// What a later version took over from an extension does not count, since that can be declared.
fn minor_version_needed(draft: &Draft) -> u8 {
    let definitions: HashMap<u32, &Inst> = draft.code().filter_map(|inst| Some((inst.id?, inst))).collect();
    let op_of = |id: Option<u32>| id.and_then(|id| definitions.get(&id)).map(|inst| inst.op());
    let type_of = |id: u32| op_of(definitions.get(&id).and_then(|inst| inst.ty));
    let is_constant = |id: u32| matches!(op_of(Some(id)), Some(Op::Constant | Op::ConstantNull));
    // A mask is followed by an alignment if its second bit is set.
    let has_two_masks =
        |inst: &Inst| inst.operands_from(Access).len() > 1 + (inst.get(Access) >> 1 & 1) as usize;
    let of_image_operands = |mask: u32| match ImageOperands::from_bits_retain(mask) {
        mask if mask.contains(ImageOperands::NONTEMPORAL) => 6,
        mask if mask.intersects(ImageOperands::SIGN_EXTEND | ImageOperands::ZERO_EXTEND) => 4,
        _ => 0,
    };
    let of_instruction = |inst: &Inst| match inst.op() {
        Op::GroupNonUniformBroadcast | Op::GroupNonUniformQuadBroadcast if !is_constant(inst.get(Lane)) => 5,
        Op::CopyLogical
        | Op::PtrEqual
        | Op::PtrNotEqual
        | Op::PtrDiff
        | Op::DecorateString
        | Op::MemberDecorateString => 4,
        Op::Select => match op_of(inst.ty) {
            Some(Op::TypeStruct | Op::TypeArray) => 4,
            Some(Op::TypeVector) if type_of(inst.get(Condition)) != Some(Op::TypeVector) => 4,
            _ => 0,
        },
        Op::CopyMemory | Op::CopyMemorySized if has_two_masks(inst) => 4,
        Op::LoopMerge if inst.get(Control) & 0x1F0 != 0 => 4,
        Op::ImageSampleExplicitLod | Op::ImageRead | Op::ImageFetch | Op::ImageWrite => {
            of_image_operands(inst.get(ImageMask))
        }
        Op::ExecutionModeId | Op::DecorateId => 2,
        Op::LoopMerge if inst.get(Control) & 0xC != 0 => 1,
        Op::SizeOf => 1,
        Op::Decorate if inst.is_decoration(Decoration::MaxByteOffset) => 1,
        // Initializer and Finalizer.
        Op::ExecutionMode if matches!(inst.get(Kind), 33 | 34) => 1,
        _ => 0,
    };
    let of_capability = |&number: &u32| match number {
        // SubgroupDispatch, NamedBarrier and PipeStorage.
        58..=60 => 1,
        // GroupNonUniform and its kin.
        61..=68 => 3,
        69..=70 => 5,
        71 => 6,
        _ => 0,
    };
    let instructions = draft.code().chain(&draft.modes).chain(&draft.annotations).map(of_instruction);
    instructions.chain(draft.capabilities.iter().map(of_capability)).max().unwrap_or(0)
}
