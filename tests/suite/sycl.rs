//! SYCL's images, in files that are linked from the tables which its offload wrapper writes.

use serde_json::{Value, json};

use crate::support::compile::assembly;
use crate::support::{Run, Sandbox, assert_has, bytes, first_driver};

#[derive(Default, Clone, Copy)]
struct Image<'a> {
    file: &'a str,
    entries: &'a [&'a str],
    imports: &'a [&'a str],
    exports: &'a [&'a str],
    aspects: &'a [u32],
    wants_library_files: bool,
}

/// The assembly for one image. Version 2 has two more pointers than 3, and the older form of entries.
fn wrapped(image: Image<'_>, version: u16, at: usize) -> String {
    let text = |text: &str| format!(".pushsection .rodata; 1: .asciz \"{text}\"; .popsection; .quad 1b\n");
    let entry = |name: &&str| match version {
        2 => format!(".quad 0\n{}.quad 0, 0\n", text(name)),
        _ => format!(".quad 0; .short 1, 8; .long 0; .quad 0\n{}.quad 0, 0, 0\n", text(name)),
    };
    let numbers = |names: &[&str]| {
        names.iter().map(|name| format!("{}.quad 0, 1, 1\n", text(name))).collect::<String>()
    };
    let aspects: String = image.aspects.iter().map(|aspect| format!(".long {aspect};")).collect();
    let size = 4 * image.aspects.len();
    let sets = [
        ("SYCL/imported symbols", numbers(image.imports)),
        ("SYCL/exported symbols", numbers(image.exports)),
        (
            "SYCL/devicelib req mask",
            numbers(if image.wants_library_files { &["DeviceLibReqMask"] } else { &[] }),
        ),
        (
            "SYCL/device requirements",
            format!(
                "{}.pushsection .rodata; 2: .quad {}; {aspects} .popsection; .quad 2b, 2, {}\n",
                text("aspects"),
                8 * size,
                8 + size
            ),
        ),
    ];
    let (mut properties, mut table) = (String::new(), String::new());
    for (number, (name, content)) in sets.iter().enumerate() {
        properties += &format!("set{at}_{number}: {content} set{at}_{number}_end:\n");
        table += &format!("{}.quad set{at}_{number}, set{at}_{number}_end\n", text(name));
    }
    format!(
        ".section __CLANG_OFFLOAD_BUNDLE__sycl-spir64, \"a\"; .balign 16; image{at}: .incbin \"{}\"; image{at}_end:
        .section .data.rel.ro, \"aw\"; .balign 8
        entries{at}: {} entries{at}_end: {properties} sets{at}: {table} sets{at}_end:
        .short {version}; .byte 4, 0; .long 0\n{}.quad 0, 0{}
        .quad image{at}, image{at}_end, entries{at}, entries{at}_end, sets{at}, sets{at}_end\n",
        image.file,
        image.entries.iter().map(entry).collect::<String>(),
        text("spir64"),
        if version == 2 { ", 0, 0" } else { "" },
    )
}

fn with_modules(driver: &str) -> Sandbox {
    let sandbox = Sandbox::new(driver).with_files();
    sandbox.write("empty.spv", assembly("", ""));
    sandbox.write("doubles.spv", bytes("targets/needs"));
    sandbox.shell("zstd -q broken.spv library.spv").exits(0);
    sandbox
}

