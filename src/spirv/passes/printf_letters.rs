//! Prints a `%s` argument that is no literal one letter at a time, for drivers that read `printf`'s
//! strings while they compile. Such a call becomes several, so another thread's may come in between.

use super::prelude::*;
use crate::spirv::analysis::origins::Origins;
use crate::spirv::analysis::strings::{CONVERSIONS, FORMAT, Strings};

pub const PASS: Pass = Pass {
    name: "printf-letters",
    reason: "it dies on a %s argument that is not a literal",
    rewrite: "print such a string one letter at a time",
    ..Pass::new(run)
};

/// A part of a format: what goes to one call of `printf`, or one string to be spelled out.
enum Piece {
    Text(Vec<u8>, Vec<u32>),
    Letters(u32),
}

fn run(work: &mut Work<'_>) -> Outcome {
    let draft = &mut work.draft;
    let Some(strings) = Strings::of(draft) else { return Ok(false) };
    let (types, origins) = (draft.types(), Origins::new(draft, &strings));
    let mut functions = std::mem::take(&mut draft.functions);
    let (mut emitter, mut spellers) = (Emitter::new(draft), Vec::<(u32, Function)>::new());
    for function in &mut functions {
        for inst in std::mem::take(function) {
            let Some(pieces) = pieces_of(&inst, &strings, &origins) else {
                function.push(inst);
                continue;
            };
            let (word, mut status) = (emitter.integer(32), emitter.constant(32, 0));
            for piece in pieces {
                let own = match piece {
                    Piece::Text(format, arguments) => print(&mut emitter, &format, &arguments),
                    Piece::Letters(pointer) => {
                        let Some(ty) = types.type_of(pointer).and_then(|ty| types.declaration(ty)) else {
                            continue;
                        };
                        let speller = speller_for(&mut emitter, ty, &mut spellers);
                        emitter.compute(Op::FunctionCall, word, [speller, pointer])
                    }
                };
                status = emitter.compute(Op::BitwiseOr, word, [status, own]);
            }
            function.extend(emitter.take_code());
            function.push(Inst { opcode: Op::CopyObject as u16, operands: vec![Id(status)], ..inst });
        }
    }
    let changed = !spellers.is_empty();
    draft.functions = functions.into_iter().chain(spellers.into_iter().map(|(_, code)| code)).collect();
    if changed {
        draft.refresh_interfaces();
    }
    Ok(changed)
}

/// There are none if the call needs no change, or has a width or a precision on such a string.
fn pieces_of(printf: &Inst, strings: &Strings, origins: &Origins<'_>) -> Option<Vec<Piece>> {
    if !strings.is_printf(printf) || origins.has_plain_strings(printf) {
        return None;
    }
    let literal = |pointer: u32| {
        let variable = strings
            .definitions
            .get(&origins.uncast(pointer))
            .filter(|found| found.is_in(StorageClass::UniformConstant))?;
        strings.bytes_of(strings.text_of(variable)?)
    };
    let format = literal(printf.word(FORMAT))?;
    let mut given = printf.operands.iter().skip(FORMAT + 1).map(|operand| operand.word());
    let (mut pieces, mut text, mut arguments) = (Vec::<Piece>::new(), Vec::<u8>::new(), Vec::<u32>::new());
    let mut bytes = format.into_iter().take_while(|&byte| byte != 0);
    while let Some(byte) = bytes.next() {
        let start = text.len();
        text.push(byte);
        if byte != b'%'
            || bytes.by_ref().inspect(|&byte| text.push(byte)).find(|byte| CONVERSIONS.contains(byte))?
                == b'%'
        {
            continue;
        }
        let argument = given.next()?;
        if !text.ends_with(b"s") || literal(argument).is_some() {
            arguments.push(argument);
        } else if text.split_off(start) == b"%s" {
            pieces.extend([
                Piece::Text(std::mem::take(&mut text), std::mem::take(&mut arguments)),
                Piece::Letters(argument),
            ]);
        } else {
            return None;
        }
    }
    pieces.push(Piece::Text(text, arguments));
    pieces.retain(|piece| !matches!(piece, Piece::Text(text, _) if text.is_empty()));
    Some(pieces)
}

fn print(emitter: &mut Emitter<'_>, format: &[u8], arguments: &[u32]) -> u32 {
    let (byte, word, zero) = (emitter.integer(8), emitter.integer(32), emitter.constant(32, 0));
    let letters: Vec<Operand> =
        format.iter().chain(&[0]).map(|&letter| Id(emitter.constant(8, letter.into()))).collect();
    let array = emitter.array(byte, letters.len());
    let text = emitter.declare(Inst { ty: Some(array), ..Inst::new(Op::ConstantComposite, letters) });
    let variable = emitter.variable(StorageClass::UniformConstant, array, Some(text));
    emitter.draft.decorate(variable, Decoration::Constant, []);
    let pointer = emitter.pointer(StorageClass::UniformConstant, byte);
    let start = emitter.compute(Op::InBoundsPtrAccessChain, pointer, [variable, zero, zero]);
    emitter.opencl(OpenclStd100Op::printf, word, &[&[start], arguments].concat())
}

/// The function that prints what a pointer of this type leads to. It is added to `spellers` if it is new.
fn speller_for(emitter: &mut Emitter<'_>, pointer: &Inst, spellers: &mut Vec<(u32, Function)>) -> u32 {
    let ty = pointer.id.unwrap_or(0);
    if let Some((_, known)) = spellers.iter().find(|(known, _)| *known == ty) {
        return function_id(known);
    }
    let callers_code = emitter.take_code();
    let (byte, word, boolean) = (emitter.integer(8), emitter.integer(32), emitter.boolean());
    let to_bytes = emitter.declare(Inst::new(Op::TypePointer, [Literal(pointer.get(Storage)), Id(byte)]));
    let ([zero, one], [test, body, done, next, status]) =
        ([0, 1].map(|number| emitter.constant(32, number)), emitter.fresh_ids());
    let (id, parameters) = emitter.begin_function(word, &[ty]);
    let first = emitter.code.last().and_then(|label| label.id).unwrap_or(0);
    let start = emitter.compute(Op::Bitcast, to_bytes, [parameters[0]]);
    emitter.go_on_in(test);
    let index = emitter.compute(Op::Phi, word, [zero, first, next, body]);
    let so_far = emitter.compute(Op::Phi, word, [zero, first, status, body]);
    let place = emitter.compute(Op::InBoundsPtrAccessChain, to_bytes, [start, index]);
    let letter = emitter.compute(Op::Load, byte, [place]);
    let letter = emitter.compute(Op::UConvert, word, [letter]);
    let goes_on = emitter.compute(Op::INotEqual, boolean, [letter, zero]);
    emitter.branch_if(goes_on, body, done);
    let own = print(emitter, b"%c", &[letter]);
    emitter.code.extend([
        Inst::value(Op::BitwiseOr, word, status, [Id(so_far), Id(own)]),
        Inst::value(Op::IAdd, word, next, [Id(index), Id(one)]),
        Inst::new(Op::Branch, [Id(test)]),
        Inst::label(done),
        Inst::new(Op::ReturnValue, [Id(so_far)]),
    ]);
    spellers.push((ty, emitter.end_function()));
    emitter.code = callers_code;
    id
}
