//! Finds clang and the tools that go with it, and says what is wrong with them.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};

const OLDEST_CLANG: u32 = 19;
const GET_CLANG: &str = "Install clang-19, clang-tools-19 and llvm-19, or set SPVLOAD_CLANG.";

/// A tool has failed with this status, and has said why itself.
#[derive(Debug)]
pub struct Failed(pub u8);

impl std::fmt::Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "it ended with status {}", self.0)
    }
}

impl std::error::Error for Failed {}

pub fn run(command: &mut Command) -> Result<()> {
    let program = PathBuf::from(command.get_program());
    let status = command.status().with_context(|| format!("{} cannot be run", program.display()))?;
    match status.code() {
        Some(0) => Ok(()),
        Some(code) => Err(Failed(code as u8).into()),
        None => Err(anyhow!("{} ended with {status}", program.display())),
    }
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    std::fs::write(path, bytes).with_context(|| format!("{} cannot be written", path.display()))
}

pub struct Toolchain {
    clang: PathBuf,
    version: u32,
    /// The folder in which clang says that it is installed. `clang` may be a wrapper in another folder.
    folder: PathBuf,
}

impl Toolchain {
    pub fn find() -> Result<Self> {
        let named = std::env::var_os("SPVLOAD_CLANG").filter(|name| !name.is_empty());
        let name = PathBuf::from(named.unwrap_or_else(|| OsString::from("clang++-19")));
        let clang = if name.components().count() > 1 { Some(name.clone()) } else { on_path(&name) };
        let clang = clang.with_context(|| format!("{} is not on PATH. {GET_CLANG}", name.display()))?;
        let banner = banner_of(&clang).map_err(|cause| anyhow!("{cause:#}. {GET_CLANG}"))?;
        let version = version_after(&banner, "clang version ")
            .with_context(|| format!("{} is not clang. {GET_CLANG}", clang.display()))?;
        ensure!(
            version >= OLDEST_CLANG,
            "{} is clang {version}, which is too old for HIP on SPIR-V. {GET_CLANG}",
            clang.display()
        );
        let folder = banner.lines().find_map(|line| line.strip_prefix("InstalledDir: ")).unwrap_or_default();
        Ok(Self { version, folder: folder.into(), clang })
    }

    pub fn clang(&self) -> Command {
        Command::new(&self.clang)
    }

    fn look_for(&self, tool: &str) -> Option<PathBuf> {
        let beside = Some(self.folder.join(tool)).filter(|path| is_program(path));
        beside.or_else(|| on_path(format!("{tool}-{}", self.version))).or_else(|| on_path(tool))
    }

    /// One of LLVM's own tools.
    pub fn tool(&self, name: &str) -> Result<Command> {
        let version = self.version;
        self.look_for(name).map(Command::new).with_context(|| {
            format!(
                "{name} is not beside clang or on PATH. Install clang-tools-{version} and llvm-{version}."
            )
        })
    }

    /// Finds `llvm-spirv`, and checks that it is new enough to read this clang's bitcode.
    pub fn translator(&self) -> Result<PathBuf> {
        let wanted = self.version;
        let advice = format!("Install llvm-spirv-{wanted}, from your distribution or conda-forge.");
        let path =
            self.look_for("llvm-spirv").with_context(|| format!("llvm-spirv is not on PATH. {advice}"))?;
        let banner = banner_of(&path).map_err(|cause| anyhow!("{cause:#}. {advice}"))?;
        let version = version_after(&banner, "LLVM version ")
            .with_context(|| format!("{} is not LLVM's SPIR-V translator. {advice}", path.display()))?;
        ensure!(
            version >= wanted,
            "{} is for LLVM {version}, and cannot read what clang {wanted} writes. {advice}",
            path.display()
        );
        Ok(path)
    }
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

fn on_path(name: impl AsRef<Path>) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders).map(|folder| folder.join(&name)).find(|path| is_program(path))
}

fn banner_of(program: &Path) -> Result<String> {
    let output = Command::new(program).arg("--version").output();
    let output = output.with_context(|| format!("{} cannot be run", program.display()))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let cause = complaint.lines().next().map_or_else(|| output.status.to_string(), str::to_owned);
    ensure!(output.status.success(), "{} does not work: {cause}", program.display());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn version_after(banner: &str, label: &str) -> Option<u32> {
    banner.split_once(label)?.1.split('.').next()?.parse().ok()
}
