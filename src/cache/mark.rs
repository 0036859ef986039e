//! Keeps a binary that crashes its driver from crashing every start.
//!
//! A process holds a locked mark while the driver reads a key's binary, and removes it afterwards.
//! So a mark that nobody holds was left by a process that died just then. It bars the key, which
//! is then neither loaded nor stored, until the user prunes the cache. Storing a fresh binary
//! would not help, since the driver would crash on that one too.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use super::folder::{self, file_size_limit, is_current, remove_if_current};
use super::{Cache, Key};

/// The format and its version. Any content bars the key, so a later version does too.
const CONTENT: &[u8] = b"spvload mark 1\n";

pub(crate) struct Mark {
    file: File,
    path: PathBuf,
}

impl Cache {
    /// Whether a process died while the driver read this key's binary.
    pub(crate) fn is_barred(&self, key: &Key) -> bool {
        if !self.is_readable() {
            return false;
        }
        let path = self.mark_path(key);
        let Ok(file) = folder::open(&path, File::options().read(true)) else { return false };
        // A live owner locks before it writes, and unlinks before it unlocks.
        let is_written = file.metadata().is_ok_and(|found| found.len() > 0);
        let is_barred = is_written && file.try_lock_shared().is_ok() && is_current(&file, &path);
        if is_barred {
            self.warn(format_args!(
                "is not used for the entry {}, because a process died while the driver read it; spvload cache prune lets it be tried again",
                key.hex()
            ));
        }
        is_barred
    }

    /// Hold the result while the driver reads the binary. There is none in a read-only folder, or
    /// while another process holds one, which would then meet the same crash.
    pub(crate) fn mark(&self, key: &Key) -> Option<Mark> {
        if file_size_limit() < CONTENT.len() as u64 {
            return None;
        }
        let path = self.mark_path(key);
        let file = folder::open(&path, File::options().write(true).create_new(true)).ok()?;
        let mut mark = Mark { file, path };
        mark.file.try_lock().ok()?;
        mark.file.write_all(CONTENT).ok()?;
        Some(mark)
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        remove_if_current(&self.file, &self.path);
    }
}
