//! Which of its declared capabilities and extensions some code really needs. A slice keeps only
//! those, so a neighbour's use of doubles changes neither its cache key nor whether it builds.

use rspirv::dr::Operand as Enumerant;
use rspirv::spirv::{BuiltIn, Capability, Decoration, LinkageType, Op, StorageClass};

use crate::spirv::ir::Field::{Count, Kind, Value, Width};
use crate::spirv::ir::{Draft, Inst};
use crate::spirv::{HashSet, operands};

/// Capabilities that only particular instructions or built-in variables need.
const BY_INSTRUCTION: &[Capability] = &[
    Capability::Groups,
    Capability::GroupNonUniformVote,
    Capability::GroupNonUniformArithmetic,
    Capability::GroupNonUniformBallot,
    Capability::GroupNonUniformShuffle,
    Capability::GroupNonUniformShuffleRelative,
    Capability::GroupNonUniformClustered,
    Capability::SubgroupShuffleINTEL,
    Capability::SubgroupBufferBlockIOINTEL,
    Capability::AtomicFloat16AddEXT,
    Capability::AtomicFloat32AddEXT,
    Capability::AtomicFloat64AddEXT,
    Capability::AtomicFloat32MinMaxEXT,
    Capability::AtomicFloat64MinMaxEXT,
    Capability::ExpectAssumeKHR,
    Capability::MemoryAccessAliasingINTEL,
];

/// The others that are dropped when nothing calls for them.
const BY_TYPE: &[Capability] = &[
    Capability::Int8,
    Capability::Int16,
    Capability::Float64,
    Capability::Float16,
    Capability::Float16Buffer,
    Capability::Vector16,
    Capability::GenericPointer,
    Capability::Int64Atomics,
    Capability::ImageBasic,
    Capability::ImageReadWrite,
    Capability::LiteralSampler,
    Capability::Sampled1D,
    Capability::SampledBuffer,
    Capability::FPFastMathModeINTEL,
];

/// What some code calls for: a bit for each of the capabilities above, and then these.
pub type Marks = u64;
pub const DOUBLE_VALUES: Marks = 1 << 59;
const NO_WRAP: Marks = 1 << 60;
const LINK_ONCE: Marks = 1 << 61;
pub const COMPUTES_WITH_HALVES: Marks = 1 << 62;
pub const ATOMICS_64: Marks = 1 << 63;

fn mark_of(capability: Capability) -> Marks {
    BY_INSTRUCTION.iter().chain(BY_TYPE).position(|&known| known == capability).map_or(0, |bit| 1 << bit)
}

pub fn marks_of(inst: &Inst) -> Marks {
    use Capability::*;
    let all = |capabilities: &[Capability]| capabilities.iter().fold(0, |marks, &one| marks | mark_of(one));
    let by_instruction = |capabilities: &[Capability]| all(capabilities) & ((1 << BY_INSTRUCTION.len()) - 1);
    let listed = operands::grammar(inst.opcode).map_or(0, |row| by_instruction(row.capabilities));
    listed
        | match inst.op() {
            Op::TypeInt if inst.get(Width) == 8 => mark_of(Int8),
            Op::TypeInt if inst.get(Width) == 16 => mark_of(Int16),
            Op::TypeFloat if inst.get(Width) == 64 => mark_of(Float64),
            Op::TypeFloat if inst.get(Width) == 16 => all(&[Float16, Float16Buffer]),
            Op::TypeVector if matches!(inst.get(Count), 8 | 16) => mark_of(Vector16),
            Op::TypePointer | Op::TypeUntypedPointerKHR if inst.is_in(StorageClass::Generic) => {
                mark_of(GenericPointer)
            }
            Op::TypeImage | Op::TypeSampler => {
                all(&[ImageBasic, ImageReadWrite, LiteralSampler, Sampled1D, SampledBuffer])
            }
            Op::Decorate | Op::DecorateId => match Decoration::from_u32(inst.get(Kind)) {
                Some(Decoration::BuiltIn) => BuiltIn::from_u32(inst.get(Value)).map_or(0, |variable| {
                    by_instruction(&Enumerant::BuiltIn(variable).required_capabilities())
                }),
                Some(Decoration::FPFastMathMode) => mark_of(FPFastMathModeINTEL),
                Some(Decoration::NoSignedWrap | Decoration::NoUnsignedWrap) => NO_WRAP,
                Some(Decoration::AliasScopeINTEL | Decoration::NoAliasINTEL) => {
                    mark_of(MemoryAccessAliasingINTEL)
                }
                _ if inst.has_linkage(LinkageType::LinkOnceODR) => LINK_ONCE,
                _ => 0,
            },
            _ if may_need_64_bit_atomics(inst) => mark_of(Int64Atomics),
            _ => 0,
        }
}

