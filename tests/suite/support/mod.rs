//! Drivers, processes and files for the tests.

pub mod compile;
pub mod generate;
pub mod hip_programs;
pub mod install;
pub mod layer;
mod rig;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

pub use rig::{Rig, in_child, on_drivers, on_drivers_with_wide_subgroups, on_each_driver};
use serde_json::Value;
use spvload::spirv::Spirv;

pub const SPVLOAD: &str = env!("CARGO_BIN_EXE_spvload");

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A committed module, such as "basic" or "layer/kernels". `spirv/rebuild` compiles them.
pub fn fixture(name: &str) -> PathBuf {
    root().join(format!("spirv/fixtures/{name}.spv"))
}

pub fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

/// A library of the workspace, which `cargo test` alone does not build.
pub fn built(file: &str) -> PathBuf {
    let path = Path::new(SPVLOAD).with_file_name(file);
    assert!(path.exists(), "{} is missing: run scripts/test, or cargo build --workspace", path.display());
    path
}

/// A value for `PATH` in which a library finds this build's worker.
pub fn path_with_spvload() -> String {
    format!("{}:{}", Path::new(SPVLOAD).parent().unwrap().display(), std::env::var("PATH").unwrap())
}

pub fn drivers_dir() -> PathBuf {
    std::env::var_os("SPVLOAD_DRIVERS_DIR").map_or_else(|| root().join(".drivers"), PathBuf::from)
}

/// The drivers that every test runs on.
pub fn drivers() -> Vec<String> {
    let names = std::env::var("SPVLOAD_TEST_DRIVERS").unwrap_or_else(|_| "intel".to_owned());
    assert!(!names.trim().is_empty(), "SPVLOAD_TEST_DRIVERS names no driver: unset it, and run scripts/test");
    names.split_whitespace().map(str::to_owned).collect()
}

/// The drivers for a test that needs `what`, which Rusticl lacks. Fails if that leaves none.
pub fn drivers_but_rusticl(what: &str) -> Vec<String> {
    let able: Vec<String> = drivers().into_iter().filter(|driver| driver != "rusticl").collect();
    assert!(!able.is_empty(), "Rusticl lacks {what}: add intel or pocl to SPVLOAD_TEST_DRIVERS");
    able
}

pub fn first_driver() -> String {
    drivers().remove(0)
}

/// A scratch folder, and the environment of the processes that a test starts.
pub struct Sandbox {
    folder: tempfile::TempDir,
    pub driver: String,
}

impl Sandbox {
    /// `driver` is "system", "none", or names such as "intel+rusticl". "panfrost" is Zink with only
    /// the abilities of Mali's open driver.
    pub fn new(driver: &str) -> Self {
        let sandbox = Self { folder: tempfile::tempdir().unwrap(), driver: driver.to_owned() };
        std::fs::create_dir(sandbox.path("icd")).unwrap();
        for name in driver.split('+').filter(|name| !["system", "none"].contains(name)) {
            let name = if name == "panfrost" { "zink" } else { name };
            let icd = drivers_dir().join(format!("icd/{name}/{name}.icd"));
            assert!(icd.exists(), "the driver {name} is not installed: scripts/test --all installs it");
            std::fs::copy(icd, sandbox.path(format!("icd/{name}.icd"))).unwrap();
        }
        sandbox
    }

    /// One sandbox for each of [`drivers`].
    pub fn each() -> impl Iterator<Item = Self> {
        drivers().into_iter().map(|driver| Self::new(&driver))
    }

    /// The two set-ups that have no SVM.
    pub fn without_svm() -> impl Iterator<Item = Self> {
        ["zink", "panfrost"].into_iter().map(Self::new)
    }

    /// [`each`](Self::each), and then [those without SVM](Self::without_svm).
    pub fn all() -> impl Iterator<Item = Self> {
        Self::each().chain(Self::without_svm())
    }

    pub fn has_svm(&self) -> bool {
        !matches!(self.driver.as_str(), "zink" | "panfrost")
    }

