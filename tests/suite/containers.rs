//! Bundles, ELF files and archives.

use std::io::Write;
use std::os::unix::fs::FileExt;

use serde_json::json;
use spvload::{ErrorKind, Loader, Source};

use crate::support::generate::{bundle, one_off, our_bundle};
use crate::support::{Run, Sandbox, assert_has, bytes, files_in, first_driver, root};

fn scan(source: impl Into<Source>) -> Vec<(String, spvload::Result<Vec<u8>>)> {
    let mut found = Vec::new();
    source
        .into()
        .named("f")
        .scan(|name, module| found.push((name, module.map(|module| module.bytes().to_vec()))));
    found
}

fn modules(source: impl Into<Source>) -> Vec<Vec<u8>> {
    scan(source).into_iter().map(|(_, module)| module.unwrap()).collect()
}

pub fn compress(version: u16, zstd: bool, plain: &[u8], claimed: u64) -> Vec<u8> {
    let body = if zstd {
        ruzstd::encoding::compress_to_vec(plain, ruzstd::encoding::CompressionLevel::Fastest)
    } else {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    };
    let sizes = match version {
        1 => (claimed as u32).to_le_bytes().to_vec(),
        2 => [body.len() as u32 + 24, claimed as u32].map(u32::to_le_bytes).concat(),
        _ => [body.len() as u64 + 32, claimed].map(u64::to_le_bytes).concat(),
    };
    [b"CCOB", &version.to_le_bytes()[..], &u16::from(zstd).to_le_bytes(), &sizes, &[0; 8], &body].concat()
}

fn every_form(module: &[u8]) -> Vec<Vec<u8>> {
    let plain = our_bundle(module);
    let compressed = (1..=3)
        .flat_map(|version| [false, true].map(|zstd| compress(version, zstd, &plain, plain.len() as u64)));
    compressed.chain([plain.clone()]).collect()
}

fn aligned(parts: &[Vec<u8>]) -> Vec<u8> {
    parts
        .iter()
        .flat_map(|part| [&part[..], &vec![0; part.len().next_multiple_of(4096) - part.len()]].concat())
        .collect()
}

#[test]
fn every_form_of_bundle_is_read_and_a_magic_in_a_payload_is_not_one() {
    let module = crate::support::generate::storing(&[("CCOB__CLANG_OFFLOAD_BUNDLE__", 1)]);
    let forms = every_form(&module);
    assert_eq!(modules(aligned(&forms)), vec![module.clone(); 7]);
    assert_eq!(modules(forms.concat()), vec![module; 7]);
}

#[test]
fn an_image_s_length_is_found_without_reading_past_it() {
    let bare = ["basic", "unusual", "state", "broken"].map(bytes);
    for image in every_form(&bytes("basic")).into_iter().chain(bare) {
        let read = |offset: u64, buffer: &mut [u8]| {
            buffer.copy_from_slice(&image[offset as usize..][..buffer.len()])
        };
        assert_eq!(spvload::unstable::program::image_length(&read).unwrap(), image.len() as u64);
    }
}

#[test]
fn a_compressed_image_of_endless_empty_blocks_is_refused() {
    let empty_blocks: [&[u8]; 2] = [b"\x00\x00\x00\xFF\xFF", b"\0"];
    for (zstd, start, block) in
        [(false, &b"\x78\x01"[..], empty_blocks[0]), (true, b"\x28\xB5\x2F\xFD\0\0", empty_blocks[1])]
    {
        let image = [&compress(1, zstd, b"", 100)[..20], start, &block.repeat(10_000)].concat();
        let read = |offset: u64, buffer: &mut [u8]| {
            buffer.copy_from_slice(&image[offset as usize..][..buffer.len()])
        };
        assert!(spvload::unstable::program::image_length(&read).is_err());
    }
}

#[test]
fn every_truncation_of_a_bundle_is_an_error() {
    for form in every_form(&one_off(1)) {
        for length in 0..form.len() {
            let found = scan(&form[..length]);
            assert!(
                !found.is_empty() && found.iter().all(|(_, module)| module.is_err()),
                "{length} of {}",
                form.len()
            );
        }
    }
}

#[test]
fn one_damaged_bundle_does_not_hide_the_rest() {
    for mut damaged in every_form(&one_off(2)) {
        damaged[28..36].fill(0xFF);
        let found = scan(aligned(&[our_bundle(&one_off(1)), damaged, our_bundle(&one_off(3))]));
        let outcome: Vec<_> =
            found.iter().map(|(name, module)| (name.as_str(), module.as_ref().ok().cloned())).collect();
        assert_eq!(outcome, [("f#1", Some(one_off(1))), ("f#2", None), ("f#3", Some(one_off(3)))]);
    }
}

