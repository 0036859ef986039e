//! Saves what is needed to reproduce a failure.

use std::io;
use std::path::Path;

use crate::cache::file_size_limit;
use crate::error::Error;
use crate::spirv::Spirv;
use crate::text::{escape, hex};

/// Files are named by hash: a module's own name could lead out of the folder.
pub(super) fn save(folder: &Path, built: &Spirv<'_>, device: usize, error: &Error) {
    let stem = folder.join(format!("{}-device{device}", hex(&built.sha256()[..8])));
    let (log, report) = (error.diagnosis().map_or(&[][..], |found| found.log()), format!("{error:#}\n"));
    let write = || -> io::Result<()> {
        std::fs::create_dir_all(folder)?;
        for (extension, bytes) in [("txt", report.as_bytes()), ("log", log), ("spv", built.bytes())] {
            if bytes.len() as u64 > file_size_limit() {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            std::fs::write(stem.with_extension(extension), bytes)?;
        }
        Ok(())
    };
    let shown = stem.to_string_lossy();
    match write() {
        Ok(()) => log::info!("saved the failed module as {}.spv", escape(&shown)),
        Err(cause) => {
            log::warn!("cannot save the failed module as {}.spv (SPVLOAD_DUMP_DIR): {cause}", escape(&shown))
        }
    }
}
