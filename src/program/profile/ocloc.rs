//! Builds with `ocloc`, the compiler of Intel's GPU driver, which needs no GPU. It reports success
//! for a module with an undefined symbol, so its output is checked.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use object::{Object, ObjectSection, ObjectSymbol};

use super::Profile;
use crate::error::{Cause, Diagnosis, Error, ErrorKind, Result};
use crate::program::outline::Cut;
use crate::program::plan::Planner;
use crate::program::{Prepared, Settings, explain};
use crate::spirv::Spirv;

/// The driver defines these symbols when it loads a binary.
const PATCHED: &str = "__INTEL_";
const QUERY_TIMEOUT: Option<Duration> = Some(Duration::from_secs(60));

#[derive(Clone)]
pub struct Ocloc {
    pub path: PathBuf,
    pub version: String,
}

pub struct Compiled {
    pub log: Vec<u8>,
    /// The kernels that need what the device lacks, each with its error.
    pub left_out: Vec<(String, Error)>,
}

/// One run of the compiler, in a folder of its own, since it writes files for every command.
struct Run {
    folder: tempfile::TempDir,
    /// There is none if it ran out of time.
    status: Option<ExitStatus>,
    output: Vec<u8>,
}

fn run(program: &Path, arguments: &[&str], input: &[u8], timeout: Option<Duration>) -> io::Result<Run> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("in.spv"), input)?;
    let log = File::create(folder.path().join("log"))?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(&folder).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    let (mut child, start) = (command.spawn()?, Instant::now());
    let mut status = child.try_wait()?;
    while status.is_none() && timeout.is_none_or(|limit| start.elapsed() < limit) {
        std::thread::sleep(Duration::from_millis(5));
        status = child.try_wait()?;
    }
    if status.is_none() {
        child.kill()?;
        child.wait()?;
    }
    Ok(Run { output: std::fs::read(folder.path().join("log"))?, folder, status })
}

fn query(program: &Path, arguments: &[&str]) -> Result<String, String> {
    let ran = run(program, arguments, &[], QUERY_TIMEOUT).map_err(|cause| cause.to_string())?;
    let text = String::from_utf8_lossy(&ran.output).trim().to_owned();
    if ran.status.is_some_and(|status| status.success()) { Ok(text) } else { Err(text) }
}

impl Ocloc {
    /// The first on `PATH`. Debian has it only under a name with its version.
    pub fn find() -> Result<Self, String> {
        let is_it = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let is_named_so = name == "ocloc"
                || name.strip_prefix("ocloc-").is_some_and(|rest| rest.starts_with(char::is_numeric));
            is_named_so
                && file
                    .metadata()
                    .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
        };
        let in_folder = |folder: PathBuf| {
            let files = std::fs::read_dir(std::path::absolute(folder).ok()?)
                .ok()?
                .flatten()
                .map(|entry| entry.path());
            files.filter(is_it).max_by_key(|file| (file.ends_with("ocloc"), file.clone()))
        };
        let path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).find_map(in_folder);
        let path = path.ok_or(
            "ocloc is not on PATH; install intel-ocloc, from your distribution or Intel's compute runtime",
        )?;
        match query(&path, &["query", "OCL_DRIVER_VERSION"]) {
            Ok(version) => Ok(Self { path, version }),
            Err(said) => Err(format!("{} does not run: {said}; install it again", path.display())),
        }
    }

    /// What the compiler says of a device, which is named as for its `-device`.
    pub fn profile(&self, device: &str) -> Result<Profile, String> {
        // For an unknown device it prints an error, and reports success.
        let answer = query(&self.path, &["query", "CL_DEVICE_EXTENSIONS", "-device", device]);
        let Some(extensions) = answer.ok().filter(|text| text.starts_with("cl_")) else {
            let version = &self.version;
            return Err(format!(
                "ocloc {version} does not know that device; try tgllp, dg2, bmg or pvc, or see ocloc compile --help"
            ));
        };
        // ocloc gives neither the subgroup sizes nor the local memory. Both changed with
        // Ponte Vecchio and Xe2, which brought this extension.
        let (sizes, local_memory) = if extensions.contains("cl_intel_subgroup_2d_block_io") {
            ("16 32", 128 << 10)
        } else {
            ("8 16 32", 64 << 10)
        };
        Profile::parse(&format!(
            "spvload profile 1\nname = Intel {device}\nplatform = Intel(R) OpenCL Graphics\nspirv = 1.5\naddress bits = 64\n\
            subgroups = yes\ngeneric pointers = yes\nprogram-scope variables = yes\nsubgroup sizes = {sizes}\n\
            local memory = {local_memory}\nargument bytes = 2048\nextensions = {}",
            extensions.replace('\n', " ")
        ))
    }

    /// Builds a module after the device's quirks, and checks the output.
    pub fn verify(
        &self,
        (device, profile): (&str, &Profile),
        prepared: &Arc<Prepared>,
        settings: &Settings,
        timeout: Option<Duration>,
    ) -> Result<Compiled> {
        let planner = Planner { prepared, device: &profile.device, settings };
        let plan = planner.plan(Cut::Whole)?;
        let built = &plan.code(planner)?.adapted;
        let kernels: Vec<&str> = prepared.spirv.kernels().iter().map(|kernel| kernel.name()).collect();
        let outcome = settings
            .quirks
            .check(built, &profile.device)
            .and_then(|()| self.compile(device, built, &plan.options, timeout));
        let log = outcome.map_err(|error| {
            error.amend(|found| explain::blame(found, &prepared.spirv, built, &kernels, &profile.device))
        })?;
        Ok(Compiled { log, left_out: plan.left_out().collect() })
    }

    fn compile(
        &self,
        device: &str,
        module: &Spirv<'_>,
        options: &str,
        timeout: Option<Duration>,
    ) -> Result<Vec<u8>> {
        if module.kernels().is_empty() {
            return Ok(Vec::new());
        }
        let unable =
            |cause: io::Error| Error::new(ErrorKind::NotInitialized, format!("ocloc cannot be run: {cause}"));
        let mut arguments: Vec<&str> =
            "compile -spirv_input -file in.spv -output out -output_no_suffix".split(' ').collect();
        arguments.extend(["-device", device, "-options", options]);
        let Run { folder, status, output } =
            run(&self.path, &arguments, module.bytes(), timeout).map_err(unable)?;
        let diagnosis = match status.map(|status| (status.code(), status.signal())) {
            None => Diagnosis::new(Cause::DriverDied, "timed out"),
            Some((Some(0), _)) => {
                match check(&std::fs::read(folder.path().join("out.bin")).map_err(unable)?, module)? {
                    None => return Ok(output),
                    Some(diagnosis) => diagnosis,
                }
            }
            Some((Some(code), _)) => {
                Diagnosis::new(Cause::Rejected, format!("ocloc exited with status {code}"))
            }
            Some((_, signal)) => {
                Diagnosis::new(Cause::DriverDied, format!("was killed by signal {}", signal.unwrap_or(0)))
            }
        };
        let log = [&diagnosis.log[..], &output].concat();
        Err(Error::diagnosed(diagnosis.with_log(log)))
    }
}

