//! OpenCL C's work-item functions and barriers, imported by name, get bodies. Drivers that are
//! built on LLVM link those by accident. SPIR-V has built-in variables and instructions for them.

use std::rc::Rc;

use super::prelude::*;
use crate::spirv::analysis::types::Types;

pub const PASS: Pass = Pass {
    name: "work-item-imports",
    reason: "get_local_id, barrier and their kin are unresolved when they are imported by name",
    rewrite: "define them with the built-in variables and instructions",
    ..Pass::new(run)
};

#[derive(Clone, Copy)]
enum Meaning {
    /// One of three `size_t` values, and what any other axis gives.
    ByAxis(BuiltIn, u64),
    Size(BuiltIn),
    Uint(BuiltIn),
    Barrier,
    Fence,
}

fn meaning_of(symbol: &[u8]) -> Option<Meaning> {
    Some(match symbol {
        b"_Z13get_global_idj" => Meaning::ByAxis(BuiltIn::GlobalInvocationId, 0),
        b"_Z12get_local_idj" => Meaning::ByAxis(BuiltIn::LocalInvocationId, 0),
        b"_Z12get_group_idj" => Meaning::ByAxis(BuiltIn::WorkgroupId, 0),
        b"_Z17get_global_offsetj" => Meaning::ByAxis(BuiltIn::GlobalOffset, 0),
        b"_Z15get_global_sizej" => Meaning::ByAxis(BuiltIn::GlobalSize, 1),
        b"_Z14get_local_sizej" => Meaning::ByAxis(BuiltIn::WorkgroupSize, 1),
        b"_Z23get_enqueued_local_sizej" => Meaning::ByAxis(BuiltIn::EnqueuedWorkgroupSize, 1),
        b"_Z14get_num_groupsj" => Meaning::ByAxis(BuiltIn::NumWorkgroups, 1),
        b"_Z20get_global_linear_idv" => Meaning::Size(BuiltIn::GlobalLinearId),
        b"_Z19get_local_linear_idv" => Meaning::Size(BuiltIn::LocalInvocationIndex),
        b"_Z12get_work_dimv" => Meaning::Uint(BuiltIn::WorkDim),
        b"_Z18get_sub_group_sizev" => Meaning::Uint(BuiltIn::SubgroupSize),
        b"_Z22get_max_sub_group_sizev" => Meaning::Uint(BuiltIn::SubgroupMaxSize),
        b"_Z18get_num_sub_groupsv" => Meaning::Uint(BuiltIn::NumSubgroups),
        b"_Z27get_enqueued_num_sub_groupsv" => Meaning::Uint(BuiltIn::NumEnqueuedSubgroups),
        b"_Z16get_sub_group_idv" => Meaning::Uint(BuiltIn::SubgroupId),
        b"_Z22get_sub_group_local_idv" => Meaning::Uint(BuiltIn::SubgroupLocalInvocationId),
        b"_Z7barrierj" | b"_Z18work_group_barrierj" => Meaning::Barrier,
        b"_Z9mem_fencej" | b"_Z14read_mem_fencej" | b"_Z15write_mem_fencej" => Meaning::Fence,
        _ => return None,
    })
}

fn run(work: &mut Work<'_>) -> Outcome {
    let draft = &mut work.draft;
    let meanings: HashMap<u32, Meaning> =
        draft.imports().filter_map(|(id, name)| Some((id, meaning_of(&name)?))).collect();
    if meanings.is_empty() {
        return Ok(false);
    }
    let (types, mut functions) = (draft.types(), std::mem::take(&mut draft.functions));
    let mut definer =
        Definer { types, emitter: Emitter::new(draft), address_bits: work.original.address_bits() };
    let mut defined: HashSet<u32> = HashSet::default();
    for function in functions.iter_mut().filter(|function| !has_body(function)) {
        if let Some(&meaning) = meanings.get(&function_id(function))
            && definer.define(function, meaning).is_some()
        {
            defined.insert(function_id(function));
        }
    }
    draft.functions = functions;
    // Under its old name, a driver might take the definition for its own built-in.
    draft.remove_annotations(&defined);
    draft.refresh_interfaces();
    Ok(!defined.is_empty())
}

