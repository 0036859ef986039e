//! The folder: whether it may be trusted, and which names in it are ours.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use super::{Cache, Key, entry};
use crate::text::escape;

pub(super) const LEDGER: &str = "spvload.usage";
pub(super) const TEMPORARY_SUFFIX: &str = ".spvload-tmp";
const LOCK_SUFFIX: &str = ".spvload-lock";
const MARK_SUFFIX: &str = ".spvload-mark";
const OUTLINE_SUFFIX: &str = ".spvload-outline";
const ENTRY_SUFFIX: &str = ".spvload-v";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OurFile {
    /// An entry, in any version of the format.
    Entry,
    /// It has the layout of an entry and is evicted like one, but holds no program.
    Outline,
    /// A lock or a half-written entry.
    Transient,
    /// See [`mark`](super::mark).
    Mark,
}

impl OurFile {
    pub fn named(name: &str) -> Option<Self> {
        let (key, rest) = name.split_at_checked(64)?;
        if !key.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) {
            None
        } else if rest.strip_prefix(ENTRY_SUFFIX).is_some_and(|version| version.parse::<u32>().is_ok()) {
            Some(Self::Entry)
        } else if rest == OUTLINE_SUFFIX {
            Some(Self::Outline)
        } else if rest == LOCK_SUFFIX || rest.ends_with(TEMPORARY_SUFFIX) {
            Some(Self::Transient)
        } else if rest == MARK_SUFFIX {
            Some(Self::Mark)
        } else {
            None
        }
    }
}

/// Opens a regular file only: a link could lead out of the folder, and a FIFO would block.
pub(super) fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).mode(0o644).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}

/// Whether `path` still names this open file.
pub(super) fn is_current(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), fs::symlink_metadata(path)), (Ok(ours), Ok(named)) if ours.ino() == named.ino())
}

pub(super) fn remove_if_current(file: &File, path: &Path) {
    if is_current(file, path) {
        let _ = fs::remove_file(path);
    }
}

/// The size that no file of this process may pass (`ulimit -f`). A write past it does not just
/// fail: the kernel ends the process with SIGXFSZ. So every write here is checked against it first.
pub(crate) fn file_size_limit() -> u64 {
    rustix::process::getrlimit(rustix::process::Resource::Fsize).current.unwrap_or(u64::MAX)
}

impl Cache {
    pub(super) fn mark_path(&self, key: &Key) -> PathBuf {
        self.folder.join(format!("{}{MARK_SUFFIX}", key.hex()))
    }

    pub(super) fn entry_path(&self, key: &Key, version: u32) -> PathBuf {
        self.folder.join(format!("{}{ENTRY_SUFFIX}{version}", key.hex()))
    }

    pub(super) fn outline_path(&self, key: &Key) -> PathBuf {
        self.folder.join(format!("{}{OUTLINE_SUFFIX}", key.hex()))
    }

    pub(super) fn lock_path(&self, key: &Key) -> PathBuf {
        self.folder.join(format!("{}{LOCK_SUFFIX}", key.hex()))
    }

    /// Whether the folder exists and may be used.
    pub(super) fn is_readable(&self) -> bool {
        if let Some(&trusted) = self.trusted.get() {
            return trusted;
        }
        let Ok(found) = fs::metadata(&self.folder) else { return false };
        *self.trusted.get_or_init(|| match self.reason_not_to_use(&found) {
            Some(reason) => {
                self.warn(reason);
                false
            }
            None => true,
        })
    }

    /// Like [`is_readable`](Self::is_readable), but creates the folder. The owner and permissions
    /// are checked each time, because the folder may have been removed and then made again by
    /// another user.
    pub(super) fn is_prepared(&self) -> bool {
        // Locks, marks and an entry's header all fit in this much.
        if file_size_limit() < entry::HEADER_SIZE as u64 {
            self.warn("is not written, because the process may not write files (ulimit -f)");
            return false;
        }
        let found = fs::metadata(&self.folder).or_else(|_| {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            fs::metadata(&self.folder)
        });
        match found {
            Ok(found) => self.is_readable() && self.reason_not_to_use(&found).is_none(),
            Err(error) => {
                self.warn(format_args!(
                    "cannot be created: {error}; set SPVLOAD_CACHE_DIR to another folder"
                ));
                false
            }
        }
    }

    /// Why the folder must not be used, if there is a reason. Entries are native code, so whoever
    /// can write them can run code in this process.
    fn reason_not_to_use(&self, found: &fs::Metadata) -> Option<&'static str> {
        if !found.is_dir() {
            Some("is not a folder; set SPVLOAD_CACHE_DIR to one")
        } else if self.trust_shared {
            None
        } else if found.mode() & 0o002 != 0 {
            Some(
                "is not used, because any user can write to it; run chmod o-w on it, or set SPVLOAD_CACHE_TRUST=1",
            )
        } else if found.uid() != 0 && found.uid() != rustix::process::geteuid().as_raw() {
            Some("is not used, because another user owns it; choose your own, or set SPVLOAD_CACHE_TRUST=1")
        } else {
            None
        }
    }

    /// Logs a problem with the cache. Only the first is a warning, so that a broken cache does not
    /// flood the log.
    pub(super) fn warn(&self, trouble: impl std::fmt::Display) {
        let level =
            if self.warned.swap(true, Ordering::Relaxed) { log::Level::Debug } else { log::Level::Warn };
        log::log!(level, "the cache at {} {trouble}", escape(&self.folder.to_string_lossy()));
    }
}
