//! Turns a kernel's `bool` argument into a byte, which the kernel compares with zero.

use super::prelude::*;
use crate::spirv::edit::arguments::retype_arguments;

pub const PASS: Pass = Pass {
    name: "bool-arguments",
    reason: "OpenCL forbids them, and Rusticl gives them another size",
    rewrite: "widen them to a byte",
    is_noticeable: true,
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let booleans = work
        .draft
        .globals
        .iter()
        .filter(|inst| inst.op() == Op::TypeBool)
        .filter_map(|inst| inst.id)
        .collect();
    Ok(retype_arguments(&mut work.draft, &booleans, &|emitter, boolean, parameter| {
        let (byte, zero) = (emitter.integer(8), emitter.constant(8, 0));
        (byte, emitter.value(Op::INotEqual, boolean, &[Id(parameter), Id(zero)]))
    }))
}
