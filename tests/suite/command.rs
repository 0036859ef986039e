//! The command, on `.spv` files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use serde_json::json;

use crate::support::generate::{self, Words};
use crate::support::{Ran, Run, SPVLOAD, Sandbox, assert_has, bytes, files_in, first_driver, wait_until};

fn with_files(driver: &str, names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new(driver);
    names.iter().for_each(|name| _ = sandbox.write(format!("{name}.spv"), bytes(name)));
    sandbox
}

#[test]
fn the_reports_of_verify_and_inspect_match_their_snapshots() {
    for driver in crate::support::drivers() {
        let sandbox = with_files(&driver, &["basic", "broken", "library", "shader"]);
        let ran = sandbox.spvload("verify --device 0 .").env("SPVFAULT", "mali,name=Mali-G52").exits(1);
        insta::allow_duplicates! { insta::assert_snapshot!("emulated_mali", ran.stdout) }
    }
    let sandbox = with_files("none", &["basic", "broken", "imports", "arguments", "warp"]);
    insta::assert_snapshot!(
        "static",
        sandbox.spvload("verify --static basic.spv broken.spv imports.spv").exits(1).stdout
    );
    insta::assert_snapshot!(
        "inspect",
        sandbox.spvload("inspect arguments.spv broken.spv warp.spv").exits(0).stdout
    );
}

#[test]
fn json_has_the_promised_fields() {
    let sandbox = with_files(&first_driver(), &["broken"]);
    let report = sandbox
        .spvload("verify --json --device 0 broken.spv")
        .env("SPVFAULT", "mali,name=Mali")
        .exits(1)
        .json();
    let (module, sum) =
        (&report["modules"][0], sandbox.command("sha256sum").arg("broken.spv").exits(0).stdout);
    assert_eq!(report["schema"], 1);
    assert_eq!(
        json!([
            module["source"],
            module["sha256"],
            module["kernels"],
            module["status"],
            module["unresolved"][0]["symbol"],
            module["unresolved"][0]["kernels"]
        ]),
        json!(["broken.spv", sum[..64], ["k_ok", "k_bad", "k_other"], "failed", "_Z4dampf", ["k_bad"]])
    );
    let fields =
        ["name", "status", "error", "missing", "log", "cache"].map(|field| &module["devices"][0][field]);
    assert_eq!(json!(fields), json!(["Mali", "failed", "SharedObjectInitFailed", ["k_bad"], "", "miss"]));
    assert_eq!(
        sandbox.spvload("verify --json --static @basic").exits(0).json()["modules"][0]["status"],
        "unchecked"
    );
}

#[test]
fn the_lowest_failing_exit_status_wins_and_every_input_is_still_checked() {
    let sandbox = Sandbox::new("none");
    sandbox.write("cut.spv", &bytes("basic")[..500]);
    sandbox.spvload("verify @basic").exits(3).says("nothing was built");
    sandbox.spvload("devices").exits(3);
    sandbox.spvload("verify @basic absent.spv").exits(2).says("absent.spv: it cannot be read");
    sandbox.spvload("verify @shader").exits(2).says("Vulkan");
    sandbox.spvload("verify @broken").exits(1).says("damp(float)");
    let report = sandbox.spvload("verify --json absent.spv cut.spv @basic").exits(1).json();
    assert_eq!(
        (report["modules"].as_array().unwrap().len(), &report["modules"][0]["error"]),
        (2, &json!("InvalidImage"))
    );
    for usage in [
        "verify",
        "verify --jobs 0 @basic",
        "verify --timeout soon @basic",
        "verify --quirks nonsense @basic",
    ] {
        sandbox.spvload(usage).exits(2);
    }
    sandbox.spvload("verify --static @basic").env("OPENCL_DYLIB_PATH", "/nowhere").exits(0);
}

