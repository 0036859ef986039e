//! `spvload run` as a service's guard: what it requires and reports, and the manual's recipes.

use serde_json::{Value, json};

use crate::layer::{ran, shell, with_sources};
use crate::support::install::prefix;
use crate::support::{Run, Sandbox, first_driver, root};

fn report(sandbox: &Sandbox) -> Value {
    serde_json::from_slice(&std::fs::read(sandbox.path("report.json")).unwrap()).unwrap()
}

#[test]
fn require_fails_unless_the_layer_was_used_and_verified_every_program() {
    let sandbox = with_sources(Sandbox::new(&first_driver()));
    let run = |rest: &str| shell(&sandbox, &rest.replace("RUN", "run --require --report report.json --"));
    run("RUN true").exits(125).says("true never used the layer");
    assert_eq!(report(&sandbox), json!({ "schema": 1, "layer_used": false, "programs": [] }));
    run("RUN host threads kernels.cl").exits(0);
    run("RUN host threads kernels.spv").exits(0);
    run("RUN host build kernels.spv")
        .exits(125)
        .says("the program gave a binary of its own")
        .says("1 from binaries");
    sandbox.write("odd.cl", "kernel void k(global int *out) { *out = 1; } // ??=");
    run("RUN host threads odd.cl").exits(125).says("4 programs could not be verified");
    run("RUN env SPVLOAD_ISOLATE=perhaps host threads kernels.cl").exits(125).says("never used the layer");
    run("TMPDIR=/nowhere RUN true").exits(125).says("set TMPDIR");
    shell(&sandbox, "run --report absent/report.json -- touch ran")
        .exits(125)
        .says("absent/report.json cannot be written");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn the_report_and_the_cache_s_list_say_what_each_program_is() {
    let sandbox = with_sources(Sandbox::new(&first_driver()));
    let first = |line: &str| {
        ran(&sandbox, &line.replace("RUN", "run --fill --report report.json --"));
        let program = report(&sandbox)["programs"][0].take();
        assert!(program["process"] == "plain_opencl" && program["seconds"].as_f64().unwrap() > 0.0);
        assert!(program["kernels"].as_array().unwrap().contains(&json!("k")), "{program}");
        json!([program["outcome"], program["verified"], program["not_cached"]])
    };
    for file in ["kernels.cl", "kernels.spv"] {
        let build = format!("RUN host build {file}");
        assert_eq!(first(&format!("SPVLOAD_CACHE_DIR= {build}")), json!(["built", true, "the cache is off"]));
        assert_eq!(first(&format!("SPVFAULT=drop=k {build}")), json!(["failed", false, "it failed"]));
        assert_eq!(first(&build), json!(["built", true, null]));
        assert_eq!(first(&build), json!(["hit", true, null]));
        assert_eq!(report(&sandbox)["programs"][1]["outcome"], "binary");
    }
    let timed = first("OPTIONS=-DNOW=__TIME__ RUN host build kernels.cl");
    assert_eq!(timed, json!(["built", true, "it may use the time, or ask whether a file exists"]));

    let device = &sandbox.spvload("devices --json").exits(0).json()["devices"][0]["name"];
    let entries = sandbox.spvload("cache list --json").exits(0).says("plain_opencl").json();
    assert_eq!(entries["entries"].as_array().unwrap().len(), 2);
    for entry in entries["entries"].as_array().unwrap() {
        assert!(entry["program"] == "plain_opencl" && entry["device"] == *device, "{entry}");
        assert!(entry["kernels"].as_array().unwrap().len() == 3 && entry["kernel_count"] == 4, "{entry}");
    }
    sandbox.spvload("cache list").exits(0).says("plain_opencl").says("zulu, k, tiled and 1 more");
}

/// A recipe from the manual, with its folders inside the sandbox and the tests' host as its program.
fn recipe(sandbox: &Sandbox, language: &str) -> String {
    let page = std::fs::read_to_string(root().join("docs/service.md")).unwrap();
    let block = page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    sandbox.write("opt/app/server", "exec \"$HOST\" threads kernels.cl");
    shell(sandbox, "chmod +x opt/app/server && mkdir -p var/cache/app var/log/app").exits(0);
    let here = sandbox.path("").display().to_string();
    let block = block.replace("/opt/app", &format!("{here}opt/app")).replace("/var/", &format!("{here}var/"));
    block.replace("/usr/local", &prefix().display().to_string())
}

fn values<'a>(recipe: &'a str, start: &'a str) -> Vec<&'a str> {
    recipe.lines().filter_map(|line| line.strip_prefix(start)).collect()
}

#[test]
fn the_systemd_unit_s_command_fills_its_cache_and_then_hits() {
    let sandbox = with_sources(Sandbox::new(&first_driver()));
    let unit = recipe(&sandbox, "ini");
    let line = format!("{} {}", values(&unit, "Environment=").join(" "), values(&unit, "ExecStart=")[0]);
    sandbox.write("start", format!("SPVLOAD_QUIRKS=-slow-binaries {line}"));
    ran(&sandbox, "sh start && sh start && cat var/log/app/opencl.json").says("\"hit\"");
    assert_eq!(crate::support::entries_in(&sandbox.path("var/cache/app")).len(), 1);
}

#[test]
#[ignore = "needs systemd"]
fn systemd_accepts_the_unit() {
    let sandbox = Sandbox::new("none");
    let unit = sandbox.write("app.service", recipe(&sandbox, "ini"));
    assert_eq!(sandbox.command("systemd-analyze").arg("verify").arg(unit).exits(0).stderr, "");
}

/// There may be no container engine, so the recipe's lines run in a shell, on a read-only mount.
#[test]
#[ignore = "needs the right to make a mount namespace"]
fn the_container_s_cache_is_filled_by_its_build_and_hits_read_only() {
    let sandbox = with_sources(Sandbox::new(&first_driver()));
    let file = recipe(&sandbox, "dockerfile");
    let command: Vec<String> = serde_json::from_str(values(&file, "CMD ")[0]).unwrap();
    let export = format!("export {}", values(&file, "ENV ").join(" "));
    sandbox.write("build", format!("{export}\n{}", values(&file, "RUN ").join("\n")));
    sandbox.write(
        "start",
        format!("{export}\nmount -o bind,ro opt opt\nSPVLOAD_LOG=info {}", command.join(" ")),
    );
    ran(&sandbox, "sh -e build");
    let started = ran(&sandbox, "unshare --map-root-user --mount sh -e start");
    assert_eq!(started.stderr.matches("loaded from the cache").count(), 4, "{started:?}");
}
