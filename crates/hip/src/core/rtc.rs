//! Compiles a program at run time, by calling `spvload-hipcc`.

use std::ffi::{CString, OsString};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

const COMPILER: &str = "spvload-hipcc";
/// This environment variable names a file. For each variable whose name starts with `LOWERED_NAME`,
/// the compiler writes a line there with the mangled name of what it points to.
const LOWERED_NAMES_FILE: &str = "SPVLOAD_INTERNAL_LOWERED_NAMES";
const LOWERED_NAME: &str = "__spvload_lowered_";

#[derive(Default)]
pub struct Program {
    pub name: String,
    pub source: Vec<u8>,
    pub headers: Vec<(PathBuf, Vec<u8>)>,
    /// Each name expression, with its lowered name once there is one.
    pub names: Vec<(String, Option<CString>)>,
    pub log: Vec<u8>,
    pub code: Option<Vec<u8>>,
}

/// Whether a header of this name would be written inside the folder that is made for it.
pub fn stays_inside(header: &Path) -> bool {
    header.file_name().is_some()
        && header.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

impl Program {
    /// Compiles the program. Afterwards either `code` is set, or `log` says why it is not.
    pub fn compile(&mut self, options: &[OsString]) {
        (self.log, self.code) = (Vec::new(), None);
        if let Err(cause) = self.run_compiler(options) {
            self.log.extend(format!("hiprtc: {cause}\n").into_bytes());
        }
    }

    fn run_compiler(&mut self, options: &[OsString]) -> io::Result<()> {
        let scratch = tempfile::tempdir()?;
        let [headers, source, code, names] =
            ["headers", "source.hip", "code", "names"].map(|name| scratch.path().join(name));
        for (name, text) in &self.headers {
            let path = headers.join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(&headers))?;
            std::fs::write(path, text)?;
        }
        std::fs::write(&source, self.whole_source())?;

        let compiler = spvload_ffi::installed_program(COMPILER).unwrap_or_else(|| COMPILER.into());
        let mut command = Command::new(compiler);
        command.args(["--genco", "-D__HIPCC_RTC__", "-I"]).arg(headers);
        command.args(
            options.iter().filter(|option| !option.to_string_lossy().starts_with("--gpu-architecture=")),
        );
        // hiprtc programs are never linked with each other, so relocatable code is turned off.
        command.arg("-fno-gpu-rdc").arg(source).arg("-o").arg(&code).env(LOWERED_NAMES_FILE, &names);
        let started = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut child = started.map_err(|cause| {
            io::Error::other(format!(
                "{COMPILER} cannot be run: {cause}. Install all of spvload with scripts/install, or put \
                 {COMPILER} on PATH. It needs clang-19, clang-tools-19, llvm-19 and llvm-spirv-19."
            ))
        })?;
        let read = child.stderr.take().map(|mut log| io::copy(&mut log, &mut self.log));
        // If the host ignores SIGCHLD, there is no status. A failure is then noticed below, because
        // the output files are missing.
        let has_failed = child.wait().is_ok_and(|status| !status.success());
        read.transpose()?;
        if has_failed {
            return Ok(());
        }
        for line in std::fs::read_to_string(names)?.lines() {
            if let Some((number, lowered)) = line.split_once(' ')
                && let Some((_, slot)) =
                    number.parse().ok().and_then(|number: usize| self.names.get_mut(number))
            {
                *slot = CString::new(lowered).ok();
            }
        }
        self.code = Some(std::fs::read(code)?);
        Ok(())
    }

    /// The source, followed by a variable that points to each name expression. Taking a template's
    /// address also instantiates it.
    fn whole_source(&self) -> Vec<u8> {
        let name = self.name.replace(|c: char| c.is_control() || "\"\\".contains(c), "_");
        let mut text = format!("#line 1 \"{name}\"\n").into_bytes();
        text.extend(&self.source);
        text.extend(b"\n#line 1 \"name expressions\"\n");
        for (number, (expression, _)) in self.names.iter().enumerate() {
            let named = expression.trim_start_matches(['&', ' ']);
            text.extend(
                format!("extern \"C\" {{ __device__ void *{LOWERED_NAME}{number} = (void *)&{named}; }}\n")
                    .into_bytes(),
            );
        }
        text
    }
}
