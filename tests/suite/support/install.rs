//! An installation of this build, and the C programs made against it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Run, Sandbox, built, files_in, root};

/// The installation is moved before its first use, to show that nothing in it depends on its path.
static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let first = scratch("before the move");
    let library = built("libspvload_c.so");
    Command::new(root().join("scripts/install")).arg(&first).env("BUILT", library.parent().unwrap()).exits(0);
    let prefix = scratch("prefix");
    std::fs::rename(first, &prefix).unwrap();
    prefix
});

/// An empty folder that outlives the test which made it.
pub fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn prefix() -> &'static Path {
    &PREFIX
}

/// Compiles `tests/programs/NAME.c` against the installation. Call it once for each name.
pub fn c_program(name: &str, libraries: &[&str]) -> PathBuf {
    let (program, prefix) = (scratch(name).join(name), prefix().display());
    Command::new("cc")
        .args(["-g", "-Wall", "-Wextra", "-Werror", "-o"])
        .args([&program, &root().join(format!("tests/programs/{name}.c"))])
        .args([
            format!("-I{prefix}/include"),
            format!("-L{prefix}/lib"),
            format!("-Wl,--disable-new-dtags,-rpath,{prefix}/lib"),
        ])
        .args(libraries)
        .exits(0);
    program
}

pub fn hipcc(folder: impl AsRef<Path>) -> Command {
    let mut command = Command::new(prefix().join("bin/spvload-hipcc"));
    command.current_dir(folder).args(["-Wall", "-Wextra", "-Werror"]);
    command
}

impl Sandbox {
    /// Copies in the fixtures and the examples, so that nothing leads back to the checkout.
    pub fn with_files(self) -> Self {
        for folder in ["spirv/fixtures", "examples", "examples/runtime"] {
            for file in files_in(&root().join(folder)).into_iter().filter(|path| path.is_file()) {
                let bytes = std::fs::read(&file).unwrap();
                self.write(file.strip_prefix(root()).unwrap(), &bytes);
                self.write(file.file_name().unwrap(), &bytes);
            }
        }
        self
    }

    /// A shell command, for a user who has installed spvload.
    pub fn shell(&self, line: &str) -> Command {
        let mut command = self.command("bash");
        command
            .args(["-o", "pipefail", "-c", line])
            .env("PATH", format!("{}/bin:{}", prefix().display(), std::env::var("PATH").unwrap()))
            .env("PKG_CONFIG_PATH", prefix().join("lib/pkgconfig"))
            .env("CMAKE_PREFIX_PATH", prefix())
            .env("LD_LIBRARY_PATH", prefix().join("lib"));
        command
    }
}
