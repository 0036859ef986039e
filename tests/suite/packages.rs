//! `verify` on what people ship, made with real tools.

use serde_json::Value;

use crate::support::{Run, Sandbox, assert_has, bytes, generate};

const EMBED: &str =
    r#"embed() { printf '.section %s\n.ascii "odd"\n.incbin "%s"\n.ascii "end"\n' "$1" "$2" | as -o "$3"; }"#;

fn made(script: &str) -> Sandbox {
    let sandbox = Sandbox::new("none").with_files();
    sandbox.write("broken.bundle", generate::our_bundle(&bytes("broken")));
    sandbox.shell(&format!("set -e; {EMBED}; mkdir release; {script}")).exits(0);
    sandbox
}

fn sources(list: &Value, wanted: impl Fn(&Value) -> bool) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .filter(|item| wanted(item))
        .map(|item| item["source"].as_str().unwrap())
        .collect()
}

fn failed(report: &Value) -> Vec<&str> {
    sources(&report["modules"], |module| module["status"] == "failed")
}

#[test]
#[ignore = "needs scripts/test --all"]
fn a_broken_module_is_found_in_every_kind_of_package() {
    let sandbox = made(
        r#"mkdir -p tree/lib deb/DEBIAN; cp basic.spv shader.spv basic.cl tree
        printf '.section .hip_fatbin\n.incbin "broken.bundle"\n' | as -o tree/lib/k.so
        (cd tree; zip -qr ../release/a.whl .; zip -qr0 ../stored.apk .)
        tar -czf release/nested.tgz stored.apk
        for kind in tar tar.gz tar.xz tar.zst; do tar -C tree -caf release/b.$kind .; done
        tar -C tree -caf pkg.tar.zst lib; zip -q0 release/c.conda pkg.tar.zst
        printf 'Package: d\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: test\n' >deb/DEBIAN/control
        cp -r tree/lib deb; dpkg-deb -Zxz -b deb release/d.deb
        embed .rodata broken.spv release/e.o; embed .data broken.bundle release/f.o
        embed .llvm.offloading broken.spv release/g.o; embed __CLANG_OFFLOAD_BUNDLE__sycl-spir64 broken.spv release/h.o
        gzip -c broken.spv >release/i.spv.gz
        head -c 300 broken.spv >chance; cat chance shader.spv library.spv >harmless; embed .rodata harmless release/j.o"#,
    );
    let report = sandbox.spvload("verify --static --strict --json release").exits(1).json();
    let expected = "a.whl!lib/k.so#1 b.tar!lib/k.so#1 b.tar.gz!lib/k.so#1 b.tar.xz!lib/k.so#1 b.tar.zst!lib/k.so#1
        c.conda!pkg.tar.zst!lib/k.so#1 d.deb(data.tar.xz)!lib/k.so#1 e.o@0x43 f.o@0x43#1 g.o@0x43 h.o@0x43 i.spv.gz
        nested.tgz!stored.apk!lib/k.so#1";
    assert_eq!(
        failed(&report),
        expected.split_whitespace().map(|name| format!("release/{name}")).collect::<Vec<_>>()
    );
    assert_eq!(report["modules"].as_array().unwrap().len(), 13 + 6);
    assert_eq!(sources(&report["skipped"], |remark| remark["unchecked"] == true), [""; 0]);
    for module in report["modules"].as_array().unwrap().iter().filter(|module| module["status"] == "failed") {
        assert_has(&module["explanation"], "damp(float), which nothing defines");
    }
    // A program loads only what is announced as device code.
    let loader = spvload::Loader::new().unwrap();
    assert!(loader.load_file(sandbox.path("release/e.o")).unwrap_err().holds_no_spirv());
}

#[test]
#[ignore = "needs scripts/test --all"]
fn a_damaged_package_or_bundle_entry_fails() {
    let sandbox = made(
        "zip -q a.zip basic.spv; zip -q0 b.zip basic.cl; for kind in tar tar.gz tar.xz tar.zst; do tar -b1 -caf c.$kind basic.cl; done",
    );
    for name in ["a.zip", "b.zip", "c.tar", "c.tar.gz", "c.tar.xz", "c.tar.zst"] {
        let mut whole = std::fs::read(sandbox.path(name)).unwrap();
        sandbox.write(format!("release/cut-{name}"), &whole[..whole.len() / 2]);
        whole[140] ^= 4;
        sandbox.write(format!("release/flipped-{name}"), whole);
    }
    let mut module = bytes("basic");
    module[1] ^= 1;
    sandbox.write("release/magic.bundle", generate::our_bundle(&module));
    let report = sandbox.spvload("verify --static --json release").exits(1).json();
    assert_eq!(failed(&report).len(), 13, "{report}");
}

