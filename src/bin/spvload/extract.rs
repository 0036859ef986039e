//! `spvload extract`.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use spvload::unstable::program::Shipped;
use spvload::unstable::text::{escape, hex};

use crate::args::ExtractArgs;
use crate::output::{self, Output, summary_of};
use crate::{Fatal, Status, inputs};

const LONGEST_STEM: usize = 100;

pub fn run(args: &ExtractArgs, out: &mut Output) -> Result<Status, Fatal> {
    std::fs::create_dir_all(&args.out).map_err(|cause| {
        Fatal(Status::BadInput, format!("{}: the folder cannot be created: {cause}", args.out.display()))
    })?;
    let mut status = Status::Passed;
    let left = inputs::for_each_module(&args.inputs.paths, &mut |source, found| {
        let outcome = found.map_err(|error| (Status::Failed, summary_of(&error))).and_then(
            |Shipped { spirv: module, .. }| {
                let path = args.out.join(file_name(&source, &format!("{}.spv", hex(&module.sha256()[..6]))));
                write(&args.out, &path, module.bytes()).map_err(|cause| {
                    (Status::BadInput, format!("{} cannot be written: {cause}", path.display()))
                })?;
                Ok(path)
            },
        );
        match outcome {
            Ok(path) => out.line(format_args!("{} → {}", escape(&source), escape(&path.to_string_lossy()))),
            Err((failure, message)) => {
                output::error(&format!("{source}: {message}"));
                status = status.and(failure);
            }
        }
    });
    for (source, build) in &left.builds {
        for unit in build.units() {
            let hash: String = unit.text.chars().skip("files/".len()).take(12).collect();
            let path = args.out.join(file_name(source, &format!("{hash}.cl")));
            write(&args.out, &path, build.file(&unit.text)).map_err(|cause| {
                Fatal(Status::BadInput, format!("{} cannot be written: {cause}", path.display()))
            })?;
            out.line(format_args!("{} → {}", escape(source), escape(&path.to_string_lossy())));
        }
    }
    left.warn_of_unchecked();
    Ok(status.and(left.print_errors()))
}

/// A member's name comes from the archive, so only plain characters are kept. The hash keeps
/// different modules apart, so that no file with other content is ever replaced.
fn file_name(source: &str, hash_and_extension: &str) -> String {
    let (file, members) = source.split_at(source.find(".a(").unwrap_or(source.len()));
    let base = format!("{}{members}", file.rsplit('/').next().unwrap_or(file));
    let words =
        base.trim_end_matches(".spv").split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
    let stem = words
        .map(|word| word.trim_matches('.'))
        .filter(|word| !word.is_empty())
        .collect::<Vec<&str>>()
        .join("-");
    let stem = if stem.is_empty() { "module" } else { &stem[..stem.len().min(LONGEST_STEM)] };
    format!("{stem}-{hash_and_extension}")
}

/// Writes a temporary file and renames it. If `path` is a symbolic link, this replaces the link,
/// whereas a direct write would follow it.
fn write(folder: &Path, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let mut file =
        tempfile::Builder::new().permissions(std::fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}
