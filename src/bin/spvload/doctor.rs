//! `spvload doctor`: tries each thing that spvload relies on, and says what to do about those that fail.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use spvload::Loader;
use spvload::unstable::program::worker::{Flags, IN_WORKER};
use spvload::unstable::text::escape;
use spvload::unstable::{REPORT_FILE, Report};

use crate::output::{BAD, GOOD, NOTICE, Output, SCHEMA, summary_of};
use crate::run::find_layer;
use crate::worker::{Client, DeviceReport};
use crate::{Status, compilers, devices};

const TIMEOUT: Duration = Duration::from_secs(120);
/// The variables that bear on OpenCL or on us start so.
const SETTINGS: [&str; 9] = [
    "SPVLOAD_",
    "OCL_",
    "OPENCL_",
    "RUSTICL_",
    "POCL_",
    "CL_CONFIG_",
    "HIP_",
    "LD_PRELOAD",
    "LD_LIBRARY_PATH",
];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    /// Something that only some uses need is missing.
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: String,
    status: Verdict,
    found: String,
    /// What to do, unless it is ok.
    help: Option<String>,
}

type Finding = (Verdict, String, Option<String>);

fn ok(found: impl Into<String>) -> Finding {
    (Verdict::Ok, found.into(), None)
}

fn trouble(status: Verdict, found: impl Into<String>, help: impl Into<String>) -> Finding {
    (status, found.into(), Some(help.into()))
}

/// For one of our own errors, which end in their way out.
fn from_error(status: Verdict, message: &str, or_else: &str) -> Finding {
    let (found, help) = message.rsplit_once("; ").unwrap_or((message, or_else));
    trouble(status, found, help.trim_start_matches("help: "))
}

pub fn run(json: bool, out: &mut Output) -> Status {
    let mut checks: Vec<Check> = Vec::new();
    let mut note = |name: &str, (status, found, help): Finding| {
        checks.push(Check { name: name.to_owned(), status, found, help })
    };
    let devices = match spvload::unstable::log_level().and_then(|_| Loader::new()) {
        Ok(loader) => check_opencl(&loader, &mut note),
        Err(error) => {
            note("settings", from_error(Verdict::Failed, &summary_of(&error), "correct the variable"));
            Vec::new()
        }
    };
    note("worker", check_worker());
    note("HIP compiler", check_hip_compiler());

    if json {
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
        let settings: BTreeMap<String, String> =
            variables.filter(|(name, _)| SETTINGS.iter().any(|start| name.starts_with(start))).collect();
        let system = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
        let system = system
            .lines()
            .find_map(|line| line.strip_prefix("PRETTY_NAME="))
            .map(|name| name.trim_matches('"'));
        out.json(&json!({
            "schema": SCHEMA, "version": env!("CARGO_PKG_VERSION"), "architecture": std::env::consts::ARCH, "system": system,
            "settings": settings, "checks": checks, "devices": devices, "compilers": compilers::find_all(),
        }));
    }
    for Check { name, status, found, help } in checks.iter().filter(|_| !json) {
        let (word, style) = match status {
            Verdict::Ok => ("ok", GOOD),
            Verdict::Warning => ("warning", NOTICE),
            Verdict::Failed => ("FAILED", BAD),
        };
        out.line(format_args!("{style}{word:7}{style:#} {name}: {}", escape(found)));
        help.iter().for_each(|help| out.line(format_args!("        help: {}", escape(help))));
    }
    if checks.iter().any(|check| check.status == Verdict::Failed) { Status::Failed } else { Status::Passed }
}

fn check_opencl(loader: &Loader, note: &mut dyn FnMut(&str, Finding)) -> Vec<DeviceReport> {
    let client = Client::new(Flags::default(), TIMEOUT);
    let devices = match client.devices(&[]) {
        Ok(devices) => devices,
        Err(why) => {
            note(
                "OpenCL",
                trouble(
                    Verdict::Failed,
                    why,
                    "install an ICD loader and a driver, or correct the variables that choose them; clinfo should list a device",
                ),
            );
            return Vec::new();
        }
    };
    note("OpenCL", ok(client.library().unwrap_or_else(|| "it is loaded".to_owned())));
    for driver in client.unloadable_drivers() {
        note(
            "driver",
            trouble(Verdict::Warning, driver.to_string(), "install it again, or remove its .icd file"),
        );
    }
    let mut is_cached: Option<bool> = None;
    for device in &devices {
        let (name, what) =
            (format!("device {}", device.index), format!("{} ({})", device.name, device.platform));
        let Some(spirv) = &device.spirv else {
            note(
                &name,
                trouble(
                    Verdict::Warning,
                    format!("{what} takes no SPIR-V"),
                    "the layer still caches its OpenCL C; for the rest, use another device or a newer driver",
                ),
            );
            continue;
        };
        let what = format!("{what}, SPIR-V {spirv}, {}", device.memory);
        match client.self_test(device.index) {
            Ok(was_cached) => {
                is_cached = Some(was_cached && is_cached != Some(false));
                note(&name, ok(format!("{what}; a kernel built and ran")));
            }
            Err(why) => note(
                &name,
                trouble(
                    Verdict::Failed,
                    format!("{what}: {why}"),
                    "update the driver, or choose another with OCL_ICD_VENDORS",
                ),
            ),
        }
    }
    if !devices.iter().any(|device| device.takes_spirv) {
        note(
            "SPIR-V",
            from_error(Verdict::Warning, &devices::none_takes_spirv(&client), "install another driver"),
        );
    }
    note("layer", check_layer());
    note("cache", check_cache(loader, is_cached));
    devices
}

