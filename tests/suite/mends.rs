//! What real modules hold and strict drivers refuse, and rewrites that once changed results.

use spvload::spirv::Spirv;
use spvload::unstable::program::with_every_quirk;
use spvload::{Arg, BuildMode, Cause, ErrorKind, Launch, Loader, Source};

use crate::launch::read_svm;
use crate::support::compile::{assembly, opencl_c};
use crate::support::{Rig, assert_has, files_in, in_child, layer, objection_to, on_each_driver};

const TYPES: &str = "%void = OpTypeVoid %uint = OpTypeInt 32 0 %ulong = OpTypeInt 64 0 %bool = OpTypeBool
    %v3 = OpTypeVector %ulong 3 %global = OpTypePointer CrossWorkgroup %uint %signature = OpTypeFunction %void %global
    %c0 = OpConstant %uint 0 %c1 = OpConstant %uint 1 %c7 = OpConstant %uint 7";
const BEGIN: &str =
    "%k = OpFunction %void None %signature %out = OpFunctionParameter %global %first = OpLabel";
const END: &str = "OpReturn OpFunctionEnd";

/// A module whose kernel "k" writes through `%out`.
fn module(capabilities: &str, annotations: &str, declarations: &str, body: &str) -> Vec<u8> {
    assembly(
        capabilities,
        &format!("OpEntryPoint Kernel %k \"k\" {annotations} {TYPES} {declarations} {BEGIN} {body} {END}"),
    )
}

fn every_way(rig: &Rig) -> [Rig; 3] {
    let sliced = || Loader::builder().build_mode(BuildMode::Kernel);
    [Loader::builder(), sliced(), sliced().quirks("all")].map(|builder| rig.with(builder))
}

/// Each is a quirk, a module that needs it, what its kernel stores, and what the quirk removes.
fn slips() -> Vec<(&'static str, Vec<u8>, u32, &'static str)> {
    let import =
        |name: &str, symbol: &str| format!("OpDecorate %{name} LinkageAttributes \"{symbol}\" Import");
    let store = "OpStore %out %c7";
    let mut newest = module("", "", "", store);
    newest[5] = 6;
    let built_in = module(
        "",
        &format!("OpDecorate %size BuiltIn GlobalSize {}", import("size", "__spirv_BuiltInGlobalSize")),
        "%constant = OpTypePointer UniformConstant %v3 %size = OpVariable %constant UniformConstant",
        "%all = OpLoad %v3 %size %x = OpCompositeExtract %ulong %all 0 %n = OpUConvert %uint %x OpStore %out %n",
    );
    let by_name = module(
        "",
        &format!("{} {}", import("size", "_Z14get_local_sizej"), import("barrier", "_Z7barrierj")),
        "%query = OpTypeFunction %ulong %uint %wait = OpTypeFunction %void %uint
        %size = OpFunction %ulong None %query %axis = OpFunctionParameter %uint OpFunctionEnd
        %barrier = OpFunction %void None %wait %flags = OpFunctionParameter %uint OpFunctionEnd",
        "%x = OpFunctionCall %ulong %size %c0 %none = OpFunctionCall %void %barrier %c1 %beyond = OpFunctionCall %ulong %size %c7
        %sum = OpIAdd %ulong %x %beyond %n = OpUConvert %uint %sum OpStore %out %n",
    );
    let fast = module(
        "OpCapability FPFastMathModeINTEL OpExtension \"SPV_INTEL_fp_fast_math_mode\"",
        "OpDecorate %sum FPFastMathMode AllowContractFastINTEL",
        "%float = OpTypeFloat 32 %half = OpConstant %float 1.5",
        "%sum = OpFAdd %float %half %half %n = OpConvertFToU %uint %sum OpStore %out %n",
    );
    let add = "%sum = OpIAdd %uint %c1 %c7 OpStore %out %sum";
    let late = "OpBranch %early %late = OpLabel OpStore %out %sum OpBranch %end
        %early = OpLabel %sum = OpIAdd %uint %c1 %c7 OpBranch %late %end = OpLabel";
    let twice = "OpDecorate %sum NoSignedWrap OpDecorate %sum NoSignedWrap";
    vec![
        ("built-in-inputs", built_in, 1, "UniformConstant\n"),
        ("work-item-imports", by_name, 2, "get_local_size"),
        ("hints", fast, 3, "fast_math"),
        ("version", newest, 7, "SPIR-V 1.6"),
        ("unused-capabilities", module("OpCapability Pipes OpCapability Float64", "", "", store), 7, "Pipes"),
        (
            "unreached-code",
            module("", "", "%used = OpVariable %global CrossWorkgroup %c1", store),
            7,
            "OpVariable",
        ),
        ("block-order", module("", "", "", late), 8, "\u{0}"),
        ("repeated-decorations", module("", twice, "", add), 8, "\u{0}"),
    ]
}