/// Gives what is wrong with the compiler's output, if anything.
fn check(binary: &[u8], module: &Spirv<'_>) -> Result<Option<Diagnosis>> {
    let unknown = || {
        Error::new(
            ErrorKind::NotInitialized,
            "ocloc's output is not a zebin file; use a newer ocloc, and name one device",
        )
    };
    let file = object::File::parse(binary).map_err(|_| unknown())?;
    let description =
        file.section_by_name(".ze_info").and_then(|section| section.data().ok()).ok_or_else(unknown)?;
    let description = String::from_utf8_lossy(description);
    let made = argument_counts(&description);
    let undefined = file.symbols().filter(ObjectSymbol::is_undefined).filter_map(|symbol| symbol.name().ok());
    let undefined: Vec<&str> =
        undefined.filter(|name| !name.is_empty() && !name.starts_with(PATCHED)).collect();

    let mut diagnosis = Diagnosis::new(Cause::KernelsDropped, "");
    let imports = module.imports();
    let chains = imports
        .iter()
        .filter(|import| undefined.contains(&import.symbol()))
        .flat_map(|import| import.chains());
    let broken: Vec<&str> = chains.map(|chain| chain.kernel()).collect();
    for kernel in module.kernels() {
        let (name, declared) = (kernel.name(), kernel.arguments().len());
        // The driver refuses the binary for any such symbol, even one that no kernel is seen to reach.
        let is_broken = broken.contains(&name) || broken.is_empty() && !undefined.is_empty();
        match made.get(name) {
            Some(&Some(found)) if found != declared => {
                diagnosis.miscounted.push((name.to_owned(), declared, found))
            }
            Some(_) if !is_broken => continue,
            _ => {}
        }
        diagnosis.missing.push(name.to_owned());
    }
    if !undefined.is_empty() {
        diagnosis.log =
            format!("error: undefined in ocloc's output: {}\n", undefined.join(", ")).into_bytes();
    }
    Ok(Some(diagnosis).filter(|diagnosis| !diagnosis.missing.is_empty()))
}

/// Reads the YAML that the compiler writes, which lists each kernel, and then each one's arguments.
/// It does not list the arguments of a kernel with explicit SIMD.
fn argument_counts(description: &str) -> HashMap<&str, Option<usize>> {
    let (mut counts, mut part, mut kernel): (HashMap<&str, Option<usize>>, &str, &str) = Default::default();
    for line in description.lines() {
        if !line.starts_with(' ') {
            part = line;
        } else if let Some(name) = line.strip_prefix("  - name:") {
            kernel = name.trim().trim_matches(['\'', '"']);
            match part {
                "kernels:" => _ = counts.insert(kernel, None),
                "kernels_misc_info:" => _ = counts.entry(kernel).and_modify(|count| *count = Some(0)),
                _ => {}
            }
        } else if part == "kernels_misc_info:" && line.trim_start().starts_with("- index:") {
            counts.entry(kernel).and_modify(|count| *count = count.map(|so_far| so_far + 1));
        }
    }
    counts
}
