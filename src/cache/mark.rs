//! Keeps a binary that crashes its driver from crashing every start.
//!
//! While the driver reads a cached binary, the process holds a lock on a *mark* file, which it
//! removes afterwards. So an unlocked mark was left by a process that died during that read. Such a
//! mark *bars* the key: its entry is neither loaded nor stored until the user prunes the cache.
//! Storing a fresh binary would not help, since the driver would crash on that one too.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use super::folder::{self, file_size_limit, is_current, remove_if_current};
use super::{Cache, Key};

/// Names the format and its version. Readers only check that a mark is not empty, so a mark from a
/// later release bars the key too.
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
        // The owner locks the mark before writing it, and removes it before unlocking it. So a mark
        // that is written, unlocked and still there has a dead owner.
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

    /// Marks `key`. Keep the result while the driver reads the binary. It is `None` in a read-only
    /// folder. It is also `None` if another process has marked the key, and that process's mark
    /// then records the crash.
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