#[test]
#[ignore = "needs scripts/test --all"]
fn each_slip_is_mended_into_valid_spirv_that_computes_the_same() {
    on_each_driver("", |rig| {
        for (quirk, bytes, stored, removed) in slips() {
            let original = Spirv::parse(bytes.clone()).unwrap();
            let mended = with_every_quirk(&original).unwrap();
            assert!(original.disassemble().contains(removed) || objection_to(&original).is_some(), "{quirk}");
            assert!(!mended.disassemble().contains(removed), "{quirk}");
            assert_eq!(objection_to(&mended), None, "{quirk}");
            let rig = rig.with(Loader::builder().quirks(if rig.is_rusticl() { "" } else { "all" }));
            assert_eq!(rig.number(&rig.loader.load(bytes).unwrap(), "k"), stored, "{quirk}");
        }
    });
}

#[test]
#[ignore = "needs scripts/test --all"]
fn a_device_that_needs_no_mend_gets_the_bytes_unchanged() {
    in_child(&["intel"], &[], |_| {
        let rig = Rig::new(Loader::builder());
        for (quirk, bytes, ..) in slips() {
            let folder = tempfile::tempdir().unwrap();
            layer::set(&format!("dump={}", folder.path().display()));
            let _ = rig.loader.load(bytes.clone()).unwrap().build(&rig.device);
            assert_eq!(std::fs::read(&files_in(folder.path())[0]).unwrap(), bytes, "{quirk}");
        }
    });
}

#[test]
#[ignore = "needs scripts/test --all"]
fn a_64_bit_switch_before_its_selector_s_definition_survives() {
    let body = "OpBranch %define %choose = OpLabel OpSwitch %selector %end 4294967303 %hit
        %define = OpLabel %selector = OpIAdd %ulong %high %seven OpBranch %choose
        %hit = OpLabel OpStore %out %c7 OpBranch %end %end = OpLabel";
    let constants = "%high = OpConstant %ulong 4294967296 %seven = OpConstant %ulong 7";
    // The assembler could not tell the labels' width either, so the selector is put in afterwards.
    let bytes = module("", "", constants, &body.replace("OpSwitch %selector", "OpSwitch %high"));
    let mut words: Vec<u32> = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
    let [switch, add] =
        [6 << 16 | 251, 5 << 16 | 128].map(|first| words.iter().position(|&word| word == first).unwrap());
    words[switch + 1] = words[add + 2];
    let bytes: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
    on_each_driver("", |rig| {
        for rig in every_way(rig) {
            let linked = Source::bytes(crate::support::bytes("library")).link(bytes.clone());
            for source in [Source::bytes(bytes.clone()), linked] {
                assert_eq!(rig.number(&rig.loader.load(source).unwrap(), "k"), 7);
            }
        }
    });
}

#[test]
#[ignore = "needs scripts/test --all"]
fn two_functions_with_one_debug_name_stay_two() {
    let function = |name: &str, value: &str| {
        format!(
            "%{name} = OpFunction %uint DontInline %gives %{name}0 = OpLabel OpReturnValue {value} OpFunctionEnd"
        )
    };
    let bytes = module(
        "",
        "OpName %a \"helper\" OpName %b \"helper\"",
        &format!("%gives = OpTypeFunction %uint {} {}", function("a", "%c1"), function("b", "%c7")),
        "%x = OpFunctionCall %uint %a %y = OpFunctionCall %uint %b %sum = OpIAdd %uint %x %y OpStore %out %sum",
    );
    on_each_driver("", |rig| assert_eq!(rig.number(&rig.loader.load(bytes).unwrap(), "k"), 8));
}

