//! `verify` on what people ship, made with real tools.

use serde_json::Value;

use crate::support::{Run, Sandbox, assert_has, bytes, first_driver, generate};

const EMBED: &str =
    r#"embed() { printf '.section %s\n.ascii "odd"\n.incbin "%s"\n.ascii "end"\n' "$1" "$2" | as -o "$3"; }"#;

/// A sandbox in which `script` has filled the folder `release`. It may call `embed SECTION FILE OBJECT`.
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
        embed __CLANG_OFFLOAD_BUNDLE__sycl-spir64 broken.spv release/h.o
        gzip -c broken.spv >release/i.spv.gz
        head -c 300 broken.spv >chance; cat chance shader.spv library.spv >harmless; embed .rodata harmless release/j.o"#,
    );
    let report = sandbox.spvload("verify --static --strict --json release").exits(1).json();
    let expected =
        "a.whl!lib/k.so#1 b.tar!lib/k.so#1 b.tar.gz!lib/k.so#1 b.tar.xz!lib/k.so#1 b.tar.zst!lib/k.so#1
        c.conda!pkg.tar.zst!lib/k.so#1 d.deb(data.tar.xz)!lib/k.so#1 e.o@0x43 f.o@0x43#1 h.o@0x43 i.spv.gz
        nested.tgz!stored.apk!lib/k.so#1";
    assert_eq!(
        failed(&report),
        expected.split_whitespace().map(|name| format!("release/{name}")).collect::<Vec<_>>()
    );
    assert_eq!(report["modules"].as_array().unwrap().len(), 12 + 6);
    assert_eq!(sources(&report["skipped"], |remark| remark["unchecked"] == true), [""; 0]);
    for module in report["modules"].as_array().unwrap().iter().filter(|module| module["status"] == "failed") {
        assert_has(&module["explanation"], "damp(float), which nothing defines");
    }
    // `verify` searches data sections for SPIR-V. The loader reads only the sections meant for device code.
    let loader = spvload::Loader::new().unwrap();
    assert!(loader.load_file(sandbox.path("release/e.o")).unwrap_err().holds_no_spirv());
}