struct Definer<'a> {
    emitter: Emitter<'a>,
    types: Rc<Types>,
    address_bits: u32,
}

impl Definer<'_> {
    /// The width of an integer type.
    fn bits_of(&self, ty: Option<u32>) -> Option<u32> {
        let declaration = self.types.declaration(ty?).filter(|found| found.op() == Op::TypeInt)?;
        Some(declaration.get(Width)).filter(|bits| matches!(bits, 32 | 64))
    }

    /// Fails, with nothing emitted, if the declaration does not have the usual types.
    fn define(&mut self, function: &mut Function, meaning: Meaning) -> Option<()> {
        let return_type = function[0].ty?;
        let (result, bits) = match meaning {
            Meaning::Barrier | Meaning::Fence => {
                self.types.declaration(return_type).filter(|ty| ty.op() == Op::TypeVoid)?;
                self.emitter.first_block();
                self.synchronise(meaning);
                self.emitter.statement(Op::Return, &[]);
                function.splice(function.len() - 1..function.len() - 1, self.emitter.take_code());
                return Some(());
            }
            _ if self.bits_of(Some(return_type)).is_none() => return None,
            Meaning::ByAxis(built_in, beyond) => {
                (self.by_axis(built_in, function.get(1)?, beyond)?, self.address_bits)
            }
            Meaning::Size(built_in) => (self.scalar(built_in, self.address_bits), self.address_bits),
            Meaning::Uint(built_in) => (self.scalar(built_in, 32), 32),
        };
        let result = match self.bits_of(Some(return_type)) {
            Some(wanted) if wanted != bits => self.emitter.value(Op::UConvert, return_type, &[Id(result)]),
            _ => result,
        };
        self.emitter.statement(Op::ReturnValue, &[Id(result)]);
        function.splice(function.len() - 1..function.len() - 1, self.emitter.take_code());
        Some(())
    }

    /// The flags may not be constant, so this orders both kinds of memory, which is never wrong.
    fn synchronise(&mut self, meaning: Meaning) {
        let order = MemorySemantics::ACQUIRE_RELEASE
            | MemorySemantics::WORKGROUP_MEMORY
            | MemorySemantics::CROSS_WORKGROUP_MEMORY;
        let scope = Id(self.emitter.constant(32, Scope::Workgroup as u64));
        let order = Id(self.emitter.constant(32, order.bits().into()));
        match meaning {
            Meaning::Barrier => self.emitter.statement(Op::ControlBarrier, &[scope, scope, order]),
            _ => self.emitter.statement(Op::MemoryBarrier, &[scope, order]),
        }
    }

    fn scalar(&mut self, built_in: BuiltIn, bits: u32) -> u32 {
        let ty = self.emitter.integer(bits);
        self.start_by_loading(built_in, ty)
    }

    fn by_axis(&mut self, built_in: BuiltIn, parameter: &Inst, beyond: u64) -> Option<u32> {
        let (axis, axis_bits) = (parameter.id?, self.bits_of(parameter.ty)?);
        let (size, boolean) = (self.emitter.integer(self.address_bits), self.emitter.boolean());
        let vector_type = self.emitter.vector(size, 3);
        let vector = self.start_by_loading(built_in, vector_type);
        let mut result = self.emitter.constant(self.address_bits, beyond);
        for index in 0..3 {
            let number = self.emitter.constant(axis_bits, index.into());
            let is_asked = self.emitter.value(Op::IEqual, boolean, &[Id(axis), Id(number)]);
            let value = self.emitter.value(Op::CompositeExtract, size, &[Id(vector), Literal(index)]);
            result = self.emitter.value(Op::Select, size, &[Id(is_asked), Id(value), Id(result)]);
        }
        Some(result)
    }

    fn start_by_loading(&mut self, built_in: BuiltIn, ty: u32) -> u32 {
        self.emitter.first_block();
        self.emitter.load_built_in(built_in, ty)
    }
}
