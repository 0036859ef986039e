//! Recording a program's builds, and making them ahead of time with `verify`.

use std::sync::Arc;

use serde_json::Value;
use sha2::{Digest, Sha256};
use spvload::spirv::Spirv;
use spvload::unstable::program::recording::Recorded;
use spvload::unstable::program::recording::file::{Contents, Writer};

use crate::layer::{ran, same_as_without_layer, shell, with_sources};
use crate::support::{Run, Sandbox, drivers, files_in, first_driver};

/// Five programs: OpenCL C with headers found in two ways, and each kind of input built and linked.
const WORK: &str = r#"OPTIONS="-I $PWD/far" "$HOST" threads main.cl; "$HOST" threads kernels.spv
    "$HOST" linked user.cl helper.cl; "$HOST" linked user.spv helper.spv
    HEADER='#define VALUE 3' "$HOST" linked given.cl"#;

fn with_work(driver: &str) -> Sandbox {
    let sandbox = with_sources(Sandbox::new(driver));
    let kernel = "kernel void k(global int *out) { *out = VALUE; }";
    sandbox.write("main.cl", format!("#include <outer.h>\n#include \"near.h\"\n{kernel}"));
    sandbox.write("far/outer.h", "#include \"../inner/value.h\"");
    sandbox.write("inner/value.h", "#define VALUE (NEAR + 1)");
    sandbox.write("near.h", "#define NEAR 6");
    sandbox.write("given.cl", format!("#include \"given.h\"\n{kernel}"));
    sandbox.write("work", WORK);
    sandbox
}

fn recorded() -> (Sandbox, Vec<u8>) {
    let sandbox = with_work(&first_driver());
    ran(&sandbox, "run --record builds.tar -- sh work");
    let recording = std::fs::read(sandbox.path("builds.tar")).unwrap();
    (sandbox, recording)
}

#[test]
fn a_replay_makes_every_build_a_hit_on_any_driver_and_under_another_path() {
    let (_, recording) = recorded();
    for driver in drivers() {
        let sandbox = with_work(&driver);
        sandbox.write("builds.tar", &recording);
        let report = sandbox.spvload("verify --json builds.tar").exits(0).json();
        assert_eq!(report["modules"].as_array().unwrap().len(), 5);
        assert_eq!(report["modules"][0]["kernels"][0], "k");
        let expected = ran(&sandbox, "sh work").says("result 7").stdout;
        assert_eq!(ran(&sandbox, "run -- sh work").says(" 0 builds, 11 cache hits").stdout, expected);
    }
}

#[test]
fn repeats_are_stored_once_and_a_later_run_adds_even_after_one_was_killed() {
    let (sandbox, recording) = recorded();
    ran(&sandbox, "run --record builds.tar -- sh work");
    assert!(std::fs::read(sandbox.path("builds.tar")).unwrap() == recording);
    assert_eq!(ran(&sandbox, "tar tf builds.tar").stdout.matches("builds/").count(), 5);

    // It ends in the last member's padding, content and header, and just before that header.
    let last = recording.windows(7).rposition(|bytes| bytes == b"builds/").unwrap();
    for end in [recording.len() - 1, last + 520, last + 100, last] {
        sandbox.write("builds.tar", &recording[..end]);
        sandbox.spvload("verify -q --strict builds.tar").exits(3).says("is cut short");
        sandbox.spvload("inspect builds.tar").exits(0).says("is cut short");
    }
    sandbox.spvload("verify builds.tar").exits(0).says("4 verified").says("is cut short");
    ran(&sandbox, "run --record builds.tar -- sh -c 'sh work; OPTIONS=-DMORE \"$HOST\" threads kernels.cl'");
    sandbox.spvload("verify builds.tar").exits(0).says("6 verified");
    shell(&sandbox, "run --record work -- true")
        .exits(125)
        .says("work cannot be written: it is no recording");
}

