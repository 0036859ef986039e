//! The disk cache of verified programs. It knows nothing of OpenCL. It never makes a load fail,
//! because any problem with it counts as a cache miss. `docs/cache.md` describes the files.
#![forbid(unsafe_code)]

mod buffer;
mod entry;
mod folder;
mod key;
mod lock;
mod mark;
mod provenance;
mod store;
mod upkeep;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

pub use entry::{decode, encode_head};
pub(crate) use folder::file_size_limit;
pub use key::{Key, KeyBuilder};
pub use provenance::Provenance;
pub use upkeep::{CacheEntry, Removed};

/// A cache folder, as [`Loader::cache`](crate::Loader::cache) gives it.
#[derive(Debug)]
pub struct Cache {
    folder: PathBuf,
    limit: u64,
    /// Whether to use a folder that others could write to.
    trust_shared: bool,
    /// Whether the folder may be used. This is decided when the folder is first found to exist.
    trusted: OnceLock<bool>,
    warned: AtomicBool,
}

impl Cache {
    /// This neither reads nor creates the folder.
    pub(crate) fn new(folder: PathBuf, limit: u64, trust_shared: bool) -> Self {
        Self { folder, limit, trust_shared, trusted: OnceLock::new(), warned: AtomicBool::new(false) }
    }

    /// The folder, which need not exist yet.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The size limit in bytes.
    pub fn limit(&self) -> u64 {
        self.limit
    }
}
