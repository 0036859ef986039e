//! The scanner, without a driver.

use std::fmt::Write;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rspirv::spirv::Op;
use spvload::spirv::{ArgumentKind, ScanError, Spirv};

use crate::support::generate::{self, FIRST_FREE, UINT, VOID, Words};
use crate::support::{Run, all_fixtures, assert_has, bytes, with_every_quirk};

fn layouts(module: &str, kernel: &str) -> Vec<(ArgumentKind, usize, usize)> {
    let module = Spirv::parse(bytes(module)).unwrap();
    let arguments = module.kernels()[module.kernel_index(kernel).unwrap()].arguments();
    arguments.iter().map(|argument| (argument.kind(), argument.size(), argument.alignment())).collect()
}

fn malformed(bytes: &[u8]) -> (usize, String) {
    match Spirv::parse(bytes).unwrap_err() {
        ScanError::Malformed { offset, cause, .. } => (offset, cause),
        other => panic!("{other}"),
    }
}

#[test]
fn argument_layouts_are_exact() {
    use ArgumentKind::{Image, Local, Pointer, Sampler, Value};
    assert_eq!(
        layouts("arguments", "structs"),
        [(Pointer, 8, 8), (Value, 24, 8), (Value, 5, 1), (Value, 16, 16)]
    );
    assert_eq!(layouts("basic32", "group_sum"), [(Pointer, 4, 4), (Pointer, 4, 4), (Local, 4, 4)]);
    assert_eq!(layouts("chip_arguments", "textured")[1..], [(Image, 8, 8), (Sampler, 8, 8)]);
    assert_eq!(layouts("unusual", "_Z4walk4Node"), [(Pointer, 8, 8), (Value, 16, 8)]);
}

#[test]
fn imports_come_with_their_call_chains() {
    let module = Spirv::parse(bytes("broken")).unwrap();
    let [import] = &module.unresolved()[..] else { panic!() };
    assert_eq!(
        import.chains().iter().map(|chain| chain.steps()).collect::<Vec<_>>(),
        [["k_bad", "_Z7advancef", "_Z4dampf"]]
    );
    assert_eq!(module.uses("_Z7advancef"), ["_Z4dampf"]);
    assert!(
        Spirv::parse(bytes("imports"))
            .unwrap()
            .unresolved()
            .iter()
            .any(|import| import.is_variable() && import.symbol() == "bias")
    );
}

#[test]
fn a_literal_that_equals_an_import_is_no_reference_to_it() {
    let mut words = Words::new(100);
    words.kernel(20, "k").import(16, "elsewhere").types().op(Op::Variable, &[generate::POINTER, 16, 5]);
    words.begin(20).op(Op::Load, &[UINT, 23, 21, 2, 16]);
    // The switch has two 64-bit cases. Misread as three 32-bit cases, it would seem to refer to the import.
    words.op(Op::Switch, &[23, 22, 1000, 0, 22, 16, 0, 22]).end();
    assert_eq!(Spirv::parse(words.bytes()).unwrap().unresolved()[0].chains(), []);
}

#[test]
fn every_truncation_is_refused_or_has_lost_nothing_that_is_named() {
    for (path, module) in all_fixtures().iter().filter(|(_, module)| !module.kernels().is_empty()) {
        let first_kernel =
            module.bytes().windows(6).position(|window| window[..2] == [15, 0] && window[4] == 6).unwrap();
        for length in first_kernel + 1..module.bytes().len() {
            assert!(Spirv::parse(&module.bytes()[..length]).is_err(), "{} cut to {length}", path.display());
        }
    }
}

#[test]
fn malformed_modules_are_refused_with_the_offset_and_cause() {
    let mut zero_count = Words::new(20);
    zero_count.0.extend([0, 1]);
    assert_eq!(malformed(&zero_count.bytes()), (56, "an instruction has a word count of zero".to_owned()));

    let unended = Words::new(20).types().begin(10).begin(13).end().bytes();
    assert_eq!(malformed(&unended), (112, "a function has no OpFunctionEnd".to_owned()));

    let (offset, cause) = malformed(&Words::new(20).kernel(10, "ghost").types().bytes());
    assert_eq!(offset, 56);
    assert_has(cause, "\"ghost\" has no function");

    assert_eq!(
        malformed(&generate::storing(&[("k", 1), ("k", 2)])),
        (72, "two kernels are named \"k\"".to_owned())
    );
}