/// `flags` say how `k.so` is linked.
fn link(sandbox: &Sandbox, images: &[Image<'_>], version: u16, flags: &str) {
    sandbox.write(
        "k.s",
        images.iter().enumerate().map(|(at, &image)| wrapped(image, version, at)).collect::<String>(),
    );
    sandbox.shell(&format!("as k.s -o k.o && ld {flags} k.o -o k.so")).exits(0);
}

fn statuses(report: &Value) -> Vec<&str> {
    report["modules"].as_array().unwrap().iter().map(|module| module["status"].as_str().unwrap()).collect()
}

#[test]
fn every_image_is_found_whether_plain_compressed_or_empty() {
    let sandbox = with_modules("none");
    let images = ["basic.spv", "broken.spv.zst", "empty.spv"].map(|file| Image { file, ..Image::default() });
    for (version, flags) in [(3, "-shared -s"), (2, "-shared"), (3, "-e 0"), (2, "-pie -e 0")] {
        link(&sandbox, &images, version, flags);
        let report = sandbox.spvload("verify --static --strict --json k.so").exits(1).json();
        assert_eq!(
            (statuses(&report), &report["skipped"]),
            (vec!["unchecked", "failed", "unchecked"], &json!([])),
            "{flags}"
        );
        assert_has(&report["modules"][1]["explanation"], "damp(float), which nothing defines");
    }
    // An object has no addresses yet, so a compressed image behind a plain one can only be named.
    sandbox.spvload("verify --static --strict k.o").exits(3).says("compressed");
    link(&sandbox, &images[1..], 3, "-shared");
    assert_eq!(
        statuses(&sandbox.spvload("verify --static --json k.o").exits(1).json()),
        ["failed", "unchecked"]
    );
    link(&sandbox, &images[2..], 3, "-shared");
    sandbox.spvload("verify --static --strict k.so k.o").exits(0).says("2 modules");
}

#[test]
fn a_damaged_image_or_a_missing_kernel_fails_and_hides_no_other() {
    let sandbox = with_modules("none");
    sandbox.shell("head -c 200 broken.spv.zst >cut.zst; head -c 200 /dev/zero >blank").exits(0);
    for version in [2, 3] {
        let images = [
            Image { file: "cut.zst", ..Image::default() },
            Image { file: "basic.spv", entries: &["fill", "lost"], ..Image::default() },
            Image { file: "basic.spv", entries: &["fill", "saxpy"], ..Image::default() },
            Image { file: "blank", ..Image::default() },
        ];
        link(&sandbox, &images, version, "-shared");
        let report = sandbox.spvload("verify --static --json k.so").exits(1).json();
        assert_eq!(statuses(&report), ["failed", "failed", "unchecked", "failed"]);
        assert_has(&report["modules"][0]["explanation"], "cannot be decompressed");
        assert_has(&report["modules"][1]["explanation"], "lost is missing");
    }
}

#[test]
fn imports_are_resolved_from_other_images_as_the_runtime_does() {
    let sandbox = with_modules(&first_driver());
    let user = Image { file: "broken.spv.zst", imports: &["_Z4dampf"], ..Image::default() };
    let library = Image { file: "library.spv.zst", exports: &["_Z4dampf"], ..Image::default() };
    link(&sandbox, &[user, library, Image { file: "empty.spv", ..Image::default() }], 3, "-shared");
    sandbox.spvload("verify k.so").exits(0).says("3 verified");
    sandbox.spvload("inspect k.so").exits(0).says("damp(float): supplied by SYCL");
    // The runtime goes by the properties alone.
    link(&sandbox, &[user, Image { exports: &[], ..library }], 3, "-shared");
    sandbox.spvload("verify --static k.so").exits(1).says("damp(float), which nothing defines");
}

#[test]
fn the_device_library_is_not_taken_to_be_the_driver_s() {
    let sandbox = with_modules("none");
    let text = "OpEntryPoint Kernel %k \"k\" OpDecorate %f LinkageAttributes \"__devicelib_cosf\" Import
        %void = OpTypeVoid %signature = OpTypeFunction %void %f = OpFunction %void None %signature OpFunctionEnd
        %k = OpFunction %void None %signature %start = OpLabel %call = OpFunctionCall %void %f OpReturn OpFunctionEnd";
    sandbox.write("cos.spv", assembly("", text));
    for (wants_library_files, status) in [(false, 1), (true, 0)] {
        link(&sandbox, &[Image { file: "cos.spv", wants_library_files, ..Image::default() }], 2, "-shared");
        sandbox.spvload("verify --static k.so").exits(status);
    }
    sandbox.spvload("verify --static cos.spv").exits(1).says("SYCL's device library");
}

#[test]
fn an_image_that_the_runtime_would_not_load_is_optional() {
    let sandbox = with_modules(&first_driver());
    let doubles = Image { file: "doubles.spv", ..Image::default() };
    link(&sandbox, &[Image { aspects: &[6], ..doubles }], 3, "-shared");
    sandbox.spvload("verify --target mali-g52 k.so").exits(0).says("1 optional").says("which lacks doubles");
    let report = sandbox.spvload("verify --json --target mali-g52 --target intel-pvc k.so").exits(0).json();
    let devices = &report["modules"][0]["devices"];
    assert_eq!(
        [&devices[0]["not_loaded_without"], &devices[1]["not_loaded_without"]],
        [&json!(["doubles"]), &json!([])]
    );
    link(&sandbox, &[doubles], 3, "-shared");
    sandbox.spvload("verify --target mali-g52 k.so").exits(1);

    // No test driver has explicit SIMD, so a real device skips this one.
    sandbox.write("simd.spv", assembly("OpExtension \"SPV_INTEL_vector_compute\"", ""));
    link(&sandbox, &[Image { file: "simd.spv", ..Image::default() }], 3, "-shared");
    sandbox.spvload("verify --junit report.xml k.so").exits(0).says("1 optional");
    assert_has(std::fs::read_to_string(sandbox.path("report.xml")).unwrap(), "skipped=\"1\"");
    assert_eq!(sandbox.programs_made(), (0, 0));
}

#[test]
fn no_damage_to_the_tables_makes_it_panic_or_hang() {
    let sandbox = with_modules("none");
    let user = Image {
        file: "broken.spv.zst",
        entries: &["k_ok"],
        imports: &["_Z4dampf"],
        aspects: &[6],
        ..Image::default()
    };
    link(
        &sandbox,
        &[user, Image { file: "library.spv.zst", exports: &["_Z4dampf"], ..Image::default() }],
        3,
        "-shared -s -z noseparate-code -z max-page-size=16",
    );
    let sound = std::fs::read(sandbox.path("k.so")).unwrap();
    for at in (0..sound.len() - 8).step_by(8) {
        for value in [u64::MAX, u64::MAX - 40, 1 << 61, 0] {
            let mut damaged = sound.clone();
            damaged[at..at + 8].copy_from_slice(&value.to_le_bytes());
            let mut is_reported = false;
            spvload::unstable::survey(spvload::Source::bytes(damaged), |_, _| is_reported = true);
            assert!(is_reported);
        }
    }
}
