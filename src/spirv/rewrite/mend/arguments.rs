//! Kernel arguments that a driver takes wrongly get another type of the same size, so a host
//! passes the same bytes as before.

use rspirv::spirv::{Decoration, Op, StorageClass};

use crate::spirv::rewrite::draft::Operand::Id;
use crate::spirv::rewrite::draft::{Draft, Function, Inst, function_id};
use crate::spirv::rewrite::emit::{Emitter, start_of_code};
use crate::spirv::{HashMap, HashSet, Spirv};

/// Given a parameter's old type and its id, emits code that makes the old value, and returns the parameter's new
/// type with that value.
type Convert<'f> = &'f dyn Fn(&mut Emitter<'_>, u32, u32) -> (u32, u32);

impl Draft {
    /// OpenCL forbids `bool` arguments.
    pub(crate) fn widen_bool_arguments(&mut self) -> bool {
        let booleans =
            self.globals.iter().filter(|inst| inst.op() == Op::TypeBool).filter_map(|inst| inst.id).collect();
        self.retype_arguments(&booleans, &|emitter, boolean, parameter| {
            let (byte, zero) = (emitter.integer(8), emitter.constant(8, 0));
            (byte, emitter.value(Op::INotEqual, boolean, &[Id(parameter), Id(zero)]))
        })
    }

    /// Passes a struct that has a misaligned member as an array of bytes.
    pub(crate) fn unpack_struct_arguments(&mut self, module: &Spirv<'_>) -> bool {
        let (misaligned, types) = (self.types_with_misaligned_members(module), &module.index.types);
        let mut sizes: HashMap<u32, usize> = HashMap::default();
        for pointer in self
            .globals
            .iter()
            .filter(|inst| inst.op() == Op::TypePointer && inst.is_in(StorageClass::Function))
        {
            if let (Some(id), true) = (pointer.id, misaligned.contains(&pointer.word(1))) {
                sizes.extend(types.layout(pointer.word(1)).map(|layout| (id, layout.size)));
            }
        }
        self.retype_arguments(&sizes.keys().copied().collect(), &|emitter, pointer, parameter| {
            let (byte, count) = (emitter.integer(8), emitter.constant(32, sizes[&pointer] as u64));
            let bytes = emitter.declare(Inst::new(Op::TypeArray, [Id(byte), Id(count)]));
            let wrapper = emitter.declare(Inst::new(Op::TypeStruct, [Id(bytes)]));
            (
                emitter.pointer(StorageClass::Function, wrapper),
                emitter.value(Op::Bitcast, pointer, &[Id(parameter)]),
            )
        })
    }

    fn types_with_misaligned_members(&self, module: &Spirv<'_>) -> HashSet<u32> {
        let packed = self.annotations.iter().filter(|inst| inst.is_decoration(Decoration::CPacked));
        let packed: HashSet<u32> = packed.map(|inst| inst.word(0)).collect();
        let mut misaligned: HashSet<u32> = HashSet::default();
        for ty in self.globals.iter().filter(|inst| matches!(inst.op(), Op::TypeStruct | Op::TypeArray)) {
            let Some(id) = ty.id else { continue };
            let mut end: usize = 0;
            let mut is_off = |member: u32| {
                let Some(layout) = module.index.types.layout(member) else { return false };
                let start = end;
                end = start.saturating_add(layout.size);
                packed.contains(&id) && !start.is_multiple_of(layout.alignment)
            };
            if ty.references().any(|member| is_off(member) || misaligned.contains(&member)) {
                misaligned.insert(id);
            }
        }
        misaligned
    }

    fn retype_arguments(&mut self, types: &HashSet<u32>, convert: Convert<'_>) -> bool {
        if types.is_empty() || self.unknown_opcode.is_some() {
            return false;
        }
        let mut kernels: HashSet<u32> = self.entry_points.iter().map(|entry| entry.word(1)).collect();
        // A caller would go on passing the old type.
        for call in self.code().filter(|inst| inst.op() == Op::FunctionCall) {
            kernels.remove(&call.word(0));
        }
        let mut functions = std::mem::take(&mut self.functions);
        let mut emitter = Emitter::new(self);
        let mut changed = false;
        for function in functions.iter_mut().filter(|function| kernels.contains(&function_id(function))) {
            changed |= retype(&mut emitter, function, types, convert);
        }
        self.functions = functions;
        changed
    }
}

fn retype(
    emitter: &mut Emitter<'_>,
    function: &mut Function,
    types: &HashSet<u32>,
    convert: Convert<'_>,
) -> bool {
    let Some(start) = start_of_code(function).filter(|_| function[0].operands.len() == 2) else {
        return false;
    };
    let (header, body) = function.split_at_mut(start);
    // A parameter keeps its id, and so its name and its attributes.
    let mut converted: HashMap<u32, u32> = HashMap::default();
    for parameter in header.iter_mut().filter(|inst| inst.op() == Op::FunctionParameter) {
        if let (Some(id), Some(old)) = (parameter.id, parameter.ty.filter(|ty| types.contains(ty))) {
            let (new, value) = convert(emitter, old, id);
            parameter.ty = Some(new);
            converted.insert(id, value);
        }
    }
    if converted.is_empty() {
        return false;
    }
    body.iter_mut().for_each(|inst| inst.map_ids(|id| converted.get(&id).copied().unwrap_or(id)));
    let typed = header.iter().filter(|inst| matches!(inst.op(), Op::Function | Op::FunctionParameter));
    let signature = emitter.signature(typed.filter_map(|inst| inst.ty).collect::<Vec<u32>>());
    function[0].operands[1] = Id(signature);
    function.splice(start..start, emitter.take_code());
    true
}