#[test]
fn rpm_cpio_bzip2_and_lz4_are_opened() {
    let sandbox = made(
        r#"mkdir -p tree/lib; cp broken.spv tree/lib; ln tree/lib/broken.spv tree/lib/twin.spv
        tar -C tree -cjf release/a.tar.bz2 lib/broken.spv; zip -qZ bzip2 release/b.zip broken.spv
        (cd tree; find . | sort | cpio -o -H newc >../release/c.cpio)
        (head -c 500 broken.spv | lz4; tail -c +501 broken.spv | lz4) >release/d.lz4
        printf 'Name: e\nVersion: 1\nRelease: 1\nSummary: e\nLicense: MIT\nBuildArch: noarch\n%%description\n%%install\ncp %s %%{buildroot}\n%%files\n/broken.spv\n' $PWD/broken.spv >e.spec
        for payload in gzdio xzdio zstdio; do
            rpmbuild --quiet -bb -D "_topdir $PWD/rpm" -D "_binary_payload w3.$payload" e.spec; mv rpm/RPMS/*/*.rpm release/e-$payload.rpm
        done"#,
    );
    let report = sandbox.spvload("verify --static --strict --json release").exits(1).json();
    let expected = "a.tar.bz2!lib/broken.spv b.zip!broken.spv c.cpio!lib/twin.spv d.lz4
        e-gzdio.rpm!broken.spv e-xzdio.rpm!broken.spv e-zstdio.rpm!broken.spv";
    assert_eq!(
        failed(&report),
        expected.split_whitespace().map(|name| format!("release/{name}")).collect::<Vec<_>>()
    );
    assert_eq!(sources(&report["skipped"], |remark| remark["unchecked"] == true), [""; 0]);
    for name in ["a.tar.bz2", "c.cpio", "d.lz4", "e-xzdio.rpm"] {
        let whole = std::fs::read(sandbox.path(format!("release/{name}"))).unwrap();
        sandbox.write("cut", &whole[..whole.len() / 2]);
        let ran = sandbox.spvload("verify --static cut").exits(1);
        assert!(!ran.stdout.contains("nothing defines"), "{name}: {}", ran.stdout);
    }
}

#[test]
fn what_is_known_by_its_magic_and_not_opened_is_named() {
    let sandbox = made("cp basic.spv release");
    let padded = |head: &[u8], rest: &[u8]| [head, &[0; 300], rest].concat();
    for (name, content) in [
        ("a.7z", padded(b"7z\xBC\xAF\x27\x1C", b"")),
        ("b.squashfs", padded(b"hsqs", b"")),
        ("c.AppImage", padded(b"\x7fELF\x02\x01\x01\0AI\x02", b"")),
        ("d.dll", padded(b"MZ", b".tgtimg")),
        ("e.dylib", padded(b"\xCF\xFA\xED\xFE", b"__hip_fatbin")),
        ("plain.exe", padded(b"MZ", b"")),
    ] {
        sandbox.write(format!("release/{name}"), content);
    }
    sandbox
        .spvload("verify --static --strict release")
        .exits(3)
        .says("5 files not checked")
        .says("--appimage-extract");
    sandbox.write("f.dll", padded(b"MZ", &bytes("broken")));
    sandbox.spvload("verify --static f.dll").exits(1).says("f.dll@0x12e").says("damp(float)");
}

#[test]
fn a_large_run_leads_with_its_counts_and_groups_its_failures() {
    let sandbox = made(
        "for at in $(seq 200); do cp broken.spv release/a$at.spv; cp basic.spv release/b$at.spv; done; cp imports.spv release",
    );
    let report = sandbox
        .spvload("verify --static release")
        .exits(1)
        .says("200 modules: nothing defines damp(float)")
        .says("and 196 more")
        .stdout;
    assert!(
        report.starts_with("401 modules: 200 passed the static check, 201 failed\n")
            && report.lines().count() < 30,
        "{report}"
    );
    assert_has(&report, "k_bad → advance(float) → damp(float)");
    assert!(sandbox.spvload("verify --static --verbose release").exits(1).stdout.lines().count() > 401);
    assert_eq!(
        sandbox.spvload("verify --target mali-g52 --quiet basic.spv").exits(0).stdout,
        "1 module: 1 passed the static check\n"
    );
}

#[test]
#[ignore = "needs clang 19"]
fn each_image_of_an_offload_binary_is_accounted_for() {
    let sandbox = made(
        "clang-19 -c -target spir64 -emit-llvm basic.cl -o k.bc; zstd -q broken.spv
        image() { echo --image=file=$1,triple=$2,kind=openmp; }
        clang-offload-packager-19 -o release/all $(image basic.spv spirv64) $(image k.bc spirv64) $(image broken.spv.zst spir64) $(image k.bc nvptx64)",
    );
    let report = sandbox.spvload("verify --static --json release").exits(1).json();
    assert_eq!((report["modules"].as_array().unwrap().len(), failed(&report).len()), (2, 1));
    assert_eq!(sources(&report["skipped"], |remark| remark["unchecked"] == true).len(), 1);
    assert_has(&report["skipped"], "openmp-nvptx64");
}

#[test]
#[ignore = "needs clang 19"]
fn a_broken_module_is_found_in_an_openmp_offload_object() {
    let sandbox = made(
        "clang-offload-packager-19 -o offload --image=file=broken.spv,triple=spirv64,kind=openmp
        clang-19 -c -xc /dev/null -Xclang -fembed-offload-object=offload -o release/g.o",
    );
    let report = sandbox.spvload("verify --static --strict --json release").exits(1).json();
    assert_eq!(failed(&report), ["release/g.o@0xa8"]);
    assert_eq!(sources(&report["skipped"], |remark| remark["unchecked"] == true), [""; 0]);
    assert_has(&report["modules"][0]["explanation"], "damp(float), which nothing defines");
}

#[test]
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
#[ignore = "needs clang 19"]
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
#[ignore = "needs clang 19 and llvm-spirv"]
fn a_kernel_that_only_the_host_has_fails_without_running_it() {
    const BARE: &str = "#define __global__ __attribute__((global))
        struct dim3 { unsigned x, y, z; dim3(unsigned x) : x(x), y(1), z(1) {} };
        extern \"C\" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
        extern \"C\" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);";
    let source = "#include <hip/hip_runtime.h>
        namespace v2 { template <class T> __global__ void both(T *x) { *x = 1; } }
        #ifndef __HIP_DEVICE_COMPILE__
        __global__ void guarded(int *x) { *x = 2; }
        #endif
        int main() { v2::both<<<1, 1>>>((int *)0); }";
    let sandbox = made(&format!(
        "echo '{source}' >a.hip; spvload-hipcc -O0 -c a.hip -o release/a.o; spvload-hipcc -O2 a.hip -o release/b
        strip release/b -o release/stripped; spvload-hipcc -no-pie release/a.o -o release/c
        spvload-hipcc -shared -fPIC -s a.hip -o release/d.so
        echo '{BARE}' >arm.hip; tail -n +2 a.hip >>arm.hip
        for level in 0 2; do
            PATH=/usr/lib/llvm-19/bin:$PATH clang++-19 -x hip --offload=spirv64 -nogpuinc -nogpulib -nostdinc --target=aarch64-linux-gnu -O$level -c arm.hip -o release/e$level.o
        done"
    ));
    let report = sandbox.spvload("verify --static --json release").exits(1).json();
    assert_eq!(
        failed(&report),
        ["a.o", "b", "c", "d.so", "e0.o", "e2.o"].map(|name| format!("release/{name}"))
    );
    assert_eq!(sources(&report["notes"], |_| true), ["release/d.so", "release/stripped"]);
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

#[test]
fn the_report_stays_small_when_every_kernel_reaches_every_import() {
    let count: usize = 600;
    let each = |line: &dyn Fn(usize) -> String| (0..count).map(line).collect::<String>();
    let text = [
        each(&|at| format!("OpEntryPoint Kernel %k{at} \"k{at}\"\n")),
        each(&|at| format!("OpDecorate %i{at} LinkageAttributes \"missing{at}\" Import\n")),
        "%void = OpTypeVoid\n%type = OpTypeFunction %void\n".to_owned(),
        each(&|at| format!("%i{at} = OpFunction %void None %type OpFunctionEnd\n")),
        "%hub = OpFunction %void None %type\n%start = OpLabel\n".to_owned(),
        each(&|at| format!("%c{at} = OpFunctionCall %void %i{at}\n")),
        "OpReturn OpFunctionEnd\n".to_owned(),
        each(&|at| {
            format!(
                "%k{at} = OpFunction %void None %type\n%l{at} = OpLabel\n%h{at} = OpFunctionCall %void %hub OpReturn OpFunctionEnd\n"
            )
        }),
    ];
    let sandbox = Sandbox::new("none");
    sandbox.write("k.spv", crate::support::compile::assembly("", &text.concat()));
    let ran =
        sandbox.spvload("verify --static k.spv").exits(1).says("600 of 600 kernels").says("too many chains");
    assert!(ran.stdout.lines().count() < 300);
    let imports =
        spvload::spirv::Spirv::parse(std::fs::read(sandbox.path("k.spv")).unwrap()).unwrap().unresolved();
    assert!(imports.iter().all(|import| import.is_cut() || import.chains().len() == count));
    assert!(imports.iter().all(|import| !import.chains().is_empty()));
    assert!(imports.iter().map(|import| import.chains().len()).sum::<usize>() < count * count / 4);
    sandbox.spvload("verify --static --allow-import missing?? k.spv").exits(1).says("600 of 600");
}

#[test]
fn a_cache_that_cannot_be_read_says_how_to_share_it_and_then_hits_read_only() {
    let sandbox = Sandbox::new(&first_driver()).with_files();
    // Without these rights, root is held to a file's mode like any other user.
    let bound = if rustix::process::geteuid().is_root() {
        "setpriv --bounding-set -dac_override,-dac_read_search"
    } else {
        ""
    };
    let verify = format!("SPVLOAD_LOG=info {bound} spvload verify basic.spv");
    sandbox.shell(&format!("{verify} && chmod 0 cache")).exits(0);
    let barred = sandbox.shell(&verify).exits(0);
    barred.says("cannot be read by this user").says("not stored in the cache: 1 verified build");
    let shared = sandbox.shell(&format!("chmod -R a+rX,a-w cache && {verify}; chmod u+w cache")).exits(0);
    assert!(!shared.says("verified (cached)").says("is loaded from the cache").stderr.contains("warning"));
}