pub fn may_need_64_bit_atomics(inst: &Inst) -> bool {
    (Op::AtomicLoad as u16..=Op::AtomicXor as u16).contains(&inst.opcode) || inst.op() == Op::AtomicFAddEXT
}

pub fn is_no_wrap(inst: &Inst) -> bool {
    inst.is_decoration(Decoration::NoSignedWrap) || inst.is_decoration(Decoration::NoUnsignedWrap)
}

impl Draft {
    /// From SPIR-V 1.4 on, these decorations need no extension.
    pub fn needs_no_wrap_extension(&self) -> bool {
        self.minor_version() < 4 && self.annotations.iter().any(is_no_wrap)
    }

    /// Those of its capabilities and extensions that the whole module needs, sorted.
    pub fn requirements(&self) -> (Vec<u32>, Vec<Vec<u8>>) {
        let all = self.code().chain(&self.alias_scopes).chain(&self.annotations);
        self.requirements_for(all.fold(0, |marks, inst| marks | marks_of(inst)))
    }

    /// Those of its capabilities and extensions that code with these marks needs, sorted.
    pub fn requirements_for(&self, mut marks: Marks) -> (Vec<u32>, Vec<Vec<u8>>) {
        // Int64Atomics implies Int64, so it must stay in a module that does not declare Int64 itself.
        if !self.capabilities.contains(&(Capability::Int64 as u32)) {
            marks |= mark_of(Capability::Int64Atomics);
        }
        let (mut kept, mut dropped): (Vec<u32>, Vec<u32>) = Default::default();
        let mut pending = self.capabilities.clone();
        while let Some(number) = pending.pop() {
            match Capability::from_u32(number).filter(|&known| mark_of(known) & !marks != 0) {
                None => kept.push(number),
                Some(_) if dropped.contains(&number) => {}
                // What it declared implicitly may still be needed.
                Some(unneeded) => {
                    dropped.push(number);
                    let implied = Enumerant::Capability(unneeded).required_capabilities();
                    pending.extend(implied.into_iter().map(|capability| capability as u32));
                }
            }
        }
        let (wanted, unwanted) = (extensions_of(&kept), extensions_of(&dropped));
        let mut extensions = self.extensions.clone();
        extensions.retain(|name| match &*String::from_utf8_lossy(name) {
            "SPV_KHR_no_integer_wrap_decoration" => marks & NO_WRAP != 0,
            "SPV_KHR_linkonce_odr" => marks & LINK_ONCE != 0,
            name => wanted.contains(name) || !unwanted.contains(name),
        });
        extensions.sort();
        extensions.dedup();
        kept.sort_unstable();
        kept.dedup();
        (kept, extensions)
    }
}

pub fn extensions_of(capabilities: &[u32]) -> HashSet<&'static str> {
    let known = capabilities.iter().filter_map(|&number| Capability::from_u32(number));
    known.flat_map(|capability| Enumerant::Capability(capability).required_extensions()).collect()
}
