//! Passes a struct that has a misaligned member as an array of bytes, which the kernel casts back.

use super::prelude::*;
use crate::spirv::Spirv;
use crate::spirv::edit::arguments::retype_arguments;

pub const PASS: Pass = Pass {
    name: "packed-arguments",
    reason: "it reads a misaligned member of a struct argument from the wrong place",
    rewrite: "pass such a struct as an array of bytes",
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let misaligned = types_with_misaligned_members(&work.draft, work.original);
    // A struct is passed as a pointer to a private copy.
    let mut sizes: HashMap<u32, usize> = HashMap::default();
    for pointer in work
        .draft
        .globals
        .iter()
        .filter(|inst| inst.is_in(StorageClass::Function) && misaligned.contains(&inst.get(Pointee)))
    {
        sizes.extend(
            pointer.id.zip(work.original.index.types.layout(pointer.get(Pointee)).map(|layout| layout.size)),
        );
    }
    Ok(retype_arguments(&mut work.draft, &sizes.keys().copied().collect(), &|emitter, pointer, parameter| {
        let (byte, count) = (emitter.integer(8), emitter.constant(32, sizes[&pointer] as u64));
        let bytes = emitter.declare(Inst::new(Op::TypeArray, [Id(byte), Id(count)]));
        let wrapper = emitter.declare(Inst::new(Op::TypeStruct, [Id(bytes)]));
        let new_type = emitter.pointer(StorageClass::Function, wrapper);
        (new_type, emitter.value(Op::Bitcast, pointer, &[Id(parameter)]))
    }))
}

fn types_with_misaligned_members(draft: &Draft, module: &Spirv<'_>) -> HashSet<u32> {
    let packed = draft.decorated(Decoration::CPacked);
    let mut misaligned: HashSet<u32> = HashSet::default();
    for ty in draft.globals.iter().filter(|inst| matches!(inst.op(), Op::TypeStruct | Op::TypeArray)) {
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
