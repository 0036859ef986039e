//! The C library and the installation, as a C or C++ project meets them.

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::support::install::{c_program, prefix};
use crate::support::{Run, Sandbox, bytes, first_driver, generate, root};

pub static C_API: LazyLock<PathBuf> = LazyLock::new(|| c_program("c_api", &["-lspvload", "-lOpenCL"]));

/// Adds the files that `tests/programs/c_api.c` reads.
pub fn furnish(sandbox: Sandbox) -> Sandbox {
    sandbox.write("basic.bundle", generate::our_bundle(&bytes("basic")));
    sandbox.with_files()
}

macro_rules! cases {
    ($($test:ident: $case:literal,)*) => {$(
        #[test]
        fn $test() {
            for sandbox in Sandbox::each().map(furnish) {
                sandbox.command(&*C_API).arg($case).exits(0).says("done").print_figures();
            }
        }
    )*};
}

cases! {
    every_kind_of_image_loads_and_none_is_read_past_its_end: "images",
    the_first_registration_wins_and_stale_handles_stay_invalid: "registry",
    a_look_up_never_waits_for_a_build: "lookups_during_a_build",
    kernels_can_be_listed_launched_and_borrowed: "kernels",
    a_failure_can_be_read_as_data: "failures",
    null_arguments_are_errors_and_structs_can_grow: "misuse",
    options_and_wait_lists_reach_the_core: "options",
    a_host_can_launch_by_itself_and_ask_about_an_abort_later: "own_launches",
}

#[test]
fn ten_thousand_cycles_leak_nothing() {
    furnish(Sandbox::new(&first_driver()))
        .command(&*C_API)
        .arg("cycles")
        .exits(0)
        .says("done")
        .print_figures();
}

#[test]
fn the_examples_build_outside_the_checkout_and_run() {
    let build = Sandbox::new("none").with_files();
    build
        .shell("cmake -S examples/runtime -B . -DCMAKE_CXX_FLAGS='-Wall -Wextra -Werror' && make -j2")
        .exits(0);
    build
        .shell("cc -std=c99 -Wall -Werror embed.c $(pkg-config --cflags --libs spvload) -lOpenCL -o embed")
        .exits(0);
    build.shell("! readelf -d runtime_static | grep spvload").exits(0);
    for sandbox in Sandbox::each().map(Sandbox::with_files) {
        for program in ["runtime", "runtime_static", "embed"] {
            let line = format!("{} basic.spv broken.spv", build.path(program).display());
            sandbox.shell(&line).exits(0).says("fill wrote 100 to 107").says("gave 303 and 303");
        }
        let line = format!("SPVFAULT=no-svm {} basic.spv broken.spv", build.path("runtime").display());
        let ran = sandbox.shell(&line).exits(0).says("SVM: the device has none").says("buffers: fill wrote");
        assert_eq!(ran.stdout.contains("USM: fill wrote"), sandbox.driver != "rusticl");
    }
}

#[test]
fn the_libraries_export_what_their_headers_declare_and_do_not_link_opencl() {
    let sandbox = Sandbox::new("none");
    let words = |line: String| {
        let mut words: Vec<_> =
            sandbox.shell(&line).exits(0).stdout.split_whitespace().map(str::to_owned).collect();
        words.sort();
        words.dedup();
        words
    };
    let prefix = prefix().display();
    let declared = |header: &str, start: &str| {
        words(format!("cc -E -P {prefix}/include/{header} | grep -oP '\\b{start}\\w+(?=\\()'"))
    };
    let exported = |flag: &str, file: &str| {
        words(format!("nm {flag} --defined-only -j {prefix}/lib/{file} | grep -v :"))
    };
    assert_eq!(exported("-D", "libspvload.so"), declared("spvload.h", "spvload_"));
    assert_eq!(exported("-g", "libspvload.a"), declared("spvload.h", "spvload_"));
    let mut hip = exported("-D", "libspvload_hip.so");
    // The compiler declares these itself.
    hip.retain(|name| !name.starts_with("__hipRegister") && name != "__hipUnregisterFatBinary");
    let headers = format!("{prefix}/include/hip/{{hip_runtime_api,hiprtc,spvload_per_thread}}.h");
    assert_eq!(
        hip,
        words(format!("grep -ohP '^(hip\\w+ |const char \\*)\\K_*hip\\w+(?=\\()|hip\\w+_spt' {headers}"))
    );

    for library in ["libspvload.so", "libspvload_hip.so"] {
        let dynamic = sandbox.shell(&format!("readelf -d {prefix}/lib/{library}")).exits(0);
        assert!(!dynamic.says(&format!("soname: [{library}.0]")).stdout.contains("OpenCL"));
    }
}

#[test]
fn the_headers_are_clean_as_c99_and_cpp17() {
    assert_headers_are_clean("cc", "c++");
}

#[test]
#[ignore = "needs clang 19"]
fn the_headers_are_clean_for_clang() {
    assert_headers_are_clean("clang-19", "clang++-19");
}

fn assert_headers_are_clean(c: &str, cpp: &str) {
    let sandbox = Sandbox::new("none");
    for (compiler, ours) in
        [(format!("{c} -xc -std=c99"), "spvload.h"), (format!("{cpp} -xc++ -std=c++17"), "spvload.hpp")]
    {
        let text = [ours, "CL/cl.h", "hip/hip_runtime.h"].map(|name| format!("#include <{name}>\n")).concat();
        sandbox.write("source", text);
        let flags = "-DCL_TARGET_OPENCL_VERSION=300 -Wall -Wextra -pedantic -Werror -fsyntax-only";
        sandbox.shell(&format!("{compiler} {flags} $(pkg-config --cflags spvload) source")).exits(0);
    }
}

#[test]
#[ignore = "needs git, and minutes to compile the crate twice more"]
fn the_package_and_the_repository_each_install_a_working_command() {
    let sandbox = Sandbox::new(&first_driver()).with_files();
    // Both share one folder of built dependencies, as does `scripts/check-released`. The sources are
    // unpacked with the current time (tar -m), or cargo would take an earlier build for this one.
    let cargo = format!("CARGO_TARGET_DIR='{}/install' cargo -q", env!("CARGO_TARGET_TMPDIR"));
    let steps = [
        format!("mkdir repository && tar -C '{}' -c Cargo.toml Cargo.lock build.rs LICENSE README.md src spirv crates benches | tar -C repository -xm", root().display()),
        "cd repository && git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm test".to_owned(),
        format!("cd repository && {cargo} package --locked --no-verify -p spvload"),
        format!("tar xmf '{}'/install/package/spvload-{}.crate", env!("CARGO_TARGET_TMPDIR"), env!("CARGO_PKG_VERSION")),
        format!("{cargo} install --locked --debug --root packaged --path spvload-*/"),
        format!("{cargo} install --locked --debug --root cloned --git file://$PWD/repository spvload"),
    ];
    steps.iter().for_each(|step| drop(sandbox.shell(step).exits(0)));
    for root in ["packaged", "cloned"] {
        sandbox.shell(&format!("{root}/bin/spvload verify basic.spv")).exits(0);
        sandbox.shell(&format!("{root}/bin/spvload verify broken.spv")).exits(1);
    }
}