#[test]
fn a_bundle_for_other_targets_names_them() {
    let others = bundle(&[
        ("hipv4-amdgcn-amd-amdhsa--gfx90a", b"x"),
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", &one_off(1)),
    ]);
    let loader = Loader::new().unwrap();
    let error = loader.load(&others).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoBinaryForGpu);
    assert_has(error, "gfx90a, hip-spirv64-amd-amdhsa");
    assert_eq!(
        loader.load(aligned(&[others.clone(), our_bundle(&one_off(1))])).unwrap().kernels().unwrap().len(),
        1
    );

    let sandbox = Sandbox::new("none");
    sandbox.write("in/amd.hipfb", others);
    sandbox.write("in/notes.txt", "text");
    sandbox.spvload("verify --static in/amd.hipfb").exits(2).says("gfx90a");
    sandbox
        .spvload("verify --static in")
        .exits(2)
        .says("holds no OpenCL SPIR-V (2 files skipped)")
        .says("gfx90a");
    sandbox.write("in/sub/ours", our_bundle(&one_off(1)));
    sandbox.spvload("verify --static in").exits(0).says("2 files without OpenCL SPIR-V skipped");
}

/// Runs the command with far less address space than its input has bytes.
fn in_little_memory(sandbox: &Sandbox, arguments: &str, status: i32) -> crate::support::Ran {
    sandbox
        .command("sh")
        .args(["-c", &format!("ulimit -v 200000; exec \"$0\" {arguments}"), crate::support::SPVLOAD])
        .exits(status)
}

#[test]
fn limits_refuse_quickly_and_no_length_is_trusted() {
    let sandbox = Sandbox::new("none");
    let small = our_bundle(&one_off(1));
    let zeros = vec![0; 300 << 20];
    let cases = [
        (compress(3, false, &small, 5 << 30), "limit of 4 GiB"),
        (compress(3, true, &small, 3 << 30), "less than its header says"),
        (compress(2, false, &[&small[..], &zeros].concat(), small.len() as u64), "more than its header says"),
        (compress(2, false, &zeros, zeros.len() as u64), "something else"),
        ([&small[..24], &[0xFF; 8]].concat(), "claims 18446744073709551615 entries"),
    ];
    for (input, cause) in cases {
        sandbox.write("bomb", input);
        in_little_memory(&sandbox, "verify --static bomb", 1).says(cause);
    }
    std::fs::File::options()
        .write(true)
        .open(sandbox.write("huge.spv", one_off(1)))
        .unwrap()
        .set_len((1 << 30) + 4)
        .unwrap();
    in_little_memory(&sandbox, "verify --static huge.spv", 1).says("limit of 1 GiB");

    sandbox.write("0.a", one_off(1));
    for depth in 1..=5 {
        sandbox.command("ar").args(["rcS", &format!("{depth}.a"), &format!("{}.a", depth - 1)]).exits(0);
    }
    sandbox.spvload("verify --static 4.a").exits(0).says("4.a(3.a)(2.a)(1.a)(0.a)");
    sandbox.spvload("verify --static 5.a").exits(1).says("nest more than 4 deep");
}

fn object_holding(sandbox: &Sandbox, name: &str, fat_binary: &[u8]) {
    sandbox.write("fat", fat_binary);
    sandbox.write("fat.s", ".section .hip_fatbin,\"a\"\n.balign 4096\n.incbin \"fat\"\n");
    sandbox.command("cc").args(["-c", "fat.s", "-o", name]).exits(0);
}

#[test]
fn a_library_of_gigabytes_is_not_read_whole() {
    let sandbox = Sandbox::new("none");
    object_holding(&sandbox, "big.o", &our_bundle(&one_off(1)));
    // Moves the section table past a hole of 6 GiB.
    let elf = std::fs::read(sandbox.path("big.o")).unwrap();
    let file = std::fs::File::options().write(true).open(sandbox.path("big.o")).unwrap();
    file.write_all_at(&elf[u64::from_le_bytes(elf[40..48].try_into().unwrap()) as usize..], 6 << 30).unwrap();
    file.write_all_at(&(6u64 << 30).to_le_bytes(), 40).unwrap();
    in_little_memory(&sandbox, "verify --static big.o", 0).says("big.o#1");
}