/// Starts OpenCL with the layer named in one variable, and sees whether the layer reports.
fn is_layer_reached_by(variable: &str, layer: &Path) -> std::io::Result<bool> {
    let reports = tempfile::NamedTempFile::new()?;
    let mut environment: BTreeMap<&str, OsString> =
        [IN_WORKER, "OPENCL_LAYERS", "LD_PRELOAD", "SPVLOAD_CACHE_DIR"]
            .map(|name| (name, OsString::new()))
            .into();
    environment.extend([(variable, layer.into()), (REPORT_FILE, reports.path().into())]);
    let environment = environment.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let client =
        Client::new(Flags { no_cache: true, ..Flags::default() }, TIMEOUT).with_environment(environment);
    let device = client.devices(&[]).unwrap_or_default().into_iter().find(|device| device.takes_spirv);
    let _ = device.map(|device| client.self_test(device.index));
    Ok(Report::total(&std::fs::read_to_string(&reports)?).is_some())
}

fn check_layer() -> Finding {
    let layer = match find_layer() {
        Ok(layer) => layer,
        Err(why) => return from_error(Verdict::Failed, &why, "install spvload again"),
    };
    let path = layer.display();
    match (is_layer_reached_by("OPENCL_LAYERS", &layer), is_layer_reached_by("LD_PRELOAD", &layer)) {
        (Ok(true), _) => ok(format!("the ICD loader takes {path}")),
        (_, Ok(true)) => trouble(
            Verdict::Warning,
            "this OpenCL library takes no layers, so only LD_PRELOAD reaches a program",
            "use spvload run, which sets that; or install ocl-icd 2.3 or Khronos's loader",
        ),
        (Err(cause), _) => trouble(
            Verdict::Failed,
            format!("it cannot be tried: {cause}"),
            "set TMPDIR to a folder that can be written",
        ),
        _ => trouble(
            Verdict::Failed,
            format!("{path} was never called"),
            "check it with ldd, and install ocl-icd 2.3 or Khronos's loader",
        ),
    }
}

/// `is_cached` says whether the test module got into the cache, if it was built.
fn check_cache(loader: &Loader, is_cached: Option<bool>) -> Finding {
    let Some(cache) = loader.cache() else {
        return trouble(
            Verdict::Warning,
            "it is off, so every start builds again",
            "set SPVLOAD_CACHE_DIR to a folder",
        );
    };
    let folder = cache.folder().display();
    let help = "set SPVLOAD_CACHE_DIR to a folder of your own, with room, that others cannot write to";
    match (cache.entries(), is_cached) {
        (Err(cause), _) => trouble(Verdict::Failed, format!("{folder} cannot be read: {cause}"), help),
        (Ok(entries), Some(false)) if entries.is_empty() => {
            trouble(Verdict::Failed, format!("a build could not be stored in {folder}"), help)
        }
        (Ok(_), Some(false)) => trouble(
            Verdict::Warning,
            format!("a new build could not be stored in {folder}"),
            format!("unless it is meant to be read-only, {help}"),
        ),
        (Ok(entries), _) => ok(format!(
            "{folder}, with {} of programs",
            indicatif::BinaryBytes(entries.iter().map(|entry| entry.size).sum())
        )),
    }
}

fn beside_this_command(name: &str) -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.with_file_name(name)).filter(|path| path.is_file())
}

/// The C and Rust libraries start the `spvload` that is on `PATH`.
fn check_worker() -> Finding {
    let folder = std::env::current_exe().unwrap_or_default().with_file_name("");
    let help = format!(
        "put {} first on PATH, or a program that embeds the library cannot build in parallel or isolated",
        folder.display()
    );
    match Client::of_command("spvload".into(), Flags::default(), TIMEOUT).greet() {
        Ok(()) => ok("the spvload on PATH answers"),
        Err(why) => trouble(Verdict::Warning, format!("the spvload on PATH cannot be used: {why}"), help),
    }
}

fn check_hip_compiler() -> Finding {
    let Some(compiler) = beside_this_command("spvload-hipcc") else {
        return trouble(
            Verdict::Warning,
            "spvload-hipcc is not installed",
            "only compiling HIP needs it; the .deb, the .rpm and the tarball have it",
        );
    };
    let compile = || {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("k.hip"), "__global__ void k(int *out) { *out = threadIdx.x; }")?;
        Command::new(&compiler)
            .args(["--genco", "k.hip", "-o", "k.out"])
            .current_dir(&folder)
            .stdin(Stdio::null())
            .output()
    };
    let help = "only compiling HIP needs it; install clang 19 or later, and llvm-spirv of the same version";
    match compile() {
        Ok(output) if output.status.success() => ok(format!("{} compiled a kernel", compiler.display())),
        Ok(output) => trouble(
            Verdict::Warning,
            String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("it failed"),
            help,
        ),
        Err(cause) => trouble(
            Verdict::Warning,
            format!("{} cannot be run: {cause}", compiler.display()),
            "install spvload again",
        ),
    }
}
