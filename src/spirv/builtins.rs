//! The names that drivers supply. This predicts and explains; only a driver decides.

/// Prefixes reserved to compilers, whether or not the name is mangled.
const RESERVED_PREFIXES: &[&str] = &[
    "__spirv_",
    "llvm.",
    "llvm_",
    "__builtin_",
    "__imf_",
    "__read_pipe",
    "__write_pipe",
    "__reserve_",
    "__commit_",
    "__get_pipe_",
    "__enqueue_kernel",
    "__get_kernel_",
    "__work_group_",
    "__sub_group_",
];

const UNMANGLED: &[&str] =
    &["printf", "__to_global", "__to_local", "__to_private", "__translate_sampler_initializer"];

/// Families of overloaded OpenCL C functions.
const FAMILIES: &[&str] = &[
    "intel_",
    "arm_dot",
    "arm_get_core_id",
    "arm_matrix_multiply",
    "amd_",
    "qcom_",
    "img_bit_interleave",
    "img_dot_interleaved",
    "img_matmul_",
    "img_swap_",
    "sub_group_",
    "work_group_",
    "get_sub_group_",
    "async_work_group_",
    "dot_4x8packed_",
    "dot_acc_sat",
    "bitfield_",
    "clock_read_",
    "ndrange_",
];

const IMAGE_FAMILIES: &[&str] = &["get_image_", "read_image", "write_image"];

const TAKING_A_POINTER: &[&str] = &["atom", "prefetch", "printf", "get_fence", "to_"];

const FUNCTIONS: &str = "\
    get_work_dim get_global_size get_global_id get_local_size get_enqueued_local_size get_local_id \
    get_num_groups get_group_id get_global_offset get_global_linear_id get_local_linear_id \
    get_max_sub_group_size get_num_sub_groups get_enqueued_num_sub_groups \
    acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt ceil copysign cos cosh \
    cospi erfc erf exp exp2 exp10 expm1 fabs fdim floor fma fmax fmin fmod fract frexp hypot ilogb \
    ldexp lgamma lgamma_r log log2 log10 log1p logb mad maxmag minmag modf nan nextafter pow pown \
    powr remainder remquo rint rootn round rsqrt sin sincos sinh sinpi sqrt tan tanh tanpi tgamma \
    trunc abs abs_diff add_sat hadd rhadd clamp clz ctz mad_hi mad_sat max min mul_hi rotate sub_sat \
    upsample popcount mad24 mul24 bit_reverse degrees mix radians step smoothstep sign cross dot \
    distance length normalize fast_distance fast_length fast_normalize isequal isnotequal isgreater \
    isgreaterequal isless islessequal islessgreater isfinite isinf isnan isnormal isordered \
    isunordered signbit any all bitselect select barrier mem_fence read_mem_fence write_mem_fence \
    get_fence to_global to_local to_private wait_group_events prefetch shuffle shuffle2 printf \
    enqueue_marker retain_event release_event create_user_event is_valid_event set_user_event_status \
    capture_event_profiling_info get_default_queue is_valid_reserve_id";

/// Functions of numbers alone: their names, how many they take, and whether the first is floating-point.
const SIGNATURES: &[(&str, usize, bool)] = &[
    (
        "acos acosh acospi asin asinh asinpi atan atanh atanpi cbrt ceil cos cosh cospi erfc erf exp exp2 \
        exp10 expm1 fabs floor ilogb lgamma log log2 log10 log1p logb rint round rsqrt sin sinh sinpi sqrt \
        tan tanh tanpi tgamma trunc degrees radians sign length normalize fast_length fast_normalize \
        isfinite isinf isnan isnormal signbit",
        1,
        true,
    ),
    (
        "atan2 atan2pi copysign fdim fmax fmin fmod hypot ldexp maxmag minmag nextafter pow pown powr \
        remainder rootn step cross distance fast_distance",
        2,
        true,
    ),
    ("fma mad mix smoothstep", 3, true),
    ("abs clz ctz popcount any all nan", 1, false),
    ("abs_diff add_sat hadd rhadd dot max min mul_hi mul24 rotate sub_sat upsample shuffle", 2, false),
    ("clamp mad_hi mad_sat mad24 bitselect select shuffle2", 3, false),
];

const FAST_MATHS: &str = "cos divide exp exp2 exp10 log log2 log10 powr recip rsqrt sin sqrt tan";

const ATOMICS: &str = "\
    add sub xchg inc dec cmpxchg min max and or xor init work_item_fence store load exchange \
    compare_exchange_strong compare_exchange_weak fetch_add fetch_sub fetch_or fetch_xor fetch_and \
    fetch_min fetch_max flag_test_and_set flag_clear";

const SCALARS: &str = "char uchar short ushort int uint long ulong half float double";

/// The first letters of the mangled types that built-ins take: scalars and vectors.
/// A reference, or a class by value, marks a user's overload.
const PARAMETER_STARTS: &[u8] = b"vbcahstijlmxyfdD";

