//! Makes what a module declares agree with what it uses: version, capabilities and extensions.

use rspirv::dr::Operand as Enumerant;
use rspirv::spirv::{Capability, Decoration, ImageOperands, LinkageType, Op, StorageClass};

use crate::spirv::rewrite::draft::{Draft, Inst};
use crate::spirv::rewrite::prune::extensions_of;
use crate::spirv::{HashMap, HashSet, operands};

/// Further capabilities that only particular instructions or decorations need. Slices keep these,
/// but a strict driver must not see one that it lacks.
const RARELY_USED: &[Capability] = &[
    Capability::Pipes,
    Capability::NamedBarrier,
    Capability::FunctionPointersINTEL,
    Capability::IndirectReferencesINTEL,
    Capability::SubgroupImageBlockIOINTEL,
    Capability::SubgroupImageMediaBlockIOINTEL,
    Capability::VariableLengthArrayINTEL,
    Capability::SplitBarrierINTEL,
    Capability::AsmINTEL,
];

impl Draft {
    pub(super) fn minor_version(&self) -> u8 {
        self.version.to_le_bytes()[1]
    }

    /// Lowers the version towards the device's newest, as far as the module's contents allow.
    pub(crate) fn lower_version(&mut self, newest_minor: u8) -> bool {
        if self.minor_version() <= newest_minor || self.unknown_opcode.is_some() {
            return false;
        }
        let minor = self.minor_version_needed().max(newest_minor);
        if minor >= self.minor_version() {
            return false;
        }
        self.version = u32::from_le_bytes([0, minor, 1, 0]);
        self.processes.clear();
        // Before 1.4, an entry point lists only its inputs.
        self.refresh_interfaces();
        true
    }

