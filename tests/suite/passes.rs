//! Each pass alone, without a driver: a few lines of assembly in, a snapshot out, and `spirv-val`
//! on the result. After a deliberate change, `INSTA_UPDATE=always` rewrites the snapshots.

use spvload::Quirk;
use spvload::spirv::Spirv;
use spvload::unstable::program::rewrite_alone;

use crate::support::compile::assembly;
use crate::support::objection_to;

/// A module with one kernel, `%k`, that takes `%out`.
#[derive(Default)]
struct Case {
    capabilities: &'static str,
    /// The kernel's name, if it is not "k".
    name: Option<&'static str>,
    annotations: &'static str,
    declarations: &'static str,
    /// The type of a second argument, `%second`.
    second: Option<&'static str>,
    body: &'static str,
    minor_version: u8,
}

impl Case {
    fn module(&self) -> Spirv<'static> {
        let Self { capabilities, annotations, declarations, body, .. } = self;
        let (name, second) = (self.name.unwrap_or("k"), self.second.unwrap_or(""));
        let parameter =
            self.second.map(|ty| format!("%second = OpFunctionParameter {ty}")).unwrap_or_default();
        let (types, functions) = declarations.split_once("FUNCTIONS").unwrap_or((declarations, ""));
        let text = format!(
            "OpEntryPoint Kernel %k \"{name}\" {annotations}
            %void = OpTypeVoid %uint = OpTypeInt 32 0 %global = OpTypePointer CrossWorkgroup %uint
            %c7 = OpConstant %uint 7 {types} %signature = OpTypeFunction %void %global {second} {functions}
            %k = OpFunction %void None %signature %out = OpFunctionParameter %global {parameter}
            %first = OpLabel {body} OpReturn OpFunctionEnd"
        );
        let mut bytes = assembly(capabilities, &text);
        bytes[5] = self.minor_version;
        Spirv::parse(bytes).unwrap()
    }
}

const VARIABLE: &str = "%v = OpVariable %global CrossWorkgroup %c7";
const HELPERS: &str = "%gives = OpTypeFunction %uint FUNCTIONS
    %a = OpFunction %uint DontInline %gives %a0 = OpLabel OpReturnValue %c7 OpFunctionEnd
    %b = OpFunction %uint None %gives %b0 = OpLabel OpReturnValue %c7 OpFunctionEnd";

