//! Calls clang with what HIP on SPIR-V needs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::command_line::{CommandLine, Word};
use crate::relocatable;
use crate::toolchain::{self, Toolchain};

/// The options for compiling HIP, which `packaging/hip-config.cmake` repeats. The header is
/// included first, because the device's maths overloads must be declared before `<cmath>`.
/// Contraction is `on`, because HIP's default, `fast`, marks each multiply-add with a hint that
/// only Intel's driver accepts.
const FOR_HIP: &str = "--offload=spirv64 -nogpuinc -nogpulib -no-hip-rt -include hip/hip_runtime.h \
    -Xarch_device -ffp-contract=on";

struct Driver {
    toolchain: Toolchain,
    prefix: PathBuf,
    line: CommandLine,
}

pub fn run(arguments: &[OsString]) -> Result<()> {
    let program = std::env::current_exe().context("this program cannot find itself")?;
    let prefix = program.ancestors().nth(2).unwrap_or(Path::new("/")).to_owned();
    ensure!(
        prefix.join("lib/libspvload_hip.so").exists(),
        "libspvload_hip.so is not in {}. Run scripts/install PREFIX and use PREFIX/bin/spvload-hipcc.",
        prefix.join("lib").display()
    );
    let driver = Driver { line: CommandLine::parse(arguments)?, toolchain: Toolchain::find()?, prefix };
    if driver.line.links() {
        driver.link()
    } else {
        toolchain::run(&mut driver.whole_command(&driver.line.words)?)
    }
}

fn names_cxx_standard(option: &OsString) -> bool {
    let text = option.to_string_lossy();
    text.contains("std=") && text.contains("++")
}

impl Driver {
    fn clang(&self, compiles_hip: bool) -> Result<Command> {
        let mut clang = self.toolchain.clang();
        clang.arg("--start-no-unused-arguments").arg("-isystem").arg(self.prefix.join("include"));
        let own = self.prefix.join("libexec/spvload");
        clang.arg("-idirafter").arg(own.join("absent"));
        if compiles_hip {
            // The tools are looked for here, because clang's error for a missing one does not say
            // what to install.
            self.toolchain.tool("llvm-link")?;
            self.toolchain.tool("clang-offload-bundler")?;
            self.toolchain.translator()?;
            clang.args(FOR_HIP.split_whitespace()).arg("-B").arg(own.join("translator"));
            clang.args(self.line.is_relocatable.then_some("-fgpu-rdc"));
            clang.args((!self.line.wants_debug_info).then_some("-O2"));
        }
        for folder in &self.line.library_folders {
            clang.arg("-L").arg(folder);
        }
        clang.arg("--end-no-unused-arguments");
        Ok(clang)
    }

    fn whole_command(&self, words: &[Word]) -> Result<Command> {
        let mut clang = self.clang(words.iter().any(|word| word.hip_source().is_some()))?;
        clang.args(words.iter().flat_map(Word::for_clang));
        if let Some(output) = &self.line.output {
            clang.arg("-o").arg(output);
        }
        Ok(clang)
    }

    fn link(&self) -> Result<()> {
        let scratch = tempfile::tempdir().context("no temporary folder can be made; check TMPDIR")?;
        let mut words = self.line.words.clone();
        for (index, word) in words.iter_mut().enumerate() {
            let Word::Input(source, language) = &*word else { continue };
            // C is compiled apart, because the options for HIP and for C++ do not suit it.
            let is_c = language == "c";
            if is_c || language == "hip" && self.line.is_relocatable {
                let object = scratch.path().join(format!("{index}.o"));
                let mut clang = self.clang(!is_c)?;
                clang
                    .arg("-Qunused-arguments")
                    .args(self.line.options().filter(|option| !is_c || !names_cxx_standard(option)));
                toolchain::run(clang.args(["-c", "-x"]).arg(language).arg(source).arg("-o").arg(&object))?;
                *word = Word::Input(object, "none".into());
            }
        }
        let device_code = relocatable::link(&self.toolchain, &self.line, &words, scratch.path())?;
        words.extend(device_code.map(|object| Word::Input(object, "none".into())));

        let libraries = self.prefix.join("lib");
        let mut clang = self.whole_command(&words)?;
        clang.arg("-L").arg(&libraries).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&libraries);
        toolchain::run(clang.arg("-lspvload_hip"))
    }
}
