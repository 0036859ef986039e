//! Links the device code of objects that were compiled with `-fgpu-rdc`. Clang can do that too,
//! but for SPIR-V it leaves out static libraries.
//!
//! Such an object has its device code as bitcode, in a section that the host's linker drops. Its
//! host code refers to the finished bundle, and to the runtime's handle for it, by symbols.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSymbol};

use crate::command_line::{CommandLine, Word};
use crate::ir::Module;
use crate::toolchain::{Toolchain, run, write};
use crate::translate::translate;

const DEVICE_SECTION: &str = "__CLANG_OFFLOAD_BUNDLE__hip-spirv64";
const BUNDLE_SYMBOL: &str = "__hip_fatbin";
const HANDLE_SYMBOL: &str = "__hip_gpubin_handle";

#[derive(Default)]
struct Found {
    /// The distinct pieces of device code. A library that is named twice must not be linked twice.
    bitcode: Vec<Vec<u8>>,
    undefined: BTreeSet<String>,
}

/// Links the device code, and returns an object that holds the bundle and defines its symbols.
/// Returns `None` if no input was compiled with `-fgpu-rdc`.
pub fn link(
    toolchain: &Toolchain,
    line: &CommandLine,
    words: &[Word],
    scratch: &Path,
) -> Result<Option<PathBuf>> {
    let mut found = Found::default();
    for path in words.iter().flat_map(linker_inputs).filter_map(|word| file_of(&word, line)) {
        // A file that cannot be read is skipped, because the linker will report it.
        if let Ok(bytes) = std::fs::read(&path) {
            found.search(&bytes, &path);
        }
    }
    if found.bitcode.is_empty() {
        return Ok(None);
    }
    let [linked, spirv, bundle, assembly, object] =
        ["device.bc", "device.spv", "device.bundle", "device.s", "device.o"].map(|name| scratch.join(name));
    let mut linker = toolchain.tool("llvm-link")?;
    for (index, bitcode) in found.bitcode.iter().enumerate() {
        let path = scratch.join(format!("{index}.bc"));
        write(&path, bitcode)?;
        let mut module = Module::read(toolchain, &path)?;
        module.join_static_variables();
        linker.arg(module.write(&path.with_extension("ll"))?);
    }
    run(linker.arg("-o").arg(&linked))?;
    translate(toolchain, &linked, &spirv)?;

    let mut bundler = toolchain.tool("clang-offload-bundler")?;
    bundler.args([
        "-type=o",
        "-bundle-align=4096",
        "-targets=host-x86_64-unknown-linux,hip-spirv64----generic",
    ]);
    bundler.args(line.options().any(|option| option == "--offload-compress").then_some("-compress"));
    run(bundler.args(["-input", "/dev/null", "-input"]).arg(&spirv).arg("-output").arg(&bundle))?;

    write(&assembly, found.assembly())?;
    let mut assembler = toolchain.clang();
    assembler.args(line.options().filter(|option| option.to_string_lossy().starts_with("--target=")));
    run(assembler.arg("-I").arg(scratch).arg("-c").arg(&assembly).arg("-o").arg(&object))?;
    Ok(Some(object))
}

/// Expands a word into the inputs that it gives the linker. A response file or a `-Wl,` list may
/// name several.
fn linker_inputs(word: &Word) -> Vec<Word> {
    let Word::Option(option) = word else { return vec![word.clone()] };
    let option = option.to_string_lossy();
    let text = match (option.strip_prefix('@'), option.strip_prefix("-Wl,")) {
        (Some(file), _) => std::fs::read_to_string(file).unwrap_or_default(),
        (_, Some(list)) => list.replace(',', " "),
        _ => return Vec::new(),
    };
    let as_input = |part: &str| match part.strip_prefix("-l") {
        Some(name) => Word::Library(name.into()),
        None => Word::Input(part.trim_matches(['"', '\'']).into(), "none".into()),
    };
    text.split_whitespace().map(as_input).collect()
}

/// The file that the linker will read for a word, unless that is a shared library.
fn file_of(word: &Word, line: &CommandLine) -> Option<PathBuf> {
    let name = match word {
        Word::Input(path, language) if language == "none" => return Some(path.clone()),
        Word::Library(name) => name.to_string_lossy(),
        _ => return None,
    };
    let files = match name.strip_prefix(':') {
        Some(exact) => vec![exact.to_owned()],
        None if line.options().any(|option| option.to_string_lossy().ends_with("-Bstatic")) => {
            vec![format!("lib{name}.a")]
        }
        None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
    };
    let from_environment = std::env::var_os("LIBRARY_PATH").unwrap_or_default();
    let folders = line.library_folders.iter().cloned().chain(std::env::split_paths(&from_environment));
    let mut candidates = folders.flat_map(|folder| files.iter().map(move |file| folder.join(file)));
    candidates.find(|path| path.exists()).filter(|path| path.extension().is_none_or(|kind| kind != "so"))
}

impl Found {
    /// Collects the device code of an object or an archive. Every member is taken, because the
    /// host's symbols do not tell which ones the device code needs.
    fn search(&mut self, bytes: &[u8], path: &Path) {
        let Ok(archive) = ArchiveFile::parse(bytes) else { return self.search_object(bytes) };
        for member in archive.members().map_while(Result::ok) {
            if member.is_thin() {
                let file = path.with_file_name(&*String::from_utf8_lossy(member.name()));
                self.search_object(&std::fs::read(file).unwrap_or_default());
            } else {
                self.search_object(member.data(bytes).unwrap_or_default());
            }
        }
    }

    fn search_object(&mut self, bytes: &[u8]) {
        let Ok(file) = object::File::parse(bytes) else { return };
        let section =
            file.sections().find(|section| section.name().is_ok_and(|name| name.starts_with(DEVICE_SECTION)));
        let Some(bitcode) = section.and_then(|section| section.data().ok()) else { return };
        if !self.bitcode.iter().any(|known| known == bitcode) {
            self.bitcode.push(bitcode.to_vec());
        }
        let names =
            file.symbols().filter(|symbol| symbol.is_undefined()).filter_map(|symbol| symbol.name().ok());
        let is_plain = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        self.undefined.extend(names.filter(is_plain).map(str::to_owned));
    }

    fn assembly(&self) -> String {
        let labels = |start: &str| {
            self.undefined.iter().filter(|name| name.starts_with(start)).fold(
                String::new(),
                |mut text, name| {
                    let _ = writeln!(text, ".globl {name}\n.hidden {name}\n{name}:");
                    text
                },
            )
        };
        format!(
            ".section .hip_fatbin,\"a\",%progbits\n.p2align 12\n{}.incbin \"device.bundle\"\n\
             .bss\n.p2align 3\n{}.zero 8\n\
             .section .note.GNU-stack,\"\",%progbits\n",
            labels(BUNDLE_SYMBOL),
            labels(HANDLE_SYMBOL)
        )
    }
}