pub(super) fn is_built_in(symbol: &str) -> bool {
    let has_prefix = |name: &str, list: &[&str]| list.iter().any(|prefix| name.starts_with(prefix));
    match split_mangled(symbol) {
        None => has_prefix(symbol, RESERVED_PREFIXES) || UNMANGLED.contains(&symbol),
        Some((name, _)) if has_prefix(name, RESERVED_PREFIXES) || has_prefix(name, FAMILIES) => true,
        Some((name, parameters)) if has_prefix(name, IMAGE_FAMILIES) => parameters.contains("ocl_image"),
        Some((name, parameters)) => {
            is_opencl_function(name)
                && may_take(name, parameters)
                && (has_opencl_parameters(parameters)
                    || parameters.starts_with('P') && has_prefix(name, TAKING_A_POINTER))
        }
    }
}

/// The name and the mangled parameters of a function at global scope.
fn split_mangled(symbol: &str) -> Option<(&str, &str)> {
    let rest = symbol.strip_prefix("_Z")?;
    let (length, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    rest.split_at_checked(length.parse().ok()?)
}

/// Whether the maths function of this name takes as many numbers, and of their kind.
fn may_take(name: &str, parameters: &str) -> bool {
    let listed = |list: &str| list.split_ascii_whitespace().any(|entry| entry == name);
    let Some(&(_, count, needs_float)) = SIGNATURES.iter().find(|(names, ..)| listed(names)) else {
        return true;
    };
    number_types(parameters)
        .is_some_and(|types| types.len() == count && (!needs_float || b"fdh".contains(&types[0])))
}

/// A letter for each parameter's element type, with `h` for halves, if all are scalars or vectors.
fn number_types(parameters: &str) -> Option<Vec<u8>> {
    let (mut rest, mut types) = (parameters.as_bytes(), Vec::<u8>::new());
    let after_underscore = |text: &[u8]| text.iter().position(|&byte| byte == b'_').map(|at| at + 1);
    while !rest.is_empty() {
        if rest.starts_with(b"Dv") {
            rest = &rest[after_underscore(rest)?..];
        }
        let (letter, length) = match rest {
            [b'D', b'h', ..] => (b'h', 2),
            // It repeats an earlier vector.
            [b'S', ..] => (*types.first()?, after_underscore(rest)?),
            [letter @ (b'f' | b'd'), ..] => (*letter, 1),
            [letter, ..] if b"cahstijlmxy".contains(letter) => (b'i', 1),
            _ => return None,
        };
        types.push(letter);
        rest = &rest[length..];
    }
    Some(types)
}

fn has_opencl_parameters(parameters: &str) -> bool {
    parameters.contains("ocl_")
        || parameters.bytes().next().is_some_and(|first| PARAMETER_STARTS.contains(&first))
}

fn is_opencl_function(name: &str) -> bool {
    let listed = |list: &str, word: &str| list.split_ascii_whitespace().any(|entry| entry == word);
    let after = |prefixes: &[&str]| prefixes.iter().find_map(|prefix| name.strip_prefix(prefix));
    if let Some(operation) = after(&["native_", "half_"]) {
        listed(FAST_MATHS, operation)
    } else if let Some(operation) = after(&["atomic_", "atom_"]) {
        listed(ATOMICS, operation.strip_suffix("_explicit").unwrap_or(operation))
    } else if let Some(target) = after(&["convert_"]) {
        listed(SCALARS, without_width_and_mode(target))
    } else if let Some(form) = after(&["vload", "vstore"]) {
        matches!(without_width_and_mode(form), "" | "_half" | "a_half")
    } else {
        listed(FUNCTIONS, name)
    }
}

fn without_width_and_mode(text: &str) -> &str {
    let modes = ["_rte", "_rtz", "_rtp", "_rtn", "_sat"];
    let text = modes.iter().fold(text, |text, mode| text.strip_suffix(mode).unwrap_or(text));
    text.trim_end_matches(|c: char| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::is_built_in;

    #[test]
    fn opencl_vendor_and_compiler_names_are_built_in() {
        for symbol in [
            "_Z13get_global_idj",
            "_Z4sqrtf",
            "_Z5clampDv4_fS_S_",
            "_Z5clampDv2_DhDhDh",
            "_Z6lengthDv3_d",
            "_Z8shuffle2Dv4_fS_Dv4_j",
            "_Z20convert_int4_sat_rteDv4_f",
            "_Z17vstorea_half4_rtzDv4_fmPU3AS1Dh",
            "_Z25atomic_fetch_add_explicitPU3AS4VU7_Atomicii12memory_order",
            "_Z23intel_sub_group_shuffleij",
            "_Z15get_image_width14ocl_image2d_ro",
            "_Z7arm_dotDv4_hS_",
            "_Z22__spirv_ControlBarrieriii",
            "llvm.memcpy.p1i8.p1i8.i64",
            "printf",
        ] {
            assert!(is_built_in(symbol), "{symbol}");
        }
    }

    #[test]
    fn look_alikes_are_not() {
        for symbol in [
            "sqrt",
            "sqrtf",
            "_Z5clampf",
            "_Z6lengthff",
            "_Z6lengthi",
            "_Z13convert_unitsf",
            "_Z11atomic_pushPi",
            "_Z3dot4Vec3S_",
            "_Z3dotPKfS0_i",
            "_Z8img_blurPf",
            "_Z9arm_anglef",
            "_Z14read_image_rowi",
            "_Z6lengthRK4Vec3",
            "_Z3maxIiET_S0_S0_",
            "_ZN2ns4sqrtEf",
            "_Z99999999999999999999999x",
            "_Z1é",
        ] {
            assert!(!is_built_in(symbol), "{symbol}");
        }
    }
}
