//! Keeps the folder under its limit, and lists and clears it.
//!
//! A store does not scan the folder. It appends one byte to a ledger for each KiB that it adds,
//! so the ledger's length is the cache's size, and no lock is needed to update it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Cache;
use super::entry::{HEADER_SIZE, Header, LONGEST_LABEL};
use super::folder::{self, LEDGER, OurFile, file_size_limit};

const UNIT: u64 = 1024;
/// Leftovers are swept whenever this many units have been added, even under the limit.
const SWEEP_EVERY: u64 = 32 * 1024;
/// A file younger than this is kept even if it is unlocked, because a writer creates its file
/// before it locks it.
const GRACE: Duration = Duration::from_secs(2);
/// On a file system without locks, a writer is taken to be dead once its file is this old.
const ABANDONED: Duration = Duration::from_secs(3600);

/// One stored program.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CacheEntry {
    /// The key, in hexadecimal.
    pub key: String,
    /// The file's size in bytes.
    pub size: u64,
    /// When it was last stored or loaded.
    pub last_used: SystemTime,
    path: PathBuf,
    is_program: bool,
}

impl CacheEntry {
    /// The module and device that it was stored for, if this release can read it.
    pub fn label(&self) -> Option<String> {
        Some(self.whole_label()?.split('\0').next()?.to_owned())
    }

    pub(super) fn whole_label(&self) -> Option<String> {
        let mut head: Vec<u8> = Vec::new();
        let file = folder::open(&self.path, File::options().read(true)).ok()?;
        file.take((HEADER_SIZE + LONGEST_LABEL) as u64).read_to_end(&mut head).ok()?;
        Some(String::from_utf8_lossy(Header::parse(&head).ok()?.label(&head)).into_owned())
    }
}

/// What a clean-up removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Removed {
    /// The number of entries.
    pub entries: u64,
    /// The number of locks, marks and temporary files that dead processes had left.
    pub leftovers: u64,
    /// The entries' size in bytes.
    pub bytes: u64,
}

#[derive(Default)]
struct Listing {
    /// The most recently used first.
    entries: Vec<CacheEntry>,
    transient: Vec<(OurFile, PathBuf)>,
}

/// Who asked for a clean-up.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sweep {
    /// A clean-up after a store. It keeps young files, and the marks that record a driver's crash.
    Routine,
    ByUser,
}

impl Cache {
    /// The entries, the most recently used first.
    pub fn entries(&self) -> io::Result<Vec<CacheEntry>> {
        Ok(self.scan()?.entries.into_iter().filter(|entry| entry.is_program).collect())
    }

    /// Removes leftovers, and the least recently used entries until the rest fit the limit.
    pub fn prune(&self) -> io::Result<Removed> {
        self.shrink(self.limit, self.limit, Sweep::ByUser)
    }

    /// Removes every entry and leftover. Files that spvload did not write are kept.
    pub fn clear(&self) -> io::Result<Removed> {
        let removed = self.shrink(0, 0, Sweep::ByUser)?;
        remove(&self.folder.join(LEDGER))?;
        Ok(removed)
    }

    /// Evicts to below the limit, so that the next stores need no scan.
    pub(super) fn make_room(&self) -> io::Result<Removed> {
        self.shrink(self.limit, self.limit - self.limit / 8, Sweep::Routine)
    }

    fn ledger(&self) -> io::Result<File> {
        folder::open(&self.folder.join(LEDGER), File::options().create(true).append(true))
    }

    /// Adds to the ledger, and says whether the folder should be scanned.
    pub(super) fn count(&self, size: u64) -> bool {
        // Other processes append too, so under a limit on file sizes no append is known to be safe.
        if file_size_limit() < u64::MAX {
            return true;
        }
        let added = size.div_ceil(UNIT);
        let total = self.ledger().and_then(|mut ledger| {
            ledger.write_all(&vec![0; added as usize])?;
            Ok(ledger.metadata()?.len())
        });
        // A new ledger does not count the entries that were there before it, so that needs a scan too.
        total.map_or(true, |total| total <= added || total * UNIT > self.limit || total % SWEEP_EVERY < added)
    }

    fn scan(&self) -> io::Result<Listing> {
        let Listing { mut entries, mut transient } = Listing::default();
        let listing = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Listing { entries, transient });
            }
            other => other?,
        };
        for file in listing {
            let file = file?;
            let name = file.file_name();
            let Some((name, kind)) = name.to_str().and_then(|name| Some((name, OurFile::named(name)?)))
            else {
                continue;
            };
            // Another process may have removed it just now.
            let Some(found) = file.metadata().ok().filter(fs::Metadata::is_file) else { continue };
            match kind {
                OurFile::Transient | OurFile::Mark => transient.push((kind, file.path())),
                OurFile::Entry | OurFile::Outline => entries.push(CacheEntry {
                    key: name[..64].to_owned(),
                    size: found.len(),
                    last_used: found.modified()?,
                    path: file.path(),
                    is_program: kind == OurFile::Entry,
                }),
            }
        }
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.last_used));
        Ok(Listing { entries, transient })
    }

    /// If the entries exceed `limit`, removes the oldest until they fit `target`.
    fn shrink(&self, limit: u64, target: u64, sweep: Sweep) -> io::Result<Removed> {
        let counted = || fs::metadata(self.folder.join(LEDGER)).map_or(0, |found| found.len());
        let counted_before = counted();
        let Listing { mut entries, transient } = self.scan()?;
        let mut removed = Removed::default();
        for (kind, path) in transient {
            let is_leftover = match sweep {
                Sweep::Routine => kind != OurFile::Mark && is_abandoned(&path, GRACE),
                Sweep::ByUser => is_abandoned(&path, Duration::ZERO),
            };
            if is_leftover && remove(&path)? {
                removed.leftovers += 1;
            }
        }
        let units = |entry: &CacheEntry| entry.size.div_ceil(UNIT).max(1);
        let mut total: u64 = entries.iter().map(units).sum();
        let target = if total * UNIT > limit { target } else { limit };
        while total * UNIT > target {
            let Some(oldest) = entries.pop() else { break };
            // The newest entry stays if it fits the limit at all.
            if entries.is_empty() && oldest.size < limit {
                break;
            }
            total -= units(&oldest);
            if remove(&oldest.path)? && oldest.is_program {
                removed.entries += 1;
                removed.bytes += oldest.size;
            }
        }
        // What others added during the scan stays counted.
        let total = total + counted().saturating_sub(counted_before);
        if total != counted() && total <= file_size_limit() {
            self.ledger()?.set_len(total)?;
        }
        Ok(removed)
    }
}

fn is_abandoned(path: &Path, grace: Duration) -> bool {
    let Ok(file) = folder::open(path, File::options().append(true)) else { return false };
    let age = file
        .metadata()
        .and_then(|found| found.modified())
        .ok()
        .and_then(|time| time.elapsed().ok())
        .unwrap_or_default();
    match file.try_lock() {
        Ok(()) => age >= grace,
        Err(TryLockError::WouldBlock) => false,
        Err(TryLockError::Error(_)) => age >= ABANDONED,
    }
}

/// Removes a file, and returns whether it was there.
fn remove(path: &Path) -> io::Result<bool> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        other => other.map(|()| true),
    }
}
