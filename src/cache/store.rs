//! Reading and writing entries.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::buffer::Buffer;
use super::entry::{self, HEADER_SIZE, Header, Unusable};
use super::folder::{self, TEMPORARY_SUFFIX, file_size_limit};
use super::{Cache, Key};

/// An entry that is about to be written. Dropping it leaves nothing behind.
pub(crate) struct NewEntry<'a> {
    cache: &'a Cache,
    key: Key,
    file: tempfile::NamedTempFile,
    /// Where it goes once it is whole.
    path: PathBuf,
}

/// A payload, which is left where it was read, behind its header.
pub(crate) struct Payload {
    entry: Buffer,
    start: usize,
}

impl std::ops::Deref for Payload {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.entry[self.start..]
    }
}

impl Cache {
    /// The payload stored for `key`, checked to the last byte. A damaged entry is removed.
    pub(crate) fn load(&self, key: &Key) -> Option<Payload> {
        self.entry_paths(key).find_map(|path| self.load_file(&path, key))
    }

    pub(crate) fn load_outline(&self, key: &Key) -> Option<Payload> {
        self.load_file(&self.outline_path(key), key)
    }

    /// Whether there is an entry for `key`. This does not read it.
    pub(crate) fn has(&self, key: &Key) -> bool {
        self.is_readable() && self.entry_paths(key).any(|path| path.exists())
    }

    fn entry_paths(&self, key: &Key) -> impl Iterator<Item = PathBuf> {
        entry::VERSIONS.into_iter().map(|version| self.entry_path(key, version))
    }

    fn load_file(&self, path: &Path, key: &Key) -> Option<Payload> {
        let file = self.open_entry(path)?;
        match read_entry(&file, key) {
            Ok(Ok(payload)) => {
                // Eviction removes the entries with the oldest times first. The call fails in a
                // read-only cache, where nothing is evicted.
                let _ = file.set_modified(SystemTime::now());
                return Some(payload);
            }
            Ok(Err(Unusable::Damaged)) => _ = fs::remove_file(path),
            Ok(Err(Unusable::OtherVersion)) | Err(_) => {}
        }
        log::debug!("the cache entry {} is not usable", key.hex());
        None
    }

    fn open_entry(&self, path: &Path) -> Option<File> {
        if !self.is_readable() {
            return None;
        }
        let opened = folder::open(path, File::options().read(true));
        if opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
            self.warn("cannot be read by this user; to share it, its owner can run chmod -R a+rX on it");
        }
        opened.ok()
    }

    pub(crate) fn remove(&self, key: &Key) {
        self.entry_paths(key).for_each(|path| _ = fs::remove_file(path));
    }

    /// Starts an entry, unless there is one already or none can be written. Getting a binary from a
    /// driver can be slow, so callers do that only if this succeeds.
    pub(crate) fn new_entry(&self, key: &Key) -> Option<NewEntry<'_>> {
        let mut existing = self.entry_paths(key).filter_map(|path| self.open_entry(&path));
        if existing.any(|file| matches!(read_entry(&file, key), Ok(Ok(_) | Err(Unusable::OtherVersion)))) {
            return None;
        }
        if self.limit == 0 || !self.is_prepared() || self.is_barred(key) {
            return None;
        }
        match self.temporary_file(key) {
            Ok(file) => {
                Some(NewEntry { cache: self, key: *key, file, path: self.entry_path(key, entry::VERSION) })
            }
            Err(error) => {
                self.warn_unwritable(&error);
                None
            }
        }
    }

    /// An outline only saves time, so a folder that cannot be written is not worth a warning.
    pub(crate) fn store_outline(&self, key: &Key, payload: &[u8]) {
        let head = entry::encode_head(key, "", payload);
        if (head.len() + payload.len()) as u64 <= self.limit.min(file_size_limit())
            && let Ok(file) = self.temporary_file(key)
        {
            let _ =
                NewEntry { cache: self, key: *key, file, path: self.outline_path(key) }.write(&head, payload);
        }
    }

    fn temporary_file(&self, key: &Key) -> io::Result<tempfile::NamedTempFile> {
        let file = tempfile::Builder::new()
            .prefix(&format!("{}.", key.hex()))
            .suffix(TEMPORARY_SUFFIX)
            .permissions(Permissions::from_mode(0o644))
            .tempfile_in(&self.folder)?;
        // The lock tells a clean-up that the writer is alive. Writing now detects a full disk
        // before the caller fetches the payload.
        let _ = file.as_file().try_lock();
        file.as_file().write_all_at(&[0; HEADER_SIZE], 0)?;
        Ok(file)
    }

    fn warn_unwritable(&self, error: &io::Error) {
        self.warn(format_args!("cannot be written, so new programs are not kept: {}", error.kind()));
    }
}

impl NewEntry<'_> {
    /// Writes the entry, or logs why it cannot and gives false. `label` is for `spvload cache list`.
    pub(crate) fn finish(self, label: &str, payload: &[u8]) -> bool {
        let cache = self.cache;
        let head = entry::encode_head(&self.key, label, payload);
        let size = (head.len() + payload.len()) as u64;
        if size > cache.limit {
            cache.warn(format_args!(
                "has a limit below the size of one program ({size} bytes); raise SPVLOAD_CACHE_SIZE"
            ));
        } else if size > file_size_limit() {
            cache.warn(format_args!(
                "does not get a program of {size} bytes, because the process may not write so large a file (ulimit -f)"
            ));
        } else if let Err(error) = self.write(&head, payload) {
            cache.warn_unwritable(&error);
        } else {
            return true;
        }
        false
    }

    /// This does not call `fsync`, because an entry that a power cut has torn fails its checksum.
    fn write(mut self, head: &[u8], payload: &[u8]) -> io::Result<()> {
        self.file.write_all(head)?;
        self.file.write_all(payload)?;
        // The size is counted before the entry appears, so a writer that dies here leaves the count
        // too high and not too low.
        let upkeep_due = self.cache.count((head.len() + payload.len()) as u64);
        self.file.persist(&self.path)?;
        if upkeep_due && let Err(error) = self.cache.make_room() {
            log::debug!("cache upkeep failed: {error}");
        }
        Ok(())
    }
}

/// Reads rather than maps, because a mapped file that shrinks kills the process.
fn read_entry(file: &File, key: &Key) -> io::Result<Result<Payload, Unusable>> {
    let size = file.metadata()?.len();
    let head = &mut [0; HEADER_SIZE][..size.min(HEADER_SIZE as u64) as usize];
    file.read_exact_at(head, 0)?;
    match Header::parse(head) {
        Ok(header) if header.fits(key, size) => {}
        other => return Ok(Err(other.err().unwrap_or(Unusable::Damaged))),
    }
    let mut bytes = Buffer::zeroed(size.try_into().map_err(io::Error::other)?)?;
    file.read_exact_at(&mut bytes, 0)?;
    let length = entry::decode(key, &bytes).map(<[u8]>::len);
    Ok(length.map(|length| Payload { start: bytes.len() - length, entry: bytes }))
}