#[test]
fn expected_kernels_must_be_in_some_module() {
    let sandbox = Sandbox::new(&first_driver());
    sandbox.spvload("verify --static --expect fill --expect k6 @basic @six").exits(0);
    sandbox
        .spvload("verify --static --expect ghost @basic @six")
        .exits(1)
        .says("no module has the kernel ghost");
    let report = sandbox.spvload("verify --json --expect ghost @basic").exits(1).json();
    assert_eq!(report["modules"][0]["devices"][0]["missing"], json!(["ghost"]));
}

#[test]
fn a_user_s_mistake_is_reported_and_overwrites_no_input() {
    let sandbox = Sandbox::new("none");
    let module = sandbox.write("in/quirky.spv", bytes("quirky"));
    sandbox.write("in/EMPTY.SPV", "");
    sandbox.write("in/thin.a", "!<thin>\n");
    sandbox.write("in/notes.txt", "text");
    let ran = sandbox.spvload("verify --static in").exits(0).says("the file is empty").says("thin archive");
    assert!(!ran.stdout.contains("notes.txt"));
    sandbox
        .spvload("verify --static --expect copy in")
        .exits(1)
        .says("its mangled name is _Z4copyPjPKj")
        .says("1 expected kernel missing");
    sandbox.spvload("verify --static --junit in/quirky.spv in").exits(2).says("would replace");
    assert_eq!(std::fs::read(module).unwrap(), bytes("quirky"));
}

#[test]
fn devices_are_chosen_by_index_or_name() {
    let sandbox = Sandbox::new(&first_driver());
    let verify = |arguments: &str| {
        let mut command = sandbox.spvload(&format!("verify @basic {arguments}"));
        command.env("SPVFAULT", "name=Mali-G52").env("SPVLOAD_DEVICE", "radeon");
        command
    };
    verify("--device mali").exits(0);
    verify("--device 9").exits(2).says("choose from 0 (Mali-G52)");
    verify("").exits(2).says("SPVLOAD_DEVICE \"radeon\" matches no device");
}

#[test]
fn allowed_and_unreached_imports_pass_the_static_check() {
    let sandbox = Sandbox::new("none");
    for pattern in ["_Z4damp?", "damp", "da*(float)"] {
        sandbox.spvload(&format!("verify --static --allow-import {pattern} @broken")).exits(0);
    }
    sandbox.spvload("verify --static --allow-import other* @broken").exits(1);
    sandbox.spvload("verify --static @device_library @warp").exits(0);
    sandbox.write(
        "idle.spv",
        Words::new(30).kernel(20, "k").import(10, "unused").types().declare(10).begin(20).end().bytes(),
    );
    sandbox
        .spvload("verify --static idle.spv")
        .exits(0)
        .says("warning idle.spv: nothing defines unused, but no kernel reaches it");
}

#[test]
fn a_driver_that_exits_crashes_or_hangs_fails_only_that_module() {
    for sandbox in Sandbox::each() {
        for name in ["a_good", "exits", "crashes", "hangs", "z_good"] {
            sandbox.write(format!("in/{name}.spv"), generate::storing(&[(name, 1)]));
        }
        let mut verify = sandbox.spvload("verify --json --jobs 2 --timeout 12 --junit report.xml in");
        let report = verify.env("SPVFAULT", "exit=exits,crash=crashes,hang=hangs").exits(1).json();
        let outcomes = [
            "verified",
            "crashed with signal 11",
            "exited with status 10",
            "timed out after 12 s",
            "verified",
        ];
        assert_eq!(report["modules"].as_array().unwrap().len(), 5);
        for (index, outcome) in outcomes.into_iter().enumerate() {
            assert_has(&report["modules"][index]["devices"][0], outcome);
        }
        assert_has(&report["modules"][2]["devices"][0]["log"], "last words");
        assert_has(
            std::fs::read_to_string(sandbox.path("report.xml")).unwrap(),
            r#"tests="5" failures="3" errors="0""#,
        );
    }
}