#[test]
fn a_damaged_member_hides_no_other_and_names_cannot_leave_the_folder() {
    let sandbox = Sandbox::new("none");
    object_holding(&sandbox, "XXXXXXevil.o", &our_bundle(&one_off(1)));
    sandbox.write("cut.o", &std::fs::read(sandbox.path("XXXXXXevil.o")).unwrap()[..200]);
    sandbox.command("ar").args(["rcS", "lib.a", "cut.o", "fat.s", "XXXXXXevil.o"]).exits(0);
    let mut archive = std::fs::read(sandbox.path("lib.a")).unwrap();
    let at = archive.windows(6).position(|window| window == b"XXXXXX").unwrap();
    archive[at..at + 6].copy_from_slice(b"..\\..\x1b");
    sandbox.write("lib.a", archive);

    sandbox.spvload("extract --out out lib.a").exits(1).says("lib.a(cut.o): the ELF file cannot be read");
    let [written] = &files_in(&sandbox.path("out"))[..] else { panic!() };
    assert!(written.file_name().unwrap().to_str().unwrap().starts_with("lib.a-evil.o-1-"), "{written:?}");
    assert_eq!(std::fs::read(written).unwrap(), one_off(1));

    let loaded = Loader::new().unwrap().load_all(Source::file(sandbox.path("lib.a")));
    assert_eq!(loaded.iter().map(Result::is_ok).collect::<Vec<_>>(), [false, true]);
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn every_module_in_clang_s_output_is_found_as_the_bundler_extracts_it() {
    for compression in [&[][..], &["--offload-compress"]] {
        let sandbox = Sandbox::new(&first_driver());
        let mut expected = Vec::new();
        for unit in ["1", "2", "3"] {
            let mut compile = crate::support::install::hipcc(sandbox.path(""));
            compile
                .args(["-c", "-fPIC", &format!("-DUNIT={unit}"), "-o", &format!("{unit}.o")])
                .args(compression)
                .arg(root().join("tests/hip/units.hip"))
                .exits(0);
            sandbox
                .command("objcopy")
                .args(["-O", "binary", "-j", ".hip_fatbin", &format!("{unit}.o"), "fat"])
                .exits(0);
            assert_eq!(
                std::fs::read(sandbox.path("fat")).unwrap().starts_with(b"CCOB"),
                !compression.is_empty()
            );
            sandbox
                .command("clang-offload-bundler-19")
                .args([
                    "-unbundle",
                    "-type=o",
                    "-targets=hip-spirv64----generic",
                    "-input=fat",
                    "-output=spv",
                ])
                .exits(0);
            expected.push(std::fs::read(sandbox.path("spv")).unwrap());
        }
        let objects = ["1.o", "2.o", "3.o"];
        crate::support::install::hipcc(sandbox.path("")).args(objects).args(["-o", "app"]).exits(0);
        crate::support::install::hipcc(sandbox.path(""))
            .args(objects)
            .args(["-shared", "-s", "-o", "lib.so"])
            .exits(0);
        sandbox.command("ar").args(["rcs", "lib.a"]).args(objects).exits(0);
        sandbox.command("llvm-objcopy-19").args(["--strip-sections", "app", "bare"]).exits(0);
        for file in ["app", "lib.so", "lib.a", "bare"] {
            assert_eq!(modules(Source::file(sandbox.path(file))), expected, "{file}");
        }
        assert_eq!(modules(Source::file(sandbox.path("2.o"))), expected[1..2]);
        assert_has(Loader::new().unwrap().load_file(sandbox.path("app")).unwrap_err(), "it holds 3 modules");

        for mode in ["--static", ""] {
            let chain = "relax(float*, int) → smooth(float) → damp(float), which nothing defines";
            sandbox
                .spvload(&format!("verify {mode} lib.a"))
                .exits(1)
                .says("lib.a(2.o)#1")
                .says(chain)
                .says("damp(float) is defined in lib.a(3.o)#1");
            let report = sandbox.spvload(&format!("verify {mode} --json app")).exits(1).json();
            let failed =
                report["modules"].as_array().unwrap().iter().filter(|module| module["status"] == "failed");
            assert_eq!(json!(failed.map(|module| &module["source"]).collect::<Vec<_>>()), json!(["app#2"]));
        }
        sandbox.spvload("verify 2.o --link 3.o").exits(0);
    }
}