#[test]
fn other_kinds_of_file_are_called_what_they_are() {
    let cases: [(&[u8], &str); 5] = [
        (&bytes("shader"), "Vulkan"),
        (b"; SPIR-V\nOpCapability Kernel", "assembly text"),
        (b"BC\xC0\xDE\x35\x14", "LLVM bitcode"),
        (b"", "empty"),
        (b"hello", "not SPIR-V"),
    ];
    for (input, what) in cases {
        assert_has(Spirv::parse(input).unwrap_err(), what);
    }
}

#[test]
fn byte_order_alignment_and_padding_make_no_difference() {
    let clean = bytes("basic");
    let swapped: Vec<u8> = clean.chunks(4).flat_map(|word| word.iter().rev().copied()).collect();
    let shifted = [&[9], &clean[..]].concat();
    for variant in [&swapped[..], &shifted[1..], &[&clean[..], &[0; 4099]].concat()] {
        assert_eq!(Spirv::parse(variant).unwrap().bytes(), clean);
    }
}

#[test]
fn an_unknown_instruction_is_stepped_over() {
    let mut words = Words::new(20);
    words.kernel(10, "k").types().begin(10).0.extend([3 << 16 | 0xFFF0, 1, 2]);
    let module = Spirv::parse(words.end().bytes()).unwrap();
    assert_eq!(module.kernels()[0].name(), "k");
    assert_has(module.disassemble(), "OpUnknown(65520) 1 2");
    assert_has(spvload::unstable::program::slices(&module).unwrap_err(), "unknown instruction");
}

/// Parses, slices, mends and links a module, on a stack so small that deep recursion would overflow it.
fn digest_on_a_small_stack(bytes: Vec<u8>) -> Spirv<'static> {
    let digest = move || {
        let module = Spirv::parse(bytes.clone()).unwrap();
        assert_eq!(spvload::unstable::program::slices(&module).unwrap().len(), 1);
        with_every_quirk(&module).unwrap();
        let _ = spvload::Loader::new()
            .unwrap()
            .load(spvload::Source::bytes(&bytes[..]).link(bytes).expose_variables());
        module
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(digest).unwrap().join().unwrap()
}

#[test]
fn deep_and_recursive_calls_need_no_stack() {
    let deep = digest_on_a_small_stack(generate::call_chain("k", 100_000, Some("bottom")));
    assert_eq!(deep.unresolved()[0].chains()[0].steps(), ["k", "…", "bottom"]);
    assert_eq!(digest_on_a_small_stack(generate::call_chain("k", 3, None)).unresolved(), []);
}

fn kernel_taking(mut words: Words, ty: u32) -> Vec<u8> {
    words.op(Op::TypeFunction, &[5, VOID, ty]).op(Op::Function, &[VOID, 6, 0, 5]);
    words.op(Op::FunctionParameter, &[ty, 7]).op(Op::Label, &[8]).end().bytes()
}

#[test]
fn deep_and_recursive_types_need_no_stack() {
    let mut deep = Words::new(200_000);
    deep.kernel(6, "k").types().op(Op::TypeStruct, &[FIRST_FREE, UINT]);
    for id in FIRST_FREE..FIRST_FREE + 100_000 {
        deep.op(Op::TypeStruct, &[id + 1, id, UINT]);
    }
    let deep = digest_on_a_small_stack(kernel_taking(deep, FIRST_FREE + 100_000));
    assert_eq!(deep.kernels()[0].arguments()[0].size(), 400_004);

    let mut recursive = Words::new(20);
    recursive.kernel(6, "k").types().op(Op::TypeStruct, &[FIRST_FREE, FIRST_FREE]);
    let recursive = digest_on_a_small_stack(kernel_taking(recursive, FIRST_FREE));
    assert_eq!(recursive.kernels()[0].arguments()[0].kind(), ArgumentKind::Opaque);
}

