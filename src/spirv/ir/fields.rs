//! Names for operands, so that code says `pointer.get(Pointee)` and not "operand 1".
//!
//! `rspirv`'s grammar gives each operand's kind, which tells ids from literals, but not its name.
//! So the names are listed here, for the instructions that some rewrite looks into.

use rspirv::spirv::Op;

/// An operand after the result type and the result id. A plural names the first of several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// The mask of a memory access, which its own operands follow.
    Access,
    Arguments,
    /// The function that is called, or that is an entry point.
    Callee,
    Condition,
    /// The mask of a function or a loop.
    Control,
    Count,
    /// What an untyped pointer points to.
    DataType,
    Element,
    /// Which work-items take part.
    ExecutionScope,
    /// The upper half of a 64-bit constant.
    HighWord,
    IfFalse,
    IfTrue,
    ImageMask,
    Indexes,
    Initialiser,
    /// Which decoration, execution mode, execution model or extended instruction it is.
    Kind,
    Lane,
    Pointee,
    /// The pointer that is read or written through.
    Pointer,
    Set,
    Signature,
    /// What is converted, indexed, added to or copied from.
    Source,
    Storage,
    /// The id that a name, a decoration, a mode or a forward declaration is about.
    Target,
    Text,
    Value,
    Width,
    /// An operand that no rewrite reads.
    Other,
}

pub(super) fn fields_of(op: Op) -> &'static [Field] {
    use Field::*;
    match op {
        Op::Name => &[Target, Text],
        Op::String | Op::Extension | Op::ExtInstImport => &[Text],
        Op::EntryPoint => &[Kind, Callee, Text],
        Op::Decorate | Op::DecorateId | Op::DecorateString => &[Target, Kind, Value],
        Op::ExecutionMode | Op::ExecutionModeId => &[Target, Kind],
        Op::MemberName | Op::MemberDecorate | Op::MemberDecorateString => &[Target],
        Op::GroupDecorate | Op::GroupMemberDecorate => &[Target, Arguments],

        Op::TypeInt | Op::TypeFloat => &[Width],
        Op::TypeVector | Op::TypeArray => &[Element, Count],
        Op::TypePointer => &[Storage, Pointee],
        Op::TypeUntypedPointerKHR => &[Storage],
        Op::TypeForwardPointer => &[Target, Storage],
        Op::Constant | Op::SpecConstant => &[Value, HighWord],
        Op::Variable => &[Storage, Initialiser],
        Op::UntypedVariableKHR => &[Storage, DataType, Initialiser],

        Op::Function => &[Control, Signature],
        Op::FunctionCall => &[Callee, Arguments],
        Op::ExtInst | Op::ExtInstWithForwardRefsKHR => &[Set, Kind, Arguments],
        Op::Capability | Op::ReturnValue => &[Value],
        Op::LoopMerge => &[Other, Other, Control],
        Op::Select => &[Condition, IfTrue, IfFalse],
        Op::BranchConditional | Op::Switch => &[Condition],
        Op::IAdd => &[Source, Value],

        Op::Load => &[Pointer, Access],
        Op::Store => &[Pointer, Value, Access],
        Op::CopyMemory => &[Pointer, Source, Access],
        Op::CopyMemorySized => &[Pointer, Source, Count, Access],
        Op::AtomicStore => &[Pointer, Other, Other, Value],
        Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => &[Pointer, Other, Other, Other, Value],
        Op::LifetimeStart | Op::LifetimeStop => &[Pointer],
        _ if is_atomic(op) => &[Pointer],

        Op::FConvert | Op::Bitcast | Op::CopyObject | Op::ConvertPtrToU | Op::ConvertUToPtr => &[Source],
        Op::PtrCastToGeneric | Op::GenericCastToPtr | Op::GenericCastToPtrExplicit => &[Source],
        Op::AccessChain | Op::InBoundsAccessChain | Op::PtrAccessChain | Op::InBoundsPtrAccessChain => {
            &[Source, Indexes]
        }
        Op::UntypedAccessChainKHR
        | Op::UntypedInBoundsAccessChainKHR
        | Op::UntypedPtrAccessChainKHR
        | Op::UntypedInBoundsPtrAccessChainKHR => &[DataType, Source, Indexes],

        Op::ImageSampleExplicitLod | Op::ImageRead | Op::ImageFetch => &[Other, Other, ImageMask],
        Op::ImageWrite => &[Other, Other, Other, ImageMask],

        Op::ControlBarrier => &[ExecutionScope],
        Op::GroupNonUniformBroadcast | Op::GroupNonUniformQuadBroadcast | Op::GroupBroadcast => {
            &[ExecutionScope, Value, Lane]
        }
        Op::GroupNonUniformShuffle
        | Op::GroupNonUniformShuffleXor
        | Op::GroupNonUniformShuffleUp
        | Op::GroupNonUniformShuffleDown => &[ExecutionScope, Value, Lane],
        Op::SubgroupShuffleINTEL | Op::SubgroupShuffleXorINTEL => &[Value, Lane],
        Op::GroupNonUniformBallot
        | Op::GroupNonUniformAny
        | Op::GroupNonUniformAll
        | Op::GroupAny
        | Op::GroupAll => &[ExecutionScope, Condition],
        Op::GroupAsyncCopy | Op::GroupWaitEvents => &[ExecutionScope],
        _ if (Op::GroupIAdd as u32..=Op::GroupSMax as u32).contains(&(op as u32)) => &[ExecutionScope],
        _ => &[],
    }
}

pub(super) fn is_atomic(op: Op) -> bool {
    (Op::AtomicLoad as u32..=Op::AtomicXor as u32).contains(&(op as u32))
        || matches!(op, Op::AtomicFlagTestAndSet | Op::AtomicFlagClear)
        || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT)
}
