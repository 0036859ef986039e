//! C turns a float into a double to print it. On a device without doubles, `printf` takes the float.

use super::prelude::*;
use crate::spirv::analysis::strings::{FORMAT, Strings};

pub const PASS: Pass = Pass {
    name: "printf-floats",
    reason: "a kernel that prints a float would need doubles for that alone",
    rewrite: "pass printf the float itself",
    concerns: |module| module.declares(Capability::Float64),
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let (types, draft) = (work.draft.types(), &mut work.draft);
    let Some(strings) = Strings::of(draft) else { return Ok(false) };
    let width = |value: u32| types.width_of(types.type_of(value)?, Op::TypeFloat);
    let mut functions = std::mem::take(&mut draft.functions);
    let (mut emitter, mut unused) = (Emitter::new(draft), HashSet::<u32>::default());
    for printf in functions.iter_mut().flatten().filter(|inst| strings.is_printf(inst)) {
        for argument in
            printf.operands.iter_mut().skip(FORMAT + 1).filter(|argument| width(argument.word()) == Some(64))
        {
            let Some(double) = strings.definitions.get(&argument.word()) else { continue };
            let number = f64::from_bits(u64::from(double.get(Value)) | u64::from(double.get(HighWord)) << 32);
            let float = match double.op() {
                Op::FConvert if width(double.get(Source)) == Some(32) => double.get(Source),
                Op::Constant if f64::from(number as f32) == number => emitter.float(number as f32),
                _ => continue,
            };
            unused.insert(std::mem::replace(argument, Id(float)).word());
        }
    }
    draft.functions = functions;
    if unused.is_empty() {
        return Ok(false);
    }
    draft.drop_debug_sets();
    for id in draft.code().flat_map(Inst::references) {
        unused.remove(&id);
    }
    draft
        .functions
        .iter_mut()
        .for_each(|code| code.retain(|inst| !inst.id.is_some_and(|id| unused.contains(&id))));
    draft.remove_annotations(&unused);
    Ok(true)
}