#[test]
fn a_later_run_corrects_what_is_known_of_a_build() {
    let sandbox = with_work(&first_driver());
    let (path, bytes) = (sandbox.path("builds.tar"), std::fs::read(sandbox.path("kernels.spv")).unwrap());
    let module = [Arc::new(Spirv::parse(bytes).unwrap())];
    Writer::prepare(&path).unwrap();
    let mut sizes = Vec::new();
    for (seconds, whole) in [(0.01, false), (3.0, false), (3.5, false), (0.01, true), (0.01, false)] {
        Writer::default().add(&path, Recorded { seconds, whole, ..Recorded::of_spirv(&module, "") }).unwrap();
        sizes.push(path.metadata().unwrap().len());
    }
    let builds = Contents::of_file(&path).unwrap().builds;
    assert_eq!(builds.iter().map(|build| (build.seconds, build.whole)).collect::<Vec<_>>(), [(3.0, true)]);
    assert!(sizes[1] == sizes[2] && sizes[3] == sizes[4], "{sizes:?}");
}

#[test]
fn a_recording_is_read_compressed_piped_packaged_or_packed_again() {
    let (sandbox, _) = recorded();
    ran(
        &sandbox,
        "gzip -k builds.tar && tar czf app.tgz builds.tar && mkdir again && tar xf builds.tar -C again",
    );
    ran(&sandbox, "tar cf again.tar -C again spvload-recording builds files");
    for input in ["builds.tar.gz", "- <builds.tar", "app.tgz", "again.tar"] {
        ran(&sandbox, &format!("rm -rf cache; \"$SPVLOAD\" verify --strict {input}")).says("5 verified");
        ran(&sandbox, "run -- sh work").says(" 0 builds");
    }
    ran(&sandbox, "OPTIONS=-DMORE run --record again.tar -- host threads kernels.cl");
    sandbox.spvload("verify --strict again.tar").exits(0).says("6 verified");
    let error = spvload::Loader::new().unwrap().load_file(sandbox.path("builds.tar")).unwrap_err();
    assert!(error.to_string().contains("this is a recording"), "{error}");
}

#[test]
fn a_replay_needs_the_recorded_working_folder_only_for_its_headers() {
    let sandbox = with_work(&first_driver());
    // Its header's path is in its key.
    sandbox.write("far/told.h", "constant char name[] = __FILE__;");
    sandbox.write("told.cl", "#include <told.h>\nkernel void k(global int *out) { *out = name[0]; }");
    let work = format!(
        "OPTIONS=-I{0}/far run --record {0}/told.tar -- host threads {0}/told.cl",
        sandbox.path("").display()
    );
    ran(&sandbox, &format!("mkdir gone && cd gone && {work}"));
    ran(&sandbox, &format!("rm -r gone cache && \"$SPVLOAD\" verify told.tar && {work}")).says(" 0 builds");
}

#[test]
fn what_a_replay_cannot_do_as_it_was_recorded_is_said() {
    let sandbox = with_work(&first_driver());
    ran(&sandbox, "OPTIONS=\"-I$(printf '\\377')\" run --record odd.tar -- host threads kernels.cl");
    sandbox.spvload("verify odd.tar").exits(3).says("was not UTF-8");
    ran(&sandbox, "run --record mixed.tar -- host linked user.cl helper.spv || true")
        .says("left out of the recording");
    ran(&sandbox, "run --record alone.tar -- host build user.spv || true");
    sandbox.spvload("verify --static --link helper.spv user.spv").exits(0);
    sandbox.spvload("verify --static --link helper.spv alone.tar").exits(1);
}

#[test]
fn the_sound_part_of_a_damaged_recording_is_used() {
    let (sandbox, recording) = recorded();
    let find = |text: &str| recording.windows(text.len()).position(|bytes| bytes == text.as_bytes()).unwrap();
    for at in [find("#define NEAR"), find("files/"), find("\"options\"")] {
        let mut damaged = recording.clone();
        damaged[at + 3] ^= 1;
        sandbox.write("damaged", damaged);
        sandbox
            .spvload("verify damaged")
            .exits(2)
            .says("4 verified")
            .says("damaged, and only 4 builds could be used");
        shell(&sandbox, "run --record damaged -- true").exits(125).says("is damaged; delete it");
    }
    // The last range is all of the first build, with its files.
    let first_build = find("files/")..(find("\"whole\":false}") + 14).next_multiple_of(512);
    for (range, verified) in [(3..4, 5), (515..516, 5), (first_build, 4)] {
        let mut damaged = recording.clone();
        damaged[range].fill(0);
        sandbox.write("damaged", damaged);
        sandbox.spvload("verify damaged").exits(2).says(&format!("{verified} verified")).says("is damaged");
    }
    let mut newer = recording.clone();
    newer[find("recording 1\n") + 10] = b'2';
    sandbox.write("newer", newer);
    sandbox.spvload("verify newer").exits(2).says("no recording that this release");
}

