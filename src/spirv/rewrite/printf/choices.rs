//! For drivers that read `printf`'s strings while they compile, so that each must be one literal.
//! A call that chooses its strings becomes one call for each choice.

use rspirv::spirv::{Op, StorageClass};

use super::origins::Origins;
use super::{Copier, FORMAT, RELAXED_PRINTF, Strings};
use crate::spirv::HashMap;
use crate::spirv::rewrite::draft::Operand::{Id, Literal};
use crate::spirv::rewrite::draft::{Draft, Function, Inst, Operand};
use crate::spirv::rewrite::emit::Emitter;

const MOST_COMBINATIONS: usize = 64;

/// The literals that one operand of a call may be.
struct Choice<'a> {
    operand: usize,
    literals: Vec<&'a Inst>,
}

impl Draft {
    pub(crate) fn spell_out_printf_strings(&mut self, address_bits: u32) -> bool {
        let Some(strings) = Strings::of(self) else { return false };
        let origins = Origins::new(self, &strings);
        let mut functions = std::mem::take(&mut self.functions);
        let mut copier =
            Copier { strings: &strings, emitter: Emitter::new(self), copies: HashMap::default() };
        let (mut added, mut changed): (Vec<Function>, bool) = (Vec::new(), false);
        for inst in functions.iter_mut().flatten().filter(|inst| strings.is_printf(inst)) {
            if !is_plain(inst, &strings, &origins)
                && let Some(choices) = choices_of(inst, &strings, &origins)
            {
                if let Some(function) = copier.chooser(inst, &choices, address_bits) {
                    inst.opcode = Op::FunctionCall as u16;
                    inst.operands.splice(..FORMAT, function[0].id.map(Id));
                    added.push(function);
                    changed = true;
                }
                copier.emitter.code.clear();
            }
        }
        functions.extend(added);
        self.functions = functions;
        if changed {
            if !self.has_computed_printf_string() {
                self.extensions.retain(|name| name != RELAXED_PRINTF.as_bytes());
            }
            self.refresh_interfaces();
        }
        changed
    }

    /// Whether a kernel reaches a `printf` whose format or `%s` argument is not one literal in constant memory.
    pub(in crate::spirv::rewrite) fn has_computed_printf_string(&self) -> bool {
        let Some(strings) = Strings::of(self) else { return false };
        let (origins, reached) = (Origins::new(self, &strings), self.reached([]));
        let functions =
            self.functions.iter().filter(|function| function[0].id.is_some_and(|id| reached.contains(&id)));
        functions.flatten().any(|inst| strings.is_printf(inst) && !is_plain(inst, &strings, &origins))
    }
}

/// The operands that are strings under this format: itself, and those that `%s` takes.
fn string_operands(format: &Inst, strings: &Strings) -> Vec<usize> {
    let text = strings.text_of(format).and_then(|text| strings.bytes_of(text)).unwrap_or_default();
    let mut bytes = text.into_iter().take_while(|&byte| byte != 0);
    let (mut operands, mut next) = (vec![FORMAT], FORMAT + 1);
    while bytes.any(|byte| byte == b'%') {
        match bytes.find(|byte| b"%cdieEfFgGaAosuxXp".contains(byte)) {
            Some(b'%') | None => continue,
            Some(b's') => operands.push(next),
            Some(_) => {}
        }
        next += 1;
    }
    operands
}

fn is_plain(printf: &Inst, strings: &Strings, origins: &Origins<'_>) -> bool {
    let literal = |operand: usize| {
        let variable = strings.definitions.get(&origins.uncast(printf.word(operand)))?;
        (variable.is_in(StorageClass::UniformConstant) && strings.text_of(variable).is_some())
            .then_some(variable)
    };
    let Some(format) = literal(FORMAT) else { return false };
    string_operands(format, strings)
        .into_iter()
        .all(|operand| operand >= printf.operands.len() || literal(operand).is_some())
}

fn choices_of<'a>(printf: &Inst, strings: &Strings, origins: &Origins<'a>) -> Option<Vec<Choice<'a>>> {
    let formats = origins.literals(printf.word(FORMAT))?;
    let mut operands: Vec<usize> =
        formats.iter().flat_map(|format| string_operands(format, strings)).collect();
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
        let signature = self.emitter.signature([result_type].into_iter().chain(types.iter().copied()));
        self.emitter.value(Op::Function, result_type, &[Literal(0), Id(signature)]);
        let mut given: Vec<Operand> = printf.operands[..FORMAT].to_vec();
        given.extend(types.iter().map(|&ty| Id(self.emitter.value(Op::FunctionParameter, ty, &[]))));
        self.emitter.first_block();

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
        self.emitter.statement(Op::FunctionEnd, &[]);
        Some(self.emitter.take_code())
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
