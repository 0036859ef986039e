//! OpenCL C under the layer: what its key covers, and the check of its kernels.

use crate::layer::{ran, same_as_without_layer, with_sources};
use crate::support::{Sandbox, first_driver};

const MAIN: &str = "#include \"outer.h\"\nkernel void k(global int *out) { *out = VALUE; }";

#[track_caller]
fn gives(sandbox: &Sandbox, line: &str, result: u32, counts: &str) {
    ran(sandbox, line).says(&format!("result {result}\n")).says(counts);
}

#[test]
fn no_change_to_a_header_gives_a_stale_hit_however_it_is_named() {
    for sandbox in Sandbox::each() {
        sandbox.write("main.cl", MAIN);
        for (outer, options) in [
            ("#include \"inner.h\"", "-I far"),
            (
                "#if 1\n#define NAME \"inner.h\"\n#else\n#define NAME <other.h>\n#endif\n#include NAME",
                "-I far",
            ),
            (
                "#define TEXT(x) #x\n#define PATH(x) TEXT(x)\n#include PATH(HOME/inner.h)",
                "-I far -D HOME=$PWD/far",
            ),
        ] {
            sandbox.write("far/outer.h", outer);
            let build = format!("OPTIONS=\"{options}\" run --fill -- host build main.cl");
            for value in [1, 2] {
                sandbox.write("far/inner.h", format!("#define VALUE {value}"));
                gives(&sandbox, &build, value, "1 build, 0 cache hits");
                gives(&sandbox, &build, value, "0 builds, 1 cache hit");
            }
        }
    }
}

#[test]
fn on_intel_a_header_that_is_given_to_the_compile_is_in_the_key() {
    let sandbox = Sandbox::new("intel");
    sandbox.write("main.cl", MAIN.replace("outer", "given"));
    for (value, counts) in [(3, "1 build"), (4, "1 build"), (3, "1 cache hit")] {
        gives(&sandbox, &format!("HEADER='#define VALUE {value}' run -- host linked main.cl"), value, counts);
    }
}

#[test]
fn a_cache_in_the_driver_cannot_give_us_a_binary_of_an_older_header() {
    for sandbox in Sandbox::each() {
        sandbox.write("main.cl", MAIN);
        let build = "MESA_SHADER_CACHE_DIR=$PWD/mesa run --fill -- host build main.cl";
        for (value, environment) in [(1, ""), (2, ""), (2, "MESA_SHADER_CACHE_DISABLE=true")] {
            sandbox.write("outer.h", format!("#define VALUE {value}"));
            gives(&sandbox, &format!("{environment} {build}"), value, "0 failures");
        }
        // The option that the layer adds for this does not show.
        sandbox.write("outer.h", "#define VALUE 3");
        same_as_without_layer(&sandbox, "MESA_SHADER_CACHE_DISABLE=true OPTIONS=-DA", "build main.cl");
    }
}

#[test]
fn a_folder_of_headers_hits_wherever_it_is_moved() {
    for sandbox in Sandbox::each() {
        sandbox.write("main.cl", MAIN);
        for (folder, counts) in [("first", "1 build"), ("another", "0 builds, 1 cache hit")] {
            sandbox.write(format!("{folder}/outer.h"), "#define VALUE 5");
            gives(&sandbox, &format!("OPTIONS='-I {folder}' run --fill -- host build main.cl"), 5, counts);
        }
        same_as_without_layer(&sandbox, "OPTIONS='-I another'", "build main.cl");
        for folder in ["first", "another"] {
            sandbox.write(
                format!("{folder}/outer.h"),
                "constant int length = sizeof __FILE__;\n#define VALUE length",
            );
            same_as_without_layer(&sandbox, &format!("OPTIONS='-I {folder}'"), "build main.cl");
        }
    }
}

#[test]
fn on_intel_a_compiler_setting_gives_no_stale_hit_and_a_harmless_one_no_miss() {
    let sandbox = with_sources(Sandbox::new("intel"));
    let build = "run -- host build kernels.cl";
    ran(&sandbox, &format!("OPENCL_PROGRAM_COMPILE_OPTIONS=-DVALUE=5 {build}")).says("result 5");
    ran(&sandbox, build).says("result 40");
    gives(&sandbox, &format!("CL_CONFIG_CPU_TBB_NUM_WORKERS=1 {build}"), 40, "1 cache hit");
    for (setting, counts) in [("True", "0 cache hits"), ("False", "1 cache hit")] {
        sandbox.write("cl.cfg", format!("# A comment\nCL_CONFIG_USE_FAST_RELAXED_MATH = {setting}\n"));
        ran(&sandbox, build).says(counts);
    }
}

#[test]
#[ignore = "needs PoCL"]
fn on_pocl_the_cache_is_filled_only_on_request_and_follows_its_flags() {
    let sandbox = with_sources(Sandbox::new("pocl"));
    ran(&sandbox, "run -- host build kernels.cl").says("--fill stores them");
    assert!(sandbox.entries().is_empty());
    for name in ["", "POCL_PLATFORM_NAME_OVERRIDE=Mine"] {
        ran(&sandbox, &format!("{name} run --fill -- host build kernels.cl"));
        ran(&sandbox, &format!("{name} run -- host build kernels.cl")).says("1 cache hit");
        gives(
            &sandbox,
            &format!("{name} POCL_EXTRA_BUILD_FLAGS=-DVALUE=5 run -- host build kernels.cl"),
            5,
            "0 cache hits",
        );
    }
}

#[test]
fn a_kernel_that_the_source_declares_and_the_driver_loses_fails_the_build() {
    let sandbox = with_sources(Sandbox::new(&first_driver()));
    let lost = "kernel void lost(global int *out) {}";
    let write = |text: &str| {
        sandbox.write("main.cl", format!("kernel void k(global int *out) {{ *out = 1; }}\n{text}"))
    };
    for text in [lost.to_owned(), format!("{lost}\nconstant char built[] = __TIME__;")] {
        write(&text);
        for (case, status) in [("build", "status -11"), ("linked", "status -17")] {
            ran(&sandbox, &format!("SPVFAULT=drop=lost run --fill -- host {case} main.cl"))
                .says(status)
                .says("left out 1 of 2 kernels")
                .says("lost is missing");
        }
    }
    assert!(sandbox.entries().is_empty());
    for text in [format!("#ifdef NEVER\n{lost}\n#endif"), format!("#define lost found\n{lost}")] {
        write(&text);
        gives(&sandbox, "SPVFAULT=drop=lost run -- host build main.cl", 1, "0 failures");
    }
}