#[test]
fn on_intel_verify_survives_a_driver_that_calls_exit() {
    let sandbox = Sandbox::new("intel");
    let mut module = generate::one_off(1);
    let extension =
        Words(Vec::new()).op(rspirv::spirv::Op::Extension, &generate::text("SPV_NOT_real")).bytes();
    module.splice(44..44, extension);
    sandbox.write("in/a.spv", module);
    sandbox.write("in/b.spv", bytes("basic"));
    sandbox
        .spvload("verify --jobs 1 --quirks=-unknown-extensions in")
        .exits(1)
        .says("exited with status 10")
        .says("SPV_NOT_real")
        .says("1 verified, 1 failed");
    sandbox.spvload("verify in").exits(1).says("not built: it declares the extension SPV_NOT_real");
}

fn children_of(parent: u32) -> Vec<String> {
    let all = files_in("/proc".as_ref())
        .into_iter()
        .filter_map(|process| std::fs::read_to_string(process.join("stat")).ok());
    all.filter(|stat| stat.rsplit(") ").next().unwrap().split(' ').nth(1) == Some(&parent.to_string()))
        .map(|stat| stat.split(' ').next().unwrap().to_owned())
        .collect()
}

#[test]
fn workers_are_reused_and_none_outlives_the_command() {
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let sandbox = Sandbox::new(&first_driver());
        let mut verify = sandbox.spvload("verify --no-cache --jobs 1 @unusual @basic @six");
        // Restore SIGINT, which the command would inherit as ignored if the tests run in the background.
        unsafe {
            verify.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut parent = verify.env("SPVFAULT", sandbox.faults("delay=300,hang=k6")).spawn().unwrap();
        wait_until(|| sandbox.peek_programs_made().0 >= 1);
        let workers = children_of(parent.id());
        wait_until(|| sandbox.peek_programs_made().0 == 3);
        assert_eq!((workers.len(), &children_of(parent.id())), (1, &workers));
        // Only the command gets the signal, so the worker must notice by itself that the command is gone.
        unsafe { libc::kill(parent.id() as i32, signal) };
        assert_eq!(parent.wait().unwrap().signal(), Some(signal));
        wait_until(|| {
            std::fs::read_to_string(format!("/proc/{}/stat", workers[0]))
                .map_or(true, |stat| stat.contains(") Z "))
        });
    }
}

#[test]
fn hostile_names_stay_text_everywhere() {
    let (sandbox, name) = (Sandbox::new("none"), "a\x1b[2J\u{9b}<&\"]]>\n\u{202e}");
    sandbox.write("x\x1b.spv", generate::call_chain(name, 1, Some(name)));
    let is_inert = |text: &str| !text.contains(['\x1b', '\u{9b}', '\u{202e}']);
    for arguments in [
        "verify --static --junit r.xml .",
        "verify --static --json .",
        "inspect --disassemble .",
        "inspect --json .",
        "extract --out out .",
    ] {
        let ran = Ran::from(sandbox.spvload(arguments).output().unwrap());
        assert!(ran.stdout.contains("\\u") && is_inert(&ran.stdout) && is_inert(&ran.stderr), "{ran:?}");
    }
    assert_eq!(
        sandbox.spvload("inspect --json out").exits(0).json()["modules"][0]["kernels"][0]["name"],
        name
    );
    let read = "import xml.etree.ElementTree as x; print(x.parse('r.xml').find('.//failure').text)";
    sandbox.command("python3").args(["-c", read]).exits(0).says("<&\"]]>");
}

#[test]
fn long_names_are_shortened_unless_verbose() {
    let sandbox = Sandbox::new("none");
    let name = format!("_Z4scanI4TileI200{}EEvPi", "X".repeat(200));
    sandbox.write("long.spv", generate::call_chain(&name, 1, Some("f")));
    sandbox.spvload("verify --static long.spv").exits(1).says("scan<Tile<…> >(int*) → f");
    sandbox.spvload("verify --static --verbose long.spv").exits(1).says(&"X".repeat(200));
}

