//! Finds what is known to kill some drivers. Each check gives the cause, in words.

use rspirv::spirv::{Capability, Op, StorageClass};

use super::draft::Draft;
use crate::spirv::{Linkage, NodeKind, Spirv, capability_name};
use crate::text::display_name;

/// The capabilities for kernels that Mesa 25.0's compiler has code for.
const MESA_CAPABILITIES: &[Capability] = {
    use Capability::*;
    &[
        Addresses,
        Linkage,
        Kernel,
        Vector16,
        Float16Buffer,
        Float16,
        Float64,
        Int64,
        Int64Atomics,
        Int16,
        Int8,
        ImageBasic,
        ImageReadWrite,
        ImageMipmap,
        Image1D,
        ImageBuffer,
        ImageQuery,
        Sampled1D,
        SampledBuffer,
        LiteralSampler,
        Groups,
        GenericPointer,
        SubgroupDispatch,
        GroupNonUniform,
        GroupNonUniformVote,
        GroupNonUniformArithmetic,
        GroupNonUniformBallot,
        GroupNonUniformShuffle,
        GroupNonUniformShuffleRelative,
        GroupNonUniformClustered,
        GroupNonUniformQuad,
        GroupNonUniformRotateKHR,
        SubgroupBallotKHR,
        SubgroupVoteKHR,
        SubgroupShuffleINTEL,
        SubgroupBufferBlockIOINTEL,
        IntegerFunctions2INTEL,
        DenormPreserve,
        DenormFlushToZero,
        SignedZeroInfNanPreserve,
        RoundingModeRTE,
        RoundingModeRTZ,
        FloatControls2,
        DotProduct,
        DotProductInputAll,
        DotProductInput4x8Bit,
        DotProductInput4x8BitPacked,
        ExpectAssumeKHR,
        OptNoneEXT,
        ShaderClockKHR,
        ReplicatedCompositesEXT,
        AtomicFloat16AddEXT,
        AtomicFloat32AddEXT,
        AtomicFloat64AddEXT,
        AtomicFloat16MinMaxEXT,
        AtomicFloat32MinMaxEXT,
        AtomicFloat64MinMaxEXT,
        Matrix,
        Shader,
    ]
};

impl Spirv<'_> {
    /// A capability that Mesa has no code for.
    pub(crate) fn capability_beyond_mesa(&self) -> Option<String> {
        let is_known = |number: u32| MESA_CAPABILITIES.iter().any(|&known| known as u32 == number);
        let unknown = self.index.capabilities.iter().find(|&&number| !is_known(number))?;
        Some(format!("it needs the capability {}", capability_name(*unknown)))
    }

    /// A variable or a `printf` that Mesa cannot translate.
    pub(crate) fn construct_beyond_mesa(&self) -> Option<String> {
        if let Some(node) = self.nodes().iter().find(|node| node.global && node.linkage != Linkage::Import) {
            return Some(format!(
                "it has a program-scope variable, {:?}",
                display_name(&self.name_of(node), false)
            ));
        }
        let draft = Draft::new(self).ok()?;
        let declarations = draft.declarations();
        let holds_no_constant = |variable: &&super::draft::Inst| {
            let initialiser = variable.initialiser().and_then(|id| declarations.get(&id));
            variable.is_in(StorageClass::UniformConstant)
                && initialiser.is_some_and(|inst| inst.op() == Op::ConstantSampler)
        };
        let constant_built_in = draft
            .misplaced_built_ins()
            .iter()
            .any(|id| declarations[id].is_in(StorageClass::UniformConstant));
        let cause = if constant_built_in {
            "it keeps a built-in variable in constant memory"
        } else if draft.globals.iter().any(|inst| holds_no_constant(&inst)) {
            "it keeps a sampler in a variable"
        } else if draft
            .sets
            .iter()
            .any(|set| set.string(0) != b"OpenCL.std" && !set.string(0).starts_with(b"NonSemantic."))
        {
            "it imports an instruction set other than OpenCL.std"
        } else if self.declares(Capability::GenericPointer) {
            "it has generic pointers that could not be replaced"
        } else if draft.has_computed_printf_string() {
            "it gives printf a string that is not a literal"
        } else {
            return None;
        };
        Some(cause.to_owned())
    }

    /// A function that a kernel reaches, and that leads to itself.
    pub(crate) fn recursion(&self) -> Option<String> {
        let nodes = self.nodes();
        let callees =
            |node: usize| self.index.uses.of(node).filter(|&used| nodes[used].kind == NodeKind::Function);
        // A depth-first walk. A function is open until all that it calls has been left.
        let (mut is_met, mut is_open) = (vec![false; nodes.len()], vec![false; nodes.len()]);
        let mut stack: Vec<(usize, bool)> =
            self.kernels().iter().map(|kernel| (kernel.node, false)).collect();
        while let Some((node, is_leaving)) = stack.pop() {
            if is_leaving {
                is_open[node] = false;
            } else if is_open[node] {
                return Some(format!(
                    "it is recursive, in {}",
                    display_name(&self.name_of(&nodes[node]), false)
                ));
            } else if !std::mem::replace(&mut is_met[node], true) {
                is_open[node] = true;
                stack.push((node, true));
                stack.extend(callees(node).map(|callee| (callee, false)));
            }
        }
        None
    }
}