#[test]
fn an_id_bound_near_the_limit_costs_nothing() {
    let top = u32::MAX - 8;
    let module =
        digest_on_a_small_stack(Words::new(u32::MAX - 1).kernel(top, "k").types().begin(top).end().bytes());
    assert_eq!(module.kernels().len(), 1);
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(303), failure_persistence: None, ..Config::default() }
}

/// The kernels with their parameter counts, and the imports with the kernels that reach them.
type Facts = (Vec<(String, usize)>, Vec<(String, Vec<String>)>);

fn facts_by_scanner(bytes: &[u8]) -> Facts {
    let module = Spirv::parse(bytes).unwrap();
    let kernels = module.kernels().iter().map(|kernel| (kernel.name().to_owned(), kernel.arguments().len()));
    let reach = |import: &spvload::spirv::Import| {
        import.chains().iter().map(|chain| chain.kernel().to_owned()).collect()
    };
    let mut imports: Vec<_> =
        module.imports().iter().map(|import| (import.symbol().to_owned(), reach(import))).collect();
    imports.sort();
    (kernels.collect(), imports)
}

fn facts_by_rspirv(module: &rspirv::dr::Module) -> Facts {
    use rspirv::dr::Operand;
    let function = |id: u32| module.functions.iter().find(|function| function.def_id() == Some(id));
    let reaches = |start: u32, wanted: u32| {
        let mut found = vec![start];
        for next in 0.. {
            let Some(&id) = found.get(next) else { break };
            let code = function(id).into_iter().flat_map(|function| function.all_inst_iter());
            let code =
                code.chain(module.types_global_values.iter().filter(|global| global.result_id == Some(id)));
            for used in code.flat_map(|instruction| &instruction.operands).filter_map(Operand::id_ref_any) {
                found.extend((!found.contains(&used)).then_some(used));
            }
        }
        found.contains(&wanted)
    };
    let entries = || {
        module.entry_points.iter().map(|entry| {
            (entry.operands[2].unwrap_literal_string().to_owned(), entry.operands[1].unwrap_id_ref())
        })
    };
    let import = |annotation: &rspirv::dr::Instruction| match &annotation.operands[..] {
        [
            Operand::IdRef(id),
            _,
            Operand::LiteralString(name),
            Operand::LinkageType(rspirv::spirv::LinkageType::Import),
        ] if !name.starts_with("__spirv_BuiltIn") => Some((
            name.clone(),
            entries().filter(|&(_, start)| reaches(start, *id)).map(|(kernel, _)| kernel).collect(),
        )),
        _ => None,
    };
    let mut imports: Vec<_> = module.annotations.iter().filter_map(import).collect();
    imports.sort();
    (entries().map(|(name, id)| (name, function(id).unwrap().parameters.len())).collect(), imports)
}

#[test]
fn the_scanner_agrees_with_rspirv_on_the_fixtures() {
    let readable = all_fixtures()
        .into_iter()
        .filter_map(|(path, ours)| Some((path, rspirv::dr::load_bytes(ours.bytes()).ok()?, ours)));
    let compared = readable.inspect(|(path, theirs, ours)| {
        assert_eq!(facts_by_scanner(ours.bytes()), facts_by_rspirv(theirs), "{}", path.display())
    });
    assert!(compared.count() > 18);
}

#[derive(Clone, Debug)]
enum Type {
    Scalar(u32),
    Vector(u32, u32),
    Array(Box<Type>, u32),
    Struct(Vec<Type>, bool),
}

fn any_type() -> impl Strategy<Value = Type> {
    let bits = || prop::sample::select(vec![8, 16, 32, 64]);
    let vector = (bits(), prop::sample::select(vec![2, 3, 4, 8, 16]))
        .prop_map(|(bits, count)| Type::Vector(bits, count));
    prop_oneof![3 => bits().prop_map(Type::Scalar), 1 => vector].prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            1 => (inner.clone(), 1..5u32).prop_map(|(element, length)| Type::Array(Box::new(element), length)),
            3 => (prop::collection::vec(inner, 1..5), any::<bool>()).prop_map(|(members, packed)| Type::Struct(members, packed)),
        ]
    })
}