#[test]
#[ignore = "needs scripts/test --all"]
fn device_code_that_cannot_be_checked_is_always_named() {
    let sandbox = made(
        "cp basic.spv release; touch release/empty.spv; zip -qP secret release/locked.zip broken.spv
        clang-19 -c -target spir64 -emit-llvm basic.cl -o release/device.bc
        echo 'int main() {}' | clang-19 -c -flto -xc - -o release/host.o",
    );
    sandbox.write(
        "release/rdc.bundle",
        generate::our_bundle(&std::fs::read(sandbox.path("release/device.bc")).unwrap()),
    );
    let report = sandbox.spvload("verify --static --json --junit report.xml release").exits(0).json();
    let unchecked = ["device.bc", "empty.spv", "locked.zip!broken.spv", "rdc.bundle#1"]
        .map(|name| format!("release/{name}"));
    assert_eq!(sources(&report["skipped"], |remark| remark["unchecked"] == true), unchecked);
    assert_eq!(std::fs::read_to_string(sandbox.path("report.xml")).unwrap().matches("<skipped ").count(), 4);
    sandbox
        .spvload("verify --static --strict release")
        .exits(3)
        .says("encrypted")
        .says("4 files not checked");
    sandbox.spvload("verify --static --strict release/device.bc").exits(3).says("LLVM bitcode");
    sandbox.spvload("verify --static release/device.bc").exits(2);
}

#[test]
#[ignore = "needs scripts/test --all"]
fn a_member_too_large_to_keep_is_read_again_and_nesting_is_limited() {
    let sandbox = made(
        r#"printf '.section .hip_fatbin\n.incbin "broken.bundle"\n.section .debug_x\n.zero 40000000\n' | as -o large.so
        zip -q1 release/large.whl large.so
        cp basic.spv deep; for level in $(seq 9); do gzip -c deep >next; mv next deep; done; mv deep release"#,
    );
    sandbox
        .spvload("verify --static release")
        .exits(1)
        .says("large.whl!large.so#1")
        .says("nest more than 8 deep");
}

#[test]
fn a_baseline_passes_known_failures_under_any_name_and_no_others() {
    let sandbox = Sandbox::new("none");
    sandbox.write("in/app-1.0.spv", bytes("broken"));
    sandbox.spvload("verify --static --write-baseline in/app-1.0.spv in").exits(2).says("would be replaced");
    sandbox.spvload("verify --static --write-baseline known in").exits(0).says("1 failed (1 known)");
    let written = std::fs::read_to_string(sandbox.path("known")).unwrap();
    assert_eq!(written, "spvload baseline 1\n[\"k_bad\",\"unresolved _Z4dampf\"]\n");

    sandbox.write("known", format!("\u{FEFF}# edited\n{written}").replace('\n', "\r\n"));
    std::fs::rename(sandbox.path("in/app-1.0.spv"), sandbox.path("in/app-2.0.spv")).unwrap();
    sandbox.spvload("verify --static --baseline known --junit out.xml in").exits(0).says("known failure");
    assert_has(
        std::fs::read_to_string(sandbox.path("out.xml")).unwrap(),
        r#"failures="0" errors="0" skipped="1""#,
    );
    sandbox.spvload("verify --static --baseline known --expect absent in").exits(1);
    sandbox.spvload("verify --static --baseline known in @imports").exits(1).says("2 failed (1 known)");
    sandbox
        .spvload("verify --static --baseline known @basic")
        .exits(0)
        .says("gone    k_bad: unresolved _Z4dampf");

    sandbox.write("known", format!("{written}k_ok"));
    sandbox.spvload("verify --static --baseline known in").exits(2).says("known: line 3 cannot be read");
    sandbox.write("in/cut.spv", &bytes("basic")[..200]);
    sandbox.spvload("verify --static --write-baseline fresh in").exits(1);
}

#[test]
#[ignore = "needs scripts/test --all"]
fn a_kernel_that_only_the_host_has_fails_without_running_it() {
    let source = "#include <hip/hip_runtime.h>
        namespace v2 { template <class T> __global__ void both(T *x) { *x = 1; } }
        #ifndef __HIP_DEVICE_COMPILE__
        __global__ void guarded(int *x) { *x = 2; }
        #endif
        int main() { v2::both<<<1, 1>>>((int *)0); }";
    let sandbox = made(&format!(
        "echo '{source}' >a.hip; spvload-hipcc -O0 -c a.hip -o release/a.o; spvload-hipcc -O2 a.hip -o release/b
        strip release/b -o release/stripped"
    ));
    let report = sandbox.spvload("verify --static --json release").exits(1).json();
    assert_eq!(failed(&report), ["release/a.o", "release/b"]);
    assert_eq!(sources(&report["notes"], |_| true), ["release/stripped"]);
    let ran = sandbox.spvload("verify --static release/b").exits(1).says("guarded(int*) is missing");
    assert!(!ran.stdout.contains("both"));
    sandbox.spvload("verify --static --strict release/stripped").exits(0).says("were not compared");
    sandbox.spvload("inspect release/b").exits(0);
}

#[test]
fn the_files_that_define_an_import_are_capped() {
    let sandbox = Sandbox::new("none");
    (0..20).for_each(|copy| drop(sandbox.write(format!("in/{copy}.spv"), bytes("library"))));
    sandbox.spvload("verify --static in @broken").exits(1).says("in/15.spv and 12 more");
}