fn case_for(pass: &str) -> Case {
    let plain = Case::default();
    match pass {
        "kernel-aliases" => Case { annotations: r#"OpName %a "k" OpDecorate %a LinkageAttributes "k" Export"#, declarations: HELPERS, ..plain },
        "link-once" => Case {
            capabilities: r#"OpExtension "SPV_KHR_linkonce_odr""#,
            annotations: r#"OpDecorate %a LinkageAttributes "a" LinkOnceODR"#,
            declarations: HELPERS,
            ..plain
        },
        "non-uniform-version" => Case { capabilities: "OpCapability !61", ..plain },
        "metadata-variables" => Case {
            annotations: r#"OpDecorate %v LinkageAttributes "__chip_module_has_no_IGBAs" Export"#,
            declarations: VARIABLE,
            ..plain
        },
        "printf-strings" => Case {
            capabilities: r#"OpCapability Int8 OpExtension "SPV_EXT_relaxed_printf_string_address_space" %cl = OpExtInstImport "OpenCL.std""#,
            annotations: "OpDecorate %format Constant",
            declarations: "%char = OpTypeInt 8 0 %c4 = OpConstant %uint 4 %text = OpTypeArray %char %c4
                %percent = OpConstant %char 37 %z = OpConstant %char 122 %u = OpConstant %char 117 %nul = OpConstant %char 0
                %letters = OpConstantComposite %text %percent %z %u %nul %place = OpTypePointer CrossWorkgroup %text
                %format = OpVariable %place CrossWorkgroup %letters",
            body: "%done = OpExtInst %uint %cl printf %format %c7",
            ..plain
        },
        "long-composites" => Case { capabilities: r#"OpExtension "SPV_INTEL_long_constant_composite""#, ..plain },
        "warps-in-step" => Case {
            annotations: r#"OpDecorate %a LinkageAttributes "__spvload_warps_of_32" Export"#,
            declarations: "%local = OpTypePointer Workgroup %uint %gives = OpTypeFunction %uint FUNCTIONS
                %a = OpFunction %uint None %gives %a0 = OpLabel OpReturnValue %c7 OpFunctionEnd",
            second: Some("%local"),
            ..plain
        },
        "access-attributes" => Case { annotations: "OpDecorate %out FuncParamAttr NoWrite OpDecorate %out FuncParamAttr NoAlias", ..plain },
        "subgroup-size" => Case { capabilities: "OpCapability !58", annotations: "OpExecutionMode %k !35 !32", minor_version: 1, ..plain },
        "plain-kernel-names" => Case { name: Some("_Z1kPj"), annotations: r#"OpName %k "_Z1kPj""#, ..plain },
        "path-kernel-names" => Case { name: Some("a/b"), ..plain },
        "repeated-names" => Case { annotations: r#"OpName %a "helper" OpName %b "helper""#, declarations: HELPERS, ..plain },
        "debug-info" => Case {
            capabilities: r#"%debug = OpExtInstImport "OpenCL.DebugInfo.100""#,
            declarations: "%nothing = OpExtInst %void %debug DebugInfoNone",
            body: "%none = OpExtInst %void %debug DebugNoScope OpStore %out %c7",
            ..plain
        },
        "block-order" => Case {
            declarations: "%private = OpTypePointer Function %uint",
            body: "OpBranch %early %late = OpLabel %stray = OpVariable %private Function OpStore %out %sum OpBranch %end
                %early = OpLabel %sum = OpIAdd %uint %c7 %c7 OpBranch %late %end = OpLabel",
            ..plain
        },
        "loop-merges" => Case { body: "OpBranch %head %head = OpLabel OpLoopMerge %end %head Unroll OpStore %out %c7 OpBranch %end %end = OpLabel", ..plain },
        "forward-pointers" => Case {
            declarations: "OpTypeForwardPointer %next CrossWorkgroup %node = OpTypeStruct %next
                %next = OpTypePointer CrossWorkgroup %node %twin = OpTypePointer CrossWorkgroup %node",
            second: Some("%twin"),
            ..plain
        },
        "repeated-decorations" => Case { annotations: "OpDecorate %out Alignment 4 OpDecorate %out Alignment 4", ..plain },
        "built-in-inputs" => Case {
            annotations: "OpDecorate %count BuiltIn WorkDim",
            declarations: "%constant = OpTypePointer UniformConstant %uint %count = OpVariable %constant UniformConstant",
            body: "%n = OpLoad %uint %count OpStore %out %n",
            ..plain
        },
        "sampler-variables" => Case {
            capabilities: "OpCapability LiteralSampler",
            declarations: "%sampler = OpTypeSampler %clamps = OpConstantSampler %sampler Clamp 0 Nearest
                %holder = OpTypePointer UniformConstant %sampler %holds = OpVariable %holder UniformConstant %clamps",
            body: "%loaded = OpLoad %sampler %holds",
            ..plain
        },
        "work-item-imports" => Case {
            annotations: r#"OpDecorate %dimensions LinkageAttributes "_Z12get_work_dimv" Import"#,
            declarations: "%gives = OpTypeFunction %uint FUNCTIONS %dimensions = OpFunction %uint None %gives OpFunctionEnd",
            body: "%n = OpFunctionCall %uint %dimensions OpStore %out %n",
            ..plain
        },
        "printf-import" => Case {
            capabilities: "OpCapability Int8",
            annotations: r#"OpDecorate %printf LinkageAttributes "printf" Import"#,
            declarations: "%char = OpTypeInt 8 0 %string = OpTypePointer UniformConstant %char %prints = OpTypeFunction %uint %string FUNCTIONS
                %printf = OpFunction %uint None %prints %format = OpFunctionParameter %string OpFunctionEnd",
            second: Some("%string"),
            body: "%done = OpFunctionCall %uint %printf %second",
            ..plain
        },
        "printf-choices" => Case {
            capabilities: r#"OpCapability Int8 %cl = OpExtInstImport "OpenCL.std""#,
            declarations: "%bool = OpTypeBool %char = OpTypeInt 8 0 %c2 = OpConstant %uint 2 %text = OpTypeArray %char %c2
                %y = OpConstant %char 121 %n = OpConstant %char 110 %nul = OpConstant %char 0 %place = OpTypePointer UniformConstant %text
                %ys = OpConstantComposite %text %y %nul %yes = OpVariable %place UniformConstant %ys
                %ns = OpConstantComposite %text %n %nul %no = OpVariable %place UniformConstant %ns",
            second: Some("%uint"),
            body: "%is7 = OpIEqual %bool %second %c7 %format = OpSelect %place %is7 %yes %no %done = OpExtInst %uint %cl printf %format",
            ..plain
        },
        "bool-arguments" => Case { declarations: "%bool = OpTypeBool", second: Some("%bool"), body: "%n = OpSelect %uint %second %c7 %c7", ..plain },
        "packed-arguments" => Case {
            capabilities: "OpCapability Int8",
            annotations: "OpDecorate %packed CPacked OpDecorate %second FuncParamAttr ByVal",
            declarations: "%char = OpTypeInt 8 0 %packed = OpTypeStruct %char %uint %copy = OpTypePointer Function %packed",
            second: Some("%copy"),
            body: "%all = OpLoad %packed %second",
            ..plain
        },
        "variable-table" => Case { declarations: VARIABLE, body: "%n = OpLoad %uint %v OpStore %out %n", ..plain },
        "unread-variables" => Case { declarations: VARIABLE, body: "OpStore %v %c7 OpStore %out %c7", ..plain },
        "unreached-code" => Case { declarations: VARIABLE, ..plain },
        "generic-pointers" => Case {
            capabilities: "OpCapability GenericPointer",
            declarations: "%bool = OpTypeBool %true = OpConstantTrue %bool %local = OpTypePointer Workgroup %uint %generic = OpTypePointer Generic %uint",
            second: Some("%local"),
            body: "%near = OpPtrCastToGeneric %generic %second %far = OpPtrCastToGeneric %generic %out
                %either = OpSelect %generic %true %near %far OpStore %either %c7",
            ..plain
        },
        "repeated-parents" => Case {
            body: "OpSwitch %c7 %end 1 %end %end = OpLabel %n = OpPhi %uint %c7 %first %c7 %first OpStore %out %n",
            ..plain
        },
        "string-variables" => Case {
            capabilities: "OpCapability Int8",
            declarations: "%char = OpTypeInt 8 0 %string = OpTypePointer UniformConstant %char %nul = OpConstant %char 0
                %empty = OpVariable %string UniformConstant %nul %holder = OpTypePointer CrossWorkgroup %string
                %holds = OpVariable %holder CrossWorkgroup %empty",
            body: "%text = OpLoad %string %holds %letter = OpLoad %char %text",
            ..plain
        },
        "printf-letters" | "printf-floats" => Case {
            capabilities: r#"OpCapability Int8 OpCapability Float64 %cl = OpExtInstImport "OpenCL.std""#,
            declarations: "%char = OpTypeInt 8 0 %c5 = OpConstant %uint 5 %text = OpTypeArray %char %c5
                %percent = OpConstant %char 37 %s = OpConstant %char 115 %f = OpConstant %char 102 %nul = OpConstant %char 0
                %letters = OpConstantComposite %text %percent %s %percent %f %nul %place = OpTypePointer UniformConstant %text
                %format = OpVariable %place UniformConstant %letters %string = OpTypePointer UniformConstant %char
                %float = OpTypeFloat 32 %double = OpTypeFloat 64",
            second: Some("%float"),
            body: "%start = OpBitcast %string %format %wide = OpFConvert %double %second %done = OpExtInst %uint %cl printf %start %out %wide",
            ..plain
        },
        "integer-widths" => Case {
            capabilities: r#"OpCapability !5844 OpExtension "SPV_INTEL_arbitrary_precision_integers""#,
            declarations: "%odd = OpTypeInt 33 0",
            body: "%wide = OpUConvert %odd %c7 %square = OpIMul %odd %wide %wide %n = OpUConvert %uint %square OpStore %out %n",
            ..plain
        },
        "narrow-atomics" => Case {
            capabilities: "OpCapability Int8",
            declarations: "%char = OpTypeInt 8 0 %byte = OpTypePointer CrossWorkgroup %char %one = OpConstant %char 1
                %device = OpConstant %uint 1 %relaxed = OpConstant %uint 0",
            second: Some("%byte"),
            body: "%old = OpAtomicIAdd %char %second %device %relaxed %one",
            ..plain
        },
        "demote-doubles" => Case {
            capabilities: "OpCapability Float64",
            declarations: "%float = OpTypeFloat 32 %double = OpTypeFloat 64 %half = OpConstant %double 0.5",
            second: Some("%float"),
            body: "%wide = OpFConvert %double %second %product = OpFMul %double %wide %half %n = OpConvertFToU %uint %product OpStore %out %n",
            ..plain
        },
        "local-warps" => Case {
            capabilities: "OpCapability !58 OpCapability !61 OpCapability !65",
            annotations: r#"OpExecutionMode %k !35 !32 OpDecorate %v LinkageAttributes "__hip_cuid_1" Export"#,
            declarations: "%v = OpVariable %global CrossWorkgroup %c7 %subgroup = OpConstant %uint 3",
            body: "%n = OpGroupNonUniformShuffle %uint %subgroup %c7 %c7 OpStore %out %n",
            minor_version: 3,
            ..plain
        },
        "early-returns" => Case {
            annotations: r#"OpDecorate %v LinkageAttributes "__hip_cuid_1" Export"#,
            declarations: "%v = OpVariable %global CrossWorkgroup %c7 %bool = OpTypeBool %group = OpConstant %uint 2 %fence = OpConstant %uint 272",
            body: "%ticket = OpAtomicIIncrement %uint %out %group %fence %is_late = OpUGreaterThan %bool %ticket %c7
                OpBranchConditional %is_late %end %wait %wait = OpLabel OpControlBarrier %group %group %fence OpBranch %end %end = OpLabel",
            ..plain
        },
        "local-in-callees" => Case {
            declarations: "%local = OpTypePointer Workgroup %uint %v = OpVariable %local Workgroup %gives = OpTypeFunction %uint FUNCTIONS
                %a = OpFunction %uint DontInline %gives %a0 = OpLabel %held = OpLoad %uint %v OpReturnValue %held OpFunctionEnd",
            body: "%n = OpFunctionCall %uint %a OpStore %out %n",
            ..plain
        },
        "inline-for-subgroups" => Case {
            capabilities: "OpCapability !58",
            annotations: r#"OpExecutionMode %k !35 !32 OpDecorate %v LinkageAttributes "__hip_cuid_1" Export"#,
            declarations: "%v = OpVariable %global CrossWorkgroup %c7 %gives = OpTypeFunction %uint FUNCTIONS
                %a = OpFunction %uint DontInline %gives %a0 = OpLabel OpReturnValue %c7 OpFunctionEnd",
            body: "%n = OpFunctionCall %uint %a",
            minor_version: 1,
            ..plain
        },
        "single-barriers" => Case {
            declarations: "%group = OpConstant %uint 2 %truth = OpTypeBool %takes = OpTypeFunction %uint %uint FUNCTIONS
                %a = OpFunction %uint None %takes %x = OpFunctionParameter %uint %a0 = OpLabel OpReturnValue %x OpFunctionEnd",
            body: "%is = OpIEqual %truth %c7 %group %early = OpFunctionCall %uint %a %c7
                OpControlBarrier %group %group %group %late = OpFunctionCall %uint %a %c7",
            ..plain
        },
        "integer-swaps" => Case {
            declarations: "%device = OpConstant %uint 1 %relaxed = OpConstant %uint 0",
            body: "%old = OpAtomicCompareExchange %uint %out %device %relaxed %relaxed %c7 %relaxed",
            ..plain
        },
        "arena-arguments" => Case { body: "OpStore %out %c7", ..plain },
        "inline-functions" => Case { declarations: HELPERS, body: "%n = OpFunctionCall %uint %a", ..plain },
        "hints" => Case {
            capabilities: r#"OpExtension "SPV_KHR_no_integer_wrap_decoration""#,
            annotations: "OpDecorate %sum NoSignedWrap",
            body: "%sum = OpIAdd %uint %c7 %c7",
            ..plain
        },
        "unused-capabilities" => Case { capabilities: "OpCapability Pipes OpCapability Float64", ..plain },
        "version" => Case { minor_version: 6, ..plain },
        "declarations" => Case { declarations: "%double = OpTypeFloat 64", ..plain },
        _ => panic!("the pass {pass} has no case here: add one"),
    }
}

fn passes() -> impl Iterator<Item = &'static str> {
    Quirk::all().iter().filter(|quirk| !quirk.rewrite().starts_with("nothing")).map(Quirk::name)
}

#[test]
fn each_pass_gives_its_snapshot_and_valid_spirv() {
    for pass in passes() {
        let before = case_for(pass).module();
        let after = rewrite_alone(&before, |name| name == pass).unwrap().expect(pass);
        assert_ne!(after.disassemble(), before.disassemble(), "{pass}");
        assert_eq!(objection_to(&after), None, "{pass}");
        insta::assert_snapshot!(pass, after.disassemble());
    }
}

#[test]
fn no_pass_changes_a_module_that_needs_none() {
    let before = Case { body: "OpStore %out %c7", ..Case::default() }.module();
    // On a device that needs this one, every kernel needs it.
    for pass in passes().filter(|&pass| pass != "arena-arguments") {
        if let Some(after) = rewrite_alone(&before, |name| name == pass).unwrap() {
            assert_eq!(after.disassemble(), before.disassemble(), "{pass}");
        }
    }
}

#[test]
fn a_pass_that_follows_references_skips_a_module_with_an_unknown_instruction() {
    let module = |body| Case { declarations: VARIABLE, body, ..Case::default() }.module();
    let is_rewritten =
        |body| rewrite_alone(&module(body), |name| name == "unreached-code").unwrap().is_some();
    assert_eq!([is_rewritten("OpNop"), is_rewritten("OpNop !0x0002FFF0 %v")], [true, false]);
}
