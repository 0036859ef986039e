//! The ways in which a program comes to its driver, each of which the layer must be on.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::layer::{ran, with_sources};
use crate::support::install::scratch;
use crate::support::{Run, Sandbox, built, drivers_dir, root};

/// The host that opens its library by itself, plain and with AddressSanitizer.
static OPENERS: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
    let folder = scratch("opener");
    [("plain", "-O0"), ("sanitised", "-fsanitize=address")].map(|(name, option)| {
        let source = root().join("tests/programs/opened_opencl.c");
        Command::new("cc")
            .args(["-Wall", "-Werror", option, "-o"])
            .args([folder.join(name), source])
            .exits(0);
        folder.join(name)
    })
});

fn intel_library(name: &str) -> String {
    drivers_dir().join("intel/lib").join(name).display().to_string()
}

#[test]
fn on_intel_a_program_that_opens_the_vendor_s_library_is_reached() {
    for opener in &*OPENERS {
        let sandbox = with_sources(Sandbox::new("intel"));
        let vendor = intel_library("libintelocl.so");
        let line = format!("ASAN_OPTIONS=detect_leaks=0 run -- {} kernels.cl {vendor}", opener.display());
        ran(&sandbox, &line).says("it has k").says("1 build, 0 cache hits");
        ran(&sandbox, &line).says("it has k").says("0 builds, 1 cache hit");
    }
}

/// Intel's runtime comes with the Khronos loader, which has only the current interface for layers.
#[test]
fn on_intel_the_khronos_loader_takes_the_layer_and_lets_go_of_it() {
    let (sandbox, layer) = (with_sources(Sandbox::new("intel")), built("libspvload_layer.so"));
    let loader = intel_library("libOpenCL.so.1");
    let environment = format!(
        "LD_LIBRARY_PATH={} OPENCL_LAYERS=$OPENCL_LAYERS:{} SPVLOAD_LOG=info OCL_ICD_DISABLE_DYNAMIC_LIBRARY_UNLOADING=1",
        intel_library(""),
        layer.display()
    );
    let line = format!("{environment} {} kernels.cl {loader} {loader} {loader}", OPENERS[0].display());
    ran(&sandbox, &format!("SPVFAULT=drop=k {line}")).says(&"status -11\n".repeat(3));
    let thrice = ran(&sandbox, &line).says(&"status 0\nit has k\n".repeat(3));
    assert_eq!(thrice.stderr.matches("loaded from the cache").count(), 2);
}

#[test]
fn on_intel_a_child_keeps_the_layer_when_it_is_not_the_first() {
    let (sandbox, layer) = (with_sources(Sandbox::new("intel")), built("libspvload_layer.so"));
    let line = format!("{} kernels.cl libOpenCL.so.1", OPENERS[0].display());
    ran(
        &sandbox,
        &format!(
            "OPENCL_LAYERS=$OPENCL_LAYERS:{} SPVLOAD_LOG=info THEN='env -u THEN {line}' {line}",
            layer.display()
        ),
    )
    .says("loaded from the cache");
}