#[test]
fn a_terminal_gets_progress_and_colour_unless_no_color_is_set() {
    let sandbox = with_files(&first_driver(), &["basic"]);
    let on_terminal = |no_color: &str| {
        let mut command = sandbox.command("python3");
        command.args([
            "-c",
            "import pty, sys; pty.spawn(sys.argv[1:])",
            SPVLOAD,
            "verify",
            "--no-cache",
            "basic.spv",
        ]);
        command
            .env("TERM", "xterm")
            .env("NO_COLOR", no_color)
            .env("SPVFAULT", "delay=600")
            .stdin(Stdio::null())
            .exits(0)
            .says("] 0/1")
            .stdout
    };
    assert!(on_terminal("").contains("\x1b[32m"));
    assert!(!on_terminal("1").contains("\x1b[32m"));
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let sandbox = Sandbox::new("none");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(sandbox.spvload("inspect --disassemble @basic").stdout(writer).exits(0).stderr, "");
    sandbox
        .spvload("inspect @basic")
        .stdout(std::fs::File::create("/dev/full").unwrap())
        .exits(2)
        .says("cannot write");
}

#[test]
fn ordinary_odd_files_work_like_the_clean_one() {
    let sandbox = Sandbox::new(&first_driver());
    let padded = [bytes("basic"), vec![0; 1001]].concat();
    let names: [&[u8]; 4] = [b"with space.spv", b"caf\xE9.spv", b"UPPER.SPV", b"bare"];
    let paths = names.map(|name| sandbox.write(OsStr::from_bytes(name), &padded));
    let mut verify = sandbox.spvload("verify -");
    verify
        .args(paths)
        .stdin(std::fs::File::open(sandbox.path("bare")).unwrap())
        .env("SPVLOAD_CACHE_DIR", sandbox.path(OsStr::from_bytes(b"c \xFF")));
    verify.env("SPVLOAD_BUILD", " Module ").env("SPVLOAD_LOG", "WARNING").exits(0).says("5 verified");
    assert_eq!(sandbox.programs_made().0, 1);
    for name in ["SPVLOAD_BUILD", "SPVLOAD_LOG", "SPVLOAD_CACHE_TRUST", "SPVLOAD_QUIRKS"] {
        sandbox.spvload("verify @basic").env(name, "maybe").exits(2).says(name);
    }
}

#[test]
fn link_loops_fifos_and_devices_end_at_once() {
    let sandbox = Sandbox::new("none");
    sandbox.write("in/deep/a.spv", bytes("basic"));
    for (target, link) in
        [("..", "in/deep/up"), ("self", "in/self"), ("gone", "in/dangling"), ("a.spv", "in/deep/0.spv")]
    {
        std::os::unix::fs::symlink(target, sandbox.path(link)).unwrap();
    }
    sandbox.command("mkfifo").arg("in/fifo").exits(0);
    sandbox.spvload("verify --static in").exits(0).says("in/deep/a.spv").says("1 module: 1 passed");
    sandbox.spvload("verify --static in/fifo").exits(2).says("empty");
    sandbox.spvload("verify --static in/self").exits(2).says("symbolic links");
    sandbox.spvload("verify --static /dev/zero").exits(2).says("a device");
    sandbox.spvload("verify --static -").stdin(std::fs::File::open("/dev/zero").unwrap()).exits(2);
}

#[test]
fn completions_and_quirks_are_listed() {
    let sandbox = Sandbox::new("none");
    sandbox.spvload("completions bash").exits(0).says("--allow-import");
    assert_eq!(
        sandbox.spvload("quirks --json").exits(0).json()["quirks"].as_array().unwrap().len(),
        spvload::Quirk::all().len()
    );
}

#[test]
fn the_disassembly_assembles_to_the_same_module() {
    let sandbox = Sandbox::new("none");
    for name in ["quirky", "no_kernels"] {
        let text = sandbox.spvload(&format!("inspect --json --disassemble @{name}")).exits(0).json()["modules"][0]["disassembly"].clone();
        sandbox.write("text.spvasm", text.as_str().unwrap());
        sandbox
            .command("spirv-as")
            .args(["--preserve-numeric-ids", "--target-env", "spv1.0", "text.spvasm", "-o", "again.spv"])
            .exits(0);
        assert_eq!(std::fs::read(sandbox.path("again.spv")).unwrap()[20..], bytes(name)[20..]);
    }
}