/// Declares a type in SPIR-V and as `t<id>` in C, and returns the id.
fn declare(ty: &Type, next: &mut u32, decorations: &mut Words, types: &mut Words, c: &mut String) -> u32 {
    let parts: Vec<u32> = match ty {
        Type::Scalar(_) => Vec::new(),
        Type::Vector(bits, _) => vec![declare(&Type::Scalar(*bits), next, decorations, types, c)],
        Type::Array(element, _) => vec![declare(element, next, decorations, types, c)],
        Type::Struct(members, _) => {
            members.iter().map(|member| declare(member, next, decorations, types, c)).collect()
        }
    };
    *next += 2;
    let id = *next;
    let declaration = match ty {
        Type::Scalar(bits) => {
            types.op(Op::TypeInt, &[id, *bits, 0]);
            format!("int{bits}_t t{id}")
        }
        Type::Vector(bits, count) => {
            types.op(Op::TypeVector, &[id, parts[0], *count]);
            let size = bits / 8 * count.next_power_of_two();
            format!("t{} t{id} __attribute__((vector_size({size}), aligned({size})))", parts[0])
        }
        Type::Array(_, length) => {
            types.op(Op::Constant, &[UINT, id + 1, *length]).op(Op::TypeArray, &[id, parts[0], id + 1]);
            format!("t{} t{id}[{length}]", parts[0])
        }
        Type::Struct(_, packed) => {
            types.op(Op::TypeStruct, &[&[id], &parts[..]].concat());
            if *packed {
                decorations.op(Op::Decorate, &[id, 10]);
            }
            let members: String = parts.iter().map(|part| format!("t{part} m{part};")).collect();
            format!("struct {} {{ {members} }} t{id}", if *packed { "__attribute__((packed))" } else { "" })
        }
    };
    writeln!(c, "typedef {declaration};").unwrap();
    id
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_scanner_agrees_with_rspirv_on_random_call_graphs(
        calls in prop::collection::vec(prop::collection::vec(0..12u32, 0..3), 8),
        kernels in prop::collection::btree_map("\\PC{1,9}", 4..12u32, 0..5),
    ) {
        let id = |function: u32| FIRST_FREE + 10 * function;
        let mut words = Words::new(id(12));
        kernels.iter().for_each(|(name, &function)| _ = words.kernel(id(function), name));
        (0..4).for_each(|function| _ = words.import(id(function), &format!("import{function}")));
        words.types();
        (0..4).for_each(|function| _ = words.declare(id(function)));
        for (function, callees) in (4..).zip(&calls) {
            words.begin(id(function));
            for (result, &callee) in (id(function) + 3..).zip(callees) {
                words.op(Op::FunctionCall, &[VOID, result, id(callee), id(function) + 1]);
            }
            words.end();
        }
        prop_assert_eq!(facts_by_scanner(&words.bytes()), facts_by_rspirv(&rspirv::dr::load_words(&words.0).unwrap()));
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn layouts_agree_with_the_c_compiler(batch in prop::collection::vec(any_type(), 40)) {
        let (mut c, mut next) = ("#include <stdint.h>\n".to_owned(), FIRST_FREE);
        for ty in &batch {
            let (mut module, mut types) = (Words::new(u32::MAX), Words(Vec::new()));
            let id = declare(ty, &mut next, module.kernel(6, "k"), types.types(), &mut c);
            module.0.extend(types.0);
            let argument = Spirv::parse(kernel_taking(module, id)).unwrap().kernels()[0].arguments()[0];
            let (size, alignment) = (argument.size(), argument.alignment());
            writeln!(c, "_Static_assert(sizeof(t{id}) == {size} && __alignof__(t{id}) == {alignment}, \"{ty:?}\");").unwrap();
        }
        let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        std::fs::write(&file, c).unwrap();
        Command::new("cc").arg("-fsyntax-only").arg(file.path()).exits(0);
    }
}
