//! The rewrites that mend what translators produce and strict drivers refuse, and modules that are
//! easy for a rewrite to get wrong.

use spvload::opencl3::memory::{
    CL_MEM_COPY_HOST_PTR, CL_MEM_OBJECT_IMAGE2D, CL_MEM_READ_ONLY, CL_RGBA, CL_UNSIGNED_INT32, Image,
};
use spvload::opencl3::types::{cl_image_desc, cl_image_format};
use spvload::spirv::Spirv;
use spvload::{Arg, BuildMode, Cause, ErrorKind, Launch, Loader, Source};

use crate::launch::read_svm;
use crate::support::compile::assembly;
use crate::support::{
    Rig, assert_has, files_in, fixture, in_child, layer, objection_to, on_each_driver, with_every_quirk,
};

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

/// Loaders that build whole, kernel by kernel, and kernel by kernel with every quirk on.
fn every_way(rig: &Rig) -> [Rig; 3] {
    let sliced = || Loader::builder().build_mode(BuildMode::Kernel);
    [Loader::builder(), sliced(), sliced().quirks("all")].map(|builder| rig.with(builder))
}

/// A module with a flaw that one quirk mends.
struct Flawed {
    quirk: &'static str,
    bytes: Vec<u8>,
    /// What its kernel stores.
    stored: u32,
    /// Whether a disassembled module has the flaw.
    has_flaw: fn(&str) -> bool,
}

fn flawed_modules() -> Vec<Flawed> {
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
    let twice = "OpDecorate %out Alignment 4 OpDecorate %out Alignment 4";
    let unused = module("OpCapability Pipes OpCapability Float64", "", "", store);
    let unreached = module("", "", "%used = OpVariable %global CrossWorkgroup %c1", store);
    let flawed = |quirk, bytes, stored, has_flaw: fn(&str) -> bool| Flawed { quirk, bytes, stored, has_flaw };
    vec![
        flawed("built-in-inputs", built_in, 1, |text| text.contains("UniformConstant\n")),
        flawed("work-item-imports", by_name, 2, |text| text.contains("get_local_size")),
        flawed("hints", fast, 3, |text| text.contains("fast_math")),
        flawed("version", newest, 7, |text| text.contains("SPIR-V 1.6")),
        flawed("unused-capabilities", unused, 7, |text| text.contains("Pipes")),
        flawed("unreached-code", unreached, 7, |text| text.contains("OpVariable")),
        flawed("block-order", module("", "", "", late), 8, |text| {
            text.find("OpStore").unwrap() < text.find("OpIAdd").unwrap()
        }),
        flawed("repeated-decorations", module("", twice, "", add), 8, |text| {
            text.matches("Alignment").count() > 1
        }),
    ]
}

#[test]
fn each_flaw_is_mended_into_valid_spirv_that_computes_the_same() {
    on_each_driver("", |rig| {
        for Flawed { quirk, bytes, stored, has_flaw } in flawed_modules() {
            let original = Spirv::parse(bytes.clone()).unwrap();
            let mended = with_every_quirk(&original).unwrap();
            assert!(has_flaw(&original.disassemble()), "{quirk}");
            assert!(!has_flaw(&mended.disassemble()), "{quirk}");
            assert_eq!(objection_to(&mended), None, "{quirk}");
            let rig = rig.with(Loader::builder().quirks(if rig.is_rusticl() { "" } else { "all" }));
            assert_eq!(rig.number(&rig.loader.load(bytes).unwrap(), "k"), stored, "{quirk}");
        }
    });
}

/// Builds a module, and returns the bytes that the driver was given, whether it accepted them or not.
fn given_to_the_driver(rig: &Rig, bytes: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    layer::set(&format!("dump={}", folder.path().display()));
    let _ = rig.loader.load(bytes.to_vec()).unwrap().build(&rig.device);
    layer::set("");
    std::fs::read(&files_in(folder.path())[0]).unwrap()
}

#[test]
fn on_intel_a_flaw_is_mended_by_its_own_quirk_and_otherwise_reaches_the_driver_unchanged() {
    in_child(&["intel"], &[], |_| {
        let rig = Rig::new(Loader::builder());
        for Flawed { quirk, bytes, has_flaw, .. } in flawed_modules() {
            assert_eq!(given_to_the_driver(&rig, &bytes), bytes, "{quirk}");
            let mended = given_to_the_driver(&rig.with(Loader::builder().quirks(quirk)), &bytes);
            assert!(!has_flaw(&Spirv::parse(mended).unwrap().disassemble()), "{quirk}");
        }
    });
}