    /// What a later version took over from an extension does not count, since that can be declared.
    fn minor_version_needed(&self) -> u8 {
        let definitions: HashMap<u32, &Inst> =
            self.code().filter_map(|inst| Some((inst.id?, inst))).collect();
        let op_of = |id: Option<u32>| id.and_then(|id| definitions.get(&id)).map(|inst| inst.op());
        let type_of = |id: u32| op_of(definitions.get(&id).and_then(|inst| inst.ty));
        let is_constant = |id: u32| matches!(op_of(Some(id)), Some(Op::Constant | Op::ConstantNull));
        // A mask is followed by an alignment if its second bit is set.
        let has_two_masks =
            |inst: &Inst, mask: usize| inst.operands.len() > mask + 1 + (inst.word(mask) >> 1 & 1) as usize;
        let of_image_operands = |mask: u32| match ImageOperands::from_bits_retain(mask) {
            mask if mask.contains(ImageOperands::NONTEMPORAL) => 6,
            mask if mask.intersects(ImageOperands::SIGN_EXTEND | ImageOperands::ZERO_EXTEND) => 4,
            _ => 0,
        };
        let of_instruction = |inst: &Inst| match inst.op() {
            Op::GroupNonUniformBroadcast | Op::GroupNonUniformQuadBroadcast if !is_constant(inst.word(2)) => {
                5
            }
            Op::CopyLogical
            | Op::PtrEqual
            | Op::PtrNotEqual
            | Op::PtrDiff
            | Op::DecorateString
            | Op::MemberDecorateString => 4,
            Op::Select => match op_of(inst.ty) {
                Some(Op::TypeStruct | Op::TypeArray) => 4,
                Some(Op::TypeVector) if type_of(inst.word(0)) != Some(Op::TypeVector) => 4,
                _ => 0,
            },
            Op::CopyMemory if has_two_masks(inst, 2) => 4,
            Op::CopyMemorySized if has_two_masks(inst, 3) => 4,
            Op::LoopMerge if inst.word(2) & 0x1F0 != 0 => 4,
            Op::ImageSampleExplicitLod | Op::ImageRead | Op::ImageFetch => of_image_operands(inst.word(2)),
            Op::ImageWrite => of_image_operands(inst.word(3)),
            Op::ExecutionModeId | Op::DecorateId => 2,
            Op::LoopMerge if inst.word(2) & 0xC != 0 => 1,
            Op::SizeOf => 1,
            Op::Decorate if inst.is_decoration(Decoration::MaxByteOffset) => 1,
            // Initializer and Finalizer.
            Op::ExecutionMode if matches!(inst.word(1), 33 | 34) => 1,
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
        let instructions = self.code().chain(&self.modes).chain(&self.annotations).map(of_instruction);
        instructions.chain(self.capabilities.iter().map(of_capability)).max().unwrap_or(0)
    }

    pub(crate) fn drop_unused_capabilities(&mut self) -> bool {
        if self.unknown_opcode.is_some() {
            return false;
        }
        let (capabilities, extensions) = (self.capabilities.clone(), self.extensions.clone());
        self.prune_requirements();
        let unused: Vec<u32> = self.unused_rare_capabilities();
        self.capabilities.retain(|number| !unused.contains(number));
        let (wanted, unwanted) = (extensions_of(&self.capabilities), extensions_of(&unused));
        self.extensions.retain(|name| {
            let name = String::from_utf8_lossy(name);
            wanted.contains(&*name) || !unwanted.contains(&*name)
        });
        if capabilities.iter().all(|number| self.capabilities.contains(number)) {
            (self.capabilities, self.extensions) = (capabilities, extensions);
            return false;
        }
        true
    }

    fn unused_rare_capabilities(&self) -> Vec<u32> {
        let mut used: HashSet<Capability> = HashSet::default();
        let opcodes: HashSet<u16> = self.code().map(|inst| inst.opcode).collect();
        for row in opcodes.into_iter().filter_map(operands::grammar) {
            used.extend(row.capabilities);
        }
        for inst in self.annotations.iter().filter(|inst| inst.op() == Op::Decorate) {
            if let Some(decoration) = Decoration::from_u32(inst.word(1)) {
                used.extend(Enumerant::Decoration(decoration).required_capabilities());
            }
        }
        if self
            .globals
            .iter()
            .any(|inst| inst.op() == Op::TypePointer && inst.is_in(StorageClass::CodeSectionINTEL))
        {
            used.insert(Capability::FunctionPointersINTEL);
        }
        let mut unused: Vec<u32> =
            RARELY_USED.iter().filter(|rare| !used.contains(rare)).map(|&rare| rare as u32).collect();
        if !self
            .globals
            .iter()
            .any(|inst| inst.op() == Op::TypeInt && !matches!(inst.word(0), 8 | 16 | 32 | 64))
        {
            unused.push(Capability::ArbitraryPrecisionIntegersINTEL as u32);
        }
        unused.retain(|number| self.capabilities.contains(number));
        unused
    }

    /// Declares the capabilities and extensions that the module uses without saying so.
    pub(crate) fn declare_requirements(&mut self) -> bool {
        let before = (self.capabilities.len(), self.extensions.len());
        let mut needed: Vec<Capability> = self.globals.iter().filter_map(capability_of_type).collect();
        if self.entry_points.is_empty()
            || self.annotations.iter().any(|inst| inst.is_decoration(Decoration::LinkageAttributes))
        {
            needed.push(Capability::Linkage);
        }
        for capability in needed {
            if !self.has_capability_implying(capability) {
                self.capabilities.push(capability as u32);
            }
        }

        let mut extensions: Vec<&str> = Vec::new();
        for capability in self.capabilities.iter().filter_map(|&number| Capability::from_u32(number)) {
            let choices = Enumerant::Capability(capability).required_extensions();
            if self.minor_version() < minor_version_that_has(capability)
                && !choices.iter().any(|name| self.has_extension(name))
            {
                extensions.extend(choices.last());
            }
        }
        if self.needs_no_wrap_extension() {
            extensions.push("SPV_KHR_no_integer_wrap_decoration");
        }
        if self
            .annotations
            .iter()
            .filter_map(Inst::linkage)
            .any(|(_, kind)| kind == Some(LinkageType::LinkOnceODR))
        {
            extensions.push("SPV_KHR_linkonce_odr");
        }
        for name in extensions {
            if !self.has_extension(name) {
                self.extensions.push(name.into());
            }
        }
        before != (self.capabilities.len(), self.extensions.len())
    }

    fn has_capability_implying(&self, wanted: Capability) -> bool {
        let mut declared = self.capabilities.iter().filter_map(|&number| Capability::from_u32(number));
        declared.any(|found| {
            found == wanted || Enumerant::Capability(found).required_capabilities().contains(&wanted)
        })
    }
}

fn capability_of_type(declaration: &Inst) -> Option<Capability> {
    match (declaration.op(), declaration.word(0)) {
        (Op::TypeInt, 8) => Some(Capability::Int8),
        (Op::TypeInt, 16) => Some(Capability::Int16),
        (Op::TypeInt, 64) => Some(Capability::Int64),
        (Op::TypeFloat, 64) => Some(Capability::Float64),
        (Op::TypeVector, _) if declaration.word(1) > 4 => Some(Capability::Vector16),
        (Op::TypePointer, _) if declaration.is_in(StorageClass::Generic) => Some(Capability::GenericPointer),
        _ => None,
    }
}

/// The version from which an extension's capability needs no extension.
fn minor_version_that_has(capability: Capability) -> u8 {
    let within = |first: Capability, last: Capability| (first..=last).contains(&capability);
    if within(Capability::DenormPreserve, Capability::RoundingModeRTZ) {
        4
    } else if within(Capability::DotProductInputAll, Capability::DotProduct) {
        6
    } else {
        u8::MAX
    }
}