    pub fn is_mesa(&self) -> bool {
        self.driver == "rusticl" || !self.has_svm()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    /// A command that runs in this folder, sees only this sandbox's drivers and cache, and has the
    /// fault layer loaded with no fault switched on.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(&program);
        if self.is_mesa() {
            command = Command::new(root().join("scripts/with-rusticl"));
            command.args((!self.has_svm()).then_some("--zink")).arg(program);
        }
        let inherited = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
        for name in inherited.filter(|name| {
            name.starts_with("SPVLOAD_") && !name.contains("DRIVERS") && name != "SPVLOAD_CORPUS"
                || name.contains("COLOR")
        }) {
            command.env_remove(name);
        }
        if self.driver != "system" {
            command.env("OCL_ICD_VENDORS", self.path("icd"));
        }
        command
            .current_dir(self.path(""))
            .env("SPVLOAD_CACHE_DIR", self.path("cache"))
            .env("OPENCL_LAYERS", built("libspvload_fault_layer.so"))
            .env("SPVFAULT", self.faults(""))
            .env("POCL_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("pocl"))
            .env("MESA_SHADER_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("mesa"))
            .env("LP_CL", "1")
            .env("RUSTICL_ENABLE", "llvmpipe");
        command
    }

    /// A value for `SPVFAULT` that keeps the trace on.
    pub fn faults(&self, faults: &str) -> String {
        let always = if self.driver == "panfrost" { "panfrost," } else { "" };
        format!("trace={},{always}{faults}", self.path("trace").display())
    }

    /// The `spvload` command. An argument `@name` stands for the fixture of that name.
    pub fn spvload(&self, arguments: &str) -> Command {
        let mut command = self.command(SPVLOAD);
        command.args(
            arguments
                .split_whitespace()
                .map(|word| word.strip_prefix('@').map_or_else(|| word.into(), fixture)),
        );
        command
    }

    /// How many programs any process has made from SPIR-V, and from binaries, since the last call.
    pub fn programs_made(&self) -> (usize, usize) {
        let made = self.peek_programs_made();
        let _ = std::fs::remove_file(self.path("trace"));
        made
    }

    pub fn peek_programs_made(&self) -> (usize, usize) {
        let trace = std::fs::read_to_string(self.path("trace")).unwrap_or_default();
        (trace.matches("spirv").count(), trace.matches("binary").count())
    }

    pub fn entries(&self) -> Vec<PathBuf> {
        entries_in(&self.path("cache"))
    }
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

pub fn entries_in(folder: &Path) -> Vec<PathBuf> {
    files_in(folder).into_iter().filter(|path| path.to_string_lossy().ends_with(".spvload-v2")).collect()
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exited(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert_has(format!("{}{}", self.stdout, self.stderr), text);
        self
    }

    /// Prints the child's lines that start with "figure:", which `--nocapture` then shows.
    pub fn print_figures(&self) {
        self.stdout
            .lines()
            .filter_map(|line| line.split_once("figure:"))
            .for_each(|(_, text)| println!("figure:{text}"));
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub trait Run {
    /// Runs to the end, and checks the exit status.
    fn exits(&mut self, status: i32) -> Ran;
}

impl Run for Command {
    #[track_caller]
    fn exits(&mut self, status: i32) -> Ran {
        match self.output() {
            Ok(output) => Ran::from(output).exited(status),
            Err(error) => {
                panic!("{:?} cannot be run ({error}): scripts/test --all installs it", self.get_program())
            }
        }
    }
}

#[track_caller]
pub fn assert_has(whole: impl std::fmt::Display, part: &str) {
    assert!(whole.to_string().contains(part), "{part:?} is not in:\n{whole}");
}

/// Polls until the condition holds. The deadline is generous, because its only job is to end a hang.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The errors that `spirv-val` reports for a module, or `None` if it is valid.
pub fn objection_to(module: &Spirv<'_>) -> Option<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, module.bytes()).unwrap();
    let output = Command::new("spirv-val")
        .arg(file.path())
        .output()
        .expect("spirv-val is missing: install spirv-tools");
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

/// The modules directly in `spirv/fixtures` and `spirv/devlib` that the scanner accepts.
pub fn all_fixtures() -> Vec<(PathBuf, Spirv<'static>)> {
    let files =
        ["spirv/fixtures", "spirv/devlib"].into_iter().flat_map(|folder| files_in(&root().join(folder)));
    let modules: Vec<_> = files
        .filter(|path| path.is_file())
        .filter_map(|path| Some((path.clone(), Spirv::parse(std::fs::read(path).unwrap()).ok()?)))
        .collect();
    assert!(modules.len() > 20);
    modules
}

/// The module after every pass, as a device with no optional ability would get it.
pub fn with_every_quirk(module: &Spirv<'_>) -> spvload::Result<Spirv<'static>> {
    let rewritten = spvload::unstable::program::rewrite_alone(module, |_| true)?;
    Ok(rewritten.unwrap_or_else(|| Spirv::parse(module.bytes().to_vec()).unwrap()))
}