/// As chipStar's compiler would give it. Both modules also have the variable `both`, each behind a pointer of its own.
fn from_chipstar(name: &str, start: u32, is_marked: bool) -> Vec<u8> {
    let marker = if is_marked { "constant uchar __chip_module_has_no_IGBAs = 1;" } else { "" };
    let source = format!(
        "{marker} global ulong __chip_var_{name}; static global ulong __chip_var_both; static global uint unnamed;
        kernel void __chip_var_info_{name}(global long *info) {{ info[0] = info[1] = 4, info[2] = 1; }}
        kernel void __chip_var_info_both(global long *info) {{ info[0] = info[1] = 4, info[2] = 1; }}
        kernel void __chip_var_bind_{name}(global void *at) {{ __chip_var_{name} = (ulong)at; }}
        kernel void __chip_var_bind_both(global void *at) {{ __chip_var_both = (ulong)at; }}
        kernel void __chip_var_init_all() {{ *(global uint *)__chip_var_{name} = *(global uint *)__chip_var_both = {start}; }}
        kernel void __chip_reset_non_symbols() {{ unnamed = {start}00; }}
        kernel void get_{name}(global uint *out) {{ out[0] = *(global uint *)__chip_var_{name} + unnamed++, out[1] = *(global uint *)__chip_var_both; }}"
    );
    opencl_c(&source, 19, "-O2")
}

#[test]
#[ignore = "needs scripts/test --all"]
fn linked_chipstar_modules_each_keep_their_helpers_and_share_the_marker_only_if_all_have_it() {
    on_each_driver("coarse", |rig| {
        for library_is_marked in [true, false] {
            let source =
                Source::bytes(from_chipstar("a", 11, true)).link(from_chipstar("b", 22, library_is_marked));
            let module = rig.loader.load(source).unwrap();
            let get = |name: &str| rig.run::<u32, 2>(&module.kernel(name).unwrap(), 1, &[]).unwrap();
            assert_eq!(module.spirv().unwrap().disassemble().contains("no_IGBAs"), library_is_marked);
            assert_eq!(module.kernels().unwrap().len(), 2);
            // With the marker nothing is declared, which the emulated GPU would not forgive.
            if !library_is_marked {
                assert_eq!([get("get_a"), get("get_b")], [[1111, 11], [2222, 11]]);
            }
        }
    });
}

const UNTYPED: &str = "SPV_KHR_untyped_pointers";

/// A variable "d" that holds 7, a kernel "k" that reads it, and a kernel "by_value" that takes a struct.
fn with_untyped_pointers() -> Vec<u8> {
    use rspirv::spirv::{Capability, Op};

    use crate::support::generate::{POINTER, UINT, VOID, Words, text};
    let [seven, global, private, variable, value, signature, k, by_value] = [10, 11, 12, 13, 14, 15, 20, 30];
    let mut words = Words::new(40);
    let memory_model = words.0.split_off(words.0.len() - 3);
    words
        .op(Op::Capability, &[Capability::UntypedPointersKHR as u32])
        .op(Op::Extension, &text(UNTYPED))
        .0
        .extend(memory_model);
    words.kernel(k, "k").kernel(by_value, "by_value");
    words
        .op(Op::Decorate, &[vec![variable, 41], text("d"), vec![0]].concat())
        .op(Op::Decorate, &[by_value + 2, 38, 2]);
    words.types().op(Op::Constant, &[UINT, seven, 7]);
    words.op(Op::TypeUntypedPointerKHR, &[global, 5]).op(Op::TypeUntypedPointerKHR, &[private, 7]);
    words.op(Op::TypeFunction, &[signature, VOID, POINTER, private]);
    words.op(Op::UntypedVariableKHR, &[global, variable, 5, UINT, seven]);
    words.begin(k).op(Op::Load, &[UINT, value, variable]).op(Op::Store, &[k + 1, value]).end();
    words
        .op(Op::Function, &[VOID, by_value, 0, signature])
        .op(Op::FunctionParameter, &[POINTER, by_value + 1]);
    words.op(Op::FunctionParameter, &[private, by_value + 2]).op(Op::Label, &[by_value + 3]).end().bytes()
}