#[test]
fn the_checks_without_a_driver_take_a_recording() {
    let (sandbox, _) = recorded();
    sandbox
        .spvload("verify --static builds.tar")
        .exits(0)
        .says("2 passed the static check; 3 files not checked");
    sandbox.spvload("verify --strict --target panfrost-g52 builds.tar").exits(3);
    sandbox
        .spvload("inspect builds.tar")
        .exits(0)
        .says("builds.tar#1: OpenCL C")
        .says("3 headers")
        .says("zulu");
    sandbox.spvload("extract --out all builds.tar").exits(0);
    assert_eq!(files_in(&sandbox.path("all")).len(), 6);
}

#[test]
fn a_replay_writes_nothing_where_a_recording_tells_it_to() {
    let sandbox = Sandbox::new(&first_driver());
    let keep = |folder: &str, content: &str, hashed: &str, extension: &str| {
        let name = format!("{folder}/{}.{extension}", spvload::unstable::text::hex(Sha256::digest(hashed)));
        sandbox.write(format!("made/{name}"), content);
        name
    };
    let text = "kernel void k() {}";
    let (file, outside) = (keep("files", text, text, "cl"), sandbox.path("outside").display().to_string());
    let climbing = format!("{}{outside}", "../".repeat(40));
    for (options, given, header) in [
        ("", "a.h", &outside),
        ("", "a.h", &climbing),
        ("", &climbing, &outside),
        (&format!("-o {outside}"), "a.h", &outside),
    ] {
        let unit = format!(
            r#"{{"text":"{file}","options":"{options}","given":[["{given}","{file}"]],"folder":"/gone","headers":[["{header}","{file}"]]}}"#
        );
        let step = format!(r#"{{"kind":"link","units":[{unit}],"options":null}}"#);
        keep("builds", &format!(r#"{{"step":{step},"seconds":0}}"#), &step, "json");
    }
    sandbox.write("made/spvload-recording", "spvload recording 1\n");
    ran(&sandbox, "cd made && tar cf ../builds.tar spvload-recording files/* builds/*");
    sandbox.spvload("verify builds.tar").exits(3).says("2 verified, 2 not built");
    assert!(!sandbox.path("outside").exists());
}

#[test]
fn what_verify_builds_from_files_hits_under_the_layer() {
    for sandbox in Sandbox::each().map(with_sources) {
        sandbox.spvload("verify kernels.spv").exits(0);
        let report: Value = sandbox.spvload("verify --json --options -DVALUE=5 kernels.cl").exits(0).json();
        assert_eq!(report["modules"][0]["kernels"].as_array().unwrap().len(), 4);
        ran(&sandbox, "OPTIONS=-DVALUE=5 run -- host build kernels.cl")
            .says("result 5")
            .says("0 builds, 1 cache hit");
        sandbox
            .spvload("verify kernels.cl")
            .env("SPVLOAD_BUILD_OPTIONS", "-DVALUE=5")
            .exits(0)
            .says("(cached)");
        let options = if sandbox.driver == "pocl" { "OPTIONS=-cl-std=CL3.0" } else { "" };
        ran(&sandbox, &format!("{options} run -- host build kernels.spv")).says("0 builds, 1 cache hit");
        same_as_without_layer(&sandbox, options, "build kernels.spv");
        same_as_without_layer(&sandbox, "", "build kernels.spv");

        sandbox.write("wrong.cl", "kernel void k() { oops; }");
        sandbox.spvload("verify wrong.cl").exits(1).says("undeclared identifier 'oops'");
        sandbox.spvload("verify kernels.cl").env("SPVFAULT", "drop=alpha").exits(1).says("alpha is missing");
        sandbox.spvload("verify --static kernels.cl").exits(3).says("only a driver can check");
    }
}
