//! Saves what is needed to reproduce a failure.

use std::io;
use std::path::Path;

use crate::spirv::Spirv;
use crate::text::{escape, hex};
use crate::{Device, Error};

/// Files are named by hash: a module's own name could lead out of the folder.
pub(super) fn save(folder: &Path, built: &Spirv<'_>, device: &Device, error: &Error) {
    let stem = folder.join(format!("{}-device{}", hex(&built.sha256()[..8]), device.index()));
    let write = || -> io::Result<()> {
        std::fs::create_dir_all(folder)?;
        std::fs::write(stem.with_extension("spv"), built.bytes())?;
        std::fs::write(stem.with_extension("log"), error.diagnosis().map_or(&[][..], |found| found.log()))?;
        std::fs::write(stem.with_extension("txt"), format!("{error:#}\n"))
    };
    let shown = stem.to_string_lossy();
    match write() {
        Ok(()) => log::info!("saved the failed module as {}.spv", escape(&shown)),
        Err(cause) => {
            log::warn!("cannot save the failed module as {}.spv (SPVLOAD_DUMP_DIR): {cause}", escape(&shown))
        }
    }
}
