//! An installation of this build, and the C programs made against it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Run, Sandbox, built, files_in, root};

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
