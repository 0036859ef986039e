//! For drivers that read `printf`'s strings while they compile, so that each must be one literal.
//! A call that chooses its strings becomes one call for each choice.

use super::prelude::*;
use crate::spirv::analysis::origins::{Origins, has_computed_printf_string};
use crate::spirv::analysis::strings::{FORMAT, RELAXED_PRINTF, Strings};
use crate::spirv::edit::printf::Copier;

pub const PASS: Pass = Pass {
    name: "printf-choices",
    reason: "it reads printf's strings as it compiles, and dies on one that is chosen at run time",
    rewrite: "print in one branch for each literal that the string may be",
    ..Pass::new(run)
};

const MOST_COMBINATIONS: usize = 64;

/// The literals that one operand of a call may be.
struct Choice<'a> {
    operand: usize,
    literals: Vec<&'a Inst>,
}

fn run(work: &mut Work<'_>) -> Outcome {
    let draft = &mut work.draft;
    // Such a driver's only trouble is a format that could not be moved to constant memory.
    if work.facts.prints_chosen_strings && !draft.has_extension(RELAXED_PRINTF) {
        return Ok(false);
    }
    let Some(strings) = Strings::of(draft) else { return Ok(false) };
    let origins = Origins::new(draft, &strings);
    let mut functions = std::mem::take(&mut draft.functions);
    let mut copier = Copier::new(draft, &strings);
    let mut added: Vec<Function> = Vec::new();
    for inst in functions.iter_mut().flatten().filter(|inst| strings.is_printf(inst)) {
        if !origins.has_plain_strings(inst)
            && let Some(choices) = choices_of(inst, &strings, &origins)
        {
            if let Some(function) = copier.chooser(inst, &choices, work.original.address_bits()) {
                inst.opcode = Op::FunctionCall as u16;
                inst.operands.splice(..FORMAT, function[0].id.map(Id));
                added.push(function);
            }
            copier.emitter.code.clear();
        }
    }
    draft.functions = functions;
    if added.is_empty() {
        return Ok(false);
    }
    draft.functions.extend(added);
    if !has_computed_printf_string(draft) {
        draft.drop_extension(RELAXED_PRINTF);
    }
    draft.refresh_interfaces();
    Ok(true)
}

fn choices_of<'a>(printf: &Inst, strings: &Strings, origins: &Origins<'a>) -> Option<Vec<Choice<'a>>> {
    let formats = origins.literals(printf.word(FORMAT))?;
    let mut operands: Vec<usize> =
        formats.iter().flat_map(|format| strings.string_operands(format)).collect();
    operands.retain(|&operand| operand < printf.operands.len());
    operands.sort_unstable();
    operands.dedup();
    operands
        .into_iter()
        .map(|operand| Some(Choice { operand, literals: origins.literals(printf.word(operand))? }))
        .collect()
}

impl Copier<'_> {
    /// A function that takes the call's operands, finds by their addresses which literals they
    /// are, and prints with those.
    fn chooser(&mut self, printf: &Inst, choices: &[Choice<'_>], address_bits: u32) -> Option<Function> {
        let count = choices.iter().try_fold(1usize, |count, choice| count.checked_mul(choice.literals.len()));
        let count = count.filter(|&count| count <= MOST_COMBINATIONS)?;
        let values = (FORMAT..printf.operands.len())
            .map(|operand| self.strings.definitions.get(&printf.word(operand))?.ty);
        let (result_type, types) = (printf.ty?, values.collect::<Option<Vec<u32>>>()?);
        let (_, parameters) = self.emitter.begin_function(result_type, &types);
        let given: Vec<Operand> =
            printf.operands[..FORMAT].iter().copied().chain(parameters.into_iter().map(Id)).collect();

        for combination in 0..count {
            let (mut picks, mut rest) = (Vec::<(&Choice<'_>, &Inst)>::new(), combination);
            for choice in choices {
                picks.push((choice, choice.literals[rest % choice.literals.len()]));
                rest /= choice.literals.len();
            }
            // The last combination is what remains, so it needs no test.
            let next = self.emitter.draft.fresh_id();
            for (choice, literal) in
                picks.iter().filter(|(choice, _)| choice.literals.len() > 1 && combination + 1 < count)
            {
                let is_it = self.points_to(
                    given[choice.operand],
                    types[choice.operand - FORMAT],
                    literal,
                    address_bits,
                )?;
                let go_on = self.emitter.draft.fresh_id();
                self.emitter.statement(Op::BranchConditional, &[Id(is_it), Id(go_on), Id(next)]);
                self.emitter.code.push(Inst::label(go_on));
            }
            let mut operands = given.clone();
            for (choice, literal) in picks {
                operands[choice.operand] = Id(self.pointer_to_copy(literal, choice.operand == FORMAT)?);
            }
            let result = self.emitter.value(Op::ExtInst, result_type, &operands);
            self.emitter.statement(Op::ReturnValue, &[Id(result)]);
            if combination + 1 < count {
                self.emitter.code.push(Inst::label(next));
            }
        }
        Some(self.emitter.end_function())
    }

    fn points_to(
        &mut self,
        pointer: Operand,
        pointer_type: u32,
        literal: &Inst,
        address_bits: u32,
    ) -> Option<u32> {
        let (address, boolean) = (self.emitter.integer(address_bits), self.emitter.boolean());
        let mut known = literal.id?;
        if self.strings.definitions.get(&pointer_type)?.is_in(StorageClass::Generic) {
            let generic = self.emitter.pointer(StorageClass::Generic, self.strings.text_of(literal)?.ty?);
            known = self.emitter.value(Op::PtrCastToGeneric, generic, &[Id(known)]);
        }
        let addresses = [pointer, Id(known)]
            .map(|pointer| Id(self.emitter.value(Op::ConvertPtrToU, address, &[pointer])));
        Some(self.emitter.value(Op::IEqual, boolean, &addresses))
    }
}
