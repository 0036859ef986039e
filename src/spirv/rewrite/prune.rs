//! Drops the capabilities and extensions that a slice no longer needs, so that a neighbour's
//! use of doubles changes neither its key nor whether a device can build it.

use rspirv::dr::Operand as Enumerant;
use rspirv::spirv::{BuiltIn, Capability, Decoration, LinkageType, Op, StorageClass};

use super::draft::{Draft, Inst};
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

impl Draft {
    pub(super) fn prune_requirements(&mut self) {
        let code = || self.globals.iter().chain(&self.alias_scopes).chain(self.functions.iter().flatten());
        let opcodes: HashSet<u16> = code().map(|inst| inst.opcode).collect();
        let mut listed: HashSet<Capability> = HashSet::default();
        for row in opcodes.iter().filter_map(|&opcode| operands::grammar(opcode)) {
            listed.extend(row.capabilities);
        }
        for inst in self.annotations.iter().filter(|inst| inst.is_decoration(Decoration::BuiltIn)) {
            let variable = BuiltIn::from_u32(inst.word(2)).map(Enumerant::BuiltIn);
            listed.extend(variable.iter().flat_map(Enumerant::required_capabilities));
        }
        let (mut kept, mut dropped): (Vec<u32>, Vec<u32>) = Default::default();
        let mut pending = self.capabilities.clone();
        while let Some(number) = pending.pop() {
            match Capability::from_u32(number).filter(|&known| !self.needs(known, &listed, &opcodes)) {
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
        let extensions = std::mem::take(&mut self.extensions).into_iter().filter(|name| {
            let name = String::from_utf8_lossy(name);
            let decorated =
                |decoration: Decoration| self.annotations.iter().any(|a| a.is_decoration(decoration));
            match &*name {
                "SPV_KHR_no_integer_wrap_decoration" => {
                    decorated(Decoration::NoSignedWrap) || decorated(Decoration::NoUnsignedWrap)
                }
                "SPV_KHR_linkonce_odr" => {
                    let mut linkages = self.annotations.iter().filter_map(Inst::linkage);
                    linkages.any(|(_, kind)| kind == Some(LinkageType::LinkOnceODR))
                }
                name => wanted.contains(name) || !unwanted.contains(name),
            }
        });
        self.extensions = extensions.collect();
        self.capabilities = kept;
        self.extensions.sort();
        self.extensions.dedup();
        self.capabilities.sort_unstable();
        self.capabilities.dedup();
    }

    fn needs(&self, capability: Capability, listed: &HashSet<Capability>, opcodes: &HashSet<u16>) -> bool {
        let declares = |op: Op, index: usize, value: u32| {
            self.globals.iter().any(|inst| inst.op() == op && inst.word(index) == value)
        };
        let uses = |op: Op| opcodes.contains(&(op as u16));
        let generic = StorageClass::Generic as u32;
        match capability {
            Capability::Int8 => declares(Op::TypeInt, 0, 8),
            Capability::Int16 => declares(Op::TypeInt, 0, 16),
            Capability::Float64 => declares(Op::TypeFloat, 0, 64),
            Capability::Float16 | Capability::Float16Buffer => declares(Op::TypeFloat, 0, 16),
            Capability::Vector16 => declares(Op::TypeVector, 1, 8) || declares(Op::TypeVector, 1, 16),
            Capability::GenericPointer => {
                declares(Op::TypePointer, 0, generic) || declares(Op::TypeUntypedPointerKHR, 0, generic)
            }
            // It implies Int64, which a module may leave at that.
            Capability::Int64Atomics => {
                (Op::AtomicLoad as u16..=Op::AtomicXor as u16).any(|opcode| opcodes.contains(&opcode))
                    || uses(Op::AtomicFAddEXT)
                    || !self.capabilities.contains(&(Capability::Int64 as u32))
            }
            Capability::ImageBasic
            | Capability::ImageReadWrite
            | Capability::LiteralSampler
            | Capability::Sampled1D
            | Capability::SampledBuffer => uses(Op::TypeImage) || uses(Op::TypeSampler),
            Capability::FPFastMathModeINTEL => {
                self.annotations.iter().any(|inst| inst.is_decoration(Decoration::FPFastMathMode))
            }
            _ => !BY_INSTRUCTION.contains(&capability) || listed.contains(&capability),
        }
    }
}

pub(super) fn extensions_of(capabilities: &[u32]) -> HashSet<&'static str> {
    let known = capabilities.iter().filter_map(|&number| Capability::from_u32(number));
    known.flat_map(|capability| Enumerant::Capability(capability).required_extensions()).collect()
}