/// The kernel "k" reads one texel beyond the end of an image with each of two samplers, and stores
/// both results. As in an older translator's output, it loads each sampler from a variable.
fn with_sampler_variables() -> Vec<u8> {
    let variable = |mode: &str| {
        format!(
            "%{mode} = OpConstantSampler %sampler {mode} 0 Nearest
            %holds{mode} = OpVariable %holder UniformConstant %{mode}"
        )
    };
    let read = |mode: &str, to: &str| {
        format!(
            "%loaded{mode} = OpLoad %sampler %holds{mode} %both{mode} = OpSampledImage %sampled %picture %loaded{mode}
            %texel{mode} = OpImageSampleExplicitLod %texel %both{mode} %beyond Lod %level
            %red{mode} = OpCompositeExtract %uint %texel{mode} 0 OpStore {to} %red{mode}"
        )
    };
    let text = format!(
        "OpEntryPoint Kernel %k \"k\" {TYPES}
        %image = OpTypeImage %void 2D 0 0 0 0 Unknown ReadOnly %sampler = OpTypeSampler %sampled = OpTypeSampledImage %image
        %holder = OpTypePointer UniformConstant %sampler %with_image = OpTypeFunction %void %global %image
        %texel = OpTypeVector %uint 4 %place = OpTypeVector %uint 2 %beyond = OpConstantComposite %place %c7 %c0
        %float = OpTypeFloat 32 %level = OpConstant %float 0 {} {}
        %k = OpFunction %void None %with_image %out = OpFunctionParameter %global %picture = OpFunctionParameter %image
        %first = OpLabel %next = OpInBoundsPtrAccessChain %global %out %c1 {} {} {END}",
        variable("ClampToEdge"),
        variable("Clamp"),
        read("ClampToEdge", "%out"),
        read("Clamp", "%next"),
    );
    assembly("OpCapability ImageBasic OpCapability LiteralSampler", &text)
}

/// An image of one row, with these values in the red channel.
fn row_of(rig: &Rig, reds: [u32; 2]) -> Image {
    let mut texels = reds.map(|red| [red, 0, 0, 0]);
    let format = cl_image_format { image_channel_order: CL_RGBA, image_channel_data_type: CL_UNSIGNED_INT32 };
    let shape = cl_image_desc {
        image_type: CL_MEM_OBJECT_IMAGE2D,
        image_width: texels.len(),
        image_height: 1,
        ..unsafe { std::mem::zeroed() }
    };
    let flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
    unsafe { Image::create(&rig.context, flags, &format, &shape, texels.as_mut_ptr().cast()) }.unwrap()
}

#[test]
fn samplers_that_were_kept_in_variables_keep_their_addressing_modes() {
    on_each_driver("", |rig| {
        // Rusticl gets the quirk without asking.
        let rig = rig.with(Loader::builder().quirks(if rig.is_rusticl() { "" } else { "sampler-variables" }));
        let bytes = with_sampler_variables();
        let mended = Spirv::parse(given_to_the_driver(&rig, &bytes)).unwrap();
        assert_has(Spirv::parse(&bytes).unwrap().disassemble(), "OpVariable");
        assert!(!mended.disassemble().contains("OpVariable"), "{}", mended.disassemble());
        assert_eq!(objection_to(&mended), None);

        let kernel = rig.loader.load(bytes).unwrap().kernel("k").unwrap();
        // Beyond the end, ClampToEdge gives the last texel and Clamp gives the border, which is zero.
        assert_eq!(rig.run::<u32, 2>(&kernel, 1, &[Arg::buffer(&row_of(&rig, [11, 22]))]).unwrap(), [22, 0]);
    });
}