#[test]
#[ignore = "needs scripts/test --all"]
fn untyped_variables_are_read_and_what_untyped_pointers_leave_unsaid_is_refused() {
    on_each_driver("", |rig| {
        for rig in every_way(rig) {
            let module = rig.loader.load(Source::bytes(with_untyped_pointers()).expose_variables()).unwrap();
            if rig.is_pocl() || rig.is_rusticl() {
                let refusal = module.build(&rig.device).unwrap_err();
                assert_eq!(refusal.diagnosis().unwrap().cause(), Cause::Refused);
                assert_eq!(layer::count("clCreateProgramWithIL"), 0);
                continue;
            }
            let variable = module.variable("d", &rig.device).unwrap();
            assert_eq!(
                (variable.size(), read_svm(&rig, variable.address()), rig.number(&module, "k")),
                (4, [7u32], 7)
            );
            assert_has(module.kernel("by_value").unwrap().attributes(&rig.device).unwrap_err(), UNTYPED);
        }
    });
}

#[test]
#[ignore = "needs scripts/test --all"]
fn variables_work_on_a_device_with_neither_variables_nor_pointers() {
    let plain = "global uint count = 5; global uchar odd = 2; global ulong wide[3] = {0, 0, 30};
        kernel void k(global uint *out) { *out = ++count + odd++ + wide[2]++; }";
    let pointing = "global uint count; global uint *global alias = &count; kernel void k(global uint *out) { *out = ++*alias; alias = out; }";
    on_each_driver("no-svm,no-variables", |rig| {
        let load = |source: &str| {
            rig.loader.load(Source::bytes(opencl_c(source, 19, "-O2")).expose_variables()).unwrap()
        };
        let module = load(plain);
        assert_eq!([0; 2].map(|_| rig.number(&module, "k")), [38, 41]);
        let wide = module.variable("wide", &rig.device).unwrap();
        assert_eq!(
            (wide.address(), wide.size(), wide.offset() % 8, wide.buffer().is_null()),
            (0, 24, 0, false)
        );
        module.reset_variables(&rig.device).unwrap();
        assert_eq!(rig.number(&module, "k"), 38);
        assert_eq!(module.cl_program(&rig.device).unwrap_err().kind(), ErrorKind::NotSupported);
        assert_has(
            rig.run::<u32, 1>(&load(pointing).kernel("k").unwrap(), 1, &[]).unwrap_err(),
            "holds an address",
        );
        assert_eq!(layer::count("clSVMAlloc"), 0);
    });
}

#[test]
#[ignore = "needs scripts/test --all"]
fn a_bool_argument_is_one_byte_on_every_driver() {
    let text = format!(
        "OpEntryPoint Kernel %k \"k\" {TYPES} %with_flag = OpTypeFunction %void %global %bool
        %k = OpFunction %void None %with_flag %out = OpFunctionParameter %global %flag = OpFunctionParameter %bool
        %first = OpLabel %n = OpSelect %uint %flag %c7 %c1 OpStore %out %n {END}"
    );
    on_each_driver("", |rig| {
        for rig in every_way(rig) {
            let (kernel, out) =
                (rig.loader.load(assembly("", &text)).unwrap().kernel("k").unwrap(), rig.buffer(&[0u32]));
            for (flag, stored) in [(true, 7), (false, 1)] {
                unsafe {
                    kernel.launch(&Launch::new(&rig.queue, [1]), &[Arg::buffer(&out), Arg::value(&flag)])
                }
                .unwrap();
                assert_eq!(rig.read(&out), [stored]);
            }
        }
    });
}