#[test]
fn a_64_bit_switch_before_its_selector_s_definition_survives() {
    let body = "OpBranch %define %choose = OpLabel OpSwitch %selector %end 4294967303 %hit
        %define = OpLabel %selector = OpIAdd %ulong %high %seven OpBranch %choose
        %hit = OpLabel OpStore %out %c7 OpBranch %end %end = OpLabel";
    let constants = "%high = OpConstant %ulong 4294967296 %seven = OpConstant %ulong 7";
    // The width of a case's value comes from the selector's type, which the assembler has not seen
    // yet. So assemble with a constant as the selector, and then patch the real one in.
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
fn generic_pointers_step_backwards_and_stay_null_in_every_kind_of_memory() {
    let function = |name: &str, body: &str| {
        format!(
            "%{name} = OpFunction %uint DontInline %takes %{name}p = OpFunctionParameter %generic %{name}0 = OpLabel {body} OpReturnValue %{name}r OpFunctionEnd"
        )
    };
    let before = function(
        "before",
        "%back = OpPtrAccessChain %generic %beforep %minus1 %beforer = OpLoad %uint %back",
    );
    let is_null = function(
        "null",
        "%bits = OpConvertPtrToU %ulong %nullp %zero = OpIEqual %bool %bits %l0 %nullr = OpSelect %uint %zero %c1 %c0",
    );
    let declarations = format!(
        "%minus1 = OpConstant %ulong 18446744073709551615 %l0 = OpConstant %ulong 0 %l1 = OpConstant %ulong 1 %c10 = OpConstant %uint 10
        %generic = OpTypePointer Generic %uint %local = OpTypePointer Workgroup %uint %private = OpTypePointer Function %uint
        %nolocal = OpConstantNull %local %noprivate = OpConstantNull %private %noglobal = OpConstantNull %global
        %inlocal = OpVariable %local Workgroup %takes = OpTypeFunction %uint %generic {before} {is_null}"
    );
    // For each kind of memory, the sum gains a digit: the 7 that is stored there, plus 1 for its null pointer.
    let mut body = "%inprivate = OpVariable %private Function %inglobal = OpCopyObject %global %out %given = OpLoad %uint %out %never = OpIEqual %bool %given %c7 %sum0 = OpCopyObject %uint %c0".to_owned();
    for (at, kind) in ["local", "private", "global"].into_iter().enumerate() {
        body += &format!(
            " OpStore %in{kind} %c7 %start{at} = OpPtrCastToGeneric %generic %in{kind} %end{at} = OpPtrAccessChain %generic %start{at} %l1
            %seven{at} = OpFunctionCall %uint %before %end{at} %maybe{at} = OpSelect %{kind} %never %in{kind} %no{kind}
            %cast{at} = OpPtrCastToGeneric %generic %maybe{at} %one{at} = OpFunctionCall %uint %null %cast{at}
            %digit{at} = OpIAdd %uint %seven{at} %one{at} %shifted{at} = OpIMul %uint %sum{at} %c10 %sum{} = OpIAdd %uint %shifted{at} %digit{at}",
            at + 1
        );
    }
    let bytes = module("OpCapability GenericPointer", "", &declarations, &(body + " OpStore %out %sum3"));
    on_each_driver("", |rig| {
        let rig = rig.with(Loader::builder().quirks("generic-pointers"));
        assert_eq!(rig.number(&rig.loader.load(bytes).unwrap(), "k"), 888);
    });
}

#[test]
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

#[test]
fn linked_chipstar_modules_each_keep_their_helpers_and_share_the_marker_only_if_all_have_it() {
    on_each_driver("coarse", |rig| {
        for library_is_marked in [true, false] {
            let unit = |name: &str| Source::file(fixture(&format!("variables/chip_unit_{name}")));
            let source = unit("a_marked").link(unit(if library_is_marked { "b_marked" } else { "b" }));
            let module = rig.loader.load(source).unwrap();
            let get = |name: &str| rig.run::<u32, 2>(&module.kernel(name).unwrap(), 1, &[]).unwrap();
            assert_eq!(module.spirv().unwrap().disassemble().contains("no_IGBAs"), library_is_marked);
            assert_eq!(module.kernels().unwrap().len(), 2);
            // With the marker, the loader declares no memory to the driver. These kernels do reach
            // variables indirectly, so the emulated GPU would fault on them.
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
fn variables_work_on_a_device_with_neither_variables_nor_pointers() {
    on_each_driver("no-svm,no-variables", |rig| {
        let load = |name: &str| rig.loader.load(Source::file(fixture(name)).expose_variables()).unwrap();
        let module = load("variables/numbers");
        assert_eq!([0; 2].map(|_| rig.number(&module, "k")), [38, 41]);
        let wide = module.variable("wide", &rig.device).unwrap();
        assert_eq!(
            (wide.address(), wide.size(), wide.offset() % 8, wide.buffer().is_null()),
            (0, 24, 0, false)
        );
        module.reset_variables(&rig.device).unwrap();
        assert_eq!(rig.number(&module, "k"), 38);
        assert_eq!(module.cl_program(&rig.device).unwrap_err().kind(), ErrorKind::NotSupported);
        assert_eq!(rig.number(&load("variables/address"), "k"), 1);
        assert_eq!(layer::count("clSVMAlloc"), 0);
    });
}

#[test]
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
